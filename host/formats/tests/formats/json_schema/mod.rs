//! JSON Schema.

mod hostile;
mod random;
mod validation;

use serde_json::Value;
use spouthost_formats::{Codec, Format, Schema, SchemaError};

use crate::support::codec;

fn validating(schema: Value) -> Codec {
    codec(Format::Json, &schema.to_string())
}

fn parse(schema: Value) -> Result<Schema, SchemaError> {
    Schema::parse(Format::Json, &schema.to_string(), &[])
}
