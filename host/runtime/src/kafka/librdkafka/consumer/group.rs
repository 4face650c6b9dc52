//! The [`Group`] port, on librdkafka.

use std::time::Duration;

use anyhow::Context as _;
use rdkafka::TopicPartitionList;
use rdkafka::consumer::{Consumer as _, ConsumerContext as _, ConsumerGroupMetadata};
use rdkafka::error::{KafkaError, RDKafkaErrorCode as Code};
use rdkafka::types::RDKafkaRespErr;
use spouthost_core::cluster::{CommitError, CommitRefusal, GroupCommits};
use spouthost_core::member::GroupEvent;

use super::Consumer;
use super::assignment::{assign, unassign};
use crate::config::Properties;
use crate::kafka::advice::Subject;
use crate::kafka::commit_metadata::MetadataRoom;
use crate::kafka::fetch::Fetch;
use crate::kafka::group::Group;
use crate::kafka::librdkafka::commit_list::commit_list;
use crate::kafka::librdkafka::ffi;
use crate::kafka::librdkafka::list::{offset_list, partition_list};
use crate::{Offsets, TopicPartition};

/// librdkafka has no event for an assignment that is lost during its drain, so it is asked this often.
const POLL_WHILE_REVOKING: Duration = Duration::from_millis(100);

/// librdkafka's default for `max.poll.interval.ms`.
const MAX_POLL_INTERVAL: Duration = Duration::from_secs(300);

/// What a consumer remembers of its group between calls.
pub(super) struct GroupState {
    /// Whether a revoke is unanswered, and is not yet known to be of a lost assignment.
    may_be_lost: bool,
    max_poll_interval: Duration,
    room: MetadataRoom,
    last_commits: GroupCommits,
}

impl GroupState {
    pub(super) fn new(properties: &Properties) -> Self {
        let max_poll_interval = properties.millis("max.poll.interval.ms").unwrap_or(MAX_POLL_INTERVAL);
        Self { may_be_lost: false, max_poll_interval, room: MetadataRoom::DEFAULT, last_commits: GroupCommits::new() }
    }
}

impl Group for Consumer {
    fn poll(&mut self) -> Option<GroupEvent> {
        self.serve();
        if let Some(failure) = self.fatal_error() {
            return Some(failure);
        }
        if self.group.may_be_lost && self.client.assignment_lost() {
            self.group.may_be_lost = false;
            return Some(GroupEvent::Lost);
        }
        let event = self.client.context().next_event()?;
        self.group.may_be_lost |= matches!(event, GroupEvent::Revoke(_));
        Some(match event {
            GroupEvent::Committed(Err(error)) => GroupEvent::Committed(Err(self.learn_from(error))),
            event => event,
        })
    }

    fn poll_interval(&self) -> Duration {
        if self.client.context().has_events() {
            Duration::ZERO
        } else if self.group.may_be_lost {
            POLL_WHILE_REVOKING
        } else {
            self.group.max_poll_interval / 4
        }
    }

    fn subscribe(&mut self, topics: &[String]) -> anyhow::Result<()> {
        if topics.is_empty() {
            self.client.unsubscribe();
            return Ok(());
        }
        self.client.subscribe(&topics.iter().map(String::as_str).collect::<Vec<_>>()).context("cannot subscribe")
    }

    fn assign(&mut self, starts: &Offsets, waiting: &[TopicPartition]) -> anyhow::Result<()> {
        // A pause outlives the assignment that it was meant for.
        self.client.resume(&offset_list(starts))?;
        let mut all = starts.clone();
        all.extend(waiting.iter().map(|partition| (partition.clone(), 0)));
        self.fetcher.start(&all);
        self.pause(waiting)?;
        Ok(assign(&self.client, &offset_list(&all))?)
    }

    fn unassign(&mut self, partitions: &[TopicPartition]) -> anyhow::Result<()> {
        self.group.may_be_lost = false;
        self.fetcher.stop(partitions);
        let topics = self.fetcher.topics();
        self.client.context().topic_ids.lock().retain(|topic| topics.contains(topic));
        Ok(unassign(&self.client, &partition_list(partitions))?)
    }

    fn commit(&mut self, commits: GroupCommits) {
        let list = self.begin_commit(commits);
        let code = self.group_queue.commit(&list);
        if code != RDKafkaRespErr::RD_KAFKA_RESP_ERR_NO_ERROR {
            self.client
                .context()
                .commit_callback(Err(KafkaError::ConsumerCommit(code.into())), &TopicPartitionList::new());
        }
    }

    fn why_not_joined(&self) -> Option<String> {
        if ffi::has_joined(&*self.client) {
            return None;
        }
        Some(self.client.context().log.trouble().map_or("it is joining".into(), |trouble| trouble.to_string()))
    }
}

impl Consumer {
    /// The list that commits `commits`, with as much metadata as the broker is known to take.
    pub(in crate::kafka::librdkafka) fn begin_commit(&mut self, commits: GroupCommits) -> TopicPartitionList {
        let list = commit_list(&*self.client, &commits, self.group.room);
        self.group.last_commits = commits;
        list
    }

    /// Adds its cure to the last commit's error, and offers the broker less metadata if that was the cause.
    pub(in crate::kafka::librdkafka) fn learn_from(&mut self, error: CommitError) -> CommitError {
        let GroupState { room, last_commits, .. } = &mut self.group;
        if error.refusal == Some(CommitRefusal::TooLarge) && *room != MetadataRoom::Nothing {
            *room = room.after_refusal_of(last_commits);
            let less = match room {
                MetadataRoom::Ranges(_) => "fewer settled ranges",
                MetadataRoom::Nothing => "no topic id or settled ranges",
            };
            tracing::warn!("commits now carry {less}; raise the broker's `offset.metadata.max.bytes` to keep them");
        }
        let subject = Subject::reading(last_commits.keys().map(|partition| &*partition.topic));
        let reason = subject.in_group(self.client.context().properties.get("group.id")).advise(&error.reason);
        CommitError { reason, ..error }
    }

    /// What lets the group fence this member's transaction. A member that is out of its group has none.
    pub(in crate::kafka::librdkafka) fn group_metadata(&self) -> Option<ConsumerGroupMetadata> {
        // The check comes second, so that the metadata cannot be that of a member who has lost its partitions.
        self.client.group_metadata().filter(|_| ffi::is_member(&*self.client) && !self.client.assignment_lost())
    }

    fn fatal_error(&self) -> Option<GroupEvent> {
        let (code, reason) = self.client.client().fatal_error()?;
        // Two processes with one `group.instance.id` would fence each other in turn.
        let is_permanent = matches!(
            code,
            Code::FencedInstanceId
                | Code::UnsupportedVersion
                | Code::UnsupportedFeature
                | Code::UnsupportedAssignor
                | Code::InvalidRequest
                | Code::GroupAuthorizationFailed
        );
        Some(GroupEvent::ConsumerFailed { reason: self.client.context().log.advise(&reason), is_permanent })
    }
}
