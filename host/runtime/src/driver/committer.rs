//! Every commit goes through here, whether it is a transaction's, the group's, or only remembered.

use std::time::Instant;

use anyhow::anyhow;
use crossbeam_channel::Sender;
use spouthost_core::PartitionId;

use super::{Driver, Message};
use crate::kafka::{Commit, CommitError, Commits, Outcome, Refusal, Room, Subject, Transactions};
use crate::{Offsets, TopicPartition};

pub(super) struct Committer {
    method: Method,
    in_flight: Option<InFlight>,
    room: Room,
    /// Why the last commit failed, if it did.
    failure: Option<String>,
    waiters: Vec<Waiter>,
}

/// The commits whose outcome is awaited. An abort has none.
#[derive(Default)]
struct InFlight {
    commits: Commits,
    /// The partitions whose offsets it changes.
    moved: Vec<PartitionId>,
}

pub(super) enum Method {
    /// With no group, commits are only remembered.
    Memory(Commits),
    Group,
    Transaction(Transactions),
}

/// Someone who waits until these offsets are committed.
struct Waiter {
    offsets: Offsets,
    deadline: Instant,
    answer: Sender<anyhow::Result<()>>,
}

impl Committer {
    pub(super) fn new(method: Method) -> Self {
        Self { method, in_flight: None, room: Room::DEFAULT, failure: None, waiters: Vec::new() }
    }

    pub(super) fn is_busy(&self) -> bool {
        self.in_flight.is_some()
    }

    /// Whether nothing is in flight that is worth waiting for. A renewal is not, unless it holds a transaction open.
    pub(super) fn is_idle(&self) -> bool {
        let is_renewal = |it: &InFlight| it.moved.is_empty() && it.commits.values().all(|it| it.settled.is_empty());
        self.in_flight.as_ref().is_none_or(|it| matches!(self.method, Method::Group) && is_renewal(it))
    }

    /// Whether a commit is in flight that only the consumer can answer.
    pub(super) fn awaits_consumer(&self) -> bool {
        matches!(self.method, Method::Group) && self.is_busy()
    }

    /// Why offsets that are ready are not committed.
    pub(super) fn obstacle(&self) -> Option<&str> {
        self.failure.as_deref().or(self
            .in_flight
            .as_ref()
            .filter(|it| !it.commits.is_empty())
            .map(|_| "the broker did not answer"))
    }

    pub(super) fn abort(&mut self) {
        if let Method::Transaction(transactions) = &mut self.method {
            self.in_flight = Some(InFlight::default());
            transactions.abort();
        }
    }

    pub(super) fn wait_for(&mut self, offsets: Offsets, deadline: Instant, answer: Sender<anyhow::Result<()>>) {
        self.waiters.push(Waiter { offsets, deadline, answer });
    }

    pub(super) fn answer_waiters(&mut self, commits: &Offsets, now: Instant) {
        let is_met =
            |waiter: &Waiter| waiter.offsets.iter().all(|(partition, offset)| commits.get(partition) >= Some(offset));
        let over: Vec<_> = self.waiters.extract_if(.., |waiter| is_met(waiter) || waiter.deadline <= now).collect();
        for waiter in over {
            let failure =
                || anyhow!("the commit did not succeed in time: {}", self.obstacle().unwrap_or("a partition was lost"));
            let _ = waiter.answer.send(if is_met(&waiter) { Ok(()) } else { Err(failure()) });
        }
    }
}

impl Driver {
    pub(super) fn commit(&mut self, offsets: &[(PartitionId, i64)]) {
        let transaction = matches!(self.committer.method, Method::Transaction(_)).then(|| fastrand::u64(..));
        let mut in_flight = InFlight::default();
        for &(id, offset) in offsets {
            let Some((partition, log)) = self.owned.name(id).zip(self.owned.log(id)) else { continue };
            let commit = Commit { transaction, ..log.commit(offset, self.core.commit_ranges(id)) };
            in_flight.commits.insert(partition.clone(), commit);
            in_flight.moved.extend(Some(id).filter(|_| self.span.commits.get(partition) != Some(&offset)));
        }
        let (commits, room) = (&in_flight.commits, self.committer.room);
        match &mut self.committer.method {
            Method::Memory(_) => self.control.send(Message::Call(Box::new(|driver| driver.committed(Ok(()))))),
            Method::Group => self.consumer.commit(commits, room),
            Method::Transaction(transactions) => transactions.commit(&self.consumer, commits, room),
        }
        self.committer.in_flight = Some(in_flight);
    }

    /// With no group, where a partition would start again.
    pub(super) fn remembered_commit(&self, partition: &TopicPartition) -> Option<Commit> {
        let Method::Memory(commits) = &self.committer.method else { return None };
        commits.get(partition).cloned().or(self.span.start_of(partition).map(Commit::at))
    }

