//! The records and the pipeline. A record's value is its unique number, and for a few also a marker for the plugin.

use std::thread::sleep;
use std::time::{Duration, Instant};

use spouthost_tests::{Pipeline, Record, Topic, plugin};

use crate::checker::Input;

/// The broker stamps each delivery, so that it can be placed before or after a commit.
pub(crate) const OUTPUT_CONFIGS: &[(&str, &str)] = &[("message.timestamp.type", "LogAppendTime")];

const KEYS: u64 = 101;
const FILTER: &str = " !filter";

pub(crate) struct Topics {
    pub(crate) input: Topic,
    pub(crate) output: Topic,
    pub(crate) dead_letters: Topic,
}

pub(crate) fn pipeline(topics: &Topics) -> Pipeline {
    Pipeline::reading(&topics.input)
        .transform(plugin("scripted"), "")
        .writing(&topics.output)
        .dead_letters(&topics.dead_letters)
        .property("session.timeout.ms", 4000)
        .property("heartbeat.interval.ms", 300)
        .property("reconnect.backoff.max.ms", 1000)
        .with(
            "source.refresh = '1s'
             commit = { interval = '100ms', drain = '2s' }
             retry = { attempts = 3, backoff = { first = '10ms', max = '500ms' }, max_in_a_row = 1_000_000 }",
        )
}

/// Writes the records evenly over `length`, to as many partitions as there are at the time.
pub(crate) fn feed(topic: &Topic, records: u64, length: Duration, partitions: impl Fn() -> i32) {
    let start = Instant::now();
    let (mut written, mut known) = (0, partitions());
    let mut producer = topic.kafka().producer(&[]);
    while written < records {
        sleep(Duration::from_millis(50));
        if partitions() != known {
            // The old producer would not hear of the new partition for minutes.
            (known, producer) = (partitions(), topic.kafka().producer(&[]));
        }
        let due = records.min((records as f64 * start.elapsed().div_duration_f64(length)) as u64);
        producer.send(topic, (written..due).map(|id| record(id, known)));
        written = due;
    }
}

fn record(id: u64, partitions: i32) -> Record {
    let marker = match id {
        _ if id % 499 == 7 => " !invalid",
        _ if id % 4999 == 11 => " !retry:2",
        _ if id % 9973 == 13 => " !retry",
        _ if id % 53 == 17 => FILTER,
        _ => "",
    };
    let key = id % KEYS;
    Record::new(format!("{id}{marker}")).key(key.to_string()).partition(key as i32 % partitions)
}

pub(crate) fn input(record: &Record) -> Input {
    let (id, Record { partition, offset, .. }) = (id(record), record);
    Input { id, key: id % KEYS, partition: *partition, offset: *offset, filtered: record.text().ends_with(FILTER) }
}

pub(crate) fn id(record: &Record) -> u64 {
    record.text().split(' ').next().and_then(|word| word.parse().ok()).expect("a value that starts with a number")
}
