//! A sink's limit on requests a second.

use std::time::{Duration, Instant};

use crate::settings::later;

/// Requests that are this late are made up for, as no caller wakes exactly on time.
const SLACK: Duration = Duration::from_millis(10);

pub(crate) struct Pace {
    interval: Duration,
    next: Option<Instant>,
}

impl Pace {
    pub(crate) fn new(per_second: f64) -> Self {
        Self { interval: Duration::try_from_secs_f64(per_second.recip()).unwrap_or(Duration::MAX), next: None }
    }

    pub(super) fn not_before(&self) -> Option<Instant> {
        self.next
    }

    pub(super) fn note_request(&mut self, now: Instant) {
        let due = self.next.filter(|&next| now.saturating_duration_since(next) <= SLACK);
        self.next = Some(later(due.unwrap_or(now), self.interval));
    }
}
