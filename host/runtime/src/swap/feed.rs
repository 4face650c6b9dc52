//! Shows the workers' batches to taps and rehearsals, and never waits for one.

use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Arc, Weak};
use std::time::Instant;

use anyhow::anyhow;
use crossbeam_channel::{Receiver, RecvTimeoutError, Sender};
use parking_lot::Mutex;

use crate::invalid;
use crate::sink::Routed;
use crate::transform::Refusal;

const MAX_TAPS: usize = 8;

/// A viewer misses what comes while this much waits for it, so one that does not read holds on to little.
const QUEUED_BATCHES: usize = 64;
const QUEUED_BYTES: u64 = 1 << 20;

#[derive(Default)]
pub(crate) struct Feed {
    is_watched: AtomicBool,
    viewers: Mutex<Vec<Viewer>>,
}

/// What the live version made of some records.
#[derive(Clone)]
pub(crate) struct Sighting {
    pub(crate) tuples: Routed,
    /// Which of the tuples' records it saw.
    pub(crate) range: Range<usize>,
    /// That of the first record.
    pub(crate) attempt: u32,
    /// That of the last.
    pub(crate) refusal: Option<Refusal>,
}

/// A viewer's end of the feed.
pub(crate) struct Seat {
    sightings: Receiver<Sighting>,
    tally: Arc<Tally>,
}

struct Viewer {
    sightings: Sender<Sighting>,
    tally: Weak<Tally>,
    is_rehearsal: bool,
}

#[derive(Default)]
struct Tally {
    queued_bytes: AtomicU64,
    shown_records: AtomicU64,
}

impl Feed {
    pub(crate) fn show(&self, sighting: impl FnOnce() -> Sighting) {
        if self.is_watched.load(Relaxed) {
            let (sighting, mut viewers) = (sighting(), self.viewers.lock());
            viewers.retain(|viewer| viewer.show(&sighting));
            self.is_watched.store(!viewers.is_empty(), Relaxed);
        }
    }

    pub(super) fn seat_for_tap(&self) -> anyhow::Result<Seat> {
        self.seat(false, MAX_TAPS).ok_or_else(|| invalid!("the pipeline has {MAX_TAPS} taps, which is the most"))
    }

    pub(crate) fn seat_for_rehearsal(&self) -> anyhow::Result<Seat> {
        self.seat(true, 1).ok_or_else(|| invalid!("the pipeline has a rehearsal already: wait for its end"))
    }

    fn seat(&self, is_rehearsal: bool, most: usize) -> Option<Seat> {
        let mut viewers = self.viewers.lock();
        viewers.retain(|viewer| viewer.tally.strong_count() > 0);
        if viewers.iter().filter(|viewer| viewer.is_rehearsal == is_rehearsal).count() >= most {
            return None;
        }
        let ((sender, sightings), tally) = (crossbeam_channel::bounded(QUEUED_BATCHES), Arc::default());
        viewers.push(Viewer { sightings: sender, tally: Arc::downgrade(&tally), is_rehearsal });
        self.is_watched.store(true, Relaxed);
        Some(Seat { sightings, tally })
    }
}

impl Viewer {
    /// Returns whether the viewer is still there.
    fn show(&self, sighting: &Sighting) -> bool {
        let Some(tally) = self.tally.upgrade() else { return false };
        tally.shown_records.fetch_add(sighting.range.len() as u64, Relaxed);
        if !sighting.range.is_empty() && !self.sightings.is_full() && tally.queued_bytes.load(Relaxed) < QUEUED_BYTES {
            tally.queued_bytes.fetch_add(sighting.bytes(), Relaxed);
            return self.sightings.try_send(sighting.clone()).is_ok();
        }
        true
    }
}

impl Seat {
    /// `None` if nothing comes before the deadline.
    pub(super) fn next(&self, deadline: Instant) -> anyhow::Result<Option<Sighting>> {
        match self.sightings.recv_deadline(deadline) {
            Ok(sighting) => {
                self.tally.queued_bytes.fetch_sub(sighting.bytes(), Relaxed);
                Ok(Some(sighting))
            }
            Err(RecvTimeoutError::Timeout) => Ok(None),
            Err(RecvTimeoutError::Disconnected) => Err(anyhow!("the pipeline has ended")),
        }
    }

    /// How many records have gone by, those that were missed included.
    pub(super) fn shown_records(&self) -> u64 {
        self.tally.shown_records.load(Relaxed)
    }
}

impl Sighting {
    fn bytes(&self) -> u64 {
        let tuples = self.tuples.all();
        (tuples.bytes() + tuples.records().bytes(self.range.clone())) as u64
    }
}
