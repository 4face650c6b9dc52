//! librdkafka's callbacks for a consumer. They only queue what they bring, so nothing is waited for inside a poll.

use std::collections::VecDeque;
use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::anyhow;
use crossbeam_channel::Sender;
use parking_lot::Mutex;
use rdkafka::config::RDKafkaLogLevel;
use rdkafka::consumer::{BaseConsumer, ConsumerContext};
use rdkafka::error::{KafkaError, KafkaResult, RDKafkaErrorCode};
use rdkafka::types::RDKafkaRespErr;
use rdkafka::{ClientContext, TopicPartitionList};
use spouthost_core::cluster::CommitError;
use spouthost_core::member::GroupEvent;

use super::NO_GROUP;
use super::assignment::{assign, unassign};
use crate::TopicPartition;
use crate::config::Properties;
use crate::kafka::librdkafka::client_log::ClientLog;
use crate::kafka::librdkafka::commit_list::refusal_of;
use crate::kafka::librdkafka::list::partition_list;
use crate::kafka::librdkafka::topic_ids::TopicIds;

pub(in crate::kafka) struct Context {
    pub(in crate::kafka) properties: Properties,
    pub(in crate::kafka) log: ClientLog,
    pub(super) topic_ids: Mutex<TopicIds>,
    events: Mutex<VecDeque<GroupEvent>>,
    is_closing: AtomicBool,
    _alive: Sender<()>,
}

impl Context {
    /// `alive` is dropped when the client is gone.
    pub(super) fn new(properties: &Properties, alive: Sender<()>) -> Self {
        Self {
            properties: properties.clone(),
            log: ClientLog::new(properties),
            topic_ids: Mutex::default(),
            events: Mutex::default(),
            is_closing: AtomicBool::new(false),
            _alive: alive,
        }
    }

    /// Why a request of this consumer failed, and what to do about it if that is known.
    pub(in crate::kafka) fn explain(&self, error: &KafkaError) -> anyhow::Error {
        anyhow!(self.log.advise(&self.log.explain_failure(error)))
    }

    pub(super) fn has_events(&self) -> bool {
        !self.events.lock().is_empty()
    }

    pub(super) fn next_event(&self) -> Option<GroupEvent> {
        self.events.lock().pop_front()
    }

    /// A consumer that is closing takes nothing and drains nothing, so its rebalances are answered at once.
    pub(super) fn begin_closing(&self, client: &BaseConsumer<Self>) {
        self.is_closing.store(true, Ordering::Relaxed);
        while let Some(event) = self.next_event() {
            answer_at_once(client, &event);
        }
    }

    /// librdkafka looks for the coordinator of [`NO_GROUP`] too, and it does not matter what comes of that.
    fn concerns_no_group(&self, text: &str) -> bool {
        self.properties.get("group.id").is_none() && (text.contains(NO_GROUP) || text.contains("FindCoordinator"))
    }
}

impl ClientContext for Context {
    fn log(&self, level: RDKafkaLogLevel, facility: &str, message: &str) {
        if matches!(level, RDKafkaLogLevel::Debug) {
            self.topic_ids.lock().read_line(message);
            if is_early_rejoin(message) {
                self.events.lock().push_back(GroupEvent::RejoinedEarly);
            }
            if self.properties.get("debug").is_none() {
                return;
            }
        }
        self.log.log(level, facility, message);
    }

    fn error(&self, error: KafkaError, reason: &str) {
        if !self.concerns_no_group(reason) {
            self.log.error(error, reason);
        }
    }

    fn stats_raw(&self, json: &[u8]) {
        self.log.stats_raw(json);
    }
}

impl ConsumerContext for Context {
    fn rebalance(&self, client: &BaseConsumer<Self>, kind: RDKafkaRespErr, list: &mut TopicPartitionList) {
        let partitions = list.elements().iter().map(|it| TopicPartition::new(it.topic(), it.partition())).collect();
        let event = match kind {
            RDKafkaRespErr::RD_KAFKA_RESP_ERR__ASSIGN_PARTITIONS => GroupEvent::Assign(partitions),
            _ => GroupEvent::Revoke(partitions),
        };
        if self.is_closing.load(Ordering::Relaxed) {
            answer_at_once(client, &event);
        } else {
            self.events.lock().push_back(event);
        }
    }

    fn commit_callback(&self, result: KafkaResult<()>, offsets: &TopicPartitionList) {
        // The broker may take some partitions and refuse others.
        let result = result.and_then(|()| offsets.elements().iter().try_for_each(|element| element.error()));
        let result = result.map_err(|error| {
            let code = error.rdkafka_error_code().unwrap_or(RDKafkaErrorCode::Unknown);
            CommitError { reason: code.to_string(), refusal: refusal_of(&error) }
        });
        self.events.lock().push_back(GroupEvent::Committed(result));
    }
}

/// A change in a topic's metadata makes librdkafka join again in any state. It tells of that only in a debug line.
fn is_early_rejoin(line: &str) -> bool {
    let state = line.split_once("metadata change: rejoining group in state ").map(|(_, state)| state);
    matches!(state, Some("wait-unassign-call" | "wait-incr-unassign-to-complete"))
}

fn answer_at_once(client: &BaseConsumer<Context>, event: &GroupEvent) {
    // An error changes nothing for a consumer that is closing.
    let _ = match event {
        GroupEvent::Assign(_) => assign(client, &TopicPartitionList::new()),
        GroupEvent::Revoke(partitions) => unassign(client, &partition_list(partitions)),
        _ => Ok(()),
    };
}
