//! Records a batch at a time, from a queue that holds nothing else.

use std::collections::{VecDeque, vec_deque};
use std::ffi::CStr;
use std::ptr::{self, NonNull};
use std::sync::Arc;

use rdkafka::bindings as sys;
use rdkafka::types::RDKafkaRespErr;

use super::{Client, Code, Queue, Waker, bytes, c_name, code_of, epoch, owned};
use crate::TopicPartition;
use crate::batch::Header;

/// The queue that every partition's records are sent to.
///
/// The batch call must not be used on the group's own queue, where it would answer rebalances by itself.
pub(in crate::kafka) struct FetchQueue {
    // This comes before `queue`, so that the messages are dropped while the client lives.
    taken: VecDeque<Message>,
    scratch: Vec<*mut sys::rd_kafka_message_t>,
    queue: Queue,
}

// SAFETY: messages belong to no thread, and `scratch` holds nothing between calls.
unsafe impl Send for FetchQueue {}

/// A record, or its partition's end or error.
pub(in crate::kafka) struct Message(NonNull<sys::rd_kafka_message_t>);

impl FetchQueue {
    pub(in crate::kafka) fn new(client: Arc<dyn Client>) -> Self {
        Self { taken: VecDeque::new(), scratch: Vec::new(), queue: Queue::open(client, sys::rd_kafka_queue_new) }
    }

    pub(in crate::kafka) fn wake_with(&mut self, waker: Waker) {
        self.queue.wake_with(waker);
    }

    /// Sends a partition's records here, until the partition is unassigned.
    pub(in crate::kafka) fn receive(&self, partition: &TopicPartition) {
        let topic = c_name(&partition.topic);
        // SAFETY: the client and our queue are live, and the new reference is destroyed once.
        unsafe {
            let own = sys::rd_kafka_queue_get_partition(self.queue.client.ptr(), topic.as_ptr(), partition.partition);
            if !own.is_null() {
                sys::rd_kafka_queue_forward(own, self.queue.ptr.as_ptr());
                sys::rd_kafka_queue_destroy(own);
            }
        }
    }

    /// The messages taken so far. If there are none, it first takes up to `most` of those that are waiting.
    pub(in crate::kafka) fn peek(&mut self, most: usize) -> vec_deque::Iter<'_, Message> {
        if self.taken.is_empty() {
            self.scratch.resize(most, ptr::null_mut());
            // SAFETY: the queue is live, and `scratch` has room for `most` pointers.
            let count = unsafe {
                sys::rd_kafka_consume_batch_queue(self.queue.ptr.as_ptr(), 0, self.scratch.as_mut_ptr(), most)
            };
            let filled = &self.scratch[..usize::try_from(count).unwrap_or(0)];
            self.taken.extend(filled.iter().filter_map(|&message| NonNull::new(message)).map(Message));
        }
        self.taken.iter()
    }

    /// Drops the first `count` messages.
    pub(in crate::kafka) fn advance(&mut self, count: usize) {
        self.taken.drain(..count);
    }

    /// Drops the taken messages that `unwanted` picks.
    pub(in crate::kafka) fn discard(&mut self, unwanted: impl Fn(&Message) -> bool) {
        self.taken.retain(|message| !unwanted(message));
    }
}

impl Message {
    /// The error code, which is zero for a record.
    pub(in crate::kafka) fn code(&self) -> Code {
        // SAFETY: the message is live.
        unsafe { code_of(self.0.as_ptr()) }
    }

    pub(in crate::kafka) fn error_text(&self) -> String {
        // SAFETY: the message is live, and owns the text.
        unsafe { owned(sys::rd_kafka_message_errstr(self.0.as_ptr())) }
    }

    pub(in crate::kafka) fn topic(&self) -> &str {
        // SAFETY: the message is live, and keeps its topic, which owns the name.
        unsafe {
            let topic = (*self.0.as_ptr()).rkt;
            if topic.is_null() { "" } else { CStr::from_ptr(sys::rd_kafka_topic_name(topic)).to_str().unwrap_or("") }
        }
    }

    /// A value that is equal for the messages of one partition, and cheaper to compare than the topic's name.
    pub(in crate::kafka) fn origin(&self) -> (usize, i32) {
        // SAFETY: the message is live.
        unsafe { ((*self.0.as_ptr()).rkt.addr(), (*self.0.as_ptr()).partition) }
    }

    pub(in crate::kafka) fn offset(&self) -> i64 {
        // SAFETY: the message is live.
        unsafe { (*self.0.as_ptr()).offset }
    }

    /// The epoch of the leader that wrote a record.
    pub(in crate::kafka) fn leader_epoch(&self) -> Option<i32> {
        // SAFETY: the message is live.
        epoch(unsafe { sys::rd_kafka_message_leader_epoch(self.0.as_ptr()) })
    }

    pub(in crate::kafka) fn timestamp(&self) -> Option<i64> {
        // SAFETY: the message is live, and the type's pointer may be null.
        Some(unsafe { sys::rd_kafka_message_timestamp(self.0.as_ptr(), ptr::null_mut()) }).filter(|&time| time >= 0)
    }

    pub(in crate::kafka) fn key(&self) -> Option<&[u8]> {
        // SAFETY: the message is live, and owns these bytes.
        unsafe { bytes((*self.0.as_ptr()).key, (*self.0.as_ptr()).key_len) }
    }

    pub(in crate::kafka) fn value(&self) -> Option<&[u8]> {
        // SAFETY: the message is live, and owns these bytes.
        unsafe { bytes((*self.0.as_ptr()).payload, (*self.0.as_ptr()).len) }
    }

    /// The headers, or `None` if they cannot be read. The wrapper's own accessor panics on a name that is not UTF-8.
    pub(in crate::kafka) fn headers(&self) -> Option<impl Iterator<Item = Header<'_>>> {
        let mut list = ptr::null_mut();
        // SAFETY: the message is live, and owns the list.
        let count = match unsafe { sys::rd_kafka_message_headers(self.0.as_ptr(), &mut list) } {
            // SAFETY: the call succeeded, so `list` is set.
            RDKafkaRespErr::RD_KAFKA_RESP_ERR_NO_ERROR => unsafe { sys::rd_kafka_header_cnt(list) },
            RDKafkaRespErr::RD_KAFKA_RESP_ERR__NOENT => 0,
            _ => return None,
        };
        Some((0..count).map(move |index| {
            let mut name = c"".as_ptr();
            let mut value = ptr::null();
            let mut size = 0;
            // SAFETY: `index` is within the list, whose names and values live as long as the message.
            unsafe {
                sys::rd_kafka_header_get_all(list, index, &mut name, &mut value, &mut size);
                Header { name: CStr::from_ptr(name).to_bytes(), value: bytes(value, size) }
            }
        }))
    }
}

impl Drop for Message {
    fn drop(&mut self) {
        // SAFETY: the message is ours, and is destroyed once.
        unsafe { sys::rd_kafka_message_destroy(self.0.as_ptr()) }
    }
}
