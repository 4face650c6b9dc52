//! Producing through a kept topic handle, and delivery reports a batch at a time.

use std::ffi::{CStr, c_void};
use std::ptr::{self, NonNull};
use std::sync::Arc;

use rdkafka::ClientContext;
use rdkafka::bindings::{self as sys, rd_kafka_vtype_t as Tag};
use rdkafka::config::RDKafkaLogLevel;
use rdkafka::error::KafkaError;

use super::admin::event_code;
use super::{Client, Code, Event, Queue, Waker, c_name, code_of, owned};
use crate::kafka::produce::Outgoing;

/// A producer's handle on one topic, which spares each record a lookup by name.
pub(in crate::kafka) struct Topic {
    ptr: NonNull<sys::rd_kafka_topic_t>,
    client: Arc<dyn Client>,
}

// SAFETY: a topic handle is reference-counted, locks itself, and belongs to no thread.
unsafe impl Send for Topic {}

impl Topic {
    pub(in crate::kafka) fn new(client: Arc<dyn Client>, name: &str) -> Option<Self> {
        // SAFETY: the client is live, the name is copied, and no configuration means the default.
        let ptr =
            NonNull::new(unsafe { sys::rd_kafka_topic_new(client.ptr(), c_name(name).as_ptr(), ptr::null_mut()) })?;
        Some(Self { ptr, client })
    }

    /// Where the Java client puts `key`, among a positive number of partitions.
    pub(in crate::kafka) fn murmur2(&self, key: &[u8], partitions: i32) -> i32 {
        let topic = self.ptr.as_ptr();
        let unused = ptr::null_mut();
        // SAFETY: it only reads the key.
        unsafe {
            sys::rd_kafka_msg_partitioner_murmur2(topic, key.as_ptr().cast(), key.len(), partitions, unused, unused)
        }
    }

    /// Copies a record into the producer's queue. Unless this fails, `ticket` comes back in a [`Delivered`].
    pub(in crate::kafka) fn produce(&self, record: Outgoing<'_, '_>, partition: Option<i32>, ticket: u64) -> Code {
        let (key, key_len) = raw(record.key);
        let (value, value_len) = raw(record.value);
        let mut list = ptr::null_mut::<sys::rd_kafka_headers_t>();
        // SAFETY: the client and topic are live. Each tag is followed by arguments of the types that it documents, and
        // librdkafka copies all bytes before it returns. It takes over `list` only when it succeeds.
        unsafe {
            for (name, value) in record.headers {
                if list.is_null() {
                    list = sys::rd_kafka_headers_new(4);
                }
                let (value, size) = raw(value);
                sys::rd_kafka_header_add(list, name.as_ptr().cast(), name.len() as isize, value, size as isize);
            }
            #[rustfmt::skip]
            let error = sys::rd_kafka_producev(
                self.client.ptr(),
                Tag::RD_KAFKA_VTYPE_RKT, self.ptr.as_ptr(),
                Tag::RD_KAFKA_VTYPE_PARTITION, partition.unwrap_or(-1),
                Tag::RD_KAFKA_VTYPE_MSGFLAGS, sys::RD_KAFKA_MSG_F_COPY,
                Tag::RD_KAFKA_VTYPE_KEY, key, key_len,
                Tag::RD_KAFKA_VTYPE_VALUE, value, value_len,
                Tag::RD_KAFKA_VTYPE_TIMESTAMP, record.timestamp.unwrap_or(0),
                Tag::RD_KAFKA_VTYPE_OPAQUE, ptr::without_provenance::<c_void>(ticket as usize),
                Tag::RD_KAFKA_VTYPE_HEADERS, list,
                Tag::RD_KAFKA_VTYPE_END,
            ) as Code;
            if error != 0 && !list.is_null() {
                sys::rd_kafka_headers_destroy(list);
            }
            error
        }
    }
}

impl Drop for Topic {
    fn drop(&mut self) {
        // SAFETY: the reference is ours, and is destroyed once.
        unsafe { sys::rd_kafka_topic_destroy(self.ptr.as_ptr()) }
    }
}

fn raw(bytes: Option<&[u8]>) -> (*const c_void, usize) {
    bytes.map_or((ptr::null(), 0), |bytes| (bytes.as_ptr().cast(), bytes.len()))
}

/// What became of one record.
#[derive(Clone, Copy, Debug, Default)]
pub(in crate::kafka) struct Delivered {
    pub(in crate::kafka) ticket: u64,
    pub(in crate::kafka) code: Code,
    /// The size of its key and value, and if it failed, of its headers too.
    pub(in crate::kafka) bytes: usize,
    pub(in crate::kafka) has_key: bool,
    /// The address of what the broker said about it. librdkafka has freed the text by now, so it must not be read.
    pub(in crate::kafka) remark: usize,
    /// Whether any try may have been written, even if the last was refused.
    pub(in crate::kafka) may_have_arrived: bool,
}

impl Delivered {
    /// Whether both were written, and `next` has the next ticket.
    pub(in crate::kafka) fn is_followed_by(&self, next: &Self) -> bool {
        (self.ticket + 1, self.code, next.code) == (next.ticket, 0, 0)
    }
}

