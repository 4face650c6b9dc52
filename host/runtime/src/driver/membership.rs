//! Rebalances.
//!
//! librdkafka waits for our answer to each, so a drain is not a callback that blocks. It is a state of the driver,
//! which goes on taking acks and commit results, and answers when the core has released the partitions.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use anyhow::{Context, anyhow, bail};
use spouthost_core::Assignment;

use super::journal::list;
use super::{Driver, Rebalance};
use crate::kafka::{CommitError, ConsumerFactory, GroupEvent};
use crate::{Offsets, TopicPartition};

/// One refused commit may be from before the rebalance. This many mean that the group has moved on.
const FENCED_COMMITS: u32 = 3;

const RETRY: Duration = Duration::from_secs(1);

pub(super) struct Membership {
    factory: Box<dyn ConsumerFactory>,
    state: State,
    /// Rebalances that came while another awaited its answer.
    backlog: VecDeque<Change>,
    /// Tells the answer to the current lookup from that to an earlier one.
    lookups: u64,
    fenced_commits: u32,
}

enum State {
    Steady,
    /// The partitions' offsets are being looked up, again at this time if that failed.
    Assigning(Vec<TopicPartition>, Option<Instant>),
    Revoking(Vec<TopicPartition>),
    /// The consumer is replaced at this time.
    Dead(Instant),
}

pub(super) enum Change {
    Assign(Vec<TopicPartition>),
    Revoke(Vec<TopicPartition>),
}

/// Where new partitions start: at their commits, or else at their beginnings.
struct Starts {
    committed: Offsets,
    earliest: Offsets,
}

impl Membership {
    pub(super) fn new(factory: Box<dyn ConsumerFactory>) -> Self {
        Self { factory, state: State::Steady, backlog: VecDeque::new(), lookups: 0, fenced_commits: 0 }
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
    /// The partitions that are assigned and not started, each with what it waits for.
    pub(super) fn waiting_partitions(&self) -> impl Iterator<Item = (&TopicPartition, &str)> {
        let partitions = match &self.membership.state {
            State::Assigning(partitions, _) => &partitions[..],
            _ => &[],
        };
        partitions.iter().map(|partition| (partition, "its offsets are being looked up"))
    }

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
                Some(Change::Assign(partitions)) => self.membership.state = State::Assigning(partitions, Some(now)),
                Some(Change::Revoke(partitions)) => self.begin_revoke(partitions, now),
                None => {}
            }
        }
        match &mut self.membership.state {
            State::Assigning(partitions, _) if partitions.is_empty() || self.ending.is_some() => {
                self.membership.state = State::Steady;
                self.core.handle_consumer_reset();
                self.consumer.assign(&Offsets::new())?;
            }
            State::Assigning(partitions, due) if due.is_some_and(|due| due <= now) => {
                let partitions = partitions.clone();
                *due = None;
                self.look_up(partitions);
            }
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

    fn look_up(&mut self, partitions: Vec<TopicPartition>) {
        self.membership.lookups += 1;
        let (ticket, reader) = (self.membership.lookups, self.reader.clone());
        let group = self.pipeline.group.as_ref().map(|_| self.consumer.lookup());
        let remembered = partitions.iter().filter_map(|it| Some((it.clone(), *self.span.commits.get(it)?))).collect();
        let look_up = move || {
            let committed = group.map_or(Ok(remembered), |group| group.committed(&partitions))?;
            let new: Vec<_> = partitions.into_iter().filter(|partition| !committed.contains_key(partition)).collect();
            Ok(Starts { committed, earliest: reader.earliest_of_new(&new)? })
        };
        self.control.errand(look_up, move |driver, starts: anyhow::Result<Starts>| {
            let State::Assigning(partitions, due) = &mut driver.membership.state else { return Ok(()) };
            match starts {
                _ if ticket != driver.membership.lookups || driver.ending.is_some() => Ok(()),
                Ok(starts) => {
                    let partitions = std::mem::take(partitions);
                    driver.finish_assign(&partitions, &starts)
                }
                Err(error) => {
                    tracing::warn!("cannot tell yet where {} should start: {error:#}", list(partitions));
                    *due = Some(Instant::now() + RETRY);
                    Ok(())
                }
            }
        });
    }

    fn finish_assign(&mut self, partitions: &[TopicPartition], found: &Starts) -> anyhow::Result<()> {
        if let Some(partition) = found.earliest.keys().next().filter(|_| self.pipeline.source.start.is_none()) {
            bail!("{partition} has no committed offset, and `auto.offset.reset` is `none`");
        }
        let start = |partition| found.committed.get(partition).or(found.earliest.get(partition)).copied().unwrap_or(0);
        let starts: Offsets = partitions.iter().map(|partition| (partition.clone(), start(partition))).collect();
        self.membership.state = State::Steady;
        // librdkafka has paused the partitions that stay, and dropped what it had fetched for them.
        self.core.handle_consumer_reset();
        self.consumer.assign(&starts).with_context(|| format!("cannot read {}", list(partitions)))?;
        self.span.commits.extend(found.committed.clone());
        for (partition, start) in starts {
            let (committed, end) = (found.committed.get(&partition).copied(), self.span.end_of(&partition, start));
            let id = self.core.assign(Assignment { start, committed, end });
            self.core.set_paused(id, self.is_paused);
            self.outlets.set_wanted(&partition, !self.is_paused);
            self.owned.insert(id, partition);
        }
        self.vitals.totals.assignments += 1;
        tracing::info!("assigned {}", list(partitions));
        (self.hooks.on_rebalance)(Rebalance::Assigned(partitions));
        Ok(())
    }

    fn begin_revoke(&mut self, partitions: Vec<TopicPartition>, now: Instant) {
        self.membership.fenced_commits = 0;
        if !self.consumer.is_lost() && !partitions.is_empty() && self.ending.is_none() {
            self.vitals.totals.revocations += 1;
            tracing::info!("revoked {}", list(&partitions));
            self.drain(&partitions, now);
        }
        self.membership.state = State::Revoking(partitions);
    }

    pub(super) fn drain(&mut self, partitions: &[TopicPartition], now: Instant) {
        for partition in partitions {
            if let Some(id) = self.owned.id(partition) {
                self.core.revoke(id, now);
                self.outlets.set_wanted(partition, false);
            }
        }
        if !partitions.is_empty() {
            (self.hooks.on_rebalance)(Rebalance::Revoked(partitions));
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

    fn lose(&mut self, partitions: &[TopicPartition]) {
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
        self.membership.backlog.clear();
        self.membership.state = State::Dead(now + RETRY);
        if self.committer.awaits_consumer() {
            self.committed(Err(CommitError { reason: reason.clone(), fenced: true }));
        }
        if permanent {
            return Err(anyhow!("the consumer cannot go on: {reason}"));
        }
        tracing::warn!("replacing the consumer, which has failed: {reason}");
        Ok(())
    }

    fn replace_consumer(&mut self) -> anyhow::Result<()> {
        let mut consumer = self.membership.factory.create()?;
        consumer.wake_with(&self.control.waker());
        std::mem::replace(&mut self.consumer, consumer).close(Instant::now());
        self.membership.state = State::Steady;
        self.read_topics(&Default::default())
    }
}
