//! Which topic a name stands for, who leads its partitions, and what their logs hold.

use std::collections::BTreeMap;
use std::ops::Range;

use rdkafka::error::RDKafkaErrorCode as Code;

use super::commit::TopicId;
use crate::TopicPartition;

/// What the cluster says of some topics.
#[derive(Debug, Default)]
pub(crate) struct Descriptions(pub(super) BTreeMap<String, Result<Description, Code>>);

#[derive(Debug)]
pub(super) struct Description {
    /// Brokers before Kafka 2.8 give none.
    pub(super) id: Option<TopicId>,
    /// Each partition's leader, if it has one.
    pub(super) leaders: BTreeMap<i32, Option<i32>>,
    /// False only if the broker has said that this user may not.
    pub(super) may_write: bool,
}

/// Why a partition has no leader to ask.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, thiserror::Error)]
pub(crate) enum Unavailable {
    #[error("it does not exist")]
    Gone,
    #[error("this user's ACLs do not allow it; grant Read on its Topic")]
    Forbidden,
    #[error("it has no leader")]
    Leaderless,
}

pub(crate) type Logs = BTreeMap<TopicPartition, Log>;

/// One partition's log, as its leader has it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Log {
    pub(crate) offsets: Range<i64>,
    pub(crate) leader_epoch: Option<i32>,
    /// Where it departs from the log that it was compared with, if it does.
    pub(crate) diverges_at: Option<i64>,
}

impl Descriptions {
    pub(crate) fn id(&self, topic: &str) -> Option<TopicId> {
        self.0.get(topic)?.as_ref().ok()?.id
    }

    pub(crate) fn ids(&self) -> impl Iterator<Item = (&str, TopicId)> {
        self.0.keys().filter_map(|topic| Some((topic.as_str(), self.id(topic)?)))
    }

    pub(crate) fn forbidden(&self) -> impl Iterator<Item = &str> {
        let forbidden = self.0.iter().filter(|(_, found)| matches!(found, Err(Code::TopicAuthorizationFailed)));
        forbidden.map(|(topic, _)| topic.as_str())
    }

    pub(crate) fn leader(&self, partition: &TopicPartition) -> Result<i32, Unavailable> {
        match self.0.get(&*partition.topic) {
            Some(Ok(topic)) => match topic.leaders.get(&partition.partition) {
                Some(leader) => leader.ok_or(Unavailable::Leaderless),
                None => Err(Unavailable::Gone),
            },
            Some(Err(Code::UnknownTopicOrPartition)) => Err(Unavailable::Gone),
            Some(Err(Code::TopicAuthorizationFailed)) => Err(Unavailable::Forbidden),
            Some(Err(_)) | None => Err(Unavailable::Leaderless),
        }
    }
}
