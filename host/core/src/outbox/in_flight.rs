//! The sendings that await a verdict. The first verdict on an id wins.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::time::Instant;

use super::Parcel;
use crate::PartitionId;
use crate::run::RunId;

struct Sent {
    parcel: Parcel,
    /// Which tuples have a verdict. It stays empty if they all get one together.
    decided: Vec<bool>,
    undecided: usize,
    timeout: Option<Instant>,
    cancelled: bool,
}

#[derive(Default)]
pub(crate) struct InFlight {
    by_first_id: BTreeMap<u64, Sent>,
    timeouts: BTreeSet<(Instant, u64)>,
    tuples: usize,
    cancelled: usize,
}

impl InFlight {
    pub(crate) fn tuples(&self) -> usize {
        self.tuples
    }

    pub(crate) fn has_cancelled(&self) -> bool {
        self.cancelled > 0
    }

    /// A parcel that must be alone is the only one, so it is the first.
    pub(crate) fn has_alone(&self) -> bool {
        self.by_first_id.values().next().is_some_and(|sent| sent.parcel.alone)
    }

    /// Whether one of these tuples of the run awaits its verdict.
    pub(super) fn has(&self, run: RunId, tuples: &Range<usize>) -> bool {
        self.by_first_id.values().filter(|sent| sent.parcel.run == run).any(|Sent { parcel, decided, .. }| {
            let mut shared = tuples.start.max(parcel.tuples.start)..tuples.end.min(parcel.tuples.end);
            shared.any(|tuple| decided.get(tuple - parcel.tuples.start) != Some(&true))
        })
    }

    /// The partition and offset of a tuple that was sent on its own.
    pub(crate) fn record_of(&self, id: u64) -> Option<(PartitionId, i64)> {
        self.by_first_id.get(&id).map(|sent| (sent.parcel.partition, sent.parcel.offset))
    }

    pub(crate) fn has_any_of(&self, partition: PartitionId) -> bool {
        self.by_first_id.values().any(|sent| sent.parcel.partition == partition)
    }

    /// The ids under which these tuples of the run were sent, if their sendings are not over.
    pub(crate) fn ids_of(&self, run: RunId, tuples: &Range<usize>) -> Vec<Range<u64>> {
        let parcels = self.by_first_id.values().map(|sent| &sent.parcel).filter(|parcel| parcel.run == run);
        let ids = parcels.map(|Parcel { tuples: sent, sent_as, .. }| {
            let id = |tuple: usize| sent_as + (tuple.clamp(sent.start, sent.end) - sent.start) as u64;
            id(tuples.start)..id(tuples.end)
        });
        ids.filter(|ids| !ids.is_empty()).collect()
    }

    pub(crate) fn insert(&mut self, parcel: Parcel) {
        let first_id = parcel.sent_as;
        let undecided = parcel.len();
        self.tuples += undecided;
        self.by_first_id
            .insert(first_id, Sent { parcel, decided: Vec::new(), undecided, timeout: None, cancelled: false });
    }

    pub(crate) fn set_timeout(&mut self, id: u64, time: Instant) {
        if let Some(sent) = self.by_first_id.get_mut(&id).filter(|sent| sent.timeout.is_none()) {
            sent.timeout = Some(time);
            self.timeouts.insert((time, id));
        }
    }

    pub(crate) fn next_timeout(&self) -> Option<Instant> {
        self.timeouts.first().map(|&(time, _)| time)
    }

    pub(crate) fn timed_out(&self, now: Instant) -> Option<u64> {
        self.timeouts.first().filter(|&&(time, _)| time <= now).map(|&(_, id)| id)
    }

    /// Takes from the front of `ids` the next consecutive tuples of one sending that have no verdict yet.
    pub(crate) fn decide(&mut self, ids: &mut Range<u64>) -> Option<Parcel> {
        while !ids.is_empty() {
            let (first_id, sent) = self.first_within(ids)?;
            let end = (ids.end - first_id).min(sent.parcel.len() as u64) as usize;
            let fresh = sent.decide(ids.start.saturating_sub(first_id) as usize..end);
            ids.start = first_id + fresh.end as u64;
            if fresh.is_empty() {
                continue;
            }
            let parcel = sent.parcel.part(fresh);
            let complete = sent.undecided == 0;
            self.tuples -= parcel.len();
            if complete {
                self.remove(first_id);
            }
            return Some(parcel);
        }
        None
    }

    /// Marks the sendings of `partition` at and above `offset` as unwanted, and returns their ids.
    pub(crate) fn cancel_from(&mut self, partition: PartitionId, offset: i64) -> Vec<Range<u64>> {
        let mut ids = Vec::new();
        for (&first_id, sent) in &mut self.by_first_id {
            if sent.parcel.partition == partition && sent.parcel.offset >= offset && !sent.cancelled {
                sent.cancelled = true;
                ids.push(first_id..first_id + sent.parcel.len() as u64);
            }
        }
        self.cancelled += ids.len();
        ids
    }

    fn first_within(&mut self, ids: &Range<u64>) -> Option<(u64, &mut Sent)> {
        let covering = self.by_first_id.range(..=ids.start).next_back();
        let covering = covering.filter(|&(first_id, sent)| ids.start - first_id < sent.parcel.len() as u64);
        let from = covering.map_or(ids.start, |(&first_id, _)| first_id);
        self.by_first_id.range_mut(from..ids.end).next().map(|(&first_id, sent)| (first_id, sent))
    }

    fn remove(&mut self, first_id: u64) {
        let Some(sent) = self.by_first_id.remove(&first_id) else { return };
        self.cancelled -= usize::from(sent.cancelled);
        if let Some(time) = sent.timeout {
            self.timeouts.remove(&(time, first_id));
        }
    }
}

impl Sent {
    /// Marks the first stretch of undecided tuples within `range`, and returns it.
    fn decide(&mut self, range: Range<usize>) -> Range<usize> {
        if self.decided.is_empty() && range.len() == self.parcel.len() {
            self.undecided = 0;
            return range;
        }
        self.decided.resize(self.parcel.len(), false);
        let start = range.clone().find(|&tuple| !self.decided[tuple]).unwrap_or(range.end);
        let end = (start..range.end).find(|&tuple| self.decided[tuple]).unwrap_or(range.end);
        self.decided[start..end].fill(true);
        self.undecided -= end - start;
        start..end
    }
}
