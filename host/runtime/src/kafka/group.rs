//! The port to a consumer group: its rebalances and its commits.

use std::time::Duration;

use spouthost_core::cluster::GroupCommits;
use spouthost_core::member::GroupEvent;

use crate::{Offsets, TopicPartition};

/// One member's connection to its group. No method waits for a broker.
pub(crate) trait Group {
    /// Serves the group, which keeps this member in it, and returns the next event.
    fn poll(&mut self) -> Option<GroupEvent>;

    /// The longest time that may pass between two polls, when nothing wakes the caller.
    fn poll_interval(&self) -> Duration;

    /// Joins the group for these topics, or leaves it if there are none.
    fn subscribe(&mut self, topics: &[String]) -> anyhow::Result<()>;

    /// Answers an assignment. Each partition of `starts` is fetched from its offset, and those of `waiting` are paused.
    fn assign(&mut self, starts: &Offsets, waiting: &[TopicPartition]) -> anyhow::Result<()>;

    /// Answers a revoke.
    fn unassign(&mut self, partitions: &[TopicPartition]) -> anyhow::Result<()>;

    /// Starts a commit. [`GroupEvent::Committed`] follows.
    fn commit(&mut self, commits: GroupCommits);

    /// Why this member is not in its group, if it is not.
    fn why_not_joined(&self) -> Option<String>;
}
