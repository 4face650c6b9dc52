//! The only ways in which a partition comes, moves and goes. Each keeps the core, the names and the bounds in step.

use std::ops::Range;

use super::loss::{FoundStart, KnownLog, StartPoint};
use super::{DrainEnd, Member, MemberAction, MemberNotice, RunFailure, Started};
use crate::{Assignment, Offsets, PartitionId, Records, TopicPartition, Tuples};

impl<R: Records, T: Tuples> Member<R, T> {
    /// The partitions that are assigned and not started, each with what it waits for.
    pub fn waiting_partitions(&self) -> impl Iterator<Item = (&TopicPartition, &str)> {
        self.lookups.awaited_starts()
    }

    /// Starts the partitions whose starts are found, among those that `is_wanted` picks, and returns their offsets.
    ///
    /// If one of them may not start, the run fails and none does.
    pub(super) fn start_found(&mut self, is_wanted: impl Fn(&TopicPartition) -> bool) -> Offsets {
        let found = self.lookups.take_starts(is_wanted);
        let no_commit = found.iter().filter(|(_, found)| found.commit.is_none());
        let no_commit: Vec<_> = no_commit.map(|(partition, _)| partition.clone()).collect();
        let points = found.into_iter().map(|(partition, found)| Ok((self.choose_start(&partition, found)?, partition)));
        let points = match points.collect::<Result<Vec<_>, RunFailure>>() {
            Ok(points) => points,
            Err(failure) => {
                self.fail(failure);
                return Offsets::new();
            }
        };
        if !no_commit.is_empty() {
            self.notify(MemberNotice::NoCommit(no_commit));
        }
        let starts = points.iter().map(|(point, partition)| (partition.clone(), point.offset)).collect();
        self.start(points.into_iter().map(|(point, partition)| (partition, point)));
        starts
    }

    fn choose_start(&mut self, partition: &TopicPartition, found: FoundStart) -> Result<StartPoint, RunFailure> {
        if found.commit.is_none() && self.config.needs_commit {
            return Err(RunFailure::NoCommit(partition.clone()));
        }
        let (point, loss) = found.start_point(partition, self.core.settings().guarantee);
        if let Some(loss) = loss {
            self.report_loss(loss)?;
        }
        Ok(point)
    }

    /// Hands these partitions to the core.
    pub(super) fn start(&mut self, points: impl IntoIterator<Item = (TopicPartition, StartPoint)>) {
        let mut started = Vec::new();
        for (partition, StartPoint { offset, committed, found, settled, log }) in points {
            let end = self.bounds.end_of(&partition, offset);
            let id = self.tell_core().assign(Assignment { start: offset, committed, end });
            self.core.keep_settled(id, settled.iter().cloned());
            self.core.set_paused(id, self.is_paused);
            self.bounds.note_commit(&partition, committed);
            self.owned.insert(id, partition.clone(), log);
            self.act(MemberAction::SetWanted(partition.clone(), !self.is_paused));
            self.begin_restore(&partition, id, found.unwrap_or(offset).max(offset));
            started.push(Started { partition, id, offset, settled });
        }
        if !started.is_empty() {
            self.notify(MemberNotice::Started(started));
        }
    }

    /// Makes an owned partition go on from `offset` of `log`, and commit that.
    pub(super) fn move_to(&mut self, partition: &TopicPartition, offset: i64, log: KnownLog) {
        let Some(id) = self.owned.id(partition) else { return };
        // A check that is under way is of the old place.
        self.lookups.cancel(partition);
        self.bounds.note_commit(partition, None);
        self.tell_core().seek(id, offset);
        if let Some(known) = self.owned.log_mut(id) {
            *known = log;
        }
        self.notify(MemberNotice::Moved { partition: id, offset });
    }

    /// Starts no more records of these partitions. The core releases each when its work is done and committed.
    pub(super) fn drain(&mut self, partitions: &[TopicPartition]) {
        let now = self.now;
        let mut draining = Vec::new();
        for partition in partitions {
            if let Some(id) = self.staying(partition) {
                self.tell_core().revoke(id, now);
                self.act(MemberAction::SetWanted(partition.clone(), false));
                draining.push(partition.clone());
            }
        }
        if !draining.is_empty() {
            self.notify(MemberNotice::Draining(draining));
        }
    }

    /// The core has finished a partition's drain. Returns the run's failure, if it leaves finished work uncommitted.
    pub(super) fn release(&mut self, id: PartitionId, uncommitted: Range<i64>) -> Option<RunFailure> {
        let partition = self.owned.remove(id)?;
        self.restores.remove(&id);
        self.lookups.cancel_check(&partition);
        let obstacle = self.commit_obstacle().filter(|_| self.ending.is_some() && !uncommitted.is_empty());
        let failure = obstacle.map(|obstacle| RunFailure::Uncommitted(obstacle.into()));
        let end = match &self.ending {
            Some(_) if failure.is_some() => DrainEnd::CommitsFail,
            Some(ending) if ending.is_abrupt => DrainEnd::Abrupt,
            _ => DrainEnd::OutOfTime,
        };
        self.notify(MemberNotice::Released { partition, uncommitted, end });
        failure
    }

    /// Drops these partitions, which another member may own already.
    pub(super) fn lose(&mut self, partitions: &[TopicPartition]) {
        let mut lost = Vec::new();
        for partition in partitions {
            if let Some(id) = self.owned.id(partition) {
                self.tell_core().lose(id);
                self.lookups.cancel_check(partition);
                self.restores.remove(&id);
                lost.extend(self.owned.remove(id));
            }
        }
        if !lost.is_empty() {
            self.counts.lost_assignments += 1;
            self.notify(MemberNotice::Lost(lost));
        }
    }

    /// The id of a partition that is owned, and is not being drained.
    pub(super) fn staying(&self, partition: &TopicPartition) -> Option<PartitionId> {
        self.owned.id(partition).filter(|&id| self.core.status(id).is_some_and(|status| !status.leaving))
    }
}
