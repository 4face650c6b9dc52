//! Describes and creates topics. The wrapper cannot describe them, and drops a broker's reason for a refusal.

use std::collections::{BTreeMap, BTreeSet};
use std::mem::transmute;
use std::ptr::{self, NonNull};
use std::sync::Arc;
use std::time::Duration;

use rdkafka::bindings::{self as sys, rd_kafka_AclOperation_t as Operation};
use rdkafka::types::{RDKafkaAdminOp, RDKafkaErrorCode, RDKafkaRespErr};
use spouthost_core::cluster::TopicId;

use super::{Client, Code, Event, c_name, known, owned};
use crate::config::NewTopics;

/// What a broker says of a topic.
#[derive(Debug)]
pub(in crate::kafka) struct DescribedTopic {
    /// Brokers before Kafka 2.8 give no id.
    pub(in crate::kafka) id: Option<TopicId>,
    /// Each partition's leader, if it has one.
    pub(in crate::kafka) leaders: BTreeMap<i32, Option<i32>>,
    /// False only if the broker has said that this user may not write.
    pub(in crate::kafka) may_write: bool,
}

/// Why a topic was not created.
pub(in crate::kafka) struct Failure {
    pub(in crate::kafka) code: RDKafkaErrorCode,
    /// The broker's own words.
    pub(in crate::kafka) message: String,
}

/// A result for each topic, unless the request as a whole failed.
type ByTopic<T> = Result<BTreeMap<String, T>, RDKafkaErrorCode>;

/// Asks `broker`, or else the controller, about `topics`. Unlike a request for metadata, this makes no handle on them.
pub(in crate::kafka) fn describe_topics(
    client: &dyn Client,
    topics: &BTreeSet<&str>,
    broker: Option<i32>,
    timeout: Duration,
) -> ByTopic<Result<DescribedTopic, RDKafkaErrorCode>> {
    let names: Vec<_> = topics.iter().map(|topic| c_name(topic)).collect();
    let mut pointers: Vec<_> = names.iter().map(|name| name.as_ptr()).collect();
    // SAFETY: the client, the names and all that `ask` passes are live, and the request copies the collection.
    let event = ask(client, timeout, |options, queue| unsafe {
        let collection = sys::rd_kafka_TopicCollection_of_topic_names(pointers.as_mut_ptr(), pointers.len());
        if let Some(broker) = broker {
            sys::rd_kafka_AdminOptions_set_broker(options, broker, ptr::null_mut(), 0);
        }
        sys::rd_kafka_AdminOptions_set_include_authorized_operations(options, 1);
        sys::rd_kafka_DescribeTopics(client.ptr(), collection, options, queue);
        sys::rd_kafka_TopicCollection_destroy(collection);
    })?;
    // SAFETY: the event answers this request, owns all that is read from it, and outlives this block.
    unsafe {
        let result = sys::rd_kafka_event_DescribeTopics_result(event.0.as_ptr());
        let mut count = 0;
        let topics = sys::rd_kafka_DescribeTopics_result_topics(result, &mut count);
        let topics = (0..count).map(|index| *topics.add(index)).filter(|topic| !topic.is_null());
        Ok(topics.map(|topic| (owned(sys::rd_kafka_TopicDescription_name(topic)), description(topic))).collect())
    }
}

/// A topic to create.
pub(in crate::kafka) struct NewTopic {
    pub(in crate::kafka) name: Arc<str>,
    pub(in crate::kafka) partitions: i32,
    pub(in crate::kafka) settings: Arc<NewTopics>,
}

