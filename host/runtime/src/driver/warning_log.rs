//! Warnings that can come by the thousand, at a rate that people can read.

use std::collections::BTreeMap;
use std::fmt;
use std::ops::Range;
use std::time::{Duration, Instant};

use spouthost_core::push_offset;

use crate::TopicPartition;
use crate::model::LogThrottle;

const LINES_A_SECOND: u32 = 50;
const RANGES_A_LINE: usize = 200;

/// What is left out is summed up after this time.
const TIME_TO_SUM_UP: Duration = Duration::from_secs(1);

/// How often the log repeats that the pipeline is stalled.
const STALL_REMINDER: Duration = Duration::from_secs(60);

pub(super) struct WarningLog {
    throttle: LogThrottle,
    /// How many of the lines that were left out have been summed up.
    summed_up: u64,
    sum_up_at: Option<Instant>,
    /// The records that were given up with no line of their own. A skipped record leaves no other trace.
    given_up: BTreeMap<TopicPartition, Vec<Range<i64>>>,
    /// Spaces the reminders, while the pipeline is stalled.
    stall: Option<LogThrottle>,
}

impl WarningLog {
    pub(super) fn new() -> Self {
        let throttle = LogThrottle::new(LINES_A_SECOND, Duration::from_secs(1) / LINES_A_SECOND);
        Self { throttle, summed_up: 0, sum_up_at: None, given_up: BTreeMap::new(), stall: None }
    }

    /// Returns whether the line was logged as a warning. Past the rate, it is logged at the debug level.
    pub(super) fn warn(&mut self, line: fmt::Arguments<'_>, now: Instant) -> bool {
        let is_admitted = self.throttle.admit(now);
        if is_admitted {
            tracing::warn!("{line}");
        } else {
            tracing::debug!("{line}");
            self.sum_up_at.get_or_insert(now + TIME_TO_SUM_UP);
        }
        is_admitted
    }

    /// Notes a record that was given up, and whose own line was left out.
    pub(super) fn note_given_up(&mut self, partition: &TopicPartition, offset: i64) {
        push_offset(self.given_up.entry(partition.clone()).or_default(), offset);
    }

    /// Logs a stall for as long as it lasts, and then its end.
    pub(super) fn note_stall(&mut self, why: Option<String>, now: Instant) {
        if let Some(why) = why {
            if self.stall.get_or_insert_with(|| LogThrottle::new(1, STALL_REMINDER)).admit(now) {
                tracing::warn!("stalled: {why}");
            }
        } else if self.stall.take().is_some() {
            tracing::info!("no longer stalled");
        }
    }

    pub(super) fn deadline(&self) -> Option<Instant> {
        self.sum_up_at
    }

    pub(super) fn flush_if_due(&mut self, now: Instant) {
        if self.sum_up_at.is_some_and(|time| time <= now) {
            self.flush();
        }
    }

    /// Sums up what was left out.
    pub(super) fn flush(&mut self) {
        self.sum_up_at = None;
        let left_out = self.throttle.left_out() - self.summed_up;
        self.summed_up += left_out;
        if left_out > 0 {
            tracing::warn!("{left_out} more warnings like these are logged only at the debug level");
        }
        for (partition, offsets) in std::mem::take(&mut self.given_up) {
            for offsets in offset_lines(&offsets) {
                tracing::warn!("also gave up {partition} offsets {offsets}");
            }
        }
    }
}

/// Lists offsets, a line's worth at a time: `3, 7 to 9`.
pub(super) fn offset_lines(offsets: &[Range<i64>]) -> impl Iterator<Item = String> {
    let one = |range: &Range<i64>| match (range.start, range.end - 1) {
        (first, last) if first == last => first.to_string(),
        (first, last) => format!("{first} to {last}"),
    };
    offsets.chunks(RANGES_A_LINE).map(move |ranges| ranges.iter().map(one).collect::<Vec<_>>().join(", "))
}
