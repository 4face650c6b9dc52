//! What stages remember. The guest `tally` counts by key, so each output shows the state that its record met.

mod changelog;
mod copies;
mod counting;
mod limits;
mod moving;
mod showing;
mod swaps;
mod tenants;

use std::collections::HashMap;
use std::ops::{Deref, Range};

use spouthost_tests::{Kafka, Pipeline, Record, Topic, plugin};

const GUARANTEES: [&str; 3] = ["at-least-once", "at-most-once", "exactly-once"];
const KEYS: u64 = 10;

/// A pipeline with state, and its topics. Its local copy is in its folder, under `copy`.
struct Stateful {
    pipeline: Pipeline,
    input: Topic,
    output: Topic,
    changelog: Topic,
}

impl Stateful {
    /// It has no stage yet.
    fn new(partitions: i32) -> Self {
        let (input, output) = (Kafka::shared().topic(partitions), Kafka::shared().topic(1));
        let pipeline = Pipeline::reading(&input).writing(&output).quick_rebalances().with(
            "state.folder = 'copy'
             commit.interval = '50ms'
             source.refresh = '300ms'
             retry.backoff = { first = '10ms', max = '100ms' }",
        );
        let changelog = Kafka::shared().missing_topic(format!("{}.state", pipeline.name()));
        Self { pipeline, input, output, changelog }
    }

    fn counting(partitions: i32, settings: &str) -> Self {
        Self::new(partitions).change(|it| it.transform(plugin("tally"), &format!("settings = {{ {settings} }}")))
    }

    fn change(self, change: impl FnOnce(Pipeline) -> Pipeline) -> Self {
        Self { pipeline: change(self.pipeline), ..self }
    }

    fn with(self, toml: impl AsRef<str>) -> Self {
        self.change(|pipeline| pipeline.with(toml))
    }

    /// Writes records whose values are these numbers. A key stays in one partition.
    fn feed(&self, numbers: Range<u64>) {
        let partitions = self.input.partitions() as u64;
        self.input.produce(numbers.map(|n| numbered(n).partition((n % KEYS % partitions) as i32)));
    }

    fn catch_up(&self) {
        self.group().wait_until_caught_up(&self.input);
    }

    /// Starts a member, lets it catch up, stops it, and returns its log.
    fn run_through(&self) -> String {
        let spout = self.start();
        self.catch_up();
        spout.stop().log()
    }

    fn outputs(&self) -> Vec<String> {
        self.output.wait_for_transactions().values()
    }

    fn delete_copy(&self) {
        std::fs::remove_dir_all(self.folder().join("copy")).unwrap();
    }

    /// Requires that every output of [`feed`](Self::feed) has its exact count. Returns how often each record came out.
    #[track_caller]
    fn assert_exact(&self) -> HashMap<u64, usize> {
        let mut seen = HashMap::new();
        for output in self.outputs() {
            let number: u64 = output.split(' ').next().unwrap().parse().unwrap();
            assert_eq!(output, format!("{number} #{}", number / KEYS + 1));
            *seen.entry(number).or_default() += 1;
        }
        seen
    }
}

impl Deref for Stateful {
    type Target = Pipeline;

    fn deref(&self) -> &Pipeline {
        &self.pipeline
    }
}

fn numbered(number: u64) -> Record {
    Record::new(number.to_string()).key((number % KEYS).to_string())
}

/// Records with these values, all with one key.
fn of_one_key<'a>(values: impl IntoIterator<Item = &'a str>) -> Vec<Record> {
    values.into_iter().map(|value| Record::new(value).key("k")).collect()
}
