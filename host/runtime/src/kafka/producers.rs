//! Makes a pipeline's producers, on its transport and in the mode that its guarantee needs.

use std::sync::Arc;

use parking_lot::Mutex;

use super::librdkafka::producer::{KafkaProducer, Mode};
use super::wire::DirectProducer;
use super::{ClientSetup, TopicCreation};
use crate::Guarantee;
use crate::config::{Pipeline, Properties};
use crate::kafka::produce::SharedProducer;

pub(crate) struct ProducerFactory<'a> {
    pipeline: &'a Pipeline,
    /// Starts each transactional id, unless the properties name another prefix.
    identity: &'a str,
    creation: TopicCreation,
    setup: ClientSetup,
    /// The one producer on the source's cluster. Under exactly-once, it is the transactional one.
    home: Option<SharedProducer>,
    transactional: Option<Arc<Mutex<KafkaProducer>>>,
}

impl<'a> ProducerFactory<'a> {
    pub(crate) fn new(pipeline: &'a Pipeline, identity: &'a str, creation: TopicCreation, setup: ClientSetup) -> Self {
        Self { pipeline, identity, creation, setup, home: None, transactional: None }
    }

    /// A producer on the cluster with these properties, or else the one on the source's cluster.
    pub(crate) fn producer(&mut self, cluster: Option<&Properties>) -> anyhow::Result<SharedProducer> {
        match (cluster, &self.home) {
            (Some(properties), _) => self.make(properties),
            (None, Some(home)) => Ok(home.clone()),
            (None, None) if self.pipeline.settings.guarantee == Guarantee::ExactlyOnce => Ok(self.transactional()?),
            (None, None) => Ok(self.home.insert(self.make(&self.pipeline.kafka)?).clone()),
        }
    }

    /// The producer that transactions run on, which is always librdkafka's.
    pub(crate) fn transactional(&mut self) -> anyhow::Result<Arc<Mutex<KafkaProducer>>> {
        if let Some(producer) = &self.transactional {
            return Ok(producer.clone());
        }
        // The group fences a member that was replaced, so each process can have an id of its own.
        let prefix = self.pipeline.kafka.get("transactional.id").unwrap_or(self.identity);
        let mode = Mode::Transactional(format!("{prefix}-{:032x}", random_id()));
        Ok(self.transactional.insert(self.on_librdkafka(&self.pipeline.kafka, mode)?).clone())
    }

    /// A producer that takes no part in transactions.
    fn make(&self, properties: &Properties) -> anyhow::Result<SharedProducer> {
        let is_at_most_once = self.pipeline.settings.guarantee == Guarantee::AtMostOnce;
        let mode = if is_at_most_once { Mode::NeverRepeating } else { Mode::Idempotent };
        let mut properties = properties.clone();
        for name in ["transactional.id", "transaction.timeout.ms"] {
            properties.remove(name);
        }
        let direct = || DirectProducer::new(&properties, mode.clone(), &self.creation, &self.setup);
        Ok(match self.setup.choose("produce", direct)? {
            Some(direct) => Arc::new(Mutex::new(direct)),
            None => self.on_librdkafka(&properties, mode)?,
        })
    }

    fn on_librdkafka(&self, properties: &Properties, mode: Mode) -> anyhow::Result<Arc<Mutex<KafkaProducer>>> {
        let (creation, waker) = (self.creation.clone(), self.setup.waker.clone());
        Ok(Arc::new(Mutex::new(KafkaProducer::new(properties, mode, creation, waker)?)))
    }
}

/// A number from the system's randomness, which seeds each `RandomState`.
fn random_id() -> u128 {
    use std::hash::{BuildHasher, RandomState};
    let half = || u128::from(RandomState::new().hash_one(std::process::id()));
    half() << 64 | half()
}
