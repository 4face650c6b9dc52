//! From JSON text to Avro's bytes. Records are in `record`, and unions in `choose`.

use std::collections::HashMap;

use super::node::{DURATION_PARTS, Node, NodeId};
use crate::error::{DataError, deeper};
use crate::json::{Cursor, Kind};
use crate::limits::max_output_bytes;
use crate::uuid;
use crate::wire::{Reader, insert_varint, write_zigzag, zigzag};

pub(super) struct Encoder<'a> {
    pub(super) nodes: &'a [Node],
    pub(super) json: Cursor<'a>,
    pub(super) out: &'a mut Vec<u8>,
    /// How many more bytes may be filled in from defaults, or be read again for another branch of a union.
    pub(super) allowance: usize,
    /// There are none until several branches of a union are tried on an array or an object.
    pub(super) choices: Option<Choices>,
}

/// The branch that fitted, or the reason that none did, by union and place in the JSON.
type Choices = HashMap<(NodeId, usize), Result<usize, DataError>>;

pub(super) fn encode(nodes: &[Node], root: NodeId, json: &[u8], out: &mut Vec<u8>) -> Result<(), DataError> {
    let (start, allowance) = (out.len(), max_output_bytes(json.len()));
    let mut encoder = Encoder { nodes, json: Cursor::new(json)?, out, allowance, choices: None };
    encoder.value(root, 0)?;
    encoder.json.end()?;
    if nodes[root].is_raw_at_the_top() {
        let length = Reader(&out[start..]).varint()? / 2;
        out.drain(start..out.len() - length as usize);
    }
    Ok(())
}

impl Encoder<'_> {
    /// `depth` counts the JSON arrays and objects around the value.
    pub(super) fn value(&mut self, id: NodeId, depth: usize) -> Result<(), DataError> {
        let node = &self.nodes[id];
        match node {
            Node::Null => {
                self.json.expect(Kind::Null, node)?;
                self.json.null();
            }
            Node::Boolean => {
                self.json.expect(Kind::Boolean, node)?;
                self.out.push(self.json.boolean().into());
            }
            Node::Int => write_zigzag(self.json.integer::<i32>(node)?.into(), self.out),
            Node::Long => write_zigzag(self.json.integer(node)?, self.out),
            Node::Float => self.out.extend_from_slice(&self.json.float::<f32>(node)?.to_le_bytes()),
            Node::Double => self.out.extend_from_slice(&self.json.float::<f64>(node)?.to_le_bytes()),
            Node::String => write_bytes(self.json.text(node)?.as_bytes(), self.out),
            Node::Temporal(temporal) => write_zigzag(temporal.read(&mut self.json)?, self.out),
            Node::Enum(symbols) => match symbols.positions.get(&*self.json.text(node)?) {
                Some(position) => write_zigzag(*position as i64, self.out),
                None => return Err(DataError::expected(node, "a string that is none of its symbols")),
            },
            Node::Union(branches) => self.union(id, branches, depth)?,
            Node::Record(record) => {
                self.json.expect(Kind::Object, node)?;
                self.record(record, deeper(depth)?)?;
            }
            Node::Array(items) => {
                self.json.expect(Kind::Array, node)?;
                self.array(*items, deeper(depth)?)?;
            }
            Node::Map(values) => {
                self.json.expect(Kind::Object, node)?;
                self.map(*values, deeper(depth)?)?;
            }
            Node::Duration(_) => {
                self.json.expect(Kind::Object, node)?;
                deeper(depth)?;
                self.duration()?;
            }
            Node::Bytes | Node::Fixed(_) | Node::Decimal(..) | Node::Uuid(_) => self.binary(node)?,
        }
        Ok(())
    }

    fn binary(&mut self, node: &Node) -> Result<(), DataError> {
        let start = self.out.len();
        match node {
            Node::Decimal(decimal, fixed) => {
                decimal.read(&mut self.json, fixed.as_ref().map(|fixed| fixed.size), self.out)?;
                self.allowance = self.allowance.checked_sub(self.out.len() - start).ok_or_else(DataError::too_large)?;
            }
            Node::Uuid(fixed) => {
                let text = self.json.text(node)?;
                let uuid =
                    uuid::parse(&text).ok_or_else(|| DataError::expected(node, "a string that is not a UUID"))?;
                self.out.extend_from_slice(if fixed.is_some() { &uuid } else { text.as_bytes() });
            }
            _ => _ = self.json.base64(node, self.out)?,
        }
        let length = self.out.len() - start;
        match node {
            Node::Fixed(fixed) if fixed.size != length => {
                return Err(DataError::expected(node, "another number of bytes"));
            }
            Node::Bytes | Node::Decimal(_, None) | Node::Uuid(None) => {
                insert_varint(zigzag(length as i64), start, self.out);
            }
            _ => {}
        }
        Ok(())
    }

    fn array(&mut self, items: NodeId, depth: usize) -> Result<(), DataError> {
        let (start, mut count) = (self.out.len(), 0);
        while self.json.has_item(count)? {
            self.value(items, depth).map_err(|error| error.in_item(count))?;
            count += 1;
        }
        end_block(count, start, self.out);
        Ok(())
    }

    fn map(&mut self, values: NodeId, depth: usize) -> Result<(), DataError> {
        let (start, mut count) = (self.out.len(), 0);
        while self.json.has_member(count)? {
            write_bytes(self.json.name()?.as_bytes(), self.out);
            self.value(values, depth).map_err(DataError::in_entry)?;
            count += 1;
        }
        end_block(count, start, self.out);
        Ok(())
    }

    /// A part that is left out is zero.
    fn duration(&mut self) -> Result<(), DataError> {
        let (mut parts, mut index) = ([None; DURATION_PARTS.len()], 0);
        while self.json.has_member(index)? {
            let name = self.json.name()?;
            let Some(position) = DURATION_PARTS.iter().position(|part| *part == name) else {
                return Err(DataError::new("a duration has only months, days and milliseconds").in_field(&name));
            };
            let count = self.json.integer::<u32>("an unsigned int").map_err(|error| error.in_field(&name))?;
            if parts[position].replace(count).is_some() {
                return Err(DataError::repeated_field(&name));
            }
            index += 1;
        }
        self.out.extend(parts.into_iter().flat_map(|count| count.unwrap_or(0).to_le_bytes()));
        Ok(())
    }
}

#[inline]
pub(super) fn write_bytes(bytes: &[u8], out: &mut Vec<u8>) {
    write_zigzag(bytes.len() as i64, out);
    out.extend_from_slice(bytes);
}

/// Makes the items from `start` on the one block of an array or a map.
pub(super) fn end_block(count: usize, start: usize, out: &mut Vec<u8>) {
    if count > 0 {
        insert_varint(zigzag(count as i64), start, out);
    }
    out.push(0);
}
