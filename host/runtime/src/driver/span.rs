//! Where a run starts and ends, and how far it has come.

use std::time::{Duration, Instant};

use anyhow::{Context, bail};

use super::Driver;
use super::journal::{Journal, list};
use super::known_log::KnownLog;
use crate::config::{OnDataLoss, Pipeline, Position};
use crate::kafka::{Commit, Commits, GroupOffsets, Lookup, OffsetReader, OutsideCommit};
use crate::{Offsets, TopicPartition};

/// How often a member that has finished its part looks whether the others have.
const WATCH_INTERVAL: Duration = Duration::from_millis(500);

pub(super) struct Span {
    /// The last known commits. With no group, those that are only remembered.
    pub(super) commits: Offsets,
    /// Commits that are at their end, but perhaps of another log. They count once an owner has checked them.
    doubted: Commits,
    starts: Offsets,
    ends: Option<Offsets>,
    /// When the group's commits are next looked up. `None` while that is under way.
    watch_due: Option<Instant>,
}

/// How far a bounded run has come, in offsets.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Progress {
    /// How many are settled.
    pub done: u64,
    /// How many lay between the start and the end.
    pub total: u64,
}

impl Span {
    /// Resolves the start and the end, which blocks. A group that has no commits gets the start as its first.
    pub(super) fn resolve(
        pipeline: &Pipeline,
        reader: &OffsetReader,
        lookup: &Lookup,
        partitions: &[TopicPartition],
    ) -> anyhow::Result<Self> {
        // The end comes first, so that a run that it refuses has committed nothing.
        let end = pipeline.source.end.as_ref();
        let ends = end.map(|end| reader.end(end, partitions).context("cannot resolve the end")).transpose()?;
        let commits = match &pipeline.group {
            Some(group) if !partitions.is_empty() => {
                // One partition's commit in an open transaction must not hold up the start. Its owner waits for it.
                let mut properties = pipeline.kafka.clone();
                let group = GroupOffsets::new(properties.set("isolation.level", "read_uncommitted")?, group)?;
                let commits = first_commits(pipeline, &group, reader, partitions)?;
                // Closing a client takes a tenth of a second.
                std::thread::spawn(move || drop(group));
                commits
            }
            _ => bare_commits(resolve_start(pipeline, reader, partitions)?),
        };
        let uncommitted: Vec<_> =
            partitions.iter().filter(|partition| !commits.contains_key(partition)).cloned().collect();
        if let Some(partition) = uncommitted.first().filter(|_| pipeline.source.start.is_none()) {
            bail!(
                "{partition} has no committed offset, and `auto.offset.reset` is `none`; set `start`, or use `spout offsets reset`"
            );
        }
        let mut starts = if ends.is_some() { reader.earliest_of_new(&uncommitted)? } else { Offsets::new() };
        starts.extend(commits.iter().map(|(partition, commit)| (partition.clone(), commit.offset)));
        let doubted =
            ends.as_ref().map(|ends| doubted_commits(lookup, &commits, ends)).transpose()?.unwrap_or_default();
        let trusted = commits.into_iter().filter(|(partition, _)| !doubted.contains_key(partition));
        let commits = trusted.map(|(partition, commit)| (partition, commit.offset)).collect();
        Ok(Self { commits, doubted, starts, ends, watch_due: Some(Instant::now()) })
    }

