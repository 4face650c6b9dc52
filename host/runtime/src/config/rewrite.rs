//! Changes some values of a TOML text, and keeps all else where it is, so that errors have the author's lines.

use std::ops::Range;

/// `text` with these spans, which do not overlap, replaced.
pub(super) fn replace_spans(text: &str, mut changes: Vec<(Range<usize>, String)>) -> String {
    changes.sort_by_key(|(span, _)| span.start);
    let (mut changed, mut done) = (String::new(), 0);
    for (span, new) in changes {
        changed.extend([&text[done..span.start], &new]);
        done = span.end;
    }
    changed + &text[done..]
}

/// A TOML string that holds `value`, and has as many lines as the value `written` that it replaces.
pub(super) fn string_in_place_of(written: &str, value: &str) -> String {
    // JSON's escapes are TOML's, but that TOML also escapes DEL.
    let string = serde_json::Value::from(value).to_string().replace('\x7f', r"\u007f");
    let breaks = "\\\n".repeat(written.matches('\n').count());
    if breaks.is_empty() { string } else { format!("\"\"{}{breaks}\"\"\"", &string[..string.len() - 1]) }
}
