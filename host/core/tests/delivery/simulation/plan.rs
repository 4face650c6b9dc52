//! What a seed decides before the run: the pipeline, the fault rates, and what each record is like.

use std::time::Duration;

use fastrand::Rng;
use spouthost_core::{
    Backoff, Bound, CommitMode, Commits, GiveUp, Guarantee, Order, Retry, RetryMode, Settings, SinkPolicy,
};

pub(super) const MOST_TUPLES: usize = 3;

#[derive(Debug)]
pub(super) struct Plan {
    pub(super) seed: u64,
    pub(super) settings: Settings,
    pub(super) sinks: Vec<SinkPolicy>,
    /// How many tuples a sink takes, if it says so itself.
    pub(super) sink_room: Option<usize>,
    pub(super) members: usize,
    pub(super) partitions: usize,
    pub(super) jobs: usize,
    pub(super) batch: usize,
    pub(super) keys: u64,
    pub(super) end: Option<i64>,
    pub(super) eager: bool,
    /// Faults stop after this many milliseconds.
    pub(super) storm: u64,
    pub(super) rates: Rates,
}

/// Each is zero in many plans, so that every fault is also met on its own.
#[derive(Debug)]
pub(super) struct Rates {
    // For each record.
    pub(super) gap: f64,
    pub(super) bad_record: f64,
    pub(super) uneven_output: f64,
    // For each request.
    pub(super) slow: f64,
    pub(super) failure: f64,
    pub(super) silence: f64,
    pub(super) withdrawal: f64,
    pub(super) stray_verdict: f64,
    pub(super) failed_commit: f64,
    pub(super) remedy: f64,
    // For each tick.
    pub(super) outage: f64,
    pub(super) rebalance: f64,
    pub(super) expulsion: f64,
    pub(super) crash: f64,
    pub(super) compaction: f64,
    pub(super) retention: f64,
    pub(super) seek: f64,
    pub(super) pause: f64,
    pub(super) consumer_reset: f64,
}

/// What is wrong with a record.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Flaw {
    Invalid,
    /// The plugin asks for a retry before this attempt.
    RetriedUntil(u32),
    Held,
    FailedBy(usize),
    RejectedBy(usize),
    /// The sink says that it is unavailable whenever it is sent this record.
    Upsets(usize),
}

impl Plan {
    pub(super) fn new(seed: u64) -> Self {
        let random = &mut Rng::with_seed(seed);
        let settings = settings(random);
        Self {
            seed,
            sinks: (0..pick(random, [1, 1, 2, 3])).map(|_| sink(random, settings.guarantee)).collect(),
            settings,
            sink_room: pick(random, [None, None, None, Some(1), Some(7)]),
            members: random.usize(1..=3),
            partitions: random.usize(1..=4),
            jobs: random.usize(1..=3),
            batch: pick(random, [1, 4, 30]),
            keys: pick(random, [1, 3, 50]),
            end: pick(random, [None, None, None, Some(25)]),
            eager: random.bool(),
            storm: pick(random, [300, 1000, 3000]),
            rates: rates(random),
        }
    }

    pub(super) fn is(&self, guarantee: Guarantee) -> bool {
        self.settings.guarantee == guarantee
    }

    /// The dead letters' sink is.
    pub(super) fn is_bulk(&self, sink: usize) -> bool {
        self.sinks.get(sink).is_none_or(|&policy| policy == SinkPolicy::Bulk)
    }

    pub(super) fn tuples(&self, partition: usize, offset: i64, sink: usize) -> usize {
        let mut random = self.about(partition, offset, sink as u64);
        if random.f64() < self.rates.uneven_output { random.usize(0..=MOST_TUPLES) } else { 1 }
    }

    pub(super) fn key(&self, partition: usize, offset: i64) -> Option<u64> {
        self.about(partition, offset, 10).u64(0..=self.keys).checked_sub(1)
    }

