//! From Avro's bytes to JSON text.

use super::node::{Branch, DURATION_PARTS, Node, NodeId, Record, Tagged};
use crate::error::{DataError, deeper};
use crate::json::{Kind, write};
use crate::limits::max_output_bytes;
use crate::uuid;
use crate::wire::{Reader, unzigzag};

struct Decoder<'a> {
    nodes: &'a [Node],
    input: Reader<'a>,
    out: &'a mut Vec<u8>,
    /// The length that `out` may reach.
    limit: usize,
}

pub(super) fn decode(nodes: &[Node], root: NodeId, payload: &[u8], out: &mut Vec<u8>) -> Result<(), DataError> {
    let limit = out.len() + max_output_bytes(payload.len());
    let mut decoder = Decoder { nodes, input: Reader(payload), out, limit };
    match &nodes[root] {
        Node::Bytes => write::base64(std::mem::take(&mut decoder.input.0), decoder.out),
        Node::Decimal(decimal, None) => decimal.write(std::mem::take(&mut decoder.input.0), decoder.out)?,
        node => decoder.value(node, 0)?,
    }
    match decoder.input.0.len() {
        0 => Ok(()),
        count => Err(DataError::new(format!(
            "{count} trailing byte{} after the value; it is damaged, or was written with another schema",
            if count == 1 { "" } else { "s" }
        ))),
    }
}

impl<'a> Decoder<'a> {
    /// `depth` counts the JSON arrays and objects around the value, so that what is decoded can be encoded.
    fn value(&mut self, node: &Node, depth: usize) -> Result<(), DataError> {
        match node {
            Node::Null => self.out.extend_from_slice(b"null"),
            Node::Boolean => match self.input.array()? {
                [byte @ (0 | 1)] => write::boolean(byte == 1, self.out),
                _ => return Err(DataError::expected(node, "a byte that is neither 0 nor 1")),
            },
            Node::Int => write::integer(i32::try_from(self.long()?).map_err(|_| too_wide(node))?, self.out),
            Node::Long => write::integer(self.long()?, self.out),
            Node::Float => write::float(f32::from_le_bytes(self.input.array()?), self.out),
            Node::Double => write::float(f64::from_le_bytes(self.input.array()?), self.out),
            Node::Bytes => write::base64(self.bytes()?, self.out),
            Node::String | Node::Uuid(None) => write::utf8(self.bytes()?, self.out)?,
            Node::Fixed(fixed) => write::base64(self.input.take(fixed.size as u64)?, self.out),
            Node::Enum(symbols) => write::string(self.pick(&symbols.symbols, "symbol of its enum")?, self.out),
            Node::Array(items) => self.array(&self.nodes[*items], deeper(depth)?)?,
            Node::Map(values) => self.map(&self.nodes[*values], deeper(depth)?)?,
            Node::Record(record) => self.record(record, deeper(depth)?)?,
            Node::Union(branches) => self.union(branches, depth)?,
            Node::Temporal(temporal) => match self.long()? {
                count if temporal.holds(count) => temporal.write(count, self.out),
                _ => return Err(too_wide(node)),
            },
            Node::Decimal(decimal, None) => decimal.write(self.bytes()?, self.out)?,
            Node::Decimal(decimal, Some(fixed)) => decimal.write(self.input.take(fixed.size as u64)?, self.out)?,
            Node::Uuid(Some(_)) => write::string(&uuid::hyphenated(self.input.array()?), self.out),
            Node::Duration(_) => self.duration(depth)?,
        }
        Ok(())
    }

    fn record(&mut self, record: &Record, depth: usize) -> Result<(), DataError> {
        self.out.push(b'{');
        for (index, field) in record.fields.iter().enumerate() {
            self.separate(index)?;
            self.out.extend_from_slice(&field.label);
            self.value(&self.nodes[field.node], depth).map_err(|error| error.in_field(&field.name))?;
        }
        self.out.push(b'}');
        Ok(())
    }

