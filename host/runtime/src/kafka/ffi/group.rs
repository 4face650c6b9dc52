//! A commit whose result comes back, and facts that the wrapper does not expose.

use std::collections::BTreeMap;
use std::ptr;
use std::sync::Arc;
use std::time::Duration;

use rdkafka::TopicPartitionList;
use rdkafka::bindings as sys;
use rdkafka::types::{RDKafkaAdminOp, RDKafkaRespErr};

use super::{Client, Queue, Waker, c_name, owned};
use crate::TopicPartition;

/// The queue that the wrapper's `poll` serves.
pub(in crate::kafka) struct GroupQueue(Queue);

impl GroupQueue {
    pub(in crate::kafka) fn new(client: Arc<dyn Client>) -> Self {
        Self(Queue::open(client, sys::rd_kafka_queue_get_consumer))
    }

    pub(in crate::kafka) fn wake_with(&mut self, waker: Waker) {
        self.0.wake_with(waker);
    }

    /// `poll` returns nothing after serving an event too, so only this tells that it has served them all.
    pub(in crate::kafka) fn is_empty(&self) -> bool {
        // SAFETY: the queue is live.
        unsafe { sys::rd_kafka_queue_length(self.0.ptr.as_ptr()) == 0 }
    }

    /// Starts a commit whose result reaches `commit_callback`, which the wrapper's own commits never call.
    pub(in crate::kafka) fn commit(&self, offsets: &TopicPartitionList) -> RDKafkaRespErr {
        // SAFETY: the client and queue are live, and the list is copied before the call returns.
        unsafe {
            sys::rd_kafka_commit_queue(self.0.client.ptr(), offsets.ptr(), self.0.ptr.as_ptr(), None, ptr::null_mut())
        }
    }
}

/// Whether the consumer has a member id. A broker does not fence a transaction's offsets that come without one.
pub(in crate::kafka) fn is_member(client: &dyn Client) -> bool {
    // SAFETY: the client is live. The metadata is ours, and is destroyed after its text is copied.
    unsafe {
        let metadata = sys::rd_kafka_consumer_group_metadata(client.ptr());
        if metadata.is_null() {
            return false;
        }
        let member = owned(sys::rd_kafka_consumer_group_metadata_member_id(metadata));
        sys::rd_kafka_consumer_group_metadata_destroy(metadata);
        !member.is_empty()
    }
}

/// The end of the log as the last fetch saw it. It costs no request.
pub(in crate::kafka) fn cached_log_end(client: &dyn Client, partition: &TopicPartition) -> Option<i64> {
    let (topic, mut low, mut high) = (c_name(&partition.topic), -1, -1);
    // SAFETY: the client is live, and the other pointers are to locals.
    unsafe {
        sys::rd_kafka_get_watermark_offsets(client.ptr(), topic.as_ptr(), partition.partition, &mut low, &mut high)
    };
    (high >= 0).then_some(high)
}

/// The id of each of `topics` that has one. Only the id tells a topic from a new one with its name.
pub(in crate::kafka) fn topic_ids(
    client: Arc<dyn Client>,
    topics: &[&str],
    broker: i32,
    timeout: Duration,
) -> BTreeMap<String, u128> {
    let queue = Queue::open(client, sys::rd_kafka_queue_new);
    let names: Vec<_> = topics.iter().map(|topic| c_name(topic)).collect();
    let mut pointers: Vec<_> = names.iter().map(|name| name.as_ptr()).collect();
    // SAFETY: the client, queue and names are live, and the request copies the collection and the options.
    unsafe {
        let collection = sys::rd_kafka_TopicCollection_of_topic_names(pointers.as_mut_ptr(), pointers.len());
        let options =
            sys::rd_kafka_AdminOptions_new(queue.client.ptr(), RDKafkaAdminOp::RD_KAFKA_ADMIN_OP_DESCRIBETOPICS);
        sys::rd_kafka_AdminOptions_set_broker(options, broker, ptr::null_mut(), 0);
        sys::rd_kafka_DescribeTopics(queue.client.ptr(), collection, options, queue.ptr.as_ptr());
        sys::rd_kafka_AdminOptions_destroy(options);
        sys::rd_kafka_TopicCollection_destroy(collection);
    }
    let Some(event) = queue.poll(timeout.as_millis() as i32) else { return BTreeMap::new() };
    // SAFETY: the event owns the result and all that is read from it, and outlives this block.
    unsafe {
        let (result, mut count) = (sys::rd_kafka_event_DescribeTopics_result(event.0.as_ptr()), 0);
        if result.is_null() {
            return BTreeMap::new();
        }
        let descriptions = sys::rd_kafka_DescribeTopics_result_topics(result, &mut count);
        let found = (0..count).map(|index| *descriptions.add(index));
        let found = found.filter(|&topic| sys::rd_kafka_TopicDescription_error(topic).is_null()).map(|topic| {
            let id = sys::rd_kafka_TopicDescription_topic_id(topic);
            let (high, low) =
                (sys::rd_kafka_Uuid_most_significant_bits(id), sys::rd_kafka_Uuid_least_significant_bits(id));
            (owned(sys::rd_kafka_TopicDescription_name(topic)), u128::from(high as u64) << 64 | u128::from(low as u64))
        });
        found.filter(|&(_, id)| id != 0).collect()
    }
}

/// Whether the consumer is in its group. Under the new protocol it has a member id even when it is not.
pub(in crate::kafka) fn has_joined(client: &dyn Client) -> bool {
    // SAFETY: the client is live. The metadata is ours, and is destroyed after its number is read.
    let generation = unsafe {
        let metadata = sys::rd_kafka_consumer_group_metadata(client.ptr());
        if metadata.is_null() {
            return false;
        }
        let generation = sys::rd_kafka_consumer_group_metadata_generation_id(metadata);
        sys::rd_kafka_consumer_group_metadata_destroy(metadata);
        generation
    };
    generation > 0 && is_member(client)
}
