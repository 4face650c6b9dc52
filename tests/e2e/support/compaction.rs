//! Compacted topics.

use spouthost_tests::{Record, Topic, wait_until};

/// The configs of a topic that is compacted as soon as it can be.
pub(crate) const COMPACTED: &[(&str, &str)] =
    &[("cleanup.policy", "compact"), ("segment.ms", "100"), ("min.cleanable.dirty.ratio", "0.01")];

/// Writes `new` under `key` until the record at `offset` is gone. Only later writes roll a segment for the cleaner.
pub(crate) fn compact_away(topic: &Topic, key: &str, offset: i64) {
    let producer = topic.kafka().producer(&[]);
    wait_until("compaction", || {
        producer.send(topic, [Record::new("new").key(key)]);
        topic.read().iter().all(|record| record.offset != offset)
    });
}
