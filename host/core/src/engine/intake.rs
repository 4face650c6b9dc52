//! Which partitions are fetched, and how much: the in-flight bound.

use super::Core;
use crate::load::Load;
use crate::partition::{Partition, Reading};
use crate::{Action, Bound, PartitionId, Records, Tuples};

/// While every job is taken, this many queued records keep the plugin busy until more are fetched.
const ENOUGH_QUEUED: usize = 8192;

impl<R: Records, T: Tuples> Core<R, T> {
    /// How much may be fetched now. The last record may cross the limit on bytes, so that one of any size gets in.
    pub fn room(&self) -> Bound {
        let under_bound = self.room_under_bound();
        let in_shares = self.room_in_shares(under_bound);
        if under_bound.records == 0 && self.retries_only && self.partitions.any(|it| self.awaits_retry(it)) {
            return Bound { records: 1, bytes: 1 };
        }
        // The bound is for records that are held up. While all is moving, to fill it would only cost memory and time.
        if self.is_congested || self.free_jobs == 0 && self.partitions.load().queued >= ENOUGH_QUEUED {
            return room_of(0, 0);
        }
        room_of(under_bound.records.min(in_shares.records), under_bound.bytes.min(in_shares.bytes))
    }

    /// Says whether a sink that is working has all that it needs for now. Nothing is fetched until it has not.
    pub fn set_congested(&mut self, is_congested: bool) {
        self.is_congested = is_congested;
    }

    /// Changes the bytes of [`Settings::max_in_flight`](crate::Settings::max_in_flight). What is over them drains.
    pub fn set_max_bytes(&mut self, bytes: usize) {
        self.settings.max_in_flight.bytes = bytes.max(1);
        self.divide_bound();
    }

    /// Takes in fetched records, which are pending from this moment.
    pub fn handle_records(&mut self, id: PartitionId, records: R) {
        let Some(partition) = self.partitions.get(id).filter(|it| it.reading == Reading::Fetching) else { return };
        let most = if self.retries_only {
            usize::from(self.awaits_retry(partition))
        } else if let Some(limit) = self.queue_limit(partition) {
            let bytes = limit.bytes.saturating_sub(partition.queued().input);
            let most = limit.records.saturating_sub(partition.queued().records).min(records.offsets().len());
            (0..most).take_while(|&before| records.bytes(0..before) < bytes).count()
        } else {
            usize::MAX
        };
        match self.partitions.get_mut(id) {
            Some(partition) if partition.paused => partition.fetch_given_up(records),
            Some(partition) => partition.fetch(records, most),
            None => {}
        }
    }

    /// The consumer has reached `offset` with no further record, as it does past transaction markers.
    pub fn handle_position(&mut self, id: PartitionId, offset: i64) {
        if self.partitions.get(id).is_some_and(|it| it.reading == Reading::Fetching && it.position < offset)
            && let Some(partition) = self.partitions.get_mut(id)
        {
            partition.advance_to(offset);
        }
    }

    /// The log no longer holds the records below `offset`, and the pipeline goes on without them.
    pub fn handle_log_start(&mut self, id: PartitionId, offset: i64) {
        if let Some(partition) = self.partitions.get_mut(id) {
            partition.advance_to(offset);
            partition.mark_for_seek();
        }
    }

    /// The log ends at `offset`. This only weighs the partition's share of the rate.
    pub fn handle_log_end(&mut self, id: PartitionId, offset: i64) {
        if self.settings.rate.is_some()
            && let Some(partition) = self.partitions.get_mut(id)
        {
            partition.log_end = offset;
        }
    }

    /// The consumer may have lost its place, so it is told again where each partition stands.
    pub fn handle_consumer_reset(&mut self) {
        self.partitions.wake_all();
        for (_, partition) in self.partitions.awake_mut() {
            partition.reading = Reading::NeedsSeek;
        }
    }

