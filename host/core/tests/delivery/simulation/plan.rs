//! What a seed decides before the run: the pipeline, the fault rates, and what each record is like.

use std::ops::Range;
use std::time::Duration;

use fastrand::Rng;
use spouthost_core::{
    Backoff, Batching, Bound, CommitMode, Commits, GiveUp, Guarantee, Order, Retry, RetryMode, Settings, SinkPolicy,
    TopicPartition,
};

pub(super) const MOST_TUPLES: usize = 3;

#[derive(Debug)]
pub(super) struct Plan {
    pub(super) seed: u64,
    pub(super) settings: Settings,
    pub(super) sinks: Vec<SinkPolicy>,
    /// How many tuples a sink takes, if it says so itself.
    pub(super) sink_room: Option<usize>,
    /// How the sinks that are not bulk take batches, if they do, and their requests a second.
    batching: Option<Batching>,
    pub(super) sink_rate: Option<f64>,
    pub(super) mode: Mode,
    pub(super) members: usize,
    /// How many partitions there can be, over all topics. The simulation knows each by its place in `names`.
    pub(super) partitions: usize,
    pub(super) names: Vec<TopicPartition>,
    pub(super) jobs: usize,
    pub(super) batch: usize,
    /// The most records that are written at once.
    pub(super) burst: i64,
    pub(super) keys: u64,
    /// A bounded run ends here, or where the log ended when it began.
    pub(super) end: Option<i64>,
    pub(super) needs_commit: bool,
    pub(super) stops_at_data_loss: bool,
    pub(super) holds_stopped: bool,
    pub(super) has_state: bool,
    pub(super) transaction_timeout: Duration,
    pub(super) metadata: Metadata,
    /// Whether a topic's commits are deleted with it.
    pub(super) deletes_commits: bool,
    pub(super) commit_retention: Option<Duration>,
    /// Faults stop after this long.
    pub(super) storm: Duration,
    /// Records and faults come this many times in the storm.
    ticks: u32,
    pub(super) rates: Rates,
}

/// How members get their partitions.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Mode {
    Eager,
    Cooperative,
    /// One member reads all partitions, and commits to a group that it does not join.
    Assign,
    NoGroup,
}

