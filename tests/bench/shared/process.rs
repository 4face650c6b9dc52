//! What a process costs, as Linux's `/proc` tells it.

use std::fs;
use std::time::Duration;

/// Linux counts CPU time in these.
const TICK: Duration = Duration::from_millis(10);

/// The user and system time of all its threads.
pub(crate) fn cpu_time(pid: u32) -> Duration {
    let stat = fs::read_to_string(format!("/proc/{pid}/stat")).expect("Linux's /proc");
    let (_, after_name) = stat.rsplit_once(')').expect("a process name");
    let user_and_system = after_name.split_whitespace().skip(11).take(2);
    user_and_system.map(|ticks| TICK * ticks.parse::<u32>().expect("a number")).sum()
}

pub(crate) fn peak_mib(pid: u32) -> f64 {
    status(pid, "VmHWM:") as f64 / 1024.0
}

pub(crate) fn resident_mib(pid: u32) -> f64 {
    status(pid, "VmRSS:") as f64 / 1024.0
}

pub(crate) fn threads(pid: u32) -> u64 {
    status(pid, "Threads:")
}

pub(crate) fn open_files(pid: u32) -> usize {
    fs::read_dir(format!("/proc/{pid}/fd")).expect("Linux's /proc").count()
}

fn status(pid: u32, label: &str) -> u64 {
    let status = fs::read_to_string(format!("/proc/{pid}/status")).expect("Linux's /proc");
    let number = status.lines().find_map(|line| line.strip_prefix(label)?.split_whitespace().next());
    number.expect("a line with the label").parse().expect("a number")
}
