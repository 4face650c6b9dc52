//! The little that the core needs to know about records and tuples.

use std::ops::Range;
use std::sync::Arc;

/// A cheap handle on consecutive records of one partition.
pub trait Records: Clone {
    /// Their offsets, ascending, with gaps.
    fn offsets(&self) -> &[i64];

    /// The memory that these records take.
    fn bytes(&self, range: Range<usize>) -> usize;

    /// A copy of only the records at these ascending indexes. If this returns `None`, one stuck record keeps its whole batch.
    fn subset(&self, _indexes: &[usize]) -> Option<Self> {
        None
    }
}

/// A cheap handle on the tuples made from some [`Records`], sorted out by sink.
pub trait Tuples: Clone {
    /// The memory that they take.
    fn bytes(&self) -> usize;

    /// For each tuple that goes to `sink`, in order, the index of its record.
    fn sources(&self, sink: usize) -> &[u32];

    /// A hash of the key of one of the tuples that go to `sink`, unless the key is null.
    fn key(&self, sink: usize, index: usize) -> Option<u64>;

    /// A number that is equal for the tuples that `sink` sends to the same place, such as one topic.
    ///
    /// The core asks only while one of the sink's destinations is not open, or to form its batches.
    fn destination(&self, _sink: usize, _index: usize) -> u64 {
        0
    }

    /// The bytes that a tuple adds to a batch of `sink`.
    fn size(&self, _sink: usize, _index: usize) -> usize {
        0
    }

    /// The records that a sink is known to reject, in their order. Only exactly-once asks.
    fn rejections(&self) -> &[Rejection] {
        &[]
    }

    /// A copy of only the tuples of these records, as if they were made from their [`Records::subset`].
    fn of_records(&self, _indexes: &[usize]) -> Option<Self> {
        None
    }
}

/// A record of which a sink would reject a tuple, if that were sent.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Rejection {
    /// The record's index, as in [`Tuples::sources`].
    pub record: usize,
    /// The sink.
    pub sink: usize,
    /// Why the sink would reject it.
    pub reason: Arc<str>,
}

/// One or more consecutive records of a batch.
#[derive(Clone, Debug)]
pub(crate) struct Slice<R> {
    pub(crate) records: R,
    pub(crate) range: Range<usize>,
    /// One past the offset of the record that was fetched before the batch.
    pub(crate) follows: i64,
}

impl<R: Records> Slice<R> {
    pub(crate) fn offsets(&self) -> &[i64] {
        &self.records.offsets()[self.range.clone()]
    }

    pub(crate) fn first_offset(&self) -> i64 {
        self.offsets()[0]
    }

    pub(crate) fn last_offset(&self) -> i64 {
        self.records.offsets()[self.range.end - 1]
    }

    pub(crate) fn len(&self) -> usize {
        self.range.len()
    }

    pub(crate) fn bytes(&self) -> usize {
        self.records.bytes(self.range.clone())
    }

    /// How many of the records are below `offset`.
    pub(crate) fn count_below(&self, offset: i64) -> usize {
        self.offsets().partition_point(|&other| other < offset)
    }

    /// The first `count` records.
    pub(crate) fn prefix(&self, count: usize) -> Self {
        Self { range: self.range.start..self.range.start + count, ..self.clone() }
    }

    /// The records after the first `count`.
    pub(crate) fn without_first(&self, count: usize) -> Self {
        Self { range: self.range.start + count..self.range.end, ..self.clone() }
    }

    /// Whether `next` is of the same batch, and starts where this slice ends.
    pub(crate) fn is_continued_by(&self, next: &Self) -> bool {
        let is_same_batch = std::ptr::eq(self.records.offsets(), next.records.offsets());
        is_same_batch && self.range.end == next.range.start
    }

    /// The offsets that the record at `offset` stands for: its own, and the gap before it.
    pub(crate) fn span_of(&self, offset: i64) -> Option<Range<i64>> {
        let index = self.range.start + self.offsets().binary_search(&offset).ok()?;
        let start = index.checked_sub(1).map_or(self.follows, |previous| self.records.offsets()[previous] + 1);
        Some(start..offset + 1)
    }
}