/// How much of a commit's metadata the broker stores.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Metadata {
    Whole,
    SomeRanges,
    Nothing,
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
    pub(super) stall: f64,
    pub(super) failed_question: f64,
    pub(super) lost_answer: f64,
    pub(super) fetch_error: f64,
    // For each tick.
    pub(super) outage: f64,
    pub(super) rebalance: f64,
    pub(super) expulsion: f64,
    pub(super) crash: f64,
    pub(super) compaction: f64,
    pub(super) retention: f64,
    pub(super) seek: f64,
    pub(super) pause: f64,
    pub(super) failed_consumer: f64,
    pub(super) stop: f64,
    pub(super) downtime: f64,
    pub(super) refresh: f64,
    pub(super) election: f64,
    pub(super) truncation: f64,
    pub(super) recreation: f64,
    pub(super) forbidden_topic: f64,
    pub(super) foreign_commit: f64,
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
        let mode = mode(random, settings.guarantee);
        let names = names(random);
        let commit_retention = pick(random, [None, None, Some(Duration::from_millis(800))]);
        let mut plan = Self {
            seed,
            sinks: (0..pick(random, [1, 1, 2, 3])).map(|_| sink(random, settings.guarantee)).collect(),
            settings,
            sink_room: pick(random, [None, None, None, Some(1), Some(7)]),
            batching: None,
            sink_rate: None,
            mode,
            members: if matches!(mode, Mode::Assign | Mode::NoGroup) { 1 } else { random.usize(1..=3) },
            partitions: names.len(),
            names,
            jobs: random.usize(1..=3),
            batch: pick(random, [1, 4, 30]),
            burst: pick(random, [3, 3, 10, 25]),
            keys: pick(random, [1, 3, 50]),
            end: pick(random, [None, None, None, None, None, None, Some(25), Some(i64::MAX)]),
            needs_commit: random.u8(..16) == 0,
            stops_at_data_loss: random.bool(),
            holds_stopped: random.u8(..4) > 0,
            has_state: false,
            transaction_timeout: millis(random, [500, 2000]),
            metadata: pick(random, [Metadata::Whole, Metadata::Whole, Metadata::SomeRanges, Metadata::Nothing]),
            deletes_commits: random.bool(),
            commit_retention: commit_retention.filter(|_| mode != Mode::NoGroup),
            storm: millis(random, [300, 1000, 3000]),
            ticks: pick(random, [10, 10, 15, 30]),
            rates: rates(random),
        };
        plan.batching = (seed % 5 < 2).then(|| batching(random));
        plan.sink_rate = seed.is_multiple_of(7).then_some(500.0);
        plan.has_state = plan.joins_group() && seed % 4 == 3;
        if plan.has_transactions() && random.u8(..4) == 0 { plan.with_shared_transactions() } else { plan }
    }

    /// An unknown outcome matters most when a member keeps some partitions of its transaction, which is rare by chance.
    fn with_shared_transactions(mut self) -> Self {
        self.mode = Mode::Cooperative;
        self.members = 2;
        self.names = (0..4).map(|number| TopicPartition::new("orders", number)).collect();
        self.partitions = self.names.len();
        self.settings.commit.interval = 4 * self.tick().min(Duration::from_millis(100));
        self.rates.lost_answer = 0.5;
        self
    }

    pub(super) fn is(&self, guarantee: Guarantee) -> bool {
        self.settings.guarantee == guarantee
    }

    pub(super) fn has_transactions(&self) -> bool {
        self.is(Guarantee::ExactlyOnce) || self.has_state
    }

    pub(super) fn joins_group(&self) -> bool {
        matches!(self.mode, Mode::Eager | Mode::Cooperative)
    }

    pub(super) fn commit_renewal(&self) -> Option<Duration> {
        self.commit_retention.map(|retention| retention / 4)
    }

    pub(super) fn tick(&self) -> Duration {
        Duration::from_millis((self.storm / self.ticks).as_millis() as u64)
    }

    pub(super) fn number_of(&self, name: &TopicPartition) -> usize {
        self.names.iter().position(|other| other.partition == name.partition && other == name).unwrap()
    }

    pub(super) fn numbers_of<'a>(&self, names: impl IntoIterator<Item = &'a TopicPartition>) -> Vec<usize> {
        let mut numbers = Vec::from_iter(names.into_iter().map(|name| self.number_of(name)));
        numbers.sort();
        numbers
    }

    pub(super) fn names_of(&self, partitions: &[usize]) -> Vec<TopicPartition> {
        partitions.iter().map(|&partition| self.names[partition].clone()).collect()
    }

    /// All the partitions that this one's topic can have.
    pub(super) fn topic_of(&self, partition: usize) -> Range<usize> {
        let name = &self.names[partition];
        let first = partition - name.partition as usize;
        first..first + self.names.iter().filter(|other| other.topic == name.topic).count()
    }

    /// The dead letters' sink is.
    pub(super) fn is_bulk(&self, sink: usize) -> bool {
        self.sinks.get(sink).is_none_or(|&policy| policy == SinkPolicy::Bulk)
    }

    pub(super) fn batching(&self, sink: usize) -> Option<Batching> {
        self.batching.filter(|_| !self.is_bulk(sink))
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

/// Only a group can fence a transaction.
fn mode(random: &mut Rng, guarantee: Guarantee) -> Mode {
    match random.u8(..10) {
        0 if guarantee != Guarantee::ExactlyOnce => Mode::Assign,
        1 if guarantee != Guarantee::ExactlyOnce => Mode::NoGroup,
        _ => pick(random, [Mode::Eager, Mode::Cooperative]),
    }
}

fn names(random: &mut Rng) -> Vec<TopicPartition> {
    let partitions = random.i32(1..=4);
    let payments = if random.bool() { random.i32(0..partitions) } else { 0 };
    let topic = |name: &'static str, count| (0..count).map(move |number| TopicPartition::new(name, number));
    topic("orders", partitions - payments).chain(topic("payments", payments)).collect()
}

fn sink(random: &mut Rng, guarantee: Guarantee) -> SinkPolicy {
    if guarantee == Guarantee::ExactlyOnce || random.u8(..3) == 0 {
        return SinkPolicy::Bulk;
    }
    let order = pick(random, [Order::Key, Order::Key, Order::Partition, Order::None]);
    SinkPolicy::Single { concurrency: pick(random, [1, 4, 32]), order, times_out: random.bool() }
}

fn batching(random: &mut Rng) -> Batching {
    Batching {
        records: pick(random, [1, 3, 20, 20]),
        bytes: pick(random, [450, 1 << 20]),
        wait: millis(random, [0, 5, 100]),
        mixes_destinations: random.bool(),
        is_serial: random.bool(),
    }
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
        remedy: up_to(0.1),
        stall: up_to(0.05),
        failed_question: up_to(0.2),
        lost_answer: up_to(0.6),
        fetch_error: up_to(0.02),
        failed_consumer: up_to(0.04),
        stop: up_to(0.08),
        downtime: up_to(0.06),
        refresh: up_to(0.5),
        election: up_to(0.3),
        truncation: up_to(0.15),
        recreation: up_to(0.06),
        forbidden_topic: up_to(0.04),
        foreign_commit: up_to(0.5),
    }
}
