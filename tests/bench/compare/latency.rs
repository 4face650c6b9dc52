//! The time from launch to the first output, and from produce to output at a steady rate.

use std::ops::Range;
use std::process::Command;
use std::thread::{self, sleep};
use std::time::{Duration, Instant};
use std::{fmt, str};

use clap::Args;
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::{Message, Offset, TopicPartitionList};
use serde::Serialize;
use spouthost_tests::{Kafka, PATIENCE, Pipeline, Spout, Topic, unique};

use super::contender::Contender;
use super::peer::Tuning;
use crate::shared::disk;
use crate::shared::figures::{cell, count, number};
use crate::shared::rounds::Results;
use crate::shared::workload::{Job, Workload};

pub(crate) const CONTENDERS: [Contender; 2] = [Contender::SpoutRedact, Contender::StreamsRedact];

/// How long the steady flow runs before it is timed.
const SETTLING_SECONDS: u64 = 2;

#[derive(Args)]
pub(crate) struct Flow {
    /// Records a second, while latency is timed.
    #[arg(long, default_value_t = 10_000, value_parser = clap::value_parser!(u64).range(1..))]
    pub(crate) flow: u64,
    /// For how many seconds latency is timed.
    #[arg(long, default_value_t = 5, value_parser = clap::value_parser!(u64).range(1..))]
    seconds: u64,
    /// How many records go through at full speed before that.
    #[arg(long, default_value_t = 300_000)]
    warm_up: u64,
}

#[derive(Serialize)]
pub(crate) struct Latency {
    pub(crate) launch_seconds: f64,
    pub(crate) median_millis: f64,
    pub(crate) p99_millis: f64,
}

impl fmt::Display for Latency {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [launch, median, p99] = [self.launch_seconds, self.median_millis, self.p99_millis].map(number);
        write!(f, "first output after {launch} s, then {median} ms at the median and {p99} ms at the 99th percentile")
    }
}

impl Flow {
    /// One record waits for the launch. The warm-up follows it, and then the steady flow.
    pub(crate) fn run(&self, contender: Contender) -> Latency {
        self.run_with(|input, output| contender.prepare(Tuning::Latency, &Workload::of(0), input, output))
    }

    /// Like [`run`](Self::run), for the redacting command that `prepare` makes for an input and an output.
    pub(crate) fn run_with(&self, prepare: impl FnOnce(&Topic, &Topic) -> (Command, Pipeline)) -> Latency {
        let steady = 1 + self.warm_up..1 + self.warm_up + (SETTLING_SECONDS + self.seconds) * self.flow;
        let workload = Workload::of(steady.end);
        let input = Kafka::shared().topic(workload.partitions);
        let output = Kafka::shared().topic(workload.partitions);
        let watcher = Watcher::start(&output);
        input.produce([workload.record(0)]);

        let (mut command, _files) = prepare(&input, &output);
        let launched = Instant::now();
        let process = Spout::spawn(&mut command);
        let launch_seconds = (watcher.receive(1)[0].1 - launched).as_secs_f64();

        input.produce((1..steady.start).map(|id| workload.record(id)));
        watcher.receive(self.warm_up);
        let millis = self.time(&workload, steady, &input, &watcher);

        process.kill();
        drop(watcher);
        workload.after(Job::Redact).check(&[&output]);
        disk::discard([input, output]);
        let percentile = |percent: usize| millis[(millis.len() * percent).div_ceil(100) - 1];
        Latency { launch_seconds, median_millis: percentile(50), p99_millis: percentile(99) }
    }

    pub(crate) fn table<E: Copy + PartialEq>(&self, results: &Results<E, Latency>, title: fn(E) -> String) -> String {
        let mut lines = vec![
            format!("Redaction at {} records a second, from produce to output.\n", count(self.flow)),
            "| Contender | Median, ms | 99th percentile, ms | Launch to first output, s |".into(),
            "|---|--:|--:|--:|".into(),
        ];
        lines.extend(results.entries().map(|contender| {
            format!(
                "| {} | {} | {} | {} |",
                title(contender),
                cell(results.spread(contender, |run| run.median_millis)),
                cell(results.spread(contender, |run| run.p99_millis)),
                cell(results.spread(contender, |run| run.launch_seconds)),
            )
        }));
        lines.join("\n")
    }

    /// Returns the delays, sorted. Each counts from when its record was due, so that a stalled producer hides none.
    fn time(&self, workload: &Workload, ids: Range<u64>, input: &Topic, watcher: &Watcher) -> Vec<f64> {
        let producer = input.kafka().producer(&[
            ("linger.ms", "1"),
            ("socket.nagle.disable", "true"),
            ("queue.buffering.max.messages", "0"),
        ]);
        let start = Instant::now();
        let due = |id: u64| start + Duration::from_millis((id - ids.start) * 1000 / self.flow);
        let record_when_due = |id: u64| {
            sleep(due(id).saturating_duration_since(Instant::now()));
            workload.record(id)
        };
        let arrivals = thread::scope(|scope| {
            scope.spawn(|| producer.send(input, ids.clone().map(record_when_due)));
            watcher.receive(ids.end - ids.start)
        });
        let timed = arrivals.into_iter().filter(|(id, _)| *id >= ids.start + SETTLING_SECONDS * self.flow);
        let mut millis: Vec<f64> = timed.map(|(id, arrived)| (arrived - due(id)).as_secs_f64() * 1000.0).collect();
        millis.sort_by(f64::total_cmp);
        millis
    }
}

/// A consumer that always has a fetch waiting at the broker.
struct Watcher(BaseConsumer);

impl Watcher {
    fn start(topic: &Topic) -> Watcher {
        let mut config = topic.kafka().client_config();
        config
            .set("group.id", unique("watcher"))
            .set("enable.auto.commit", "false")
            .set("fetch.queue.backoff.ms", "10")
            .set("socket.nagle.disable", "true");
        let consumer: BaseConsumer = config.create().expect("a consumer");
        let mut partitions = TopicPartitionList::new();
        partitions.add_partition_range(topic.name(), 0, topic.partitions() - 1);
        partitions.set_all_offsets(Offset::Offset(0)).expect("offsets");
        consumer.assign(&partitions).expect("an assignment");
        Watcher(consumer)
    }

    /// The ids of the next records, and when each came.
    fn receive(&self, count: u64) -> Vec<(u64, Instant)> {
        let next = |_| {
            let record = self.0.poll(PATIENCE).expect("output in time").expect("a record");
            let id = record.key().and_then(|key| str::from_utf8(key).ok()?.parse().ok());
            (id.expect("a key that is a number"), Instant::now())
        };
        (0..count).map(next).collect()
    }
}
