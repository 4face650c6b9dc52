//! Every commit goes through here, whether it is a transaction's, the group's, or only remembered.

use std::sync::Arc;
use std::time::Instant;

use super::loss::{COMMITS_ARE_MISSING, CheckReason};
use super::questions::Purpose;
use super::transaction::{Transaction, TransactionStep, Witness, was_committed};
use super::{CommitMethod, Member, MemberAction, MemberNotice, Question, TransactionEvent};
use crate::cluster::{Commit, CommitError, CommitRefusal, GroupCommits};
use crate::state::StateCommit;
use crate::{Offsets, PartitionId, Records, TopicPartition, Tuples};

pub(super) struct CommitState {
    store: OffsetStore,
    in_flight: Option<PendingCommit>,
    /// Why the last commit failed, if it did.
    failure: Option<String>,
}

enum OffsetStore {
    Memory(GroupCommits),
    Group,
    Transaction(Transaction),
}

/// The commits whose outcome is awaited. An abort has none.
#[derive(Default)]
struct PendingCommit {
    commits: GroupCommits,
    /// The partitions whose offsets they change, each with its last commit if that is known.
    moved: Vec<(PartitionId, Option<i64>)>,
    state: Arc<[StateCommit]>,
}

impl CommitState {
    pub(super) fn new(method: CommitMethod) -> Self {
        let store = match method {
            CommitMethod::Memory => OffsetStore::Memory(GroupCommits::new()),
            CommitMethod::Group => OffsetStore::Group,
            CommitMethod::Transaction { timeout, first_mark } => {
                OffsetStore::Transaction(Transaction::new(timeout, first_mark))
            }
        };
        Self { store, in_flight: None, failure: None }
    }

    pub(super) fn is_busy(&self) -> bool {
        self.in_flight.is_some()
    }

    /// Whether nothing is in flight that is worth waiting for. A renewal is not, unless it holds a transaction open.
    pub(super) fn is_idle(&self) -> bool {
        let Some(PendingCommit { commits, moved, .. }) = &self.in_flight else { return true };
        let is_renewal = moved.is_empty() && commits.values().all(|commit| commit.settled.is_empty());
        is_renewal && matches!(self.store, OffsetStore::Group)
    }

    /// Whether state of this partition may still reach the changelog.
    pub(super) fn has_state_of(&self, partition: &TopicPartition) -> bool {
        self.in_flight.as_ref().is_some_and(|pending| pending.state.iter().any(|it| it.partition == *partition))
    }

    pub(super) fn deadline(&self) -> Option<Instant> {
        match &self.store {
            OffsetStore::Transaction(transaction) => transaction.deadline(),
            OffsetStore::Memory(_) | OffsetStore::Group => None,
        }
    }

    fn transaction(&mut self) -> Option<&mut Transaction> {
        match &mut self.store {
            OffsetStore::Transaction(transaction) => Some(transaction),
            OffsetStore::Memory(_) | OffsetStore::Group => None,
        }
    }
}

impl<R: Records, T: Tuples> Member<R, T> {
    /// The last commit of a partition that this member knows of.
    pub fn committed(&self, partition: &TopicPartition) -> Option<i64> {
        self.bounds.commit_of(partition)
    }

    /// Why offsets that are ready are not committed.
    pub fn commit_obstacle(&self) -> Option<&str> {
        let is_unanswered = self.commits.in_flight.as_ref().is_some_and(|pending| !pending.commits.is_empty());
        self.commits.failure.as_deref().or(is_unanswered.then_some("the broker did not answer"))
    }

    pub fn handle_transaction(&mut self, event: TransactionEvent, now: Instant) {
        self.now = now;
        self.drive_transaction(|transaction| transaction.handle(event));
    }

    /// With no group, the commits from which these partitions would start again. With a group, `None`.
    pub(super) fn remembered_commits(&self, partitions: &[TopicPartition]) -> Option<GroupCommits> {
        let OffsetStore::Memory(commits) = &self.commits.store else { return None };
        let commit_of = |partition| commits.get(partition).cloned().or(self.bounds.start_of(partition).map(Commit::at));
        Some(partitions.iter().filter_map(|partition| Some((partition.clone(), commit_of(partition)?))).collect())
    }

    pub(super) fn commit(&mut self, offsets: &[(PartitionId, i64)]) {
        let now = self.now;
        let mark = self.commits.transaction().map(|transaction| transaction.commit(now));
        let mut pending = PendingCommit::default();
        for &(id, offset) in offsets {
            let Some(partition) = self.owned.name(id) else { continue };
            let Some(log) = self.owned.log(partition) else { continue };
            let commit = Commit { transaction: mark, ..log.commit(offset, self.core.commit_ranges(id)) };
            pending.commits.insert(partition.clone(), commit);
            let last = self.committed(partition);
            if last != Some(offset) {
                pending.moved.push((id, last));
            }
        }
        pending.state = self.state_commits(&pending.commits).into();
        let (commits, state) = (pending.commits.clone(), pending.state.clone());
        self.commits.in_flight = Some(pending);
        match &mut self.commits.store {
            OffsetStore::Memory(remembered) => {
                remembered.extend(commits.clone());
                self.notify(MemberNotice::Remembered(commits));
                self.finish_commit(Ok(()));
            }
            OffsetStore::Group => self.act(MemberAction::Commit(commits)),
            OffsetStore::Transaction(_) => self.act(MemberAction::CommitTransaction(commits, state)),
        }
    }

