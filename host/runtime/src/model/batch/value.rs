//! The value of one field of a tuple, and its packed form.

use super::Record;
use super::layout::{LayoutReader, put_blob, tag};

/// The value of one field of a tuple.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Value<'a> {
    /// No value.
    Null,
    /// True or false.
    Boolean(bool),
    /// A whole number.
    Integer(i64),
    /// Any float, infinite or NaN included.
    Float(f64),
    /// Text.
    Text(&'a str),
    /// Any bytes.
    Bytes(&'a [u8]),
    /// One JSON document, which may have line breaks between its tokens.
    Json(&'a str),
}

/// A record's key or value as a field: bytes, or null.
impl<'a> From<Option<&'a [u8]>> for Value<'a> {
    fn from(bytes: Option<&'a [u8]>) -> Self {
        bytes.map_or(Self::Null, Self::Bytes)
    }
}

impl Value<'_> {
    /// Appends the packed form. The very slice that is `record`'s key or value is named instead of copied.
    pub(super) fn pack(self, record: &Record<'_>, buffer: &mut Vec<u8>) {
        let mut number = |tag, bytes: [u8; 8]| {
            buffer.push(tag);
            buffer.extend_from_slice(&bytes);
        };
        let (kind, content) = match self {
            Self::Integer(integer) => return number(tag::INTEGER, integer.to_le_bytes()),
            Self::Float(float) => return number(tag::FLOAT, float.to_le_bytes()),
            Self::Null => return buffer.push(tag::NULL),
            Self::Boolean(boolean) => return buffer.push(if boolean { tag::TRUE } else { tag::FALSE }),
            Self::Text(text) => (tag::TEXT, text.as_bytes()),
            Self::Bytes(bytes) => (tag::BYTES, bytes),
            Self::Json(json) => (tag::JSON, json.as_bytes()),
        };
        let is = |part: Option<&[u8]>| part.is_some_and(|part| std::ptr::eq(part, content));
        if is(record.value) {
            buffer.push(kind | tag::RECORD_VALUE);
        } else if is(record.key) {
            buffer.push(kind | tag::RECORD_KEY);
        } else {
            buffer.push(kind);
            put_blob(buffer, content);
        }
    }
}

/// A packed value that has been found but not decoded, so that it is cheap to skip.
#[derive(Clone, Copy)]
pub(super) struct RawValue<'a> {
    tag: u8,
    content: &'a [u8],
}

impl<'a> RawValue<'a> {
    /// `None` if the value is cut short, has an unknown tag, or names a part that `record` lacks.
    pub(super) fn read(reader: &mut LayoutReader<'a>, record: &Record<'a>) -> Option<Self> {
        let tag = reader.u8()?;
        let content = match (tag & tag::TYPE_MASK, tag & !tag::TYPE_MASK) {
            (tag::NULL..=tag::TRUE, tag::INLINE) => &[],
            (tag::INTEGER | tag::FLOAT, tag::INLINE) => reader.0.split_off(..8)?,
            (tag::TEXT..=tag::JSON, tag::INLINE) => reader.blob()?,
            (tag::TEXT..=tag::JSON, tag::RECORD_KEY) => record.key?,
            (tag::TEXT..=tag::JSON, tag::RECORD_VALUE) => record.value?,
            _ => return None,
        };
        Some(Self { tag, content })
    }

    /// How many more bytes the value would take if its content were inline.
    pub(super) fn bytes_saved(self) -> usize {
        if self.tag & !tag::TYPE_MASK == tag::INLINE { 0 } else { size_of::<u32>() + self.content.len() }
    }

    /// `None` if text or JSON is not UTF-8.
    pub(super) fn decode(self) -> Option<Value<'a>> {
        Some(match self.tag & tag::TYPE_MASK {
            tag::BYTES => Value::Bytes(self.content),
            tag::TEXT => Value::Text(str::from_utf8(self.content).ok()?),
            tag::JSON => Value::Json(str::from_utf8(self.content).ok()?),
            tag::INTEGER => Value::Integer(i64::from_le_bytes(self.content.try_into().ok()?)),
            tag::FLOAT => Value::Float(f64::from_le_bytes(self.content.try_into().ok()?)),
            tag::FALSE => Value::Boolean(false),
            tag::TRUE => Value::Boolean(true),
            _ => Value::Null,
        })
    }
}
