//! A rewind takes its records from memory, and seeks only if memory lacks some.
//!
//! Unsettled records are in memory anyway. Settled ones are retained while a rewind can reach them, in room that the
//! bound has to spare: they never keep a record from being fetched, and are dropped when one needs their room.

use std::cmp::Reverse;

use super::Core;
use super::retry::final_below;
use crate::load::Load;
use crate::{Bound, Guarantee, PartitionId, Records, Tuples};

impl<R: Records, T: Tuples> Core<R, T> {
    /// Discards the acks and tuples of a partition's records at and above `offset`, and starts those records again.
    pub(super) fn rewind(&mut self, id: PartitionId, offset: i64) {
        let partition = &self.partitions[id];
        // A partition that starts no records leaves its room to others.
        let is_working = !partition.paused && partition.leaving.is_none();
        if !is_working || !partition.acks.retained.is_complete_from(offset) {
            return self.discard_from(id, offset);
        }
        let most = self.most_load_of(partition);
        self.cancel_tuples_from(id, offset);
        let epoch = self.serials(1);
        let partition = &mut self.partitions[id];
        partition.requeue_from(offset, epoch);
        // Settled records are unsettled again, and later ones may have taken their room.
        let in_runs = partition.acks.load();
        let position = partition.position;
        partition.shed(Bound {
            records: most.records.saturating_sub(in_runs.records),
            bytes: most.bytes.saturating_sub(in_runs.input),
        });
        // Fetching waits for plenty of room, or each rewind at the bound would cost a seek.
        partition.is_over_share |= partition.position < position;
    }

    /// Drops the retained records that no rewind can use, and then those that the bound has no room for.
    pub(super) fn trim_retained(&mut self) {
        let guarantee = self.settings.guarantee;
        let rewinds = self.rewinds();
        for (_, partition) in self.partitions.awake_mut() {
            let lowest_wanted = final_below(partition, guarantee);
            let retained = &mut partition.acks.retained;
            // An abort needs all the records since the last commit, so a part of them is of no use.
            let is_useless =
                !rewinds || guarantee == Guarantee::ExactlyOnce && !retained.is_complete_from(lowest_wanted);
            retained.drop_below(if is_useless { i64::MAX } else { lowest_wanted });
        }
        let mut load = self.partitions.load();
        if self.has_room_for_retained(load) {
            return;
        }
        let mut largest_first: Vec<_> = self.partitions.all().map(|(id, it)| (id, it.acks.retained.load())).collect();
        largest_first.sort_by_key(|&(id, retained)| (Reverse(retained.retained_bytes), id));
        for (id, retained) in largest_first {
            self.partitions[id].acks.retained.drop_below(i64::MAX);
            load = load.minus(retained);
            if self.has_room_for_retained(load) {
                return;
            }
        }
    }

    fn has_room_for_retained(&self, load: Load) -> bool {
        load.retained <= self.settings.max_in_flight.records && load.retained_bytes <= self.bytes_under_bound(load)
    }
}
