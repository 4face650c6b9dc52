//! At-most-once commits records before it sends them. Those that it then lets go of are named, as nobody reads them again.

use std::ops::Range;

use super::Core;
use crate::{Guarantee, Notice, PartitionId, Records, Tuples, push_offset};

impl<R: Records, T: Tuples> Core<R, T> {
    /// Names the unsettled records from `offset` on that were handed to the sinks, and are about to be forgotten.
    pub(super) fn abandon_released(&mut self, id: PartitionId, offset: i64) {
        if !self.is(Guarantee::AtMostOnce) {
            return;
        }
        let partition = &self.partitions[id];
        let released = offset..partition.released_to;
        let offsets = ranges_of(partition.acks.unsettled().filter(|offset| released.contains(offset)));
        self.name_abandoned(id, offsets);
    }

    /// Names all the unsettled records that a commit may cover, as the partition is about to be forgotten.
    pub(super) fn abandon_committed(&mut self, id: PartitionId) {
        if !self.is(Guarantee::AtMostOnce) {
            return;
        }
        let partition = &self.partitions[id];
        let mut offsets = ranges_of(partition.acks.unsettled().filter(|&offset| offset < partition.promised));
        // A stop may have given back committed records before their turn.
        let unread = partition.next_to_transform().max(partition.released_to)..partition.promised;
        if !unread.is_empty() {
            offsets.push(unread);
        }
        self.name_abandoned(id, offsets);
    }

    pub(super) fn name_abandoned(&mut self, partition: PartitionId, offsets: Vec<Range<i64>>) {
        if !offsets.is_empty() {
            self.counts.abandoned += offsets.iter().map(|range| range.start.abs_diff(range.end)).sum::<u64>();
            self.notify(Notice::Abandoned { partition, offsets });
        }
    }
}

fn ranges_of(offsets: impl Iterator<Item = i64>) -> Vec<Range<i64>> {
    let mut ranges = Vec::new();
    for offset in offsets {
        push_offset(&mut ranges, offset);
    }
    ranges
}