    fn union(&mut self, branches: &[Branch], depth: usize) -> Result<(), DataError> {
        let branch = self.pick(branches, "branch of its union")?;
        let node = &self.nodes[branch.node];
        match branch.tagged {
            Tagged::Never => return self.value(node, depth),
            Tagged::IfUnusual => {
                let (input, start) = (self.input, self.out.len());
                self.value(node, depth)?;
                let kind = if self.out[start] == b'"' { Kind::String } else { Kind::Number };
                if node.usual_kind() == Some(kind) {
                    return Ok(());
                }
                self.input = input;
                self.out.truncate(start);
            }
            Tagged::Always => {}
        }
        self.out.push(b'{');
        write::string(&branch.tag, self.out);
        self.out.push(b':');
        self.value(node, deeper(depth)?)?;
        self.out.push(b'}');
        Ok(())
    }

    fn array(&mut self, items: &Node, depth: usize) -> Result<(), DataError> {
        self.out.push(b'[');
        self.blocks(|decoder, index| decoder.value(items, depth).map_err(|error| error.in_item(index)))?;
        self.out.push(b']');
        Ok(())
    }

    fn map(&mut self, values: &Node, depth: usize) -> Result<(), DataError> {
        self.out.push(b'{');
        self.blocks(|decoder, _| {
            write::utf8(decoder.bytes()?, decoder.out)?;
            decoder.out.push(b':');
            decoder.value(values, depth).map_err(DataError::in_entry)
        })?;
        self.out.push(b'}');
        Ok(())
    }

    /// Reads the items of an array or a map. A false count soon runs out of input or of room.
    fn blocks(&mut self, item: impl Fn(&mut Self, usize) -> Result<(), DataError>) -> Result<(), DataError> {
        let mut index = 0;
        loop {
            let count = self.long()?;
            if count == 0 {
                return Ok(());
            }
            // A negative count is followed by the size of its block.
            let size = if count < 0 { Some(self.long()?) } else { None };
            let before = self.input.0.len();
            for _ in 0..count.unsigned_abs() {
                self.separate(index)?;
                item(self, index)?;
                index += 1;
            }
            if size.is_some_and(|size| usize::try_from(size) != Ok(before - self.input.0.len())) {
                return Err(DataError::new("a block's size is not that of its items"));
            }
        }
    }

    fn duration(&mut self, depth: usize) -> Result<(), DataError> {
        deeper(depth)?;
        self.out.push(b'{');
        for (index, part) in DURATION_PARTS.into_iter().enumerate() {
            self.separate(index)?;
            write::string(part, self.out);
            self.out.push(b':');
            write::integer(u32::from_le_bytes(self.input.array()?), self.out);
        }
        self.out.push(b'}');
        Ok(())
    }

    /// Starts the item or member with this index, if there is room.
    #[inline]
    fn separate(&mut self, index: usize) -> Result<(), DataError> {
        if index > 0 {
            self.out.push(b',');
        }
        if self.out.len() > self.limit { Err(DataError::too_large()) } else { Ok(()) }
    }

    #[inline]
    fn pick<'c, T>(&mut self, choices: &'c [T], what: &str) -> Result<&'c T, DataError> {
        let choice = usize::try_from(self.long()?).ok().and_then(|index| choices.get(index));
        choice.ok_or_else(|| DataError::new(format!("the index is that of no {what}")))
    }

    #[inline]
    fn bytes(&mut self) -> Result<&'a [u8], DataError> {
        let length = u64::try_from(self.long()?).map_err(|_| DataError::new("a length is negative"))?;
        self.input.take(length)
    }

    #[inline]
    fn long(&mut self) -> Result<i64, DataError> {
        let before = self.input.0;
        let value = self.input.varint()?;
        let width = before.len() - self.input.0.len();
        if width > 1 && before[width - 1] == 0 {
            return Err(DataError::new("a varint has more bytes than its value needs"));
        }
        Ok(unzigzag(value))
    }
}

fn too_wide(node: &Node) -> DataError {
    DataError::expected(node, "a number of more than 32 bits")
}
