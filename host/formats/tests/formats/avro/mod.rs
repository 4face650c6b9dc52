//! Avro.

mod hostile;
mod random;
mod records;
mod unions;
mod values;

use spouthost_formats::{Codec, Format};

use crate::support::{codec, decode, encode, hex};

fn avro(schema: &str) -> Codec {
    codec(Format::Avro, schema)
}

fn logical(base: &str, name: &str) -> String {
    format!(r#"{{"type": "{base}", "logicalType": "{name}"}}"#)
}

fn decimal(precision: u32, scale: u32) -> String {
    format!(r#"{{"type": "bytes", "logicalType": "decimal", "precision": {precision}, "scale": {scale}}}"#)
}

/// A record with these names and types. A default may follow a type.
fn record(name: &str, fields: &[(&str, &str)]) -> String {
    let fields: Vec<_> = fields.iter().map(|(name, kind)| format!(r#"{{"name": "{name}", "type": {kind}}}"#)).collect();
    format!(r#"{{"type": "record", "name": "{name}", "fields": [{}]}}"#, fields.join(", "))
}

#[track_caller]
fn assert_both_ways(schema: &str, bytes: &str, json: &str) {
    let codec = avro(schema);
    assert_eq!(decode(&codec, &hex(bytes)).as_deref(), Ok(json), "{schema}");
    assert_eq!(encode(&codec, json), Ok(hex(bytes)), "{schema}");
}

/// Checks what some JSON is once it has been written and read again.
#[track_caller]
fn assert_becomes(schema: &str, given: &str, expected: &str) {
    let codec = avro(schema);
    assert_eq!(encode(&codec, given).and_then(|bytes| decode(&codec, &bytes)).as_deref(), Ok(expected), "{schema}");
}
