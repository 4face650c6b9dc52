//! Where a run starts and ends, and how far the group has come.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use super::loss::KnownLog;
use crate::cluster::{Descriptions, Extent, GroupCommits, Logs};
use crate::{Offsets, TopicPartition};

/// How often a member that has finished its part looks whether the others have.
const WATCH_INTERVAL: Duration = Duration::from_millis(500);

/// The offsets between which a run reads. The default is a run with no end, in a group of which nothing is known.
#[derive(Debug, Default)]
pub struct RunBounds {
    starts: Offsets,
    ends: Option<Offsets>,
    /// The last known commits. With no group, they are the ones that are only remembered.
    commits: Offsets,
    /// Commits that are at their end, but perhaps of another log. They count once they are checked.
    doubted: GroupCommits,
    /// The logs of those that a leader can still vouch for. An owner that finds its commit sound does not change it.
    uncompared: BTreeMap<TopicPartition, KnownLog>,
    watch: Watch,
}

/// The lookup of the other members' commits.
#[derive(Debug, Default)]
enum Watch {
    #[default]
    Due,
    UnderWay,
    NextAt(Instant),
}

/// How far a bounded run has come, in offsets.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Progress {
    /// How many offsets are settled.
    pub done: u64,
    /// How many offsets lay between the start and the end.
    pub total: u64,
}

impl RunBounds {
    /// A run that starts at `commits`, and at `earliest` for the partitions that have none.
    pub fn new(commits: &GroupCommits, earliest: Offsets, ends: Option<Offsets>) -> Self {
        let commits: Offsets = commits.iter().map(|(partition, commit)| (partition.clone(), commit.offset)).collect();
        let starts = earliest.into_iter().chain(commits.clone()).collect();
        Self { starts, ends, commits, ..Self::default() }
    }

    /// The partitions that are at their end already. Their logs must be [checked](Self::check_finished).
    pub fn finished(&self) -> Vec<TopicPartition> {
        let Some(ends) = &self.ends else { return Vec::new() };
        let finished = self.commits.iter().filter(|&(partition, offset)| ends.get(partition) <= Some(offset));
        finished.map(|(partition, _)| partition.clone()).collect()
    }

    /// Stops counting the commits that are not plainly of these logs, or a run could end without reading a new topic.
    pub fn check_finished(&mut self, commits: &GroupCommits, topics: &Descriptions, logs: &Logs) {
        for (partition, commit) in commits {
            let Some(log) = logs.get(partition) else { continue };
            let known = KnownLog::of(commit);
            let is_other_topic = known.is_other_topic(topics.id(&partition.topic));
            if !is_other_topic && known.is_plainly_within(log) {
                continue;
            }
            self.commits.remove(partition);
            self.doubted.insert(partition.clone(), commit.clone());
            if !is_other_topic {
                self.uncompared.insert(partition.clone(), known);
            }
        }
    }

    /// What the leaders must be asked, to tell whether the doubted commits of unfinished partitions are sound.
    pub(super) fn extents_to_compare(&self) -> BTreeMap<TopicPartition, Option<Extent>> {
        self.unfinished().filter_map(|name| Some((name.clone(), self.uncompared.get(name)?.extent()))).collect()
    }

    /// Takes the leaders' answer. The next lookup of the commits counts those that are sound.
    pub(super) fn finish_comparison(&mut self, logs: &Logs) {
        self.watch = Watch::Due;
        for (partition, log) in logs {
            if self.uncompared.remove(partition).is_some_and(|known| known.truncated(log).is_none()) {
                self.doubted.remove(partition);
            }
        }
    }

    pub(super) fn start_of(&self, partition: &TopicPartition) -> Option<i64> {
        self.starts.get(partition).copied()
    }

    /// A bounded run reads nothing of a partition that was added after its end was resolved.
    pub(super) fn end_of(&self, partition: &TopicPartition, start: i64) -> Option<i64> {
        self.ends.as_ref().map(|ends| ends.get(partition).copied().unwrap_or(start))
    }

    pub(super) fn commit_of(&self, partition: &TopicPartition) -> Option<i64> {
        self.commits.get(partition).copied()
    }

    /// Notes a partition's commit, or that it has none that counts.
    pub(super) fn note_commit(&mut self, partition: &TopicPartition, offset: Option<i64>) {
        match offset {
            Some(offset) => self.commits.insert(partition.clone(), offset),
            None => self.commits.remove(partition),
        };
    }

    /// A bounded run does not wait for a truncated log to grow back to its end.
    pub(super) fn note_truncation(&mut self, partition: &TopicPartition, log_end: i64) {
        self.note_commit(partition, None);
        if let Some(end) = self.ends.as_mut().and_then(|ends| ends.get_mut(partition)) {
            *end = log_end.min(*end);
        }
    }

    /// The offsets of a topic that was created again mean nothing.
    pub(super) fn forget(&mut self, topic: &str) {
        for offsets in [&mut self.commits, &mut self.starts].into_iter().chain(&mut self.ends) {
            offsets.retain(|partition, _| &*partition.topic != topic);
        }
    }

    /// The partitions whose commits have not reached their ends.
    pub(super) fn unfinished(&self) -> impl Iterator<Item = &TopicPartition> {
        let ends = self.ends.iter().flatten();
        ends.filter(|&(partition, end)| self.commits.get(partition) < Some(end)).map(|(partition, _)| partition)
    }

    pub(super) fn is_complete(&self) -> bool {
        self.ends.is_some() && self.unfinished().next().is_none()
    }

    pub(super) fn next_watch(&self) -> Option<Instant> {
        match self.watch {
            Watch::NextAt(time) => Some(time),
            Watch::Due | Watch::UnderWay => None,
        }
    }

    /// Returns whether it is time to look up the other members' commits.
    pub(super) fn begin_watch(&mut self, now: Instant) -> bool {
        let is_due = matches!(self.watch, Watch::Due) || self.next_watch().is_some_and(|time| time <= now);
        if is_due {
            self.watch = Watch::UnderWay;
        }
        is_due
    }

    /// Takes the commits that were found for partitions of other members.
    pub(super) fn finish_watch(&mut self, commits: GroupCommits, now: Instant) {
        self.watch = Watch::NextAt(now + WATCH_INTERVAL);
        for (partition, commit) in commits {
            if self.doubted.get(&partition) != Some(&commit) {
                self.commits.insert(partition, commit.offset);
            }
        }
    }

    /// `commit_point` gives how far an owned partition is settled, which is ahead of its commit.
    pub(super) fn progress(&self, commit_point: impl Fn(&TopicPartition) -> Option<i64>) -> Option<Progress> {
        let mut progress = Progress::default();
        for (partition, &end) in self.ends.as_ref()? {
            let start = self.start_of(partition).map_or(end, |start| start.min(end));
            let reached = commit_point(partition).or(self.commit_of(partition)).unwrap_or(start).clamp(start, end);
            progress.done += start.abs_diff(reached);
            progress.total += start.abs_diff(end);
        }
        Some(progress)
    }
}
