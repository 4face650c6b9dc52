//! JSON text, read and written in place.
//!
//! serde_json would build a tree or hide the position, pass numbers through `f64`, and quote values in its errors.

mod cursor;
mod number;
mod scalars;
pub(crate) mod write;

use serde_json::Value;

pub(crate) use cursor::{Cursor, Kind};
pub(crate) use number::Number;

use crate::limits::MAX_DEPTH;

pub(crate) fn without_bom(text: &str) -> &str {
    text.strip_prefix('\u{feff}').unwrap_or(text)
}

/// Parses the text of an Avro or JSON schema.
pub(crate) fn parse_schema(text: &str) -> Result<Value, String> {
    let text = without_bom(text);
    let too_deep = || format!("it nests more than {MAX_DEPTH} levels deep");
    match serde_json::from_str(text) {
        Ok(value) if depth(&value) <= MAX_DEPTH => Ok(value),
        Ok(_) => Err(too_deep()),
        Err(error) if error.to_string().starts_with("recursion limit") => Err(too_deep()),
        Err(error) => Err(format!("it is not JSON: {error}")),
    }
}

fn depth(value: &Value) -> usize {
    match value {
        Value::Array(items) => 1 + items.iter().map(depth).max().unwrap_or(0),
        Value::Object(members) => 1 + members.values().map(depth).max().unwrap_or(0),
        _ => 0,
    }
}

/// How many bytes at the start of `text` stand for themselves inside a JSON string.
#[inline]
fn plain_length(text: &[u8]) -> usize {
    const ONES: u64 = u64::from_le_bytes([1; 8]);
    // This sets the high bit of the first byte that is below `bound`, and of none before it.
    let below = |word: u64, bound: u8| word.wrapping_sub(ONES * u64::from(bound)) & !word & (ONES << 7);
    let equal = |word: u64, byte: u8| below(word ^ (ONES * u64::from(byte)), 1);

    let (words, tail) = text.as_chunks::<8>();
    for (index, word) in words.iter().enumerate() {
        let word = u64::from_le_bytes(*word);
        let special = below(word, b' ') | equal(word, b'"') | equal(word, b'\\');
        if special != 0 {
            return index * 8 + special.trailing_zeros() as usize / 8;
        }
    }
    words.len() * 8 + tail.iter().take_while(|byte| !matches!(byte, 0..b' ' | b'"' | b'\\')).count()
}
