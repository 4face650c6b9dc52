//! One sink's tuples, from their release to their verdict: who waits for whom, and who may go next.

mod in_flight;

use std::collections::hash_map::Entry;
use std::collections::{BTreeMap, HashMap};
use std::ops::Range;
use std::sync::Arc;
use std::time::Instant;

pub(crate) use self::in_flight::InFlight;
use crate::acks::RunId;
use crate::health::Health;
use crate::{Order, PartitionId, SinkPolicy, SinkSpec};

/// Under at-most-once, the most tuples that a bulk sink holds. They are committed, so a crash loses them.
const BULK_ROOM: usize = 16_384;

/// Tuples that keep their order: those of one key, or of one partition.
pub(crate) type Lane = (PartitionId, u64);

/// Consecutive tuples of one run, or one dead letter.
#[derive(Clone, Debug)]
pub(crate) struct Parcel {
    /// Its place in line, which it keeps through retries. Each tuple takes one number.
    pub(crate) place: u64,
    pub(crate) partition: PartitionId,
    pub(crate) run: RunId,
    pub(crate) tuples: Range<usize>,
    /// No tuple comes from a lower offset. For a parcel that was made as a single tuple, this is its offset.
    pub(crate) offset: i64,
    /// The lane that it holds.
    pub(crate) lane: Option<Lane>,
    /// Its record's failed attempts when it was sent.
    pub(crate) attempts: u32,
    pub(crate) alone: bool,
}

impl Parcel {
    pub(crate) fn len(&self) -> usize {
        self.tuples.len()
    }

    /// The tuples at these places within the parcel.
    pub(crate) fn part(&self, range: Range<usize>) -> Self {
        let tuples = self.tuples.start + range.start..self.tuples.start + range.end;
        Self { place: self.place + range.start as u64, tuples, ..self.clone() }
    }
}

pub(crate) struct Outbox {
    pub(crate) name: Arc<str>,
    pub(crate) policy: SinkPolicy,
    pub(crate) health: Health,
    pub(crate) in_flight: InFlight,
    /// How many more tuples the sink itself can take.
    pub(crate) room: usize,
    /// Oldest first, which keeps the commit point moving.
    ready: BTreeMap<u64, Parcel>,
    backing_off: BTreeMap<(Instant, u64), Parcel>,
    /// Each lane that is held, with the parcels that wait for it.
    lanes: HashMap<Lane, BTreeMap<u64, Parcel>>,
    /// Tuples in the three collections above.
    waiting: usize,
    next_place: u64,
}

impl Outbox {
    pub(crate) fn new(SinkSpec { name, policy }: SinkSpec) -> Self {
        Self {
            name,
            policy,
            health: Health::default(),
            in_flight: InFlight::default(),
            room: usize::MAX,
            ready: BTreeMap::new(),
            backing_off: BTreeMap::new(),
            lanes: HashMap::new(),
            waiting: 0,
            next_place: 0,
        }
    }

    pub(crate) fn is_bulk(&self) -> bool {
        self.policy == SinkPolicy::Bulk
    }

    pub(crate) fn is_idle(&self) -> bool {
        self.waiting == 0 && self.in_flight.tuples() == 0
    }

    /// The lane of a tuple with this key.
    pub(crate) fn lane(&self, partition: PartitionId, key: impl FnOnce() -> Option<u64>) -> Option<Lane> {
        match self.policy {
            SinkPolicy::Bulk | SinkPolicy::Single { order: Order::Key, .. } => Some((partition, key()?)),
            SinkPolicy::Single { order: Order::Partition, .. } => Some((partition, 0)),
            SinkPolicy::Single { order: Order::None, .. } => None,
        }
    }

    /// A parcel with the last place in line, which is not queued yet.
    pub(crate) fn parcel(&mut self, partition: PartitionId, run: RunId, tuples: Range<usize>, offset: i64) -> Parcel {
        let place = self.next_place;
        self.next_place += tuples.len() as u64;
        Parcel { place, partition, run, tuples, offset, lane: None, attempts: 0, alone: false }
    }

    pub(crate) fn queue(&mut self, parcel: Parcel) {
        self.waiting += parcel.len();
        self.ready.insert(parcel.place, parcel);
    }

    pub(crate) fn queue_at(&mut self, parcel: Parcel, time: Instant) {
        self.waiting += parcel.len();
        self.backing_off.insert((time, parcel.place), parcel);
    }

    /// Gives the parcel back holding `lane`, or keeps it until the lane is its turn.
    pub(crate) fn enter(&mut self, mut parcel: Parcel, lane: Option<Lane>) -> Option<Parcel> {
        let Some(lane) = lane.filter(|_| parcel.lane.is_none()) else { return Some(parcel) };
        match self.lanes.entry(lane) {
            Entry::Vacant(free) => {
                free.insert(BTreeMap::new());
                parcel.lane = Some(lane);
                Some(parcel)
            }
            Entry::Occupied(mut held) => {
                self.waiting += parcel.len();
                held.get_mut().insert(parcel.place, parcel);
                None
            }
        }
    }

