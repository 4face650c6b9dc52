//! What an operator can do to a member's partitions. Each change is made to all that it names, or to none.

use std::fmt;
use std::time::Instant;

use super::loss::{CheckReason, KnownLog};
use super::{Member, MemberAction};
use crate::state::StateAtSeek;
use crate::{Offsets, PartitionId, Records, Remedy, TopicPartition, Tuples, Wait};

/// Why a partition cannot be changed.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Unsteerable {
    NotOwned(TopicPartition),
    /// It is assigned, and waits for this.
    NotStarted(TopicPartition, String),
    /// A seek would run records again that its state has seen, and does not say what becomes of that.
    BehindState(TopicPartition),
}

impl<R: Records, T: Tuples> Member<R, T> {
    /// Goes on from these offsets, and commits them. What is in flight on their partitions no longer counts.
    pub fn seek(&mut self, offsets: &Offsets, state: Option<StateAtSeek>) -> Result<(), Unsteerable> {
        let ids = self.ids_of(offsets.keys())?;
        for ((partition, &offset), &id) in offsets.iter().zip(&ids) {
            if self.is_restoring(id) {
                return Err(Unsteerable::NotStarted(partition.clone(), "its state is being restored".into()));
            } else if state.is_none() && self.is_behind_state(id, offset) {
                return Err(Unsteerable::BehindState(partition.clone()));
            }
        }
        let clear = if let Some(StateAtSeek::Clear(write)) = state { Some(write) } else { None };
        for ((partition, &offset), id) in offsets.iter().zip(ids) {
            let topic_id = self.owned.log(partition).and_then(|log| log.topic_id);
            self.move_to(partition, offset, KnownLog::at(topic_id, offset));
            self.resume_state(id, clear.clone());
            // The new place needs its leader's epoch.
            self.check_log(partition, CheckReason::Changed);
        }
        Ok(())
    }

    /// Pauses or resumes these partitions, until they are assigned again.
    pub fn set_paused(&mut self, partitions: &[TopicPartition], is_paused: bool) -> Result<(), Unsteerable> {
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
        self.retry_where(|wait| matches!(wait, Wait::Hold | Wait::Stopped), now);
    }

    /// Tries the records again that wait for something unavailable, which may be back.
    pub fn retry_unavailable(&mut self, now: Instant) {
        self.retry_where(|wait| matches!(wait, Wait::Unavailable(_)), now);
    }

    fn retry_where(&mut self, is_wanted: impl Fn(&Wait) -> bool, now: Instant) {
        if self.ending.is_some() {
            return;
        }
        for (_, id) in self.owned.iter() {
            if self.core.blocker(id).is_some_and(|blocker| is_wanted(&blocker.wait)) {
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
    ) -> Result<Vec<PartitionId>, Unsteerable> {
        let not_owned =
            |partition: &TopicPartition| match self.waiting_partitions().find(|(waiting, _)| *waiting == partition) {
                Some((_, reason)) => Unsteerable::NotStarted(partition.clone(), reason.into()),
                None => Unsteerable::NotOwned(partition.clone()),
            };
        partitions.into_iter().map(|partition| self.owned.id(partition).ok_or_else(|| not_owned(partition))).collect()
    }
}

impl fmt::Display for Unsteerable {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::NotOwned(partition) => write!(f, "{partition} is not assigned to this member"),
            Self::NotStarted(partition, reason) => write!(f, "{partition} has not started yet: {reason}"),
            Self::BehindState(partition) => write!(
                f,
                "{partition} would read records again that its state has seen; say `--state keep` or `--state clear`"
            ),
        }
    }
}

impl std::error::Error for Unsteerable {}
