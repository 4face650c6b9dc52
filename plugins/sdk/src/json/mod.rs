//! Checks, reads and edits JSON without building a tree.
//!
//! The grammar is RFC 8259's: one UTF-8 document, nested to any depth. A byte order mark may come before it, and zero
//! bytes after it.

mod malformed;
mod path;
mod replace;
mod scan;
mod set;
#[cfg(test)]
mod tests;
mod text;
mod view;

pub use malformed::Malformed;
pub(crate) use path::split_outside_quotes;
pub use path::{BadPath, Path};
pub use replace::{replace_fields, replace_paths};
pub use text::quote;
pub use view::Json;

const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();

/// Checks that `json` is one JSON document.
pub fn validate(json: &[u8]) -> Result<(), Malformed> {
    let checked = scan::skip_value(json, start(json)).and_then(|end| scan::finish(json, end));
    checked.map_err(|stop| Malformed::new(json, stop.at))
}

/// Where the document starts.
#[inline(always)]
fn start(json: &[u8]) -> usize {
    if matches!(json, [0xef, 0xbb, 0xbf, ..]) { BYTE_ORDER_MARK.len() } else { 0 }
}

/// The items of `json`, if it is an array of strings.
pub(crate) fn strings(json: &[u8]) -> Option<Vec<String>> {
    Json::parse(json).ok()?.items()?.map(|item| item.as_str().map(Into::into)).collect()
}
