//! Runs that go from one topic or several to a topic.

use std::time::Duration;

use spouthost_tests::{Kafka, Pipeline, Spout, Topic, unique};

use super::disk;
use super::measure::{self, Input, Run};
use super::pipelines::run_command;
use super::workload::{Expected, Job, Workload};

const OUTPUT_PARTITIONS: i32 = 6;

pub(crate) struct TopicToTopic {
    workload: Workload,
    source: String,
    inputs: Vec<Topic>,
    expected: Expected,
    configure: fn(Pipeline) -> Pipeline,
    has_dead_letters: bool,
}

impl TopicToTopic {
    /// Writes the input. `configure` adds a plugin that does `job`.
    pub(crate) fn write(workload: Workload, topics: usize, job: Job, configure: fn(Pipeline) -> Pipeline) -> Self {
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
    pub(crate) fn with_dead_letters(mut self) -> Self {
        self.has_dead_letters = true;
        self
    }

    /// Checks a run that was cut short. What it wrote must be right, and must cover what it committed.
    fn check_part(&self, pipeline: &Pipeline, outputs: &[&Topic]) {
        let written = self.expected.check_part(outputs);
        eprintln!("It was cut short after {} of {} records", written.len(), self.workload.records);
        if let [input] = self.inputs.as_slice() {
            let commits = pipeline.group().committed(input);
            let lost = self.workload.ids_below(&commits).find(|id| !written.contains(id));
            assert_eq!(lost, None, "the first record that was committed but never written");
        }
    }

    fn check_dead_letters(&self, topic: &Topic, is_whole: bool) {
        let is_marked = |id: &u64| self.workload.is_marked(*id);
        let ids: Vec<u64> = topic.reader(&[]).map(|letter| letter.key_text().parse().expect("a number")).collect();
        assert!(ids.iter().all(is_marked), "a good record became a dead letter");
        assert!(!is_whole || ids.len() == (0..self.workload.records).filter(is_marked).count(), "a bad record passed");
    }
}

impl Input for TopicToTopic {
    fn time(&self, deadline: Duration) -> Run {
        let kafka = Kafka::shared();
        let output = kafka.topic(OUTPUT_PARTITIONS);
        let dead_letters = self.has_dead_letters.then(|| kafka.topic(1));
        let outputs: Vec<&Topic> = dead_letters.iter().chain([&output]).collect();
        let mut pipeline = (self.configure)(Pipeline::new(&kafka).with(&self.source).writing(&output));
        if let Some(topic) = &dead_letters {
            pipeline = pipeline.dead_letters(topic);
        }

        let process = Spout::spawn(&mut run_command(&pipeline));
        let run = measure::time(&process, self.workload.records, deadline, measure::written(&outputs));
        process.kill();

        let is_whole = run.records >= self.workload.records;
        if is_whole {
            self.expected.check(&outputs);
        } else {
            self.check_part(&pipeline, &outputs);
        }
        if let Some(topic) = &dead_letters {
            self.check_dead_letters(topic, is_whole);
        }
        disk::discard(dead_letters.into_iter().chain([output]));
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
