//! Which topic a name stands for, who leads its partitions, and what their logs hold.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::time::Duration;

use rdkafka::consumer::{BaseConsumer, Consumer as _, ConsumerContext};
use rdkafka::error::{KafkaError, KafkaResult, RDKafkaErrorCode as Code};
use rdkafka::{Offset, TopicPartitionList};

use super::commit::TopicId;
use super::ffi;
use super::list::partition_list;
use crate::TopicPartition;

/// What the cluster says of some topics.
#[derive(Debug, Default)]
pub(crate) struct Descriptions(BTreeMap<String, Result<Description, Code>>);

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

pub(super) fn describe<'a, C: ConsumerContext>(
    client: &BaseConsumer<C>,
    topics: impl IntoIterator<Item = &'a str>,
    timeout: Duration,
) -> KafkaResult<Descriptions> {
    let topics = BTreeSet::from_iter(topics);
    let Some(first) = topics.first() else { return Ok(Descriptions::default()) };
    // By default the question waits for the controller. Any broker that answers knows as much.
    let metadata = client.fetch_metadata(Some(first), timeout)?;
    let broker = Some(metadata.orig_broker_id()).filter(|id| *id >= 0);
    let broker = broker.or(metadata.brokers().first().map(|first| first.id())).ok_or(Code::BrokerNotAvailable);
    let described = broker.and_then(|broker| ffi::describe_topics(client, &topics, Some(broker), timeout));
    described.map(Descriptions).map_err(KafkaError::MetadataFetch)
}

/// The logs of all of `partitions`. Their ends follow the client's isolation level.
pub(super) fn logs<C: ConsumerContext>(
    client: &BaseConsumer<C>,
    partitions: &[TopicPartition],
    timeout: Duration,
) -> KafkaResult<Logs> {
    if partitions.is_empty() {
        return Ok(Logs::new());
    }
    let edges = |edge| -> KafkaResult<TopicPartitionList> {
        let mut list = partition_list(partitions);
        list.set_all_offsets(edge)?;
        client.offsets_for_times(list, timeout)
    };
    let (starts, ends) = (edges(Offset::Beginning)?, edges(Offset::End)?);
    let bounds = offsets_of(&starts)?.into_iter().zip(offsets_of(&ends)?);
    let logs = bounds.zip(ffi::details(&ends)).map(|((start, end), details)| Log {
        offsets: start..end,
        leader_epoch: details.leader_epoch,
        diverges_at: None,
    });
    Ok(partitions.iter().cloned().zip(logs).collect())
}

fn offsets_of(list: &TopicPartitionList) -> KafkaResult<Vec<i64>> {
    let elements = list.elements();
    let offsets = elements.iter().map(|element| match element.offset() {
        Offset::Offset(offset @ 0..) => element.error().map(|()| offset),
        _ => element.error().and(Err(KafkaError::OffsetFetch(Code::OffsetNotAvailable))),
    });
    offsets.collect()
}
