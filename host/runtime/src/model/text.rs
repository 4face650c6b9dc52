//! Makes text from outside safe for a log line or a terminal.

/// How many bytes [`printable`] keeps. Its lines go into logs and dead letters' headers.
const MAX_LINE_BYTES: usize = 1024;

/// A message from a plugin or a peer as one short line, with control characters escaped.
pub(crate) fn printable(message: &str) -> String {
    let mut line = String::new();
    for character in message.chars() {
        if line.len() >= MAX_LINE_BYTES {
            line.push('…');
            break;
        }
        if character.is_control() {
            line.extend(character.escape_default());
        } else {
            line.push(character);
        }
    }
    line
}

/// The whole of `text`, with every character escaped that a reader could not see. Quotes and backslashes stay as typed.
///
/// This is for names and paths, where a stray invisible character may be the very mistake that is reported.
pub fn escape_invisible(text: &str) -> String {
    let mut escaped = String::with_capacity(text.len());
    for character in text.chars() {
        match character {
            '"' | '\'' | '\\' => escaped.push(character),
            _ => escaped.extend(character.escape_debug()),
        }
    }
    escaped
}
