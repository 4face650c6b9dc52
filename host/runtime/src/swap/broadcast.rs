//! Sends the workers' batches to taps and rehearsals, and never waits for a subscriber.

use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Arc, Weak};
use std::time::Instant;

use anyhow::anyhow;
use crossbeam_channel::{Receiver, RecvTimeoutError, Sender};
use parking_lot::Mutex;
use tokio::sync::watch;

use crate::invalid;
use crate::lookup::Recording;
use crate::sink::Routed;
use crate::transform::Refusal;
use crate::transform::context::StateView;

const MAX_TAPS: usize = 8;

/// A subscriber misses what comes while this much is queued for it, so one that does not read holds little memory.
const QUEUED_BATCHES: usize = 64;
const QUEUED_BYTES: u64 = 1 << 20;

#[derive(Default)]
pub(crate) struct Broadcast {
    /// Spares the workers the lock while nobody subscribes.
    has_subscribers: AtomicBool,
    queues: Mutex<Vec<SubscriberQueue>>,
}

/// What the live version made of some records.
#[derive(Clone)]
pub(crate) struct Sample {
    pub(crate) tuples: Routed,
    /// The records that it answered for, in the tuples' batch.
    pub(crate) range: Range<usize>,
    /// The attempt of the first record.
    pub(crate) attempt: u32,
    /// Why the last record was refused, if it was.
    pub(crate) refusal: Option<Refusal>,
    /// Whether the stages were given the records. A rehearsal has no use for one that could not be decoded.
    pub(crate) has_run: bool,
    /// What else the stages were given. Only a rehearsal gets it, as it keeps the local copy from using pages again.
    pub(crate) state: Option<Arc<StateView>>,
    pub(crate) answers: Option<Arc<Recording>>,
}

/// Receives samples until it is dropped.
pub(crate) struct Subscriber {
    samples: Receiver<Sample>,
    counters: Arc<Counters>,
    arrivals: watch::Receiver<()>,
}

/// The workers' end of a subscription.
struct SubscriberQueue {
    samples: Sender<Sample>,
    counters: Weak<Counters>,
    /// Wakes an async subscriber. It is dropped after `samples`, so that its end is seen there too.
    arrivals: watch::Sender<()>,
    purpose: SubscriberKind,
}

#[derive(Clone, Copy, PartialEq)]
enum SubscriberKind {
    Tap,
    Rehearsal,
}

#[derive(Default)]
struct Counters {
    queued_bytes: AtomicU64,
    offered_records: AtomicU64,
}

impl Broadcast {
    /// Makes the sample only if somebody subscribes.
    pub(crate) fn send(&self, make_sample: impl FnOnce() -> Sample) {
        if self.has_subscribers.load(Relaxed) {
            let sample = make_sample();
            let mut queues = self.queues.lock();
            queues.retain(|queue| queue.offer(&sample));
            self.has_subscribers.store(!queues.is_empty(), Relaxed);
        }
    }

    pub(crate) fn has_rehearsal(&self) -> bool {
        self.has_subscribers.load(Relaxed)
            && self.queues.lock().iter().any(|it| it.purpose == SubscriberKind::Rehearsal)
    }

    pub(super) fn subscribe_tap(&self) -> anyhow::Result<Subscriber> {
        let full = || invalid!("the pipeline has {MAX_TAPS} taps, which is the most");
        self.subscribe(SubscriberKind::Tap, MAX_TAPS).ok_or_else(full)
    }

    pub(crate) fn subscribe_rehearsal(&self) -> anyhow::Result<Subscriber> {
        let full = || invalid!("the pipeline has a rehearsal already: wait for its end");
        self.subscribe(SubscriberKind::Rehearsal, 1).ok_or_else(full)
    }

    fn subscribe(&self, purpose: SubscriberKind, most: usize) -> Option<Subscriber> {
        let mut queues = self.queues.lock();
        queues.retain(|queue| queue.counters.strong_count() > 0);
        if queues.iter().filter(|queue| queue.purpose == purpose).count() >= most {
            return None;
        }
        let (sender, samples) = crossbeam_channel::bounded(QUEUED_BATCHES);
        let (announcer, arrivals) = watch::channel(());
        let counters = Arc::default();
        queues.push(SubscriberQueue {
            samples: sender,
            counters: Arc::downgrade(&counters),
            arrivals: announcer,
            purpose,
        });
        self.has_subscribers.store(true, Relaxed);
        Some(Subscriber { samples, counters, arrivals })
    }
}

impl SubscriberQueue {
    /// Queues the sample if there is room. Returns whether the subscriber is still there.
    fn offer(&self, sample: &Sample) -> bool {
        let Some(counters) = self.counters.upgrade() else { return false };
        counters.offered_records.fetch_add(sample.range.len() as u64, Relaxed);
        let is_useless = sample.range.is_empty() || !sample.has_run && self.purpose == SubscriberKind::Rehearsal;
        if is_useless || self.samples.is_full() || counters.queued_bytes.load(Relaxed) >= QUEUED_BYTES {
            return true;
        }
        let sample = match self.purpose {
            SubscriberKind::Tap => Sample { state: None, answers: None, ..sample.clone() },
            SubscriberKind::Rehearsal => sample.clone(),
        };
        counters.queued_bytes.fetch_add(sample.bytes(), Relaxed);
        self.samples.try_send(sample).is_ok() && self.arrivals.send(()).is_ok()
    }
}

impl Subscriber {
    /// The next sample, or `None` if none comes before the deadline.
    pub(crate) fn next(&self, deadline: Instant) -> anyhow::Result<Option<Sample>> {
        match self.samples.recv_deadline(deadline) {
            Ok(sample) => {
                self.counters.queued_bytes.fetch_sub(sample.bytes(), Relaxed);
                Ok(Some(sample))
            }
            Err(RecvTimeoutError::Timeout) => Ok(None),
            Err(RecvTimeoutError::Disconnected) => Err(anyhow!("the pipeline has ended")),
        }
    }

    /// Waits until a sample has been queued since the last call, or the pipeline has ended.
    pub(super) async fn changed(&mut self) {
        let _ = self.arrivals.changed().await;
    }

    /// How many records have gone by, including those that the subscriber missed.
    pub(crate) fn offered_records(&self) -> u64 {
        self.counters.offered_records.load(Relaxed)
    }
}

impl Sample {
    fn bytes(&self) -> u64 {
        let tuples = self.tuples.all();
        let answers = self.answers.as_ref().map_or(0, |answers| answers.bytes());
        (tuples.bytes() + tuples.records().bytes(self.range.clone()) + answers) as u64
    }
}
