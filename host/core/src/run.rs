//! Records that went through the plugin together, and what each of them still waits for.

use std::ops::Range;

use crate::batch::{Records, Slice, Tuples};
use crate::load::Load;

/// Names a run. No id is used twice, so a verdict from before a rewind or a rebalance finds no run.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct RunId {
    /// Orders the runs of all partitions by age.
    serial: u64,
    pub(crate) first_offset: i64,
}

/// Stands in place of a count when the record failed or awaits its dead letter, so verdicts on its tuples change nothing.
const CLOSED: u32 = u32::MAX;

/// Records that went through the plugin together, or one that was given up.
pub(crate) struct Run<R, T> {
    pub(crate) id: RunId,
    pub(crate) slice: Slice<R>,
    /// `None` for a record that was given up.
    pub(crate) tuples: Option<T>,
    /// Whether the tuples must each be sent alone.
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
    compacted: Option<Compacted>,
    /// Whether a compaction of the run is planned.
    pub(crate) awaits_compaction: bool,
}

/// What a run remembers of its batch once it has only a copy of the unsettled records.
struct Compacted {
    /// For each sink, the number that each remaining tuple had in the batch. Outboxes go on using these.
    numbers: Vec<Vec<usize>>,
    /// For each record, one past the offset of the record that was fetched before it.
    follows: Vec<i64>,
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
            compacted: None,
            awaits_compaction: false,
        }
    }

    /// How many records of a new run made no tuple.
    pub(crate) fn filtered(&self) -> usize {
        self.pending.iter().filter(|&&pending| pending == 1).count()
    }

    /// The numbers of the tuples for `sink` that were made from these records.
    pub(crate) fn tuples_of(&self, sink: usize, records: Range<usize>) -> Range<usize> {
        let sources = self.sources(sink);
        let first_of = |record| sources.partition_point(|&source| (source as usize) < self.slice.range.start + record);
        let (start, end) = (first_of(records.start), first_of(records.end));
        let Some(numbers) = self.numbers(sink) else { return start..end };
        let after = |index: usize| index.checked_sub(1).map_or(0, |previous| numbers[previous] + 1);
        if start < end { numbers[start]..after(end) } else { after(start)..after(start) }
    }

    /// Where the tuples with these numbers are among those that the run has for `sink`.
    pub(crate) fn indexes(&self, sink: usize, tuples: Range<usize>) -> Range<usize> {
        let Some(numbers) = self.numbers(sink) else { return tuples };
        numbers.partition_point(|&it| it < tuples.start)..numbers.partition_point(|&it| it < tuples.end)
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
        let index = self.indexes(sink, tuple..tuple + 1).next()?;
        let record = *self.sources(sink).get(index)? as usize - self.slice.range.start;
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
        self.tuples.as_ref()?.key(sink, self.indexes(sink, tuple..tuple + 1).next()?)
    }

    /// The destination of one of the tuples for `sink`.
    pub(crate) fn destination(&self, sink: usize, tuple: usize) -> u64 {
        let index = self.indexes(sink, tuple..tuple + 1).start;
        self.tuples.as_ref().map_or(0, |tuples| tuples.destination(sink, index))
    }

    /// The offsets that the record at `offset` stands for: its own, and the gap before it.
    pub(crate) fn span_of(&self, offset: i64) -> Option<Range<i64>> {
        let Some(compacted) = &self.compacted else { return self.slice.span_of(offset) };
        Some(compacted.follows[self.slice.offsets().binary_search(&offset).ok()?]..offset + 1)
    }

    pub(crate) fn is_settled(&self, record: usize) -> bool {
        self.pending[record] == 0
    }

    /// The offsets of the records that are not settled.
    pub(crate) fn unsettled(&self) -> impl Iterator<Item = i64> {
        let records = self.slice.offsets().iter().zip(&self.pending).skip(self.first_unsettled);
        records.filter(|(_, pending)| **pending != 0).map(|(&offset, _)| offset)
    }

    pub(crate) fn ack(&mut self, sink: usize, tuples: Range<usize>) {
        let indexes = self.indexes(sink, tuples);
        let sources = self.tuples.as_ref().map_or(&[][..], |all| &all.sources(sink)[indexes]);
        let records = sources.iter().map(|&source| source as usize - self.slice.range.start);
        self.unsettled -= count_off(&mut self.pending, records);
    }

    pub(crate) fn release(&mut self, end: usize) {
        self.unsettled -= count_off(&mut self.pending, self.released..end);
        self.released = end;
    }

    /// Settles unsettled records, whatever they wait for.
    pub(crate) fn pass_over(&mut self, records: &[usize]) {
        for &record in records {
            self.pending[record] = 0;
        }
        self.unsettled -= records.len();
        self.has_unwanted = true;
    }

    /// Keeps a record unsettled, whatever is said about its tuples from now on.
    pub(crate) fn close(&mut self, record: usize) {
        assert!(!self.is_settled(record), "offset {} is closed after it was settled", self.slice.offsets()[record]);
        self.pending[record] = CLOSED;
        self.has_unwanted = true;
    }

    pub(crate) fn settle_closed(&mut self, record: usize) {
        if self.pending[record] == CLOSED {
            self.pass_over(&[record]);
        }
    }

    pub(crate) fn truncate(&mut self, records: usize) {
        self.pending.truncate(records);
        self.slice.range.end = self.slice.range.start + records;
        self.released = self.released.min(records);
        self.first_unsettled = self.first_unsettled.min(records);
        self.input_bytes = self.slice.bytes();
        self.unsettled = self.pending.iter().filter(|&&pending| pending != 0).count();
    }

    /// Moves on the place from which unsettled records are looked for.
    pub(crate) fn skip_settled(&mut self) {
        self.first_unsettled += self.pending[self.first_unsettled..].iter().take_while(|&&it| it == 0).count();
    }

    /// Whether the run is with the sinks, and some of its records are settled.
    pub(crate) fn is_partly_settled(&self) -> bool {
        self.released == self.slice.len() && self.unsettled < self.slice.len()
    }

    /// All the records that the run was made of, unless it has been compacted or cut down to none.
    pub(crate) fn whole_slice(&self) -> Option<&Slice<R>> {
        (self.compacted.is_none() && self.slice.len() > 0).then_some(&self.slice)
    }

    /// Swaps the batch for a copy of the unsettled records, if they are half of it at most.
    pub(crate) fn compact(&mut self, sinks: usize) {
        let records: Vec<_> = (0..self.slice.len()).filter(|&record| !self.is_settled(record)).collect();
        let in_batch: Vec<_> = records.iter().map(|record| self.slice.range.start + record).collect();
        let bytes: usize = in_batch.iter().map(|&index| self.slice.records.bytes(index..index + 1)).sum();
        if 2 * bytes > self.input_bytes && 2 * records.len() > self.slice.len() {
            return;
        }
        let Some(tuples) = self.tuples.as_ref().and_then(|tuples| tuples.of_records(&in_batch)) else { return };
        let Some(copy) = self.slice.records.subset(&in_batch) else { return };
        let numbers = |sink| records.iter().flat_map(|&record| self.tuples_of(sink, record..record + 1)).collect();
        let spans = records.iter().filter_map(|&record| self.span_of(self.slice.offsets()[record]));
        let follows = spans.map(|span| span.start).collect();
        self.compacted = Some(Compacted { numbers: (0..sinks).map(numbers).collect(), follows });
        self.pending = records.iter().map(|&record| self.pending[record]).collect();
        self.slice = Slice { records: copy, range: 0..records.len(), follows: self.slice.follows };
        self.input_bytes = self.slice.bytes();
        self.output_bytes = tuples.bytes();
        self.released = records.len();
        self.first_unsettled = 0;
        self.has_unwanted = true;
        self.tuples = Some(tuples);
    }

    pub(crate) fn load(&self) -> Load {
        Load { records: self.unsettled, input: self.input_bytes, output: self.output_bytes, ..Load::default() }
    }

    fn sources(&self, sink: usize) -> &[u32] {
        self.tuples.as_ref().map_or(&[], |tuples| tuples.sources(sink))
    }

    fn numbers(&self, sink: usize) -> Option<&[usize]> {
        Some(&self.compacted.as_ref()?.numbers[sink])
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
