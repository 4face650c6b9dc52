//! One of the fleet's compacted topics, as Kafka holds it.

use spouthost_tests::{Kafka, Record, Topic, wait_until};

/// The lag is the servers' time to write a record again that an old one has displaced. Their own topics allow an hour.
const CONFIGS: &[(&str, &str)] = &[
    ("cleanup.policy", "compact"),
    ("segment.ms", "100"),
    ("min.cleanable.dirty.ratio", "0"),
    ("min.compaction.lag.ms", "5000"),
];

pub(super) struct Journal {
    pub(super) topic: Topic,
    /// What the topic held before the faults.
    old: Vec<Record>,
}

impl Journal {
    pub(super) fn create(kafka: &Kafka, name: String) -> Self {
        let topic = kafka.missing_topic(name);
        topic.create_with(1, CONFIGS);
        Self { topic, old: Vec::new() }
    }

    pub(super) fn remember(&mut self) {
        self.old = Vec::from_iter(self.topic.reader(&[]).map(|record| Record { timestamp: None, ..record }));
    }

    /// Writes the remembered records again, the last one first.
    pub(super) fn replay(&self) {
        self.topic.produce(self.old.iter().rev().cloned());
    }

    /// How many of its records compaction has taken, and how many it has had.
    pub(super) fn compacted(&self) -> (usize, usize) {
        let end = self.topic.ends()[0];
        (end as usize - self.topic.reader(&[]).filter(|record| record.offset < end).count(), end as usize)
    }

    /// Waits until compaction has passed all that it holds now, which shows when a copy of its first record is gone.
    pub(super) fn compact(&self) {
        let (producer, first) = (self.topic.kafka().producer(&[]), &self.old[0]);
        producer.send(&self.topic, [first.clone()]);
        let end = self.topic.ends()[0];
        wait_until(&format!("the compaction of {}", self.topic), || {
            // Only a later write closes a segment.
            producer.send(&self.topic, [first.clone()]);
            self.topic.reader(&[]).find(|record| record.key == first.key).is_some_and(|record| record.offset >= end)
        });
    }
}
