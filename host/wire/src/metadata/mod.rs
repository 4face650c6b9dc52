//! Which broker leads each partition, and the lookups that find it out.

mod any_broker;
mod lookups;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Instant;

use kafka_protocol::ResponseError;
use kafka_protocol::error::ParseResponseErrorCode;
use kafka_protocol::messages::MetadataResponse;
use kafka_protocol::messages::metadata_response::MetadataResponseTopic;
use uuid::Uuid;

pub(crate) use self::any_broker::AnyBroker;
pub(crate) use self::lookups::Lookups;
use crate::Address;

/// What the cluster has said of its brokers and of some topics.
#[derive(Default)]
pub(crate) struct Metadata {
    pub(crate) brokers: HashMap<i32, Address>,
    pub(crate) topics: HashMap<Arc<str>, Result<Topic, ResponseError>>,
}

pub(crate) struct Topic {
    /// It is nil if the cluster gives none.
    pub(crate) id: Uuid,
    /// Each partition's leader, if it has one.
    pub(crate) leaders: Vec<Option<Leader>>,
    pub(crate) described_at: Instant,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Leader {
    pub(crate) broker: i32,
    pub(crate) epoch: i32,
}

impl Metadata {
    fn of(response: MetadataResponse) -> Self {
        let brokers: HashMap<_, _> = (response.brokers.iter())
            .filter_map(|it| Some((*it.node_id, Address { host: it.host.to_string(), port: it.port.try_into().ok()? })))
            .collect();
        let topics =
            response.topics.iter().filter_map(|it| Some((it.name.as_ref()?.as_str().into(), topic(it, &brokers))));
        Self { topics: topics.collect(), brokers }
    }

    /// Takes in a later answer, which may be about other topics.
    pub(crate) fn update(&mut self, later: Self) {
        self.brokers.extend(later.brokers);
        self.topics.extend(later.topics);
    }

    pub(crate) fn topic(&self, name: &str) -> Option<&Topic> {
        self.topics.get(name)?.as_ref().ok()
    }
}

impl Topic {
    pub(crate) fn leader(&self, partition: i32) -> Option<Leader> {
        *self.leaders.get(usize::try_from(partition).ok()?)?
    }
}

fn topic(described: &MetadataResponseTopic, brokers: &HashMap<i32, Address>) -> Result<Topic, ResponseError> {
    if let Some(error) = described.error_code.err() {
        return Err(error);
    }
    let mut leaders = vec![None; described.partitions.len()];
    for partition in described.partitions.iter().filter(|it| brokers.contains_key(&*it.leader_id)) {
        if let Some(leader) = usize::try_from(partition.partition_index).ok().and_then(|index| leaders.get_mut(index)) {
            *leader = Some(Leader { broker: *partition.leader_id, epoch: partition.leader_epoch });
        }
    }
    Ok(Topic { id: described.topic_id, leaders, described_at: Instant::now() })
}
