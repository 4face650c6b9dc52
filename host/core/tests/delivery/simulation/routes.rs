//! The routes of a sink that takes many tuples at once, which are looked up at times, or are missing, or are refused.

use std::collections::BTreeSet;
use std::time::Duration;

use spouthost_core::{Availability, Guarantee, Rejection, Sending, Tuples, Verdict};

use super::event::{Event, Item, Lease, MemberId};
use super::plan::{Flaw, Plan};
use super::world::{Task, World};
use crate::fakes::Output;

/// Route 0 is always open, and the others are looked up at times. This one is refused during the storm.
pub(super) const REFUSED: u64 = 2;

/// This route is missing until well after the storm, by when the tuples for all others must have been sent.
pub(super) const MISSING: u64 = 3;
const SETTLING_TIME: Duration = Duration::from_secs(2);
const MISSING_FOR: Duration = Duration::from_secs(3);

/// How often a sink looks for the missing route.
const LOOKUP_INTERVAL: Duration = Duration::from_millis(400);

/// One route of one member's sink.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Route {
    member: MemberId,
    sink: usize,
    number: u64,
}

/// The routes whose lookups are under way.
pub(super) type Lookups = BTreeSet<Route>;

impl Plan {
    /// The route of a record's tuples for a sink. Only every third plan has more than one.
    pub(super) fn route(&self, partition: usize, offset: i64, sink: usize) -> u64 {
        let has_routes = (self.is_bulk(sink) || self.batching(sink).is_some()) && self.seed.is_multiple_of(3);
        if has_routes { self.about(partition, offset, 13).u64(..=2 * MISSING).saturating_sub(MISSING) } else { 0 }
    }
}

impl World {
    /// Shows the sinks new tuples. At-most-once learns of closed routes so, and exactly-once of rejections.
    pub(super) fn preview(&mut self, lease: Lease, tuples: Output) -> Output {
        let tuples = tuples.with_routes(|sink, offset| self.plan.route(lease.partition, offset, sink));
        let mut rejections = Vec::new();
        for sink in 0..self.plan.sinks.len() {
            for (tuple, &record) in tuples.of(sink).iter().zip(tuples.sources(sink)) {
                if self.plan.is(Guarantee::AtMostOnce) {
                    self.is_open(Route { member: lease.member, sink, number: tuple.route });
                }
                let is_rejected = self.plan.flaw(lease.partition, tuple.offset) == Some(Flaw::RejectedBy(sink));
                if is_rejected && self.plan.is(Guarantee::ExactlyOnce) && self.random.bool() {
                    rejections.push(Rejection { record: record as usize, sink, reason: "bad".into() });
                    self.emit(Event::RejectionForeseen { lease, offset: tuple.offset });
                }
            }
        }
        rejections.sort_by_key(|rejection| rejection.record);
        tuples.with_rejections(rejections)
    }

    /// Returns the tuples whose routes are not open to the core, and sends the others.
    pub(super) fn route_tuples(&mut self, member: MemberId, sending: &Sending<Output>) {
        let Sending { sink, first_id, alone, .. } = *sending;
        let tuples = &sending.tuples.of(sink)[sending.range.clone()];
        let are_open = tuples.iter().map(|tuple| self.is_open(Route { member, sink, number: tuple.route }));
        let mut done = 0;
        for alike in Vec::from_iter(are_open).chunk_by(|one, other| one == other) {
            let start = sending.range.start + done;
            let first_id = first_id + done as u64;
            done += alike.len();
            if alike[0] {
                let range = start..start + alike.len();
                self.send_tuples(member, &Sending { sink, tuples: sending.tuples.clone(), range, first_id, alone });
            } else {
                self.process(member).core().handle_returned(sink, first_id..first_id + alike.len() as u64);
                self.schedule(self.now, Task::ReportRoom(member, sink));
            }
        }
    }

    /// Whether the routes of all these tuples take them now. The core is told of those that do not.
    pub(super) fn are_open(&mut self, member: MemberId, items: &[Item]) -> bool {
        let route = |it: &Item| Route {
            member,
            sink: it.sink,
            number: self.plan.route(it.lease.partition, it.offset, it.sink),
        };
        BTreeSet::from_iter(items.iter().map(route)).into_iter().all(|route| self.is_open(route))
    }

    pub(super) fn route_refusal(&self, partition: usize, offset: i64, sink: usize) -> Option<Verdict> {
        let is_refused = self.plan.route(partition, offset, sink) == REFUSED && !self.is_calm();
        is_refused.then(|| Verdict::Fail("forbidden route".into()))
    }

    pub(super) fn finish_lookup(&mut self, route @ Route { member, sink, number }: Route) {
        if self.tell(member).is_none() {
            return;
        }
        if self.is_missing(number) {
            if self.now >= self.calm_from + SETTLING_TIME {
                self.emit(Event::OnlyOneRouteIsClosed { member, sink });
            }
            return self.schedule(self.now + LOOKUP_INTERVAL, Task::LookUp(route));
        }
        self.lookups.remove(&route);
        self.process(member).core().set_destination_availability(sink, number, Availability::Open);
    }

    /// Whether the route takes a tuple now. If it does not, the core is told.
    fn is_open(&mut self, route @ Route { member, sink, number }: Route) -> bool {
        let is_missing = self.is_missing(number);
        if (is_missing || number > 0 && self.strikes(0.1)) && self.lookups.insert(route) {
            self.soon(Task::LookUp(route));
        }
        let is_open = !self.lookups.contains(&route);
        if !is_open && let Some(process) = self.tell(member) {
            let availability = if is_missing { Availability::Closed("missing".into()) } else { Availability::Pending };
            process.core().set_destination_availability(sink, number, availability);
        }
        is_open
    }

    fn is_missing(&self, number: u64) -> bool {
        // In half of the plans it is a route like the others, so that the storm does not find all work stuck.
        number == MISSING && self.plan.seed % 4 < 2 && self.now < self.calm_from + MISSING_FOR
    }
}