    pub(super) fn flaw(&self, partition: usize, offset: i64) -> Option<Flaw> {
        let random = &mut self.about(partition, offset, 11);
        let (sink, retried) = (random.usize(..self.sinks.len()), Flaw::RetriedUntil(random.u32(2..6)));
        let flaws =
            [Flaw::Invalid, retried, Flaw::Held, Flaw::FailedBy(sink), Flaw::RejectedBy(sink), Flaw::Upsets(sink)];
        (random.f64() < self.rates.bad_record).then(|| pick(random, flaws))
    }

    pub(super) fn refuses_letter(&self, partition: usize, offset: i64, payload: bool) -> bool {
        self.about(partition, offset, 12).u8(0..20) < if payload { 4 } else { 1 }
    }

    /// The same numbers whenever the same question is asked about a record.
    pub(super) fn about(&self, partition: usize, offset: i64, question: u64) -> Rng {
        Rng::with_seed(self.seed << 32 ^ (offset as u64) << 12 ^ (partition as u64) << 6 ^ question).fork()
    }
}

pub(super) fn pick<T: Copy, const N: usize>(random: &mut Rng, choices: [T; N]) -> T {
    choices[random.usize(..N)]
}

fn millis<const N: usize>(random: &mut Rng, choices: [u64; N]) -> Duration {
    Duration::from_millis(pick(random, choices))
}

fn settings(random: &mut Rng) -> Settings {
    use Guarantee::*;
    Settings {
        guarantee: pick(random, [AtMostOnce, AtLeastOnce, AtLeastOnce, ExactlyOnce]),
        retry: Retry {
            mode: pick(random, [RetryMode::Rewind, RetryMode::Record]),
            attempts: pick(random, [Some(1), Some(3), Some(10), None]),
            backoff: Backoff { first: millis(random, [1, 20]), max: millis(random, [20, 300]) },
            timeout: millis(random, [30, 500]),
            give_up: pick(random, [GiveUp::Stop, GiveUp::Skip, GiveUp::DeadLetter, GiveUp::DeadLetter]),
            max_in_a_row: pick(random, [2, 1000, 1000]),
        },
        commit: Commits {
            interval: millis(random, [0, 20, 400]),
            mode: pick(random, [CommitMode::Async, CommitMode::Async, CommitMode::Sync]),
            drain: millis(random, [0, 40, 1000, 1000]),
            retry_backoff: millis(random, [1, 50]),
        },
        max_in_flight: Bound {
            records: pick(random, [1, 8, 40, 100_000]),
            bytes: pick(random, [1, 3000, 1 << 26, 1 << 26]),
        },
        rate: pick(random, [None, None, None, None, Some(300.0)]),
    }
}

fn sink(random: &mut Rng, guarantee: Guarantee) -> SinkPolicy {
    if guarantee == Guarantee::ExactlyOnce || random.u8(..3) == 0 {
        return SinkPolicy::Bulk;
    }
    let order = pick(random, [Order::Key, Order::Key, Order::Partition, Order::None]);
    SinkPolicy::Single { concurrency: pick(random, [1, 4, 32]), order, times_out: random.bool() }
}

fn rates(random: &mut Rng) -> Rates {
    let mut up_to = |most: f64| if random.bool() { most * random.f64() } else { 0.0 };
    Rates {
        gap: up_to(0.5),
        bad_record: up_to(0.3),
        uneven_output: up_to(1.0),
        slow: up_to(0.2),
        failure: up_to(0.3),
        silence: up_to(0.1),
        withdrawal: up_to(0.05),
        stray_verdict: up_to(0.3),
        failed_commit: up_to(0.5),
        outage: up_to(0.1),
        rebalance: up_to(0.2),
        expulsion: up_to(0.1),
        crash: up_to(0.1),
        compaction: up_to(0.5),
        retention: up_to(0.05),
        seek: up_to(0.1),
        pause: up_to(0.3),
        consumer_reset: up_to(0.1),
        remedy: up_to(0.1),
    }
}
