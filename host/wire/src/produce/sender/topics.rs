//! The topics that are written, and which partition each record goes to.

use std::sync::Arc;
use std::time::Instant;

use kafka_protocol::ResponseError;
use kafka_protocol::messages::TopicName;
use kafka_protocol::protocol::StrBytes;

use super::Sender;
use crate::metadata::Metadata;
use crate::produce::parcels::Entry;
use crate::produce::sequencer::{Rules, Sequencer};
use crate::produce::{Contents, Envelope, Event, Outcome};

pub(super) struct Topic {
    pub(super) name: Arc<str>,
    pub(super) wire_name: TopicName,
    /// How many partitions keys are spread over. A topic that was created again may have fewer than `partitions`.
    pub(super) count: usize,
    pub(super) partitions: Vec<Partition>,
    /// The sinks that have written to it.
    pub(super) sinks: Vec<usize>,
    /// The partition for records without a key, and until when.
    sticky: Option<(usize, Instant)>,
    /// Whether the owner has been asked to withdraw its records.
    pub(super) is_stuck: bool,
}

pub(super) struct Partition {
    pub(super) sequencer: Sequencer<Entry>,
    /// About how large the records are that were queued last.
    pub(super) record_bytes: usize,
    /// The broker that its last batch went to.
    pub(super) broker: Option<i32>,
    /// While the partition is among the busy ones, this says how it is doing.
    pub(super) wait: Option<Wait>,
}

pub(super) struct Wait {
    /// When a record was last written or refused, or the first came.
    pub(super) since: Instant,
    /// When it was last seen to have records.
    pub(super) busy_at: Instant,
    /// The broker's last error since then.
    pub(super) error: Option<ResponseError>,
    pub(super) stall: Option<Arc<str>>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct PartitionKey {
    pub(super) topic: usize,
    pub(super) partition: usize,
}

impl Wait {
    fn new(now: Instant) -> Self {
        Self { since: now, busy_at: now, error: None, stall: None }
    }
}

impl Sender {
    pub(super) fn open(&mut self, number: usize, name: Arc<str>, partitions: i32) {
        self.lookups.ask(&name);
        self.ask_for_identity();
        if number == self.topics.len() {
            self.topic_numbers.insert(name.clone(), number);
            let wire_name = StrBytes::from(name.to_string()).into();
            let (partitions, sinks) = (Vec::new(), Vec::new());
            self.topics.push(Topic { name, wire_name, count: 0, partitions, sinks, sticky: None, is_stuck: false });
        }
        let rules = Rules {
            may_repeat: self.settings.may_repeat,
            batch_bytes: self.settings.batch_bytes,
            batch_records: self.settings.batch_records,
            retry: self.client.settings().retry,
        };
        let topic = &mut self.topics[number];
        (topic.count, topic.sticky) = (partitions.max(1) as usize, None);
        let new = || Partition { sequencer: Sequencer::new(rules), record_bytes: 0, broker: None, wait: None };
        topic.partitions.resize_with(topic.partitions.len().max(topic.count), new);
    }

    /// Queues each record for its partition.
    pub(super) fn place(&mut self, sink: usize, envelopes: &[Envelope], contents: Arc<dyn Contents>, now: Instant) {
        contents.warm(envelopes.len());
        let size = contents.size();
        let record_bytes = size.bytes / size.records.max(1);
        let mut entries = self.parcels.insert(sink, envelopes, contents.clone(), now);
        for of_topic in envelopes.chunk_by(|one, other| one.topic == other.topic) {
            let number = of_topic[0].topic.0;
            let topic = &mut self.topics[number];
            if !topic.sinks.contains(&sink) {
                topic.sinks.push(sink);
            }
            for (envelope, entry) in of_topic.iter().zip(&mut entries) {
                let by_key = || self.settings.partitioner.of(contents.key(envelope.id, &mut self.scratch), topic.count);
                let index = match envelope.partition.map(|partition| partition as usize).or_else(by_key) {
                    Some(index) => index,
                    None => topic.sticky_partition(&self.metadata, now, now + self.settings.stickiness),
                };
                let partition = &mut topic.partitions[index];
                if partition.wait.is_none() {
                    let key = PartitionKey { topic: number, partition: index };
                    self.busy.insert(self.busy.partition_point(|&busy| busy < key), key);
                }
                // Records that were given back are about to come again, and their stall goes on.
                if partition.sequencer.is_empty() && partition.wait.as_ref().is_none_or(|it| it.stall.is_none()) {
                    partition.wait = Some(Wait::new(now));
                }
                partition.record_bytes = record_bytes;
                partition.sequencer.push(entry);
            }
        }
    }

    /// Passes on the outcomes that a partition has come to.
    pub(super) fn settle(&mut self, key: PartitionKey, now: Instant) {
        let partition = &mut self.topics[key.topic].partitions[key.partition];
        while let Some((entries, outcome)) = partition.sequencer.poll_outcome() {
            if matches!(outcome, Outcome::Written | Outcome::Refused(_)) {
                partition.wait = Some(Wait::new(now));
            }
            self.parcels.settle(&entries, &outcome, key.topic, &mut self.events);
        }
    }

    pub(super) fn handle_metadata(&mut self, metadata: Metadata, now: Instant) {
        self.stalls.cluster_trouble = None;
        for (name, described) in &metadata.topics {
            let Some(&number) = self.topic_numbers.get(name) else { continue };
            match described {
                Ok(topic) if topic.leaders.len() == self.topics[number].count => {}
                Err(ResponseError::TopicAuthorizationFailed) => self.events.push(Event::Forbidden(number)),
                Ok(_) | Err(ResponseError::UnknownTopicOrPartition) => self.events.push(Event::Changed(number)),
                Err(_) => {}
            }
        }
        self.metadata.update(metadata);
        self.abandon_deposed_leaders(now);
    }
}

impl Topic {
    /// The partition for a record that may go anywhere. A new one is chosen among those that have a leader.
    fn sticky_partition(&mut self, metadata: &Metadata, now: Instant, until: Instant) -> usize {
        if let Some((partition, _)) = self.sticky.filter(|(_, until)| now < *until) {
            return partition;
        }
        let first = fastrand::usize(..self.count);
        let described = metadata.topic(&self.name);
        let has_leader = |&partition: &usize| described.is_some_and(|topic| topic.leader(partition as i32).is_some());
        let partition = (first..self.count).chain(0..first).find(has_leader).unwrap_or(first);
        self.sticky = Some((partition, until));
        partition
    }
}
