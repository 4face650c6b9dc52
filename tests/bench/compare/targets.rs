//! What Spout is held to beside the others, as ratios of medians within one run.

use super::contender::Contender::{self, *};
use super::latency::Latency;
use crate::shared::figures::count;
use crate::shared::measure::Run;
use crate::shared::rounds::Results;
use crate::shared::targets;
use crate::shared::targets::Bound::{AtLeast, AtMost, Under};

/// The targets whose contenders have all run, each marked as met or missed.
pub(crate) fn table(
    rates: &Results<Contender, Run>,
    latencies: &Results<Contender, Latency>,
    flow: u64,
    is_secure: bool,
) -> String {
    let rate = |spout, others: &[Contender]| rates.ratio(spout, others, |run| run.records_a_second);
    let memory = |spout, other| rates.ratio(spout, &[other], |run| run.peak_mib);
    let delay = |figure| latencies.ratio(SpoutRedact, &[StreamsRedact], figure);
    let peers = "the faster of Flink and Kafka Streams";
    let bare = "the bare rdkafka loop";
    let p99 = format!("99th percentile at {} records a second", count(flow));
    let cpu = rates.ratio(SpoutRedact, &[FlinkRedact], |run| run.cpu_micros_a_record);
    let redaction = rate(SpoutRedact, &[FlinkRedact, StreamsRedact]);
    if is_secure {
        return targets::table([("Redaction, records a second", peers, AtLeast(1.0), redaction)]);
    }
    let rows = [
        ("Redaction, records a second", peers, AtLeast(2.0), redaction),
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
        ("Redaction, CPU a record", "Flink", AtMost(0.35), cpu),
        ("Redaction, peak memory", "Flink", AtMost(0.1), memory(SpoutRedact, FlinkRedact)),
        ("Copy, peak memory", "Flink", AtMost(0.25), memory(SpoutCopy, FlinkCopy)),
        (&p99, "Kafka Streams, `linger.ms=5`", AtMost(1.0), delay(|run| run.p99_millis)),
        ("Launch to first output", "Kafka Streams", Under(0.25), delay(|run| run.launch_seconds)),
    ];
    targets::table(rows)
}
