//! Tuples as Kafka records.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;

use spouthost_core::{SinkPolicy, Verdict};

use super::outage::Outage;
use super::{Delivery, Report, Reporter, Sink, json};
use crate::batch::Tuple;
use crate::config::{self, Partitioning};
use crate::is_legal_topic;
use crate::produce::{self, Destination, Found, Outgoing, Producer, lock};
use crate::tenant::Tenant;

pub(crate) struct KafkaSink {
    producer: produce::Shared,
    /// What waits for its topic, in order.
    waiting: VecDeque<Delivery>,
    writer: Writer,
}

struct Writer {
    config: config::KafkaSink,
    tenant: Option<Arc<Tenant>>,
    reporter: Reporter,
    outage: Outage,
    topic: String,
    planned: Vec<Planned>,
    key: Vec<u8>,
    value: Vec<u8>,
}

/// What decides a tuple's topic and partition, besides the topic that it came from.
#[derive(Clone, Copy, PartialEq)]
struct Address<'a> {
    stream: &'a str,
    route: Option<&'a str>,
    partition: Option<i64>,
}

/// A tuple that is about to be sent.
#[derive(Clone, Copy)]
struct Planned {
    id: u64,
    destination: Destination,
    partition: Option<i32>,
    lane: i32,
}

/// Why a tuple is not sent now.
enum Obstacle {
    Wait(Option<Arc<str>>),
    Verdict(Verdict),
}

impl KafkaSink {
    pub(crate) fn new(
        config: &config::KafkaSink,
        name: &str,
        tenant: Option<Arc<Tenant>>,
        producer: produce::Shared,
        reporter: Reporter,
    ) -> Self {
        let (config, outage) = (config.clone(), Outage::new(name));
        let writer = Writer {
            config,
            tenant,
            reporter,
            outage,
            topic: String::new(),
            planned: Vec::new(),
            key: Vec::new(),
            value: Vec::new(),
        };
        Self { producer, waiting: VecDeque::new(), writer }
    }
}

impl Sink for KafkaSink {
    fn policy(&self) -> SinkPolicy {
        SinkPolicy::Bulk
    }

    fn room(&mut self) -> usize {
        let config = &self.writer.config;
        if let Some(reason) = config.topic.fixed().and_then(|topic| self.writer.tenant.as_ref()?.forbids_writing(topic))
        {
            self.writer.outage.note(&reason);
            return 0;
        }
        // Asking before there is a tuple finds a mistake early, and keeps at-most-once from committing for nothing.
        let fixed = config.topic.fixed().filter(|_| !config.create);
        let found =
            fixed.is_none_or(|topic| self.writer.outage.check(lock(&self.producer).find(topic, None, None)).is_some());
        if found && self.waiting.is_empty() { usize::MAX } else { 0 }
    }

    fn obstacle(&self) -> Option<Arc<str>> {
        self.writer.outage.reason()
    }

    fn send(&mut self, delivery: Delivery) {
        self.waiting.push_back(delivery);
    }

    fn cancel(&mut self, ids: Range<u64>) {
        self.waiting.retain(|delivery| {
            let cancelled = ids.contains(&delivery.first_id);
            if cancelled {
                self.writer.reporter.report(Report::Verdict(delivery.ids(), Verdict::Withdrawn));
            }
            !cancelled
        });
    }

    fn flush(&mut self) {
        while let Some(delivery) = self.waiting.front_mut() {
            let done = self.writer.write(&mut *lock(&self.producer), delivery);
            delivery.range.start += done;
            delivery.first_id += done as u64;
            if !delivery.range.is_empty() {
                return;
            }
            self.waiting.pop_front();
        }
    }
}

impl Writer {
    /// Sends or fails tuples until one has to wait, and returns how many that was.
    fn write(&mut self, producer: &mut dyn Producer, delivery: &Delivery) -> usize {
        let done = self.plan(producer, delivery);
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
        done
    }

