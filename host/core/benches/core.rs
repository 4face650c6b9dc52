//! What the core costs for each record, with a caller that does nothing else: `cargo bench -p spouthost-core`.
//!
//! The caller reconciles, and asks for the timeout, after every fetch and its verdicts.

#[allow(dead_code, reason = "the tests use the rest")]
#[path = "../tests/delivery/fakes.rs"]
mod fakes;

use std::collections::{BTreeMap, HashMap, VecDeque};
use std::ops::Range;
use std::time::{Duration, Instant};

use fakes::{Batch, Core, Output};
use spouthost_core::{
    Action, Assignment, Guarantee, Order, PartitionId, Settings, SinkPolicy, SinkSpec, Transformed, Verdict,
};

const RECORDS: u64 = 400_000;
const KEYS: u64 = 1000;
const ROUNDS: usize = 3;

#[derive(Clone, Copy)]
struct Case {
    guarantee: Guarantee,
    sink: SinkPolicy,
    partitions: usize,
    /// How many of the partitions have records.
    busy: usize,
    batch: usize,
    /// Whether each tuple has its own verdict, in random order.
    scattered: bool,
    /// The most verdicts between two reconciles.
    verdicts: usize,
    /// How many verdicts the sink keeps owing while it is given more.
    lag: usize,
    /// Whether the first tuple never has a verdict.
    stuck: bool,
    failure_rate: f64,
}

fn main() {
    let bulk = Case {
        guarantee: Guarantee::AtLeastOnce,
        sink: SinkPolicy::Bulk,
        partitions: 1,
        busy: 1,
        batch: 500,
        scattered: false,
        verdicts: 1,
        lag: 20,
        stuck: false,
        failure_rate: 0.0,
    };
    let scattered = Case { scattered: true, verdicts: 500, lag: 10_000, ..bulk };
    let sink = SinkPolicy::Single { concurrency: 64, order: Order::Key, times_out: true };
    let single = Case { sink, scattered: true, ..bulk };
    let many = |case| Case { partitions: 1000, busy: 1000, batch: 100, ..case };
    let cases = [
        ("bulk, acks in order", bulk),
        ("bulk, acks scattered", scattered),
        ("bulk, at-most-once", Case { guarantee: Guarantee::AtMostOnce, ..bulk }),
        ("bulk, exactly-once", Case { guarantee: Guarantee::ExactlyOnce, ..bulk }),
        ("single, a reconcile for each ack", single),
        ("single, a reconcile for 32 acks", Case { verdicts: 32, ..single }),
        ("single, 1% of failures, 100 partitions", Case { failure_rate: 0.01, partitions: 100, busy: 100, ..single }),
        ("1,000 partitions, batches of 100", many(bulk)),
        ("1,000 partitions, one of them busy", Case { busy: 1, ..many(bulk) }),
        ("1,000 partitions, single", many(single)),
        ("1,000 partitions, at-most-once", Case { guarantee: Guarantee::AtMostOnce, ..many(bulk) }),
        ("1,000 partitions, exactly-once", Case { guarantee: Guarantee::ExactlyOnce, ..many(bulk) }),
        ("90,000 behind a stuck record", Case { stuck: true, lag: 180, ..bulk }),
        ("90,000 behind it, in batches of 1", Case { stuck: true, batch: 1, verdicts: 1, lag: 90_000, ..scattered }),
    ];
    let filter = std::env::args().skip(1).find(|argument| !argument.starts_with('-')).unwrap_or_default();
    for (name, case) in cases.into_iter().filter(|(name, _)| name.contains(&filter)) {
        let best = (0..ROUNDS).map(|_| Caller::new(case).time()).min().unwrap();
        println!("{name:<42}{:>8.1} ns a record", best.as_nanos() as f64 / RECORDS as f64);
    }
}

struct Caller {
    case: Case,
    core: Core,
    now: Instant,
    /// The partitions that are being fetched, and where.
    cursors: BTreeMap<PartitionId, i64>,
    last_fetched: PartitionId,
    outputs: HashMap<Range<usize>, Output>,
    owed: VecDeque<Range<u64>>,
    random: fastrand::Rng,
}

