//! A partition's state is restored before its first record, and must not cover records that are read again.

use std::collections::BTreeMap;
use std::time::Instant;

use super::{Member, MemberAction, MemberNotice};
use crate::cluster::GroupCommits;
use crate::state::{StateCommit, StatePosition, Write};
use crate::{PartitionId, Records, TopicPartition, Tuples};

/// The owned partitions that wait for their state.
pub(super) type Restores = BTreeMap<PartitionId, Restore>;

pub(super) enum Restore {
    /// The state may cover the records below this offset, which was the group's commit or else the start.
    UnderWay(i64),
    /// The state covers the records below this offset, and the group was moved back. Only a seek can say what to do.
    Ahead(i64, Vec<Write>),
}

impl<R: Records, T: Tuples> Member<R, T> {
    /// Takes the answer to a [`MemberAction::Restore`]. `clears` are committed before any record runs.
    pub fn handle_restored(&mut self, id: PartitionId, position: Option<StatePosition>, clears: Vec<Write>) {
        let Some((&Restore::UnderWay(covered), partition)) = self.restores.get(&id).zip(self.owned.name(id)) else {
            return;
        };
        let topic_id = self.owned.log(partition).and_then(|log| log.topic_id);
        match position.filter(|position| position.topic_id == topic_id && position.offset > covered) {
            Some(StatePosition { offset, .. }) => {
                self.notify(MemberNotice::StateAhead { partition: partition.clone(), state: offset, start: covered });
                self.restores.insert(id, Restore::Ahead(offset, clears));
            }
            None => {
                self.restores.remove(&id);
                self.tell_core().handle_restored(id);
                self.core.clear_state(id, clears);
            }
        }
    }

    /// The local copy has failed. Every partition is drained and handed back, and is restored when it comes again.
    pub fn handle_state_failure(&mut self, now: Instant) {
        self.now = now;
        if self.ending.is_none() && self.owned.iter().any(|(_, id)| !self.is_restoring(id)) {
            self.retire_consumer();
        }
    }

    /// The offset up to which a partition's state covers records that it has yet to read, if that holds it up.
    pub fn state_ahead(&self, id: PartitionId) -> Option<i64> {
        match self.restores.get(&id)? {
            Restore::Ahead(offset, _) => Some(*offset),
            Restore::UnderWay(_) => None,
        }
    }

    pub(super) fn is_restoring(&self, id: PartitionId) -> bool {
        matches!(self.restores.get(&id), Some(Restore::UnderWay(_)))
    }

    pub(super) fn begin_restore(&mut self, partition: &TopicPartition, id: PartitionId, covered: i64) {
        if self.core.is_restoring(id) {
            self.restores.insert(id, Restore::UnderWay(covered));
            self.act(MemberAction::Restore(partition.clone(), id));
        }
    }

    /// Whether going on from `offset` would run records again that the state has seen.
    pub(super) fn is_behind_state(&self, id: PartitionId, offset: i64) -> bool {
        let done = self.core.status(id).map(|status| status.commit_point.max(status.committed.unwrap_or(0)));
        self.config.has_state && Some(offset) < self.state_ahead(id).max(done)
    }

    /// Lets a partition go on that was just sought.
    pub(super) fn resume_state(&mut self, id: PartitionId, clear: Option<Write>) {
        if let Some(Restore::Ahead(_, clears)) = self.restores.remove(&id) {
            self.core.handle_restored(id);
            self.core.clear_state(id, clears);
        }
        self.core.clear_state(id, clear.filter(|_| self.config.has_state));
    }

    /// What the changelog gets with these commits. A partition that has not started adds nothing.
    pub(super) fn state_commits(&self, commits: &GroupCommits) -> Vec<StateCommit> {
        let of_partition = commits.iter().filter_map(|(partition, commit)| {
            let id = self.owned.id(partition)?;
            let (writes, receipt) = self.core.commit_writes(id)?;
            let position = StatePosition { offset: commit.offset, topic_id: commit.topic_id };
            Some(StateCommit { partition: partition.clone(), id, writes, position, receipt })
        });
        of_partition.collect()
    }
}
