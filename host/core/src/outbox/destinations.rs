//! The destinations of a sink that are not open. Their tuples wait in the outbox, and all others pass them.

use std::ops::Range;

use super::{Outbox, Parcel, Until};
use crate::Availability;

impl Outbox {
    pub(crate) fn set_destination(&mut self, destination: u64, availability: Availability) {
        if availability.takes_tuples() {
            let places: Vec<_> = self.waiting_for(destination).map(Parcel::place).collect();
            for place in places {
                let parcel = self.deferred.remove(&(Until::Open(destination), place));
                self.ready.extend(parcel.map(|parcel| (place, parcel)));
            }
        }
        if availability == Availability::Open {
            self.destinations.remove(&destination);
        } else {
            self.destinations.insert(destination, availability);
        }
    }

    /// The parcels that wait for a destination, in their order.
    pub(crate) fn waiting_for(&self, destination: u64) -> impl Iterator<Item = &Parcel> {
        let until = Until::Open(destination);
        let from_first = self.deferred.range((until, Default::default())..);
        from_first.take_while(move |((other, _), _)| *other == until).map(|(_, parcel)| parcel)
    }

    /// The first stretch of `tuples` that may all be sent, or that all wait for the destination that comes with it.
    pub(crate) fn first_stretch(
        &self,
        tuples: Range<usize>,
        destination_of: impl Fn(usize) -> u64,
    ) -> (Range<usize>, Option<u64>) {
        if self.destinations.is_empty() {
            return (tuples, None);
        }
        let is_closed = |destination: &u64| self.destinations.get(destination).is_some_and(|it| !it.takes_tuples());
        let awaited_by = |tuple| Some(destination_of(tuple)).filter(is_closed);
        let awaited = awaited_by(tuples.start);
        let end = (tuples.start + 1..tuples.end).find(|&tuple| awaited_by(tuple) != awaited);
        (tuples.start..end.unwrap_or(tuples.end), awaited)
    }

    /// The first of `tuples` that at-most-once must not commit, because of its destination.
    pub(crate) fn first_uncommittable(
        &self,
        mut tuples: Range<usize>,
        destination_of: impl Fn(usize) -> u64,
    ) -> Option<usize> {
        if self.destinations.is_empty() {
            return None;
        }
        tuples.find(|&tuple| self.destinations.get(&destination_of(tuple)).is_some_and(|it| !it.allows_commit()))
    }
}
