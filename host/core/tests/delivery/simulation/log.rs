//! One partition at the broker.

use std::ops::Range;

#[derive(Debug, Default)]
pub(super) struct Log {
    /// The offsets that hold a record.
    pub(super) records: Vec<i64>,
    pub(super) start: i64,
    pub(super) end: i64,
    /// The group's commit.
    pub(super) committed: Option<i64>,
    /// The settled ranges that the commit keeps.
    pub(super) ranges: Vec<Range<i64>>,
}

impl Log {
    /// Uses up an offset, with a record or with something that readers never see.
    pub(super) fn append(&mut self, is_record: bool) {
        self.records.extend(is_record.then_some(self.end));
        self.end += 1;
    }

    pub(super) fn delete_below(&mut self, offset: i64) {
        self.records.retain(|&other| other >= offset);
        self.start = offset;
    }

    pub(super) fn within(&self, offsets: Range<i64>) -> &[i64] {
        let index_of = |offset| self.records.partition_point(|&other| other < offset);
        &self.records[index_of(offsets.start)..index_of(offsets.end.max(offsets.start))]
    }
}
