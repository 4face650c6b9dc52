//! Makes records of tuples, and sends those whose topic can take them.

use std::collections::BTreeMap;

use spouthost_core::Verdict;

use super::router::{Address, Router, Way};
use crate::batch::Tuple;
use crate::model::json;
use crate::produce::{Destination, Outgoing, Producer};
use crate::sink::queue::Queue;
use crate::sink::{Delivery, Reporter};

/// Tuples that wait for their topic, by its name. Those for other topics pass them.
pub(super) type Held = BTreeMap<String, Queue>;

pub(super) struct Writer {
    pub(super) router: Router,
    pub(super) reporter: Reporter,
    planned: Vec<Planned>,
    key: Vec<u8>,
    value: Vec<u8>,
}

/// A tuple that is about to be sent.
#[derive(Clone, Copy)]
struct Planned {
    id: u64,
    destination: Destination,
    partition: Option<i32>,
    lane: i32,
}

impl Writer {
    pub(super) fn new(router: Router, reporter: Reporter) -> Self {
        Self { router, reporter, planned: Vec::new(), key: Vec::new(), value: Vec::new() }
    }

    /// Sends, fails or holds each tuple.
    pub(super) fn write(&mut self, producer: &mut dyn Producer, delivery: &Delivery, held: &mut Held) {
        self.plan(producer, delivery, held);
        // librdkafka walks each partition's list of records five times, which is far quicker if they lie side by side.
        self.planned.sort_by_key(|planned| (planned.destination.handle, planned.lane));
        let verbatim = delivery.routed.all().is_verbatim();
        for Planned { id, destination, partition, .. } in self.planned.drain(..) {
            let tuple = delivery.tuple(id);
            let outgoing = Outgoing {
                key: key_of(&tuple, verbatim, &mut self.key),
                value: value_of(&tuple, verbatim, &mut self.value),
                partition,
                timestamp: tuple.timestamp().or(tuple.record().timestamp),
            };
            producer.send(destination, &outgoing, &mut tuple.headers().iter(), delivery.sink, id);
        }
    }

    fn plan(&mut self, producer: &mut dyn Producer, delivery: &Delivery, held: &mut Held) {
        let verbatim = delivery.routed.all().is_verbatim();
        let (mut last, mut way): (Option<Address<'_>>, _) = (None, Way::Wait(None));
        for (id, tuple) in delivery.tuples() {
            let address = self.router.address(&tuple);
            let is_new = last.replace(address) != Some(address);
            if is_new {
                way = self.router.way(producer, &tuple);
                // A topic's tuples keep their order.
                if matches!(way, Way::Go(_)) && held.contains_key(self.router.topic()) {
                    way = Way::Wait(None);
                }
            }
            match &way {
                Way::Go(_) if tuple.timestamp().is_some_and(|time| time < 0) => {
                    self.reporter.verdict(id, Verdict::Reject("its `timestamp` is negative".into()));
                }
                &Way::Go(destination) => {
                    if self.planned.is_empty() && delivery.range.len() > delivery.routed.all().len() / 2 {
                        delivery.routed.all().warm();
                    }
                    let partition = address.partition.map(|partition| partition as i32);
                    let lane = producer.lane(destination, key_of(&tuple, verbatim, &mut self.key), partition);
                    self.planned.push(Planned { id, destination, partition, lane });
                }
                Way::Fail(verdict) => self.reporter.verdict(id, verdict.clone()),
                Way::Wait(_) => match held.get_mut(self.router.topic()) {
                    Some(queue) if !is_new => queue.extend_newest(),
                    Some(queue) => queue.push(delivery.part(id..id + 1)),
                    None => held.entry(self.router.topic().into()).or_default().push(delivery.part(id..id + 1)),
                },
            }
        }
    }
}

/// The record's key. `buffer` holds what has to be written out as text.
fn key_of<'a>(tuple: &Tuple<'a>, verbatim: bool, buffer: &'a mut Vec<u8>) -> Option<&'a [u8]> {
    let own = if verbatim { None } else { tuple.key() };
    own.map_or_else(|| tuple.record().key, |own| json::bytes_of(own, buffer))
}

/// The record's value: the field of that name if there is no other but the key, and else all of them as an object.
fn value_of<'a>(tuple: &Tuple<'a>, verbatim: bool, buffer: &'a mut Vec<u8>) -> Option<&'a [u8]> {
    if verbatim {
        return tuple.record().value;
    }
    let (stream, fields) = (tuple.stream(), tuple.stream().fields());
    match tuple.value() {
        Some(only) if fields.len() == 1 + usize::from(stream.key_index().is_some()) => json::bytes_of(only, buffer),
        _ => {
            buffer.clear();
            let named = fields.iter().map(|name| &**name).zip(tuple.values());
            json::write_object(named.filter(|(name, _)| *name != "key"), buffer);
            Some(buffer)
        }
    }
}
