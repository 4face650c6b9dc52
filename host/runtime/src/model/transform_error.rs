//! The ways in which a transformer can refuse a record.

use super::printable;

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
