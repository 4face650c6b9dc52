//! From Protobuf's bytes to JSON text. The types with a JSON form of their own are in `well_known`.

use super::scalars;
use super::scan::{Raw, Wire, last, scan, values_of};
use super::types::{Field, MessageId, MessageType, Shape, Type, Types};
use crate::error::{DataError, deeper};
use crate::limits::max_output_bytes;
use crate::wire::Reader;

pub(super) struct Decoder<'a> {
    pub(super) types: &'a Types,
    pub(super) out: &'a mut Vec<u8>,
    /// The length that `out` may reach.
    limit: usize,
}

pub(super) fn decode(types: &Types, id: MessageId, payload: &[u8], out: &mut Vec<u8>) -> Result<(), DataError> {
    let limit = out.len() + max_output_bytes(payload.len());
    Decoder { types, out, limit }.message(id, &[Raw { bytes: payload, ..Raw::ZERO }], 0)
}

impl Decoder<'_> {
    /// `depth` counts the JSON arrays and objects around the value, so that what is decoded can be encoded.
    pub(super) fn message(&mut self, id: MessageId, parts: &[Raw<'_>], depth: usize) -> Result<(), DataError> {
        let message = &self.types.messages[id];
        let values = scan(message, parts)?;
        match message.well_known {
            Some(kind) => self.well_known(kind, message, &values, depth),
            None => self.object(message, &values, depth),
        }
    }

    pub(super) fn object(&mut self, message: &MessageType, values: &[Raw<'_>], depth: usize) -> Result<(), DataError> {
        self.out.push(b'{');
        self.members(message, values, deeper(depth)?)?;
        self.out.push(b'}');
        Ok(())
    }

    /// A field that can tell unset from zero is left out while it is unset, and every other field is shown.
    pub(super) fn members(&mut self, message: &MessageType, values: &[Raw<'_>], depth: usize) -> Result<(), DataError> {
        for (position, field) in message.fields.iter().enumerate() {
            let values = values_of(values, position);
            match field.shape {
                Shape::Optional | Shape::Oneof(_) if values.is_empty() => {
                    // Passing over thousands of unset fields takes time, and so counts as output.
                    self.limit = self.limit.saturating_sub(1);
                    continue;
                }
                Shape::Required if values.is_empty() => return Err(self.types.missing(field)),
                _ => {}
            }
            self.separate()?;
            self.out.extend_from_slice(&field.label);
            self.field(field, values, depth).map_err(|error| error.in_field(&field.name))?;
        }
        Ok(())
    }

    pub(super) fn field(&mut self, field: &Field, values: &[Raw<'_>], depth: usize) -> Result<(), DataError> {
        match field.shape {
            Shape::List | Shape::PackedList => self.list(field.kind, values, deeper(depth)?),
            Shape::Map(entry) => self.map(&self.types.messages[entry], values, deeper(depth)?),
            _ => self.single(field.kind, values, depth),
        }
    }

    /// Starts an item or a member, if there is room.
    pub(super) fn separate(&mut self) -> Result<(), DataError> {
        if !matches!(self.out.last(), Some(b'{' | b'[')) {
            self.out.push(b',');
        }
        if self.out.len() > self.limit { Err(DataError::too_large()) } else { Ok(()) }
    }

    fn single(&mut self, kind: Type, values: &[Raw<'_>], depth: usize) -> Result<(), DataError> {
        match kind {
            Type::Message(id) | Type::Group(id) => self.message(id, values, depth),
            _ => scalars::decode(self.types, kind, last(values), self.out),
        }
    }

    fn list(&mut self, kind: Type, values: &[Raw<'_>], depth: usize) -> Result<(), DataError> {
        let (wire, mut indexes) = (Wire::of(kind), 0..);
        self.out.push(b'[');
        let mut item = |value: Result<Raw<'_>, DataError>| {
            let index = indexes.next().unwrap_or_default();
            self.separate()?;
            value.and_then(|value| self.single(kind, &[value], depth)).map_err(|error| error.in_item(index))
        };
        for value in values {
            if value.wire == wire {
                item(Ok(*value))?;
            } else {
                let mut packed = Reader(value.bytes);
                while !packed.0.is_empty() {
                    item(Raw::read(wire, &mut packed))?;
                }
            }
        }
        self.out.push(b']');
        Ok(())
    }

    fn map(&mut self, entry: &MessageType, entries: &[Raw<'_>], depth: usize) -> Result<(), DataError> {
        let (key, value) = (entry.fields[0].kind, entry.fields[1].kind);
        let quote: &[u8] = if key == Type::String { b"" } else { b"\"" };
        self.out.push(b'{');
        for raw in entries {
            let values = scan(entry, &[*raw])?;
            self.separate()?;
            self.out.extend_from_slice(quote);
            self.single(key, values_of(&values, 0), depth)?;
            self.out.extend_from_slice(quote);
            self.out.push(b':');
            self.single(value, values_of(&values, 1), depth).map_err(DataError::in_entry)?;
        }
        self.out.push(b'}');
        Ok(())
    }
}
