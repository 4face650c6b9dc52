//! What a pipeline promises, and the numbers that bound it.

use std::sync::Arc;
use std::time::{Duration, Instant};

/// Everything that the delivery rules can be told.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Settings {
    /// How often a record may be delivered.
    pub guarantee: Guarantee,
    /// What follows a failure.
    pub retry: Retry,
    /// When offsets are committed.
    pub commit: Commits,
    /// How much may be in flight.
    pub max_in_flight: Bound,
    /// Records a second, over all partitions.
    pub rate: Option<f64>,
}

/// How often a record may be delivered.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Guarantee {
    /// The commit is confirmed before a tuple is sent, so a crash loses but never repeats.
    AtMostOnce,
    /// The commit follows the acks, so a crash repeats but never loses.
    #[default]
    AtLeastOnce,
    /// Outputs and offsets commit in one Kafka transaction.
    ExactlyOnce,
}

/// What follows a failure.
#[derive(Clone, Debug, PartialEq)]
pub struct Retry {
    /// What is sent again.
    pub mode: RetryMode,
    /// Attempts for each record, including the first. `None` is for ever.
    pub attempts: Option<u32>,
    /// The wait between attempts.
    pub backoff: Backoff,
    /// How long a sink with a tuple timeout may stay silent.
    pub timeout: Duration,
    /// What happens to a record that is out of attempts.
    pub give_up: GiveUp,
    /// More consecutive records given up on one partition than this stop it.
    pub max_in_a_row: u64,
}

impl Default for Retry {
    fn default() -> Self {
        Self {
            mode: RetryMode::default(),
            attempts: Some(10),
            backoff: Backoff::default(),
            timeout: Duration::from_secs(30),
            give_up: GiveUp::default(),
            max_in_a_row: 1000,
        }
    }
}

/// What is sent again after a failure.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum RetryMode {
    /// The failed record, and all that follow it in its partition.
    #[default]
    Rewind,
    /// Only the failed tuple, to the sink that failed it.
    Record,
}

/// What happens to a record that cannot be delivered.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum GiveUp {
    /// The record's partition goes no further.
    #[default]
    Stop,
    /// The record is settled without being delivered.
    Skip,
    /// The record is settled once its dead letter is confirmed.
    DeadLetter,
}

/// A wait that doubles with each failure.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Backoff {
    /// The wait after the first failure.
    pub first: Duration,
    /// The longest wait.
    pub max: Duration,
}

impl Backoff {
    /// The wait after this many failures.
    pub fn after(self, failures: u32) -> Duration {
        let factor = 2u32.saturating_pow(failures.saturating_sub(1));
        self.first.saturating_mul(factor).min(self.max)
    }
}

impl Default for Backoff {
    fn default() -> Self {
        Self { first: Duration::from_millis(100), max: Duration::from_secs(10) }
    }
}

/// The time after a wait. A file or a peer can ask for a longer one than the clock can count.
pub(crate) fn later(now: Instant, wait: Duration) -> Instant {
    const CENTURY: Duration = Duration::from_secs(100 * 365 * 24 * 3600);
    now + wait.min(CENTURY)
}

/// When offsets are committed.
#[derive(Clone, Debug, PartialEq)]
pub struct Commits {
    /// The time between commits. Zero commits at every reconcile.
    pub interval: Duration,
    /// Whether work goes on during a commit.
    pub mode: CommitMode,
    /// How long a revoke or a shutdown waits for work in flight and its commit.
    pub drain: Duration,
    /// The wait before a commit that must succeed is tried again.
    pub retry_backoff: Duration,
}

impl Default for Commits {
    fn default() -> Self {
        Self {
            interval: Duration::from_secs(1),
            mode: CommitMode::default(),
            drain: Duration::from_secs(20),
            retry_backoff: Duration::from_millis(100),
        }
    }
}

/// Whether work goes on during a commit.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum CommitMode {
    /// Work goes on, and a failed commit is made good by the next one.
    #[default]
    Async,
    /// No further record is started until the commit succeeds.
    Sync,
}

/// How much may be in flight.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Bound {
    /// Records that are fetched and not settled.
    pub records: usize,
    /// The bytes of those records, of the tuples made from them, and of settled records that a rewind may need.
    pub bytes: usize,
}

impl Default for Bound {
    fn default() -> Self {
        Self { records: 100_000, bytes: 64 << 20 }
    }
}

/// A sink, as the core sees it.
#[derive(Clone, Debug)]
pub struct SinkSpec {
    /// Names the sink in errors and dead letters.
    pub name: Arc<str>,
    /// How the sink takes its tuples.
    pub policy: SinkPolicy,
}

/// How a sink takes its tuples.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SinkPolicy {
    /// The sink takes many tuples at a time, in order and with no timeout. The sink waits out its own outages.
    Bulk,
    /// The sink takes tuples one at a time, each with a verdict in its own time.
    Single {
        /// The most tuples that await a verdict.
        concurrency: usize,
        /// Which tuples wait for each other.
        order: Order,
        /// Whether silence for [`Retry::timeout`] after a tuple is taken counts as a failure.
        times_out: bool,
    },
}

/// How a [`SinkPolicy::Single`] sink gathers tuples into batches. Its `concurrency` then counts batches.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Batching {
    /// The most tuples in a batch.
    pub records: usize,
    /// The most that their [sizes](crate::Tuples::size) add up to. A larger tuple goes alone.
    pub bytes: usize,
    /// How long a tuple waits for its batch to fill.
    pub wait: Duration,
    /// Whether one batch may hold tuples for different [destinations](crate::Tuples::destination).
    pub mixes_destinations: bool,
    /// Whether a partition's tuples of different keys keep their order too, by being in one batch at a time.
    ///
    /// Unlike under [`Order::Partition`], they pass those that wait for a back-off or a destination.
    pub is_serial: bool,
}

/// Which tuples wait for each other at a sink.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Order {
    /// The tuples of one partition with the same key. Null keys are unordered.
    #[default]
    Key,
    /// All the tuples of one partition.
    Partition,
    /// No tuple waits for another.
    None,
}
