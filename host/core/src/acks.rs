//! The ack registry: which of a partition's transformed records are settled.
//!
//! It stores the runs of records that still have an unsettled one. Everything between them is a continuous range of
//! settled records, gaps in the offsets included, and takes no memory.

use std::collections::BTreeMap;
use std::ops::Range;

use crate::batch::{Records, Slice, Tuples};

/// Never used twice, so a verdict from before a rewind or a rebalance finds no run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct RunId {
    /// Orders the runs of all partitions by age.
    serial: u64,
    first_offset: i64,
}

/// In place of a count: the record failed or awaits its dead letter, so verdicts on its tuples change nothing.
const CLOSED: u32 = u32::MAX;

/// Records that went through the plugin together, or one that was given up.
pub(crate) struct Run<R, T> {
    pub(crate) id: RunId,
    pub(crate) slice: Slice<R>,
    /// `None` for a record that was given up.
    pub(crate) tuples: Option<T>,
    /// Whether its tuples must each be sent alone.
    pub(crate) alone: bool,
    /// How many records, from the first, were handed to the sinks.
    pub(crate) released: usize,
    /// For each record, its tuples that lack an ack, plus one until it is released. Zero is settled.
    pending: Vec<u32>,
    first_unsettled: usize,
    unsettled: usize,
    /// Whether a record was closed or passed over, so that some tuples may no longer be wanted.
    has_unwanted: bool,
    input_bytes: usize,
    output_bytes: usize,
}

impl<R: Records, T: Tuples> Run<R, T> {
    pub(crate) fn new(serial: u64, slice: Slice<R>, tuples: Option<T>, sinks: usize, alone: bool) -> Self {
        let mut pending = vec![1; slice.len()];
        for sources in tuples.iter().flat_map(|tuples| (0..sinks).map(|sink| tuples.sources(sink))) {
            for &source in sources {
                pending[source as usize - slice.range.start] += 1;
            }
        }
        Self {
            id: RunId { serial, first_offset: slice.first_offset() },
            unsettled: slice.len(),
            input_bytes: slice.bytes(),
            output_bytes: tuples.as_ref().map_or(0, Tuples::bytes),
            slice,
            tuples,
            alone,
            released: 0,
            pending,
            first_unsettled: 0,
            has_unwanted: false,
        }
    }

    /// How many records of a new run made no tuple.
    pub(crate) fn filtered(&self) -> usize {
        self.pending.iter().filter(|&&pending| pending == 1).count()
    }

    /// The tuples for `sink` that were made from these records.
    pub(crate) fn tuples_of(&self, sink: usize, records: Range<usize>) -> Range<usize> {
        let sources = self.tuples.as_ref().map_or(&[][..], |tuples| tuples.sources(sink));
        let first_of = |record| sources.partition_point(|&source| (source as usize) < self.slice.range.start + record);
        first_of(records.start)..first_of(records.end)
    }

    /// Where the unreleased records end that have at most `room` tuples for `sink` between them.
    pub(crate) fn records_within(&self, sink: usize, room: usize) -> usize {
        let unreleased = self.tuples_of(sink, self.released..self.slice.len());
        match &self.tuples {
            Some(tuples) if unreleased.len() > room => {
                tuples.sources(sink)[unreleased.start + room] as usize - self.slice.range.start
            }
            _ => self.slice.len(),
        }
    }

    /// The record that a tuple was made from, if that still awaits verdicts.
    pub(crate) fn open_record_of(&self, sink: usize, tuple: usize) -> Option<usize> {
        let record = self.tuples.as_ref()?.sources(sink)[tuple] as usize - self.slice.range.start;
        (!matches!(*self.pending.get(record)?, 0 | CLOSED)).then_some(record)
    }

    /// The first stretch of `tuples` whose records all await verdicts.
    pub(crate) fn first_wanted(&self, sink: usize, tuples: Range<usize>) -> Range<usize> {
        // A rewind may have cut the run short.
        let end = tuples.end.min(self.tuples_of(sink, 0..self.slice.len()).end).max(tuples.start);
        if !self.has_unwanted {
            return tuples.start..end;
        }
        let is_wanted = |&tuple: &usize| self.open_record_of(sink, tuple).is_some();
        let start = (tuples.start..end).find(is_wanted).unwrap_or(end);
        start..(start..end).find(|tuple| !is_wanted(tuple)).unwrap_or(end)
    }

