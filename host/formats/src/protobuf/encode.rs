//! From JSON text to Protobuf's bytes. The types with a JSON form of their own are in `well_known`.

use std::collections::HashMap;
use std::ops::Range;

use super::scalars;
use super::scan::Wire;
use super::types::{Field, MessageId, MessageType, Shape, Type, Types};
use crate::error::{DataError, deeper};
use crate::json::{Cursor, Kind};
use crate::wire::insert_varint;

pub(super) struct Encoder<'a> {
    pub(super) types: &'a Types,
    pub(super) json: Cursor<'a>,
    pub(super) out: &'a mut Vec<u8>,
}

/// A field's position, and where its bytes are from the start of the message.
type Span = (usize, Range<usize>);

pub(super) fn encode(types: &Types, id: MessageId, json: &[u8], out: &mut Vec<u8>) -> Result<(), DataError> {
    let mut encoder = Encoder { types, json: Cursor::new(json)?, out };
    encoder.message(id, 0)?;
    encoder.json.end()
}

impl Encoder<'_> {
    /// `depth` counts the JSON arrays and objects around the value.
    pub(super) fn message(&mut self, id: MessageId, depth: usize) -> Result<(), DataError> {
        let message = &self.types.messages[id];
        match message.well_known {
            Some(kind) => self.well_known(kind, message, depth),
            None => self.object(message, None, depth),
        }
    }

    /// Writes the fields by number, whatever the order of the members, so that equal keys have equal bytes.
    pub(super) fn object(&mut self, message: &MessageType, skip: Option<&str>, depth: usize) -> Result<(), DataError> {
        self.json.expect(Kind::Object, &message.name)?;
        let (depth, start) = (deeper(depth)?, self.out.len());
        let (mut spans, mut index) = (Vec::new(), 0);
        while self.json.has_member(index)? {
            index += 1;
            let name = self.json.name()?;
            if skip == Some(&name) {
                self.json.skip(depth)?;
                continue;
            }
            let position =
                *message.positions.get(&*name).ok_or_else(|| DataError::unknown_field(&name, &message.name))?;
            let from = self.out.len() - start;
            self.member(&message.fields[position], depth).map_err(|error| error.in_field(&name))?;
            spans.push((position, from..self.out.len() - start));
        }
        if !spans.is_sorted_by_key(|(position, _)| *position) {
            spans.sort_unstable_by_key(|(position, _)| *position);
            let written = self.out.split_off(start);
            spans.iter().for_each(|(_, span)| self.out.extend_from_slice(&written[span.clone()]));
        }
        self.check(message, &spans)
    }

    pub(super) fn field(&mut self, field: &Field, depth: usize) -> Result<(), DataError> {
        match field.shape {
            Shape::List | Shape::PackedList => self.list(field, depth),
            Shape::Map(entry) => self.map(field.number, &self.types.messages[entry], depth),
            shape => {
                let start = self.out.len();
                let value_start = self.tagged(field, depth)?;
                if shape == Shape::Plain && self.out[value_start..].iter().all(|byte| *byte == 0) {
                    self.out.truncate(start);
                }
                Ok(())
            }
        }
    }

    /// Puts a length before all that was written from `start` on.
    pub(super) fn delimit(&mut self, start: usize) {
        insert_varint((self.out.len() - start) as u64, start, self.out);
    }

    /// Null leaves a field unset.
    fn member(&mut self, field: &Field, depth: usize) -> Result<(), DataError> {
        let takes_null = !field.shape.is_repeated() && self.types.has_null(field.kind);
        if self.json.kind()? == Kind::Null && !takes_null && field.shape != Shape::Required {
            self.json.null();
            return Ok(());
        }
        self.field(field, depth)
    }

    fn check(&self, message: &MessageType, spans: &[Span]) -> Result<(), DataError> {
        if let Some(pair) = spans.windows(2).find(|pair| pair[0].0 == pair[1].0) {
            return Err(DataError::repeated_field(&message.fields[pair[0].0].name));
        }
        let mut chosen = HashMap::new();
        for field in spans.iter().filter(|(_, span)| !span.is_empty()).map(|(at, _)| &message.fields[*at]) {
            if let Shape::Oneof(oneof) = field.shape
                && let Some(other) = chosen.insert(oneof, &field.name)
            {
                return Err(
                    DataError::new(format!("it shares a oneof with {other}; set only one")).in_field(&field.name)
                );
            }
        }
        match message.required.iter().find(|position| spans.binary_search_by_key(position, |(at, _)| at).is_err()) {
            Some(position) => Err(self.types.missing(&message.fields[*position])),
            None => Ok(()),
        }
    }

    /// Writes one value after its tag, and gives the place where the value starts.
    fn tagged(&mut self, field: &Field, depth: usize) -> Result<usize, DataError> {
        Wire::of(field.kind).write_tag(field.number, self.out);
        let start = self.out.len();
        match field.kind {
            Type::Message(id) => {
                self.message(id, depth)?;
                self.delimit(start);
            }
            Type::Group(id) => {
                self.message(id, depth)?;
                Wire::EndGroup.write_tag(field.number, self.out);
            }
            kind => scalars::encode(self.types, kind, &mut self.json, self.out)?,
        }
        Ok(start)
    }

    fn list(&mut self, field: &Field, depth: usize) -> Result<(), DataError> {
        self.json.expect(Kind::Array, format_args!("repeated {}", self.types.name(field.kind)))?;
        let is_packed = field.shape == Shape::PackedList && Wire::of(field.kind).can_be_packed();
        let (depth, mut count, mut start) = (deeper(depth)?, 0, None);
        while self.json.has_item(count)? {
            if is_packed && count == 0 {
                Wire::Delimited.write_tag(field.number, self.out);
                start = Some(self.out.len());
            }
            let written = if is_packed {
                scalars::encode(self.types, field.kind, &mut self.json, self.out)
            } else {
                self.tagged(field, depth).map(drop)
            };
            written.map_err(|error| error.in_item(count))?;
            count += 1;
        }
        if let Some(start) = start {
            self.delimit(start);
        }
        Ok(())
    }

    fn map(&mut self, number: u32, entry: &MessageType, depth: usize) -> Result<(), DataError> {
        self.json.expect(Kind::Object, "map")?;
        let (depth, mut count) = (deeper(depth)?, 0);
        while self.json.has_member(count)? {
            Wire::Delimited.write_tag(number, self.out);
            let start = self.out.len();
            self.key(&entry.fields[0])?;
            self.tagged(&entry.fields[1], depth).map_err(DataError::in_entry)?;
            self.delimit(start);
            count += 1;
        }
        Ok(())
    }

    /// A key that is a number or a boolean is JSON inside the member's name.
    fn key(&mut self, key: &Field) -> Result<(), DataError> {
        let name = self.json.name()?;
        Wire::of(key.kind).write_tag(key.number, self.out);
        if key.kind == Type::String {
            scalars::write_delimited(name.as_bytes(), self.out);
            return Ok(());
        }
        let mut json = Cursor::new(name.as_bytes())?;
        let written = scalars::encode(self.types, key.kind, &mut json, self.out).and_then(|()| json.end());
        written.map_err(|_| DataError::expected(format_args!("keys of type {}", self.types.name(key.kind)), "another"))
    }
}
