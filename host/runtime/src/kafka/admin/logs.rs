//! Asks which topic a name stands for, who leads its partitions, and what their logs hold.

use std::collections::BTreeSet;
use std::time::Duration;

use rdkafka::consumer::{BaseConsumer, Consumer as _, ConsumerContext};
use rdkafka::error::{KafkaError, KafkaResult, RDKafkaErrorCode as Code};
use rdkafka::{Offset, TopicPartitionList};
use spouthost_core::cluster::{Description, Descriptions, Log, Logs, Unavailable};

use crate::TopicPartition;
use crate::kafka::librdkafka::ffi::{self, DescribedTopic};
use crate::kafka::librdkafka::list::partition_list;

pub(super) fn describe<'a, C: ConsumerContext>(
    client: &BaseConsumer<C>,
    topics: impl IntoIterator<Item = &'a str>,
    timeout: Duration,
) -> KafkaResult<Descriptions> {
    let topics = BTreeSet::from_iter(topics);
    let Some(first) = topics.first() else { return Ok(Descriptions::default()) };
    // By default the request waits for the controller, though any broker can answer it.
    let metadata = client.fetch_metadata(Some(first), timeout)?;
    let broker = match (metadata.orig_broker_id(), metadata.brokers().first()) {
        (answered @ 0.., _) => answered,
        // A bootstrap connection has no id.
        (_, Some(listed)) => listed.id(),
        (_, None) => return Err(KafkaError::MetadataFetch(Code::BrokerNotAvailable)),
    };
    let described = ffi::describe_topics(client, &topics, Some(broker), timeout);
    let described = described.map_err(KafkaError::MetadataFetch)?;
    Ok(Descriptions(described.into_iter().map(|(name, topic)| (name, description(topic))).collect()))
}

fn description(topic: Result<DescribedTopic, Code>) -> Result<Description, Unavailable> {
    match topic {
        Ok(DescribedTopic { id, leaders, .. }) => Ok(Description { id, leaders }),
        Err(Code::UnknownTopicOrPartition) => Err(Unavailable::Gone),
        Err(Code::TopicAuthorizationFailed) => Err(Unavailable::Forbidden),
        Err(_) => Err(Unavailable::Leaderless),
    }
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
    let starts = edges(Offset::Beginning)?;
    let ends = edges(Offset::End)?;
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
