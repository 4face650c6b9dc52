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
    abandoned: bool,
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
    fn is_abandoned(&self) -> bool {
        self.abandoned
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

    /// Like [`stop`](Self::stop), when no more verdicts will come.
    pub(super) fn abandon(&mut self) {
        self.begin_ending().abandoned = true;
        self.owned.iter().for_each(|(_, id)| self.core.abandon(id, Instant::now()));
    }

    fn begin_ending(&mut self) -> &mut Ending {
        let now = Instant::now();
        if self.ending.is_none() {
            self.drain(&self.owned.names(), now);
            self.control.wake();
        }
        let deadline = now + self.pipeline.settings.commit.drain;
        self.ending.get_or_insert(Ending { deadline, error: None, abandoned: false })
    }

    pub(super) fn released(&mut self, id: PartitionId, uncommitted: Range<i64>) {
        let Some(partition) = self.owned.remove(id) else { return };
        if uncommitted.is_empty() {
            return;
        }
        let what = format!("{partition} offsets {} to {} are uncommitted", uncommitted.start, uncommitted.end - 1);
        match (&mut self.ending, self.committer.obstacle()) {
            (Some(ending), Some(obstacle)) => ending.leave_uncommitted(what, obstacle),
            (Some(ending), None) if ending.is_abandoned() => tracing::debug!("{what}"),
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
        let (deadline, error) = self.ending.map_or((now, None), |ending| (ending.deadline, ending.error));
        self.journal.flush();
        drop(self.committer);
        self.consumer.close(deadline.clamp(now + GRACE, now + TIME_TO_LEAVE));
        self.outlets.close();
        error.map_or(Ok(summary), Err)
    }
}
