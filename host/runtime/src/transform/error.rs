//! The ways in which a transformer can refuse a record.

/// The longest message that is kept, in bytes. It goes into logs and dead letters' headers.
const MAX_MESSAGE: usize = 1024;

/// Why a record has no tuples.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum TransformError {
    /// No attempt can succeed: the record is given up at once.
    #[error("{0}")]
    Invalid(String),
    /// A later attempt may succeed.
    #[error("{0}")]
    Retry(String),
    /// The record is good but this transformer cannot handle it: its partition waits, and nothing is given up.
    #[error("{0}")]
    Hold(String),
}

impl TransformError {
    /// The transformer's own words.
    pub fn message(&self) -> &str {
        let (Self::Invalid(message) | Self::Retry(message) | Self::Hold(message)) = self;
        message
    }

    pub(crate) fn printable(mut self) -> Self {
        let (Self::Invalid(message) | Self::Retry(message) | Self::Hold(message)) = &mut self;
        *message = printable(message);
        self
    }
}

/// A plugin's `text` as one short line, with control characters escaped.
pub(crate) fn printable(text: &str) -> String {
    let mut line = String::new();
    for character in text.chars() {
        if line.len() >= MAX_MESSAGE {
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