    pub(super) fn poll_transaction(&mut self) -> anyhow::Result<()> {
        let Method::Transaction(transactions) = &mut self.committer.method else { return Ok(()) };
        match (transactions.poll(&self.consumer)?, &self.committer.in_flight) {
            (Some(Outcome::Known(outcome)), _) => self.committed(outcome),
            (Some(Outcome::InDoubt(error, found)), Some(InFlight { commits, moved })) => {
                let still_owned: Vec<_> = moved.iter().filter_map(|&id| self.owned.name(id)).collect();
                self.committed(if was_committed(commits, &still_owned, &found) { Ok(()) } else { Err(error) });
            }
            _ => {}
        }
        Ok(())
    }

    pub(super) fn committed(&mut self, outcome: Result<(), CommitError>) {
        let Some(InFlight { commits, .. }) = self.committer.in_flight.take() else { return };
        self.core.handle_commit(outcome.is_ok(), Instant::now());
        if commits.is_empty() {
            return;
        }
        let offsets: Offsets = commits.iter().map(|(partition, commit)| (partition.clone(), commit.offset)).collect();
        self.vitals.note_commit(&offsets, outcome.is_ok(), &self.owned);
        self.membership.note_commit(outcome.as_ref().is_err_and(|error| error.refusal == Some(Refusal::Fenced)));
        match &outcome {
            Ok(()) => self.note_stored(commits),
            Err(error) => self.note_refused(&commits, error),
        }
        if !matches!(self.committer.method, Method::Memory(_)) {
            (self.hooks.on_commit)(&offsets, outcome.map_err(anyhow::Error::new).as_ref().copied());
        }
    }

    fn note_stored(&mut self, commits: Commits) {
        self.committer.failure = None;
        for (partition, commit) in &commits {
            tracing::debug!("committed {partition} offset {}", commit.offset);
            // After a seek or a truncation, the core knows that this commit does not count.
            let status = self.owned.id(partition).and_then(|id| self.core.status(id));
            self.span.note_commit(partition, status.map_or(Some(commit.offset), |status| status.committed));
        }
        if let Method::Memory(remembered) = &mut self.committer.method {
            remembered.extend(commits);
        }
    }

    fn note_refused(&mut self, commits: &Commits, error: &CommitError) {
        let subject = Subject::reading(commits.keys().map(|it| &*it.topic)).in_group(self.pipeline.group.as_deref());
        let reason = subject.advise(&error.reason);
        let is_new = self.committer.failure.as_ref() != Some(&reason);
        if is_new {
            tracing::warn!("a commit failed, and is tried again: {reason}");
        }
        self.committer.failure = Some(reason);
        match error.refusal {
            Some(Refusal::TooLarge) if self.committer.room != Room::Nothing => {
                self.committer.room = self.committer.room.after_refusal_of(commits);
                let less = match self.committer.room {
                    Room::Ranges(_) => "fewer settled ranges",
                    Room::Nothing => "no topic id or settled ranges",
                };
                tracing::warn!("commits now carry {less}; raise the broker's `offset.metadata.max.bytes` to keep them");
            }
            Some(Refusal::Partition) if is_new => {
                let checked = commits.keys().try_for_each(|partition| self.check_log(partition, false));
                checked.unwrap_or_else(|error| self.fail(error));
            }
            _ => {}
        }
    }
}

/// Whether the transaction that held `sent` was committed, by the commits that were `found` when it was over.
///
/// Another member may have committed a partition since, even to the same offset, so the transaction's mark decides.
/// Where the broker stores no mark, only a partition that it moved and that this member still owns can tell.
fn was_committed(sent: &Commits, moved_and_owned: &[&TopicPartition], found: &Commits) -> bool {
    sent.iter().any(|(partition, sent)| match found.get(partition) {
        Some(Commit { transaction: mark @ Some(_), .. }) => *mark == sent.transaction,
        Some(unmarked) => unmarked.offset == sent.offset && moved_and_owned.contains(&partition),
        None => false,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    const BEFORE: Option<u64> = Some(1);
    const OURS: Option<u64> = Some(2);
    const THEIRS: Option<u64> = Some(3);

    /// Judges a transaction that moved two partitions from 10 to 20, the first of which has gone to another member.
    fn judge(found: [(i64, Option<u64>); 2]) -> bool {
        let partitions = [0, 1].map(|number| TopicPartition::new("orders", number));
        let commits = |pairs: [(i64, Option<u64>); 2]| {
            let commits = pairs.map(|(offset, transaction)| Commit { transaction, ..Commit::at(offset) });
            Commits::from_iter(partitions.clone().into_iter().zip(commits))
        };
        was_committed(&commits([(20, OURS); 2]), &[&partitions[1]], &commits(found))
    }

    #[test]
    fn one_commit_with_its_mark_shows_that_a_transaction_landed() {
        assert!(judge([(20, OURS), (20, OURS)]));
        assert!(judge([(35, THEIRS), (20, OURS)]));
        assert!(!judge([(10, BEFORE), (10, BEFORE)]));
    }

    #[test]
    fn the_same_offset_from_another_transaction_shows_nothing() {
        assert!(!judge([(20, THEIRS), (10, BEFORE)]));
        assert!(!judge([(20, THEIRS), (20, THEIRS)]));
    }

    #[test]
    fn without_marks_only_a_partition_that_is_still_owned_counts() {
        assert!(judge([(35, None), (20, None)]));
        assert!(!judge([(20, None), (10, None)]));
    }
}
