//! The records that flow through the fleet's pipeline, and what comes out.

use std::sync::Mutex;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::thread::{self, sleep};
use std::time::Duration;

use spouthost_tests::{Kafka, Record, Topic};

use super::history::{Output, PARTITIONS};
use crate::history::now;
use crate::plan::MEMBERS;

/// Each partition gets a record this often.
const TICK: Duration = Duration::from_millis(20);

/// Each server has a partitioner of its own, which sends [`KEY`] to the output partition with its slot's number.
pub(super) const PARTITIONERS: [&str; MEMBERS] = ["murmur2_random", "consistent_random", "fnv1a_random"];
const KEY: &str = "key-4";

pub(super) struct Traffic {
    pub(super) input: Topic,
    pub(super) output: Topic,
    produced: Mutex<Vec<i64>>,
}

struct SetOnDrop<'a>(&'a AtomicBool);

impl Traffic {
    pub(super) fn new(kafka: &Kafka) -> Self {
        let output = kafka.topic_with(MEMBERS as i32, &[("message.timestamp.type", "LogAppendTime")]);
        Self { input: kafka.topic(PARTITIONS as i32), output, produced: Mutex::default() }
    }

    /// Keeps records flowing until `work` returns or panics.
    pub(super) fn during<T>(&self, work: impl FnOnce() -> T) -> T {
        let is_over = AtomicBool::new(false);
        thread::scope(|scope| {
            scope.spawn(|| self.feed(&is_over));
            let _end = SetOnDrop(&is_over);
            work()
        })
    }

    pub(super) fn next_id(&self) -> usize {
        self.produced.lock().unwrap().len()
    }

    pub(super) fn produced(&self) -> Vec<i64> {
        self.produced.lock().unwrap().clone()
    }

    pub(super) fn outputs(&self) -> Vec<Output> {
        let output = |record: Record| Output {
            id: record.text().parse().expect("an id"),
            server: record.partition as usize,
            version: record.header_text("version").and_then(|text| text.parse().ok()).expect("a version"),
            time: record.timestamp.expect("a time"),
        };
        self.output.reader(&[]).map(output).collect()
    }

    fn feed(&self, is_over: &AtomicBool) {
        let producer = self.input.kafka().producer(&[]);
        let record = |id: usize| Record::new(id.to_string()).key(KEY).partition((id % PARTITIONS) as i32);
        while !is_over.load(Relaxed) {
            let first = self.next_id();
            self.produced.lock().unwrap().extend([now(); PARTITIONS]);
            producer.send(&self.input, (first..first + PARTITIONS).map(record));
            sleep(TICK);
        }
    }
}

impl Drop for SetOnDrop<'_> {
    fn drop(&mut self) {
        self.0.store(true, Relaxed);
    }
}
