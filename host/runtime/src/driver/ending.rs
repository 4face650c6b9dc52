//! The end of a run: stop fetching, drain under a deadline, commit, and leave the group.

use std::ops::Range;
use std::time::{Duration, Instant};

use anyhow::anyhow;
use spouthost_core::{Counts, PartitionId};

use super::Driver;

/// The longest wait for the group to hear that this member has left. If it does not, the session times out.
const TIME_TO_LEAVE: Duration = Duration::from_secs(3);

/// What leaving gets when the drain has used up all its time.
const GRACE: Duration = Duration::from_millis(250);

pub(super) struct Ending {
    deadline: Instant,
    /// The first thing that went wrong.
    error: Option<anyhow::Error>,
    /// Whether it waits for no more verdicts.
    is_abrupt: bool,
    /// Whether the library's caller has closed it, and so wants none of the tuples that it has not taken.
    is_closed: bool,
}

/// What a run did.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Summary {
    /// Its records and tuples.
    pub counts: Counts,
    /// How often the log did not hold what was to be read next.
    pub data_losses: u64,
}

impl Ending {
    /// What went wrong in the run, if anything did.
    fn outcome(self, summary: Summary) -> Option<anyhow::Error> {
        let (count, advice) = (summary.counts.abandoned, "a longer `commit.drain` gives a slow sink more time");
        let loss = format!("at-most-once abandoned {count} committed records, which the log names ({advice})");
        match self.error {
            error if count == 0 || self.is_closed => error,
            Some(error) => Some(error.context(loss)),
            None => Some(anyhow!(loss)),
        }
    }

    fn leave_uncommitted(&mut self, what: String, obstacle: &str) {
        tracing::warn!("{what}, and will be read again");
        self.error.get_or_insert_with(|| anyhow!("stopped with offsets uncommitted: {obstacle}"));
    }
}

impl Driver {
    /// Drains, commits and ends.
    pub(super) fn stop(&mut self) {
        self.begin_ending();
    }

    /// Like [`stop`](Self::stop), and the run's result is `error`.
    pub(super) fn fail(&mut self, error: anyhow::Error) {
        match &mut self.begin_ending().error {
            Some(_) => tracing::debug!("while stopping: {error:#}"),
            first => *first = Some(error),
        }
    }

    /// Like [`stop_at_once`](Self::stop_at_once), at the wish of the library's caller.
    pub(super) fn abandon(&mut self) {
        self.begin_ending().is_closed = true;
        self.stop_at_once();
    }

    /// Like [`stop`](Self::stop), when no more verdicts will come.
    pub(super) fn stop_at_once(&mut self) {
        self.begin_ending().is_abrupt = true;
        self.owned.iter().for_each(|(_, id)| self.core.abandon(id, Instant::now()));
    }

    fn begin_ending(&mut self) -> &mut Ending {
        let now = Instant::now();
        if self.ending.is_none() {
            self.drain(&self.owned.names(), now);
            self.control.wake();
        }
        let deadline = now + self.pipeline.settings.commit.drain;
        self.ending.get_or_insert(Ending { deadline, error: None, is_abrupt: false, is_closed: false })
    }

    pub(super) fn released(&mut self, id: PartitionId, uncommitted: Range<i64>) {
        let Some(partition) = self.owned.remove(id) else { return };
        if uncommitted.is_empty() {
            return;
        }
        let what = format!("{partition} offsets {} to {} are uncommitted", uncommitted.start, uncommitted.end - 1);
        match (&mut self.ending, self.committer.obstacle()) {
            (Some(ending), Some(obstacle)) => ending.leave_uncommitted(what, obstacle),
            (Some(ending), None) if ending.is_abrupt => tracing::debug!("{what}"),
            _ => tracing::warn!("{what}, and will be read again: they were not done within `commit.drain`"),
        }
    }

    pub(super) fn has_ended(&self) -> bool {
        self.ending.as_ref().filter(|_| self.owned.len() == 0).is_some_and(|ending| {
            self.committer.is_idle() && !self.membership.owes_answer() || ending.deadline <= Instant::now()
        })
    }

    pub(super) fn close(mut self) -> anyhow::Result<Summary> {
        let (now, summary) = (Instant::now(), Summary { counts: self.core.counts(), data_losses: self.data_losses });
        let (deadline, error) = self.ending.map_or((now, None), |ending| (ending.deadline, ending.outcome(summary)));
        self.journal.flush();
        drop(self.committer);
        self.consumer.close(deadline.clamp(now + GRACE, now + TIME_TO_LEAVE));
        self.sinks.close();
        error.map_or(Ok(summary), Err)
    }
}
