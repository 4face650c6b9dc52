//! Tuples as JSON, appended to a buffer that the caller reuses. Nothing here writes a line break.

use base64::engine::general_purpose::STANDARD;
use base64::write::EncoderWriter;
use serde::Serialize;

use super::batch::{Headers, Record, Tuple, Value};

const INFALLIBLE: &str = "writing to a Vec cannot fail";

impl Tuple<'_> {
    /// The tuple as one line of JSON, as the `stdout` sink prints it.
    pub fn to_json(&self) -> String {
        let mut line = Vec::new();
        write_tuple(self, &mut line);
        String::from_utf8(line).expect("JSON is UTF-8")
    }
}

/// A whole tuple, as the `stdout` and `http` sinks send it.
pub(crate) fn write_tuple(tuple: &Tuple<'_>, out: &mut Vec<u8>) {
    let record = tuple.record();
    out.extend_from_slice(br#"{"stream":"#);
    write_text(tuple.stream().name(), out);
    out.push(b',');
    write_coordinates(&record, out);
    out.extend_from_slice(br#","timestamp":"#);
    write_value(tuple.timestamp().or(record.timestamp).map_or(Value::Null, Value::Integer), out);
    out.extend_from_slice(br#","fields":"#);
    write_object(tuple.stream().fields().iter().map(String::as_str).zip(tuple.values()), out);
    out.extend_from_slice(br#","headers":"#);
    write_headers(tuple.headers(), out);
    out.push(b'}');
}

/// The members `topic`, `partition` and `offset` of an object.
pub(crate) fn write_coordinates(record: &Record<'_>, out: &mut Vec<u8>) {
    out.extend_from_slice(br#""topic":"#);
    write_text(record.topic, out);
    out.extend_from_slice(br#","partition":"#);
    write_integer(record.partition, out);
    out.extend_from_slice(br#","offset":"#);
    write_integer(record.offset, out);
}

pub(crate) fn write_object<'a>(members: impl IntoIterator<Item = (&'a str, Value<'a>)>, out: &mut Vec<u8>) {
    write_separated(*b"{}", members, out, |(name, value), out| {
        write_text(name, out);
        out.push(b':');
        write_value(value, out);
    });
}

/// A list of `[name, value]` pairs.
pub(crate) fn write_headers(headers: Headers<'_>, out: &mut Vec<u8>) {
    write_list(headers.iter(), out, |header, out| {
        write_list([Value::Text(&String::from_utf8_lossy(header.name)), header.value.into()], out, write_value);
    });
}

pub(crate) fn write_list<T>(items: impl IntoIterator<Item = T>, out: &mut Vec<u8>, write: impl FnMut(T, &mut Vec<u8>)) {
    write_separated(*b"[]", items, out, write);
}

pub(crate) fn write_value(value: Value<'_>, out: &mut Vec<u8>) {
    match value {
        Value::Null => out.extend_from_slice(b"null"),
        Value::Boolean(boolean) => serialize(&boolean, out),
        Value::Integer(integer) => write_integer(integer, out),
        Value::Float(float) if float.is_finite() => serialize(&float, out),
        // JSON has no such numbers. These are the names that JavaScript, Java and Python all read back.
        Value::Float(float) if float.is_nan() => write_text("NaN", out),
        Value::Float(float) => write_text(if float > 0.0 { "Infinity" } else { "-Infinity" }, out),
        Value::Text(text) => write_text(text, out),
        Value::Bytes(bytes) => match str::from_utf8(bytes) {
            Ok(text) => write_text(text, out),
            Err(_) => write_base64(bytes, out),
        },
        Value::Json(document) => write_document(document, out),
    }
}

/// A field as a record's key or value. `buffer` holds a number or a boolean, as JSON text.
pub(crate) fn bytes_of<'a>(value: Value<'a>, buffer: &'a mut Vec<u8>) -> Option<&'a [u8]> {
    match value {
        Value::Null => None,
        Value::Bytes(bytes) => Some(bytes),
        Value::Text(text) | Value::Json(text) => Some(text.as_bytes()),
        Value::Boolean(_) | Value::Integer(_) | Value::Float(_) => {
            buffer.clear();
            write_value(value, buffer);
            Some(buffer)
        }
    }
}

pub(crate) fn write_text(text: &str, out: &mut Vec<u8>) {
    serialize(text, out);
}

pub(crate) fn write_integer(integer: impl itoa::Integer, out: &mut Vec<u8>) {
    out.extend_from_slice(itoa::Buffer::new().format(integer).as_bytes());
}

/// Embeds valid JSON, in which a line break can only be white space.
pub(crate) fn write_document(document: &str, out: &mut Vec<u8>) {
    out.extend(document.bytes().map(|byte| if matches!(byte, b'\n' | b'\r') { b' ' } else { byte }));
}

fn write_base64(bytes: &[u8], out: &mut Vec<u8>) {
    out.extend_from_slice(br#"{"base64":""#);
    let mut encoder = EncoderWriter::new(out, &STANDARD);
    std::io::Write::write_all(&mut encoder, bytes).expect(INFALLIBLE);
    encoder.finish().expect(INFALLIBLE).extend_from_slice(br#""}"#);
}

fn write_separated<T>(
    [open, close]: [u8; 2],
    items: impl IntoIterator<Item = T>,
    out: &mut Vec<u8>,
    mut write: impl FnMut(T, &mut Vec<u8>),
) {
    out.push(open);
    for (index, item) in items.into_iter().enumerate() {
        if index > 0 {
            out.push(b',');
        }
        write(item, out);
    }
    out.push(close);
}

fn serialize(value: &(impl Serialize + ?Sized), out: &mut Vec<u8>) {
    serde_json::to_writer(out, value).expect(INFALLIBLE);
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use super::*;
    use crate::TopicPartition;
    use crate::batch::{Builder, Header, Records, Stream};

    #[test]
    fn a_tuple_keeps_null_empty_and_binary_apart() {
        let mut records = Records::with_capacity(TopicPartition::new("orders", 2), 0, 0);
        let headers = [(&b"a"[..], None), (b"a", Some(&b""[..])), (b"b\xff", Some(b"\xff\xfe"))];
        records.push(5, Some(17), None, Some(b"two\n\"lines\""), headers.map(|(name, value)| Header { name, value }));
        let mut builder = Builder::new(&Arc::new(records), 0, Stream::defaults());
        let added = builder.add(usize::MAX, |record, out| {
            out.emit("default", [record.key.into(), record.value.into()]);
            Ok(())
        });
        assert!(matches!(added, Ok(Ok(()))));
        let expected = concat!(
            r#"{"stream":"default","topic":"orders","partition":2,"offset":5,"timestamp":17,"#,
            r#""fields":{"key":null,"value":"two\n\"lines\""},"#,
            r#""headers":[["a",null],["a",""],["b�",{"base64":"//4="}]]}"#,
        );
        assert_eq!(builder.finish(None).tuples.get(0).to_json(), expected);
    }

    #[test]
    fn every_value_is_json_on_one_line() {
        let floats = [1.0, -2.5e300, f64::NAN, f64::INFINITY, f64::NEG_INFINITY].map(Value::Float);
        let others = [Value::Boolean(true), Value::Integer(i64::MIN), Value::Json("{\r\n\"a\": \"\\n\"}\n")];
        let mut out = Vec::new();
        write_list(floats.into_iter().chain(others), &mut out, write_value);
        assert!(!out.contains(&b'\n') && !out.contains(&b'\r'));
        let expected = serde_json::json!([1.0, -2.5e300, "NaN", "Infinity", "-Infinity", true, i64::MIN, {"a": "\n"}]);
        assert_eq!(serde_json::from_slice::<serde_json::Value>(&out).unwrap(), expected);
    }
}
