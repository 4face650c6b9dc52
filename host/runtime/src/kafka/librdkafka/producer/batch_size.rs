//! How large a producer's batches may be. Good records can exceed a topic's limit together, again and again.

use std::time::{Duration, Instant};

/// librdkafka's default.
const DEFAULT_BYTES: usize = 1_000_000;

/// The limit may have been raised, so the full size is tried again after this long, and then ever more rarely.
const FIRST_WAIT: Duration = Duration::from_secs(15);

pub(super) struct BatchSize {
    configured: usize,
    in_use: usize,
    /// A smaller size, and until when it holds.
    reduced: Option<(usize, Instant)>,
    wait: Duration,
}

impl BatchSize {
    pub(super) fn new(configured: Option<usize>) -> Self {
        let configured = configured.unwrap_or(DEFAULT_BYTES);
        Self { configured, in_use: configured, reduced: None, wait: FIRST_WAIT }
    }

    /// A batch of several records was too large at `bytes`. Returns whether the next client's will be smaller.
    ///
    /// A record that is larger than the size travels alone, so halving also singles out one that is too large itself.
    pub(super) fn refused(&mut self, bytes: usize, now: Instant) -> bool {
        let half = (bytes.min(self.in_use) / 2).max(1);
        let size = self.reduced.map_or(half, |(reduced, _)| reduced.min(half));
        self.reduced = Some((size, now + self.wait));
        size < self.in_use
    }

    pub(super) fn should_change(&self, now: impl FnOnce() -> Instant) -> bool {
        self.reduced.is_some_and(|(bytes, until)| bytes != self.in_use || until <= now())
    }

    /// The size for a new client.
    pub(super) fn adopt(&mut self, now: Instant) -> usize {
        if self.reduced.take_if(|(_, until)| *until <= now).is_some() {
            self.wait = self.wait.saturating_mul(4).min(Duration::from_secs(24 * 3600));
        }
        self.in_use = self.reduced.map_or(self.configured, |(bytes, _)| bytes);
        self.in_use
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_refusal_halves_batches_for_a_while_and_then_for_longer() {
        let (mut size, start) = (BatchSize::new(None), Instant::now());
        assert!(size.refused(8000, start) && size.refused(9000, start));
        assert!(size.should_change(|| start));
        assert_eq!((size.adopt(start), size.should_change(|| start)), (4000, false));

        let later = start + FIRST_WAIT;
        assert!(size.should_change(|| later));
        assert_eq!(size.adopt(later), DEFAULT_BYTES);
        size.refused(8000, later);
        assert_eq!((size.adopt(later), size.should_change(|| later + FIRST_WAIT)), (4000, false));
    }
}
