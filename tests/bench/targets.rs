//! What Spout is held to, as ratios of medians within one run.

use std::fmt;

use crate::contender::Contender::{self, *};
use crate::figures::{count, number};
use crate::latency::Latency;
use crate::measure::Run;
use crate::rounds::Results;

use Bound::{AtLeast, AtMost, Under};

#[derive(Clone, Copy)]
enum Bound {
    AtLeast(f64),
    AtMost(f64),
    Under(f64),
}

/// The targets whose contenders have all run, each marked as met or missed.
pub(crate) fn table(rates: &Results<Run>, latencies: &Results<Latency>, flow: u64) -> String {
    let rate = |spout, others: &[Contender]| ratio(rates, spout, others, |run| run.records_a_second);
    let memory = |spout, other| ratio(rates, spout, &[other], |run| run.peak_mib);
    let delay = |figure| ratio(latencies, SpoutRedact, &[StreamsRedact], figure);
    let (peers, bare) = ("the faster of Flink and Kafka Streams", "the bare rdkafka loop");
    let p99 = format!("99th percentile at {} records a second", count(flow));
    let cpu = ratio(rates, SpoutRedact, &[FlinkRedact], |run| run.cpu_micros_a_record);
    let rows = [
        ("Redaction, records a second", peers, AtLeast(1.5), rate(SpoutRedact, &[FlinkRedact, StreamsRedact])),
        ("Copy, records a second", peers, AtLeast(1.3), rate(SpoutCopy, &[FlinkCopy, StreamsCopy])),
        ("Copy, records a second", bare, AtLeast(1.0), rate(SpoutCopy, &[BareCopy])),
        ("Copy, records a second: the floor", bare, AtLeast(0.8), rate(SpoutCopy, &[BareCopy])),
        ("Copy, peak memory", "256 MiB", Under(1.0), rates.median(SpoutCopy, |run| run.peak_mib / 256.0)),
        (
            "Copy exactly once, records a second",
            "at least once",
            AtLeast(0.8),
            rate(SpoutCopyExactlyOnce, &[SpoutCopy]),
        ),
        ("Redaction, CPU a record", "Flink", AtMost(0.6), cpu),
        ("Redaction, peak memory", "Flink", AtMost(0.25), memory(SpoutRedact, FlinkRedact)),
        ("Copy, peak memory", "Flink", AtMost(0.25), memory(SpoutCopy, FlinkCopy)),
        (&p99, "Kafka Streams, `linger.ms=5`", AtMost(1.0), delay(|run| run.p99_millis)),
        ("Launch to first output", "Kafka Streams", Under(0.25), delay(|run| run.launch_seconds)),
    ];
    let mut lines = vec!["| Spout's | Against | Target | Ratio | |\n|---|---|---|--:|---|".to_owned()];
    lines.extend(rows.into_iter().filter_map(|(measure, against, bound, ratio)| {
        let verdict = if bound.allows(ratio?) { "met" } else { "**missed**" };
        Some(format!("| {measure} | {against} | {bound} | {} | {verdict} |", number(ratio?)))
    }));
    lines.join("\n")
}

/// Spout's median over the highest of the others'.
fn ratio<T>(results: &Results<T>, spout: Contender, others: &[Contender], figure: fn(&T) -> f64) -> Option<f64> {
    let highest = others.iter().try_fold(0.0, |highest, other| Some(results.median(*other, figure)?.max(highest)))?;
    Some(results.median(spout, figure)? / highest)
}

impl Bound {
    fn allows(self, ratio: f64) -> bool {
        match self {
            AtLeast(bound) => ratio >= bound,
            AtMost(bound) => ratio <= bound,
            Under(bound) => ratio < bound,
        }
    }
}

impl fmt::Display for Bound {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            AtLeast(bound) => write!(f, "at least {bound}"),
            AtMost(bound) => write!(f, "at most {bound}"),
            Under(bound) => write!(f, "under {bound}"),
        }
    }
}
