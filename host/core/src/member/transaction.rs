//! The state machine of transactions.
//!
//! Whatever goes wrong, the producer is replaced by one with the same id. Its start fences the old one and makes the
//! broker finish the old transaction, one way or the other, after which the group's commits tell which way it was.

use std::time::{Duration, Instant};

use super::TransactionEvent;
use crate::TopicPartition;
use crate::cluster::{Commit, CommitError, GroupCommits};
use crate::settings::later;

/// The wait after a lookup of the group's commits has failed.
const TIME_TO_ASK_AGAIN: Duration = Duration::from_millis(200);

pub(super) struct Transaction {
    state: TransactionState,
    /// After this time the broker aborts a transaction anyway.
    timeout: Duration,
    next_mark: u64,
}

enum TransactionState {
    Open,
    /// A client can wait for ever for a coordinator that it has forgotten, so the commit has a deadline of its own.
    Committing(Instant),
    /// A new producer is starting, and the old transaction's outcome is known.
    Replacing(Result<(), CommitError>),
    /// A new producer is starting, and the old transaction may have committed in spite of this error.
    ReplacingInDoubt(CommitError),
    /// The group's commits are being looked up, or will be again at this time.
    LookingUp(CommitError, Option<Instant>),
}

/// What the member must do next.
#[derive(Debug, PartialEq, Eq)]
pub(super) enum TransactionStep {
    ReplaceProducer,
    /// Look up the group's commits for the transaction's partitions.
    LookUp,
    /// The transaction is over, and the next one is open.
    Finish(Result<(), CommitError>),
}

impl Transaction {
    pub(super) fn new(timeout: Duration, first_mark: u64) -> Self {
        Self { state: TransactionState::Open, timeout, next_mark: first_mark }
    }

    /// Returns the mark for the transaction's commits.
    pub(super) fn commit(&mut self, now: Instant) -> u64 {
        self.state = TransactionState::Committing(later(now, self.timeout));
        self.next_mark = self.next_mark.wrapping_add(1);
        self.next_mark
    }

    pub(super) fn abort(&mut self) -> TransactionStep {
        self.state = TransactionState::Replacing(Err(CommitError::new("the transaction was aborted")));
        TransactionStep::ReplaceProducer
    }

    pub(super) fn handle(&mut self, event: TransactionEvent) -> Option<TransactionStep> {
        use TransactionEvent::{Committed, ProducerReplaced, Refused, Unknown};
        use TransactionStep::{Finish, LookUp, ReplaceProducer};
        let (state, step) = match (&self.state, event) {
            (TransactionState::Committing(_), Committed { is_producer_outdated: false }) => {
                (TransactionState::Open, Finish(Ok(())))
            }
            (TransactionState::Committing(_), Committed { .. }) => {
                (TransactionState::Replacing(Ok(())), ReplaceProducer)
            }
            (TransactionState::Committing(_), Refused(error)) => {
                (TransactionState::Replacing(Err(error)), ReplaceProducer)
            }
            (TransactionState::Committing(_), Unknown(error)) => {
                (TransactionState::ReplacingInDoubt(error), ReplaceProducer)
            }
            (TransactionState::Replacing(outcome), ProducerReplaced) => {
                (TransactionState::Open, Finish(outcome.clone()))
            }
            (TransactionState::ReplacingInDoubt(error), ProducerReplaced) => {
                (TransactionState::LookingUp(error.clone(), None), LookUp)
            }
            // An answer can come after its deadline.
            _ => return None,
        };
        self.state = state;
        Some(step)
    }

    pub(super) fn deadline(&self) -> Option<Instant> {
        match self.state {
            TransactionState::Committing(time) | TransactionState::LookingUp(_, Some(time)) => Some(time),
            _ => None,
        }
    }

    pub(super) fn handle_time(&mut self, now: Instant) -> Option<TransactionStep> {
        match &mut self.state {
            TransactionState::Committing(deadline) if *deadline <= now => {
                self.handle(TransactionEvent::Unknown(CommitError::new("the transaction timed out")))
            }
            TransactionState::LookingUp(_, retry_at) => {
                retry_at.take_if(|time| *time <= now).map(|_| TransactionStep::LookUp)
            }
            _ => None,
        }
    }

    pub(super) fn handle_lookup_failure(&mut self, now: Instant) {
        if let TransactionState::LookingUp(_, retry_at) = &mut self.state {
            *retry_at = Some(now + TIME_TO_ASK_AGAIN);
        }
    }

    pub(super) fn handle_lookup(&mut self, was_committed: bool) -> Option<TransactionStep> {
        let TransactionState::LookingUp(error, _) = &self.state else { return None };
        let outcome = if was_committed { Ok(()) } else { Err(error.clone()) };
        self.state = TransactionState::Open;
        Some(TransactionStep::Finish(outcome))
    }
}

