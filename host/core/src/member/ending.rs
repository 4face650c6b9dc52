//! The end of a run: stop fetching, drain under a deadline, commit, and leave the group.

use std::time::Instant;

use super::questions::Purpose;
use super::{Member, MemberNotice, Progress, Question, RunFailure};
use crate::settings::later;
use crate::{Records, TopicPartition, Tuples};

pub(super) struct Ending {
    deadline: Instant,
    /// Whether no more verdicts are waited for.
    pub(super) is_abrupt: bool,
}

impl<R: Records, T: Tuples> Member<R, T> {
    /// Drains, commits and ends.
    pub fn stop(&mut self, now: Instant) {
        self.now = now;
        self.begin_ending();
    }

    /// Like [`stop`](Self::stop), when no more verdicts will come.
    pub fn stop_at_once(&mut self, now: Instant) {
        self.now = now;
        self.begin_ending().is_abrupt = true;
        for (_, id) in self.owned.iter() {
            self.core.abandon(id, now);
        }
    }

    /// When the run must be over, once it is ending.
    pub fn ending_deadline(&self) -> Option<Instant> {
        self.ending.as_ref().map(|ending| ending.deadline)
    }

    pub fn is_ending(&self) -> bool {
        self.ending.is_some()
    }

    /// Whether the caller can close the consumer.
    pub fn has_ended(&self) -> bool {
        // A core that is behind may still have to name the records that it has abandoned.
        let is_done = self.owned.is_empty() && !self.is_core_behind;
        let Some(ending) = self.ending.as_ref().filter(|_| is_done) else { return false };
        self.commits.is_idle() && !self.membership.owes_answer() || ending.deadline <= self.now
    }

    /// How far a bounded run has come.
    pub fn progress(&self) -> Option<Progress> {
        self.bounds.progress(|partition| Some(self.core.status(self.owned.id(partition)?)?.commit_point))
    }

    /// The first offset of a partition that a bounded run does not read.
    pub fn end_of(&self, partition: &TopicPartition, position: i64) -> Option<i64> {
        self.bounds.end_of(partition, position)
    }

    pub(super) fn fail(&mut self, failure: RunFailure) {
        self.notify(MemberNotice::Failed(failure));
        self.begin_ending();
    }

    fn begin_ending(&mut self) -> &mut Ending {
        if self.ending.is_none() {
            self.lookups.cancel_starts();
            self.drain(&self.owned.names());
            // An assignment that is unanswered must now be declined.
            self.is_core_behind = true;
        }
        let deadline = later(self.now, self.core.settings().commit.drain);
        self.ending.get_or_insert(Ending { deadline, is_abrupt: false })
    }

    /// A bounded run ends when the group's commits reach every end, whoever made them.
    pub(super) fn end_if_complete(&mut self) {
        // Under at-most-once the commit reaches the end before the records are sent.
        if self.bounds.is_complete() && self.core.in_flight().records == 0 {
            self.begin_ending();
        }
    }

    /// Whether all that is left of a bounded run belongs to other members.
    pub(super) fn waits_for_other_members(&self) -> bool {
        let mut unfinished = self.bounds.unfinished().peekable();
        self.config.joins_group
            && self.ending.is_none()
            && unfinished.peek().is_some()
            && unfinished.all(|partition| !self.owned.contains(partition))
    }

    pub(super) fn watch_other_members(&mut self) {
        if !self.waits_for_other_members() || !self.bounds.begin_watch(self.now) {
            return;
        }
        let extents = self.bounds.extents_to_compare();
        if extents.is_empty() {
            self.ask(Question::Commits(self.bounds.unfinished().cloned().collect()), Purpose::OtherMembers);
        } else {
            self.ask(Question::Divergence(extents), Purpose::OtherMembers);
        }
    }
}
