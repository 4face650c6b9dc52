//! Which tuples go to a sink together.
//!
//! Each tuple is still a parcel of its own. A batch takes the oldest that are ready, and with each of them those that
//! wait behind it in its lane. So a key's tuples are in order within a batch, and never in two batches at once.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::time::Instant;

use super::{Lane, Outbox, Parcel, Place};
use crate::settings::later;
use crate::{Batching, PartitionId};

/// For each tuple that a batch has room for, this many are looked at. It bounds the search among many destinations.
const LOOK_AHEAD: usize = 64;

/// While the oldest batch waits to fill, this many other destinations are tried for one that is full.
const OTHER_DESTINATIONS: usize = 32;

/// Batches that were made smaller double again after this many have succeeded.
const ACKS_BEFORE_GROWTH: u32 = 200;

pub(crate) struct Batcher {
    pub(crate) limits: Batching,
    /// The most bytes in a batch, which is below the limit after one was too large.
    bytes: usize,
    acks: u32,
    /// The batches that await a verdict, by their first id.
    sent: BTreeMap<u64, SentBatch>,
    /// Until when the next batch waits for more tuples, if it does.
    pub(super) fills_until: Option<Instant>,
}

struct SentBatch {
    ids: Range<u64>,
    bytes: usize,
    partitions: BTreeSet<PartitionId>,
}

/// What decides the batch that a tuple joins.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Membership {
    destination: u64,
    /// A tuple that is sent again goes only with those of its group, which is an id of their last batch.
    pub(crate) group: Option<u64>,
    /// How often its batch may have arrived, and was not acked.
    pub(crate) failures: u8,
    bytes: u32,
    /// When it stops waiting for its batch to fill.
    due: Instant,
}

/// One tuple of the next batch.
#[derive(Clone, Copy)]
pub(crate) enum Seat {
    Ready(Place),
    /// It waits in a lane, and may go if the tuple at this index of the batch does.
    Behind(Lane, usize),
}

impl Batcher {
    pub(crate) fn new(limits: Batching) -> Self {
        Self { limits, bytes: limits.bytes, acks: 0, sent: BTreeMap::new(), fills_until: None }
    }

    pub(crate) fn membership(&self, destination: impl FnOnce() -> u64, bytes: usize, now: Instant) -> Membership {
        Membership {
            destination: if self.limits.mixes_destinations { 0 } else { destination() },
            group: None,
            failures: 0,
            bytes: bytes.try_into().unwrap_or(u32::MAX),
            due: later(now, self.limits.wait),
        }
    }

    /// How many tuples the next batch may have.
    pub(super) fn room(&self, concurrency: usize) -> usize {
        if self.sent.len() < concurrency { self.limits.records } else { 0 }
    }

    pub(crate) fn note_sent(&mut self, ids: Range<u64>, bytes: usize, partitions: BTreeSet<PartitionId>) {
        self.sent.insert(ids.start, SentBatch { ids, bytes, partitions });
    }

    /// The ids of the batch that holds `id`, while that awaits its verdict.
    pub(crate) fn ids_with(&self, id: u64) -> Option<Range<u64>> {
        self.find(id).map(|batch| batch.ids.clone())
    }

    /// Forgets a batch that holds one of `ids`, and returns all its ids.
    pub(crate) fn take(&mut self, ids: &Range<u64>) -> Option<Range<u64>> {
        let (&first, _) = self.sent.range(..ids.end).next_back().filter(|(_, it)| it.ids.end > ids.start)?;
        self.sent.remove(&first).map(|batch| batch.ids)
    }

    /// Keeps batches to half the size of the one that holds `id`. A tuple that was alone says nothing of the others.
    pub(crate) fn shrink(&mut self, id: u64) {
        if let Some(batch) = self.find(id).filter(|batch| batch.ids.end - batch.ids.start > 1) {
            self.bytes = self.bytes.min(batch.bytes.div_ceil(2));
            self.acks = 0;
        }
    }

    pub(crate) fn note_ack(&mut self) {
        self.acks += 1;
        if self.acks == ACKS_BEFORE_GROWTH {
            self.bytes = self.limits.bytes.min(self.bytes.saturating_mul(2).max(1));
            self.acks = 0;
        }
    }

    /// The partitions that the next batch may have no tuple of.
    fn busy_partitions(&self) -> BTreeSet<PartitionId> {
        let batches = self.sent.values().take_while(|_| self.limits.is_serial);
        batches.flat_map(|batch| batch.partitions.iter().copied()).collect()
    }

    fn find(&self, id: u64) -> Option<&SentBatch> {
        self.sent.range(..=id).next_back().map(|(_, batch)| batch).filter(|batch| batch.ids.contains(&id))
    }
}

impl Parcel {
    pub(crate) fn bytes(&self) -> usize {
        self.membership.map_or(0, |it| it.bytes as usize)
    }

    fn may_join(&self, other: &Membership) -> bool {
        self.membership.is_some_and(|it| (it.destination, it.group) == (other.destination, other.group))
    }
}

