//! From the JSON of a well-known type to its bytes.

use std::borrow::Cow;

use super::{BYTES, TYPE, VALUE, text, type_at};
use crate::error::{DataError, deeper};
use crate::json::{Cursor, Kind};
use crate::protobuf::encode::Encoder;
use crate::protobuf::scalars::{write_delimited, write_int};
use crate::protobuf::scan::Wire;
use crate::protobuf::types::{MessageType, WellKnown};

/// The kinds that the fields of a `Value` hold, by number.
const KINDS: [Kind; 6] = [Kind::Null, Kind::Number, Kind::String, Kind::Boolean, Kind::Object, Kind::Array];

impl Encoder<'_> {
    pub(in crate::protobuf) fn well_known(
        &mut self,
        kind: WellKnown,
        message: &MessageType,
        depth: usize,
    ) -> Result<(), DataError> {
        match (kind, self.json.kind()?) {
            (WellKnown::Wrapper, _) => self.field(&message.fields[0], depth),
            (WellKnown::Value, found) => {
                let position = KINDS.iter().take_while(|kind| **kind != found).count();
                self.field(&message.fields[position], depth)
            }
            (WellKnown::Any, Kind::Object) => self.any(depth),
            (WellKnown::Timestamp, Kind::String) => {
                self.seconds(message, text::parse_timestamp, "2001-02-03T04:05:06Z")
            }
            (WellKnown::Duration, Kind::String) => self.seconds(message, text::parse_duration, "1.5s"),
            (WellKnown::FieldMask, Kind::String) => {
                for path in text::parse_mask(&self.json.string()?) {
                    Wire::Delimited.write_tag(1, self.out);
                    write_delimited(path.as_bytes(), self.out);
                }
                Ok(())
            }
            _ => self.object(message, None, depth),
        }
    }

    fn seconds(
        &mut self,
        message: &MessageType,
        parse: fn(&str) -> Option<(i64, i64)>,
        example: &str,
    ) -> Result<(), DataError> {
        let Some((seconds, nanos)) = parse(&self.json.string()?) else {
            return Err(DataError::expected(format_args!("{}, such as {example:?}", message.name), "another string"));
        };
        for (number, value) in [(1, seconds), (2, nanos)] {
            if value != 0 {
                Wire::Varint.write_tag(number, self.out);
                write_int(value, self.out);
            }
        }
        Ok(())
    }

    fn any(&mut self, depth: usize) -> Result<(), DataError> {
        let inside = deeper(depth)?;
        let Some(url) = find_url(self.json, inside)? else { return self.json.skip(depth) };
        if !url.is_empty() {
            Wire::Delimited.write_tag(1, self.out);
            write_delimited(url.as_bytes(), self.out);
        }
        let before_tag = self.out.len();
        Wire::Delimited.write_tag(2, self.out);
        let start = self.out.len();
        match type_at(self.types, &url).map(|id| (id, &self.types.messages[id])) {
            Some((id, message)) if message.well_known.is_some() => {
                self.only_member(VALUE, inside, |encoder| encoder.message(id, inside))?;
            }
            Some((_, message)) => self.object(message, Some(TYPE), depth)?,
            None => self.only_member(BYTES, inside, |encoder| encoder.json.base64("bytes", encoder.out).map(drop))?,
        }
        if self.out.len() == start {
            self.out.truncate(before_tag);
        } else {
            self.delimit(start);
        }
        Ok(())
    }

    /// Reads an `Any` that has just one member besides its type.
    fn only_member(
        &mut self,
        wanted: &str,
        depth: usize,
        write: impl Fn(&mut Self) -> Result<(), DataError>,
    ) -> Result<(), DataError> {
        let unfit = || {
            let reason = if wanted == BYTES { "the schema does not import" } else { "is well-known" };
            DataError::new(format!("an Any whose type {reason} needs {TYPE:?} and {wanted:?}, and nothing else"))
        };
        let (mut index, mut is_found) = (0, false);
        while self.json.has_member(index)? {
            match &*self.json.name()? {
                TYPE => self.json.skip(depth)?,
                name if name == wanted && !is_found => {
                    write(self).map_err(|error| error.in_field(wanted))?;
                    is_found = true;
                }
                _ => return Err(unfit()),
            }
            index += 1;
        }
        if is_found { Ok(()) } else { Err(unfit()) }
    }
}

/// Looks ahead for the type of an `Any`, which need not be its first member. Only an empty object has none.
fn find_url(mut json: Cursor<'_>, depth: usize) -> Result<Option<Cow<'_, str>>, DataError> {
    let (mut index, mut url) = (0, None);
    while json.has_member(index)? {
        if json.name()? != TYPE {
            json.skip(depth)?;
        } else if url.replace(json.text("a type's URL").map_err(|error| error.in_field(TYPE))?).is_some() {
            return Err(DataError::repeated_field(TYPE));
        }
        index += 1;
    }
    if index > 0 && url.is_none() {
        return Err(DataError::expected("google.protobuf.Any", format_args!("an object with no {TYPE:?}")));
    }
    Ok(url)
}
