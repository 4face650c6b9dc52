//! What a process costs, as Linux's `/proc` tells it.

use std::fs;
use std::thread::sleep;
use std::time::{Duration, Instant};

use serde::Serialize;

/// Linux counts CPU time in these.
const TICK: Duration = Duration::from_millis(10);

/// The shares of a Spout's CPU time since its launch that each kind of thread has used.
#[derive(Clone, Copy, Serialize)]
pub(crate) struct ThreadShares {
    /// The threads that talk to the brokers: the direct transport's, and librdkafka's.
    pub(crate) client: f64,
    /// The thread that runs the core.
    pub(crate) driver: f64,
    /// The threads that decode, run the stages and encode.
    pub(crate) workers: f64,
}

/// What a server costs while no records flow.
pub(crate) struct Idle {
    pub(crate) mib: f64,
    pub(crate) cores: f64,
    pub(crate) threads: u64,
    pub(crate) files: usize,
}

impl Idle {
    /// Watches the processes side by side, for this long.
    pub(crate) fn watch<const N: usize>(pids: [u32; N], time: Duration) -> [Idle; N] {
        // The threads that a start needs end within seconds.
        sleep(Duration::from_secs(8));
        let (before, since) = (pids.map(|pid| (pid, cpu_time(pid))), Instant::now());
        sleep(time);
        before.map(|(pid, cpu_before)| Idle {
            cores: (cpu_time(pid) - cpu_before).div_duration_f64(since.elapsed()),
            mib: resident_mib(pid),
            threads: threads(pid),
            files: open_files(pid),
        })
    }
}

impl ThreadShares {
    /// Returns `None` for a process that is not Spout.
    pub(crate) fn of(pid: u32) -> Option<ThreadShares> {
        let folders = fs::read_dir(format!("/proc/{pid}/task")).expect("Linux's /proc").flatten();
        // A thread may end between the listing and the reading.
        let stats: Vec<_> = folders.filter_map(|folder| fs::read_to_string(folder.path().join("stat")).ok()).collect();
        let total = cpu_time(pid);
        let share = |prefix: &str| {
            let threads = stats.iter().map(|stat| name_and_cpu_time(stat));
            let times = threads.filter(|(name, _)| name.starts_with(prefix)).map(|(_, time)| time);
            Some(times.reduce(Duration::saturating_add)?.div_duration_f64(total))
        };
        Some(ThreadShares {
            client: share("rdk:")? + share("spout-wire").unwrap_or(0.0),
            driver: share("spout-driver")?,
            workers: share("spout-plugin").unwrap_or(0.0),
        })
    }
}

/// The user and system time of all its threads.
pub(crate) fn cpu_time(pid: u32) -> Duration {
    name_and_cpu_time(&fs::read_to_string(format!("/proc/{pid}/stat")).expect("Linux's /proc")).1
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

/// Reads the file `stat` of a process or of a thread.
fn name_and_cpu_time(stat: &str) -> (&str, Duration) {
    let (name, after_name) = stat.split_once('(').and_then(|(_, rest)| rest.rsplit_once(')')).expect("a name");
    let user_and_system = after_name.split_whitespace().skip(11).take(2);
    (name, user_and_system.map(|ticks| TICK * ticks.parse::<u32>().expect("a number")).sum())
}

fn status(pid: u32, label: &str) -> u64 {
    let status = fs::read_to_string(format!("/proc/{pid}/status")).expect("Linux's /proc");
    let number = status.lines().find_map(|line| line.strip_prefix(label)?.split_whitespace().next());
    number.expect("a line with the label").parse().expect("a number")
}
