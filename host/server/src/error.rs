//! Why the server did not do what it was asked.

use std::fmt;

use spouthost::Invalid;

pub(crate) type Result<T> = std::result::Result<T, Error>;

/// Each kind holds a message for whoever asked.
///
/// It is no [`std::error::Error`], so that `?` cannot put it in an [`anyhow::Error`], which would lose its kind.
#[derive(Debug)]
pub(crate) enum Error {
    /// What was asked is wrong, and would be refused again.
    Invalid(String),
    /// The pipeline is in no state for it.
    Conflict(String),
    /// The server is stopping, or the tenant has gone.
    Unavailable(String),
    /// The server, or something that it depends on, has failed.
    Failed(String),
}

impl Error {
    pub(crate) fn stopping() -> Self {
        Self::Unavailable("the server is stopping: try again when it is back".into())
    }
}

impl From<anyhow::Error> for Error {
    fn from(error: anyhow::Error) -> Self {
        let message = format!("{error:#}");
        if Invalid::is_cause_of(&error) { Self::Invalid(message) } else { Self::Failed(message) }
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (Self::Invalid(message) | Self::Conflict(message) | Self::Unavailable(message) | Self::Failed(message)) =
            self;
        f.write_str(message)
    }
}
