//! Appends JSON values.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;

use super::plain_length;
use crate::error::DataError;

#[inline]
pub(crate) fn boolean(value: bool, out: &mut Vec<u8>) {
    out.extend_from_slice(if value { b"true" } else { b"false" });
}

#[inline]
pub(crate) fn integer(value: impl itoa::Integer, out: &mut Vec<u8>) {
    out.extend_from_slice(itoa::Buffer::new().format(value).as_bytes());
}

/// The fewest digits that read back as the same `f32` or `f64`, or a string for what JSON has no number for.
pub(crate) fn float<T: serde::Serialize + Copy + Into<f64>>(value: T, out: &mut Vec<u8>) {
    match value.into() {
        f64::INFINITY => string("Infinity", out),
        f64::NEG_INFINITY => string("-Infinity", out),
        wide if wide.is_nan() => string("NaN", out),
        _ => serde_json::to_writer(out, &value).expect("a Vec takes every write"),
    }
}

/// A string from a payload, which must be UTF-8.
#[inline]
pub(crate) fn utf8(bytes: &[u8], out: &mut Vec<u8>) -> Result<(), DataError> {
    if !bytes.is_ascii() && str::from_utf8(bytes).is_err() {
        return Err(DataError::expected("string", "bytes that are not UTF-8"));
    }
    escaped(bytes, out);
    Ok(())
}

pub(crate) fn string(text: &str, out: &mut Vec<u8>) {
    escaped(text.as_bytes(), out);
}

pub(crate) fn base64(bytes: &[u8], out: &mut Vec<u8>) {
    out.push(b'"');
    let start = out.len();
    out.resize(start + bytes.len().div_ceil(3) * 4, 0);
    STANDARD.encode_slice(bytes, &mut out[start..]).expect("there is room for four digits for each three bytes");
    out.push(b'"');
}

/// A member's name with its quotes and its colon.
pub(crate) fn label(name: &str) -> Box<[u8]> {
    let mut label = Vec::new();
    string(name, &mut label);
    label.push(b':');
    label.into()
}

#[inline]
fn escaped(mut text: &[u8], out: &mut Vec<u8>) {
    out.push(b'"');
    loop {
        let (plain, rest) = text.split_at(plain_length(text));
        out.extend_from_slice(plain);
        let Some((&special, rest)) = rest.split_first() else { break };
        escape(special, out);
        text = rest;
    }
    out.push(b'"');
}

fn escape(byte: u8, out: &mut Vec<u8>) {
    let hex = |digit: u8| b"0123456789abcdef"[usize::from(digit)];
    match byte {
        b'"' | b'\\' => out.extend_from_slice(&[b'\\', byte]),
        b'\n' => out.extend_from_slice(b"\\n"),
        b'\r' => out.extend_from_slice(b"\\r"),
        b'\t' => out.extend_from_slice(b"\\t"),
        _ => out.extend_from_slice(&[b'\\', b'u', b'0', b'0', hex(byte >> 4), hex(byte & 15)]),
    }
}
