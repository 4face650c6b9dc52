//! Whether `decode` and `encode` fit the rest of a pipeline.

use spouthost_formats::Format;

use super::{Problem, Replaced, refuse};
use crate::config::spelling::quote;
use crate::config::{Encoding, EncodingSchema, Lookup, Pipeline, SinkKind};
use crate::transform::Deserializer;

/// This leaves room for a topic's name and a record's together.
const MAX_SUBJECT_BYTES: usize = 1024;

impl Pipeline {
    pub(super) fn check_decoding(&self, replaced: Replaced) -> Result<(), Problem> {
        let decode = self.source.decode;
        if decode.any() {
            self.check_registry("source.decode", "decoding")?;
        }
        for (index, stage) in self.transforms.iter().enumerate() {
            if matches!(Lookup::of_stage(stage), Some(Lookup::Topic { decode, .. }) if decode.any()) {
                self.check_registry(&format!("transform[{index}].lookup.decode"), "decoding")?;
            }
        }
        let parts = [("key", decode.key, self.key_deserializer), ("value", decode.value, self.value_deserializer)];
        for (part, is_decoded, deserializer) in parts {
            let is_number = matches!(deserializer, Deserializer::Long | Deserializer::Integer | Deserializer::Double);
            if is_decoded && is_number && !replaced.transformer && self.transforms.is_empty() {
                let message =
                    format!("a decoded {part} is JSON, which `{part}.deserializer` cannot read: take one out");
                return refuse("source.decode", message);
            }
        }
        Ok(())
    }

    pub(super) fn check_encoding(&self) -> Result<(), Problem> {
        for (index, sink) in self.sinks.iter().enumerate() {
            let SinkKind::Kafka(sink) = &sink.kind else { continue };
            for (part, encoding) in sink.encode.parts() {
                let key = format!("sink[{index}].encode.{part}");
                self.check_registry(&key, "encoding")?;
                let is_decoded = if part == "key" { self.source.decode.key } else { self.source.decode.value };
                if encoding.schema == EncodingSchema::Source && !is_decoded {
                    let message = format!(
                        "\"source\" is the schema that the {part} was decoded with: add \"{part}\" to `decode` under \
                         [source], or leave this out to pass the bytes on"
                    );
                    return refuse(key, message);
                }
                check_message(&key, encoding)?;
                encoding.subject.as_ref().map_or(Ok(()), |subject| check_subject(&key, subject))?;
            }
        }
        Ok(())
    }

    fn check_registry(&self, key: &str, work: &str) -> Result<(), Problem> {
        if self.schema_registry.as_ref().is_some_and(|registry| !registry.urls.is_empty()) {
            return Ok(());
        }
        let fix = "give its `url` in [schema_registry], set `schema.registry.url`, or pass --schema-registry";
        refuse(key, format!("{work} needs a schema registry: {fix}"))
    }
}

fn check_message(key: &str, encoding: &Encoding) -> Result<(), Problem> {
    let why = match (&encoding.message, &encoding.schema) {
        (None, _) => return Ok(()),
        (Some(name), _) if name.is_empty() => "the name is empty".into(),
        (_, EncodingSchema::Latest | EncodingSchema::File { format: Format::Protobuf, .. }) => return Ok(()),
        (_, EncodingSchema::Source) => {
            "\"source\" writes each record as the message that it came as: take this out".into()
        }
        (_, EncodingSchema::File { format, .. }) => {
            format!("only Protobuf has messages, and this schema is {format}: take this out")
        }
    };
    refuse(format!("{key}.message"), why)
}

/// A subject is one step of a URL's path, where `.` and `..` would lead elsewhere.
fn check_subject(key: &str, subject: &str) -> Result<(), Problem> {
    let fix = if subject.contains(['{', '}']) {
        "it has no placeholders; leave it out for each topic's own".into()
    } else if matches!(subject, "" | "." | "..")
        || subject.len() > MAX_SUBJECT_BYTES
        || subject.contains(char::is_control)
    {
        format!("use a name of up to {MAX_SUBJECT_BYTES} bytes, with no control character")
    } else {
        return Ok(());
    };
    refuse(format!("{key}.subject"), format!("{} will not do as a subject: {fix}", quote(subject)))
}
