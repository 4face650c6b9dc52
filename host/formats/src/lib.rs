//! Avro, Protobuf and JSON Schema payloads to and from JSON, as a schema registry frames them. There is no I/O here.
//!
//! [`framing`] finds the id of a payload's schema, [`Schema::parse`] reads the text that a registry holds under that
//! id, and its [`Codec`] converts payloads. Decoding and then encoding gives the same datum. Schemas and payloads may
//! both be hostile, so all work is bounded by the [`limits`].
//!
//! ```
//! use spouthost_formats::{Format, Message, Schema};
//!
//! let text = r#"{"type": "record", "name": "User", "fields": [{"name": "id", "type": "long"}]}"#;
//! let codec = Schema::parse(Format::Avro, text, &[])?.codec(Message::First)?;
//! let mut json = Vec::new();
//! codec.decode(&[14], &mut json)?;
//! assert_eq!(json, br#"{"id":7}"#);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod avro;
mod error;
mod format;
pub mod framing;
mod json;
mod json_schema;
pub mod limits;
mod protobuf;
mod schema;
mod time;
mod uuid;
mod wire;

pub use error::{DataError, SchemaError};
pub use format::{Format, Message, Reference};
pub use framing::SchemaId;
pub use schema::{Codec, Schema};
