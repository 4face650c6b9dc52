//! A group's commits, read and written from outside the group.

use std::fmt;
use std::time::Duration;

use anyhow::Context;
use rdkafka::consumer::{BaseConsumer, CommitMode, Consumer};
use rdkafka::error::{KafkaResult, RDKafkaErrorCode as Code};
use spouthost_core::cluster::{Commit, CommitRefusal, Extent, GroupCommits};

use super::client::{AdminClient, RetryPolicy, check_names};
use super::logs::{describe, logs};
use crate::config::{Properties, group_name};
use crate::kafka::advice::Subject;
use crate::kafka::commit_metadata::MetadataRoom;
use crate::kafka::librdkafka::client_log::ClientLog;
use crate::kafka::librdkafka::commit_list::{commit_list, fetch_commits, refusal_of};
use crate::{Invalid, Offsets, TopicPartition, invalid};

/// Reads and writes a group's committed offsets without joining it.
pub struct GroupOffsets {
    admin: AdminClient,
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
        Ok(Self { admin: AdminClient::new(properties, Some(&group))?, group })
    }

    /// Changes the default of 3 attempts, 1 s apart.
    pub fn with_patience(mut self, retries: RetryPolicy) -> Self {
        self.admin.retries = retries;
        self
    }

    /// The committed offset of each of `partitions` that has one.
    ///
    /// Under `read_committed`, this waits for offsets that are part of an open transaction.
    pub fn committed(&self, partitions: &[TopicPartition]) -> anyhow::Result<Offsets> {
        Ok(self.commits(partitions)?.into_iter().map(|(partition, commit)| (partition, commit.offset)).collect())
    }

    pub(crate) fn commits(&self, partitions: &[TopicPartition]) -> anyhow::Result<GroupCommits> {
        // With nothing to ask, there is no need to wait for a connection.
        if partitions.is_empty() {
            return Ok(GroupCommits::new());
        }
        check_names(partitions.iter().map(|partition| &*partition.topic))?;
        let subject = Subject::looking_up(partitions.iter().map(|partition| &*partition.topic));
        self.admin
            .request(subject, |client, timeout| fetch_commits(client, partitions, timeout))
            .with_context(|| format!("cannot read the commits of group {}", self.group))
    }

    /// Commits `offsets` in one request, which Kafka allows only while the group has no members.
    ///
    /// Each commit names its topic's id and its log's epoch, and nothing above its offset counts as settled.
    pub fn commit(&self, offsets: &Offsets) -> anyhow::Result<OutsideCommit> {
        if offsets.is_empty() {
            return Ok(OutsideCommit::Stored);
        }
        check_names(offsets.keys().map(|partition| &*partition.topic))?;
        if let Some((partition, offset)) = offsets.iter().find(|(_, offset)| **offset < 0) {
            return Err(invalid!("cannot commit the negative offset {offset} for {partition}"));
        }
        let subject = Subject::reading(offsets.keys().map(|partition| &*partition.topic));
        let outcome = self.admin.request(subject, |client, timeout| {
            let commits = commits_with_log_identity(client, offsets, timeout)?;
            let store = |room| client.commit(&commit_list(client, &commits, room), CommitMode::Sync);
            let stored = match store(MetadataRoom::DEFAULT) {
                Err(error) if refusal_of(&error) == Some(CommitRefusal::TooLarge) => store(MetadataRoom::Nothing),
                stored => stored,
            };
            match stored {
                Ok(()) => Ok(OutsideCommit::Stored),
                Err(error) if error.rdkafka_error_code().is_some_and(means_group_has_members) => {
                    Ok(OutsideCommit::GroupHasMembers)
                }
                Err(error) => Err(error),
            }
        });
        outcome.with_context(|| format!("cannot commit for group {}", self.group))
    }
}

/// Commits for `offsets`, each with its topic's id and its log's epoch where the brokers give them.
fn commits_with_log_identity(
    client: &BaseConsumer<ClientLog>,
    offsets: &Offsets,
    timeout: Duration,
) -> KafkaResult<GroupCommits> {
    let topics = describe(client, offsets.keys().map(|partition| &*partition.topic), timeout)?;
    let led: Vec<_> = offsets.keys().filter(|partition| topics.leader(partition).is_ok()).cloned().collect();
    let logs = logs(client, &led, timeout).unwrap_or_default();
    let commits = offsets.iter().map(|(partition, &offset)| {
        let log = logs.get(partition).filter(|log| offset <= log.offsets.end);
        let extent = log.and_then(|log| log.leader_epoch).map(|epoch| Extent { epoch, end: offset });
        (partition.clone(), Commit { topic_id: topics.id(&partition.topic), extent, ..Commit::at(offset) })
    });
    Ok(commits.collect())
}

fn means_group_has_members(code: Code) -> bool {
    matches!(code, Code::UnknownMemberId | Code::IllegalGeneration | Code::RebalanceInProgress)
}

impl fmt::Debug for GroupOffsets {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("GroupOffsets").field("group", &self.group).finish_non_exhaustive()
    }
}
