//! Short ways to convert, to expect an error, and to damage a payload.

use std::fmt::{Debug, Display};

use fastrand::Rng;
use spouthost_formats::{Codec, DataError, Format, Message, Reference, Schema};

pub(crate) fn codec(format: Format, schema: &str) -> Codec {
    let parsed = Schema::parse(format, schema, &[]).unwrap_or_else(|error| panic!("{error}\n{schema}"));
    parsed.codec(Message::First).unwrap()
}

pub(crate) fn reference(name: &str, text: &str) -> Reference {
    Reference { name: name.into(), text: text.into() }
}

pub(crate) fn decode(codec: &Codec, payload: &[u8]) -> Result<String, DataError> {
    appended(|out| codec.decode(payload, out)).map(|json| String::from_utf8(json).unwrap())
}

pub(crate) fn encode(codec: &Codec, json: impl AsRef<[u8]>) -> Result<Vec<u8>, DataError> {
    appended(|out| codec.encode(json.as_ref(), out))
}

/// Checks on the way that what was in the buffer stays, and that an error adds nothing.
fn appended(convert: impl FnOnce(&mut Vec<u8>) -> Result<(), DataError>) -> Result<Vec<u8>, DataError> {
    let mut out = b"before".to_vec();
    let outcome = convert(&mut out);
    let added = out.split_off("before".len());
    assert_eq!(out, b"before");
    assert!(outcome.is_ok() || added.is_empty());
    outcome.map(|()| added)
}

#[track_caller]
pub(crate) fn assert_refused<T: Debug>(outcome: Result<T, impl Display>, words: &str) {
    match outcome {
        Ok(value) => panic!("expected an error with {words:?}, got {value:?}"),
        Err(error) => assert!(error.to_string().contains(words), "expected {words:?} in: {error}"),
    }
}

pub(crate) fn hex(text: &str) -> Vec<u8> {
    let digits = text.replace([' ', '\n'], "");
    (0..digits.len()).step_by(2).map(|at| u8::from_str_radix(&digits[at..at + 2], 16).unwrap()).collect()
}

pub(crate) fn varint(mut value: u64) -> Vec<u8> {
    let mut bytes = Vec::new();
    while value > 127 {
        bytes.push((value % 128 + 128) as u8);
        value /= 128;
    }
    bytes.push(value as u8);
    bytes
}

/// `middle` inside so many of `open` and `close`.
pub(crate) fn nested(open: &str, middle: &str, close: &str, depth: usize) -> String {
    format!("{}{middle}{}", open.repeat(depth), close.repeat(depth))
}

/// The seeds of a property test. `SPOUT_FORMATS_SEEDS` asks for more.
pub(crate) fn seeds(usual: u64) -> std::ops::Range<u64> {
    0..std::env::var("SPOUT_FORMATS_SEEDS").map_or(usual, |count| count.parse().unwrap())
}

/// A number of any width, and now and then the least or the greatest.
pub(crate) fn any_long(rng: &mut Rng) -> i64 {
    match rng.u8(..12) {
        0 => i64::MIN,
        1 => i64::MAX,
        _ => rng.i64(..) >> rng.u32(..64),
    }
}

pub(crate) fn any_double(rng: &mut Rng) -> f64 {
    let special = [0.0, -0.0, 5.0, 0.1, f64::NAN, f64::INFINITY, f64::NEG_INFINITY];
    let random = Some(f64::from_bits(rng.u64(..))).filter(|value| rng.bool() && !value.is_nan());
    random.unwrap_or_else(|| rng.choice(special).unwrap())
}

pub(crate) fn any_float(rng: &mut Rng) -> f32 {
    let random = Some(f32::from_bits(rng.u32(..))).filter(|value| rng.bool() && !value.is_nan());
    random.unwrap_or_else(|| any_double(rng) as f32)
}

/// Text that needs escapes, or that could be taken for a value of another type.
pub(crate) fn any_text(rng: &mut Rng) -> String {
    let lookalikes = ["", "NaN", "5", "A", "int", "long", "string", "map", "AAAA", "1970-01-01", "null"];
    if rng.bool() {
        return rng.choice(lookalikes).unwrap().into();
    }
    (0..rng.usize(..24)).map(|_| if rng.u8(..4) == 0 { rng.char(..) } else { rng.char('\0'..='z') }).collect()
}

pub(crate) fn any_bytes(rng: &mut Rng, length: usize) -> Vec<u8> {
    (0..length).map(|_| rng.u8(..)).collect()
}

/// Cuts the bytes short, flips a bit, drops or repeats a part, or puts in a huge length.
pub(crate) fn damaged(rng: &mut Rng, bytes: &[u8]) -> Vec<u8> {
    let mut bytes = bytes.to_vec();
    let at = rng.usize(..=bytes.len());
    let end = rng.usize(at..=bytes.len());
    match rng.u8(..6) {
        0 => bytes.truncate(at),
        1 | 2 if at < bytes.len() => bytes[at] ^= 1 << rng.u8(..8),
        3 => _ = bytes.drain(at..end),
        4 => _ = bytes.splice(at..at, bytes[at..end].to_vec()),
        _ => _ = bytes.splice(at..at, varint(u64::MAX >> rng.u32(..40))),
    }
    bytes
}
