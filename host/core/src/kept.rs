//! The settled ranges that a commit keeps above its offset, so that work behind a stuck record is not done again.
//!
//! A receiver must end on the newest tuple of each key. So a kept record is sent after all if an earlier tuple of its
//! key was sent again, and a commit gives up its ranges before a rewind sends them again.

use std::collections::HashSet;
use std::ops::Range;

use crate::run::Run;
use crate::{Records, Tuples};

/// The ranges that came with an assignment, until the partition has been read past them.
#[derive(Default)]
pub(crate) struct Kept {
    ranges: Vec<Range<i64>>,
    /// The sink and key of each tuple that was sent again.
    resent: HashSet<(usize, u64)>,
    /// While this is set, commits repeat this offset and the ranges. A higher one would forget what was sent again.
    pinned_at: Option<i64>,
}

impl Kept {
    /// Takes the ranges that are in order, and cuts them to `within`.
    pub(crate) fn new(within: Range<i64>, offered: impl IntoIterator<Item = Range<i64>>) -> Self {
        let mut ranges: Vec<Range<i64>> = Vec::new();
        for range in offered {
            let floor = ranges.last().map_or(within.start, |last| last.end);
            let range = range.start..range.end.min(within.end);
            if range.start >= floor && !range.is_empty() {
                ranges.push(range);
            }
        }
        Self { pinned_at: (!ranges.is_empty()).then_some(within.start), ranges, resent: HashSet::new() }
    }

    pub(crate) fn ranges(&self) -> &[Range<i64>] {
        &self.ranges
    }

    pub(crate) fn pinned_at(&self) -> Option<i64> {
        self.pinned_at
    }

    /// Lets the commit move on, with only what has been settled here.
    pub(crate) fn unpin(&mut self) {
        self.pinned_at = None;
    }

    /// The range that holds `offset`.
    pub(crate) fn range_of(&self, offset: i64) -> Option<&Range<i64>> {
        let index = self.ranges.partition_point(|range| range.end <= offset);
        self.ranges.get(index).filter(|range| range.contains(&offset))
    }

    /// Forgets the ranges once every record in them has been released or passed over.
    pub(crate) fn forget_if_below(&mut self, offset: i64) {
        if self.ranges.last().is_some_and(|last| last.end <= offset) {
            *self = Self::default();
        }
    }

    /// The records of a run that need not be sent. The keys of the others are remembered.
    pub(crate) fn sift<R: Records, T: Tuples>(&mut self, run: &Run<R, T>, sinks: usize) -> Vec<usize> {
        let mut done = Vec::new();
        for (record, &offset) in run.slice.offsets().iter().enumerate() {
            let keys_at = |sink| {
                let tuples = run.tuples_of(sink, record..record + 1);
                tuples.filter_map(move |tuple| Some((sink, run.key(sink, tuple)?)))
            };
            let mut keys = (0..sinks).flat_map(keys_at);
            if self.range_of(offset).is_some() && keys.clone().all(|key| !self.resent.contains(&key)) {
                done.push(record);
            } else {
                self.resent.extend(&mut keys);
            }
        }
        done
    }
}

/// The ranges that the group's commit of a partition has, or may have.
#[derive(Default)]
pub(crate) struct Stored {
    /// The ranges of the last commit that was confirmed, unless another has been tried since.
    confirmed: Option<Vec<Range<i64>>>,
    /// No commit that may have landed has a range that ends above this.
    highest_end: Option<i64>,
    /// A rewind has gone back to this offset, and nothing is sent until a commit has dropped the ranges above it.
    dropping_from: Option<i64>,
}

impl Stored {
    pub(crate) fn is(&self, ranges: &[Range<i64>]) -> bool {
        self.confirmed.as_deref() == Some(ranges)
    }

    pub(crate) fn dropping_from(&self) -> Option<i64> {
        self.dropping_from
    }

    pub(crate) fn note_rewind(&mut self, offset: i64) {
        if self.highest_end > Some(offset) {
            self.dropping_from = Some(self.dropping_from.map_or(offset, |from| from.min(offset)));
        }
    }

    pub(crate) fn note_attempt(&mut self, ranges: &[Range<i64>]) {
        self.confirmed = None;
        self.highest_end = self.highest_end.max(ranges.last().map(|last| last.end));
    }

    pub(crate) fn confirm(&mut self, ranges: Vec<Range<i64>>) {
        self.highest_end = ranges.last().map(|last| last.end);
        self.dropping_from.take_if(|from| self.highest_end <= Some(*from));
        self.confirmed = Some(ranges);
    }
}
