//! How a transformer hands over its tuples.

use crate::bindings::types::{self, FieldValue, OutputTuple};
use crate::layout::{Item, RECORD_KEY, RECORD_VALUE, Tag, write_blob, write_header, write_number};
use crate::{Header, Record, Stream};

/// The value of one field of a tuple, or of one setting.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Value<'a> {
    /// No value.
    Null,
    /// True or false.
    Boolean(bool),
    /// A whole number.
    Integer(i64),
    /// A float.
    Float(f64),
    /// Text.
    Text(&'a str),
    /// Any bytes.
    Bytes(&'a [u8]),
    /// One JSON document, which JSON sinks embed as it is. The host checks it, so bytes are faster.
    Json(&'a str),
}

/// Takes the tuples made from one record.
pub struct Output<'a> {
    target: Target<'a>,
    streams: &'a [Stream],
    key: Option<&'a [u8]>,
    value: Option<&'a [u8]>,
}

/// Where tuples go, which depends on the export that the host called.
pub(crate) enum Target<'a> {
    Packed(&'a mut Vec<u8>),
    Typed(&'a mut Vec<OutputTuple>),
}

/// The tuple that was just emitted, for setting what is optional.
pub struct Emitted<'a>(LastTuple<'a>);

enum LastTuple<'a> {
    Packed(&'a mut Vec<u8>),
    Typed(&'a mut OutputTuple),
}

impl<'a> Output<'a> {
    #[inline]
    pub(crate) fn new(target: Target<'a>, streams: &'a [Stream], record: &Record<'a>) -> Self {
        Self { target, streams, key: record.key, value: record.value }
    }

    /// Emits a tuple with one value for each field of `stream`. The record's own key and value are not copied.
    ///
    /// # Panics
    /// If the plugin did not declare `stream`.
    #[inline]
    #[track_caller]
    pub fn emit<'v>(&mut self, stream: &str, values: impl IntoIterator<Item = Value<'v>>) -> Emitted<'_> {
        let Some(number) = self.streams.iter().position(|declared| declared.name == stream) else {
            panic!("stream {stream:?} was not declared in `streams`")
        };
        match &mut self.target {
            Target::Packed(answer) => {
                let [low, high] = (number as u16).to_le_bytes();
                answer.extend_from_slice(&[Item::Tuple as u8, low, high, 0, 0]);
                let end = answer.len();
                let written = values.into_iter().map(|value| value.write(answer, self.key, self.value)).count();
                answer[end - 2..end].copy_from_slice(&u16::try_from(written).unwrap_or(u16::MAX).to_le_bytes());
                Emitted(LastTuple::Packed(answer))
            }
            Target::Typed(tuples) => Emitted(LastTuple::Typed(tuples.push_mut(OutputTuple {
                stream_name: stream.to_owned(),
                values: values.into_iter().map(Value::to_field).collect(),
                headers: None,
                attributes: Vec::new(),
            }))),
        }
    }
}

impl Emitted<'_> {
    /// Gives the tuple these headers in place of its record's. To add one, chain it to [`Record::headers`].
    pub fn headers<'h>(&mut self, headers: impl IntoIterator<Item = Header<'h>>) -> &mut Self {
        let headers = headers.into_iter();
        match &mut self.0 {
            LastTuple::Packed(answer) => {
                answer.extend_from_slice(&[Item::Headers as u8, 0, 0, 0, 0]);
                let start = answer.len();
                headers.for_each(|header| write_header(answer, &header.name, header.value));
                let length = (answer.len() - start) as u32;
                answer[start - 4..start].copy_from_slice(&length.to_le_bytes());
            }
            LastTuple::Typed(tuple) => {
                let owned = |Header { name, value }| types::Header { name: name.into(), value: value.map(Vec::from) };
                tuple.headers = Some(headers.map(owned).collect());
            }
        }
        self
    }

    /// Fills `{route}` in a sink's topic.
    pub fn route(&mut self, route: &str) -> &mut Self {
        match &mut self.0 {
            LastTuple::Packed(answer) => {
                answer.push(Item::Route as u8);
                write_blob(answer, Some(route.as_bytes()));
            }
            LastTuple::Typed(tuple) => tuple.attributes.push(("route".into(), FieldValue::Text(route.into()))),
        }
        self
    }

    /// Chooses the partition that a Kafka sink writes to.
    pub fn partition(&mut self, partition: i32) -> &mut Self {
        self.attribute(Item::Partition, "partition", partition.into())
    }

    /// Gives the tuple a timestamp in place of its record's, in milliseconds since the Unix epoch.
    pub fn timestamp(&mut self, timestamp: i64) -> &mut Self {
        self.attribute(Item::Timestamp, "timestamp", timestamp)
    }

    fn attribute(&mut self, item: Item, name: &str, integer: i64) -> &mut Self {
        match &mut self.0 {
            LastTuple::Packed(answer) => write_number(answer, item as u8, integer.to_le_bytes()),
            LastTuple::Typed(tuple) => tuple.attributes.push((name.into(), FieldValue::Integer(integer))),
        }
        self
    }
}

impl Value<'_> {
    #[inline(always)]
    fn write(self, answer: &mut Vec<u8>, key: Option<&[u8]>, value: Option<&[u8]>) {
        let (tag, content) = match self {
            Self::Null => return answer.push(Tag::Null as u8),
            Self::Boolean(false) => return answer.push(Tag::False as u8),
            Self::Boolean(true) => return answer.push(Tag::True as u8),
            Self::Integer(integer) => return write_number(answer, Tag::Integer as u8, integer.to_le_bytes()),
            Self::Float(float) => return write_number(answer, Tag::Float as u8, float.to_le_bytes()),
            Self::Text(text) => (Tag::Text as u8, text.as_bytes()),
            Self::Bytes(bytes) => (Tag::Bytes as u8, bytes),
            Self::Json(json) => (Tag::Json as u8, json.as_bytes()),
        };
        match (key, value) {
            (_, Some(value)) if std::ptr::eq(value, content) => answer.push(tag | RECORD_VALUE),
            (Some(key), _) if std::ptr::eq(key, content) => answer.push(tag | RECORD_KEY),
            _ => {
                answer.push(tag);
                write_blob(answer, Some(content));
            }
        }
    }

    fn to_field(self) -> FieldValue {
        match self {
            Self::Null => FieldValue::Null,
            Self::Boolean(boolean) => FieldValue::Boolean(boolean),
            Self::Integer(integer) => FieldValue::Integer(integer),
            Self::Float(float) => FieldValue::Float(float),
            Self::Text(text) => FieldValue::Text(text.into()),
            Self::Bytes(bytes) => FieldValue::Bytes(bytes.into()),
            Self::Json(json) => FieldValue::Json(json.into()),
        }
    }
}

macro_rules! value_from {
    ($($type:ty => $variant:ident),*) => {$(
        impl<'a> From<$type> for Value<'a> {
            fn from(content: $type) -> Self {
                Self::$variant(content)
            }
        }
    )*};
}

value_from!(bool => Boolean, i64 => Integer, f64 => Float, &'a str => Text, &'a [u8] => Bytes);

impl<'a, T: Into<Value<'a>>> From<Option<T>> for Value<'a> {
    fn from(content: Option<T>) -> Self {
        content.map_or(Self::Null, Into::into)
    }
}
