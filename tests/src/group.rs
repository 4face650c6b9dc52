//! Consumer groups, seen from outside.

use std::fmt;

use rdkafka::consumer::{BaseConsumer, CommitMode, Consumer};
use rdkafka::{Offset, TopicPartitionList};

use crate::kafka::REQUEST;
use crate::{Kafka, Topic, wait_for, wait_until, wait_until_eq};

/// Stands for the offset of a partition that has no commit.
pub const NO_COMMIT: i64 = -1;

/// A consumer group, which this handle never joins. It displays as its id.
pub struct Group {
    id: String,
    client: BaseConsumer,
}

impl Group {
    pub(crate) fn new(kafka: Kafka, id: String) -> Group {
        // Under `read_committed` a question about commits would wait for open transactions.
        let mut config = kafka.client_config();
        config.set("group.id", &id).set("enable.auto.commit", "false").set("isolation.level", "read_uncommitted");
        Group { id, client: config.create().expect("a consumer") }
    }

    /// Its id.
    pub fn id(&self) -> &str {
        &self.id
    }

    /// Each partition's committed offset, or [`NO_COMMIT`].
    pub fn committed(&self, topic: &Topic) -> Vec<i64> {
        self.committed_of(topic, topic.partitions())
    }

    /// Like [`Group::committed`] for the first `partitions`, but cheap enough to call all the time.
    pub fn committed_of(&self, topic: &Topic, partitions: i32) -> Vec<i64> {
        wait_for("the group's commits", || {
            let list = self.client.committed_offsets(topic.list(partitions, Offset::Invalid), REQUEST).ok()?;
            let elements = list.elements();
            elements.iter().map(|each| Some(each.error().ok().and(each.offset().to_raw())?.max(NO_COMMIT))).collect()
        })
    }

    /// Waits until the commits are exactly these, one for each partition.
    #[track_caller]
    pub fn wait_for_commits(&self, topic: &Topic, offsets: &[i64]) {
        wait_until_eq("the commits", || self.committed(topic), offsets);
    }

    /// Waits until the commits are at the topic's present end. An empty partition needs none.
    #[track_caller]
    pub fn wait_until_caught_up(&self, topic: &Topic) {
        let reached = || self.committed(topic).into_iter().map(|offset| offset.max(0)).collect::<Vec<_>>();
        wait_until_eq("the commits", reached, topic.ends());
    }

    /// Commits an offset for each partition, from partition 0 on. The group must have no members.
    #[track_caller]
    pub fn commit(&self, topic: &Topic, offsets: &[i64]) {
        let mut list = TopicPartitionList::new();
        for (partition, offset) in (0..).zip(offsets).filter(|(_, offset)| **offset != NO_COMMIT) {
            list.add_partition_offset(topic.name(), partition, Offset::Offset(*offset)).expect("an offset");
        }
        wait_until("the group to take a commit", || self.client.commit(&list, CommitMode::Sync).is_ok());
    }

    /// The member ids of a stable group of the classic protocol, sorted. In any other state there are none.
    pub fn members(&self) -> Vec<String> {
        let list = wait_for("the list of groups", || self.client.fetch_group_list(Some(&self.id), REQUEST).ok());
        let stable = list.groups().iter().filter(|group| group.state() == "Stable");
        let mut ids: Vec<_> = stable.flat_map(|group| group.members()).map(|member| member.id().to_owned()).collect();
        ids.sort();
        ids
    }
}

impl fmt::Display for Group {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.id)
    }
}
