//! A pause stops a partition's output. Only what a sink has begun may finish.

use super::Core;
use crate::partition::Partition;
use crate::{Action, Guarantee, PartitionId, Records, Tuples};

impl<R: Records, T: Tuples> Core<R, T> {
    /// While a partition is paused none of its records is started or sent, and most leave their room to others.
    ///
    /// Under at-most-once, what is committed counts as begun.
    pub fn set_paused(&mut self, id: PartitionId, paused: bool) {
        let Some(partition) = self.partitions.get_mut(id).filter(|it| it.paused != paused) else { return };
        partition.paused = paused;
        if !paused {
            for outbox in &mut self.outboxes {
                outbox.resume(id);
            }
            return;
        }
        self.discard_unreleased(id);
        self.discard_unsent(id);
        if !self.is(Guarantee::AtMostOnce) {
            self.withdraw_from_queues(id);
        }
        // A transaction cannot close while some of its tuples wait.
        let is_unfinished = !self.partitions[id].acks.is_empty();
        if is_unfinished && self.outboxes.iter().any(|outbox| outbox.waiting() > 0) {
            self.doom_transaction();
        }
    }

    /// Cancels the partition's tuples at the bulk sinks, which may hold many that they have not begun.
    fn withdraw_from_queues(&mut self, id: PartitionId) {
        let sinks = self.dead_letter_sink();
        for (sink, outbox) in self.outboxes[..sinks].iter_mut().enumerate().filter(|(_, outbox)| outbox.is_bulk()) {
            let cancels = outbox.in_flight.cancel_from(id, i64::MIN);
            self.actions.extend(cancels.into_iter().map(|ids| Action::Cancel { sink, ids }));
        }
    }

    /// Whether the partition's released tuples wait for the end of a pause.
    pub(super) fn holds_back_tuples(&self, partition: &Partition<R, T>) -> bool {
        partition.paused && self.is(Guarantee::AtLeastOnce)
    }

    /// Whether the partition is paused with unfinished records, of which no more can settle.
    pub(super) fn is_paused_and_idle(&self, id: PartitionId, partition: &Partition<R, T>) -> bool {
        self.holds_back_tuples(partition)
            && !partition.acks.is_empty()
            && partition.failures.lowest_unconfirmed().is_none()
            && self.outboxes.iter().all(|outbox| !outbox.in_flight.has_any_of(id))
    }
}