    /// The key of one of the tuples for `sink`.
    pub(crate) fn key(&self, sink: usize, tuple: usize) -> Option<u64> {
        self.tuples.as_ref()?.key(sink, tuple)
    }

    fn ack(&mut self, sink: usize, tuples: Range<usize>) {
        let sources = self.tuples.as_ref().map_or(&[][..], |all| &all.sources(sink)[tuples]);
        let records = sources.iter().map(|&source| source as usize - self.slice.range.start);
        self.unsettled -= count_off(&mut self.pending, records);
    }

    fn release(&mut self, end: usize) {
        self.unsettled -= count_off(&mut self.pending, self.released..end);
        self.released = end;
    }

    fn truncate(&mut self, records: usize) {
        self.pending.truncate(records);
        self.slice.range.end = self.slice.range.start + records;
        self.released = self.released.min(records);
        self.input_bytes = self.slice.bytes();
        self.unsettled = self.pending.iter().filter(|&&pending| pending != 0).count();
    }

    fn load(&self) -> Load {
        Load { records: self.unsettled, queued: 0, input: self.input_bytes, output: self.output_bytes }
    }
}

/// Counts off one ack, or the release, of each record. Returns how many are settled by that.
fn count_off(pending: &mut [u32], records: impl Iterator<Item = usize>) -> usize {
    let mut settled = 0;
    for record in records {
        // A rewind may have cut the record off.
        if let Some(pending) = pending.get_mut(record).filter(|pending| !matches!(**pending, 0 | CLOSED)) {
            *pending -= 1;
            settled += usize::from(*pending == 0);
        }
    }
    settled
}

/// What counts against the in-flight bound.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Load {
    pub(crate) records: usize,
    /// Those of the records that have not been through the plugin.
    pub(crate) queued: usize,
    pub(crate) input: usize,
    pub(crate) output: usize,
}

impl Load {
    pub(crate) fn plus(self, other: Self) -> Self {
        Self {
            records: self.records + other.records,
            queued: self.queued + other.queued,
            input: self.input + other.input,
            output: self.output + other.output,
        }
    }

    pub(crate) fn minus(self, other: Self) -> Self {
        Self {
            records: self.records - other.records,
            queued: self.queued - other.queued,
            input: self.input - other.input,
            output: self.output - other.output,
        }
    }
}

pub(crate) struct AckRegistry<R, T> {
    /// By their first offset.
    runs: BTreeMap<i64, Run<R, T>>,
    /// The first offset of the first run with records that are not released yet. No later run is released either.
    first_held: Option<i64>,
    load: Load,
    /// Counts the changes to which records are settled.
    changes: u64,
}

impl<R: Records, T: Tuples> AckRegistry<R, T> {
    pub(crate) fn new() -> Self {
        Self { runs: BTreeMap::new(), first_held: None, load: Load::default(), changes: 0 }
    }

    pub(crate) fn register(&mut self, run: Run<R, T>) {
        let offset = run.id.first_offset;
        let highest = self.runs.last_key_value().and_then(|(_, last)| last.slice.offsets().last());
        assert!(highest < Some(&offset), "offset {offset} is registered after {highest:?}");
        self.load = self.load.plus(run.load());
        self.first_held.get_or_insert(offset);
        self.runs.insert(offset, run);
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.runs.is_empty()
    }

    pub(crate) fn load(&self) -> Load {
        self.load
    }

    pub(crate) fn changes(&self) -> u64 {
        self.changes
    }

    pub(crate) fn lowest_unsettled(&self) -> Option<i64> {
        self.runs.first_key_value().map(|(_, run)| run.slice.offsets()[run.first_unsettled])
    }

    /// Every unsettled offset, ascending.
    pub(crate) fn unsettled(&self) -> impl Iterator<Item = i64> {
        let records = self.runs.values().flat_map(|run| run.slice.offsets().iter().zip(&run.pending));
        records.filter(|(_, pending)| **pending != 0).map(|(&offset, _)| offset)
    }

    /// Whether a run that starts at or above `offset` has an unsettled record.
    pub(crate) fn any_from(&self, offset: i64) -> bool {
        self.runs.last_key_value().is_some_and(|(&first, _)| first >= offset)
    }