    /// Finds where tuples go, or fails them, until one has to wait. Returns how many that was.
    fn plan(&mut self, producer: &mut dyn Producer, delivery: &Delivery) -> usize {
        let verbatim = delivery.routed.all().is_verbatim();
        let mut last = None;
        for (done, (id, tuple)) in delivery.tuples().enumerate() {
            let by_source = (self.config.partition == Partitioning::Source).then_some(tuple.record().partition.into());
            let address = Address {
                stream: tuple.stream().name(),
                route: tuple.route(),
                partition: tuple.partition().or(by_source),
            };
            let found = match last {
                Some((known, destination)) if known == address => Ok(destination),
                _ => self.find(producer, &tuple, address),
            };
            match found {
                Ok(_) if tuple.timestamp().is_some_and(|time| time < 0) => {
                    self.reporter.verdict(id, Verdict::Reject("its `timestamp` is negative".into()));
                }
                Ok(destination) => {
                    // Not before a tuple can go, as a delivery that waits comes back at every turn.
                    if last.is_none() && delivery.range.len() > delivery.routed.all().len() / 2 {
                        delivery.routed.all().warm();
                    }
                    last = Some((address, destination));
                    let partition = address.partition.map(|partition| partition as i32);
                    let lane = producer.lane(destination, key_of(&tuple, verbatim, &mut self.key), partition);
                    self.planned.push(Planned { id, destination, partition, lane });
                }
                Err(Obstacle::Verdict(verdict)) => self.reporter.verdict(id, verdict),
                Err(Obstacle::Wait(reason)) => {
                    reason.inspect(|reason| self.outage.note(reason));
                    return done;
                }
            }
        }
        delivery.range.len()
    }

    fn find(
        &mut self,
        producer: &mut dyn Producer,
        tuple: &Tuple<'_>,
        address: Address<'_>,
    ) -> Result<Destination, Obstacle> {
        let reject = |reason: &str| Obstacle::Verdict(Verdict::Reject(reason.into()));
        let (template, source) = (&self.config.topic, tuple.record().topic);
        if template.uses_route() && address.route.is_none() {
            return Err(reject("the topic needs a `route` attribute, and the tuple has none"));
        }
        template.render(&mut self.topic, source, address.stream, address.route.unwrap_or_default());
        if !is_legal_topic(&self.topic) {
            // The name may be made from the payload, so it is not shown.
            return Err(reject(
                "its topic's name is illegal: one has 1 to 249 letters, digits, dots, dashes and underscores",
            ));
        }
        if self.topic == source && self.config.kafka.is_none() {
            return Err(reject("its topic is the one that it came from, so it would go round for ever"));
        }
        if self.tenant.as_ref().is_some_and(|tenant| !tenant.may_write(&self.topic)) {
            // A fixed topic was allowed at the start, so the rules have changed, which is no record's fault.
            return Err(match template.fixed() {
                Some(_) => Obstacle::Wait(None),
                None => reject("the tenant may not write its topic: see `write` in the host file"),
            });
        }
        let partition = address.partition.map(|partition| i32::try_from(partition).ok().filter(|number| *number >= 0));
        let partition =
            partition.map(|number| number.ok_or_else(|| reject("its `partition` is not a partition's number")));
        let (partition, like) = (partition.transpose()?, self.config.create.then_some(source));
        match producer.find(&self.topic, partition, like) {
            Found::Ready(destination) => {
                self.outage.end();
                Ok(destination)
            }
            Found::Pending => Err(Obstacle::Wait(None)),
            Found::Unavailable(reason) => Err(Obstacle::Wait(Some(reason))),
            Found::Missing(reason) => {
                // What the record chose is its own failure. What the pipeline file chose is a wrong set-up.
                let topic_exists = matches!(producer.find(&self.topic, None, like), Found::Ready(_));
                let own = if topic_exists { tuple.partition().is_some() } else { template.uses_route() };
                Err(if own { Obstacle::Verdict(Verdict::Fail(reason)) } else { Obstacle::Wait(Some(reason)) })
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
