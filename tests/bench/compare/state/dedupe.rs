//! One exactly-once dedupe by key, and then a restore of its keys with no local copy.

use std::fmt;
use std::process::Command;
use std::time::{Duration, Instant};

use clap::ValueEnum;
use serde::Serialize;
use spouthost_tests::{Kafka, Pipeline, Record, Spout, Topic};

use crate::compare::peer::Peer;
use crate::shared::disk;
use crate::shared::figures::number;
use crate::shared::measure::{self, Run};
use crate::shared::order::Order;
use crate::shared::pipelines::run_command;
use crate::shared::process::peak_mib;

const PARTITIONS: u64 = 6;
const PROBES: [&str; PARTITIONS as usize] = ["w", "h", "b", "f", "a", "d"];

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub(super) enum Contender {
    Spout,
    Streams,
}

/// A backlog in which every `spacing`th record has a new key, and the others repeat any earlier one.
pub(super) struct Events {
    input: Topic,
    keys: u64,
    spacing: u64,
}

#[derive(Serialize)]
pub(super) struct Outcome {
    pub(super) run: Run,
    /// From the launch until every partition has had an output, less what that took with no state.
    pub(super) restore_seconds: f64,
    restore_peak_mib: f64,
}

impl Events {
    pub(super) fn write(keys: u64, spacing: u64) -> Self {
        let input = Kafka::shared().topic(PARTITIONS as i32);
        let mut random = fastrand::Rng::with_seed(1);
        let id = |n| if n % spacing == 0 { n / spacing } else { random.u64(..=n / spacing) };
        Kafka::shared().producer(&[("linger.ms", "50")]).send(&input, (0..keys * spacing).map(id).map(event));
        Self { input, keys, spacing }
    }

    pub(super) fn time(self, contender: Contender) -> Outcome {
        let (kafka, output) = (Kafka::shared(), Kafka::shared().topic(PARTITIONS as i32));
        let pipeline = Pipeline::reading(&self.input).writing(&output).transform("builtin:dedupe", "");
        let pipeline = pipeline.with("guarantee = 'exactly-once'\ncommit.interval = '1s'\nstate.folder = 'copy'");
        let pipeline = pipeline.property("group.instance.id", "spout");
        let (mut command, changelog) = match contender {
            Contender::Spout => (run_command(&pipeline), format!("{}.state", pipeline.name())),
            Contender::Streams => {
                (Peer::dedupe(&pipeline, &self.input, &output), format!("{}-seen-changelog", pipeline.name()))
            }
        };
        let changelog = kafka.missing_topic(changelog);

        let ends = output.watch_ends();
        let written = || ends().iter().sum::<i64>() as u64;
        let (process, empty_start) = launch(&mut command, || written() > 0);
        let run = measure::time(&process, self.keys * self.spacing, Duration::MAX, || written() * self.spacing);
        pipeline.group().wait_until_caught_up(&self.input);
        process.kill();

        std::fs::remove_dir_all(pipeline.folder().join("copy")).expect("a local copy");
        output.wait_for_transactions();
        // Each partition gets a key that only the restored state knows, and then a new one.
        let firsts = (0..PARTITIONS).map(event);
        self.input.produce(firsts.chain((0..PARTITIONS).map(|partition| probe(partition as i32))));
        let before = ends();
        let (process, restoring_start) =
            launch(&mut command, || ends().iter().zip(&before).all(|(end, old)| end > old));
        pipeline.group().wait_until_caught_up(&self.input);
        let restore_peak_mib = peak_mib(process.pid());
        process.kill();

        let mut seen = Vec::from_iter(output.wait_for_transactions().reader(&[]).map(|record| record.key));
        let outputs = seen.len() as u64;
        seen.sort_unstable();
        seen.dedup();
        assert_eq!([outputs, seen.len() as u64], [self.keys + PARTITIONS; 2], "each key comes out once");
        drop(ends);
        disk::discard([self.input, output, changelog]);
        Outcome { run, restore_seconds: restoring_start.saturating_sub(empty_start).as_secs_f64(), restore_peak_mib }
    }
}

impl Outcome {
    pub(super) fn peak_mib(&self) -> f64 {
        self.run.peak_mib.max(self.restore_peak_mib)
    }
}

/// The keys look random, as ids do, so a new one can belong anywhere in a tree.
fn event(id: u64) -> Record {
    let key = format!("{:016x}", id.wrapping_mul(0x9e37_79b9_7f4a_7c15));
    Record::new(Order::new(id, 200, "", false).json()).key(key).partition((id % PARTITIONS) as i32)
}

/// A new key for a partition, which Kafka's partitioner sends to the output's partition of the same number.
fn probe(partition: i32) -> Record {
    Record::new("{}").key(PROBES[partition as usize]).partition(partition)
}

/// Returns the process, and how long it took until `has_begun`.
fn launch(command: &mut Command, has_begun: impl Fn() -> bool) -> (Spout, Duration) {
    let (launched, process) = (Instant::now(), Spout::spawn(command));
    while !has_begun() {
        assert!(process.is_running(), "it exited");
        std::thread::sleep(Duration::from_millis(10));
    }
    (process, launched.elapsed())
}

impl fmt::Display for Contender {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(if *self == Self::Spout { "Spout" } else { "Kafka Streams" })
    }
}

impl fmt::Display for Outcome {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "{}; restored in {} s, in {} MiB",
            self.run,
            number(self.restore_seconds),
            number(self.restore_peak_mib)
        )
    }
}