    /// The runs with a record at or above `offset`, from the last.
    pub(crate) fn reaching(&self, offset: i64) -> impl Iterator<Item = &Run<R, T>> {
        self.runs.values().rev().take_while(move |run| run.slice.offsets().last() >= Some(&offset))
    }

    pub(crate) fn has_held(&self) -> bool {
        self.first_held.is_some()
    }

    /// The runs with records that are not released yet.
    pub(crate) fn held(&self) -> impl Iterator<Item = &Run<R, T>> {
        self.first_held.into_iter().flat_map(|first| self.runs.range(first..)).map(|(_, run)| run)
    }

    pub(crate) fn lowest_held(&self) -> Option<i64> {
        self.held().next().map(|run| run.slice.offsets()[run.released])
    }

    pub(crate) fn run(&self, id: RunId) -> Option<&Run<R, T>> {
        self.runs.get(&id.first_offset).filter(|run| run.id == id)
    }

    /// The run that holds the record at `offset`, and the record's place in it.
    pub(crate) fn find(&self, offset: i64) -> Option<(&Run<R, T>, usize)> {
        let (_, run) = self.runs.range(..=offset).next_back()?;
        Some((run, run.slice.offsets().binary_search(&offset).ok()?))
    }

    pub(crate) fn is_settled(&self, offset: i64) -> bool {
        self.find(offset).is_none_or(|(run, record)| run.pending[record] == 0)
    }

    /// Notes that the run's records below `end` are with the sinks. Those that made no tuple are settled by that.
    pub(crate) fn release(&mut self, id: RunId, end: usize) {
        self.update(id, |run| run.release(end));
    }

    /// Settles records of a run without sending them.
    pub(crate) fn pass_over(&mut self, id: RunId, records: &[usize]) {
        self.update(id, |run| {
            records.iter().for_each(|&record| run.pending[record] = 0);
            run.unsettled -= records.len();
            run.has_unwanted = true;
        });
    }

    pub(crate) fn ack(&mut self, id: RunId, sink: usize, tuples: Range<usize>) {
        self.update(id, |run| run.ack(sink, tuples));
    }

    /// Keeps the record unsettled, whatever is said about its tuples from now on.
    pub(crate) fn close(&mut self, offset: i64) {
        self.update_record(offset, |run, record| {
            assert_ne!(run.pending[record], 0, "offset {offset} is closed after it was settled");
            run.pending[record] = CLOSED;
            run.has_unwanted = true;
        });
    }

    /// Settles a record that was given up, if it is closed.
    pub(crate) fn settle_closed(&mut self, offset: i64) {
        self.update_record(offset, |run, record| {
            if run.pending[record] == CLOSED {
                run.pending[record] = 0;
                run.unsettled -= 1;
            }
        });
    }

    /// Forgets the records at and above `offset`, with their acks.
    pub(crate) fn discard_from(&mut self, offset: i64) {
        let cuts: Vec<_> = self.reaching(offset).map(|run| (run.id, run.slice.count_below(offset))).collect();
        for (id, kept) in cuts {
            self.update(id, |run| run.truncate(kept));
        }
    }

    fn update_record(&mut self, offset: i64, change: impl FnOnce(&mut Run<R, T>, usize)) {
        if let Some((run, record)) = self.find(offset) {
            self.update(run.id, |run| change(run, record));
        }
    }

    /// Every change goes through here, which keeps the totals true and lets go of a run as soon as it is settled.
    fn update(&mut self, id: RunId, change: impl FnOnce(&mut Run<R, T>)) {
        let offset = id.first_offset;
        let Some(run) = self.runs.get_mut(&offset).filter(|run| run.id == id) else { return };
        self.load = self.load.minus(run.load());
        let unsettled = run.unsettled;
        change(run);
        self.changes += u64::from(run.unsettled != unsettled);
        let is_released = run.released == run.slice.len() || run.unsettled == 0;
        if run.unsettled == 0 {
            self.runs.remove(&offset);
        } else {
            run.first_unsettled += run.pending[run.first_unsettled..].iter().take_while(|&&it| it == 0).count();
            self.load = self.load.plus(run.load());
        }
        if is_released && self.first_held == Some(offset) {
            self.first_held = self.runs.range(offset + 1..).next().map(|(&next, _)| next);
        }
    }
}
