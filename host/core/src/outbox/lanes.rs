//! Tuples that keep their order wait in a lane, behind the one that holds it.

use std::collections::VecDeque;
use std::collections::hash_map::Entry;

use super::{Outbox, Parcel};
use crate::{Order, PartitionId, SinkPolicy};

/// Tuples that keep their order: those of one key, or of one partition.
pub(crate) type Lane = (PartitionId, u64);

pub(super) struct HeldLane {
    /// How many parcels hold it. Only those of one batch hold it together.
    holders: usize,
    /// The parcels that wait for it, in their order.
    pub(super) waiters: VecDeque<Parcel>,
}

impl HeldLane {
    fn add_waiter(&mut self, parcel: Parcel) {
        let parcel = Parcel { lane: None, ..parcel };
        if self.waiters.back().is_none_or(|last| last.place() < parcel.place()) {
            self.waiters.push_back(parcel);
        } else {
            self.waiters.insert(self.waiters.partition_point(|other| other.place() < parcel.place()), parcel);
        }
    }
}

impl Outbox {
    /// The lane of a tuple with this key.
    pub(crate) fn lane(&self, partition: PartitionId, key: impl FnOnce() -> Option<u64>) -> Option<Lane> {
        match self.policy {
            SinkPolicy::Bulk | SinkPolicy::Single { order: Order::Key, .. } => Some((partition, key()?)),
            SinkPolicy::Single { order: Order::Partition, .. } => Some((partition, 0)),
            SinkPolicy::Single { order: Order::None, .. } => None,
        }
    }

    /// Gives the parcel back holding `lane`, or keeps it until the lane is its turn.
    pub(crate) fn enter(&mut self, parcel: Parcel, lane: Option<Lane>) -> Option<Parcel> {
        let Some(lane) = lane.filter(|_| parcel.lane.is_none()) else { return Some(parcel) };
        match self.lanes.entry(lane) {
            Entry::Vacant(free) => {
                free.insert(HeldLane { holders: 1, waiters: VecDeque::new() });
                Some(Parcel { lane: Some(lane), ..parcel })
            }
            Entry::Occupied(held) => {
                self.waiting += parcel.len();
                held.into_mut().add_waiter(parcel);
                None
            }
        }
    }

    /// Gives back a bulk parcel's tuples up to the first whose key waits behind a failure, and keeps the rest.
    pub(crate) fn pass_lanes(&mut self, parcel: Parcel, key: impl Fn(usize) -> Option<u64>) -> Option<Parcel> {
        if self.lanes.is_empty() || parcel.lane.is_some() {
            return Some(parcel);
        }
        let held = |tuple| self.lane(parcel.partition, || key(tuple)).filter(|lane| self.lanes.contains_key(lane));
        let Some((free, lane)) = parcel.tuples.clone().enumerate().find_map(|(free, it)| Some((free, held(it)?)))
        else {
            return Some(parcel);
        };
        self.enter(parcel.part(free..free + 1), Some(lane));
        if free + 1 < parcel.len() {
            self.queue(parcel.part(free + 1..parcel.len()));
        }
        (free > 0).then(|| parcel.part(0..free))
    }

    /// The lane's next parcel, for the batch that the one before it is in.
    pub(super) fn share_lane(&mut self, lane: Lane) -> Option<Parcel> {
        let held = self.lanes.get_mut(&lane)?;
        let next = held.waiters.pop_front()?;
        held.holders += 1;
        Some(Parcel { lane: Some(lane), ..next })
    }

    /// Puts a parcel of a batch back in its lane. Once all are back, this returns the earliest, which holds the lane.
    pub(super) fn rejoin_lane(&mut self, parcel: Parcel) -> Option<Parcel> {
        let lane = parcel.lane.filter(|_| self.batcher.is_some());
        let Some(held) = lane.and_then(|lane| self.lanes.get_mut(&lane)) else { return Some(parcel) };
        if held.holders == 1 && held.waiters.is_empty() {
            return Some(parcel);
        }
        held.add_waiter(parcel);
        held.holders -= 1;
        if held.holders == 0 { self.share_lane(lane?) } else { None }
    }

    /// The parcel will not be sent again, so whatever waits behind it may go.
    pub(crate) fn finish(&mut self, parcel: &Parcel) {
        let Some(Entry::Occupied(mut held)) = parcel.lane.map(|lane| self.lanes.entry(lane)) else { return };
        if self.policy == SinkPolicy::Bulk {
            // A bulk sink keeps the order of what it is given, so it needs a lane only behind a failure.
            self.ready.extend(held.remove().waiters.into_iter().map(|waiter| (waiter.place(), waiter)));
        } else if held.get().holders > 1 {
            held.get_mut().holders -= 1;
        } else if let Some(next) = held.get_mut().waiters.pop_front() {
            self.ready.insert(next.place(), Parcel { lane: parcel.lane, ..next });
        } else {
            held.remove();
        }
    }
}
