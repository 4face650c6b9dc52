//! Tuples as Kafka records.
//!
//! This sink keeps no tuples. It returns those whose topic is not ready to the core, and says when they may come again.

mod encode;
mod records;
mod router;

use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;

use spouthost_core::{Availability, Core, Records, Rejection, SinkPolicy, Tuples as _, Verdict};

pub(crate) use self::encode::{Cut, RecordEncoder, Sources};
use self::records::TupleRecords;
pub(super) use self::router::Router;
use self::router::{Target, Way, check_timestamp};
use super::routed::Address;
use super::{Delivery, Routed, Sink};
use crate::config;
use crate::kafka::produce::{Contents, Envelope, Scratch, SharedProducer};
use crate::tenant::Tenant;

pub(super) struct KafkaSink {
    /// Its number among the sinks.
    sink: usize,
    producer: SharedProducer,
    router: Router,
    knows_schemas: bool,
    /// The core's destinations that are not open, and what each of them stands for.
    awaited: HashMap<u64, Target>,
    /// The tuples of the last delivery that were not sent.
    unsent: Vec<Unsent>,
}

/// Consecutive tuples whose destination is not open.
struct Unsent {
    ids: Range<u64>,
    destination: u64,
    availability: Availability,
}

impl KafkaSink {
    pub(super) fn new(
        config: &config::KafkaSink,
        sink: usize,
        tenant: Option<Arc<Tenant>>,
        producer: SharedProducer,
        knows_schemas: bool,
    ) -> Self {
        Self {
            sink,
            producer,
            router: Router::new(config, tenant),
            knows_schemas,
            awaited: HashMap::new(),
            unsent: Vec::new(),
        }
    }

    /// Tells the core whether the sink and its awaited destinations take tuples. Returns whether any does not.
    pub(super) fn report_availability<R: Records>(&mut self, core: &mut Core<R, Routed>) -> bool {
        let producer = &mut *self.producer.lock();
        self.awaited.retain(|&destination, target| {
            // The core forgets a destination that no tuple waits for.
            if core.is_destination_open(self.sink, destination) {
                return false;
            }
            let availability = self.router.way_to(producer, target).availability();
            core.set_destination_availability(self.sink, destination, availability);
            !core.is_destination_open(self.sink, destination)
        });
        let availability = match self.router.fixed_topic(producer) {
            // Tuples come back from a draining producer in any order, and the core sorts those that it holds.
            Availability::Open if producer.is_draining() => Availability::Pending,
            availability => availability,
        };
        let is_open = availability == Availability::Open;
        let availability = match producer.stall(self.sink) {
            None => availability,
            Some(stall) if !is_open => Availability::Closed(stall),
            // One route's stall must not stop the others.
            Some(stall) if self.router.uses_route() => Availability::Degraded(stall),
            Some(stall) => Availability::Stalled(stall),
        };
        core.set_sink_availability(self.sink, availability);
        !is_open || !self.awaited.is_empty()
    }

    /// Gives the core back the tuples that [`send`](Sink::send) could not send. Returns whether there were any.
    pub(super) fn return_unsent<R: Records>(&mut self, core: &mut Core<R, Routed>) -> bool {
        let has_unsent = !self.unsent.is_empty();
        for Unsent { ids, destination, availability } in self.unsent.drain(..) {
            core.set_destination_availability(self.sink, destination, availability);
            core.handle_returned(self.sink, ids);
        }
        has_unsent
    }

    /// Tells the core which of these tuples' destinations are not open, without sending any.
    pub(super) fn look_up_topics<R: Records>(&mut self, core: &mut Core<R, Routed>, tuples: &Routed) {
        let producer = &mut *self.producer.lock();
        let mut last_address = None;
        for index in 0..tuples.sources(self.sink).len() {
            let tuple = tuples.get(self.sink, index);
            let address = Address::of(&tuple);
            if last_address.replace(address) != Some(address)
                && let Way::Wait(availability) = self.router.way(producer, &tuple)
            {
                let destination = tuples.destination(self.sink, index);
                self.awaited.entry(destination).or_insert_with(|| self.router.last_target().clone());
                core.set_destination_availability(self.sink, destination, availability);
            }
        }
    }

