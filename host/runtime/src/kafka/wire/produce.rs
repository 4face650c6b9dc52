//! The [`Produce`] port, on the direct path.

use std::ops::Range;
use std::sync::Arc;
use std::time::Instant;

use rdkafka::error::RDKafkaErrorCode;
use spouthost_core::Verdict;
use spouthost_wire::produce::{self as wire, ProduceSettings, Producer, Refusal, Report};

use super::properties::Reader;
use crate::config::{Properties, Scope, Transport};
use crate::inspection::Load;
use crate::kafka::librdkafka::producer::refusal::{self, foreseen_rejection, refused};
use crate::kafka::librdkafka::producer::topic_cache::TopicCache;
use crate::kafka::librdkafka::producer::{KafkaProducer, Mode};
use crate::kafka::produce::{Contents, Create, Envelope, Flaw, Found, Outcome, Produce};
use crate::kafka::transport::Lack;
use crate::kafka::{ClientSetup, Statistics, TopicCreation};

/// It hands over to librdkafka if it meets a broker that is too old, once every record has had its verdict.
pub(in crate::kafka) enum DirectProducer {
    Direct(Box<Direct>),
    HandedOver(Box<KafkaProducer>),
}

pub(in crate::kafka) struct Direct {
    producer: Producer,
    topic_cache: TopicCache,
    has_statistics: bool,
    /// These are what librdkafka's producer would be made from.
    properties: Properties,
    mode: Mode,
    creation: TopicCreation,
    setup: ClientSetup,
}

impl DirectProducer {
    pub(in crate::kafka) fn new(
        properties: &Properties,
        mode: Mode,
        creation: &TopicCreation,
        setup: &ClientSetup,
    ) -> Result<Self, Lack> {
        let mut reader = Reader::new(properties, Scope::Producer);
        let (may_repeat, may_retire) = (mode == Mode::Idempotent, setup.transport == Transport::Auto);
        let settings = ProduceSettings { may_repeat, may_retire, ..reader.produce_settings()? };
        Ok(Self::Direct(Box::new(Direct {
            has_statistics: reader.wants_statistics()?,
            producer: Producer::new(super::client(reader, setup)?, settings),
            topic_cache: TopicCache::new(properties, creation.clone(), setup.waker.clone()),
            properties: properties.clone(),
            mode,
            creation: creation.clone(),
            setup: setup.clone(),
        })))
    }

    fn port(&self) -> &dyn Produce {
        match self {
            Self::Direct(direct) => &**direct,
            Self::HandedOver(successor) => &**successor,
        }
    }

    fn port_mut(&mut self) -> &mut dyn Produce {
        match self {
            Self::Direct(direct) => &mut **direct,
            Self::HandedOver(successor) => &mut **successor,
        }
    }
}

impl Produce for DirectProducer {
    fn poll(&mut self, now: Instant, receive: &mut dyn FnMut(usize, Range<u64>, &Outcome)) -> anyhow::Result<()> {
        self.port_mut().poll(now, receive)?;
        if let Self::Direct(direct) = self
            && let Some(why) = direct.producer.retirement()
        {
            let Direct { properties, mode, creation, setup, .. } = &**direct;
            setup.fall_back("produce", &Lack(why.into()))?;
            let successor = KafkaProducer::new(properties, mode.clone(), creation.clone(), setup.waker.clone())?;
            *self = Self::HandedOver(Box::new(successor));
        }
        Ok(())
    }

    fn find(&mut self, topic: &str, partition: Option<i32>, create: Option<Create<'_>>) -> Found {
        self.port_mut().find(topic, partition, create)
    }

    fn send(&mut self, sink: usize, envelopes: Vec<Envelope>, contents: Arc<dyn Contents>) {
        self.port_mut().send(sink, envelopes, contents);
    }

    fn deadline(&self) -> Option<Instant> {
        self.port().deadline()
    }

    fn cancel(&mut self, sink: usize) {
        self.port_mut().cancel(sink);
    }

    fn is_draining(&self) -> bool {
        self.port().is_draining()
    }

    fn is_congested(&self) -> bool {
        self.port().is_congested()
    }

