//! The ways in which a call into a plugin can end badly. After any of them the instance is dropped.

use std::time::Duration;

use bytesize::ByteSize;
use wasmtime::Trap;
use wasmtime_wasi::I32Exit;

use crate::batch::Malformed;
use crate::model::printable;
use crate::transform::context::StateError;

/// Each message completes a sentence that starts with "the plugin".
#[derive(Debug, thiserror::Error)]
pub(super) enum Fault {
    #[error("ran for longer than its limit of {limit:?} (`limits.{key}`)")]
    Time { limit: Duration, key: &'static str },
    #[error("needed more memory than its limit of {} (`limits.memory`)", ByteSize(*.0 as u64))]
    Memory(usize),
    #[error("needed more memory than is left of its tenant's {} (`memory` in the host file)", ByteSize(*.0 as u64))]
    Budget(usize),
    #[error("tried to sleep, and a plugin has no way to wait")]
    Slept,
    #[error("called `{0}`, which a plugin cannot use")]
    Unavailable(String),
    #[error("gave a result that cannot be used: {0}")]
    Malformed(#[from] Malformed),
    #[error("{0}")]
    State(StateError),
    #[error("{0}")]
    Misused(&'static str),
    #[error("{0}")]
    Crashed(String),
}

/// Marks the error of an instance that its tenant has no memory for now.
#[derive(Debug, thiserror::Error)]
#[error("it does not fit")]
pub(super) struct NoRoom;

impl Fault {
    /// Whether the trouble is the tenant's or the pipeline's, so that the record must wait and not be given up.
    pub(super) fn holds_record(&self) -> bool {
        matches!(self, Self::Budget(_) | Self::State(StateError::Unusable(_)))
    }

    /// The error of an instance that faulted `when` it was being made.
    pub(super) fn at_start(self, when: &str) -> anyhow::Error {
        let error = crate::invalid!("{when}, it {self}");
        if matches!(self, Self::Budget(_)) { error.context(NoRoom) } else { error }
    }

    /// Explains `error`, given the limit on the call's result and the last lines that the plugin printed to stderr.
    pub(super) fn explain(error: wasmtime::Error, output: usize, last_lines: &[String]) -> Self {
        let error = match error.downcast() {
            Ok(fault) => return fault,
            Err(error) => error,
        };
        let cause = error.root_cause().to_string();
        // wasmtime keeps this error's type to itself.
        if cause.contains("fuel allocated for hostcalls") {
            return Malformed::TooLarge(output).into();
        }
        let what = match (error.downcast_ref(), error.downcast_ref()) {
            (Some(Trap::StackOverflow), _) => "overflowed its stack".to_owned(),
            (_, Some(I32Exit(_))) => "exited".to_owned(),
            _ => format!("crashed ({cause})"),
        };
        Self::Crashed(printable(&with_last_lines(what, last_lines)))
    }
}

/// Prefers a panic's own message, which says more than the `unreachable` that follows it.
fn with_last_lines(what: String, lines: &[String]) -> String {
    let lines =
        lines.iter().map(|line| line.trim()).filter(|line| !line.is_empty() && !line.contains("RUST_BACKTRACE"));
    let words = lines.collect::<Vec<_>>().join(" ");
    match (words.rfind("Traceback (most recent"), words.rfind("panicked at ")) {
        // Python's runtime panics after it has printed the exception.
        (Some(start), Some(panic)) if start < panic => {
            format!(
                "raised an exception: {}",
                &words[start..words[..panic].rfind(" thread '").unwrap_or(panic).max(start)]
            )
        }
        (_, Some(panic)) => words[panic..].to_owned(),
        _ if words.is_empty() => what,
        _ => format!("{what} after printing: {words}"),
    }
}
