//! A schema as a registry holds it.

use std::sync::OnceLock;

use serde::{Deserialize, Serialize};
use spouthost_formats::{Format, Reference, Schema};

use super::CodingError;

/// What a registry is given to register, and gives back.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Definition {
    pub(super) schema: String,
    /// With none, it is Avro.
    #[serde(rename = "schemaType", default, skip_serializing_if = "Option::is_none")]
    schema_type: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    references: Option<Vec<Link>>,
}

/// Where a registry keeps a schema that another refers to by `name`.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Link {
    pub(super) name: String,
    pub(super) subject: String,
    pub(super) version: i32,
}

/// A definition with the text of all that it refers to.
pub(super) struct Resolved {
    pub(super) definition: Definition,
    references: Vec<Reference>,
    /// The first thread that needs it parses it, so that the time is charged to that thread's tenant.
    parsed: OnceLock<Result<Schema, CodingError>>,
}

impl Definition {
    pub(super) fn new(format: Format, text: &str) -> Self {
        let schema_type = match format {
            Format::Avro => None,
            Format::Protobuf => Some("PROTOBUF".into()),
            Format::Json => Some("JSON".into()),
        };
        Self { schema: text.into(), schema_type, references: None }
    }

    pub(super) fn links(&self) -> &[Link] {
        self.references.as_deref().unwrap_or_default()
    }

    /// Whether the two are one schema, though registries differ in which defaults they leave out.
    pub(super) fn is_same(&self, other: &Self) -> bool {
        self.schema == other.schema && self.links() == other.links()
    }

    fn format(&self) -> Result<Format, CodingError> {
        match self.schema_type.as_deref() {
            None | Some("AVRO") => Ok(Format::Avro),
            Some("PROTOBUF") => Ok(Format::Protobuf),
            Some("JSON") => Ok(Format::Json),
            Some(other) => Err(CodingError::invalid(format_args!("its type is {other:?}, not AVRO, PROTOBUF or JSON"))),
        }
    }
}

impl Resolved {
    pub(super) fn new(definition: Definition, references: Vec<Reference>) -> Self {
        Self { definition, references, parsed: OnceLock::new() }
    }

    pub(super) fn text_bytes(&self) -> usize {
        self.definition.schema.len() + self.references.iter().map(|reference| reference.text.len()).sum::<usize>()
    }

    pub(super) fn parsed(&self) -> Result<&Schema, CodingError> {
        let Self { definition, references, parsed } = self;
        let parse = || {
            Schema::parse_for_decoding(definition.format()?, &definition.schema, references)
                .map_err(CodingError::invalid)
        };
        parsed.get_or_init(parse).as_ref().map_err(Clone::clone)
    }
}
