//! The ack registry: which of a partition's transformed records are settled.
//!
//! It stores the runs of records that still have an unsettled one. Everything between them is a continuous range of
//! settled records, gaps in the offsets included, and needs no entry.

use std::collections::BTreeMap;
use std::ops::Range;

use crate::batch::{Records, Slice, Tuples};
use crate::load::Load;
use crate::retained::Retained;
use crate::run::{Run, RunId};

pub(crate) struct AckRegistry<R, T> {
    /// The runs, by their first offset.
    runs: BTreeMap<i64, Run<R, T>>,
    /// The first offset of the first run with records that are not released yet. No later run is released either.
    first_held: Option<i64>,
    load: Load,
    /// Counts the changes to which records are settled.
    changes: u64,
    /// The runs that have changed, and keep a whole batch for only some of its records.
    partly_settled: Vec<RunId>,
    /// The records of the runs that are settled or compacted.
    pub(crate) retained: Retained<R>,
}

impl<R: Records, T: Tuples> AckRegistry<R, T> {
    pub(crate) fn new() -> Self {
        Self {
            runs: BTreeMap::new(),
            first_held: None,
            load: Load::default(),
            changes: 0,
            partly_settled: Vec::new(),
            retained: Retained::new(),
        }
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
        self.load.plus(self.retained.load())
    }

    pub(crate) fn changes(&self) -> u64 {
        self.changes
    }

    pub(crate) fn lowest_unsettled(&self) -> Option<i64> {
        self.runs.first_key_value().and_then(|(_, run)| run.unsettled().next())
    }

    /// Every unsettled offset, ascending.
    pub(crate) fn unsettled(&self) -> impl Iterator<Item = i64> {
        self.runs.values().flat_map(Run::unsettled)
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
        self.find(offset).is_none_or(|(run, record)| run.is_settled(record))
    }

    /// Notes that the run's records below `end` are with the sinks. Those that made no tuple are settled by that.
    pub(crate) fn release(&mut self, id: RunId, end: usize) {
        self.update(id, |run| run.release(end));
    }

    /// Settles records of a run without sending them.
    pub(crate) fn pass_over(&mut self, id: RunId, records: &[usize]) {
        self.update(id, |run| run.pass_over(records));
    }

    pub(crate) fn ack(&mut self, id: RunId, sink: usize, tuples: Range<usize>) {
        self.update(id, |run| run.ack(sink, tuples));
    }

    /// Keeps the record unsettled, whatever is said about its tuples from now on.
    pub(crate) fn close(&mut self, offset: i64) {
        self.update_record(offset, Run::close);
    }

    /// Settles a record that was given up, if it is closed.
    pub(crate) fn settle_closed(&mut self, offset: i64) {
        self.update_record(offset, Run::settle_closed);
    }

    /// The runs that may be worth a [`compact`](Self::compact). None is named again until it has had one.
    pub(crate) fn take_partly_settled(&mut self) -> impl Iterator<Item = RunId> {
        self.partly_settled.drain(..)
    }

    pub(crate) fn compact(&mut self, id: RunId, sinks: usize) {
        let whole = self.run(id).and_then(Run::whole_slice).cloned();
        self.update(id, |run| run.compact(sinks));
        let Some(run) = self.runs.get_mut(&id.first_offset).filter(|run| run.id == id) else { return };
        run.awaits_compaction = false;
        if let Some(whole) = whole
            && run.whole_slice().is_none()
        {
            self.retained.insert(whole);
        }
    }

    /// Forgets the acks of the records at and above `offset`, and returns those that are in memory, in order.
    pub(crate) fn take_from(&mut self, offset: i64) -> Vec<Slice<R>> {
        let mut taken = self.retained.take_from(offset);
        let in_runs = self.reaching(offset).filter_map(Run::whole_slice);
        taken.extend(in_runs.map(|slice| slice.without_first(slice.count_below(offset))));
        taken.sort_by_key(Slice::first_offset);

        let cuts: Vec<_> = self.reaching(offset).map(|run| (run.id, run.slice.count_below(offset))).collect();
        for (id, below) in cuts {
            self.update(id, |run| run.truncate(below));
        }
        taken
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
        let before = run.load();
        change(run);
        let after = run.load();
        self.load = self.load.minus(before);
        self.changes += u64::from(after.records != before.records);
        let is_released = run.released == run.slice.len() || after.records == 0;
        if after.records == 0 {
            if let Some(whole) = run.whole_slice() {
                self.retained.insert(whole.clone());
            }
            self.runs.remove(&offset);
        } else {
            self.load = self.load.plus(after);
            run.skip_settled();
            if run.is_partly_settled() && !run.awaits_compaction {
                run.awaits_compaction = true;
                self.partly_settled.push(id);
            }
        }
        if is_released && self.first_held == Some(offset) {
            self.first_held = self.runs.range(offset + 1..).next().map(|(&next, _)| next);
        }
    }
}