    pub(super) fn abort(&mut self) {
        self.commits.in_flight = Some(PendingCommit::default());
        self.drive_transaction(|transaction| Some(transaction.abort()));
    }

    pub(super) fn advance_transaction(&mut self) {
        let now = self.now;
        self.drive_transaction(|transaction| transaction.handle_time(now));
    }

    /// Takes the group's commits as they are after a transaction whose outcome was unknown.
    pub(super) fn judge_transaction(&mut self, found: &GroupCommits) {
        let Some(PendingCommit { commits, moved, .. }) = &self.commits.in_flight else { return };
        let witness =
            |id, last: Option<i64>| Some(Witness { partition: self.owned.name(id)?, is_sure: last.is_some() });
        let witnesses: Vec<_> = moved.iter().filter_map(|&(id, last)| witness(id, last)).collect();
        let was_committed = was_committed(commits, &witnesses, found);
        let expected = witnesses.iter().filter(|it| it.is_sure).map(|it| it.partition.clone()).collect();
        if found.is_empty() && self.missing_commits.doubt(expected, found, self.now) {
            return self.postpone_judging(COMMITS_ARE_MISSING.into());
        }
        self.drive_transaction(|transaction| transaction.handle_lookup(was_committed));
    }

    pub(super) fn postpone_judging(&mut self, reason: String) {
        if let Some(transaction) = self.commits.transaction() {
            transaction.handle_lookup_failure(self.now);
        }
        self.notify(MemberNotice::TransactionUnknown(reason));
    }

    /// Gives the transaction an input, and takes the step that it decides on.
    fn drive_transaction(&mut self, input: impl FnOnce(&mut Transaction) -> Option<TransactionStep>) {
        match self.commits.transaction().and_then(input) {
            Some(TransactionStep::ReplaceProducer) => self.act(MemberAction::ReplaceProducer),
            Some(TransactionStep::LookUp) => {
                let partitions = self.commits.in_flight.iter().flat_map(|pending| pending.commits.keys());
                self.ask(Question::Commits(partitions.cloned().collect()), Purpose::Transaction);
            }
            Some(TransactionStep::Finish(outcome)) => self.finish_commit(outcome),
            None => {}
        }
    }

    /// Fails the commit in flight, if only the consumer could have answered it.
    pub(super) fn fail_group_commit(&mut self, reason: &str) {
        if matches!(self.commits.store, OffsetStore::Group) {
            self.finish_commit(Err(CommitError::new(reason)));
        }
    }

    pub(super) fn finish_commit(&mut self, outcome: Result<(), CommitError>) {
        let Some(PendingCommit { commits, state, .. }) = self.commits.in_flight.take() else { return };
        let now = self.now;
        self.tell_core().handle_commit(outcome.is_ok(), now);
        let stored = state.iter().filter(|it| outcome.is_ok() && self.owned.name(it.id).is_some());
        self.actions.extend(stored.cloned().map(MemberAction::Store));
        if commits.is_empty() {
            return;
        }
        let offsets: Offsets = commits.into_iter().map(|(partition, commit)| (partition, commit.offset)).collect();
        match &outcome {
            Ok(()) => self.note_stored(&offsets),
            Err(error) => self.note_refused(&offsets, error),
        }
        if !matches!(self.commits.store, OffsetStore::Memory(_)) {
            self.notify(MemberNotice::Committed(offsets, outcome));
        }
    }

    fn note_stored(&mut self, offsets: &Offsets) {
        self.commits.failure = None;
        self.membership.note_commit(false);
        for (partition, &offset) in offsets {
            self.missing_commits.note_present(partition);
            // After a seek or a truncation, the core knows that this commit does not count.
            let status = self.owned.id(partition).and_then(|id| self.core.status(id));
            self.bounds.note_commit(partition, status.map_or(Some(offset), |status| status.committed));
        }
    }

    fn note_refused(&mut self, offsets: &Offsets, error: &CommitError) {
        self.counts.failed_commits += 1;
        self.membership.note_commit(error.refusal == Some(CommitRefusal::Fenced));
        if self.commits.failure.as_ref() == Some(&error.reason) {
            return;
        }
        self.commits.failure = Some(error.reason.clone());
        self.notify(MemberNotice::CommitsFail(error.reason.clone()));
        if error.refusal == Some(CommitRefusal::Partition) {
            offsets.keys().for_each(|partition| self.check_log(partition, CheckReason::Changed));
        }
    }
}
