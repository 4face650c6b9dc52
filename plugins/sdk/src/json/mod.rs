//! Checks, reads and edits JSON without building a tree.
//!
//! The grammar is RFC 8259's: one UTF-8 document, nested to any depth.

mod scan;
#[cfg(test)]
mod tests;
mod text;
mod view;

use std::fmt;

pub use view::Json;

/// The bytes are not one JSON document.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Malformed {
    at: usize,
}

impl fmt::Display for Malformed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "malformed JSON at byte {}", self.at)
    }
}

impl std::error::Error for Malformed {}

/// Checks that `json` is one JSON document.
pub fn validate(json: &[u8]) -> Result<(), Malformed> {
    scan::finish(json, scan::skip_value(json, 0)?)
}

/// Checks `json`, and replaces the values of some of its fields, at any depth. All other bytes stay as they are.
///
/// `replacement` is given each field's name, with its escapes decoded, and may return the JSON to put in place of the
/// whole value. The result is in `scratch`, which is worth keeping between calls, or is `json` if nothing changed.
///
/// ```
/// # use spouthost_sdk::json;
/// let mut scratch = Vec::new();
/// let order = br#"{"id": 7, "user": {"email": "a@b.c"}}"#;
/// let masked = json::replace_fields(order, &mut scratch, |name| (name == b"email").then_some("null"))?;
/// assert_eq!(masked, br#"{"id": 7, "user": {"email": null}}"#);
/// # Ok::<(), json::Malformed>(())
/// ```
pub fn replace_fields<'a, 'r>(
    json: &'a [u8],
    scratch: &'a mut Vec<u8>,
    mut replacement: impl FnMut(&[u8]) -> Option<&'r str>,
) -> Result<&'a [u8], Malformed> {
    scratch.clear();
    let mut copied = 0;
    let end = scan::value(json, 0, |name, start| {
        let Some(replacement) = replacement(name) else { return Ok(None) };
        scratch.extend_from_slice(&json[copied..start]);
        scratch.extend_from_slice(replacement.as_bytes());
        copied = scan::skip_value(json, start)?;
        Ok(Some(copied))
    })?;
    scan::finish(json, end)?;
    if copied == 0 {
        return Ok(json);
    }
    scratch.extend_from_slice(&json[copied..]);
    Ok(scratch)
}

/// The items of `json`, if it is an array of strings.
pub(crate) fn strings(json: &[u8]) -> Option<Vec<String>> {
    Json::parse(json).ok()?.items()?.map(|item| item.as_str().map(Into::into)).collect()
}