impl Caller {
    fn new(case: Case) -> Self {
        let mut settings = Settings { guarantee: case.guarantee, ..Settings::default() };
        settings.commit.interval = Duration::from_millis(100);
        let now = Instant::now();
        let mut core = Core::new(settings, vec![SinkSpec { name: "sink".into(), policy: case.sink }], 4, now);
        let assignment = Assignment { start: 0, committed: Some(0), end: None };
        let ids = Vec::from_iter((0..case.partitions).map(|_| core.assign(assignment)));
        let cursors = ids[..case.busy].iter().map(|&id| (id, 0)).collect();
        let random = fastrand::Rng::with_seed(1);
        Self { case, core, now, cursors, last_fetched: ids[0], outputs: HashMap::new(), owed: VecDeque::new(), random }
    }

    fn time(mut self) -> Duration {
        let start = thread_time();
        while self.core.counts().acked < RECORDS {
            self.now += Duration::from_micros(100);
            self.core.reconcile(self.now);
            std::hint::black_box(self.core.poll_timeout());
            let mut is_waiting = true;
            while let Some(action) = self.core.poll_action() {
                self.perform(action);
                is_waiting = false;
            }
            self.fetch();
            self.answer(if is_waiting { 0 } else { self.case.lag });
        }
        thread_time() - start
    }

    fn fetch(&mut self) {
        let after = (std::ops::Bound::Excluded(self.last_fetched), std::ops::Bound::Unbounded);
        let next = self.cursors.range(after).chain(&self.cursors).next();
        let room = self.core.room().records;
        // At the bound, a whole batch is waited for. Only a retry is fetched alone.
        let count = if self.case.failure_rate > 0.0 { room.min(self.case.batch) } else { self.case.batch };
        if let Some((&id, &from)) = next.filter(|_| (1..=room).contains(&count)) {
            let to = from + count as i64;
            self.core.handle_records(id, Batch { partition: 0, offsets: (from..to).collect() });
            self.cursors.insert(id, to);
            self.last_fetched = id;
        }
    }

    fn answer(&mut self, lag: usize) {
        for _ in 0..self.case.verdicts.min(self.owed.len().saturating_sub(lag)) {
            let index = if self.case.scattered { self.random.usize(..self.owed.len()) } else { 0 };
            let ids = self.owed.swap_remove_front(index).unwrap();
            let fails = self.random.f64() < self.case.failure_rate;
            let verdict = if fails { Verdict::Fail("failed".into()) } else { Verdict::Ack };
            self.core.handle_verdict(0, ids, &verdict, self.now);
        }
    }

    fn perform(&mut self, action: Action<Batch, Output>) {
        match action {
            Action::Read { partition, from } => _ = self.cursors.insert(partition, from),
            Action::Pause(partition) => _ = self.cursors.remove(&partition),
            Action::Transform(job) => {
                let new = || Output::new(&job.records, job.range.clone(), 1, |_, _| 1, |it| Some(it as u64 % KEYS));
                let tuples = self.outputs.entry(job.range.clone()).or_insert_with(new).clone();
                let (partition, epoch, done) = (job.partition, job.epoch, job.range.len());
                self.core.handle_transformed(Transformed { partition, epoch, done, tuples, refusal: None });
            }
            Action::Send(sending) => {
                let first = sending.first_id + u64::from(std::mem::take(&mut self.case.stuck));
                let ids = first..sending.first_id + sending.range.len() as u64;
                self.core.handle_taken(0, first, self.now);
                if self.case.scattered {
                    self.owed.extend(ids.map(|id| id..id + 1));
                } else {
                    self.owed.push_back(ids);
                }
            }
            Action::Commit(_) => self.core.handle_commit(true, self.now),
            _ => {}
        }
    }
}

/// CPU time, which a busy machine does not add to.
fn thread_time() -> Duration {
    rustix::time::clock_gettime(rustix::time::ClockId::ThreadCPUTime).try_into().unwrap()
}
