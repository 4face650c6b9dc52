//! Tells the user what to do when a stage that wants JSON meets a schema registry's framing.

use spouthost_formats::framing;

use super::TransformError;
use crate::batch::Record;

const HINT: &str =
    "to read a schema registry's records, set `decode = [\"value\"]` under [source], or use `--decode value`";

/// Adds the hint to a complaint about JSON or text, if the record's value is framed.
pub(super) fn for_framed(error: TransformError, record: &Record<'_>) -> TransformError {
    match error {
        TransformError::Invalid(message) if is_framed(record) && is_about_json(&message) => {
            TransformError::Invalid(format!("{message}; {HINT}"))
        }
        error => error,
    }
}

fn is_framed(record: &Record<'_>) -> bool {
    // No JSON starts with a zero byte, and no registry has handed out enough ids to reach the second.
    let has_prefix = matches!(record.value, Some([0, 0, _, _, _, ..]));
    has_prefix || record.value.is_some() && record.headers.iter().any(|header| header.name == framing::VALUE_HEADER)
}

/// A plugin that reads the framing itself has other complaints, which need no hint.
fn is_about_json(message: &str) -> bool {
    let message = message.to_ascii_lowercase();
    ["json", "utf-8", "utf8"].iter().any(|word| message.contains(word))
}
