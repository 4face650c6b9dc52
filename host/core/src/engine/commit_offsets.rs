//! Which offset each partition commits, under each guarantee.

use super::Core;
use crate::outbox::Outbox;
use crate::partition::Partition;
use crate::{Guarantee, PartitionId, Records, Tuples};

impl<R: Records, T: Tuples> Core<R, T> {
    /// The offset that can be committed without regard to the sinks' room.
    pub(super) fn safe_offset(&self, partition: &Partition<R, T>) -> i64 {
        #[cfg(feature = "sabotage")]
        if let Some(offset) = crate::sabotage::highest_ack(partition) {
            return offset;
        }
        match self.settings.guarantee {
            Guarantee::AtMostOnce => partition.next_to_release().max(partition.promised),
            Guarantee::AtLeastOnce => partition.kept.pinned_at().unwrap_or_else(|| partition.commit_point()),
            Guarantee::ExactlyOnce => partition.commit_point(),
        }
    }

    /// Whether the group lacks something that can be committed for the partition.
    pub(super) fn is_uncommitted(&self, partition: &Partition<R, T>) -> bool {
        self.has_news(partition, self.safe_offset(partition))
    }

    /// Whether a commit of `offset` would move the partition's on, or may change its ranges.
    pub(super) fn has_news(&self, partition: &Partition<R, T>, offset: i64) -> bool {
        let has_other_ranges =
            partition.acks.changes() != partition.committed_changes || partition.stored.dropping_from().is_some();
        partition.committed < Some(offset) || partition.state.has_clears() || self.keeps_ranges() && has_other_ranges
    }

    /// Whether a commit keeps the settled ranges above its offset. With state, their records must all run again.
    pub(super) fn keeps_ranges(&self) -> bool {
        self.is(Guarantee::AtLeastOnce) && !self.has_state
    }

    /// The offsets that are worth committing, of the partitions that are awake.
    pub(super) fn offsets_to_commit(&self) -> Vec<(PartitionId, i64)> {
        let entry = |id, partition: &Partition<R, T>, fitting: i64| {
            let offset = self.safe_offset(partition).max(fitting);
            (self.has_news(partition, offset) || partition.needs_renewal).then_some((id, offset))
        };
        if !self.is(Guarantee::AtMostOnce) {
            return self.partitions.awake().filter_map(|(id, partition)| entry(id, partition, i64::MIN)).collect();
        }
        // The sinks' room goes to the records that have waited longest.
        let mut room: Vec<usize> = self.outboxes.iter().map(Outbox::room_to_commit).collect();
        let mut partitions: Vec<_> = self.partitions.awake().collect();
        partitions.sort_by_cached_key(|(_, partition)| partition.acks.held().next().map(|run| run.id));
        partitions.into_iter().filter_map(|(id, it)| entry(id, it, self.fit(it, &mut room))).collect()
    }

    /// The offset up to which the partition's held records fit in `room`, from which they are then taken.
    fn fit(&self, partition: &Partition<R, T>, room: &mut [usize]) -> i64 {
        let sinks = 0..self.dead_letter_sink();
        for run in partition.acks.held() {
            let offset = run.slice.first_offset();
            if run.tuples.is_none() && self.needs_letter(partition, offset) {
                let Some(left) = room[self.dead_letter_sink()].checked_sub(1) else { return offset };
                room[self.dead_letter_sink()] = left;
            }
            let fitting = |sink: usize| {
                let outbox = &self.outboxes[sink];
                // An idle sink takes a record with more tuples than it has room for, as it could never do better.
                let least = usize::from(outbox.is_idle() && room[sink] > 0 && room[sink] == outbox.room_to_commit());
                let end = run.records_within(sink, room[sink]).max(run.released + least);
                let tuples = run.tuples_of(sink, run.released..end);
                let barred = outbox.first_uncommittable(tuples, |tuple| run.destination(sink, tuple));
                barred.and_then(|tuple| run.open_record_of(sink, tuple)).unwrap_or(end)
            };
            let end = sinks.clone().map(fitting).min().unwrap_or(run.slice.len());
            for sink in sinks.clone() {
                room[sink] = room[sink].saturating_sub(run.tuples_of(sink, run.released..end).len());
            }
            if let Some(&offset) = run.slice.offsets().get(end) {
                return offset;
            }
        }
        partition.next_to_transform()
    }
}
