//! The cases that go from topics to a topic.

use std::time::Duration;

use spouthost_tests::{Kafka, Pipeline, Spout, Topic, unique};

use super::case::Trial;
use crate::measure::{self, Run};
use crate::workload::{Expected, Job, Workload};
use crate::{contender, disk};

const OUTPUT_PARTITIONS: i32 = 6;

/// A run is cut short when it has had this long, and 3 s more for each million records, so a slow case costs little.
const LIMIT: Duration = Duration::from_secs(5);

pub(super) struct TopicToTopic {
    workload: Workload,
    source: String,
    inputs: Vec<Topic>,
    expected: Expected,
    configure: fn(Pipeline) -> Pipeline,
    has_dead_letters: bool,
}

impl TopicToTopic {
    /// `configure` adds a plugin that does `job`.
    pub(super) fn write(workload: Workload, topics: usize, job: Job, configure: fn(Pipeline) -> Pipeline) -> Self {
        let prefix = unique("input");
        let create = |index| Kafka::shared().topic_named(format!("{prefix}-{index}"), workload.partitions);
        let inputs: Vec<Topic> = (0..topics).map(create).collect();
        workload.write(&inputs);
        let source = match inputs.as_slice() {
            [only] => format!("source.topics = ['{only}']"),
            _ => format!("source.pattern = '{prefix}-.*'"),
        };
        Self { expected: workload.after(job), workload, source, inputs, configure, has_dead_letters: false }
    }

    /// The marked records are to become dead letters.
    pub(super) fn with_dead_letters(mut self) -> Self {
        self.has_dead_letters = true;
        self
    }

    fn check_dead_letters(&self, topic: &Topic, is_whole: bool) {
        let is_marked = |id: &u64| self.workload.is_marked(*id);
        let ids: Vec<u64> = topic.reader(&[]).map(|letter| letter.key_text().parse().expect("a number")).collect();
        assert!(ids.iter().all(is_marked), "a good record became a dead letter");
        assert!(!is_whole || ids.len() == (0..self.workload.records).filter(is_marked).count(), "a bad record passed");
    }
}

impl Trial for TopicToTopic {
    fn run(&self) -> Run {
        let (kafka, records) = (Kafka::shared(), self.workload.records);
        let (output, dead) = (kafka.topic(OUTPUT_PARTITIONS), self.has_dead_letters.then(|| kafka.topic(1)));
        let outputs: Vec<&Topic> = dead.iter().chain([&output]).collect();
        let pipeline = (self.configure)(Pipeline::new(&kafka).with(&self.source).writing(&output));
        let pipeline = dead.iter().fold(pipeline, Pipeline::dead_letters);

        let process = Spout::spawn(&mut contender::spout(&pipeline));
        let limit = LIMIT + Duration::from_micros(3 * records);
        let run = measure::time(&process, records, limit, measure::written(&outputs));
        process.kill();

        let is_whole = run.records >= records;
        if is_whole {
            self.expected.check(&outputs);
        } else {
            eprintln!("It was cut short after {} of {records} records", self.expected.check_part(&outputs));
        }
        dead.iter().for_each(|topic| self.check_dead_letters(topic, is_whole));
        disk::discard(dead.into_iter().chain([output]));
        run
    }
}

impl Drop for TopicToTopic {
    fn drop(&mut self) {
        if !std::thread::panicking() {
            disk::discard(self.inputs.drain(..));
        }
    }
}
