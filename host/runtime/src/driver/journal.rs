//! The log of what goes wrong with records, at a rate that people can read.

use std::collections::BTreeMap;
use std::fmt;
use std::ops::Range;
use std::time::{Duration, Instant};

use spouthost_core::Notice;

use super::owned::Owned;
use crate::TopicPartition;

const LINES_A_SECOND: u32 = 50;

const RANGES_A_LINE: usize = 200;

pub(super) struct Journal {
    second_began: Instant,
    lines: u32,
    /// The records that were given up past the limit on lines, by partition. A skipped record leaves no other trace.
    given_up: BTreeMap<String, Vec<Range<i64>>>,
}

impl Journal {
    pub(super) fn new() -> Self {
        Self { second_began: Instant::now(), lines: 0, given_up: BTreeMap::new() }
    }

    pub(super) fn write(&mut self, notice: &Notice, owned: &Owned) {
        match notice {
            Notice::Retrying { partition, offset, attempts, wait, rewinding, cause } => {
                let (verb, place) =
                    (if *rewinding { "rewinding to" } else { "retrying" }, owned.place(*partition, *offset));
                let (stage, message) = (&cause.stage, &cause.message);
                self.warn(format_args!("{verb} {place} in {wait:?} (failed attempts: {attempts}): {stage}: {message}"));
            }
            Notice::GaveUp { partition, offset, attempts, cause } => {
                let (place, stage, message) = (owned.place(*partition, *offset), &cause.stage, &cause.message);
                self.warn(format_args!("gave up {place} (failed attempts: {attempts}): {stage}: {message}"));
                if self.lines > LINES_A_SECOND {
                    let ranges = self.given_up.entry(owned.describe(*partition)).or_default();
                    match ranges.last_mut() {
                        Some(last) if last.end == *offset => last.end += 1,
                        _ => ranges.push(*offset..offset + 1),
                    }
                }
            }
            Notice::Abandoned { partition, offsets } => {
                let name = owned.describe(*partition);
                for offsets in spell(offsets) {
                    tracing::error!("abandoned {name} offsets {offsets}: they are committed, and may not have arrived");
                }
            }
            Notice::Unavailable { sink, reason } => {
                self.warn(format_args!("{sink} is unavailable, and is waited for: {reason}"))
            }
            Notice::Available { sink } => tracing::info!("{sink} is available again"),
            Notice::Stopped { .. } => {}
        }
    }

    pub(super) fn warn(&mut self, line: fmt::Arguments<'_>) {
        self.lines = self.lines.saturating_add(1);
        if self.lines <= LINES_A_SECOND {
            tracing::warn!("{line}");
        } else {
            tracing::debug!("{line}");
        }
    }

    pub(super) fn catch_up(&mut self, now: Instant) {
        if now >= self.second_began + Duration::from_secs(1) {
            self.flush();
            self.second_began = now;
        }
    }

    pub(super) fn flush(&mut self) {
        if let left_out @ 1.. = std::mem::take(&mut self.lines).saturating_sub(LINES_A_SECOND) {
            tracing::warn!("{left_out} more warnings like these are logged only at the debug level");
        }
        for (name, offsets) in std::mem::take(&mut self.given_up) {
            spell(&offsets).for_each(|offsets| tracing::warn!("also gave up {name} offsets {offsets}"));
        }
    }
}

/// Lists offsets, a line's worth at a time: `3, 7 to 9`.
fn spell(offsets: &[Range<i64>]) -> impl Iterator<Item = String> {
    let one = |range: &Range<i64>| match (range.start, range.end - 1) {
        (first, last) if first == last => first.to_string(),
        (first, last) => format!("{first} to {last}"),
    };
    offsets.chunks(RANGES_A_LINE).map(move |ranges| ranges.iter().map(one).collect::<Vec<_>>().join(", "))
}

/// Names partitions topic by topic: `topic a partitions 0, 1; topic b partition 2`.
pub(super) fn list(partitions: &[TopicPartition]) -> String {
    let mut partitions = partitions.to_vec();
    partitions.sort();
    let topics = partitions.chunk_by(|a, b| a.topic == b.topic).map(|topic| {
        let numbers: Vec<_> = topic.iter().map(|partition| partition.partition.to_string()).collect();
        format!("topic {} partition{} {}", topic[0].topic, if topic.len() == 1 { "" } else { "s" }, numbers.join(", "))
    });
    topics.collect::<Vec<_>>().join("; ")
}
