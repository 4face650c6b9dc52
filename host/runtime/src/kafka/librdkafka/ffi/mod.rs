//! The calls into librdkafka that its Rust wrapper lacks, makes slow, or panics in. All `unsafe` for Kafka is here.
//!
//! Every handle in this module holds its client, so no pointer outlives what it points into.
#![allow(unsafe_code)]

mod admin;
mod consume;
mod group;
mod list;
mod produce;
mod token;

use std::ffi::{CStr, CString, c_char, c_void};
use std::ptr::{self, NonNull};
use std::sync::Arc;

use rdkafka::ClientContext;
use rdkafka::admin::AdminClient;
use rdkafka::bindings as sys;
use rdkafka::consumer::{BaseConsumer, Consumer, ConsumerContext};
use rdkafka::producer::{BaseProducer, FutureProducer, Producer, ProducerContext};
use rdkafka::types::{RDKafkaErrorCode, RDKafkaRespErr};
use rdkafka::util::AsyncRuntime;

pub(in crate::kafka) use self::admin::{
    DescribedTopic, Failure, NewTopic, create_topics, describe_topics, topic_settings,
};
pub(super) use self::consume::{FetchQueue, Message};
pub(super) use self::group::{GroupQueue, cached_log_end, cluster_id, has_joined, is_member, position};
pub(in crate::kafka) use self::list::{details, set_leader_epochs};
pub(super) use self::produce::{Delivered, ReportQueue, Shipment, Topic};
pub(super) use self::token::{set_token, set_token_failure};

/// Tells the driver that a queue is no longer empty. It runs on librdkafka's threads, and must not call back into it.
pub(crate) type Waker = Arc<dyn Fn() + Send + Sync>;

/// An error code. It is kept as a number, as the wrapper's enum has gaps that a broker could send.
pub(super) type Code = i32;

pub(super) fn known(code: Code) -> RDKafkaErrorCode {
    RDKafkaRespErr::try_from(code).map_or(RDKafkaErrorCode::Unknown, RDKafkaErrorCode::from)
}

/// A live librdkafka client.
pub(in crate::kafka) trait Client: Send + Sync {
    fn ptr(&self) -> *mut sys::rd_kafka_t;
}

impl<C: ConsumerContext> Client for BaseConsumer<C> {
    fn ptr(&self) -> *mut sys::rd_kafka_t {
        self.client().native_ptr()
    }
}

impl<C: ProducerContext> Client for BaseProducer<C> {
    fn ptr(&self) -> *mut sys::rd_kafka_t {
        self.client().native_ptr()
    }
}

impl<C: ClientContext + 'static, R: AsyncRuntime> Client for FutureProducer<C, R> {
    fn ptr(&self) -> *mut sys::rd_kafka_t {
        self.client().native_ptr()
    }
}

impl<C: ClientContext> Client for AdminClient<C> {
    fn ptr(&self) -> *mut sys::rd_kafka_t {
        self.inner().native_ptr()
    }
}

/// One reference to one of a client's queues.
struct Queue {
    ptr: NonNull<sys::rd_kafka_queue_t>,
    waker: Option<Box<Waker>>,
    client: Arc<dyn Client>,
}

// SAFETY: librdkafka's queues lock themselves, and belong to no thread.
unsafe impl Send for Queue {}

type OpenQueue = unsafe extern "C" fn(*mut sys::rd_kafka_t) -> *mut sys::rd_kafka_queue_t;

impl Queue {
    fn open(client: Arc<dyn Client>, open: OpenQueue) -> Self {
        // SAFETY: each `open` used here needs only a live client, and returns a reference that is ours to destroy.
        let ptr = NonNull::new(unsafe { open(client.ptr()) }).expect("every consumer is given a `group.id`");
        Self { ptr, waker: None, client }
    }

    fn wake_with(&mut self, waker: Waker) {
        unsafe extern "C" fn wake(_: *mut sys::rd_kafka_t, waker: *mut c_void) {
            // SAFETY: this is the box below, which lives until the callback is replaced or removed.
            unsafe { (*waker.cast::<Waker>())() }
        }
        let waker = Box::new(waker);
        let opaque = ptr::from_ref::<Waker>(&waker).cast_mut().cast();
        // SAFETY: the queue is live. Callbacks run under its lock, so none uses the old box once this returns.
        unsafe { sys::rd_kafka_queue_cb_event_enable(self.ptr.as_ptr(), Some(wake), opaque) };
        self.waker = Some(waker);
    }

    fn poll(&self, timeout_ms: i32) -> Option<Event> {
        // SAFETY: the queue is live.
        NonNull::new(unsafe { sys::rd_kafka_queue_poll(self.ptr.as_ptr(), timeout_ms) }).map(Event)
    }
}

impl Drop for Queue {
    fn drop(&mut self) {
        // SAFETY: the queue is live, and the callback goes before its box does.
        unsafe {
            if self.waker.is_some() {
                sys::rd_kafka_queue_cb_event_enable(self.ptr.as_ptr(), None, ptr::null_mut());
            }
            sys::rd_kafka_queue_destroy(self.ptr.as_ptr());
        }
    }
}

/// An event, which never leaves the function that polled it.
struct Event(NonNull<sys::rd_kafka_event_t>);

impl Drop for Event {
    fn drop(&mut self) {
        // SAFETY: the event is ours, and is destroyed once.
        unsafe { sys::rd_kafka_event_destroy(self.0.as_ptr()) }
    }
}

/// # Safety
/// `message` must be live.
unsafe fn code_of(message: *const sys::rd_kafka_message_t) -> Code {
    // SAFETY: the field is a C enum, so an `int`, and is read without forming the Rust enum.
    unsafe { (&raw const (*message).err).cast::<Code>().read() }
}

/// # Safety
/// `text` must be null, or a live C string.
unsafe fn owned(text: *const c_char) -> String {
    // SAFETY: as the caller promises.
    if text.is_null() { String::new() } else { unsafe { CStr::from_ptr(text) }.to_string_lossy().into_owned() }
}

/// # Safety
/// `data` must be null, or point to `len` bytes that live for `'a`.
unsafe fn bytes<'a>(data: *const c_void, len: usize) -> Option<&'a [u8]> {
    // SAFETY: as the caller promises.
    (!data.is_null()).then(|| unsafe { std::slice::from_raw_parts(data.cast(), len) })
}

/// A leader epoch, of which -1 stands for none.
fn epoch(number: i32) -> Option<i32> {
    (number >= 0).then_some(number)
}

/// Legal topic names have no NUL. Any other becomes the empty name, which no topic has.
fn c_name(topic: &str) -> CString {
    CString::new(topic).unwrap_or_default()
}