    /// The records of which a tuple could not be encoded, or a topic is known to refuse one.
    pub(super) fn foresee_rejections(&mut self, tuples: &Routed) -> Vec<Rejection> {
        let producer = &mut *self.producer.lock();
        let has_met_refusals = producer.has_met_refusals();
        if !has_met_refusals && !tuples.is_encoded(self.sink) {
            return Vec::new();
        }
        let (records, scratch) = (self.records(tuples, 0), &mut Scratch::default());
        let mut rejections = Vec::new();
        for (index, &record) in tuples.sources(self.sink).iter().enumerate() {
            let mut reject = |reason| rejections.push(Rejection { record: record as usize, sink: self.sink, reason });
            if let Err(reason) = tuples.encoded(self.sink, index) {
                reject(reason.clone());
            } else if has_met_refusals && let Ok(topic) = self.router.topic_of(&tuples.get(self.sink, index)) {
                records.read(index as u64, scratch, &mut |outgoing| {
                    producer.foresee_refusal(topic, outgoing).into_iter().for_each(&mut reject);
                });
            }
        }
        rejections
    }

    /// Whether its producer keeps a copy of each tuple.
    pub(super) fn copies_tuples(&self) -> bool {
        self.producer.lock().copies_records()
    }

    fn records(&self, tuples: &Routed, first_id: u64) -> TupleRecords {
        TupleRecords { tuples: tuples.clone(), sink: self.sink, first_id, knows_schemas: self.knows_schemas }
    }
}

impl Sink for KafkaSink {
    fn send(&mut self, delivery: Delivery) {
        let producer = &mut *self.producer.lock();
        let mut last_address = None;
        let mut way = Way::Wait(Availability::Pending);
        let mut last_plain = None;
        let mut envelopes = Vec::with_capacity(delivery.range.len());
        for (id, index) in delivery.ids().zip(delivery.range.clone()) {
            let misfit = delivery.routed.encoded(self.sink, index).err();
            // Most tuples go where the one before went, and that is known without a look at their bytes.
            let plain = delivery.routed.plain_stream(self.sink, index);
            if let Way::Go(topic, partition) = way
                && plain.is_some()
                && plain == last_plain
                && misfit.is_none()
            {
                envelopes.push(Envelope { id, topic, partition });
                continue;
            }
            last_plain = plain;
            let tuple = delivery.tuple(id);
            let address = Address::of(&tuple);
            let is_new_address = last_address.replace(address) != Some(address);
            if is_new_address {
                way = self.router.way(producer, &tuple);
            }
            match (&way, self.unsent.last_mut()) {
                (Way::Go(..), _) if let Some(reason) = misfit => {
                    delivery.reporter.verdict(id, Verdict::Reject(reason.clone()));
                }
                (Way::Go(..), _) if let Err(reason) = check_timestamp(&tuple) => {
                    delivery.reporter.verdict(id, Verdict::Reject(reason.into()));
                }
                (&Way::Go(topic, partition), _) => envelopes.push(Envelope { id, topic, partition }),
                (Way::Fail(verdict), _) => delivery.reporter.verdict(id, verdict.clone()),
                (Way::Wait(_), Some(unsent)) if !is_new_address => unsent.ids.end += 1,
                (Way::Wait(availability), _) => {
                    let destination = delivery.destination(id);
                    self.awaited.entry(destination).or_insert_with(|| self.router.last_target().clone());
                    self.unsent.push(Unsent { ids: id..id + 1, destination, availability: availability.clone() });
                }
            }
        }
        let records = self.records(&delivery.routed, delivery.first_id.wrapping_sub(delivery.range.start as u64));
        producer.send(self.sink, envelopes, Arc::new(records));
    }

    fn policy(&self) -> SinkPolicy {
        SinkPolicy::Bulk
    }

    fn cancel(&mut self, _ids: Range<u64>) {
        self.producer.lock().cancel(self.sink);
    }
}
