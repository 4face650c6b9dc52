//! Reads back what happened, from the topics and from the group's own log of commits.

use std::mem::ManuallyDrop;

use spouthost_tests::{Record, Topic, wait_until};

use crate::checker::{Commit, Delivery, History};
use crate::workload::{self, Topics};

pub(crate) fn read(topics: &Topics, group: &str) -> History {
    // Dropping a handle would ask for its topic to be deleted.
    let offsets = ManuallyDrop::new(topics.input.kafka().missing_topic("__consumer_offsets"));
    History {
        inputs: settled(&topics.input).map(|record| workload::input(&record)).collect(),
        outputs: settled(&topics.output).map(|record| delivery(&record)).collect(),
        dead_letters: settled(&topics.dead_letters).map(|record| delivery(&record)).collect(),
        commits: settled(&offsets).filter_map(|record| commit(&record, group)).collect(),
    }
}

/// A killed member's open transaction hides all that follows it, until the broker aborts it.
fn settled(topic: &Topic) -> impl Iterator<Item = Record> {
    wait_until("open transactions to end", || topic.stable_ends() == topic.ends());
    topic.reader(&[])
}

fn delivery(record: &Record) -> Delivery {
    Delivery { id: workload::id(record), time: record.timestamp.expect("the broker's time") }
}

/// The key of a commit is a type of 0 or 1, the group, the topic and the partition. Its value is a version, the
/// offset, and more.
fn commit(record: &Record, group: &str) -> Option<Commit> {
    let [0, 0 | 1, key @ ..] = record.key.as_deref()? else { return None };
    let (its_group, key) = string(key)?;
    let (_topic, key) = string(key)?;
    (its_group == group.as_bytes()).then_some(Commit {
        partition: i32::from_be_bytes(*key.first_chunk()?),
        offset: i64::from_be_bytes(*record.value.as_deref()?.get(2..)?.first_chunk()?),
        time: record.timestamp?,
    })
}

fn string(bytes: &[u8]) -> Option<(&[u8], &[u8])> {
    let (length, rest) = bytes.split_first_chunk()?;
    rest.split_at_checked(u16::from_be_bytes(*length).into())
}
