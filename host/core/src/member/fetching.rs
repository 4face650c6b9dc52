//! What is fetched, and whether the core may have it.

use super::loss::CheckReason;
use super::{Fetched, Member, MemberAction, MemberNotice, Origin, RunFailure};
use crate::{Bound, Offsets, PartitionId, Records, TopicPartition, Tuples};

impl<R: Records, T: Tuples> Member<R, T> {
    /// Nothing is fetched during a rebalance, or once the run is ending.
    pub fn may_fetch(&self) -> bool {
        self.ending.is_none() && self.membership.is_steady()
    }

    /// How much may be fetched now.
    pub fn room(&self) -> Bound {
        if self.may_fetch() { self.core.room() } else { Bound { records: 0, bytes: 0 } }
    }

    pub fn handle_fetched(&mut self, partition: &TopicPartition, fetched: Fetched<R>) {
        let Some(id) = self.owned.id(partition).filter(|_| !self.lookups.contains(partition)) else { return };
        match fetched {
            Fetched::Records { records, origin, log_end } => {
                let end = records.offsets().last().map_or(0, |last| last + 1);
                if self.admit(partition, id, origin, end) {
                    if let Some(log_end) = log_end {
                        self.core.handle_log_end(id, log_end);
                    }
                    self.core.handle_records(id, records);
                }
            }
            Fetched::End { offset, origin } => {
                if self.admit(partition, id, origin, offset) {
                    self.core.handle_position(id, offset);
                }
            }
            Fetched::OutOfRange => self.check_log(partition, CheckReason::OutOfRange),
            Fetched::Trouble(reason) => self.notify(MemberNotice::FetchTrouble(partition.clone(), reason)),
            Fetched::Unreadable(reason) => {
                let offset = self.core.status(id).map_or(0, |status| status.position);
                self.fail(RunFailure::Unreadable { partition: partition.clone(), offset, reason });
            }
        }
    }

    /// Whether what was fetched below `end` is of the log that has been read so far. If not, the log is checked.
    fn admit(&mut self, partition: &TopicPartition, id: PartitionId, origin: Origin, end: i64) -> bool {
        let is_known = self.owned.log_mut(id).is_some_and(|log| log.admit(origin.topic_id, origin.leader_epoch, end));
        if !is_known {
            self.check_log(partition, CheckReason::Changed);
        }
        is_known
    }

    /// During a rebalance the consumer is left alone, and afterwards the core says again what it wants.
    pub(super) fn pause_fetching(&mut self, partitions: Vec<TopicPartition>) {
        if self.membership.is_steady() && !partitions.is_empty() {
            self.act(MemberAction::Pause(partitions));
        }
    }

    pub(super) fn read_from(&mut self, offsets: Offsets) {
        if self.membership.is_steady() && !offsets.is_empty() {
            self.act(MemberAction::Read(offsets));
        }
    }
}
