//! Exactly-once into a compacted topic, which refuses the 1% of records that have no key.
//!
//! A run is timed from its launch until the group has committed every record.

use std::thread::sleep;
use std::time::{Duration, Instant};

use spouthost_tests::{Kafka, Pipeline, Record, Signal, Spout, Topic};

use crate::shared::measure::{Input, Run};
use crate::shared::pipelines::run_command;
use crate::shared::process::{cpu_time, peak_mib};
use crate::shared::workload::Workload;

const PARTITIONS: i32 = 4;
const SAMPLE_EVERY: Duration = Duration::from_millis(100);

pub(super) struct Refusals {
    workload: Workload,
    input: Topic,
}

impl Refusals {
    pub(super) fn write(records: u64) -> Refusals {
        let workload = Workload { partitions: PARTITIONS, ..Workload::of(records) };
        let input = Kafka::shared().topic(PARTITIONS);
        input.produce((0..records).map(|id| {
            let record = workload.record(id);
            if workload.is_marked(id) { Record { key: None, ..record } } else { record }
        }));
        Refusals { workload, input }
    }

    fn watch(&self, process: &Spout, pipeline: &Pipeline, deadline: Duration) -> Run {
        let launched = Instant::now();
        let mut records = 0;
        while records < self.workload.records && launched.elapsed() < deadline {
            assert!(process.is_running(), "it exited after {records} records");
            sleep(SAMPLE_EVERY);
            records = self.workload.ids_below(&pipeline.group().committed(&self.input)).count() as u64;
        }
        Run {
            records,
            records_a_second: records as f64 / launched.elapsed().as_secs_f64(),
            cpu_micros_a_record: cpu_time(process.pid()).as_micros() as f64 / records as f64,
            peak_mib: peak_mib(process.pid()),
            speed_up: f64::NAN,
            thread_shares: None,
        }
    }

    /// Requires that the topics hold each committed record once, and no other: a refused one as a dead letter.
    fn check(&self, pipeline: &Pipeline, output: &Topic, dead_letters: &Topic) {
        let (written, letters) = (sorted_ids(output), sorted_ids(dead_letters));
        let commits = pipeline.group().committed(&self.input);
        let (refused, good): (Vec<u64>, Vec<u64>) =
            self.workload.ids_below(&commits).partition(|id| self.workload.is_marked(*id));
        assert!(written == good, "the output is not the good records that were committed");
        assert_eq!(letters, refused, "the dead letters");
    }
}

impl Input for Refusals {
    fn time(&self, deadline: Duration) -> Run {
        let kafka = self.input.kafka();
        let output = kafka.topic_with(PARTITIONS, &[("cleanup.policy", "compact")]);
        let dead_letters = kafka.topic(1);
        let pipeline = Pipeline::reading(&self.input).writing(&output).dead_letters(&dead_letters);
        let pipeline = pipeline.with("guarantee = 'exactly-once'\ncommit.drain = '1s'");

        let process = Spout::spawn(&mut run_command(&pipeline));
        let run = self.watch(&process, &pipeline, deadline);
        // A kill would leave a transaction open, and so hide the topics' ends from the check.
        process.signal(Signal::TERM).wait();
        self.check(&pipeline, &output, &dead_letters);
        run
    }
}

fn sorted_ids(topic: &Topic) -> Vec<u64> {
    let id = |record: Record| {
        let order: serde_json::Value = serde_json::from_str(record.text()).expect("JSON");
        order["id"].as_u64().expect("an id")
    };
    let mut ids: Vec<u64> = topic.wait_for_transactions().reader(&[]).map(id).collect();
    ids.sort_unstable();
    ids
}
