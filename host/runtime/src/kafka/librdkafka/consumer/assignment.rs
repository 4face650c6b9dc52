//! Changes to librdkafka's assignment, by the calls that the group's protocol wants.

use rdkafka::TopicPartitionList;
use rdkafka::consumer::{BaseConsumer, Consumer as _, ConsumerContext, RebalanceProtocol};
use rdkafka::error::KafkaResult;

/// An eager group hands over whole assignments. Any other group, and a consumer with none, takes increments.
pub(super) fn is_eager(client: &BaseConsumer<impl ConsumerContext>) -> bool {
    matches!(client.rebalance_protocol(), RebalanceProtocol::Eager)
}

pub(super) fn assign(client: &BaseConsumer<impl ConsumerContext>, list: &TopicPartitionList) -> KafkaResult<()> {
    if is_eager(client) { client.assign(list) } else { client.incremental_assign(list) }
}

pub(super) fn unassign(client: &BaseConsumer<impl ConsumerContext>, list: &TopicPartitionList) -> KafkaResult<()> {
    if is_eager(client) { client.unassign() } else { client.incremental_unassign(list) }
}
