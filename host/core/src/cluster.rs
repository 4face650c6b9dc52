//! What a Kafka cluster holds, as plain data: topics, their logs, and a group's commits.

use std::collections::BTreeMap;
use std::fmt;
use std::ops::Range;

use crate::TopicPartition;
pub use crate::topic::TopicId;

/// What the cluster says of some topics, by name.
#[derive(Clone, Debug, Default)]
pub struct Descriptions(pub BTreeMap<String, Result<Description, Unavailable>>);

/// What the cluster says of one topic.
#[derive(Clone, Debug)]
pub struct Description {
    /// Brokers before Kafka 2.8 give no id.
    pub id: Option<TopicId>,
    /// Each partition's leader, if it has one.
    pub leaders: BTreeMap<i32, Option<i32>>,
}

/// Why a partition has no leader to ask.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Unavailable {
    Gone,
    Forbidden,
    Leaderless,
}

pub type Logs = BTreeMap<TopicPartition, Log>;

/// One partition's log, as its leader has it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Log {
    pub offsets: Range<i64>,
    pub leader_epoch: Option<i32>,
    /// Where the log departs from the [`Extent`] that it was compared with, if it does.
    pub diverges_at: Option<i64>,
}

/// The leader with this epoch had a log that reached `end`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Extent {
    pub epoch: i32,
    pub end: i64,
}

pub type GroupCommits = BTreeMap<TopicPartition, Commit>;

/// One partition's commit.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Commit {
    pub offset: i64,
    /// The epoch of the record before the offset, which Kafka stores for every client.
    pub leader_epoch: Option<i32>,
    pub topic_id: Option<TopicId>,
    /// What a log must still hold for the offset and the ranges to mean the same records.
    pub extent: Option<Extent>,
    /// A number that marks the commits of one transaction, and of no other.
    pub transaction: Option<u64>,
    /// The ranges above the offset that need no more work, ascending.
    pub settled: Vec<Range<i64>>,
}

/// Why a commit failed.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct CommitError {
    pub reason: String,
    pub refusal: Option<CommitRefusal>,
}

/// Why making the same commit again is of no use.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CommitRefusal {
    /// The group has moved on without this member.
    Fenced,
    /// One of the partitions is gone, or is forbidden.
    Partition,
    /// The metadata is more than the broker stores.
    TooLarge,
}

impl Descriptions {
    pub fn id(&self, topic: &str) -> Option<TopicId> {
        #[cfg(feature = "sabotage")]
        if crate::sabotage::ignores_topic_ids() {
            return None;
        }
        self.0.get(topic)?.as_ref().ok()?.id
    }

    pub fn ids(&self) -> impl Iterator<Item = (&str, TopicId)> {
        self.0.keys().filter_map(|topic| Some((topic.as_str(), self.id(topic)?)))
    }

    /// The topics that the ACLs keep from this user.
    pub fn forbidden(&self) -> impl Iterator<Item = &str> {
        let forbidden = self.0.iter().filter(|(_, found)| matches!(found, Err(Unavailable::Forbidden)));
        forbidden.map(|(topic, _)| topic.as_str())
    }

    pub fn leader(&self, partition: &TopicPartition) -> Result<i32, Unavailable> {
        match self.0.get(&*partition.topic) {
            Some(Ok(topic)) => match topic.leaders.get(&partition.partition) {
                Some(leader) => leader.ok_or(Unavailable::Leaderless),
                None => Err(Unavailable::Gone),
            },
            Some(Err(why)) => Err(*why),
            None => Err(Unavailable::Leaderless),
        }
    }
}

impl fmt::Display for Unavailable {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Gone => "it does not exist",
            Self::Forbidden => "this user's ACLs do not allow it; grant Read on its Topic",
            Self::Leaderless => "it has no leader",
        })
    }
}

impl Commit {
    /// A commit that holds only an offset.
    pub fn at(offset: i64) -> Self {
        Self { offset, ..Self::default() }
    }
}

impl CommitError {
    /// A failure that a later commit may not meet.
    pub fn new(reason: impl Into<String>) -> Self {
        Self { reason: reason.into(), refusal: None }
    }
}

impl fmt::Display for CommitError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.reason)
    }
}

impl std::error::Error for CommitError {}
