//! The group's events, and the steps that [`Membership`](super::membership::Membership) decides on.

use std::collections::BTreeSet;
use std::time::Instant;

use super::loss::LogLookups;
use super::membership::{Facts, Step};
use super::owned::Owned;
use super::{GroupEvent, Member, MemberAction, MemberNotice, RunFailure};
use crate::{Offsets, Records, TopicList, TopicPartition, Tuples};

/// The parts of a member that rebalances depend on.
struct RebalanceInputs<'a> {
    owned: &'a Owned,
    lookups: &'a LogLookups,
    is_ending: bool,
    is_committing: bool,
}

impl Facts for RebalanceInputs<'_> {
    fn is_ending(&self) -> bool {
        self.is_ending
    }

    fn is_drained(&self) -> bool {
        self.owned.is_empty() && !self.is_committing
    }

    fn owns(&self, partition: &TopicPartition) -> bool {
        self.owned.contains(partition)
    }

    fn is_looking_up(&self, partition: &TopicPartition) -> bool {
        self.lookups.is_first_try(partition)
    }
}

impl<R: Records, T: Tuples> Member<R, T> {
    /// Whether the consumer should be polled. One that has failed, or is being replaced, should not.
    pub fn has_consumer(&self) -> bool {
        self.membership.has_consumer()
    }

    pub fn joins_group(&self) -> bool {
        self.config.joins_group
    }

    pub fn handle_group(&mut self, event: GroupEvent, now: Instant) {
        self.now = now;
        match event {
            GroupEvent::Assign(partitions) => self.membership.request_assign(partitions),
            GroupEvent::Revoke(partitions) => self.membership.request_revoke(partitions),
            GroupEvent::Lost => self.membership.note_lost(),
            GroupEvent::RejoinedEarly => {
                self.membership.note_lost();
                self.retire_consumer();
            }
            GroupEvent::Committed(outcome) => self.finish_commit(outcome),
            GroupEvent::ConsumerFailed { reason, is_permanent } => self.on_fatal_error(reason, is_permanent),
            GroupEvent::ConsumerReplaced => {
                self.membership.note_consumer_replaced();
                self.follow_topics(&TopicList::new());
            }
        }
    }

    /// These are the topics to read from now on.
    pub fn handle_topics(&mut self, topics: TopicList) {
        let before = std::mem::replace(&mut self.topics, topics);
        // A run that is complete before it begins does not disturb the group.
        if self.has_consumer() && !self.bounds.is_complete() {
            self.follow_topics(&before);
        }
    }

    /// Makes the consumer read the member's topics, where it read those of `before`.
    fn follow_topics(&mut self, before: &TopicList) {
        if self.ending.is_some() {
            return;
        }
        if self.config.joins_group {
            if !self.topics.keys().eq(before.keys()) {
                self.act(MemberAction::Subscribe(self.topics.keys().cloned().collect()));
            }
            return;
        }
        let old: BTreeSet<_> = before.values().flatten().cloned().collect();
        let new: BTreeSet<_> = self.topics.values().flatten().cloned().collect();
        if !old.is_subset(&new) {
            self.membership.request_revoke(old.difference(&new).cloned().collect());
        }
        if !new.is_subset(&old) {
            self.membership.request_assign(new.difference(&old).cloned().collect());
        }
    }

    pub(super) fn advance_membership(&mut self) {
        loop {
            let view = RebalanceInputs {
                owned: &self.owned,
                lookups: &self.lookups,
                is_ending: self.ending.is_some(),
                is_committing: self.commits.is_busy(),
            };
            let Some(step) = self.membership.next_step(&view, self.now) else { break };
            self.take_step(step);
        }
        if self.may_fetch() && !self.membership.is_retiring() {
            self.start_latecomers();
        }
    }

    fn take_step(&mut self, step: Step) {
        match step {
            Step::LookUp(partitions) => partitions.into_iter().for_each(|it| self.lookups.await_start(it)),
            Step::Accept(partitions) => self.accept(partitions),
            Step::Decline(partitions) => self.decline(partitions),
            Step::Drain(partitions) => {
                self.lookups.cancel_starts_of(&partitions);
                if !partitions.is_empty() && self.ending.is_none() {
                    self.counts.revocations += 1;
                    self.notify(MemberNotice::Revoked(partitions.clone()));
                    self.drain(&partitions);
                }
            }
            Step::Lose(partitions) => {
                self.lookups.cancel_starts_of(&partitions);
                self.lose(&partitions);
            }
            Step::Unassign(partitions) => {
                self.tell_core().handle_consumer_reset();
                self.act(MemberAction::Unassign(partitions));
            }
            Step::ReplaceConsumer => self.act(MemberAction::ReplaceConsumer),
        }
    }

    /// The partitions whose starts are not found yet go on waiting.
    fn accept(&mut self, mut partitions: Vec<TopicPartition>) {
        // The consumer has paused the partitions that stay, and dropped what it had fetched for them.
        self.tell_core().handle_consumer_reset();
        let assigned: BTreeSet<_> = partitions.iter().collect();
        let starts = self.start_found(|partition| assigned.contains(partition));
        partitions.retain(|partition| !starts.contains_key(partition));
        self.counts.assignments += 1;
        self.act(MemberAction::Assign { starts, waiting: partitions });
    }

    /// The partitions are taken and never read, as the group may revoke them, which fails for any that were not taken.
    fn decline(&mut self, partitions: Vec<TopicPartition>) {
        self.tell_core().handle_consumer_reset();
        self.act(MemberAction::Assign { starts: Offsets::new(), waiting: partitions });
    }

    /// Starts the partitions that were still waiting when their assignment was answered.
    fn start_latecomers(&mut self) {
        let starts = self.start_found(|_| true);
        self.read_from(starts);
    }

    /// After a fatal error the partitions are gone with no rebalance, and a commit in flight is never answered.
    fn on_fatal_error(&mut self, reason: String, is_permanent: bool) {
        self.lose(&self.owned.names());
        self.lookups.cancel_starts();
        self.membership.note_consumer_failed(self.now);
        self.fail_group_commit(&reason);
        if is_permanent {
            self.fail(RunFailure::ConsumerFailed(reason));
        } else {
            self.notify(MemberNotice::ConsumerFailed(reason));
        }
    }

    /// Drains every partition, and then replaces the consumer.
    pub(super) fn retire_consumer(&mut self) {
        self.membership.retire();
        self.lookups.cancel_starts();
        self.drain(&self.owned.names());
    }
}
