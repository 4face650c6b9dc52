//! An outbox as an operator sees it: what it holds, and where one record's tuples are.

use std::ops::Range;
use std::sync::Arc;
use std::time::Instant;

use super::{Outbox, Parcel, Until};
use crate::run::RunId;
use crate::{Availability, Cause, PartitionId};

/// Where a tuple is, from the least telling to the most.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Whereabouts {
    Ready,
    Sent,
    BackingOff(Instant),
}

impl Outbox {
    pub(crate) fn waiting(&self) -> usize {
        self.waiting
    }

    /// Why the sink is unavailable, while it is: by its verdicts, or else by its own word.
    pub(crate) fn outage(&self) -> Option<Cause> {
        let by_verdicts = self.health.reason.as_ref().filter(|_| self.health.is_down());
        let message = by_verdicts.or_else(|| self.declared_outage())?.clone();
        Some(Cause { stage: self.name.clone(), version: None, message })
    }

    /// Why the sink says that it, or one of its destinations, is unavailable.
    pub(crate) fn declared_outage(&self) -> Option<&Arc<str>> {
        self.availability.reason().or_else(|| self.destinations.values().find_map(Availability::reason))
    }

    /// Where these tuples of a partition's lowest record are, unless all have their verdict.
    pub(crate) fn locate(&self, run: RunId, tuples: Range<usize>) -> Option<Whereabouts> {
        let has_one = |it: &Parcel| it.run == run && it.tuples.start < tuples.end && tuples.start < it.tuples.end;
        if let Some((&(until, _), _)) = self.deferred.iter().find(|(_, parcel)| has_one(parcel)) {
            return Some(match until {
                Until::Time(time) => Whereabouts::BackingOff(time),
                Until::Resumed | Until::Open(_) => Whereabouts::Ready,
            });
        }
        if self.in_flight.has(run, &tuples) {
            return Some(Whereabouts::Sent);
        }
        // The lowest record's tuple is first in its lane, as all before it are settled.
        let next_in_lanes = self.lanes.values().filter_map(|held| held.waiters.front());
        let mut ready = self.ready.range((run, 0)..(run, tuples.end)).map(|(_, parcel)| parcel).chain(next_in_lanes);
        ready.any(has_one).then_some(Whereabouts::Ready)
    }

    /// Cuts the parcel that is ready with these tuples of the run, so that they can be discarded and the rest sent.
    pub(crate) fn set_apart(&mut self, run: RunId, tuples: Range<usize>) {
        for at in [tuples.start, tuples.end] {
            let before = self.ready.range_mut((run, 0)..(run, at)).next_back();
            if let Some((_, parcel)) = before.filter(|(_, parcel)| parcel.tuples.end > at) {
                let rest = parcel.part(at - parcel.tuples.start..parcel.len());
                parcel.tuples.end = at;
                self.ready.insert(rest.place(), rest);
            }
        }
    }

    /// Ends the back-off of one record's tuples.
    pub(crate) fn hurry(&mut self, partition: PartitionId, offset: i64) {
        let due = self.deferred.extract_if(.., |_, it| it.partition == partition && it.offset == offset);
        self.ready.extend(due.map(|((_, place), parcel)| (place, parcel)));
    }
}