    pub(super) fn start_of(&self, partition: &TopicPartition) -> Option<i64> {
        self.starts.get(partition).copied()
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

    /// A bounded run reads nothing of a partition that was added after its end was resolved.
    pub(super) fn end_of(&self, partition: &TopicPartition, start: i64) -> Option<i64> {
        self.ends.as_ref().map(|ends| ends.get(partition).copied().unwrap_or(start))
    }

    pub(super) fn forget(&mut self, topic: &str) {
        for offsets in [&mut self.commits, &mut self.starts].into_iter().chain(&mut self.ends) {
            offsets.retain(|partition, _| &*partition.topic != topic);
        }
    }

    /// The partitions whose commit has not reached their end.
    fn unfinished(&self) -> impl Iterator<Item = &TopicPartition> {
        let ends = self.ends.iter().flatten();
        ends.filter(|&(partition, end)| self.commits.get(partition) < Some(end)).map(|(partition, _)| partition)
    }

    pub(super) fn is_complete(&self) -> bool {
        self.ends.is_some() && self.unfinished().next().is_none()
    }
}

fn first_commits(
    pipeline: &Pipeline,
    group: &GroupOffsets,
    reader: &OffsetReader,
    partitions: &[TopicPartition],
) -> anyhow::Result<Commits> {
    let commits = group.commits(partitions)?;
    if !commits.is_empty() || pipeline.source.start.is_none() {
        return Ok(commits);
    }
    let starts = resolve_start(pipeline, reader, partitions)?;
    let earliest = reader.earliest(partitions)?;
    // Another member may have got there meanwhile, and the last writer would win.
    let commits = group.commits(partitions)?;
    if !commits.is_empty() || group.commit(&starts)? != OutsideCommit::Stored {
        return Ok(commits);
    }
    log_starts(&starts, &earliest);
    Ok(bare_commits(starts))
}

/// A group whose commits are gone looks like a new one, so whatever `start` leaves out is named.
fn log_starts(starts: &Offsets, earliest: &Offsets) {
    let (mut journal, mut whole) = (Journal::new(), Vec::new());
    for (partition, &start) in starts {
        let (first, last) = (earliest[partition], start - 1);
        if last < first {
            whole.push(partition.clone());
        } else {
            journal.warn(format_args!(
                "{partition} starts at offset {start} and leaves out offsets {first} to {last}: `start` applies, as \
                 the group has no commits. It is new, or they have expired, or they were deleted with their topic"
            ));
        }
    }
    journal.flush();
    if !whole.is_empty() {
        tracing::info!("the group has no commits, and reads {} from the beginning", list(&whole));
    }
}

fn bare_commits(offsets: Offsets) -> Commits {
    offsets.into_iter().map(|(partition, offset)| (partition, Commit::at(offset))).collect()
}

/// Those of `commits` that are at their end, and are not plainly of the present log.
fn doubted_commits(lookup: &Lookup, commits: &Commits, ends: &Offsets) -> anyhow::Result<Commits> {
    let is_at_end = |partition: &&TopicPartition| ends.get(partition) <= Some(&commits[partition].offset);
    let finished: Vec<_> = commits.keys().filter(is_at_end).cloned().collect();
    let (topics, logs) = (lookup.describe(finished.iter().map(|it| &*it.topic))?, lookup.logs(&finished)?);
    let doubted = logs.into_iter().filter(|(partition, log)| {
        let known = KnownLog::of(&commits[partition]);
        known.is_other_topic(topics.id(&partition.topic)) || !known.is_plainly_within(log)
    });
    Ok(doubted.map(|(partition, _)| (partition.clone(), commits[&partition].clone())).collect())
}

fn resolve_start(pipeline: &Pipeline, reader: &OffsetReader, partitions: &[TopicPartition]) -> anyhow::Result<Offsets> {
    let source = &pipeline.source;
    let Some(position) = source.start.as_ref().filter(|_| !partitions.is_empty()) else { return Ok(Offsets::new()) };
    let starts = reader.start(position, partitions, source.on_no_match).context("cannot resolve the start")?;
    // A wrong offset would be committed, and then beat the corrected `start`.
    if matches!(position, Position::Offsets(_)) && source.on_data_loss == OnDataLoss::Fail {
        let (earliest, latest) = (reader.earliest(partitions)?, reader.latest_since(partitions, &starts)?);
        for (partition, start) in &starts {
            let (first, end) = (earliest[partition], latest[partition]);
            if *start < first {
                bail!(
                    "data loss: {partition} offsets {start} to {} are not in the log any more; start at {first} or later",
                    first - 1
                );
            } else if *start > end {
                bail!("{partition} offset {start} is out of range, as the log ends at {end}");
            }
        }
    }
    Ok(starts)
}

impl Driver {
    /// A bounded run ends when the group's commits reach every end, whoever made them.
    pub(super) fn watch_ends(&mut self, now: Instant) {
        // Under at-most-once the commit reaches the end before the records are sent.
        if self.span.is_complete() && self.core.in_flight().records == 0 {
            return self.stop();
        }
        let waits_for_others = self.span.ends.is_some()
            && self.joins_group()
            && self.span.unfinished().all(|it| self.owned.id(it).is_none());
        if !waits_for_others || self.span.watch_due.take_if(|due| *due <= now).is_none() {
            return;
        }
        let (lookup, partitions) = (self.consumer.lookup(), self.span.unfinished().cloned().collect::<Vec<_>>());
        self.control.errand(
            move || lookup.commits(&partitions),
            |driver, found| {
                driver.span.watch_due = Some(Instant::now() + WATCH_INTERVAL);
                for (partition, commit) in found.into_iter().flatten() {
                    if driver.owned.id(&partition).is_none() && driver.span.doubted.get(&partition) != Some(&commit) {
                        driver.span.note_commit(&partition, Some(commit.offset));
                    }
                }
                Ok(())
            },
        );
    }

    pub(super) fn progress(&self) -> Option<Progress> {
        let mut progress = Progress::default();
        for (partition, &end) in self.span.ends.as_ref()? {
            let start = self.span.starts.get(partition).map_or(end, |&start| start.min(end));
            let settled =
                self.owned.id(partition).and_then(|id| self.core.status(id)).map(|status| status.commit_point);
            let reached = settled.or(self.span.commits.get(partition).copied()).unwrap_or(start).clamp(start, end);
            progress.done += start.abs_diff(reached);
            progress.total += start.abs_diff(end);
        }
        Some(progress)
    }
}
