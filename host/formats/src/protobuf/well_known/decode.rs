//! From the bytes of a well-known type to its JSON.

use super::{BYTES, TYPE, VALUE, text, type_at};
use crate::error::{DataError, deeper};
use crate::json::write;
use crate::protobuf::decode::Decoder;
use crate::protobuf::scan::{Raw, last, scan, values_of};
use crate::protobuf::types::{MessageType, Type, WellKnown};

impl Decoder<'_> {
    pub(in crate::protobuf) fn well_known(
        &mut self,
        kind: WellKnown,
        message: &MessageType,
        values: &[Raw<'_>],
        depth: usize,
    ) -> Result<(), DataError> {
        let (first, second) = (last(values_of(values, 0)), last(values_of(values, 1)));
        let (seconds, nanos) = (first.bits.cast_signed(), second.bits.cast_signed());
        let is_text = match kind {
            WellKnown::Wrapper => return self.field(&message.fields[0], values, depth),
            WellKnown::Value => return self.any_json(message, values, depth),
            WellKnown::Any => return self.any(first.bytes, second, deeper(depth)?),
            WellKnown::Timestamp => text::write_timestamp(seconds, nanos, self.out),
            WellKnown::Duration => text::write_duration(seconds, nanos, self.out),
            WellKnown::FieldMask => text::write_mask(values.iter().map(|path| path.bytes), self.out),
        };
        if is_text { Ok(()) } else { self.object(message, values, depth) }
    }

    /// A `Value` is a oneof of JSON's kinds.
    fn any_json(&mut self, message: &MessageType, values: &[Raw<'_>], depth: usize) -> Result<(), DataError> {
        let unfit = |found| Err(DataError::expected(&message.name, found));
        let Some(value) = values.last() else { return unfit("one with no kind") };
        let field = &message.fields[value.field];
        match field.kind {
            Type::Double if !f64::from_bits(value.bits).is_finite() => unfit("a number that is not finite"),
            Type::Enum(_) if value.bits != 0 => unfit("a null that is not zero"),
            _ => self.field(field, values, depth),
        }
    }

    fn any(&mut self, url: &[u8], value: Raw<'_>, depth: usize) -> Result<(), DataError> {
        self.out.push(b'{');
        if !url.is_empty() || !value.bytes.is_empty() {
            self.start_member(TYPE)?;
            write::utf8(url, self.out)?;
            let id = str::from_utf8(url).ok().and_then(|url| type_at(self.types, url));
            match id.map(|id| (id, &self.types.messages[id])) {
                Some((id, message)) if message.well_known.is_some() => {
                    self.start_member(VALUE)?;
                    self.message(id, &[value], depth).map_err(|error| error.in_field(VALUE))?;
                }
                Some((_, message)) => self.members(message, &scan(message, &[value])?, depth)?,
                None => {
                    self.start_member(BYTES)?;
                    write::base64(value.bytes, self.out);
                }
            }
        }
        self.out.push(b'}');
        Ok(())
    }

    fn start_member(&mut self, name: &str) -> Result<(), DataError> {
        self.separate()?;
        write::string(name, self.out);
        self.out.push(b':');
        Ok(())
    }
}
