//! From delivery reports to verdicts, and what a failure teaches the producer.

use std::ops::Range;
use std::sync::Arc;
use std::time::Instant;

use rdkafka::error::RDKafkaErrorCode;
use rdkafka::producer::Producer as _;
use spouthost_core::Verdict;

use super::refusal::{CodeScope, Culprits, forbidden, foreseen_rejection, rejection};
use super::send::TurnedDown;
use super::{ClientPhase, KafkaProducer, Mode};
use crate::kafka::librdkafka::ffi::{Delivered, Shipment, known};
use crate::kafka::produce::{Flaw, Outcome};

const ID_BITS: u32 = 53;

/// About what a record takes in a batch beside its own bytes, and the most that a batch of one takes beside them.
const RECORD_OVERHEAD: usize = 8;
const BATCH_OVERHEAD: usize = 256;

/// What travels through librdkafka with a record, as one number.
pub(super) struct Ticket {
    pub(super) sink: usize,
    /// The generation of its topic's backlog that counts it.
    pub(super) generation: usize,
    pub(super) id: u64,
}

impl Ticket {
    pub(super) fn pack(self) -> u64 {
        ((self.sink << 1 | self.generation) as u64) << ID_BITS | self.id
    }

    fn unpack(ticket: u64) -> Self {
        let above = (ticket >> ID_BITS) as usize;
        Self { sink: above >> 1, generation: above & 1, id: ticket & ((1 << ID_BITS) - 1) }
    }
}

/// What goes for all the records of a shipment that failed.
struct BatchFailure {
    culprits: Culprits,
    /// Whether they will travel in smaller batches if they are sent again.
    will_be_split: bool,
    /// Whether the client has let go of records because of a refusal or a request, neither of which is an outage.
    is_routine: bool,
    /// What to say if it is an outage.
    reason: Arc<str>,
}

impl KafkaProducer {
    pub(super) fn judge_turned_down(
        &mut self,
        record: TurnedDown,
        now: Instant,
        receive: &mut dyn FnMut(usize, Range<u64>, &Outcome),
    ) {
        match record {
            TurnedDown::ByClient(topic, record) => {
                let topic = self.topics.all[topic].name.to_string();
                self.judge(
                    &Shipment { topic, partition: -1, end: 0, code: record.code, records: vec![record] },
                    now,
                    receive,
                );
            }
            TurnedDown::ByLimits { sink, envelope, flaw } => {
                let topic = &self.topics.all[envelope.topic.0].name;
                self.topic_cache.note_refusal(topic, now);
                let outcome = Outcome { verdict: Verdict::Reject(foreseen_rejection(topic, flaw)), flaw: Some(flaw) };
                receive(sink, envelope.id..envelope.id + 1, &outcome);
            }
        }
    }

    pub(super) fn judge(
        &mut self,
        shipment: &Shipment,
        now: Instant,
        receive: &mut dyn FnMut(usize, Range<u64>, &Outcome),
    ) {
        let Some(topic) = self.topics.number(&shipment.topic) else { return };
        self.outstanding -= shipment.records.len();
        let failure = (shipment.code != 0).then(|| self.learn_from_failure(shipment, topic, now));
        if failure.is_none() {
            self.learn_from_success(shipment, topic);
        }
        for together in shipment.records.chunk_by(Delivered::is_followed_by) {
            let Ticket { sink, generation, id } = Ticket::unpack(together[0].ticket);
            self.topics.all[topic].backlog.remove(generation, together.len(), failure.is_none());
            let outcome = match &failure {
                None => Verdict::Ack.into(),
                Some(failure) => self.outcome(shipment, topic, &together[0], failure),
            };
            receive(sink, id..id + together.len() as u64, &outcome);
        }
    }

    fn learn_from_success(&mut self, shipment: &Shipment, topic: usize) {
        let bytes = shipment.records.iter().map(|record| record.bytes).sum();
        self.stalls.largest_written = self.stalls.largest_written.max(bytes);
        if shipment.partition >= self.topics.all[topic].partitions {
            self.topic_cache.doubt(&shipment.topic);
        }
    }