impl Outbox {
    /// The next batch that may be sent. One that is not full waits, unless its first tuple's partition `is_urgent`.
    pub(crate) fn next_batch(&mut self, now: Instant, is_urgent: impl Fn(PartitionId) -> bool) -> Option<Vec<Seat>> {
        self.batcher.as_mut()?.fills_until = None;
        let room = self.room_at(now)?;
        let batcher = self.batcher.as_ref()?;
        let busy = batcher.busy_partitions();
        let first = if busy.is_empty() { self.pick()? } else { self.ready_outside(busy.clone(), |_| false).next()? };
        let membership = first.membership?;
        // What a serial batch leaves behind of a partition holds up the rest of it. Only a probe passes older tuples.
        let is_left = |it: &Parcel| batcher.limits.is_serial && it.place() > first.place() && !it.may_join(&membership);
        let (seats, is_full) = self.fill(self.ready_outside(busy, is_left), &membership, room, batcher.bytes);
        if is_full || membership.group.is_some() || membership.due <= now || is_urgent(first.partition) {
            return Some(seats);
        }
        let other = self.full_batch_beside(&membership, room);
        self.batcher.as_mut()?.fills_until = Some(membership.due);
        other
    }

    /// A full batch for another destination than that of the oldest tuple, which waits for its own to fill.
    fn full_batch_beside(&self, oldest: &Membership, room: usize) -> Option<Vec<Seat>> {
        let batcher = self.batcher.as_ref().filter(|it| !it.limits.mixes_destinations && !it.limits.is_serial)?;
        let mut tried = BTreeSet::from([oldest.destination]);
        let memberships = self.ready.values().take(room.saturating_mul(LOOK_AHEAD)).filter_map(|it| it.membership);
        let others = memberships.filter(|it| tried.insert(it.destination)).take(OTHER_DESTINATIONS);
        let mut batches = others.map(|other| self.fill(self.ready.values(), &other, room, batcher.bytes));
        batches.find(|(_, is_full)| *is_full).map(|(seats, _)| seats)
    }

    /// Takes a tuple of the next batch out of the line. `has_gone` tells of those before it.
    pub(crate) fn take_seat(&mut self, seat: Seat, has_gone: &[bool]) -> Option<Parcel> {
        let parcel = match seat {
            Seat::Ready(place) => self.ready.remove(&place)?,
            Seat::Behind(lane, before) if has_gone[before] => self.share_lane(lane)?,
            Seat::Behind(..) => return None,
        };
        self.waiting -= parcel.len();
        Some(parcel)
    }

    /// The parcels that are ready, but for those of `barred` partitions. A parcel that `bars` adds its own to them.
    fn ready_outside(
        &self,
        mut barred: BTreeSet<PartitionId>,
        bars: impl Fn(&Parcel) -> bool,
    ) -> impl Iterator<Item = &Parcel> {
        let mut rest = self.ready.range(..);
        std::iter::from_fn(move || {
            loop {
                let (_, parcel) = rest.next()?;
                if !barred.contains(&parcel.partition) && !bars(parcel) {
                    return Some(parcel);
                }
                barred.insert(parcel.partition);
                rest = self.ready.range((parcel.run, usize::MAX)..);
            }
        })
    }

    /// The oldest tuples that may join one with this membership, in their order, and whether they fill a batch.
    fn fill<'a>(
        &'a self,
        ready: impl Iterator<Item = &'a Parcel>,
        membership: &Membership,
        most: usize,
        most_bytes: usize,
    ) -> (Vec<Seat>, bool) {
        let from_first = ready.skip_while(|parcel| !parcel.may_join(membership));
        let looked_at = from_first.take(most.saturating_mul(LOOK_AHEAD));
        let mut ready = looked_at.filter(|parcel| parcel.may_join(membership)).peekable();
        // For each lane in the batch, its next waiter, with that one's index among the waiters.
        let mut waiters: BTreeMap<Place, (&Parcel, Seat, usize)> = BTreeMap::new();
        let (mut seats, mut bytes) = (Vec::new(), 0);
        let has_waiters = self.waiting > self.ready.len() + self.deferred.len();
        while seats.len() < most {
            let is_older = |parcel: &&Parcel| waiters.keys().next().is_none_or(|&waiter| parcel.place() < waiter);
            let (parcel, seat, next_waiter) = match ready.next_if(is_older) {
                Some(parcel) => (parcel, Seat::Ready(parcel.place()), 0),
                None => match waiters.pop_first() {
                    Some((_, (parcel, seat, index))) => (parcel, seat, index + 1),
                    None => return (seats, bytes >= most_bytes),
                },
            };
            bytes += parcel.bytes();
            if bytes > most_bytes && !seats.is_empty() {
                break;
            }
            let lane = if let Seat::Behind(lane, _) = seat { Some(lane) } else { parcel.lane };
            if let Some(lane) = lane.filter(|_| has_waiters)
                && let Some(next) = self.lanes.get(&lane).and_then(|held| held.waiters.get(next_waiter))
                && next.may_join(membership)
            {
                waiters.insert(next.place(), (next, Seat::Behind(lane, seats.len()), next_waiter));
            }
            seats.push(seat);
        }
        (seats, true)
    }
}
