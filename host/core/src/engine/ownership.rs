//! Partitions come, go, and are moved by an operator.

use std::ops::Range;
use std::time::{Duration, Instant};

use super::Core;
use crate::failures::FailureRegistry;
use crate::kept::Kept;
use crate::partition::{Leaving, Partition};
use crate::settings::later;
use crate::{Action, Assignment, Guarantee, PartitionId, Records, Tuples};

/// The last part of a drain's time is for the commit: this much, or a quarter of the drain if that is less.
const TIME_TO_COMMIT: Duration = Duration::from_secs(2);

impl<R: Records, T: Tuples> Core<R, T> {
    /// Takes on a partition, which the consumer now fetches from its start.
    pub fn assign(&mut self, assignment: Assignment) -> PartitionId {
        let id = PartitionId(self.serials(1));
        let mut partition = Partition::new(assignment, id.0);
        partition.state.is_restoring = self.has_state;
        self.partitions.insert(id, partition);
        self.divide_bound();
        id
    }

    /// Right after [`assign`](Self::assign), takes the [`commit_ranges`](Self::commit_ranges) that the commit had.
    ///
    /// Under at-least-once their records are not sent again, unless an earlier tuple of their key is.
    pub fn keep_settled(&mut self, id: PartitionId, ranges: impl IntoIterator<Item = Range<i64>>) {
        if !self.keeps_ranges() {
            return;
        }
        let Some(partition) = self.partitions.get_mut(id) else { return };
        let ranges: Vec<_> = ranges.into_iter().collect();
        partition.kept = Kept::new(partition.position..partition.limit(), ranges.iter().cloned());
        partition.stored.confirm(ranges);
    }

    /// Stops fetching a partition, drains it and commits it. [`Action::Released`] follows within the drain time.
    pub fn revoke(&mut self, id: PartitionId, now: Instant) {
        let drain = self.settings.commit.drain;
        let Some(partition) = self.partitions.get_mut(id).filter(|it| it.leaving.is_none()) else { return };
        let abandon_at = Some(later(now, drain - TIME_TO_COMMIT.min(drain / 4)));
        partition.leaving = Some(Leaving { abandon_at, deadline: later(now, drain) });
        self.discard_unreleased(id);
        self.discard_unsent(id);
    }

    /// Like [`revoke`](Self::revoke), when no more verdicts will come: what is settled is committed at once.
    pub fn abandon(&mut self, id: PartitionId, now: Instant) {
        self.revoke(id, now);
        let Some(partition) = self.partitions.get_mut(id) else { return };
        if let Some(Leaving { abandon_at: Some(time), .. }) = &mut partition.leaving {
            *time = now;
        }
    }

    /// Forgets a partition that someone else may own already. Nothing more is committed for it.
    pub fn lose(&mut self, id: PartitionId) {
        if !self.partitions.contains(id) {
            return;
        }
        self.abandon_committed(id);
        self.discard_from(id, i64::MIN);
        if self.partitions.remove(id).is_some_and(|partition| partition.released_to > partition.base) {
            self.doom_transaction();
        }
        self.divide_bound();
    }

    /// Forgets all about a partition's records, and goes on from `offset`. That can make a commit fall.
    pub fn seek(&mut self, id: PartitionId, offset: i64) {
        if !self.partitions.contains(id) {
            return;
        }
        self.seal_settled(id);
        self.discard_from(id, i64::MIN);
        let partition = &mut self.partitions[id];
        let in_transaction = partition.released_to > partition.base;
        partition.restart_at(partition.end.map_or(offset, |end| offset.min(end)));
        partition.seeks += 1;
        partition.drop_ranges_from(partition.position);
        partition.committed = None;
        partition.failures = FailureRegistry::default();
        partition.window = None;
        partition.backoff_until = None;
        partition.streak = None;
        partition.stop = None;
        if in_transaction {
            self.doom_transaction();
        }
        self.request_commit();
    }

