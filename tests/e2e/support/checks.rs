//! Assertions that many tests share.

use std::collections::HashSet;
use std::time::Duration;

use spouthost_tests::{Record, Spout, Topic, numbers};

/// How long a test watches for something that must not happen: many times the intervals that it sets.
pub(crate) const A_WHILE: Duration = Duration::from_millis(1500);

/// The values that all these processes printed.
pub(crate) fn printed<'a>(spouts: impl IntoIterator<Item = &'a Spout>) -> Vec<String> {
    spouts.into_iter().flat_map(Spout::values).collect()
}

pub(crate) fn texts(records: &[Record]) -> Vec<&str> {
    records.iter().map(Record::text).collect()
}

/// How Spout's messages name a record.
pub(crate) fn place(topic: &Topic, partition: i32, offset: i64) -> String {
    format!("topic {topic} partition {partition} offset {offset}")
}

#[track_caller]
pub(crate) fn assert_none_lost(values: &[String], count: u64) {
    let mut distinct = numbers(values);
    distinct.dedup();
    assert_eq!((0..count).find(|n| distinct.binary_search(n).is_err()), None, "the first lost record");
    assert_eq!(distinct.len() as u64, count, "distinct records");
}

#[track_caller]
pub(crate) fn assert_none_repeated(values: &[String]) {
    let mut seen = HashSet::new();
    assert_eq!(values.iter().find(|value| !seen.insert(*value)), None, "the first repeated record");
}

#[track_caller]
pub(crate) fn assert_each_once(values: &[String], count: u64) {
    assert_none_lost(values, count);
    assert_none_repeated(values);
}

/// Requires that every offset below these commits was printed by one of the processes.
#[track_caller]
pub(crate) fn assert_only_printed_is_committed<'a>(commits: &[i64], spouts: impl IntoIterator<Item = &'a Spout>) {
    let tuples = spouts.into_iter().flat_map(Spout::tuples);
    let printed: HashSet<_> = tuples.map(|tuple| (tuple.partition, tuple.offset)).collect();
    let mut committed =
        (0..).zip(commits).flat_map(|(partition, end)| (0..*end).map(move |offset| (partition, offset)));
    assert_eq!(committed.find(|place| !printed.contains(place)), None, "committed ({commits:?}) but never printed");
}
