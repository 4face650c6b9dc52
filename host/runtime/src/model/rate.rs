//! Limits on how fast something may happen. They read no clock: the time is an argument.

use std::time::{Duration, Instant};

/// Lets work run ahead of its rate by a burst at most. Time spent idle earns no more than that burst.
///
/// The cost of a piece of work is the time that the rate allows for it: at 20 lines a second, a line costs 50 ms.
#[derive(Clone, Debug)]
pub(crate) struct RateLimit {
    burst: Duration,
    /// When the work done so far will have been paid for.
    paid_until: Option<Instant>,
}

impl RateLimit {
    pub(crate) fn new(burst: Duration) -> Self {
        Self { burst, paid_until: None }
    }

    /// How far the work done so far is ahead of the rate.
    pub(crate) fn debt(&self, now: Instant) -> Duration {
        self.paid_until.map_or(Duration::ZERO, |paid_until| paid_until.saturating_duration_since(now))
    }

    /// Whether work of this cost fits in the burst.
    pub(crate) fn allows(&self, cost: Duration, now: Instant) -> bool {
        self.debt(now) + cost <= self.burst
    }

    /// Counts work, whether or not it fits.
    pub(crate) fn charge(&mut self, cost: Duration, now: Instant) {
        self.paid_until = Some(now + self.debt(now) + cost);
    }
}

/// Keeps one kind of log line to a rate that people can read, and counts the lines that it leaves out.
#[derive(Clone, Debug)]
pub struct LogThrottle {
    limit: RateLimit,
    interval: Duration,
    left_out: u64,
}

impl LogThrottle {
    /// Admits `burst` lines at once, and then one in each `interval`.
    pub fn new(burst: u32, interval: Duration) -> Self {
        Self { limit: RateLimit::new(interval * burst), interval, left_out: 0 }
    }

    /// Whether a line may be logged. The line is counted either way.
    pub fn admit(&mut self, now: Instant) -> bool {
        let is_allowed = self.limit.allows(self.interval, now);
        if is_allowed {
            self.limit.charge(self.interval, now);
        } else {
            self.left_out += 1;
        }
        is_allowed
    }

    /// How many lines have been left out in all.
    pub fn left_out(&self) -> u64 {
        self.left_out
    }

    /// Whether it would admit a whole burst, as a new throttle does.
    pub(crate) fn is_idle(&self, now: Instant) -> bool {
        self.limit.debt(now).is_zero()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SECOND: Duration = Duration::from_secs(1);

    #[test]
    fn a_throttle_admits_a_burst_and_then_its_rate_however_long_it_was_idle() {
        let mut throttle = LogThrottle::new(3, SECOND);
        let start = Instant::now();
        let mut admitted_at = |seconds| (0..10).filter(|_| throttle.admit(start + SECOND * seconds)).count();
        assert_eq!([0, 0, 1, 3, 3600].map(&mut admitted_at), [3, 0, 1, 2, 3]);
        assert_eq!(throttle.left_out(), 41);
        assert!(!throttle.is_idle(start + SECOND * 3602));
        assert!(throttle.is_idle(start + SECOND * 3603));
    }

    #[test]
    fn work_past_the_burst_is_paid_off_in_time() {
        let mut limit = RateLimit::new(SECOND);
        let start = Instant::now();
        limit.charge(SECOND * 5, start);
        assert_eq!(limit.debt(start + SECOND), SECOND * 4);
        assert!(!limit.allows(SECOND, start + SECOND * 4));
        assert!(limit.allows(SECOND, start + SECOND * 5));
    }
}
