//! How large batches or requests may be. Good records can exceed a broker's limit together, again and again.

use std::time::{Duration, Instant};

/// The limit may have been raised, so the full size is tried again after this long.
const WAIT: Duration = Duration::from_secs(30);

pub(super) struct BatchSize {
    configured: usize,
    /// A smaller size, and until when it holds.
    reduced: Option<(usize, Instant)>,
}

impl BatchSize {
    pub(super) fn new(configured: usize) -> Self {
        Self { configured, reduced: None }
    }

    pub(super) fn at(&self, now: Instant) -> usize {
        self.reduced.filter(|(_, until)| now < *until).map_or(self.configured, |(bytes, _)| bytes)
    }

    /// Several records were too large together at `bytes`.
    pub(super) fn refused(&mut self, bytes: usize, now: Instant) {
        self.reduced = Some((self.at(now).min(bytes / 2), now + WAIT));
    }
}