    fn learn_from_failure(&mut self, shipment: &Shipment, topic: usize, now: Instant) -> BatchFailure {
        let name = &shipment.topic;
        let code = known(shipment.code);
        let blame = CodeScope::of(shipment.code);
        let will_be_split = blame == CodeScope::Record(Flaw::Size) && self.shrink_batches(shipment, now);
        match code {
            RDKafkaErrorCode::TopicAuthorizationFailed => self.topic_cache.refuse(name, forbidden(name), now),
            RDKafkaErrorCode::InvalidTopic => {
                self.topic_cache.refuse(name, format!("topic {name}: {code}").into(), now)
            }
            _ if blame == CodeScope::Topic => self.topic_cache.doubt(name),
            _ if matches!(blame, CodeScope::Record(_)) => self.topic_cache.note_refusal(name, now),
            _ => {}
        }
        // librdkafka would ask for a topic that it has lost every second, and any refusal ends a transaction.
        if will_be_split
            || blame == CodeScope::Topic
            || matches!(blame, CodeScope::Record(_)) && self.is_transactional()
        {
            self.advance(ClientPhase::Outdated);
        }
        let fatal = self.live.client.client().fatal_error();
        let fatal = fatal.filter(|(code, _)| *code != RDKafkaErrorCode::GaplessGuarantee);
        let is_routine = fatal.is_none() && (!self.is_transactional() || self.live.phase > ClientPhase::Working);
        let reason = match (fatal, self.topics.all[topic].backlog.stall()) {
            (Some((_, reason)), _) => {
                format!("the producer has failed: {}", self.clients.client_log.advise(&reason)).into()
            }
            (None, Some(stall)) => stall.clone(),
            (None, None) => format!("topic {name}: {code}").into(),
        };
        BatchFailure { culprits: Culprits::among(&shipment.records), will_be_split, is_routine, reason }
    }

    fn shrink_batches(&mut self, shipment: &Shipment, now: Instant) -> bool {
        let bytes = shipment.records.iter().map(|record| record.bytes + RECORD_OVERHEAD).sum();
        let shrinks = shipment.records.len() > 1 && self.batch_size.refused(bytes, now);
        if shrinks && self.live.phase == ClientPhase::Working {
            tracing::info!(
                "topic {} refused a batch of about {bytes} bytes, so smaller ones are sent for a while: see its \
                 `max.message.bytes`, and the producer's `batch.size`",
                shipment.topic
            );
        }
        shrinks
    }

    /// Kafka refuses whole batches. A record is known to be at fault only if it was alone, or the broker named it.
    fn outcome(&self, shipment: &Shipment, topic: usize, record: &Delivered, failure: &BatchFailure) -> Outcome {
        let &Delivered { bytes, may_have_arrived, .. } = record;
        let oversized = self.stalls.oversized.as_ref();
        let oversized = oversized.filter(|it| it.topic == topic && (it.is_alone || it.bytes <= bytes + BATCH_OVERHEAD));
        // An idempotent client goes on after a refusal, so later records overtake this one, and the core must know.
        let may_simply_return = !may_have_arrived && self.mode != Mode::Idempotent;
        let verdict = match (failure.culprits.blame(record), oversized) {
            (CodeScope::Record(_), _) if failure.culprits != Culprits::Unknown => {
                return rejection(shipment, record);
            }
            (CodeScope::Client, Some(oversized)) if oversized.is_alone => {
                return Outcome { verdict: Verdict::Fail(oversized.reason.as_str().into()), flaw: Some(Flaw::Size) };
            }
            (CodeScope::Client, Some(_)) => Verdict::Suspect { may_have_arrived },
            (CodeScope::Neighbour, _) if may_simply_return => Verdict::Withdrawn,
            (CodeScope::Record(_), _) if failure.will_be_split && may_simply_return => Verdict::Withdrawn,
            (CodeScope::Topic, _) if !may_have_arrived => Verdict::Withdrawn,
            (CodeScope::Client, _) if failure.is_routine && !may_have_arrived => Verdict::Withdrawn,
            (CodeScope::Record(_) | CodeScope::Neighbour, _) => Verdict::Suspect { may_have_arrived },
            _ => Verdict::Unavailable { reason: failure.reason.clone(), may_have_arrived, retry_after: None },
        };
        verdict.into()
    }
}
