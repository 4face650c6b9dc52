//! Where a run starts and ends, and how far it has come.

use std::time::{Duration, Instant};

use anyhow::{Context, bail};

use super::Driver;
use crate::config::{OnDataLoss, Pipeline, Position};
use crate::kafka::{GroupOffsets, OffsetReader, OutsideCommit};
use crate::{Offsets, TopicPartition};

/// How often a member that has finished its part looks whether the others have.
const WATCH_INTERVAL: Duration = Duration::from_millis(500);

pub(super) struct Span {
    /// The last known commits. With no group, where each partition would start again.
    pub(super) commits: Offsets,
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
        partitions: &[TopicPartition],
    ) -> anyhow::Result<Self> {
        // The end comes first, so that a run that it refuses has committed nothing.
        let end = pipeline.source.end.as_ref();
        let ends = end.map(|end| reader.end(end, partitions).context("cannot resolve the end")).transpose()?;
        let commits = match &pipeline.group {
            Some(group) if !partitions.is_empty() => {
                let group = GroupOffsets::new(&pipeline.kafka, group)?;
                let commits = first_commits(pipeline, &group, reader, partitions)?;
                // Closing a client takes a tenth of a second.
                std::thread::spawn(move || drop(group));
                commits
            }
            _ => resolve_start(pipeline, reader, partitions)?,
        };
        let uncommitted: Vec<_> =
            partitions.iter().filter(|partition| !commits.contains_key(partition)).cloned().collect();
        if let Some(partition) = uncommitted.first().filter(|_| pipeline.source.start.is_none()) {
            bail!(
                "{partition} has no committed offset, and `auto.offset.reset` is `none`; set `start`, or use `spout offsets reset`"
            );
        }
        let mut starts = if ends.is_some() { reader.earliest_of_new(&uncommitted)? } else { Offsets::new() };
        starts.extend(commits.clone());
        Ok(Self { commits, starts, ends, watch_due: Some(Instant::now()) })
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
) -> anyhow::Result<Offsets> {
    let commits = group.committed(partitions)?;
    if !commits.is_empty() || pipeline.source.start.is_none() {
        return Ok(commits);
    }
    let starts = resolve_start(pipeline, reader, partitions)?;
    // Another member may have got there meanwhile, and the last writer would win.
    let commits = group.committed(partitions)?;
    if !commits.is_empty() {
        return Ok(commits);
    }
    Ok(if group.commit(&starts)? == OutsideCommit::Stored { starts } else { commits })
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
            move || lookup.committed(&partitions),
            |driver, found| {
                driver.span.watch_due = Some(Instant::now() + WATCH_INTERVAL);
                let others = found.into_iter().flatten().filter(|(partition, _)| driver.owned.id(partition).is_none());
                driver.span.commits.extend(others);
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
