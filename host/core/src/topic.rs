//! Names of topics and partitions.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

/// Only its id tells a topic from a later one with the same name.
pub type TopicId = u128;

/// One ownership of a partition. A partition that comes back gets a new id, so nothing from before can touch it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct PartitionId(pub(crate) u64);

/// One partition of one topic.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct TopicPartition {
    /// The topic's name.
    pub topic: Arc<str>,
    /// The partition's number.
    pub partition: i32,
}

impl TopicPartition {
    /// Names a partition.
    pub fn new(topic: impl Into<Arc<str>>, partition: i32) -> Self {
        Self { topic: topic.into(), partition }
    }
}

impl fmt::Display for TopicPartition {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "topic {} partition {}", self.topic.escape_debug(), self.partition)
    }
}

/// An offset for each of some partitions.
pub type Offsets = BTreeMap<TopicPartition, i64>;

/// Topics by name, each with its partitions in order. A topic that is still being made may have none yet.
pub type TopicList = BTreeMap<String, Vec<TopicPartition>>;

/// Whether Kafka accepts `name` for a topic. librdkafka's wrapper panics on some names that it does not.
pub fn is_legal_topic(name: &str) -> bool {
    (1..=249).contains(&name.len())
        && !matches!(name, "." | "..")
        && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"._-".contains(&byte))
}