pub(in crate::kafka) fn create_topics(
    client: &dyn Client,
    topics: &[NewTopic],
    timeout: Duration,
) -> ByTopic<Result<(), Failure>> {
    // SAFETY: the client and all that `ask` passes are live. Each text is copied, and so is each topic by the request.
    let event = ask(client, timeout, |options, queue| unsafe {
        let new = |NewTopic { name, partitions, settings }: &NewTopic| {
            let replicas = settings.replication.map_or(-1, |replicas| replicas as i32);
            let topic = sys::rd_kafka_NewTopic_new(c_name(name).as_ptr(), *partitions, replicas, ptr::null_mut(), 0);
            for (name, value) in settings.config.iter().filter(|_| !topic.is_null()) {
                sys::rd_kafka_NewTopic_set_config(topic, c_name(name).as_ptr(), c_name(value).as_ptr());
            }
            topic
        };
        let mut topics: Vec<_> = topics.iter().map(new).filter(|topic| !topic.is_null()).collect();
        sys::rd_kafka_AdminOptions_set_operation_timeout(options, millis(timeout / 2), ptr::null_mut(), 0);
        sys::rd_kafka_CreateTopics(client.ptr(), topics.as_mut_ptr(), topics.len(), options, queue);
        sys::rd_kafka_NewTopic_destroy_array(topics.as_mut_ptr(), topics.len());
    })?;
    // SAFETY: the event answers this request, owns all that is read from it, and outlives this block.
    unsafe {
        let result = sys::rd_kafka_event_CreateTopics_result(event.0.as_ptr());
        let mut count = 0;
        let topics = sys::rd_kafka_CreateTopics_result_topics(result, &mut count);
        let topics = (0..count).map(|index| *topics.add(index)).filter(|topic| !topic.is_null()).map(|topic| {
            let message = owned(sys::rd_kafka_topic_result_error_string(topic));
            let created = match raw_code(sys::rd_kafka_topic_result_error, topic) {
                0 => Ok(()),
                code => Err(Failure { code: known(code), message }),
            };
            (owned(sys::rd_kafka_topic_result_name(topic)), created)
        });
        Ok(topics.collect())
    }
}

/// The settings of `topics`, by name. A topic whose settings this user may not read has none.
pub(in crate::kafka) fn topic_settings(
    client: &dyn Client,
    topics: &BTreeSet<&str>,
    timeout: Duration,
) -> ByTopic<BTreeMap<String, String>> {
    // SAFETY: the client and all that `ask` passes are live. Each name is copied, and so is each resource by the request.
    let event = ask(client, timeout, |options, queue| unsafe {
        let kind = sys::rd_kafka_ResourceType_t::RD_KAFKA_RESOURCE_TOPIC;
        let resources = topics.iter().map(|name| sys::rd_kafka_ConfigResource_new(kind, c_name(name).as_ptr()));
        let mut resources: Vec<_> = resources.filter(|resource| !resource.is_null()).collect();
        sys::rd_kafka_DescribeConfigs(client.ptr(), resources.as_mut_ptr(), resources.len(), options, queue);
        sys::rd_kafka_ConfigResource_destroy_array(resources.as_mut_ptr(), resources.len());
    })?;
    // SAFETY: the event answers this request, owns all that is read from it, and outlives this block.
    unsafe {
        let result = sys::rd_kafka_event_DescribeConfigs_result(event.0.as_ptr());
        let mut count = 0;
        let resources = sys::rd_kafka_DescribeConfigs_result_resources(result, &mut count);
        let resources = (0..count).map(|index| *resources.add(index)).filter(|resource| !resource.is_null());
        let topics = resources.map(|resource| {
            let mut count = 0;
            let entries = sys::rd_kafka_ConfigResource_configs(resource, &mut count);
            let settings = (0..count).map(|index| *entries.add(index)).map(|entry| {
                (owned(sys::rd_kafka_ConfigEntry_name(entry)), owned(sys::rd_kafka_ConfigEntry_value(entry)))
            });
            (owned(sys::rd_kafka_ConfigResource_name(resource)), settings.collect())
        });
        Ok(topics.collect())
    }
}

