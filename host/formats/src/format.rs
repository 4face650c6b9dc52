//! What a registry and a pipeline say about a schema, besides its text.

use std::fmt;

/// The language that a schema is written in.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Format {
    /// Apache Avro.
    Avro,
    /// Protocol Buffers, as proto2 or proto3.
    Protobuf,
    /// JSON Schema.
    Json,
}

/// A schema that another one needs.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Reference {
    /// The Avro type's full name, the path of the `import`, or the target of the `$ref`.
    pub name: String,
    /// The schema itself.
    pub text: String,
}

/// Which message of a Protobuf file is meant. The other formats have no choice, and ignore it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Message<'a> {
    /// The first message of the file.
    First,
    /// The positions that a record gives after the id of its schema, outermost first.
    Indexes(&'a [u32]),
    /// A full name, or an ending of one that no other message of the file shares.
    Named(&'a str),
}

impl fmt::Display for Format {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Avro => "Avro",
            Self::Protobuf => "Protobuf",
            Self::Json => "JSON Schema",
        })
    }
}
