//! One face for the three formats.

use std::fmt;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use crate::avro::Avro;
use crate::error::{DataError, SchemaError};
use crate::format::{Format, Message, Reference};
use crate::json_schema::{self, JsonSchema};
use crate::limits::{MAX_REFERENCES, MAX_SCHEMA_BYTES, max_output_bytes};
use crate::protobuf::{Chosen, Protobuf};

/// The stack that the libraries get for compiling a schema. Only the pages that they touch cost memory.
const PARSER_STACK_BYTES: usize = 64 << 20;

/// A parsed schema with all that it refers to. It is cheap to clone.
#[derive(Clone)]
pub struct Schema(Parsed);

#[derive(Clone)]
enum Parsed {
    Avro(Arc<Avro>),
    Protobuf(Arc<Protobuf>),
    Json(Validating),
}

/// A JSON Schema, or the reason that it can only decode.
type Validating = Result<Arc<JsonSchema>, Arc<SchemaError>>;

/// Converts the payloads of one schema, or of one Protobuf message, to and from JSON. It is cheap to clone.
#[derive(Clone)]
pub struct Codec(Converter);

#[derive(Clone)]
enum Converter {
    Avro(Arc<Avro>),
    Protobuf(Arc<Protobuf>, Chosen),
    Json(Validating),
}

impl Schema {
    /// Parses a schema. `references` holds all that it needs, directly or not, each before those that need it.
    ///
    /// A Protobuf schema or reference may be a `.proto` file's text or a `FileDescriptorProto` in base64.
    pub fn parse(format: Format, text: &str, references: &[Reference]) -> Result<Self, SchemaError> {
        let size = text.len() + references.iter().map(|reference| reference.text.len()).sum::<usize>();
        let parsed = match format {
            _ if size > MAX_SCHEMA_BYTES => {
                Err(format!("with its references, it is larger than the limit of {} MiB", MAX_SCHEMA_BYTES >> 20))
            }
            _ if references.len() > MAX_REFERENCES => Err(format!("it has more than {MAX_REFERENCES} references")),
            Format::Avro => Avro::parse(text, references).map(Arc::new).map(Parsed::Avro),
            Format::Protobuf => isolated(|| Protobuf::parse(text, references)).map(Arc::new).map(Parsed::Protobuf),
            Format::Json => isolated(|| JsonSchema::parse(text, references)).map(|it| Parsed::Json(Ok(Arc::new(it)))),
        };
        parsed.map(Self).map_err(|problem| SchemaError(format!("not valid as {format}: {problem}")))
    }

    /// Like [`parse`](Self::parse), but takes any JSON Schema, as decoding does not depend on it. If `parse` would
    /// have refused it, then encoding fails, and gives that reason.
    pub fn parse_for_decoding(format: Format, text: &str, references: &[Reference]) -> Result<Self, SchemaError> {
        match Self::parse(format, text, references) {
            Err(error) if format == Format::Json => Ok(Self(Parsed::Json(Err(Arc::new(error))))),
            outcome => outcome,
        }
    }

    /// The language that the schema is written in.
    pub fn format(&self) -> Format {
        match self.0 {
            Parsed::Avro(_) => Format::Avro,
            Parsed::Protobuf(_) => Format::Protobuf,
            Parsed::Json(_) => Format::Json,
        }
    }

    /// The codec for the schema's payloads. Only Protobuf looks at `message`.
    pub fn codec(&self, message: Message<'_>) -> Result<Codec, SchemaError> {
        Ok(Codec(match &self.0 {
            Parsed::Avro(avro) => Converter::Avro(avro.clone()),
            Parsed::Protobuf(file) => Converter::Protobuf(file.clone(), file.choose(message).map_err(SchemaError)?),
            Parsed::Json(schema) => Converter::Json(schema.clone()),
        }))
    }

    /// The full names of a Protobuf file's top-level messages. The other formats have none.
    pub fn message_names(&self) -> Vec<String> {
        match &self.0 {
            Parsed::Protobuf(file) => file.message_names(),
            Parsed::Avro(_) | Parsed::Json(_) => Vec::new(),
        }
    }
}

impl Codec {
    /// Appends the JSON of a payload, which has no id or message indexes before it. An error leaves `json` as it was.
    pub fn decode(&self, payload: &[u8], json: &mut Vec<u8>) -> Result<(), DataError> {
        append(payload, json, |json| match &self.0 {
            Converter::Avro(avro) => avro.decode(payload, json),
            Converter::Protobuf(file, message) => file.decode(message, payload, json),
            Converter::Json(_) => json_schema::decode(payload, json),
        })
    }

    /// Appends the payload for some JSON, after Protobuf's message indexes but with no id. An error leaves `payload`
    /// as it was.
    pub fn encode(&self, json: &[u8], payload: &mut Vec<u8>) -> Result<(), DataError> {
        append(json, payload, |payload| match &self.0 {
            Converter::Avro(avro) => avro.encode(json, payload),
            Converter::Protobuf(file, message) => file.encode(message, json, payload),
            Converter::Json(Ok(schema)) => schema.encode(json, payload),
            Converter::Json(Err(error)) => Err(DataError::new(format!("its schema is {error}"))),
        })
    }
}

impl fmt::Debug for Schema {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Schema").field("format", &self.format()).finish_non_exhaustive()
    }
}

impl fmt::Debug for Codec {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Codec").finish_non_exhaustive()
    }
}

/// Appends all of a conversion, within the limit, or none of it.
fn append(
    input: &[u8],
    out: &mut Vec<u8>,
    convert: impl FnOnce(&mut Vec<u8>) -> Result<(), DataError>,
) -> Result<(), DataError> {
    let start = out.len();
    let outcome = match convert(out) {
        Ok(()) if out.len() - start > max_output_bytes(input.len()) => Err(DataError::too_large()),
        outcome => outcome,
    };
    outcome.inspect_err(|_| out.truncate(start))
}

/// Runs a library's compiler on a stack of its own, so that a hostile schema can neither exhaust the caller's nor
/// panic it. The thread stays the same, as a tenant is charged by its threads' CPU time.
fn isolated<T>(parse: impl FnOnce() -> Result<T, String>) -> Result<T, String> {
    let outcome = catch_unwind(AssertUnwindSafe(|| stacker::grow(PARSER_STACK_BYTES, parse)));
    outcome.unwrap_or_else(|_| Err("its parser failed".into()))
}

#[cfg(test)]
mod tests {
    use std::thread;

    use super::*;

    #[test]
    fn a_compiler_has_a_deep_stack_on_the_callers_thread_and_its_panic_is_an_error() {
        let (thread, stack) = isolated(|| Ok((thread::current().id(), stacker::remaining_stack()))).unwrap();
        assert_eq!(thread, thread::current().id());
        assert!(stack > Some(PARSER_STACK_BYTES / 2));
        assert_eq!(isolated::<()>(|| panic!("a hostile schema")), Err("its parser failed".into()));
    }
}
