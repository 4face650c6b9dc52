//! Writes that do not get through: noticing them, saying why, and giving them back where that is of use.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use kafka_protocol::ResponseError::*;

use super::Sender;
use super::topics::PartitionKey;
use crate::error::describe;
use crate::produce::Event;

/// Once records have waited this long, the cluster is asked about their topic, and is believed if it has none.
const OVERDUE: Duration = Duration::from_secs(1);

/// They have stalled after this long if a cause is known, and after twice as long if none is.
const STALLED: Duration = Duration::from_secs(5);

/// A stall outlasts its records by this long, as records that were given back are about to be sent again.
const GRACE: Duration = Duration::from_secs(2);

const NO_CAUSE: &str =
    "the broker does not answer; it may be overloaded, or be holding this client to a quota (`producer_byte_rate`)";

#[derive(Default)]
pub(super) struct Stalls {
    /// Why the last lookup failed, if it did.
    pub(super) cluster_trouble: Option<String>,
    /// The size of the largest request that a broker has answered.
    pub(super) largest_answered: usize,
    /// What the owner was last told.
    told: HashMap<usize, Arc<str>>,
}

impl Sender {
    pub(super) fn check_stalls(&mut self, now: Instant) {
        let mut stalls = HashMap::new();
        for key in std::mem::take(&mut self.busy) {
            self.check_partition(key, now);
            let topic = &self.topics[key.topic];
            let Some(wait) = &topic.partitions[key.partition].wait else { continue };
            self.busy.push(key);
            for (&sink, stall) in topic.sinks.iter().filter_map(|sink| Some((sink, wait.stall.as_ref()?))) {
                stalls.entry(sink).or_insert_with(|| stall.clone());
            }
        }
        if stalls != self.stalls.told {
            self.stalls.told.clone_from(&stalls);
            self.events.push(Event::Stalls(stalls));
        }
    }

    fn check_partition(&mut self, key: PartitionKey, now: Instant) {
        let partition = &mut self.topics[key.topic].partitions[key.partition];
        if partition.sequencer.is_empty() {
            partition.wait.take_if(|wait| wait.stall.is_none() || wait.busy_at + GRACE <= now);
            return;
        }
        let Some(wait) = &mut partition.wait else { return };
        wait.busy_at = now;
        let waited = now.saturating_duration_since(wait.since + self.settings.linger);
        if waited >= OVERDUE {
            self.handle_overdue(key, waited);
        }
    }

    fn handle_overdue(&mut self, key: PartitionKey, waited: Duration) {
        let topic = &self.topics[key.topic];
        let sequencer = &topic.partitions[key.partition].sequencer;
        self.lookups.ask(&topic.name);
        // Nothing else can be written either, while the whole cluster is away.
        let has_cluster = self.stalls.cluster_trouble.is_none();
        // The owner knows whether to create such a topic, to wait for it, or to fail the records.
        let is_gone = has_cluster
            && match self.metadata.topics.get(&topic.name) {
                Some(Err(error)) => {
                    matches!(error, UnknownTopicOrPartition | TopicAuthorizationFailed | InvalidTopicException)
                }
                Some(Ok(described)) => described.leaders.len() <= key.partition,
                None => false,
            };
        let cause = match self.cause(key) {
            Some(cause) if waited >= STALLED || is_gone || sequencer.cut_bytes().is_some() => Some(cause),
            None if waited >= 2 * STALLED => Some(NO_CAUSE.into()),
            _ => None,
        };
        let stall = cause.map(|cause| format!("writes to topic {} do not get through: {cause}", topic.name).into());
        let has_cancelled = || sequencer.records().any(|&entry| self.parcels.of(entry).is_cancelled());
        let is_worth_giving_back = is_gone || has_cluster && stall.is_some() && has_cancelled();
        if let Some(wait) = self.topics[key.topic].partitions[key.partition].wait.as_mut().filter(|_| stall.is_some()) {
            wait.stall = stall;
        }
        if is_worth_giving_back {
            self.ask_to_withdraw(key.topic);
        }
    }

    pub(super) fn ask_to_withdraw(&mut self, topic: usize) {
        if !std::mem::replace(&mut self.topics[topic].is_stuck, true) {
            self.events.push(Event::Stuck(topic));
        }
    }

    fn cause(&self, key: PartitionKey) -> Option<String> {
        let (topic, number) = (&self.topics[key.topic], key.partition);
        let partition = &topic.partitions[number];
        if let Some(bytes) = partition.sequencer.cut_bytes() {
            return Some(too_large(&format!("a batch of {bytes} bytes")) + ", so set `batch.size` below that");
        }
        if let Some(trouble) = self.stalls.cluster_trouble.as_ref().or(self.identities.trouble.as_ref()) {
            return Some(trouble.clone());
        }
        match self.metadata.topics.get(&topic.name)? {
            Err(UnknownTopicOrPartition) => return Some(format!("topic {} does not exist", topic.name)),
            Err(error) => return Some(describe(*error)),
            Ok(_) => {}
        }
        let Some(leader) = self.leader(key) else { return Some(format!("partition {number} has no leader")) };
        if let Some(trouble) = self.brokers.get(&leader).and_then(|broker| broker.trouble.as_ref()) {
            return Some(format!("partition {number}: {trouble}"));
        }
        Some(match partition.wait.as_ref()?.error? {
            NotEnoughReplicas | NotEnoughReplicasAfterAppend => format!(
                "partition {number}: Not enough in-sync replicas (bring brokers back, or lower the topic's \
                 `min.insync.replicas`)"
            ),
            error => format!("partition {number}: {}", describe(error)),
        })
    }
}

/// What to say when the broker closes the connection whenever it is sent `what`.
pub fn too_large(what: &str) -> String {
    format!(
        "the broker closes the connection each time that it is sent {what}: it is probably over the broker's limit on a \
         request (`socket.request.max.bytes`)"
    )
}
