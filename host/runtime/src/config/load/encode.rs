//! A kafka sink's `encode`, and the schema files that it names.

use std::path::Path;

use spouthost_formats::{Format, Message, Schema};

use super::Loader;
use crate::config::file::{self, SchemaChoice, TextOr};
use crate::config::spelling::{self, quote};
use crate::config::{Encode, Encoding, EncodingSchema, text};
use crate::model::escape_invisible;

const EXTENSIONS: [(&str, Format); 3] = [("avsc", Format::Avro), ("proto", Format::Protobuf), ("json", Format::Json)];

/// A file counts each time that it is named, as it is parsed each time.
const MAX_SCHEMA_BYTES: usize = 16 << 20;

impl Loader<'_> {
    pub(super) fn encode(&mut self, key: &str, encode: &TextOr<file::Encode>) -> anyhow::Result<Encode> {
        let [of_key, of_value] = encode
            .parts()
            .map(|(part, encoding)| encoding.map(|encoding| self.encoding(&format!("{key}.{part}"), &encoding)));
        Ok(Encode { key: of_key.transpose()?, value: of_value.transpose()? })
    }

    fn encoding(&mut self, key: &str, written: &file::Encoding) -> anyhow::Result<Encoding> {
        let trimmed = |text: &Option<String>| text.as_deref().map(|text| text.trim().to_owned());
        let message = trimmed(&written.message);
        let schema = match self.required(&format!("{key}.schema"), written.choice())? {
            SchemaChoice::Source => EncodingSchema::Source,
            SchemaChoice::Latest => EncodingSchema::Latest,
            SchemaChoice::File(name) => self.schema_file(key, name, message.as_deref())?,
        };
        Ok(Encoding { schema, message, subject: trimmed(&written.subject) })
    }

    fn schema_file(&mut self, key: &str, name: &str, message: Option<&str>) -> anyhow::Result<EncodingSchema> {
        let format = format_of(name).map_err(|why| self.document.error(key, why))?;
        let text = self.read_schema(name).map_err(|why| self.document.error(key, why))?;
        let refuse = |key: &str, why| self.document.error(key, escape_invisible(&format!("{name}: {why}")));
        let schema = Schema::parse(format, &text, &[]).map_err(|why| refuse(key, why))?;
        match message.filter(|_| format == Format::Protobuf) {
            Some(message) => {
                schema.codec(Message::Named(message)).map_err(|why| refuse(&format!("{key}.message"), why))
            }
            None => schema.codec(Message::First).map_err(|why| refuse(key, why)),
        }?;
        Ok(EncodingSchema::File { format, text })
    }

    /// A tenant's path is only looked up among the files that came with its pipeline.
    fn read_schema(&mut self, name: &str) -> Result<String, String> {
        let text = match &mut self.tenant {
            None => text::read(&self.origin.folder.join(name))?,
            Some(tenant) => {
                let text = (tenant.read_upload)(name).map_err(|error| error.to_string());
                let text = text.and_then(|bytes| text::decode(&bytes));
                text.map_err(|why| format!("cannot read {}: {why}", text::label(name.as_ref())))?
            }
        };
        self.schema_bytes += text.len();
        if self.schema_bytes > MAX_SCHEMA_BYTES {
            let most = MAX_SCHEMA_BYTES >> 20;
            return Err(format!(
                "a pipeline's schema files may hold {most} MiB together: register some, for \"latest\""
            ));
        }
        Ok(text)
    }
}

/// The format that a schema file's name gives. A name that gives none may be a misspelt word.
pub(in crate::config) fn format_of(name: &str) -> Result<Format, String> {
    let extension = Path::new(name).extension().unwrap_or_default();
    let known = EXTENSIONS.iter().find(|(known, _)| extension.eq_ignore_ascii_case(known));
    known.map(|(_, format)| *format).ok_or_else(|| match spelling::nearest(name, ["source", "latest"]) {
        Some(word) => format!("{} is not allowed here; did you mean `{word}`?", quote(name)),
        None => format!(
            "{} is not allowed here; use `source`, `latest`, or a file that ends in .avsc, .proto or .json",
            quote(name)
        ),
    })
}
