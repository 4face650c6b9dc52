//! JSON as a framed key or value, with the schema that `encode` names.

use std::sync::Arc;

use sha2::{Digest, Sha256};
use spouthost_formats::{Codec, DataError, Message, SchemaId, framing};

use super::client::{Versioned, Written};
use super::frame::FrameReader;
use super::schema::{Definition, Resolved};
use super::versions::Origin;
use super::{CodingError, Part, Registry};
use crate::batch::{Record, Records};
use crate::config::{Encoding, EncodingSchema};
use crate::invalid;
use crate::model::json;

/// One thread's encoder for one part of a sink's records.
pub(crate) struct Encoder {
    registry: Arc<Registry>,
    part: Part,
    choice: Choice,
    message: Option<String>,
    subject: Option<String>,
    last: Option<Writer>,
}

/// Where the schema comes from.
enum Choice {
    Source(FrameReader),
    Latest,
    File(Written, Arc<Resolved>),
}

/// Where a key or value comes from and goes to.
pub(crate) struct Destination<'a> {
    /// The record as it was fetched, and its batch.
    pub(crate) source: Record<'a>,
    pub(crate) batch: &'a Records,
    pub(crate) topic: &'a str,
    /// Whether the record chose the topic, so that a missing subject is its own failure.
    pub(crate) is_routed: bool,
}

/// A file's schema, which can say what fits it with no registry.
pub(crate) struct FileSchema {
    part: Part,
    codec: Codec,
}

/// How to write to one topic.
struct Writer {
    topic: String,
    /// The source's schema and message, if they decide.
    source: Option<(SchemaId, Vec<u32>)>,
    id: u32,
    codec: Codec,
}

impl Encoder {
    pub(crate) fn new(registry: &Arc<Registry>, part: Part, encoding: &Encoding) -> Self {
        let choice = match &encoding.schema {
            EncodingSchema::Source => Choice::Source(FrameReader::new(registry.clone(), part)),
            EncodingSchema::Latest => Choice::Latest,
            EncodingSchema::File { format, text } => {
                let schema = Resolved::new(Definition::new(*format, text), Vec::new());
                Choice::File(Written::File(Sha256::digest(text).into()), Arc::new(schema))
            }
        };
        let (message, subject) = (encoding.message.clone(), encoding.subject.clone());
        Self { registry: registry.clone(), part, choice, message, subject, last: None }
    }

    /// Starts a batch, which is when a subject's newer version takes over.
    pub(crate) fn begin(&mut self) {
        if matches!(self.choice, Choice::Latest) {
            self.last = None;
        }
    }

    /// Appends the framed part to `out`. An error appends nothing.
    pub(crate) fn encode(&mut self, json: &[u8], to: &Destination<'_>, out: &mut Vec<u8>) -> Result<(), CodingError> {
        let (part, is_latest) = (self.part, matches!(self.choice, Choice::Latest));
        let cannot = |error: CodingError| error.doing(format_args!("cannot encode the {part}"));
        let mut writer = self.writer(to).map_err(cannot)?;
        let mut result = writer.write(part, json, out);
        if result.is_err() && is_latest {
            // The value may be the first of a version that was registered a moment ago.
            let latest = self.confirmed_latest(to);
            writer = self.last.insert(self.latest_writer(latest, to).map_err(cannot)?);
            result = writer.write(part, json, out);
        }
        let id = writer.id;
        result.map_err(|error| CodingError::invalid(format_args!("the {part} does not fit schema {id}: {error}")))
    }

    fn writer(&mut self, to: &Destination<'_>) -> Result<&Writer, CodingError> {
        let is_current = match (&self.last, &mut self.choice) {
            (Some(Writer { topic, source: Some((id, indexes)), .. }), Choice::Source(frames)) if topic == to.topic => {
                frames.read(&to.source)?.is_some_and(|(it, _)| it.id == *id && it.indexes.iter().eq(indexes))
            }
            (last, _) => last.as_ref().is_some_and(|last| last.topic == to.topic),
        };
        if !is_current {
            self.last = Some(self.new_writer(to)?);
        }
        Ok(self.last.as_ref().expect("a writer was just made if there was none"))
    }