    pub(super) fn room_under_bound(&self) -> Bound {
        let load = self.partitions.load();
        room_of(self.settings.max_in_flight.records.saturating_sub(load.records), self.bytes_under_bound(load))
    }

    /// The bytes that more records may take. Records get half of the bound at most, to leave room for their tuples.
    pub(super) fn bytes_under_bound(&self, load: Load) -> usize {
        let in_all = self.settings.max_in_flight.bytes.saturating_sub(load.input + load.output);
        self.half_of_bytes().saturating_sub(load.input).min(in_all)
    }

    /// The most that a stuck or rate-limited partition may queue. More would take the room of those that can work.
    fn queue_limit(&self, partition: &Partition<R, T>) -> Option<Bound> {
        let bound = self.settings.max_in_flight;
        let is_limited = partition.is_stuck() || self.settings.rate.is_some();
        is_limited.then(|| Bound { records: self.share_of(bound.records), bytes: self.share_of(bound.bytes / 2) })
    }

    /// Cuts the queue of a stuck partition down to its share.
    pub(super) fn shed_if_stuck(&mut self, id: PartitionId) {
        let partition = &self.partitions[id];
        // A partition on its own takes nobody's room.
        if partition.is_stuck()
            && self.partitions.len() > 1
            && let Some(limit) = self.queue_limit(partition)
        {
            self.partitions[id].shed(limit);
        }
    }

    /// Whether the partition was rewound and lacks its failed record. That is fetched even at the bound.
    pub(super) fn awaits_retry(&self, partition: &Partition<R, T>) -> bool {
        // A replay that starts lower comes in one record at a time, or all of it would pass the bound.
        let is_next = |from| partition.position == from || partition.position < from && partition.acks.is_empty();
        let rewound = partition.window.is_some_and(|window| is_next(window.from));
        rewound && partition.queued().records == 0 && self.wants_records(partition)
    }

    fn wants_records(&self, partition: &Partition<R, T>) -> bool {
        // A pause throws away what was prefetched, so it lasts until half of the queue is gone.
        let slack = if partition.reading == Reading::Paused { 2 } else { 1 };
        let queued = partition.queued();
        let is_full = |limit: Bound| queued.records * slack >= limit.records || queued.input * slack >= limit.bytes;
        partition.position < partition.limit()
            && partition.leaving.is_none()
            && (!partition.paused || partition.awaits_given_up())
            && !partition.is_over_share
            && partition.state.is_ready()
            && !self.queue_limit(partition).is_some_and(is_full)
    }

    /// Tells the consumer which partitions to fetch, and from where.
    ///
    /// At the bound the caller just stops taking records. Partitions are paused only to let others get past them.
    pub(super) fn pause_or_resume_fetching(&mut self) {
        let retries_only = self.partitions.any(|it| self.awaits_retry(it)) && self.room_under_bound().records == 0;
        if self.retries_only != retries_only {
            self.retries_only = retries_only;
            self.partitions.wake_all();
        }
        let wanted = |it: &Partition<R, T>| if retries_only { self.awaits_retry(it) } else { self.wants_records(it) };
        let desired = |it: &Partition<R, T>| if wanted(it) { Reading::Fetching } else { Reading::Paused };
        let changes = self.partitions.awake().map(|(id, it)| (id, it.reading, desired(it)));
        for (id, _, reading) in changes.filter(|(_, is, desired)| is != desired).collect::<Vec<_>>() {
            let partition = &mut self.partitions[id];
            partition.reading = reading;
            self.actions.push_back(match reading {
                Reading::Paused => Action::Pause(id),
                _ => Action::Read { partition: id, from: partition.position },
            });
        }
    }
}

/// The room for both measures, which is none if either has none.
fn room_of(records: usize, bytes: usize) -> Bound {
    if records == 0 || bytes == 0 { Bound { records: 0, bytes: 0 } } else { Bound { records, bytes } }
}
