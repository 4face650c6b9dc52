//! How long a partition's latest failing record has been failing.
//!
//! Retries are served from memory. But the log may lose a record that keeps failing, to compaction or to retention,
//! and then that record must stop holding the commit. So a stuck record is fetched again from time to time.

use std::time::{Duration, Instant};

/// The failures of one record, with no other record's between them.
#[derive(Clone, Copy)]
pub(crate) struct Streak {
    pub(crate) offset: i64,
    /// Whether the record's back-offs are so long, or so many, that its partition should leave room to others.
    pub(crate) is_stuck: bool,
    /// When the record first failed, or was last fetched again.
    since: Instant,
}

impl Streak {
    pub(crate) fn new(offset: i64, now: Instant) -> Self {
        Self { offset, is_stuck: false, since: now }
    }

    /// Notes a failure that is followed by `wait`. Returns whether it is time to fetch the record again.
    pub(crate) fn note_failure(&mut self, now: Instant, wait: Duration, stuck_after: Duration) -> bool {
        let is_due = now.saturating_duration_since(self.since) >= stuck_after;
        if is_due {
            self.since = now;
        }
        self.is_stuck |= is_due || wait >= stuck_after;
        is_due
    }
}
