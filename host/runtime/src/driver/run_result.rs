//! The result of a run.

use anyhow::anyhow;
use spouthost_core::Counts;

use super::Member;

/// What a run did.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Summary {
    /// Its records and tuples.
    pub counts: Counts,
    /// How often the log did not hold what was to be read next.
    pub data_losses: u64,
}

#[derive(Default)]
pub(super) struct RunResult {
    /// The first thing that went wrong.
    error: Option<anyhow::Error>,
    /// Whether the library's caller has closed the run, and so wants none of the tuples that it has not taken.
    is_closed: bool,
}

impl RunResult {
    pub(super) fn fail(&mut self, error: anyhow::Error) {
        if self.error.is_some() {
            tracing::debug!("while stopping: {error:#}");
        } else {
            self.error = Some(error);
        }
    }

    pub(super) fn note_closed(&mut self) {
        self.is_closed = true;
    }

    pub(super) fn finish(self, member: &Member) -> anyhow::Result<Summary> {
        let counts = member.core().counts();
        if counts.abandoned == 0 || self.is_closed {
            return self.error.map_or(Ok(Summary { counts, data_losses: member.counts().data_losses }), Err);
        }
        let loss = format!(
            "at-most-once abandoned {} committed records, which the log names (a longer `commit.drain` gives a slow \
             sink more time)",
            counts.abandoned
        );
        Err(match self.error {
            Some(error) => error.context(loss),
            None => anyhow!(loss),
        })
    }
}
