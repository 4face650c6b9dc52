//! The records of each `send`, until all of them have an outcome.
//!
//! Keys scatter a parcel over many batches. Its acks are gathered and given as one range, as scattered ones would cost
//! the owner more than all else that it does for a record.

use std::ops::Range;
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use slab::Slab;

use super::contents::{Contents, Copies, Scratch};
use super::outcome::Outcome;
use super::{Envelope, Event};
use crate::Client;
use crate::batch::BatchWriter;
use crate::client::Held;

/// After this long, a parcel's acks no longer wait for the rest of it.
const GATHERING: Duration = Duration::from_millis(100);

/// A record that waits for its outcome.
#[derive(Clone, Copy)]
pub(super) struct Entry {
    parcel: u32,
    /// Its id, less the first id of its parcel.
    index: u32,
}

#[derive(Default)]
pub(super) struct Parcels(Slab<Parcel>);

/// One parcel, for reading its records.
pub(super) struct OpenParcel<'a>(u32, &'a Parcel);

struct Parcel {
    sink: usize,
    first_id: u64,
    contents: Arc<dyn Contents>,
    /// What `contents` takes, if it is a copy that the owner knows nothing of.
    held: Option<Held>,
    /// By index.
    states: Vec<RecordState>,
    open: usize,
    has_untold: bool,
    is_cancelled: bool,
    sent_at: Instant,
    /// The timestamp of a record that has none. It is fixed, so that a batch is the same at each try.
    sent_at_millis: i64,
}

#[derive(Clone, Copy, PartialEq)]
enum RecordState {
    Open,
    /// It is written, and the owner has not been told.
    Untold,
    Done,
}

impl Parcels {
    /// Keeps a parcel, and returns the entry of each envelope. Their ids must rise.
    pub(super) fn insert<'a>(
        &mut self,
        sink: usize,
        envelopes: &'a [Envelope],
        contents: Arc<dyn Contents>,
        now: Instant,
    ) -> impl Iterator<Item = Entry> + use<'a> {
        let first_id = envelopes.first().map_or(0, |first| first.id);
        let index = move |envelope: &Envelope| (envelope.id - first_id) as usize;
        let mut states = vec![RecordState::Done; envelopes.last().map_or(0, |last| index(last) + 1)];
        envelopes.iter().for_each(|envelope| states[index(envelope)] = RecordState::Open);
        let parcel = self.0.insert(Parcel {
            sink,
            first_id,
            contents,
            held: None,
            states,
            open: envelopes.len(),
            has_untold: false,
            is_cancelled: false,
            sent_at: now,
            sent_at_millis: SystemTime::UNIX_EPOCH.elapsed().map_or(0, |since| since.as_millis() as i64),
        });
        envelopes.iter().map(move |envelope| Entry { parcel: parcel as u32, index: index(envelope) as u32 })
    }

    /// Takes the outcome of some records, and adds to `events` what the owner is to be told now.
    pub(super) fn settle(&mut self, entries: &[Entry], outcome: &Outcome, topic: usize, events: &mut Vec<Event>) {
        for of_parcel in entries.chunk_by(|one, other| one.parcel == other.parcel) {
            let key = of_parcel[0].parcel as usize;
            let parcel = &mut self.0[key];
            let is_written = *outcome == Outcome::Written;
            for entry in of_parcel {
                parcel.states[entry.index as usize] = if is_written { RecordState::Untold } else { RecordState::Done };
            }
            parcel.has_untold |= is_written;
            parcel.open -= of_parcel.len();
            if !is_written {
                events.extend(of_parcel.chunk_by(|one, next| one.index + 1 == next.index).map(|run| {
                    let ids = parcel.ids(run[0].index as usize, run.len());
                    Event::Unwritten { sink: parcel.sink, ids, topic, outcome: outcome.clone() }
                }));
            }
            if parcel.open == 0 {
                self.0.remove(key).tell_acks(events);
            }
        }
    }

    /// Tells the acks of the parcels that are slow, and lets go of the contents that only a few records still need.
    pub(super) fn relieve_slow(&mut self, client: &Client, now: Instant, events: &mut Vec<Event>) {
        for (_, parcel) in self.0.iter_mut().filter(|(_, parcel)| parcel.sent_at + GATHERING <= now) {
            parcel.tell_acks(events);
            if parcel.open <= parcel.contents.size().records / 4 {
                parcel.copy_open_records(client);
            }
        }
    }

    /// Any record that `sink` has sent so far may be one that is no longer wanted.
    pub(super) fn cancel(&mut self, sink: usize) {
        self.0.iter_mut().for_each(|(_, parcel)| parcel.is_cancelled |= parcel.sink == sink);
    }

    pub(super) fn of(&self, entry: Entry) -> OpenParcel<'_> {
        OpenParcel(entry.parcel, &self.0[entry.parcel as usize])
    }
}

impl OpenParcel<'_> {
    pub(super) fn is_cancelled(&self) -> bool {
        self.1.is_cancelled
    }

    pub(super) fn sent_at(&self) -> Instant {
        self.1.sent_at
    }

    #[inline]
    pub(super) fn has(&self, entry: Entry) -> bool {
        entry.parcel == self.0
    }

    /// Prepares for the reading of one in `share` of its records, and of `max_bytes` at most.
    pub(super) fn warm(&self, share: usize, max_bytes: usize) {
        let size = self.1.contents.size();
        self.1.contents.warm((self.1.open / share).min(max_bytes.saturating_mul(size.records) / size.bytes.max(1)));
    }

    /// Adds one of its records to `batch`, unless that would pass `max_bytes`.
    #[inline]
    pub(super) fn encode(
        &self,
        entry: Entry,
        batch: &mut BatchWriter,
        max_bytes: usize,
        scratch: &mut Scratch,
    ) -> bool {
        let Parcel { contents, first_id, sent_at_millis, .. } = self.1;
        let mut fits = false;
        contents.read(first_id + u64::from(entry.index), scratch, &mut |record| {
            fits = batch.push(record, *sent_at_millis, max_bytes);
        });
        fits
    }
}

impl Parcel {
    fn ids(&self, index: usize, count: usize) -> Range<u64> {
        let first = self.first_id + index as u64;
        first..first + count as u64
    }

    fn tell_acks(&mut self, events: &mut Vec<Event>) {
        if !std::mem::take(&mut self.has_untold) {
            return;
        }
        let mut states = std::mem::take(&mut self.states);
        let mut index = 0;
        for run in states.chunk_by_mut(|one, next| one == next) {
            if run[0] == RecordState::Untold {
                run.fill(RecordState::Done);
                events.push(Event::Written { sink: self.sink, ids: self.ids(index, run.len()) });
            }
            index += run.len();
        }
        self.states = states;
    }

    /// The owner stops counting a batch whose records are mostly settled, so a stalled one must not keep it alive.
    fn copy_open_records(&mut self, client: &Client) {
        let (mut copies, mut scratch) = (Copies::default(), Scratch::default());
        for (id, _) in (self.first_id..).zip(&self.states).filter(|(_, state)| **state == RecordState::Open) {
            self.contents.read(id, &mut scratch, &mut |record| copies.insert(id, record));
        }
        self.held = Some(client.hold(copies.size().bytes));
        self.contents = Arc::new(copies);
    }
}
