//! The rule that no instance sees a record twice. A plugin that drops repeats would otherwise filter out a retry.
//!
//! Whatever owns an instance keeps a [`Seen`] beside it, and replaces both when a record may be a repeat. A worker goes
//! by the core's epochs. A chain or a plugin can also run with no core, so it goes by the records' places.

use std::collections::HashMap;

use crate::TopicPartition;
use crate::batch::Records;

/// What one instance has been given of each partition.
#[derive(Default)]
pub(crate) struct Seen {
    epochs: HashMap<TopicPartition, u64>,
    last_places: HashMap<TopicPartition, (i64, u64)>,
}

impl Seen {
    /// Whether the instance saw `partition` in another epoch. A retry, rewind, seek or new assignment starts one.
    pub(crate) fn has_other_epoch(&self, partition: &TopicPartition, epoch: u64) -> bool {
        self.epochs.get(partition).is_some_and(|&seen| seen != epoch)
    }

    pub(crate) fn note_epoch(&mut self, partition: &TopicPartition, epoch: u64) {
        self.epochs.insert(partition.clone(), epoch);
    }

    /// Whether the instance has seen the record at `index`, or a later record of its partition.
    pub(crate) fn has_reached(&self, records: &Records, index: usize) -> bool {
        self.last_places.get(records.partition()).is_some_and(|&last| records.place(index) <= last)
    }

    /// Notes that the record at `index` is the last that the instance has seen of its partition.
    pub(crate) fn note_last(&mut self, records: &Records, index: usize) {
        self.last_places.insert(records.partition().clone(), records.place(index));
    }

    pub(crate) fn has_no_record(&self) -> bool {
        self.last_places.is_empty()
    }
}
