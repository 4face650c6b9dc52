//! One timed run, watched from outside: progress from the output topic, and cost from Linux's `/proc`.

use std::fs;
use std::thread::sleep;
use std::time::{Duration, Instant};

use serde::Serialize;
use spouthost_tests::{PATIENCE, Spout, Topic, wait_until};

use crate::contender::Contender;
use crate::workload::Workload;

const SAMPLE_EVERY: Duration = Duration::from_millis(25);
/// Linux reports CPU time in hundredths of a second.
const MICROS_A_TICK: f64 = 10_000.0;

/// Rate and CPU are taken from a quarter of the way to the end, which leaves out start-up and any JIT's warm-up.
#[derive(Serialize)]
pub(crate) struct Run {
    pub(crate) records_a_second: f64,
    pub(crate) cpu_micros_a_record: f64,
    pub(crate) peak_mib: f64,
    pub(crate) seconds_to_first_output: f64,
}

struct Sample {
    at: Instant,
    written: u64,
    cpu_ticks: u64,
}

pub(crate) fn run(contender: Contender, workload: &Workload, input: &Topic) -> Run {
    let output = input.kafka().topic(workload.partitions);
    let (mut command, _files) = contender.prepare(input, &output);
    let launched = Instant::now();
    let process = Spout::spawn(&mut command);
    let samples = watch(&process, &output, workload.records);
    let peak_mib = peak_mib(process.pid());

    // Transaction markers take offsets too, so the last few records may still be on their way.
    wait_until("the output to stop growing", || {
        let before = output.ends();
        sleep(Duration::from_millis(500));
        output.ends() == before
    });
    workload.check(contender.job(), &output);
    drop(process);
    output.delete();

    let reaching = |count| samples.iter().find(|sample| sample.written >= count).expect("a finished run");
    let (from, to) = (reaching(workload.records / 4), reaching(workload.records));
    assert!(to.written > from.written, "{contender} was too quick to time: ask for more --records");
    let records = (to.written - from.written) as f64;
    Run {
        records_a_second: records / (to.at - from.at).as_secs_f64(),
        cpu_micros_a_record: (to.cpu_ticks - from.cpu_ticks) as f64 * MICROS_A_TICK / records,
        peak_mib,
        seconds_to_first_output: (reaching(1).at - launched).as_secs_f64(),
    }
}

/// Takes a sample each time that the output is seen to have grown, until it holds `records`.
fn watch(process: &Spout, output: &Topic, records: u64) -> Vec<Sample> {
    let ends = output.watch_ends();
    let mut samples = vec![Sample { at: Instant::now(), written: 0, cpu_ticks: 0 }];
    while let Some(last) = samples.last().filter(|last| last.written < records) {
        assert!(process.is_running(), "it exited after {} records", last.written);
        assert!(last.at.elapsed() < PATIENCE, "it stalled after {} records", last.written);
        sleep(SAMPLE_EVERY);
        let written = ends().iter().sum::<i64>() as u64;
        if written > last.written {
            samples.push(Sample { at: Instant::now(), written, cpu_ticks: cpu_ticks(process.pid()) });
        }
    }
    samples
}

/// User and system time of all threads.
fn cpu_ticks(pid: u32) -> u64 {
    let stat = fs::read_to_string(format!("/proc/{pid}/stat")).expect("Linux's /proc");
    let (_, after_name) = stat.rsplit_once(')').expect("a process name");
    after_name.split_whitespace().skip(11).take(2).map(|ticks| ticks.parse::<u64>().expect("a number")).sum()
}

fn peak_mib(pid: u32) -> f64 {
    let status = fs::read_to_string(format!("/proc/{pid}/status")).expect("Linux's /proc");
    let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:")?.strip_suffix("kB"));
    peak.and_then(|kib| kib.trim().parse::<f64>().ok()).expect("a peak size") / 1024.0
}
