//! Which parts of a record are decoded through the schema registry, and how they are encoded again.

use std::str::FromStr;

use spouthost_formats::Format;

use super::spelling;

/// The parts of each record that are turned into JSON before the first stage.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Decode {
    /// Whether the key is.
    pub key: bool,
    /// Whether the value is.
    pub value: bool,
}

impl Decode {
    /// Decodes the key, the value, both or neither.
    pub fn new(key: bool, value: bool) -> Self {
        Self { key, value }
    }

    /// Whether anything is decoded.
    pub fn any(self) -> bool {
        self.key || self.value
    }
}

/// Reads `key`, `value`, or both with a comma between them.
impl FromStr for Decode {
    type Err = String;

    fn from_str(parts: &str) -> Result<Self, String> {
        let mut decode = Self::default();
        for part in parts.split(',') {
            let is_key = spelling::choose(part, &[("key", true), ("value", false)])?;
            decode.key |= is_key;
            decode.value |= !is_key;
        }
        Ok(decode)
    }
}

/// How a kafka sink encodes the parts of its records. A part with no encoding is written as it is.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Encode {
    /// The key's encoding.
    pub key: Option<Encoding>,
    /// The value's encoding.
    pub value: Option<Encoding>,
}

impl Encode {
    /// Whether anything is encoded.
    pub fn any(&self) -> bool {
        self.key.is_some() || self.value.is_some()
    }

    /// The encodings that there are, each after the word `key` or `value`.
    pub fn parts(&self) -> impl Iterator<Item = (&'static str, &Encoding)> {
        let parts = [("key", &self.key), ("value", &self.value)];
        parts.into_iter().filter_map(|(part, encoding)| Some((part, encoding.as_ref()?)))
    }
}

/// How one part of a record is encoded.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Encoding {
    /// Where the schema comes from.
    pub schema: EncodingSchema,
    /// The Protobuf message. With none, it is the schema's first. The source's schema keeps each record's own.
    pub message: Option<String>,
    /// The schema's subject. With none, it is `TOPIC-key` or `TOPIC-value`.
    pub subject: Option<String>,
}

impl Encoding {
    /// Encodes with `schema`, under the topic's own subject.
    pub fn new(schema: EncodingSchema) -> Self {
        Self { schema, message: None, subject: None }
    }
}

/// Where an encoding's schema comes from.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum EncodingSchema {
    /// Each record is written with the schema that it came with, which is registered.
    Source,
    /// The subject's latest version. Nothing is registered.
    Latest,
    /// A file's schema, which is registered.
    File {
        /// The language that it is written in.
        format: Format,
        /// The file's text, with no byte order mark.
        text: String,
    },
}
