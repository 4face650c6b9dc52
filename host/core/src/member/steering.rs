//! What an operator can do to a member's partitions. Each change is made to all that it names, or to none.

use std::fmt;
use std::time::Instant;

use super::loss::{CheckReason, KnownLog};
use super::{Member, MemberAction};
use crate::{Offsets, PartitionId, Records, Remedy, TopicPartition, Tuples, Wait};

/// A partition cannot be changed, as this member does not read it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct NotOwned {
    partition: TopicPartition,
    /// What the partition waits for, if it is assigned and has not started.
    waits_for: Option<String>,
}

impl<R: Records, T: Tuples> Member<R, T> {
    /// Goes on from these offsets, and commits them. What is in flight on their partitions no longer counts.
    pub fn seek(&mut self, offsets: &Offsets) -> Result<(), NotOwned> {
        self.ids_of(offsets.keys())?;
        for (partition, &offset) in offsets {
            let topic_id = self.owned.log(partition).and_then(|log| log.topic_id);
            self.move_to(partition, offset, KnownLog::at(topic_id, offset));
            // The new place needs its leader's epoch.
            self.check_log(partition, CheckReason::Changed);
        }
        Ok(())
    }

    /// Pauses or resumes these partitions, until they are assigned again.
    pub fn set_paused(&mut self, partitions: &[TopicPartition], is_paused: bool) -> Result<(), NotOwned> {
        for (partition, id) in partitions.iter().zip(self.ids_of(partitions)?) {
            self.set_one_paused(partition, id, is_paused);
        }
        Ok(())
    }

    /// Pauses or resumes every partition, and those that are assigned later.
    pub fn set_all_paused(&mut self, is_paused: bool) {
        self.is_paused = is_paused;
        for partition in self.owned.names() {
            if let Some(id) = self.staying(&partition) {
                self.set_one_paused(&partition, id, is_paused);
            }
        }
    }

    /// Whether the member is paused as a whole.
    pub fn is_paused(&self) -> bool {
        self.is_paused
    }

    /// Tries the records again that are held or have stopped their partitions, as a new plugin may handle them.
    pub fn retry_held(&mut self, now: Instant) {
        if self.ending.is_some() {
            return;
        }
        for (_, id) in self.owned.iter() {
            if self.core.blocker(id).is_some_and(|blocker| matches!(blocker.wait, Wait::Hold | Wait::Stopped)) {
                // A record that cannot be tried again stays as it is.
                let _ = self.core.unstick(id, Remedy::Retry, None, now);
            }
        }
    }

    fn set_one_paused(&mut self, partition: &TopicPartition, id: PartitionId, is_paused: bool) {
        self.tell_core().set_paused(id, is_paused);
        self.act(MemberAction::SetWanted(partition.clone(), !is_paused));
    }

    fn ids_of<'a>(
        &self,
        partitions: impl IntoIterator<Item = &'a TopicPartition>,
    ) -> Result<Vec<PartitionId>, NotOwned> {
        let not_owned = |partition: &TopicPartition| {
            let waiting = self.waiting_partitions().find(|(waiting, _)| *waiting == partition);
            NotOwned { partition: partition.clone(), waits_for: waiting.map(|(_, reason)| reason.into()) }
        };
        partitions.into_iter().map(|partition| self.owned.id(partition).ok_or_else(|| not_owned(partition))).collect()
    }
}

impl fmt::Display for NotOwned {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.waits_for {
            Some(reason) => write!(f, "{} has not started yet: {reason}", self.partition),
            None => write!(f, "{} is not assigned to this member", self.partition),
        }
    }
}

impl std::error::Error for NotOwned {}
