//! Reads back what the brokers hold: the topics, and the group's own log of commits.

use std::mem::ManuallyDrop;

use spouthost_tests::{Record, Topic};

use crate::history::{Commit, DeadLetter, Delivery, History, Input, Partition, Source};
use crate::workload::{Topics, count};

pub(crate) fn outputs(topics: &Topics) -> impl Iterator<Item = Delivery> {
    settled(&topics.output).map(|record| delivery(&record, topics))
}

pub(crate) fn dead_letters(topics: &Topics) -> Vec<DeadLetter> {
    let error = |record: &Record| record.header_text("spout.error").unwrap_or_default().to_owned();
    let letters = settled(&topics.dead_letters);
    letters.map(|record| DeadLetter { delivery: delivery(&record, topics), error: error(&record) }).collect()
}

pub(crate) fn commits(topics: &Topics, group: &str) -> Vec<Commit> {
    // Dropping a handle would ask for its topic to be deleted.
    let offsets = ManuallyDrop::new(topics.main.kafka().missing_topic("__consumer_offsets"));
    settled(&offsets).filter_map(|record| commit(&record, topics, group)).collect()
}

/// Requires that the input topics hold all that was written to them and not cut off, and nothing else.
pub(crate) fn confirm_inputs(topics: &Topics, history: &History) {
    let is_kept = |input: &&Input| !history.effects.cuts.iter().any(|cut| cut.destroys(input));
    let kept = history.inputs.iter().filter(is_kept).map(|input| (input.id, input.partition, input.offset));
    let mut held = Vec::new();
    for source in [Source::Main, Source::Minor] {
        held.extend(
            settled(topics.input(source))
                .map(|record| (topics.id(&record), Partition { source, number: record.partition }, record.offset)),
        );
    }
    held.sort_unstable();
    assert!(kept.eq(held), "Kafka itself lost or repeated input");
}

/// A killed member's open transaction hides all that follows it, until the broker aborts it.
fn settled(topic: &Topic) -> impl Iterator<Item = Record> {
    topic.wait_for_transactions().reader(&[])
}

fn delivery(record: &Record, topics: &Topics) -> Delivery {
    Delivery {
        id: topics.id(record),
        time: record.timestamp.expect("the broker's time"),
        count: record.value.as_deref().and_then(count),
    }
}

/// The key of a commit is a type of 0 or 1, the group, the topic and the partition. Its value is a version, the
/// offset, and more.
fn commit(record: &Record, topics: &Topics, group: &str) -> Option<Commit> {
    let [0, 0 | 1, key @ ..] = record.key.as_deref()? else { return None };
    let (its_group, key) = string(key)?;
    let (topic, key) = string(key)?;
    (its_group == group).then_some(Commit {
        partition: Partition { source: topics.source(topic)?, number: i32::from_be_bytes(*key.first_chunk()?) },
        offset: i64::from_be_bytes(*record.value.as_deref()?.get(2..)?.first_chunk()?),
        time: record.timestamp?,
    })
}

fn string(bytes: &[u8]) -> Option<(&str, &[u8])> {
    let (length, rest) = bytes.split_first_chunk()?;
    let (text, rest) = rest.split_at_checked(u16::from_be_bytes(*length).into())?;
    Some((str::from_utf8(text).ok()?, rest))
}
