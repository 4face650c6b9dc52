//! Writes a value as JSON, with no spaces.

use super::{Error, Result, Text, Value};

impl Value {
    pub(crate) fn to_json(&self) -> Result<String> {
        let mut json = Vec::new();
        self.write(&mut json)?;
        String::from_utf8(json).map_err(Error::str)
    }

    /// Appends to `json`.
    pub(crate) fn write(&self, json: &mut Vec<u8>) -> Result<()> {
        match self {
            Self::Null => json.extend_from_slice(b"null"),
            Self::Boolean(true) => json.extend_from_slice(b"true"),
            Self::Boolean(false) => json.extend_from_slice(b"false"),
            Self::Number(number) => number.write(json),
            Self::String(text) => write_string(text, json),
            Self::Array(items) => {
                json.push(b'[');
                for (index, item) in items.iter().enumerate() {
                    if index > 0 {
                        json.push(b',');
                    }
                    item.write(json)?;
                }
                json.push(b']');
            }
            Self::Object(members) => {
                json.push(b'{');
                for (index, (name, value)) in members.iter().enumerate() {
                    if index > 0 {
                        json.push(b',');
                    }
                    write_string(name, json);
                    json.push(b':');
                    value.write(json)?;
                }
                json.push(b'}');
            }
            Self::Tombstone => return Err(Error::str("`tombstone` can only be a whole value or key")),
        }
        Ok(())
    }
}

#[inline(always)]
fn write_string(text: &Text, json: &mut Vec<u8>) {
    json.push(b'"');
    if text.is_from_json() {
        json.extend_from_slice(text.as_bytes());
    } else {
        write_escaped(text.as_bytes(), json);
    }
    json.push(b'"');
}

fn write_escaped(mut rest: &[u8], json: &mut Vec<u8>) {
    while let Some(at) = rest.iter().position(|byte| matches!(byte, 0..b' ' | b'"' | b'\\')) {
        json.extend_from_slice(&rest[..at]);
        json.push(b'\\');
        match rest[at] {
            itself @ (b'"' | b'\\') => json.push(itself),
            0x08 => json.push(b'b'),
            b'\t' => json.push(b't'),
            b'\n' => json.push(b'n'),
            0x0c => json.push(b'f'),
            b'\r' => json.push(b'r'),
            control => json.extend_from_slice(format!("u{control:04x}").as_bytes()),
        }
        rest = &rest[at + 1..];
    }
    json.extend_from_slice(rest);
}
