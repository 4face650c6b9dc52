//! Data loss: the log is not the one that was read, or lacks the next record. That is reported, and never skipped.
//!
//! A partition is not read while Kafka is asked what its log holds. One that was just assigned waits to learn its
//! start, and one that is owned waits for a check whenever its log may have changed.

mod checks;
mod known_log;
mod known_topics;
mod lookups;
mod missing_commits;
mod recreation;
mod start;

pub(super) use self::checks::LogComparison;
pub(super) use self::known_log::KnownLog;
pub(super) use self::known_topics::{Described, KnownTopics};
pub(super) use self::lookups::{Asked, CheckReason, LogLookups};
pub(super) use self::missing_commits::{COMMITS_ARE_MISSING, MissingCommits};
pub(super) use self::start::{FoundStart, StartPoint};
use super::{DataLoss, Member, MemberNotice, RunFailure};
use crate::{Records, Tuples};

impl<R: Records, T: Tuples> Member<R, T> {
    /// Returns the failure that ends the run, unless the run may go on without the records.
    pub(super) fn report_loss(&mut self, loss: DataLoss) -> Result<(), RunFailure> {
        self.counts.data_losses += 1;
        if self.config.stops_at_data_loss {
            return Err(RunFailure::DataLoss(loss));
        }
        self.notify(MemberNotice::DataLoss(loss));
        Ok(())
    }
}
