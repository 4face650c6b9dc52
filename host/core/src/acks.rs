//! The ack registry: which of a partition's transformed records are settled.
//!
//! It stores the runs of records that still have an unsettled one. Everything between them is a continuous range of
//! settled records, gaps in the offsets included, and takes no memory.

use std::collections::VecDeque;
use std::ops::Range;

use crate::batch::{Records, Slice, Tuples};

/// Never used twice, so a verdict from before a rewind or a rebalance finds no run.
pub(crate) type RunId = u64;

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
}

impl<R: Records, T: Tuples> Run<R, T> {
    pub(crate) fn new(id: RunId, slice: Slice<R>, tuples: Option<T>, sinks: usize, alone: bool) -> Self {
        let mut pending = vec![1; slice.len()];
        for sources in tuples.iter().flat_map(|tuples| (0..sinks).map(|sink| tuples.sources(sink))) {
            for &source in sources {
                pending[source as usize - slice.range.start] += 1;
            }
        }
        Self { id, unsettled: slice.len(), slice, tuples, alone, released: 0, pending, first_unsettled: 0 }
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

    /// Counts off one ack, or the record's release.
    fn count_off(&mut self, record: usize) {
        match self.pending[record] {
            0 | CLOSED => {}
            1 => self.settle(record),
            _ => self.pending[record] -= 1,
        }
    }

    fn settle(&mut self, record: usize) {
        if std::mem::take(&mut self.pending[record]) != 0 {
            self.unsettled -= 1;
        }
        while self.pending.get(self.first_unsettled) == Some(&0) {
            self.first_unsettled += 1;
        }
    }

    fn truncate(&mut self, records: usize) {
        self.pending.truncate(records);
        self.slice.range.end = self.slice.range.start + records;
        self.released = self.released.min(records);
        self.unsettled = self.pending.iter().filter(|&&pending| pending != 0).count();
    }

    fn load(&self) -> Load {
        let output = self.tuples.as_ref().map_or(0, Tuples::bytes);
        Load { records: self.unsettled, input: self.slice.bytes(), output }
    }
}

/// What counts against the in-flight bound.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Load {
    pub(crate) records: usize,
    pub(crate) input: usize,
    pub(crate) output: usize,
}

impl Load {
    pub(crate) fn plus(self, other: Self) -> Self {
        Self {
            records: self.records + other.records,
            input: self.input + other.input,
            output: self.output + other.output,
        }
    }

    pub(crate) fn minus(self, other: Self) -> Self {
        Self {
            records: self.records - other.records,
            input: self.input - other.input,
            output: self.output - other.output,
        }
    }
}

pub(crate) struct AckRegistry<R, T> {
    /// In order of offset, and so of id.
    runs: VecDeque<Run<R, T>>,
    load: Load,
}

impl<R: Records, T: Tuples> AckRegistry<R, T> {
    pub(crate) fn new() -> Self {
        Self { runs: VecDeque::new(), load: Load::default() }
    }

    pub(crate) fn register(&mut self, run: Run<R, T>) {
        self.load = self.load.plus(run.load());
        self.runs.push_back(run);
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.runs.is_empty()
    }

    pub(crate) fn load(&self) -> Load {
        self.load
    }

    pub(crate) fn lowest_unsettled(&self) -> Option<i64> {
        self.runs.front().map(|run| run.slice.offsets()[run.first_unsettled])
    }

    /// Every unsettled offset, ascending.
    pub(crate) fn unsettled(&self) -> impl Iterator<Item = i64> {
        let records = self.runs.iter().flat_map(|run| run.slice.offsets().iter().zip(&run.pending));
        records.filter(|(_, pending)| **pending != 0).map(|(&offset, _)| offset)
    }

    /// Whether a run that starts at or above `offset` has an unsettled record.
    pub(crate) fn any_from(&self, offset: i64) -> bool {
        self.runs.back().is_some_and(|run| run.slice.first_offset() >= offset)
    }

    /// The runs with records that are not released yet. They are always the last ones.
    pub(crate) fn held(&self) -> impl Iterator<Item = &Run<R, T>> {
        self.runs.range(self.runs.partition_point(|run| run.released == run.slice.len())..)
    }

    pub(crate) fn lowest_held(&self) -> Option<i64> {
        self.held().next().map(|run| run.slice.offsets()[run.released])
    }

    pub(crate) fn run(&self, id: RunId) -> Option<&Run<R, T>> {
        self.index_of(id).map(|index| &self.runs[index])
    }

    /// The run that holds the record at `offset`, and the record's place in it.
    pub(crate) fn find(&self, offset: i64) -> Option<(&Run<R, T>, usize)> {
        let run = &self.runs[self.runs.partition_point(|run| run.slice.first_offset() <= offset).checked_sub(1)?];
        Some((run, run.slice.offsets().binary_search(&offset).ok()?))
    }

    pub(crate) fn is_settled(&self, offset: i64) -> bool {
        self.find(offset).is_none_or(|(run, record)| run.pending[record] == 0)
    }

    /// Notes that the run's records below `end` are with the sinks. Those that made no tuple are settled by that.
    pub(crate) fn release(&mut self, id: RunId, end: usize) {
        self.update(id, |run| {
            (std::mem::replace(&mut run.released, end)..end).for_each(|record| run.count_off(record))
        });
    }

    pub(crate) fn ack(&mut self, id: RunId, sink: usize, tuples: Range<usize>) {
        self.update(id, |run| {
            for tuple in tuples {
                if let Some(record) = run.open_record_of(sink, tuple) {
                    run.count_off(record);
                }
            }
        });
    }

    /// Keeps the record unsettled, whatever is said about its tuples from now on.
    pub(crate) fn close(&mut self, offset: i64) {
        self.update_record(offset, |run, record| run.pending[record] = CLOSED);
    }

    /// Settles a record that was given up, if it is closed.
    pub(crate) fn settle_closed(&mut self, offset: i64) {
        self.update_record(offset, |run, record| {
            if run.pending[record] == CLOSED {
                run.settle(record);
            }
        });
    }

    /// Forgets the records at and above `offset`, with their acks.
    pub(crate) fn discard_from(&mut self, offset: i64) {
        while let Some(run) = self.runs.back() {
            let (id, kept, all) = (run.id, run.slice.count_below(offset), run.slice.len());
            if kept == all {
                return;
            }
            self.update(id, |run| run.truncate(kept));
        }
    }

    fn index_of(&self, id: RunId) -> Option<usize> {
        self.runs.binary_search_by_key(&id, |run| run.id).ok()
    }

    fn update_record(&mut self, offset: i64, change: impl FnOnce(&mut Run<R, T>, usize)) {
        if let Some((run, record)) = self.find(offset) {
            self.update(run.id, |run| change(run, record));
        }
    }

    /// Every change goes through here, which keeps the load true and lets go of a run as soon as it is settled.
    fn update(&mut self, id: RunId, change: impl FnOnce(&mut Run<R, T>)) {
        let Some(index) = self.index_of(id) else { return };
        let run = &mut self.runs[index];
        self.load = self.load.minus(run.load());
        change(run);
        if run.unsettled == 0 {
            self.runs.remove(index);
        } else {
            self.load = self.load.plus(run.load());
        }
    }
}
