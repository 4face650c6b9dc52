//! Rebalances.
//!
//! librdkafka waits for our answer to each, so a drain is not a callback that blocks. It is a state of the driver,
//! which goes on taking acks and commit results, and answers when the core has released the partitions.

use std::collections::{BTreeSet, VecDeque};
use std::time::{Duration, Instant};

use anyhow::{Context, anyhow};

use super::journal::list;
use super::{Driver, Rebalance};
use crate::kafka::{CommitError, ConsumerFactory, GroupEvent, Refusal};
use crate::{Offsets, TopicPartition};

/// One refused commit may be from before the rebalance. This many mean that the group has moved on.
const FENCED_COMMITS: u32 = 3;

const RETRY: Duration = Duration::from_secs(1);

/// Nothing is fetched until an assignment is answered, so the answer waits only this long for its partitions' starts.
const TIME_TO_LOOK_UP: Duration = Duration::from_secs(1);

pub(super) struct Membership {
    factory: Box<dyn ConsumerFactory>,
    state: State,
    /// Rebalances that came while another awaited its answer.
    backlog: VecDeque<Change>,
    fenced_commits: u32,
    /// Whether the consumer is to be replaced, once its partitions are drained.
    is_retiring: bool,
}

enum State {
    Steady,
    /// The partitions' offsets are being looked up. The assignment is answered by this time.
    Assigning(Vec<TopicPartition>, Instant),
    Revoking(Vec<TopicPartition>),
    /// The consumer is replaced at this time.
    Dead(Instant),
}

pub(super) enum Change {
    Assign(Vec<TopicPartition>),
    Revoke(Vec<TopicPartition>),
}

impl Membership {
    pub(super) fn new(factory: Box<dyn ConsumerFactory>) -> Self {
        Self { factory, state: State::Steady, backlog: VecDeque::new(), fenced_commits: 0, is_retiring: false }
    }

    pub(super) fn is_steady(&self) -> bool {
        matches!(self.state, State::Steady)
    }

    /// Whether librdkafka waits for an answer, without which it cannot close.
    pub(super) fn owes_answer(&self) -> bool {
        matches!(self.state, State::Assigning(..) | State::Revoking(_)) || !self.backlog.is_empty()
    }

    pub(super) fn request(&mut self, change: Change) {
        self.backlog.push_back(change);
    }

    pub(super) fn note_commit(&mut self, fenced: bool) {
        self.fenced_commits = if fenced { self.fenced_commits + 1 } else { 0 };
    }
}

impl Driver {
    pub(super) fn serve_group(&mut self, now: Instant) -> anyhow::Result<()> {
        if let State::Dead(retry_at) = self.membership.state {
            return if now >= retry_at && self.ending.is_none() { self.replace_consumer() } else { Ok(()) };
        }
        while let Some(event) = self.consumer.poll() {
            match event {
                GroupEvent::Assign(partitions) => self.membership.request(Change::Assign(partitions)),
                GroupEvent::Revoke(partitions) => self.membership.request(Change::Revoke(partitions)),
                GroupEvent::Committed(outcome) => self.committed(outcome),
                GroupEvent::Dead { reason, permanent } => return self.bury_consumer(reason, permanent, now),
            }
        }
        if self.membership.is_steady() {
            match self.membership.backlog.pop_front() {
                Some(Change::Assign(partitions)) => self.begin_assign(partitions, now),
                Some(Change::Revoke(partitions)) => self.begin_revoke(partitions, now),
                None => {}
            }
        }
        let takes_none = self.ending.is_some() || self.membership.is_retiring;
        match &mut self.membership.state {
            State::Assigning(partitions, _) if partitions.is_empty() || takes_none => {
                // They are taken and never read, as the group may revoke them, which fails for any that were not taken.
                let unread = std::mem::take(partitions);
                self.membership.state = State::Steady;
                self.core.handle_consumer_reset();
                self.consumer.assign(&Offsets::new(), &unread)?;
            }
            State::Assigning(partitions, due)
                if *due <= now || !partitions.iter().any(|partition| self.lookups.is_first_try(partition)) =>
            {
                let partitions = partitions.clone();
                self.finish_assign(partitions)?;
            }
            State::Steady if takes_none => self.replace_retired_consumer()?,
            State::Steady => self.start_late()?,
            State::Revoking(partitions)
                if self.consumer.is_lost() || self.membership.fenced_commits >= FENCED_COMMITS =>
            {
                let partitions = partitions.clone();
                self.lose(&partitions);
            }
            _ => {}
        }
        Ok(())
    }

    fn begin_assign(&mut self, partitions: Vec<TopicPartition>, now: Instant) {
        if !self.membership.is_retiring {
            partitions.iter().for_each(|partition| self.lookups.await_start(partition.clone()));
        }
        self.membership.state = State::Assigning(partitions, now + TIME_TO_LOOK_UP);
    }

