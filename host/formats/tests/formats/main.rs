//! Tests of the three formats through the crate's public face.

mod avro;
mod framing;
mod json_schema;
mod protobuf;
mod support;
