//! Makes a pipeline's producers, in the mode that its guarantee needs.

use std::sync::Arc;

use parking_lot::Mutex;

use super::resolver::SourcePartitions;
use super::{KafkaProducer, Mode};
use crate::Guarantee;
use crate::config::{Pipeline, Properties};
use crate::kafka::librdkafka::ffi::Waker;
use crate::kafka::produce::SharedProducer;

pub(crate) struct ProducerFactory<'a> {
    pipeline: &'a Pipeline,
    /// Starts each transactional id, unless the properties name another prefix.
    identity: &'a str,
    source_partitions: SourcePartitions,
    waker: Waker,
    home: Option<Arc<Mutex<KafkaProducer>>>,
}

impl<'a> ProducerFactory<'a> {
    pub(crate) fn new(
        pipeline: &'a Pipeline,
        identity: &'a str,
        source_partitions: SourcePartitions,
        waker: Waker,
    ) -> Self {
        Self { pipeline, identity, source_partitions, waker, home: None }
    }

    /// A producer on the cluster with these properties, or else the one on the source's cluster.
    pub(crate) fn producer(&mut self, cluster: Option<&Properties>) -> anyhow::Result<SharedProducer> {
        Ok(match cluster {
            Some(properties) => self.make(properties)?,
            None => self.home()?,
        })
    }

    /// The one producer on the source's cluster, which is the one that transactions run on.
    pub(crate) fn home(&mut self) -> anyhow::Result<Arc<Mutex<KafkaProducer>>> {
        if let Some(home) = &self.home {
            return Ok(home.clone());
        }
        let home = self.make(&self.pipeline.kafka)?;
        self.home = Some(home.clone());
        Ok(home)
    }

    fn make(&self, properties: &Properties) -> anyhow::Result<Arc<Mutex<KafkaProducer>>> {
        let mode = match self.pipeline.settings.guarantee {
            Guarantee::AtMostOnce => Mode::NeverRepeating,
            Guarantee::AtLeastOnce => Mode::Idempotent,
            Guarantee::ExactlyOnce => {
                // The group fences a member that was replaced, so each process can have an id of its own.
                let prefix = properties.get("transactional.id").unwrap_or(self.identity);
                Mode::Transactional(format!("{prefix}-{:032x}", random_id()))
            }
        };
        let producer = KafkaProducer::new(properties, mode, self.source_partitions.clone(), self.waker.clone())?;
        Ok(Arc::new(Mutex::new(producer)))
    }
}

/// A number from the system's randomness, which seeds each `RandomState`.
fn random_id() -> u128 {
    use std::hash::{BuildHasher, RandomState};
    let half = || u128::from(RandomState::new().hash_one(std::process::id()));
    half() << 64 | half()
}