/// The records that left together, in one of Kafka's batches.
#[derive(Default)]
pub(in crate::kafka) struct Shipment {
    pub(in crate::kafka) topic: String,
    /// Negative if they never got as far as a partition.
    pub(in crate::kafka) partition: i32,
    /// The offset after the last record's, if they were written.
    pub(in crate::kafka) end: i64,
    /// What the broker said of the batch as a whole.
    pub(in crate::kafka) code: Code,
    pub(in crate::kafka) records: Vec<Delivered>,
}

/// A producer's events. The wrapper's `poll` must not be used beside this, as it would take some of them.
pub(in crate::kafka) struct ReportQueue(Queue);

impl ReportQueue {
    pub(in crate::kafka) fn new(client: Arc<dyn Client>, waker: Waker) -> Self {
        let mut queue = Queue::open(client, sys::rd_kafka_queue_get_main);
        queue.wake_with(waker);
        Self(queue)
    }

    /// Turns on or off the lines of log that the `debug` property has chosen.
    pub(in crate::kafka) fn set_debugging(&self, is_on: bool) {
        let level = if is_on { RDKafkaLogLevel::Debug } else { RDKafkaLogLevel::Info };
        // SAFETY: the client is live, and its level may be set at any time.
        unsafe { sys::rd_kafka_set_log_level(self.0.client.ptr(), level as i32) }
    }

    /// Fills `shipment` with the next one. Logs and errors on the way go to `context`.
    pub(in crate::kafka) fn next(&self, shipment: &mut Shipment, context: &impl ClientContext) -> bool {
        shipment.records.clear();
        while let Some(event) = self.0.poll(0) {
            let raw = event.0.as_ptr();
            // SAFETY: the event is live, and owns its messages.
            unsafe {
                if sys::rd_kafka_event_type(raw) != sys::RD_KAFKA_EVENT_DR {
                    pass_on(&event, context);
                    continue;
                }
                while let Some(message) = NonNull::new(sys::rd_kafka_event_message_next(raw).cast_mut()) {
                    let message = message.as_ptr();
                    if shipment.records.is_empty() && !(*message).rkt.is_null() {
                        shipment.topic = owned(sys::rd_kafka_topic_name((*message).rkt));
                        shipment.partition = (*message).partition;
                    }
                    shipment.end = (*message).offset + 1;
                    let ticket = (*message)._private.addr() as u64;
                    let mut bytes = (*message).len + (*message).key_len;
                    let code = code_of(message);
                    let has_key = !(*message).key.is_null();
                    let mut remark = 0;
                    if code != 0 {
                        bytes += header_bytes(message);
                        remark = sys::rd_kafka_message_produce_errstr(message).addr();
                    }
                    let status = sys::rd_kafka_message_status(message);
                    let may_have_arrived = status != sys::rd_kafka_msg_status_t::RD_KAFKA_MSG_STATUS_NOT_PERSISTED;
                    shipment.records.push(Delivered { ticket, code, bytes, has_key, remark, may_have_arrived });
                }
                shipment.code = event_code(&event);
            }
            return true;
        }
        false
    }
}

/// # Safety
/// `message` must be live.
unsafe fn header_bytes(message: *const sys::rd_kafka_message_t) -> usize {
    let mut list = ptr::null_mut();
    let mut name = ptr::null();
    let mut value = ptr::null();
    let mut size = 0;
    // SAFETY: the message owns the list and its names, and each index is below the list's length.
    unsafe {
        if sys::rd_kafka_message_headers(message, &mut list) as Code != 0 {
            return 0;
        }
        let sizes = (0..sys::rd_kafka_header_cnt(list)).map(|index| {
            sys::rd_kafka_header_get_all(list, index, &mut name, &mut value, &mut size);
            CStr::from_ptr(name).count_bytes() + size
        });
        sizes.sum()
    }
}

fn pass_on(event: &Event, context: &impl ClientContext) {
    let event = event.0.as_ptr();
    let mut facility = ptr::null();
    let mut text = ptr::null();
    let mut level = 0;
    // SAFETY: the event is live, and its texts are copied before it is destroyed.
    unsafe {
        if sys::rd_kafka_event_type(event) == sys::RD_KAFKA_EVENT_ERROR {
            let error = KafkaError::Global(sys::rd_kafka_event_error(event).into());
            context.error(error, &owned(sys::rd_kafka_event_error_string(event)));
        } else if sys::rd_kafka_event_type(event) == sys::RD_KAFKA_EVENT_STATS {
            context.stats_raw(owned(sys::rd_kafka_event_stats(event)).as_bytes());
        } else if sys::rd_kafka_event_log(event, &mut facility, &mut text, &mut level) == 0 {
            let level = match level {
                ..=4 => RDKafkaLogLevel::Warning,
                5 | 6 => RDKafkaLogLevel::Info,
                _ => RDKafkaLogLevel::Debug,
            };
            context.log(level, &owned(facility), &owned(text));
        }
    }
}
