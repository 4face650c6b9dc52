//! What `kcat -J` prints for binary data: strings whose bytes stand as they are, which is not JSON.

use std::borrow::Cow;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::{Value, json};

/// `text`, with each string of kcat's that is not UTF-8 written as `{"base64":"..."}`. Other lines stay as they are.
pub(super) fn encode_binary(text: &[u8]) -> Cow<'_, [u8]> {
    if str::from_utf8(text).is_ok() {
        return text.into();
    }
    let lines = text.split(|&byte| byte == b'\n').map(|line| encode_line(line).map_or(line.into(), Cow::Owned));
    lines.collect::<Vec<_>>().join(&b'\n').into()
}

fn encode_line(line: &[u8]) -> Option<Vec<u8>> {
    str::from_utf8(line).err()?;
    // Read as Latin-1, each byte is one character, and so is each of kcat's escapes.
    let mut record: Value = serde_json::from_str(&encoding_rs::mem::decode_latin1(line)).ok()?;
    if !["topic", "partition", "offset", "key", "payload"].iter().all(|name| record.get(name).is_some()) {
        return None;
    }
    restore_bytes(&mut record)?;
    Some(record.to_string().into())
}

/// Undoes the reading as Latin-1. `None` if a string has a character that no byte gives.
fn restore_bytes(value: &mut Value) -> Option<()> {
    match value {
        Value::String(latin1) => {
            let bytes = latin1.chars().map(u8::try_from).collect::<Result<_, _>>().ok()?;
            let text = String::from_utf8(bytes);
            *value = text.map_or_else(|binary| json!({ "base64": STANDARD.encode(binary.as_bytes()) }), Value::String);
            Some(())
        }
        Value::Array(items) => items.iter_mut().try_for_each(restore_bytes),
        Value::Object(members) => members.values_mut().try_for_each(restore_bytes),
        _ => Some(()),
    }
}
