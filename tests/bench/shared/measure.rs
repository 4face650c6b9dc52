//! One timed run, watched from outside: progress from its output, and cost from Linux's `/proc`.

use std::fmt;
use std::thread::sleep;
use std::time::{Duration, Instant};

use serde::Serialize;
use spouthost_tests::{PATIENCE, Spout, Topic};

use super::figures::number;
use super::process::{ThreadShares, cpu_time, peak_mib};

const SAMPLE_EVERY: Duration = Duration::from_millis(25);

/// Records in Kafka that Spout can be timed on, again and again.
pub(crate) trait Input {
    /// Runs Spout as a new group and checks its output. A run that is not done by `deadline` is cut short.
    fn time(&self, deadline: Duration) -> Run;
}

/// Rate and CPU are taken from a third of the way to the end, which leaves out start-up and any JIT's warm-up.
#[derive(Serialize)]
pub(crate) struct Run {
    pub(crate) records: u64,
    pub(crate) records_a_second: f64,
    pub(crate) cpu_micros_a_record: f64,
    pub(crate) peak_mib: f64,
    /// The rate of the last third over that of the middle third. A figure well above 1 means too short a warm-up.
    pub(crate) speed_up: f64,
    pub(crate) thread_shares: Option<ThreadShares>,
}

impl fmt::Display for Run {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [rate, cpu, peak] = [self.records_a_second, self.cpu_micros_a_record, self.peak_mib].map(number);
        write!(f, "{rate} records/s, {cpu} µs of CPU a record, {peak} MiB")
    }
}

struct Sample {
    at: Instant,
    done: u64,
    cpu: Duration,
}

/// Times a process until `progress` reaches `records`, or until `deadline` has passed since it first moved.
pub(crate) fn time(process: &Spout, records: u64, deadline: Duration, progress: impl Fn() -> u64) -> Run {
    let samples = watch(process, records, deadline, progress);
    let last = samples.last().expect("a sample");
    let reaching = |count| samples.iter().find(|sample| sample.done >= count).unwrap_or(last);
    let (first, middle) = (reaching(last.done.div_ceil(3)), reaching(last.done * 2 / 3));
    assert!(last.done > first.done, "it was too quick to time: ask for more records");
    let rate = |from: &Sample, to: &Sample| (to.done - from.done) as f64 / (to.at - from.at).as_secs_f64();
    Run {
        records: last.done,
        records_a_second: rate(first, last),
        cpu_micros_a_record: (last.cpu - first.cpu).as_micros() as f64 / (last.done - first.done) as f64,
        peak_mib: peak_mib(process.pid()),
        speed_up: rate(middle, last) / rate(first, middle),
        thread_shares: ThreadShares::of(process.pid()),
    }
}

/// Measures progress as the number of offsets that these topics have used.
pub(crate) fn written(topics: &[&Topic]) -> impl Fn() -> u64 {
    let watches: Vec<_> = topics.iter().map(|topic| topic.watch_ends()).collect();
    move || watches.iter().flat_map(|ends| ends()).sum::<i64>() as u64
}

/// Takes a sample each time that there has been progress.
fn watch(process: &Spout, records: u64, deadline: Duration, progress: impl Fn() -> u64) -> Vec<Sample> {
    let mut samples = vec![Sample { at: Instant::now(), done: 0, cpu: Duration::ZERO }];
    while let Some(last) = samples.last().filter(|last| last.done < records) {
        assert!(process.is_running(), "it exited after {} records", last.done);
        assert!(last.at.elapsed() < PATIENCE, "it stalled after {} records", last.done);
        if samples.get(1).is_some_and(|first| first.at.elapsed() > deadline) {
            break;
        }
        sleep(SAMPLE_EVERY);
        let done = progress();
        if done > last.done {
            samples.push(Sample { at: Instant::now(), done, cpu: cpu_time(process.pid()) });
        }
    }
    samples
}
