//! A group's commits, read and written from outside the group.

use std::fmt;

use anyhow::Context;
use rdkafka::consumer::{CommitMode, Consumer};
use rdkafka::error::RDKafkaErrorCode as Code;

use super::Subject;
use super::link::{Link, Patience, check_names, from_list, to_list};
use super::offsets::each;
use crate::config::{PartitionTable, Properties, group_name};
use crate::{Invalid, Offsets, TopicPartition, invalid};

/// Reads and writes a group's committed offsets without joining it.
pub struct GroupOffsets {
    link: Link,
    group: String,
}

/// What became of a commit from outside a group.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use]
pub enum OutsideCommit {
    /// The offsets are stored.
    Stored,
    /// Nothing is stored, as the group has members.
    GroupHasMembers,
}

impl GroupOffsets {
    /// The commits of `group`, on the cluster in `properties`. The first call waits for the connection.
    pub fn new(properties: &Properties, group: &str) -> anyhow::Result<Self> {
        let group = group_name(group).map_err(Invalid)?;
        Ok(Self { link: Link::new(properties, Some(&group))?, group })
    }

    /// Changes the default of 3 attempts, 1 s apart.
    pub fn with_patience(mut self, patience: Patience) -> Self {
        self.link.patience = patience;
        self
    }

    /// The committed offset of each of `partitions` that has one.
    ///
    /// Under `read_committed`, this waits for offsets that are part of an open transaction.
    pub fn committed(&self, partitions: &[TopicPartition]) -> anyhow::Result<Offsets> {
        if partitions.is_empty() {
            return Ok(Offsets::new());
        }
        check_names(partitions.iter().map(|partition| &*partition.topic))?;
        let wanted = each(partitions, PartitionTable::LATEST);
        let subject = Subject::looking_up(partitions.iter().map(|partition| &*partition.topic));
        self.link
            .ask_about(subject, |client, timeout| from_list(&client.committed_offsets(to_list(&wanted)?, timeout)?))
            .with_context(|| format!("cannot read the commits of group {}", self.group))
    }

    /// Commits `offsets` in one request, which Kafka allows only while the group has no members.
    pub fn commit(&self, offsets: &Offsets) -> anyhow::Result<OutsideCommit> {
        if offsets.is_empty() {
            return Ok(OutsideCommit::Stored);
        }
        check_names(offsets.keys().map(|partition| &*partition.topic))?;
        if let Some((partition, offset)) = offsets.iter().find(|(_, offset)| **offset < 0) {
            return Err(invalid!("cannot commit the negative offset {offset} for {partition}"));
        }
        let subject = Subject::reading(offsets.keys().map(|partition| &*partition.topic));
        let outcome =
            self.link.ask_about(subject, |client, _| match client.commit(&to_list(offsets)?, CommitMode::Sync) {
                Ok(()) => Ok(OutsideCommit::Stored),
                Err(error) if error.rdkafka_error_code().is_some_and(means_members) => {
                    Ok(OutsideCommit::GroupHasMembers)
                }
                Err(error) => Err(error),
            });
        outcome.with_context(|| format!("cannot commit for group {}", self.group))
    }
}

fn means_members(code: Code) -> bool {
    matches!(code, Code::UnknownMemberId | Code::IllegalGeneration | Code::RebalanceInProgress)
}

impl fmt::Debug for GroupOffsets {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("GroupOffsets").field("group", &self.group).finish_non_exhaustive()
    }
}