    fn new_writer(&mut self, to: &Destination<'_>) -> Result<Writer, CodingError> {
        let (subject, topic) = (self.subject(to), to.topic.to_owned());
        match &mut self.choice {
            Choice::Source(frames) => {
                let unknown = || CodingError::invalid("the source's is null, so it came with no schema");
                let (schema, _) = frames.read(&to.source)?.ok_or_else(unknown)?;
                let codec = match &self.message {
                    Some(name) => {
                        schema.resolved.parsed()?.codec(Message::Named(name)).map_err(CodingError::invalid)?
                    }
                    None => schema.codec.clone(),
                };
                let origin = || Some(Origin { topic: to.source.topic.to_owned(), part: self.part, id: schema.id });
                let id = self.registry.register(&subject, Written::Source(schema.id), &schema.resolved, origin)?;
                Ok(Writer { topic, source: Some((schema.id, schema.indexes.clone())), id, codec })
            }
            Choice::Latest => match self.registry.latest(&subject, None) {
                Err(CodingError::Invalid(_)) if to.is_routed => self.latest_writer(self.confirmed_latest(to), to),
                latest => self.latest_writer(latest, to),
            },
            Choice::File(written, schema) => {
                let codec = codec(schema, self.message.as_deref()).map_err(CodingError::of_set_up)?;
                let id = self.registry.register(&subject, written.clone(), schema, || None)?;
                Ok(Writer { topic, source: None, id, codec })
            }
        }
    }

    fn latest_writer(
        &self,
        latest: Result<Versioned, CodingError>,
        to: &Destination<'_>,
    ) -> Result<Writer, CodingError> {
        let is_records_choice = to.is_routed && self.subject.is_none();
        let blame = |error: CodingError| if is_records_choice { error } else { error.of_set_up() };
        let (id, schema) = latest.map_err(blame)?;
        let codec = codec(&schema, self.message.as_deref());
        let codec = codec.map_err(|error| blame(error.doing(format_args!("schema {id} of {}", self.subject(to)))))?;
        Ok(Writer { topic: to.topic.to_owned(), source: None, id, codec })
    }

    /// The latest version as it was after the record was written. No older answer may have a record given up.
    fn confirmed_latest(&self, to: &Destination<'_>) -> Result<Versioned, CodingError> {
        self.registry.latest(&self.subject(to), Some(self.registry.fetched_by(to.batch, to.source.offset)))
    }

    fn subject(&self, to: &Destination<'_>) -> String {
        self.subject.clone().unwrap_or_else(|| self.part.subject(to.topic))
    }
}

impl Writer {
    fn write(&self, part: Part, json: &[u8], out: &mut Vec<u8>) -> Result<(), DataError> {
        let start = out.len();
        framing::write_id(self.id, out);
        write_datum(&self.codec, part, json, out).inspect_err(|_| out.truncate(start))
    }
}

impl FileSchema {
    /// Gives `None` unless `encoding` names a file.
    pub(crate) fn of(part: Part, encoding: Option<&Encoding>) -> anyhow::Result<Option<Self>> {
        let Some(Encoding { schema: EncodingSchema::File { format, text }, message, .. }) = encoding else {
            return Ok(None);
        };
        let codec = codec(&Resolved::new(Definition::new(*format, text), Vec::new()), message.as_deref());
        Ok(Some(Self { part, codec: codec.map_err(|error| invalid!("cannot encode the {part}: {error}"))? }))
    }

    pub(crate) fn check(&self, json: &[u8]) -> Result<(), String> {
        let written = write_datum(&self.codec, self.part, json, &mut Vec::new());
        written.map_err(|error| format!("the {} does not fit its schema: {error}", self.part))
    }
}

fn write_datum(codec: &Codec, part: Part, json: &[u8], out: &mut Vec<u8>) -> Result<(), DataError> {
    codec.encode(json, out).or_else(|error| match as_json_string(part, json) {
        Some(quoted) => codec.encode(&quoted, out).map_err(|_| error),
        None => Err(error),
    })
}

fn codec(schema: &Resolved, message: Option<&str>) -> Result<Codec, CodingError> {
    schema.parsed()?.codec(message.map_or(Message::First, Message::Named)).map_err(CodingError::invalid)
}

/// A key is often plain text, which stands for a JSON string.
fn as_json_string(part: Part, bytes: &[u8]) -> Option<Vec<u8>> {
    let text = str::from_utf8(bytes).ok().filter(|text| part == Part::Key && !text.starts_with(['{', '[', '"']))?;
    let mut quoted = Vec::new();
    json::write_text(text, &mut quoted);
    Some(quoted)
}
