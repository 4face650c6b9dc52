//! Telling bad input from a failure while running.

/// A file, flag or plugin that cannot work as it is. The message names the cause and the fix.
///
/// Spout's errors are [`anyhow::Error`]s. Those with this type in their chain will fail again if retried unchanged.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Invalid(pub String);

impl Invalid {
    /// Whether `error` comes from bad input.
    pub fn is_cause_of(error: &anyhow::Error) -> bool {
        error.chain().any(|cause| cause.is::<Self>())
    }
}

/// Formats an [`anyhow::Error`] that holds an [`Invalid`].
#[doc(hidden)]
#[macro_export]
macro_rules! invalid {
    ($($message:tt)*) => {
        ::anyhow::Error::new($crate::Invalid(format!($($message)*)))
    };
}
