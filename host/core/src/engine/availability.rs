//! What sinks say of themselves and of their destinations, and the notices that tell operators of an outage.

use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::Core;
use crate::outbox::{Outbox, Pace, Parcel};
use crate::{Availability, Guarantee, Notice, Records, Tuples};

/// How often the core checks whether tuples still wait for the destinations that are not open.
const REVIEW_INTERVAL: Duration = Duration::from_millis(500);

/// The time between two notices of an outage that a sink has declared: with the same reason, and with a new one.
const SAME_REASON_INTERVAL: Duration = Duration::from_secs(30);
const NEW_REASON_INTERVAL: Duration = Duration::from_secs(5);

impl<R: Records, T: Tuples> Core<R, T> {
    /// How many more tuples a sink can take right now. It starts with no limit.
    pub fn set_sink_room(&mut self, sink: usize, tuples: usize) {
        self.outboxes[sink].room = tuples;
    }

    /// The most tuples a second that a sink is sent, or batches if it takes those. It starts with no limit.
    pub fn set_sink_rate(&mut self, sink: usize, per_second: f64) {
        self.outboxes[sink].pace = Some(Pace::new(per_second));
    }

    /// Whether a sink as a whole takes tuples. It starts open.
    pub fn set_sink_availability(&mut self, sink: usize, availability: Availability) {
        self.outboxes[sink].availability = availability;
    }

    /// Says why a sink has no room, if that is because it is unavailable. This changes only what operators see.
    #[doc(hidden)]
    pub fn set_sink_obstacle(&mut self, sink: usize, reason: Option<Arc<str>>) {
        self.set_sink_availability(sink, reason.map_or(Availability::Open, Availability::Degraded));
    }

    /// Whether one [destination](Tuples::destination) of a sink takes tuples. All start open.
    ///
    /// Tuples for other destinations pass those that wait. A destination that no tuple waits for is soon open again.
    pub fn set_destination_availability(&mut self, sink: usize, destination: u64, availability: Availability) {
        self.outboxes[sink].set_destination(destination, availability);
    }

    /// Whether the core takes this destination to be open. If it does not, it must be told when that changes.
    pub fn is_destination_open(&self, sink: usize, destination: u64) -> bool {
        !self.outboxes[sink].destinations.contains_key(&destination)
    }

    /// Takes back tuples that a sink has just been sent for a destination that is not open, in place of a verdict.
    ///
    /// They keep their place in line and spoil no transaction. So a bulk sink must return all that follow them to that
    /// destination too, and do so before the next [`reconcile`](Self::reconcile). A batch comes back whole.
    pub fn handle_returned(&mut self, sink: usize, mut ids: Range<u64>) {
        while let Some(parcels) = self.take_batch(sink, &ids) {
            self.outboxes[sink].health.end_declared_outage();
            parcels.into_iter().for_each(|parcel| self.outboxes[sink].queue(parcel));
        }
        let outbox = &mut self.outboxes[sink];
        while let Some(parcel) = outbox.in_flight.decide(&mut ids) {
            outbox.queue(parcel);
        }
    }

    /// Forgets the destinations that no tuple waits for, and tells of the outages that sinks have declared.
    pub(super) fn review_availability(&mut self) {
        let is_due = self.next_review.is_some_and(|time| time <= self.now);
        for sink in 0..self.outboxes.len() {
            if is_due {
                for destination in self.unawaited_destinations(sink) {
                    self.outboxes[sink].set_destination(destination, Availability::Open);
                }
            }
            match next_notice(&self.outboxes[sink], self.now) {
                Some((reason, due)) if due <= self.now => self.announce_outage(sink, reason.clone()),
                Some(_) => {}
                None => self.announce_recovery(sink),
            }
        }
        if self.outboxes.iter().all(|outbox| outbox.destinations.is_empty()) {
            self.next_review = None;
        } else if is_due || self.next_review.is_none() {
            self.next_review = Some(self.now + REVIEW_INTERVAL);
        }
    }

    pub(super) fn next_availability_review(&self) -> Option<Instant> {
        let notices = self.outboxes.iter().filter_map(|outbox| next_notice(outbox, self.now));
        notices.map(|(_, due)| due).chain(self.next_review).min()
    }

    pub(super) fn announce_outage(&mut self, sink: usize, reason: Arc<str>) {
        let outbox = &mut self.outboxes[sink];
        outbox.last_notice = Some((reason.clone(), self.now));
        let sink = outbox.name.clone();
        self.notify(Notice::Unavailable { sink, reason });
    }

    /// Tells operators that the outage which they were told of is over, if it is.
    pub(super) fn announce_recovery(&mut self, sink: usize) {
        let outbox = &mut self.outboxes[sink];
        if outbox.last_notice.is_some() && outbox.outage().is_none() {
            outbox.last_notice = None;
            let sink = outbox.name.clone();
            self.notify(Notice::Available { sink });
        }
    }

    fn unawaited_destinations(&self, sink: usize) -> BTreeSet<u64> {
        let outbox = &self.outboxes[sink];
        let is_wanted = |parcel: &Parcel| {
            let run = self.partitions.get(parcel.partition).and_then(|partition| partition.acks.run(parcel.run));
            run.is_some_and(|run| !run.first_wanted(sink, parcel.tuples.clone()).is_empty())
        };
        let mut unawaited: BTreeSet<u64> = outbox.destinations.keys().copied().collect();
        unawaited.retain(|&destination| !outbox.waiting_for(destination).any(is_wanted));
        // Under at-most-once, tuples wait for their destination before they are committed and reach the outbox.
        if self.is(Guarantee::AtMostOnce) && !unawaited.is_empty() {
            for run in self.partitions.all().flat_map(|(_, partition)| partition.acks.held()) {
                for tuple in run.tuples_of(sink, run.released..run.slice.len()) {
                    unawaited.remove(&run.destination(sink, tuple));
                }
            }
        }
        unawaited
    }
}

/// The reason that a sink gives for its outage, and when operators are next to be told of it.
fn next_notice(outbox: &Outbox, now: Instant) -> Option<(&Arc<str>, Instant)> {
    let reason = outbox.declared_outage()?;
    let due = match &outbox.last_notice {
        Some((last, at)) if last == reason => *at + SAME_REASON_INTERVAL,
        Some((_, at)) => *at + NEW_REASON_INTERVAL,
        None => now,
    };
    Some((reason, due))
}