    /// The log has lost its records at and above `offset`, and others take their offsets. The work below goes on.
    pub fn handle_truncation(&mut self, id: PartitionId, offset: i64) {
        if !self.partitions.contains(id) {
            return;
        }
        self.discard_from(id, offset);
        self.committer.note_truncation(id, offset);
        let partition = &mut self.partitions[id];
        let in_transaction = partition.released_to > partition.base;
        partition.forget_from(offset);
        if in_transaction {
            self.doom_transaction();
        }
        self.request_commit();
    }

    pub(super) fn discard_unreleased(&mut self, id: PartitionId) {
        let partition = &self.partitions[id];
        let unreleased = partition.next_to_release();
        // Under at-most-once, what a commit may cover is read by nobody else, so it must still be sent.
        let promised = if self.is(Guarantee::AtMostOnce) { partition.promised } else { unreleased };
        self.discard_from(id, unreleased.max(promised));
    }

    /// Discards the records that still wait for a slow sink. The next owner can send them, with no duplicate.
    pub(super) fn discard_unsent(&mut self, id: PartitionId) {
        if !self.is(Guarantee::AtLeastOnce) {
            return;
        }
        let partition = &mut self.partitions[id];
        let Some(unsent) = partition.acks.unsettled().find(|&offset| offset >= partition.sent_to) else { return };
        partition.released_to = unsent;
        self.discard_from(id, unsent);
    }

    /// Abandons the unfinished work of drains that are nearly out of time, so that the finished work is still committed.
    pub(super) fn abandon_slow_drains(&mut self) {
        let now = self.now;
        let is_due = |leaving: Leaving| leaving.abandon_at.is_some_and(|time| time <= now);
        let is_over = |(id, partition): &(PartitionId, &Partition<R, T>)| {
            partition.leaving.is_some_and(|leaving| {
                is_due(leaving) || leaving.abandon_at.is_some() && self.is_paused_and_idle(*id, partition)
            })
        };
        for id in self.partitions.awake().filter(is_over).map(|(id, _)| id).collect::<Vec<_>>() {
            let keeps_ranges = self.keeps_ranges();
            let partition = &mut self.partitions[id];
            partition.leaving = partition.leaving.map(|leaving| Leaving { abandon_at: None, ..leaving });
            // At-most-once must not try again to commit records that it will no longer send.
            if self.settings.guarantee == Guarantee::AtMostOnce && partition.promised > partition.base {
                self.let_go(id);
                continue;
            }
            let lowest = partition.commit_point();
            if keeps_ranges && partition.kept.pinned_at().is_none() {
                // What is finished behind the unfinished work is forgotten below, and must still be committed.
                partition.kept = Kept::new(lowest..i64::MAX, partition.ranges_to_keep());
            }
            // The partition's unfinished work spoils the transaction, and so does a slow sink that keeps that from closing.
            if partition.released_to > partition.base {
                self.doom_transaction();
            }
            self.abandon_released(id, lowest);
            self.discard_from(id, lowest);
        }
    }

    pub(super) fn is_drained(partition: &Partition<R, T>) -> bool {
        partition.leaving.is_some_and(|leaving| {
            leaving.abandon_at.is_none()
                || partition.acks.is_empty() && partition.failures.lowest_unconfirmed().is_none()
        })
    }

    /// Lets go of the partitions that are drained and committed, or out of time. Returns whether there were any.
    pub(super) fn finish_drains(&mut self) -> bool {
        let ids = self.partitions.ids_where(|partition| {
            let Some(leaving) = partition.leaving else { return false };
            Self::is_drained(partition) && !self.is_uncommitted(partition) || leaving.deadline <= self.now
        });
        for &id in &ids {
            self.let_go(id);
        }
        !ids.is_empty()
    }

    fn let_go(&mut self, id: PartitionId) {
        let partition = &self.partitions[id];
        let uncommitted = partition.base..partition.released_to.max(partition.base);
        self.lose(id);
        self.actions.push_back(Action::Released { partition: id, uncommitted });
    }
}
