//! Looks topics up. A failure is always an error, and never looks like a topic that is gone.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Context;
use rdkafka::consumer::Consumer;
use rdkafka::error::{KafkaError, RDKafkaErrorCode as Code};
use rdkafka::metadata::MetadataTopic;
use spouthost_core::TopicList;

use super::client::check_names;
use super::offsets::OffsetReader;
use crate::config::{TopicFilter, is_internal_topic};
use crate::kafka::advice::Subject;
use crate::{TopicPartition, is_legal_topic};

/// With more names than this, one list of the whole cluster is cheaper than a request for each.
const MAX_SEPARATE_REQUESTS: usize = 8;

/// How long brokers may take to hear of new partitions, and how often they are asked.
const TIME_TO_APPEAR: Duration = Duration::from_secs(10);
const PAUSE: Duration = Duration::from_millis(20);

/// The cluster answered, and has no such topic.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("topic {0} does not exist; check its name, or create it")]
pub struct NoSuchTopic(pub String);

impl OffsetReader {
    /// Every topic that this user may see, but for Kafka's internal ones.
    pub fn topics(&self) -> anyhow::Result<TopicList> {
        let metadata = self
            .admin
            .request(Subject::looking_up([]), |client, timeout| client.fetch_metadata(None, timeout))
            .context("cannot list the topics")?;
        let is_listed = |topic: &&MetadataTopic| {
            is_legal_topic(topic.name()) && !is_internal_topic(topic.name()) && !is_missing(topic)
        };
        Ok(metadata.topics().iter().filter(is_listed).map(|topic| (topic.name().into(), partitions(topic))).collect())
    }

    /// How many brokers the cluster has. Naming any `topic` keeps the answer short.
    pub(crate) fn brokers(&self, topic: Option<&str>) -> anyhow::Result<usize> {
        let metadata =
            self.admin.request(Subject::looking_up(topic), |client, timeout| client.fetch_metadata(topic, timeout));
        Ok(metadata.context("cannot list the brokers")?.brokers().len())
    }

    /// The topics that `filter` matches.
    pub fn topics_matching(&self, filter: &TopicFilter) -> anyhow::Result<TopicList> {
        let mut topics = self.topics()?;
        topics.retain(|name, _| filter.matches(name));
        Ok(topics)
    }

    /// Those of `names` that exist.
    pub fn topics_named(&self, names: &[impl AsRef<str>]) -> anyhow::Result<TopicList> {
        let names: BTreeSet<&str> = names.iter().map(AsRef::as_ref).collect();
        check_names(names.iter().copied())?;
        let mut listed = if names.len() > MAX_SEPARATE_REQUESTS { self.topics()? } else { TopicList::new() };
        let mut topics = TopicList::new();
        for name in names {
            // Only a request by name tells a missing topic from a forbidden one.
            let partitions = match listed.remove(name).filter(|partitions| !partitions.is_empty()) {
                None => self.topic(name)?,
                found => found,
            };
            topics.extend(partitions.map(|partitions| (name.into(), partitions)));
        }
        Ok(topics)
    }

    /// All the partitions of `names`, in order. The error for a missing topic is a [`NoSuchTopic`].
    pub fn partitions(&self, names: &[impl AsRef<str>]) -> anyhow::Result<Vec<TopicPartition>> {
        let topics = self.topics_named(names)?;
        match names.iter().find(|name| !topics.contains_key(name.as_ref())) {
            Some(name) => Err(NoSuchTopic(name.as_ref().into()).into()),
            None => Ok(topics.into_values().flatten().collect()),
        }
    }

    /// Those of `partitions` that exist.
    pub fn existing(&self, partitions: &[TopicPartition]) -> anyhow::Result<Vec<TopicPartition>> {
        let names: Vec<&str> = partitions.iter().map(|partition| &*partition.topic).collect();
        let known: BTreeSet<_> = self.topics_named(&names)?.into_values().flatten().collect();
        Ok(partitions.iter().filter(|partition| known.contains(partition)).cloned().collect())
    }

    /// How many partitions `topic` has. With fewer than `wanted`, it first calls `extend` with that number, and gives the
    /// brokers time to hear of the new ones.
    pub(crate) fn ensure_partitions(
        &self,
        topic: &str,
        wanted: i32,
        extend: impl FnOnce(i32) -> anyhow::Result<()>,
    ) -> anyhow::Result<i32> {
        let count = || match self.describe(topic) {
            Err(error) if error.is::<NoSuchTopic>() => Ok(0),
            described => described.map(|it| it.leaders.len() as i32),
        };
        let found = count()?;
        if found >= wanted {
            return Ok(found);
        }
        extend(found)?;
        let deadline = Instant::now() + TIME_TO_APPEAR;
        loop {
            match count()? {
                found if found < wanted && Instant::now() < deadline => std::thread::sleep(PAUSE),
                found => return Ok(found),
            }
        }
    }

    fn topic(&self, name: &str) -> anyhow::Result<Option<Vec<TopicPartition>>> {
        let found = self.admin.request(Subject::looking_up([name]), |client, timeout| {
            let metadata = client.fetch_metadata(Some(name), timeout)?;
            match metadata.topics().iter().find(|topic| topic.name() == name) {
                Some(topic) if is_missing(topic) => Ok(None),
                Some(topic) if !topic.partitions().is_empty() => Ok(Some(partitions(topic))),
                other => {
                    let code = other.and_then(MetadataTopic::error).map_or(Code::LeaderNotAvailable, Code::from);
                    Err(KafkaError::MetadataFetch(code))
                }
            }
        });
        found.with_context(|| format!("cannot look up topic {name}"))
    }
}

fn is_missing(topic: &MetadataTopic) -> bool {
    matches!(topic.error().map(Code::from), Some(Code::UnknownTopicOrPartition | Code::UnknownTopic))
}

fn partitions(topic: &MetadataTopic) -> Vec<TopicPartition> {
    let name: Arc<str> = topic.name().into();
    let mut partitions: Vec<_> =
        topic.partitions().iter().map(|partition| TopicPartition::new(name.clone(), partition.id())).collect();
    partitions.sort();
    partitions
}
