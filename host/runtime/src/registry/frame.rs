//! Finds the schema that a key or value was written with, by its prefix or its header.

use std::fmt;
use std::sync::Arc;

use spouthost_formats::{Codec, Format, Message, SchemaId, framing};

use super::schema::Resolved;
use super::{CodingError, Registry};
use crate::batch::Record;

/// A record's key or its value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Part {
    Key,
    Value,
}

/// The schema of a key or value, and for Protobuf its message.
pub(super) struct WriterSchema {
    pub(super) id: SchemaId,
    pub(super) indexes: Vec<u32>,
    pub(super) resolved: Arc<Resolved>,
    pub(super) codec: Codec,
    format: Format,
}

/// Reads one part of records. It keeps the last schema, as the next record most likely has the same.
pub(super) struct FrameReader {
    pub(super) registry: Arc<Registry>,
    pub(super) part: Part,
    last: Option<WriterSchema>,
}

impl Part {
    /// The part whose schema a header of this name tells of, if any.
    pub(crate) fn of_header(name: &[u8]) -> Option<Self> {
        [Self::Key, Self::Value]
            .into_iter()
            .find(|part| name == part.id_header() || name.starts_with(part.apicurio_prefix()))
    }

    pub(crate) fn of<'r>(self, record: &Record<'r>) -> Option<&'r [u8]> {
        match self {
            Self::Key => record.key,
            Self::Value => record.value,
        }
    }

    /// Whether the part names a schema, by a header or by a prefix, whose first byte starts no text.
    pub(super) fn is_framed(self, record: &Record<'_>) -> bool {
        let has_header = || record.headers.iter().any(|header| header.name == self.id_header());
        self.of(record).is_some_and(|bytes| matches!(bytes, [0 | 1, ..]) || has_header())
    }

    /// The subject of this part of a topic's records.
    pub(super) fn subject(self, topic: &str) -> String {
        format!("{topic}-{self}")
    }

    fn id_header(self) -> &'static [u8] {
        match self {
            Self::Key => framing::KEY_HEADER,
            Self::Value => framing::VALUE_HEADER,
        }
    }

    fn apicurio_prefix(self) -> &'static [u8] {
        match self {
            Self::Key => b"apicurio.key.",
            Self::Value => b"apicurio.value.",
        }
    }
}

impl fmt::Display for Part {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(if *self == Self::Key { "key" } else { "value" })
    }
}

impl FrameReader {
    pub(super) fn new(registry: Arc<Registry>, part: Part) -> Self {
        Self { registry, part, last: None }
    }

    /// The part's schema and its bare payload, unless the part is null.
    pub(super) fn read<'r>(&mut self, record: &Record<'r>) -> Result<Option<(&WriterSchema, &'r [u8])>, CodingError> {
        let Some(bytes) = self.part.of(record) else { return Ok(None) };
        // As in Java, the last such header counts, and the prefix only if there is none.
        let header = record.headers.iter().filter(|it| it.name == self.part.id_header()).last().and_then(|it| it.value);
        let (id, rest) = framing::read_id(header.unwrap_or(bytes)).map_err(|error| self.unframed(record, &error))?;
        let (schema, rest) = self.find(id, rest).map_err(|error| error.doing(format_args!("schema {id}")))?;
        Ok(Some((schema, if header.is_some() { bytes } else { rest })))
    }

    /// `rest` is what follows the id, and is returned without Protobuf's message indexes.
    fn find<'r>(&mut self, id: SchemaId, rest: &'r [u8]) -> Result<(&WriterSchema, &'r [u8]), CodingError> {
        let format = match &self.last {
            Some(last) if last.id == id => last.format,
            _ => self.registry.schema(id)?.parsed()?.format(),
        };
        let (indexes, rest) = match format {
            Format::Protobuf => framing::read_indexes(rest).map_err(CodingError::invalid)?,
            Format::Avro | Format::Json => (Vec::new(), rest),
        };
        self.last.take_if(|last| last.id != id || !last.indexes.iter().eq(&indexes));
        match &mut self.last {
            Some(last) => Ok((last, rest)),
            empty => {
                let resolved = self.registry.schema(id)?;
                let message = if indexes.is_empty() { Message::First } else { Message::Indexes(&indexes) };
                let codec = resolved.parsed()?.codec(message).map_err(CodingError::invalid)?;
                Ok((empty.insert(WriterSchema { id, indexes, resolved, codec, format }), rest))
            }
        }
    }

    fn unframed(&self, record: &Record<'_>, error: &dyn fmt::Display) -> CodingError {
        if record.headers.iter().any(|header| header.name.starts_with(self.part.apicurio_prefix())) {
            let fix = "have its producer set `apicurio.registry.headers.enabled=false`, and use content ids";
            return CodingError::invalid(format_args!("its schema is named in Apicurio's own headers: {fix}"));
        }
        CodingError::invalid(error)
    }
}
