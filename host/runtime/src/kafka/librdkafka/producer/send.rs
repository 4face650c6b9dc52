//! Hands a batch to librdkafka, a record at a time.

use std::sync::Arc;
use std::time::Instant;

use super::KafkaProducer;
use super::limits::TopicLimits;
use super::refusal::foreseen_rejection;
use super::verdicts::Ticket;
use crate::kafka::librdkafka::ffi::Delivered;
use crate::kafka::produce::{Contents, Envelope, Flaw, Outgoing, Scratch};

/// A record that the producer has turned down as it was sent. Its verdict is given at the next poll.
pub(super) enum TurnedDown {
    /// By librdkafka, with the number of its topic.
    ByClient(usize, Delivered),
    /// By its topic's limits.
    ByLimits { sink: usize, envelope: Envelope, flaw: Flaw },
}

impl KafkaProducer {
    pub(super) fn send_batch(&mut self, sink: usize, envelopes: &[Envelope], contents: &dyn Contents) {
        contents.warm(envelopes.len());
        let mut sorted = std::mem::take(&mut self.sorted);
        let scratch = &mut Scratch::default();
        sorted.extend(envelopes.iter().map(|&it| (self.likely_partition(it, contents, scratch), it)));
        // librdkafka walks each partition's list of records five times, which is far quicker if they lie side by side.
        sorted.sort_by_key(|&(partition, envelope)| (envelope.topic, partition));
        for of_topic in sorted.chunk_by(|(_, one), (_, other)| one.topic == other.topic) {
            let name = &self.topics.all[of_topic[0].1.topic.0].name;
            let limits = self.topic_cache.limits(name).map(|limits| (limits, millis_now()));
            for &(_, envelope) in of_topic {
                match limits.and_then(|(limits, now)| flaw_of(limits, contents, envelope.id, scratch, now)) {
                    Some(flaw) => self.turned_down.push(TurnedDown::ByLimits { sink, envelope, flaw }),
                    None => contents.read(envelope.id, scratch, &mut |record| self.send_record(sink, envelope, record)),
                }
            }
        }
        sorted.clear();
        self.sorted = sorted;
        if !self.turned_down.is_empty() {
            (self.clients.waker)();
        }
    }

    pub(super) fn foresee(&mut self, topic: &str, record: Outgoing<'_, '_>) -> Option<Arc<str>> {
        let flaw = self.topic_cache.limits(topic)?.flaw(record, millis_now())?;
        self.topic_cache.note_refusal(topic, Instant::now());
        Some(foreseen_rejection(topic, flaw))
    }

    /// A number that is equal for the records of a topic that will share a partition.
    fn likely_partition(&self, envelope: Envelope, contents: &dyn Contents, scratch: &mut Scratch) -> i32 {
        let topic = &self.topics.all[envelope.topic.0];
        let by_key = || Some(topic.handle.as_ref()?.murmur2(contents.key(envelope.id, scratch)?, topic.partitions));
        if self.hashes_like_java { envelope.partition.or_else(by_key).unwrap_or(0) } else { 0 }
    }

    fn send_record(&mut self, sink: usize, envelope: Envelope, record: Outgoing<'_, '_>) {
        let topic = &mut self.topics.all[envelope.topic.0];
        let ticket = Ticket { sink, generation: topic.backlog.generation(), id: envelope.id }.pack();
        let has_key = record.key.is_some();
        let code = topic.handle.as_ref().expect("the topic was just found").produce(record, envelope.partition, ticket);
        topic.backlog.add(sink);
        self.outstanding += 1;
        if code != 0 {
            let delivered = Delivered { ticket, code, has_key, ..Delivered::default() };
            self.turned_down.push(TurnedDown::ByClient(envelope.topic.0, delivered));
        }
    }
}

fn flaw_of(limits: TopicLimits, contents: &dyn Contents, id: u64, scratch: &mut Scratch, now: i64) -> Option<Flaw> {
    let mut flaw = None;
    contents.read(id, scratch, &mut |record| flaw = limits.flaw(record, now));
    flaw
}

fn millis_now() -> i64 {
    jiff::Timestamp::now().as_millisecond()
}
