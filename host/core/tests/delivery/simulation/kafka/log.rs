//! One partition at the broker.

use std::ops::Range;
use std::time::Instant;

use spouthost_core::cluster::{Commit, Extent, TopicId, Unavailable};

/// Counts the run's records from zero. An offset can stand for several records in turn, and this for only one.
pub(crate) type RecordId = usize;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Record {
    pub(crate) offset: i64,
    pub(crate) id: RecordId,
}

#[derive(Debug, Default)]
pub(crate) struct Log {
    /// `None` while the partition does not exist.
    pub(crate) topic_id: Option<TopicId>,
    /// Why a partition that exists cannot be used.
    pub(crate) trouble: Option<Unavailable>,
    /// The records below `start` are deleted, and are here only for the checks.
    pub(crate) records: Vec<Record>,
    pub(crate) start: i64,
    pub(crate) end: i64,
    /// For each leader epoch, the first offset that it wrote or would write.
    epochs: Vec<i64>,
    /// The group's commit.
    pub(crate) commit: Option<Commit>,
    pub(crate) committed_at: Option<Instant>,
    /// All that was ever cut from the log's end, which only the checks know.
    pub(crate) cuts: Vec<Cut>,
}

/// A truncation, or the deletion of a whole log.
#[derive(Debug)]
pub(crate) struct Cut {
    pub(crate) offsets: Range<i64>,
    /// Where the log started then.
    pub(crate) log_start: i64,
    /// This record and all later ones were written after the cut.
    pub(crate) next_record: RecordId,
    pub(crate) is_deletion: bool,
}

impl Log {
    pub(crate) fn create(&mut self, topic_id: TopicId) {
        self.topic_id = Some(topic_id);
        self.epochs = vec![0];
    }

    pub(crate) fn delete(&mut self, next_record: RecordId) {
        self.cut(0, next_record, true);
        self.topic_id = None;
        self.trouble = None;
        self.start = 0;
    }

    /// A new leader takes over, whose log ends at `end`.
    pub(crate) fn elect(&mut self, end: i64, next_record: RecordId) {
        if end < self.end {
            self.cut(end, next_record, false);
        }
        self.epochs.push(end);
    }

    fn cut(&mut self, end: i64, next_record: RecordId, is_deletion: bool) {
        self.cuts.push(Cut { offsets: end..self.end, log_start: self.start, next_record, is_deletion });
        self.records.retain(|record| record.offset < end);
        self.epochs.iter_mut().for_each(|first| *first = end.min(*first));
        self.end = end;
    }

    pub(crate) fn exists(&self) -> bool {
        self.topic_id.is_some()
    }

    /// Why the leader cannot be asked, if it cannot.
    pub(crate) fn unavailable(&self) -> Option<Unavailable> {
        if self.exists() { self.trouble } else { Some(Unavailable::Gone) }
    }

    pub(crate) fn committed(&self) -> Option<i64> {
        self.commit.as_ref().map(|commit| commit.offset)
    }

    pub(crate) fn within(&self, offsets: Range<i64>) -> &[Record] {
        let index_of = |offset| self.records.partition_point(|record| record.offset < offset);
        &self.records[index_of(offsets.start)..index_of(offsets.end.max(offsets.start))]
    }

    pub(crate) fn leader_epoch(&self) -> i32 {
        self.epochs.len() as i32 - 1
    }

    /// The epoch of the leader that wrote an offset.
    pub(crate) fn epoch_at(&self, offset: i64) -> i32 {
        self.epochs.partition_point(|&first| first <= offset) as i32 - 1
    }

    /// The offset after the last that an epoch wrote, unless the log never had that epoch.
    pub(crate) fn end_of_epoch(&self, epoch: i32) -> Option<i64> {
        (epoch <= self.leader_epoch()).then(|| self.epochs.get(epoch as usize + 1).copied().unwrap_or(self.end))
    }

    /// Where the log departs from an extent. The leader knows nothing of the offsets below its start.
    pub(crate) fn diverges_at(&self, extent: Extent) -> Option<i64> {
        let shared = self.end_of_epoch(extent.epoch).unwrap_or(0).max(self.start);
        (shared < extent.end).then_some(shared)
    }

    /// The cuts that freed a record's offset for it.
    pub(crate) fn cuts_before(&self, record: Record) -> impl Iterator<Item = &Cut> {
        self.cuts.iter().filter(move |cut| cut.next_record <= record.id && cut.offsets.contains(&record.offset))
    }

    /// Whether a record's offset stood for something else before.
    pub(crate) fn is_replacement(&self, record: Record) -> bool {
        self.cuts_before(record).next().is_some()
    }

    pub(crate) fn highest_start(&self) -> i64 {
        self.cuts.iter().map(|cut| cut.log_start).fold(self.start, i64::max)
    }

    pub(crate) fn highest_end(&self) -> i64 {
        self.cuts.iter().map(|cut| cut.offsets.end).fold(self.end, i64::max)
    }
}
