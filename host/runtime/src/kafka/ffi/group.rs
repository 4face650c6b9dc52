//! A commit whose result comes back, and facts that the wrapper does not expose.

use std::collections::{BTreeMap, BTreeSet};
use std::ptr::{self, NonNull};
use std::sync::Arc;
use std::time::Duration;

use rdkafka::TopicPartitionList;
use rdkafka::bindings as sys;
use rdkafka::types::{RDKafkaAdminOp, RDKafkaErrorCode, RDKafkaRespErr};

use super::{Client, Event, Queue, Waker, c_name, owned};
use crate::TopicPartition;
use crate::kafka::logs::Description;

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

/// Fills in how far each partition has been taken, transaction markers included. It costs no request.
pub(in crate::kafka) fn position(client: &dyn Client, partitions: &mut TopicPartitionList) {
    // SAFETY: the client is live, and the list is ours to change.
    unsafe { sys::rd_kafka_position(client.ptr(), partitions.ptr()) };
}

/// The cluster's id as the last metadata gave it, or else nothing. The wrapper's own call leaks the text.
pub(in crate::kafka) fn cluster_id(client: &dyn Client) -> String {
    // SAFETY: the client is live. The text is null or ours, and is freed after it is copied.
    unsafe {
        let text = sys::rd_kafka_clusterid(client.ptr(), 0);
        let id = owned(text);
        sys::rd_kafka_mem_free(client.ptr(), text.cast());
        id
    }
}

/// Asks `broker` for the id and the leaders of each of `topics`.
pub(in crate::kafka) fn describe_topics(
    client: &dyn Client,
    topics: &BTreeSet<&str>,
    broker: i32,
    timeout: Duration,
) -> Result<BTreeMap<String, Result<Description, RDKafkaErrorCode>>, RDKafkaErrorCode> {
    let names: Vec<_> = topics.iter().map(|topic| c_name(topic)).collect();
    let mut pointers: Vec<_> = names.iter().map(|name| name.as_ptr()).collect();
    let timeout = i32::try_from(timeout.as_millis()).unwrap_or(i32::MAX);
    // SAFETY: the client and names are live, the request copies the collection and the options, and all that is made
    // here but the event is destroyed once.
    let event = unsafe {
        let queue = sys::rd_kafka_queue_new(client.ptr());
        let collection = sys::rd_kafka_TopicCollection_of_topic_names(pointers.as_mut_ptr(), pointers.len());
        let options = sys::rd_kafka_AdminOptions_new(client.ptr(), RDKafkaAdminOp::RD_KAFKA_ADMIN_OP_DESCRIBETOPICS);
        sys::rd_kafka_AdminOptions_set_broker(options, broker, ptr::null_mut(), 0);
        sys::rd_kafka_DescribeTopics(client.ptr(), collection, options, queue);
        sys::rd_kafka_AdminOptions_destroy(options);
        sys::rd_kafka_TopicCollection_destroy(collection);
        let event = sys::rd_kafka_queue_poll(queue, timeout);
        sys::rd_kafka_queue_destroy(queue);
        NonNull::new(event).map(Event).ok_or(RDKafkaErrorCode::OperationTimedOut)?
    };
    // SAFETY: the event owns the result and all that is read from it, and outlives this block.
    unsafe {
        let (result, mut count) = (sys::rd_kafka_event_DescribeTopics_result(event.0.as_ptr()), 0);
        let error = sys::rd_kafka_event_error(event.0.as_ptr());
        if result.is_null() || error != RDKafkaRespErr::RD_KAFKA_RESP_ERR_NO_ERROR {
            return Err(error.into());
        }
        let topics = sys::rd_kafka_DescribeTopics_result_topics(result, &mut count);
        let topics = (0..count).map(|index| *topics.add(index));
        Ok(topics.map(|topic| (owned(sys::rd_kafka_TopicDescription_name(topic)), description(topic))).collect())
    }
}

/// # Safety
/// `topic` must be live.
unsafe fn description(topic: *const sys::rd_kafka_TopicDescription_t) -> Result<Description, RDKafkaErrorCode> {
    // SAFETY: the description owns all that is read from it, and the error and a leader are checked for null.
    unsafe {
        let error = sys::rd_kafka_TopicDescription_error(topic);
        if !error.is_null() {
            return Err(sys::rd_kafka_error_code(error).into());
        }
        let id = sys::rd_kafka_TopicDescription_topic_id(topic);
        let (high, low) = (sys::rd_kafka_Uuid_most_significant_bits(id), sys::rd_kafka_Uuid_least_significant_bits(id));
        let id = u128::from(high as u64) << 64 | u128::from(low as u64);

        let mut count = 0;
        let partitions = sys::rd_kafka_TopicDescription_partitions(topic, &mut count);
        let leaders = (0..count).map(|index| *partitions.add(index)).map(|partition| {
            let leader = sys::rd_kafka_TopicPartitionInfo_leader(partition);
            let leader = (!leader.is_null()).then(|| sys::rd_kafka_Node_id(leader)).filter(|id| *id >= 0);
            (sys::rd_kafka_TopicPartitionInfo_partition(partition), leader)
        });
        Ok(Description { id: (id != 0).then_some(id), leaders: leaders.collect() })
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