/// Lets `send` make a request with these options and this queue, and waits for its answer.
fn ask(
    client: &dyn Client,
    timeout: Duration,
    send: impl FnOnce(*mut sys::rd_kafka_AdminOptions_t, *mut sys::rd_kafka_queue_t),
) -> Result<Event, RDKafkaErrorCode> {
    // SAFETY: the client is live, the request copies the options, and they and the queue are destroyed once.
    let event = unsafe {
        let queue = sys::rd_kafka_queue_new(client.ptr());
        let options = sys::rd_kafka_AdminOptions_new(client.ptr(), RDKafkaAdminOp::RD_KAFKA_ADMIN_OP_ANY);
        sys::rd_kafka_AdminOptions_set_request_timeout(options, millis(timeout), ptr::null_mut(), 0);
        send(options, queue);
        sys::rd_kafka_AdminOptions_destroy(options);
        let event = sys::rd_kafka_queue_poll(queue, millis(timeout));
        sys::rd_kafka_queue_destroy(queue);
        NonNull::new(event).map(Event).ok_or(RDKafkaErrorCode::OperationTimedOut)?
    };
    match event_code(&event) {
        0 => Ok(event),
        code => Err(known(code)),
    }
}

fn millis(time: Duration) -> i32 {
    i32::try_from(time.as_millis()).unwrap_or(i32::MAX)
}

/// # Safety
/// `topic` must be live.
unsafe fn description(topic: *const sys::rd_kafka_TopicDescription_t) -> Result<DescribedTopic, RDKafkaErrorCode> {
    // SAFETY: the description owns all that is read from it, and the error and a leader are checked for null.
    unsafe {
        let error = sys::rd_kafka_TopicDescription_error(topic);
        if !error.is_null() {
            return Err(known(raw_code(sys::rd_kafka_error_code, error)));
        }
        let id = sys::rd_kafka_TopicDescription_topic_id(topic);
        let (high, low) = (sys::rd_kafka_Uuid_most_significant_bits(id), sys::rd_kafka_Uuid_least_significant_bits(id));
        let id = u128::from(high as u64) << 64 | u128::from(low as u64);

        let mut count = 0;
        let mut allowed = 0;
        let partitions = sys::rd_kafka_TopicDescription_partitions(topic, &mut count);
        let leaders = (0..count).map(|index| *partitions.add(index)).map(|partition| {
            let leader = sys::rd_kafka_TopicPartitionInfo_leader(partition);
            let leader = (!leader.is_null()).then(|| sys::rd_kafka_Node_id(leader)).filter(|id| *id >= 0);
            (sys::rd_kafka_TopicPartitionInfo_partition(partition), leader)
        });

        let operations = sys::rd_kafka_TopicDescription_authorized_operations(topic, &mut allowed).cast::<i32>();
        let allows = |operation: Operation| (0..allowed).any(|index| *operations.add(index) == operation as i32);
        // This request needed Describe, so a list without it is from a server that does not fill the list in.
        let may_write =
            allows(Operation::RD_KAFKA_ACL_OPERATION_WRITE) || !allows(Operation::RD_KAFKA_ACL_OPERATION_DESCRIBE);
        Ok(DescribedTopic { id: (id != 0).then_some(id), leaders: leaders.collect(), may_write })
    }
}

pub(super) fn event_code(event: &Event) -> Code {
    type Getter<T> = unsafe extern "C" fn(*mut sys::rd_kafka_event_t) -> T;
    // SAFETY: the event is live. The function returns a C enum, so an `int`, and no Rust enum is formed.
    unsafe { transmute::<Getter<RDKafkaRespErr>, Getter<Code>>(sys::rd_kafka_event_error)(event.0.as_ptr()) }
}

/// # Safety
/// `of` must be live.
unsafe fn raw_code<T>(get: unsafe extern "C" fn(*const T) -> RDKafkaRespErr, of: *const T) -> Code {
    type Getter<T, R> = unsafe extern "C" fn(*const T) -> R;
    // SAFETY: the function returns a C enum, so an `int`, and no Rust enum is formed.
    unsafe { transmute::<Getter<T, RDKafkaRespErr>, Getter<T, Code>>(get)(of) }
}