    /// Answers an assignment. The partitions whose starts are not found yet go on waiting.
    fn finish_assign(&mut self, mut partitions: Vec<TopicPartition>) -> anyhow::Result<()> {
        // librdkafka has paused the partitions that stay, and dropped what it had fetched for them.
        self.core.handle_consumer_reset();
        let assigned = BTreeSet::from_iter(&partitions);
        let starts = self.start_found(|partition| assigned.contains(partition))?;
        let context = format!("cannot read {}", list(&partitions));
        partitions.retain(|partition| !starts.contains_key(partition));
        self.membership.state = State::Steady;
        self.vitals.totals.assignments += 1;
        self.consumer.assign(&starts, &partitions).context(context)
    }

    /// Starts the partitions that were still waiting when their assignment was answered.
    fn start_late(&mut self) -> anyhow::Result<()> {
        let starts = self.start_found(|_| true)?;
        self.steer(&[], &starts)
    }

    fn begin_revoke(&mut self, partitions: Vec<TopicPartition>, now: Instant) {
        self.membership.fenced_commits = 0;
        partitions.iter().for_each(|partition| self.lookups.cancel_start(partition));
        if !self.consumer.is_lost() && !partitions.is_empty() && self.ending.is_none() {
            self.vitals.totals.revocations += 1;
            tracing::info!("revoked {}", list(&partitions));
            self.drain(&partitions, now);
        }
        self.membership.state = State::Revoking(partitions);
    }

    pub(super) fn drain(&mut self, partitions: &[TopicPartition], now: Instant) {
        let mut revoked = Vec::new();
        for partition in partitions {
            if let Some(id) = self.owned.id(partition).filter(|&id| self.core.status(id).is_some_and(|it| !it.leaving))
            {
                self.core.revoke(id, now);
                self.sinks.set_wanted(partition, false);
                revoked.push(partition.clone());
            }
        }
        if !revoked.is_empty() {
            (self.hooks.on_rebalance)(Rebalance::Revoked(&revoked));
        }
    }

    /// Answers a revoke once the core has let go of all its partitions.
    pub(super) fn finish_revoke(&mut self) -> anyhow::Result<()> {
        let State::Revoking(partitions) = &mut self.membership.state else { return Ok(()) };
        if partitions.iter().any(|partition| self.owned.id(partition).is_some()) {
            return Ok(());
        }
        let partitions = std::mem::take(partitions);
        self.membership.state = State::Steady;
        self.core.handle_consumer_reset();
        self.control.wake();
        self.consumer.unassign(&partitions)
    }

    pub(super) fn lose(&mut self, partitions: &[TopicPartition]) {
        let mut lost = Vec::new();
        for partition in partitions {
            if let Some(id) = self.owned.id(partition) {
                self.core.lose(id);
                lost.extend(self.owned.remove(id));
            }
        }
        if !lost.is_empty() {
            self.vitals.totals.lost_assignments += 1;
            tracing::warn!("lost {}; what is uncommitted will be read again", list(&lost));
            (self.hooks.on_rebalance)(Rebalance::Lost(&lost));
        }
    }

    /// After a fatal error the partitions are gone with no rebalance, and a commit in flight is never answered.
    fn bury_consumer(&mut self, reason: String, permanent: bool, now: Instant) -> anyhow::Result<()> {
        self.lose(&self.owned.names());
        self.lookups.cancel_starts();
        self.membership.backlog.clear();
        self.membership.state = State::Dead(now + RETRY);
        if self.committer.awaits_consumer() {
            self.committed(Err(CommitError { reason: reason.clone(), refusal: Some(Refusal::Fenced) }));
        }
        if permanent {
            return Err(anyhow!("the consumer cannot go on: {reason}"));
        }
        tracing::warn!("replacing the consumer, which has failed: {reason}");
        Ok(())
    }

    /// Drains every partition, and then replaces the consumer.
    ///
    /// librdkafka keeps a deleted topic's leader epochs, and ignores a new topic's leaders while theirs are lower.
    pub(super) fn retire_consumer(&mut self) {
        self.membership.is_retiring = true;
        self.lookups.cancel_starts();
        self.drain(&self.owned.names(), Instant::now());
    }

    fn replace_retired_consumer(&mut self) -> anyhow::Result<()> {
        let is_drained = self.owned.len() == 0 && !self.committer.is_busy() && !self.membership.owes_answer();
        if is_drained && self.ending.is_none() { self.replace_consumer() } else { Ok(()) }
    }

    fn replace_consumer(&mut self) -> anyhow::Result<()> {
        let mut consumer = self.membership.factory.create()?;
        consumer.wake_with(&self.control.waker());
        std::mem::replace(&mut self.consumer, consumer).close(Instant::now());
        (self.membership.state, self.membership.is_retiring) = (State::Steady, false);
        self.read_topics(&Default::default())
    }
}