    pub(crate) fn has_lanes(&self) -> bool {
        !self.lanes.is_empty()
    }

    pub(crate) fn is_held(&self, lane: Lane) -> bool {
        self.lanes.contains_key(&lane)
    }

    /// The parcel will not be sent again, so whatever waits behind it may go.
    pub(crate) fn finish(&mut self, parcel: &Parcel) {
        let Some(Entry::Occupied(mut held)) = parcel.lane.map(|lane| self.lanes.entry(lane)) else { return };
        if self.policy == SinkPolicy::Bulk {
            // A bulk sink keeps the order of what it is given, so it needs a lane only behind a failure.
            self.ready.extend(held.remove());
        } else if let Some((place, next)) = held.get_mut().pop_first() {
            self.ready.insert(place, Parcel { lane: parcel.lane, ..next });
        } else {
            held.remove();
        }
    }

    /// The next parcel that may be sent, cut to what the sink can take.
    pub(crate) fn next(&mut self, now: Instant) -> Option<Parcel> {
        while let Some(due) = self.backing_off.first_entry().filter(|first| first.key().0 <= now) {
            let parcel = due.remove();
            self.ready.insert(parcel.place, parcel);
        }
        let room = self.room_to_send();
        if room == 0 || self.health.not_before().is_some_and(|time| now < time) {
            return None;
        }
        let first = self.pick()?;
        if first.alone && self.in_flight.tuples() > 0 {
            return None;
        }
        let most = if first.alone || self.has_lanes() { 1 } else { room };
        let place = first.place;
        let parcel = self.ready.remove(&place)?;
        let taken = parcel.len().min(most);
        if taken < parcel.len() {
            let rest = parcel.part(taken..parcel.len());
            self.ready.insert(rest.place, rest);
        }
        self.waiting -= taken;
        Some(parcel.part(0..taken))
    }

    /// The oldest parcel. Probes work inwards from both ends instead, in case the oldest are simply bad records.
    fn pick(&self) -> Option<&Parcel> {
        let probes = self.health.probes().filter(|_| !self.is_bulk()).unwrap_or(0) as usize;
        let steps = (probes / 2).checked_rem(self.ready.len())?;
        if probes.is_multiple_of(2) { self.ready.values().nth(steps) } else { self.ready.values().nth_back(steps) }
    }

    fn room_to_send(&self) -> usize {
        let own = match self.policy {
            _ if self.in_flight.has_alone() => 0,
            // Cancelled tuples no longer count against the bound, so they must be gone before more are added.
            SinkPolicy::Bulk if self.in_flight.has_cancelled() => 0,
            SinkPolicy::Bulk => usize::MAX,
            SinkPolicy::Single { concurrency, .. } => concurrency.saturating_sub(self.in_flight.tuples()),
        };
        own.min(self.room)
    }

    /// Under at-most-once, how many more tuples may be committed for this sink.
    pub(crate) fn room_to_commit(&self) -> usize {
        let capacity = match self.policy {
            _ if self.health.is_down() => 1,
            SinkPolicy::Bulk => BULK_ROOM,
            SinkPolicy::Single { concurrency, .. } => concurrency,
        };
        capacity.saturating_sub(self.in_flight.tuples()).min(self.room).saturating_sub(self.waiting)
    }

    /// Drops the unsent parcels of `partition` at and above `offset`, and returns them.
    pub(crate) fn discard_from(&mut self, partition: PartitionId, offset: i64) -> Vec<Parcel> {
        let unwanted = |parcel: &Parcel| parcel.partition == partition && parcel.offset >= offset;
        let mut dropped = Vec::new();
        for waiting in self.lanes.values_mut().chain([&mut self.ready]) {
            dropped.extend(waiting.extract_if(.., |_, parcel| unwanted(parcel)).map(|(_, parcel)| parcel));
        }
        dropped.extend(self.backing_off.extract_if(.., |_, parcel| unwanted(parcel)).map(|(_, parcel)| parcel));
        for parcel in &dropped {
            self.waiting -= parcel.len();
            self.finish(parcel);
        }
        dropped
    }

    /// When something changes by time alone.
    pub(crate) fn next_deadline(&self, now: Instant) -> Option<Instant> {
        let retry = self.backing_off.first_key_value().map(|(&(time, _), _)| time);
        let resume = self.health.not_before().filter(|&time| time > now && !self.ready.is_empty());
        [retry, resume, self.in_flight.next_timeout()].into_iter().flatten().min()
    }
}