/// A partition that a transaction has moved, and that is still this member's.
pub(super) struct Witness<'a> {
    pub(super) partition: &'a TopicPartition,
    /// Whether its commit is known to have been another one before. After a seek it may have been the same.
    pub(super) is_sure: bool,
}

/// Whether the transaction that held `sent` was committed, by the commits that were `found` when it was over.
///
/// Another member may have committed a partition since, even to the same offset, so the transaction's mark decides.
/// Where the broker stores no mark, only the offsets of its `witnesses` can tell.
pub(super) fn was_committed(sent: &GroupCommits, witnesses: &[Witness], found: &GroupCommits) -> bool {
    #[cfg(feature = "sabotage")]
    if let Some(was_committed) = crate::sabotage::judge_by_offsets(
        sent.iter().map(|(name, sent)| (sent.offset, found.get(name).map(|it| it.offset))),
    ) {
        return was_committed;
    }
    let has_mark = |(partition, sent): (_, &Commit)| {
        found.get(partition).is_some_and(|found| found.transaction.is_some() && found.transaction == sent.transaction)
    };
    let has_offset = |witness: &Witness| {
        let commits = found.get(witness.partition).zip(sent.get(witness.partition));
        commits.is_some_and(|(found, sent)| found.transaction.is_none() && is_same_place(found, sent))
    };
    sent.iter().any(has_mark)
        || witnesses.iter().any(|witness| witness.is_sure && has_offset(witness))
        || !witnesses.is_empty() && witnesses.iter().all(has_offset)
}

/// After a truncation the same offset follows other records, which only the leader's epoch shows.
fn is_same_place(found: &Commit, sent: &Commit) -> bool {
    found.offset == sent.offset && (found.leader_epoch.is_none() || found.leader_epoch == sent.leader_epoch)
}

#[cfg(test)]
mod tests {
    use super::*;

    const BEFORE: Option<u64> = Some(1);
    const OURS: Option<u64> = Some(2);
    const THEIRS: Option<u64> = Some(3);

    /// Judges a transaction that moved two partitions from 10 to 20, the first of which has gone to another member.
    fn judge(found: [(i64, Option<u64>); 2]) -> bool {
        judge_by(&[(1, true)], found)
    }

    /// Each witness is a partition's number, and whether it is sure.
    fn judge_by(witnesses: &[(usize, bool)], found: [(i64, Option<u64>); 2]) -> bool {
        let partitions = [0, 1].map(|number| TopicPartition::new("orders", number));
        let commits = |pairs: [(i64, Option<u64>); 2]| {
            let commits = pairs.map(|(offset, transaction)| Commit { transaction, ..Commit::at(offset) });
            GroupCommits::from_iter(partitions.clone().into_iter().zip(commits))
        };
        let witnesses = witnesses.iter().map(|&(number, is_sure)| Witness { partition: &partitions[number], is_sure });
        was_committed(&commits([(20, OURS); 2]), &Vec::from_iter(witnesses), &commits(found))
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

    #[test]
    fn without_marks_a_partition_that_was_sought_to_its_own_commit_proves_nothing() {
        assert!(!judge_by(&[(0, false), (1, true)], [(20, None), (10, None)]));
        assert!(judge_by(&[(0, false), (1, false)], [(20, None), (20, None)]));
    }

    #[test]
    fn without_marks_the_same_offset_of_a_truncated_log_proves_nothing() {
        let partition = TopicPartition::new("orders", 0);
        let commit = |epoch| Commit { leader_epoch: Some(epoch), ..Commit::at(5) };
        let commits = |epoch| GroupCommits::from([(partition.clone(), commit(epoch))]);
        let witnesses = [Witness { partition: &partition, is_sure: false }];
        assert!(!was_committed(&commits(1), &witnesses, &commits(0)));
        assert!(was_committed(&commits(1), &witnesses, &commits(1)));
    }

    #[test]
    fn a_commit_with_no_answer_is_judged_only_after_the_old_producer_is_fenced() {
        let now = Instant::now();
        let mut transaction = Transaction::new(Duration::from_secs(10), 7);
        transaction.commit(now);
        assert_eq!(transaction.handle_time(now), None);
        let late = transaction.deadline().unwrap();
        assert_eq!(transaction.handle_time(late), Some(TransactionStep::ReplaceProducer));
        assert_eq!(transaction.handle(TransactionEvent::Committed { is_producer_outdated: false }), None);
        assert_eq!(transaction.handle(TransactionEvent::ProducerReplaced), Some(TransactionStep::LookUp));

        transaction.handle_lookup_failure(late);
        assert_eq!(transaction.handle_time(transaction.deadline().unwrap()), Some(TransactionStep::LookUp));
        assert_eq!(transaction.handle_lookup(true), Some(TransactionStep::Finish(Ok(()))));
    }
}
