//! One topic's records that await their verdict: whether they have stalled, and why.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use spouthost_wire::produce::too_large;

use super::resolver::TopicAnswer;
use super::retries::{BatchId, RequestStep};
use super::topic_cache::missing;
use crate::kafka::librdkafka::client_log::ClientLog;

/// Once records have waited this long, the cause is looked for.
const OVERDUE: Duration = Duration::from_millis(500);

/// They have stalled after this long if a cause is known, and after twice as long if none is.
const STALLED: Duration = Duration::from_secs(5);

/// A stall outlasts its records by this long, as records that were handed back are about to be sent again.
const GRACE: Duration = Duration::from_secs(2);

/// The Java client's usual batch. A broker that closes the connection on a smaller one has another reason.
const LEAST_TOO_LARGE: usize = 16 << 10;

/// Records are counted in two generations, so that old ones are noticed with no reading of the clock for each.
pub(super) struct Backlog {
    generations: [Generation; 2],
    /// The generation that new records join. The two change places when the other has no records left.
    newer: usize,
    /// The sinks that have written to the topic.
    sinks: Vec<usize>,
    /// Whether one of the older records was written since the last check.
    has_moved: bool,
    waiting_since: Instant,
    /// When it was last seen to have records.
    busy_at: Instant,
    /// The batches that have been tried while the records were overdue, and are not through.
    batches: BTreeMap<BatchId, SentBatch>,
    stall: Option<Arc<str>>,
}

#[derive(Default)]
struct Generation {
    records: usize,
    has_cancelled: bool,
}

#[derive(Default)]
pub(super) struct SentBatch {
    pub(super) records: usize,
    pub(super) bytes: usize,
    error: Option<String>,
    /// How many tries in a row have ended with a closed connection.
    disconnects: u32,
}

impl Backlog {
    pub(super) fn new(now: Instant) -> Self {
        Self {
            generations: Default::default(),
            newer: 0,
            sinks: Vec::new(),
            has_moved: false,
            waiting_since: now,
            busy_at: now,
            batches: BTreeMap::new(),
            stall: None,
        }
    }

    /// The generation of the next record.
    pub(super) fn generation(&self) -> usize {
        self.newer
    }

    pub(super) fn add(&mut self, sink: usize) {
        self.generations[self.newer].records += 1;
        if !self.sinks.contains(&sink) {
            self.sinks.push(sink);
        }
    }

    pub(super) fn remove(&mut self, generation: usize, records: usize, were_written: bool) {
        self.has_moved |= were_written && generation != self.newer;
        let generation = &mut self.generations[generation];
        generation.records -= records;
        generation.has_cancelled &= generation.records > 0;
    }

    pub(super) fn records(&self) -> usize {
        self.generations.iter().map(|generation| generation.records).sum()
    }

    pub(super) fn is_of(&self, sink: usize) -> bool {
        self.sinks.contains(&sink)
    }

    /// Any of its present records may be one that is no longer wanted.
    pub(super) fn cancel(&mut self) {
        self.generations.iter_mut().for_each(|generation| generation.has_cancelled = generation.records > 0);
    }

    pub(super) fn has_cancelled(&self) -> bool {
        self.generations.iter().any(|generation| generation.has_cancelled)
    }

    pub(super) fn stall(&self) -> Option<&Arc<str>> {
        self.stall.as_ref()
    }

    /// Takes note of the time, and returns whether records are overdue. Each may wait `linger` for its batch.
    pub(super) fn check(&mut self, now: Instant, linger: Duration) -> bool {
        if self.records() > 0 {
            self.busy_at = now;
        }
        let is_older_done = self.generations[1 - self.newer].records == 0;
        let is_over = if self.stall.is_some() { self.busy_at + GRACE <= now } else { is_older_done };
        if std::mem::take(&mut self.has_moved) || is_over {
            self.waiting_since = now + linger;
            self.stall = None;
            self.batches.clear();
        }
        if is_older_done {
            self.newer = 1 - self.newer;
        }
        self.waiting_since + OVERDUE <= now && self.records() > 0
    }

    /// Whether the cluster should be asked about the topic, to have its answer by the time of a stall.
    pub(super) fn is_worth_asking(&self, now: Instant) -> bool {
        self.waiting_since + STALLED / 2 <= now
    }

    pub(super) fn note_try(&mut self, id: BatchId, step: RequestStep) {
        let batch = self.batches.entry(id).or_default();
        match step {
            RequestStep::Sent { records, bytes } => (batch.records, batch.bytes) = (records, bytes),
            RequestStep::Ended => drop(self.batches.remove(&id)),
            RequestStep::Failed(error) => {
                let is_disconnect = error.contains("transport failure") || error.contains("SSL error");
                batch.disconnects = if is_disconnect { batch.disconnects + 1 } else { 0 };
                batch.error = Some(error);
            }
        }
    }

    /// The tries so far say nothing of another client's.
    pub(super) fn forget_tries(&mut self) {
        self.batches.clear();
    }

    /// The largest batch for which the broker accepts a connection, again and again, only to close it.
    pub(super) fn oversized(&self) -> Option<&SentBatch> {
        let batches = self.batches.values().filter(|batch| batch.disconnects >= 3 && batch.bytes >= LEAST_TOO_LARGE);
        batches.max_by_key(|batch| batch.bytes)
    }

    /// Decides whether overdue records have stalled. `answer` is what the cluster says of their topic.
    pub(super) fn diagnose(&mut self, topic: &str, answer: Option<&TopicAnswer>, client_log: &ClientLog, now: Instant) {
        let waited = now.saturating_duration_since(self.waiting_since);
        let cause = match self.cause(topic, answer) {
            Some(cause) if waited >= STALLED || self.oversized().is_some() => cause,
            None if waited >= 2 * STALLED && self.stall.is_none() => match client_log.trouble() {
                Some(trouble) => trouble.to_string(),
                None => "the broker does not answer; it may be overloaded, or be holding this client to a quota \
                         (`producer_byte_rate`)"
                    .into(),
            },
            _ => return,
        };
        self.stall = Some(format!("writes to topic {topic} do not get through: {cause}").into());
    }

    fn cause(&self, topic: &str, answer: Option<&TopicAnswer>) -> Option<String> {
        if let Some(batch) = self.oversized() {
            return Some(batch.too_large());
        }
        match answer {
            Some(TopicAnswer::Refused(reason) | TopicAnswer::Unknown(reason)) => return Some(reason.to_string()),
            Some(TopicAnswer::Missing) => return Some(missing(topic).to_string()),
            Some(TopicAnswer::Exists { leaderless: Some(partition), .. }) => {
                return Some(format!("partition {partition} has no leader"));
            }
            _ => {}
        }
        let (partition, error) = self.batches.iter().find_map(|(id, batch)| Some((id.0, batch.error.as_ref()?)))?;
        let hint = if error.contains("in-sync replicas") {
            " (bring brokers back, or lower the topic's `min.insync.replicas`)"
        } else {
            ""
        };
        Some(format!("partition {partition}: {error}{hint}"))
    }
}

impl SentBatch {
    pub(super) fn too_large(&self) -> String {
        match self.records {
            1 => too_large("one large record"),
            _ => too_large(&format!("a batch of {} bytes", self.bytes)) + ", so set `batch.size` below that",
        }
    }
}
