//! The records and the pipeline. A record's value is its unique number, and for a few also a marker for the plugin.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicI32, AtomicU32};
use std::thread::sleep;
use std::time::{Duration, Instant};

use spouthost_tests::{Pipeline, Record, Topic, plugin};

use crate::checker::Input;
use crate::trial::Plan;

/// The broker stamps each delivery, so that it can be placed before or after a commit.
pub(crate) const OUTPUT_CONFIGS: &[(&str, &str)] =
    &[("message.timestamp.type", "LogAppendTime"), ("max.message.bytes", "500000")];

/// Refuses every output, as the plugin pads them, but not a transaction's marker: Kafka never retries one of those,
/// and the transaction would stay open for good.
pub(crate) const REFUSE_OUTPUTS: (&str, &str) = ("max.message.bytes", "110");

/// As a number of shares: write whatever is left, without pacing.
pub(crate) const ALL_AT_ONCE: u32 = u32::MAX;

const KEYS: u64 = 101;
const FILTER: &str = " !filter";

pub(crate) struct Topics {
    pub(crate) input: Topic,
    pub(crate) output: Topic,
    pub(crate) dead_letters: Topic,
}

pub(crate) fn pipeline(topics: &Topics) -> Pipeline {
    Pipeline::reading(&topics.input)
        .transform(plugin("scripted"), "settings.inflate = 64")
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

/// What the faults tell the thread that writes the input.
pub(crate) struct Feed {
    /// How many partitions may be written to.
    pub(crate) partitions: AtomicI32,
    /// The records are cut into one share for the opening and one for each fault. This many may be written.
    pub(crate) shares: AtomicU32,
}

impl Feed {
    /// Writes a share in each `pace`, and holds back those of faults that are late, so that every fault meets traffic.
    pub(crate) fn write(&self, topic: &Topic, plan: &Plan) {
        let share = plan.records.div_ceil(u64::from(plan.faults) + 1);
        let (mut written, mut partitions) = (0, 0);
        let (mut producer, mut last) = (topic.kafka().producer(&[]), Instant::now());
        while written < plan.records {
            sleep(Duration::from_millis(50));
            if partitions != self.partitions.load(Relaxed) {
                // The old producer would not hear of a new partition for minutes.
                (partitions, producer) = (self.partitions.load(Relaxed), topic.kafka().producer(&[]));
            }
            let elapsed = std::mem::replace(&mut last, Instant::now()).elapsed();
            let due = written + (share as f64 * elapsed.div_duration_f64(plan.pace)).ceil() as u64;
            let due = match self.shares.load(Relaxed) {
                ALL_AT_ONCE => plan.records,
                shares => due.min(share * u64::from(shares)).min(plan.records),
            };
            producer.send(topic, (written..due).map(|id| record(id, partitions)));
            written = due;
        }
    }
}

fn record(id: u64, partitions: i32) -> Record {
    let marker = match id {
        _ if id % 499 == 7 => " !invalid",
        _ if id % 4999 == 11 => " !retry:2",
        _ if id % 9973 == 13 => " !retry",
        // Too large for the output topic, which refuses its whole batch. A short run needs a few as well.
        _ if id % 99_991 == 19 || id < 20_000 && id % 3001 == 1500 => " !inflate:600000",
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
