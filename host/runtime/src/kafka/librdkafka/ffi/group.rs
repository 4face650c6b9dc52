//! A commit whose result comes back, and facts that the wrapper does not expose.

use std::ptr;
use std::sync::Arc;

use rdkafka::TopicPartitionList;
use rdkafka::bindings as sys;
use rdkafka::types::RDKafkaRespErr;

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
    let topic = c_name(&partition.topic);
    let mut low = -1;
    let mut high = -1;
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