    fn stall(&self, sink: usize) -> Option<Arc<str>> {
        self.port().stall(sink)
    }

    fn copies_records(&self) -> bool {
        self.port().copies_records()
    }

    fn statistics(&self) -> Option<Statistics> {
        self.port().statistics()
    }
}

impl Produce for Direct {
    fn find(&mut self, topic: &str, partition: Option<i32>, create: Option<Create<'_>>) -> Found {
        match self.topic_cache.find(topic, partition, create) {
            Ok(_) if self.is_draining() => Found::Pending(None),
            Ok(partitions) => Found::Ready(self.producer.open(topic, partitions)),
            Err(found) => found,
        }
    }

    fn send(&mut self, sink: usize, envelopes: Vec<Envelope>, contents: Arc<dyn Contents>) {
        self.producer.send(sink, envelopes, contents);
    }

    fn poll(&mut self, now: Instant, receive: &mut dyn FnMut(usize, Range<u64>, &Outcome)) -> anyhow::Result<()> {
        self.topic_cache.update(now);
        self.producer.poll(|report| match report {
            Report::Written(sink, ids) => receive(sink, ids, &Verdict::Ack.into()),
            Report::Unwritten(sink, ids, topic, unwritten) => receive(sink, ids, &outcome(topic, unwritten)),
            Report::Changed(topic) => self.topic_cache.doubt(topic),
            Report::Forbidden(topic) => self.topic_cache.refuse(topic, refusal::forbidden(topic), now),
        });
        super::ensure_no_panic(self.producer.client())
    }

    fn deadline(&self) -> Option<Instant> {
        None
    }

    fn cancel(&mut self, sink: usize) {
        self.producer.cancel(sink);
    }

    fn is_draining(&self) -> bool {
        self.producer.is_draining()
    }

    fn is_congested(&self) -> bool {
        self.producer.is_congested()
    }

    fn stall(&self, sink: usize) -> Option<Arc<str>> {
        self.producer.stall(sink).cloned()
    }

    fn copies_records(&self) -> bool {
        false
    }

    fn statistics(&self) -> Option<Statistics> {
        // It holds no bytes of its own: the records are among those in flight.
        let queued = Load { records: self.producer.outstanding(), bytes: 0 };
        self.has_statistics.then(|| super::statistics(self.producer.client(), queued))
    }
}

fn outcome(topic: &str, outcome: wire::Outcome) -> Outcome {
    match outcome {
        wire::Outcome::Written => Verdict::Ack.into(),
        wire::Outcome::Withdrawn => Verdict::Withdrawn.into(),
        wire::Outcome::Refused(refusal) => rejection(topic, refusal),
        wire::Outcome::Failed { may_be_written } => {
            let reason = format!("topic {topic}: a batch could not be confirmed in its place").into();
            Verdict::Unavailable { reason, may_have_arrived: may_be_written, retry_after: None }.into()
        }
    }
}

/// The reasons are those that librdkafka's producer gives.
fn rejection(topic: &str, refusal: Refusal) -> Outcome {
    let (flaw, reason) = match refusal {
        Refusal::OverTopicLimit => (Flaw::Size, foreseen_rejection(topic, Flaw::Size)),
        Refusal::OverSegment => {
            (Flaw::Size, refused(topic, RDKafkaErrorCode::MessageBatchTooLarge, refusal::OVER_SEGMENT))
        }
        Refusal::OverOwnLimit => (Flaw::Size, refusal::OVER_OWN_LIMIT.into()),
        Refusal::Timestamp => (Flaw::Timestamp, foreseen_rejection(topic, Flaw::Timestamp)),
        Refusal::NoKey => (Flaw::Other, foreseen_rejection(topic, Flaw::Other)),
        Refusal::Other(error) => (Flaw::Other, refused(topic, error, refusal::UNEXPLAINED)),
        // The cause is only likely, so the record keeps its other attempts.
        Refusal::ClosesConnection => {
            return Outcome {
                verdict: Verdict::Fail(wire::too_large("one large record").into()),
                flaw: Some(Flaw::Size),
            };
        }
    };
    Outcome { verdict: Verdict::Reject(reason), flaw: Some(flaw) }
}
