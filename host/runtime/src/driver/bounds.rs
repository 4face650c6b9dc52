//! Turns a pipeline's `start` and `end` into offsets, before its run begins. This blocks.

use std::time::Instant;

use anyhow::{Context, bail};
use spouthost_core::cluster::{Commit, GroupCommits};
use spouthost_core::member::RunBounds;

use super::messages::list;
use super::warning_log::WarningLog;
use crate::config::{OnDataLoss, Pipeline, Position};
use crate::kafka::{GroupOffsets, Lookup, OffsetReader, OutsideCommit};
use crate::model::drop_in_background;
use crate::{Offsets, TopicPartition};

/// A group that has no commits gets the start as its first.
pub(super) fn resolve(
    pipeline: &Pipeline,
    reader: &OffsetReader,
    lookup: &Lookup,
    partitions: &[TopicPartition],
) -> anyhow::Result<RunBounds> {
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
            drop_in_background(group);
            commits
        }
        _ => bare_commits(resolve_start(pipeline, reader, partitions)?),
    };
    let uncommitted: Vec<_> = partitions.iter().filter(|partition| !commits.contains_key(partition)).cloned().collect();
    if let Some(partition) = uncommitted.first().filter(|_| pipeline.source.start.is_none()) {
        bail!(
            "{partition} has no committed offset, and `auto.offset.reset` is `none`; set `start`, or use `spout \
             offsets reset`"
        );
    }
    let earliest = if ends.is_some() { reader.earliest_of_new(&uncommitted)? } else { Offsets::new() };
    let mut bounds = RunBounds::new(&commits, earliest, ends);
    let finished = bounds.finished();
    let topics = lookup.describe(finished.iter().map(|partition| &*partition.topic))?;
    bounds.check_finished(&commits, &topics, &lookup.logs(&finished)?);
    Ok(bounds)
}

fn first_commits(
    pipeline: &Pipeline,
    group: &GroupOffsets,
    reader: &OffsetReader,
    partitions: &[TopicPartition],
) -> anyhow::Result<GroupCommits> {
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
    let mut warnings = WarningLog::new();
    let mut whole = Vec::new();
    for (partition, &start) in starts {
        let (first, last) = (earliest[partition], start - 1);
        if last < first {
            whole.push(partition.clone());
        } else {
            let line = format_args!(
                "{partition} starts at offset {start} and leaves out offsets {first} to {last}: `start` applies, as \
                 the group has no commits. It is new, or they have expired, or they were deleted with their topic"
            );
            warnings.warn(line, Instant::now());
        }
    }
    warnings.flush();
    if !whole.is_empty() {
        tracing::info!("the group has no commits, and reads {} from the beginning", list(&whole));
    }
}

fn bare_commits(offsets: Offsets) -> GroupCommits {
    offsets.into_iter().map(|(partition, offset)| (partition, Commit::at(offset))).collect()
}

fn resolve_start(pipeline: &Pipeline, reader: &OffsetReader, partitions: &[TopicPartition]) -> anyhow::Result<Offsets> {
    let source = &pipeline.source;
    let Some(position) = source.start.as_ref().filter(|_| !partitions.is_empty()) else { return Ok(Offsets::new()) };
    let starts = reader.start(position, partitions, source.on_no_match).context("cannot resolve the start")?;
    // A wrong offset would be committed, and then beat the corrected `start`.
    if matches!(position, Position::Offsets(_)) && source.on_data_loss == OnDataLoss::Fail {
        let earliest = reader.earliest(partitions)?;
        let latest = reader.latest_since(partitions, &starts)?;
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
