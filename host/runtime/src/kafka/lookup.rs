//! Questions that block, asked from other threads over the consumer's own connections.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use rdkafka::Offset;
use rdkafka::consumer::{BaseConsumer, Consumer as _};

use super::consumer::{Consumer, Context, partition_list};
use super::ffi;
use crate::{Offsets, TopicPartition};

const TIMEOUT: Duration = Duration::from_secs(5);

#[derive(Clone)]
pub(crate) struct Lookup(Arc<BaseConsumer<Context>>);

impl Consumer {
    pub(crate) fn lookup(&self) -> Lookup {
        Lookup(self.client.clone())
    }
}

impl Lookup {
    /// The group's commits for those of `partitions` that have one. It waits for offsets in open transactions.
    pub(crate) fn committed(&self, partitions: &[TopicPartition]) -> anyhow::Result<Offsets> {
        let explain = |error| self.0.context().watch.explain(error);
        let found = self.0.committed_offsets(partition_list(partitions), TIMEOUT).map_err(explain)?;
        let mut offsets = Offsets::new();
        for element in found.elements() {
            element.error()?;
            if let Offset::Offset(offset) = element.offset() {
                offsets.insert(TopicPartition::new(element.topic(), element.partition()), offset);
            }
        }
        Ok(offsets)
    }

    /// The id of each of `topics` that the cluster tells in time.
    pub(crate) fn topic_ids(&self, topics: &[&str]) -> BTreeMap<String, u128> {
        // By default the question waits for the controller. Any broker that answers knows as much.
        let metadata = topics.first().and_then(|topic| self.0.fetch_metadata(Some(topic), TIMEOUT).ok());
        let broker = metadata.and_then(|it| {
            Some(it.orig_broker_id()).filter(|id| *id >= 0).or(it.brokers().first().map(|first| first.id()))
        });
        broker.map_or_else(BTreeMap::new, |broker| ffi::topic_ids(self.0.clone(), topics, broker, TIMEOUT))
    }

    /// Makes the consumer learn of new topics and partitions now. By itself it looks every five minutes.
    pub(crate) fn refresh_metadata(&self) -> anyhow::Result<()> {
        self.0.fetch_metadata(None, TIMEOUT).map(drop).map_err(|error| self.0.context().watch.explain(error))
    }
}
