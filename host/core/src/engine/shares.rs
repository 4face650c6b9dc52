//! No partition can take the whole in-flight bound.
//!
//! Half of the bound is divided into equal shares, and the other half is a pool that any partition may draw on. So
//! however many partitions are stuck, each of the others still has its share.

use std::time::{Duration, Instant};

use super::Core;
use crate::load::Load;
use crate::partition::{Partition, Reading};
use crate::{Bound, Records, Tuples};

/// The records of all partitions come through one queue, so a partition that has no room holds up the others. It gets this long
/// to make some before it is paused, as a pause throws away what was prefetched.
const WAIT_FOR_ROOM: Duration = Duration::from_millis(250);

/// Room enough for any one fetch.
const AMPLE: Bound = Bound { records: 4096, bytes: 4 << 20 };

/// How one measure of the bound, such as its records, is divided at the moment.
#[derive(Clone, Copy)]
pub(super) struct Shares {
    share: usize,
    /// What is left of the pool. This may be an underestimate.
    pool: usize,
}

impl Shares {
    /// How much more a partition that holds `load` may take.
    pub(super) fn room(self, load: usize) -> usize {
        self.share.saturating_sub(load) + self.pool
    }

    /// Whether a partition that had no room has made enough for fetching to be worth it.
    fn has_recovered(self, load: usize) -> bool {
        self.room(load) >= self.share.div_ceil(2)
    }

    /// Whether a partition that was paused for lack of room has recovered, and can also grow by half.
    fn may_resume(self, load: usize) -> bool {
        self.has_recovered(load) && self.room(load) >= load / 2
    }
}

impl<R: Records, T: Tuples> Core<R, T> {
    /// One partition's share of `total`.
    pub(super) fn share_of(&self, total: usize) -> usize {
        (total / (2 * self.partitions.len().max(1))).max(1)
    }

    /// Half of the bound's bytes. Records may take one half, and tuples the other.
    pub(super) fn half_of_bytes(&self) -> usize {
        self.settings.max_in_flight.bytes.div_ceil(2)
    }

    /// Tells the partitions their share, after a change to their number or to the bound.
    pub(super) fn divide_bound(&mut self) {
        let records = self.share_of(self.settings.max_in_flight.records);
        let bytes = self.share_of(self.half_of_bytes());
        self.partitions.set_share(Load { records, input: bytes, output: bytes, ..Load::default() });
    }

    pub(super) fn output_shares(&self) -> Shares {
        self.shares(self.half_of_bytes(), |load| load.output)
    }

    /// The most that may be fetched, whichever partition it turns out to be of. Above `wanted`, it may be too low.
    pub(super) fn room_in_shares(&self, wanted: Bound) -> Bound {
        let (records, bytes) = self.input_shares();
        if self.out_of_room_since.is_some() {
            return Bound { records: 0, bytes: 0 };
        }
        // Where the pool alone is room enough, there is no need to visit every partition.
        if records.pool >= wanted.records.min(AMPLE.records) && bytes.pool >= wanted.bytes.min(AMPLE.bytes) {
            return Bound { records: records.pool, bytes: bytes.pool };
        }
        self.loads_of_fetched().fold(Bound { records: usize::MAX, bytes: usize::MAX }, |least, load| Bound {
            records: least.records.min(records.room(load.records)),
            bytes: least.bytes.min(bytes.room(load.input)),
        })
    }

    /// The most that a partition may hold: what it has, and the room that both its share and the bound leave it.
    pub(super) fn most_load_of(&self, partition: &Partition<R, T>) -> Bound {
        let (records, bytes) = self.input_shares();
        let own = partition.load();
        let all = self.partitions.load();
        let records_under_bound = self.settings.max_in_flight.records.saturating_sub(all.records);
        Bound {
            records: own.records + records.room(own.records).min(records_under_bound),
            bytes: own.input + bytes.room(own.input).min(self.bytes_under_bound(all)),
        }
    }

    /// Stops fetching while a partition has no room, pauses it if that lasts, and resumes it once it has plenty.
    pub(super) fn keep_shares(&mut self) {
        let (records, bytes) = self.input_shares();
        for (_, partition) in self.partitions.awake_mut().filter(|(_, it)| it.is_over_share) {
            let load = partition.load();
            partition.is_over_share = !(records.may_resume(load.records) && bytes.may_resume(load.input));
        }
        let is_short = |load: Load| !(records.has_recovered(load.records) && bytes.has_recovered(load.input));
        match self.out_of_room_since {
            Some(_) if !self.loads_of_fetched().any(is_short) => self.out_of_room_since = None,
            Some(since) if since + WAIT_FOR_ROOM <= self.now => {
                self.out_of_room_since = None;
                self.partitions.wake_all();
                for (_, partition) in self.partitions.awake_mut().filter(|(_, it)| is_short(it.load())) {
                    partition.is_over_share = true;
                }
            }
            _ => {}
        }
    }

    /// Notes when the bound has room, and a partition that is fetched has none.
    pub(super) fn note_lack_of_room(&mut self) {
        let is_empty = |room: Bound| room.records == 0 || room.bytes == 0;
        let is_share_used = || is_empty(self.room_in_shares(Bound { records: 1, bytes: 1 }));
        if self.out_of_room_since.is_none() && !is_empty(self.room_under_bound()) && is_share_used() {
            self.out_of_room_since = Some(self.now);
        }
    }

    pub(super) fn end_of_wait_for_room(&self) -> Option<Instant> {
        self.out_of_room_since.map(|since| since + WAIT_FOR_ROOM)
    }

    /// Whether the partition may be waiting for others to give back some of the pool.
    pub(super) fn waits_for_pool(&self, partition: &Partition<R, T>) -> bool {
        let has_used_output_share = partition.load().output >= self.share_of(self.half_of_bytes());
        partition.is_over_share || partition.front().is_some() && has_used_output_share
    }

    fn input_shares(&self) -> (Shares, Shares) {
        let records = self.shares(self.settings.max_in_flight.records, |load| load.records);
        (records, self.shares(self.half_of_bytes(), |load| load.input))
    }

    fn shares(&self, total: usize, measure: impl Fn(Load) -> usize) -> Shares {
        let share = self.share_of(total);
        // A bound that is too small to give each partition a share still has its pool.
        let pool = total.saturating_sub(share * self.partitions.len()).max(total / 2);
        let all = measure(self.partitions.load());
        // While little is in flight, it is not worth another visit to the partitions to learn that even more is free.
        let drawn = if all <= pool / 2 { all } else { measure(self.partitions.excess()) };
        Shares { share, pool: pool.saturating_sub(drawn) }
    }

    fn loads_of_fetched(&self) -> impl Iterator<Item = Load> {
        self.partitions.all().filter(|(_, it)| it.reading == Reading::Fetching).map(|(_, it)| it.load())
    }
}
