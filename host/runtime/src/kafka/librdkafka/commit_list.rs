//! Commits in librdkafka's lists, and why a broker refuses one.

use std::time::Duration;

use rdkafka::consumer::{BaseConsumer, Consumer as _, ConsumerContext};
use rdkafka::error::{KafkaError, KafkaResult, RDKafkaErrorCode as Code};
use rdkafka::{Offset, TopicPartitionList};
use spouthost_core::cluster::{CommitRefusal, GroupCommits};

use super::ffi::{self, Client};
use super::list::{offset_list, partition_list};
use crate::TopicPartition;
use crate::kafka::commit_metadata::{self, MetadataRoom, Owner};

/// Why making the same commit again is of no use, if it is not.
pub(in crate::kafka) fn refusal_of(error: &KafkaError) -> Option<CommitRefusal> {
    match error.rdkafka_error_code()? {
        Code::IllegalGeneration | Code::UnknownMemberId | Code::FencedInstanceId | Code::FencedMemberEpoch => {
            Some(CommitRefusal::Fenced)
        }
        Code::UnknownTopicOrPartition | Code::UnknownTopicId | Code::TopicAuthorizationFailed => {
            Some(CommitRefusal::Partition)
        }
        Code::OffsetMetadataTooLarge | Code::InvalidCommitOffsetSize => Some(CommitRefusal::TooLarge),
        _ => None,
    }
}

/// The list that commits `commits`.
pub(in crate::kafka) fn commit_list(
    client: &dyn Client,
    commits: &GroupCommits,
    room: MetadataRoom,
) -> TopicPartitionList {
    let cluster = ffi::cluster_id(client);
    let mut list = offset_list(&commits.iter().map(|(partition, commit)| (partition.clone(), commit.offset)).collect());
    for ((partition, commit), mut element) in commits.iter().zip(list.elements()) {
        if let Some(metadata) = commit_metadata::format(commit, Owner { cluster: &cluster, partition }, room) {
            element.set_metadata(metadata);
        }
    }
    ffi::set_leader_epochs(&mut list, commits.values().map(|commit| commit.leader_epoch));
    list
}

/// The group's commits for those of `partitions` that have one. It waits for offsets in open transactions.
pub(in crate::kafka) fn fetch_commits<C: ConsumerContext>(
    client: &BaseConsumer<C>,
    partitions: &[TopicPartition],
    timeout: Duration,
) -> KafkaResult<GroupCommits> {
    let mut commits = GroupCommits::new();
    if partitions.is_empty() {
        return Ok(commits);
    }
    let list = client.committed_offsets(partition_list(partitions), timeout)?;
    let cluster = ffi::cluster_id(client);
    for (element, details) in list.elements().iter().zip(ffi::details(&list)) {
        element.error()?;
        if let Offset::Offset(offset @ 0..) = element.offset() {
            let partition = TopicPartition::new(element.topic(), element.partition());
            let owner = Owner { cluster: &cluster, partition: &partition };
            let commit = commit_metadata::parse(owner, offset, details.leader_epoch, details.metadata);
            commits.insert(partition, commit);
        }
    }
    Ok(commits)
}
