//! Whose trouble it is when a key or value cannot be decoded or encoded.

use std::fmt::Display;
use std::sync::Arc;
use std::time::Duration;

use crate::model::printable;

/// Why a key or value cannot be decoded or encoded. No reason quotes it.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub(crate) enum CodingError {
    /// The record is at fault.
    #[error("{0}")]
    Invalid(Arc<str>),
    /// The registry is down, or its set-up is wrong, so the record must wait.
    #[error("{reason}")]
    Unavailable { reason: Arc<str>, retry_after: Option<Duration> },
}

impl CodingError {
    pub(crate) fn invalid(reason: impl Display) -> Self {
        Self::Invalid(printable(&reason.to_string()).into())
    }

    pub(crate) fn unavailable(reason: impl Display) -> Self {
        Self::Unavailable { reason: printable(&reason.to_string()).into(), retry_after: None }
    }

    /// Says what was being done, if the record is at fault.
    pub(super) fn doing(self, what: impl Display) -> Self {
        match self {
            Self::Invalid(reason) => Self::invalid(format_args!("{what}: {reason}")),
            unavailable => unavailable,
        }
    }

    /// Takes the blame off the record, for what the pipeline file chose.
    pub(super) fn of_set_up(self) -> Self {
        match self {
            Self::Invalid(reason) => Self::Unavailable { reason, retry_after: None },
            unavailable => unavailable,
        }
    }
}
