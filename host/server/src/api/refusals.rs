//! Logs the requests that were refused for their token, at a rate that a flood cannot fill the log with.

use std::fmt;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use spouthost::LogThrottle;

/// So many refusals in a row each get a line.
const BURST: u32 = 20;
/// After those, there is one line in this time, and one more that counts the rest.
const INTERVAL: Duration = Duration::from_secs(5);

/// The log of one kind of refusal.
pub(super) struct RefusalLog {
    /// Why the requests are refused, as the end of a sentence.
    kind: &'static str,
    counts: Mutex<Counts>,
}

struct Counts {
    throttle: LogThrottle,
    /// How many of the lines that were left out have been counted in the log.
    summed_up: u64,
}

impl RefusalLog {
    pub(super) fn new(kind: &'static str) -> Arc<Self> {
        let counts = Counts { throttle: LogThrottle::new(BURST, INTERVAL), summed_up: 0 };
        Arc::new(Self { kind, counts: Mutex::new(counts) })
    }

    pub(super) fn note(self: &Arc<Self>, line: fmt::Arguments<'_>) {
        let mut counts = self.counts.lock();
        if counts.throttle.admit(Instant::now()) {
            drop(counts);
            tracing::warn!("{line}");
        } else if counts.throttle.left_out() == counts.summed_up + 1 {
            tokio::spawn(self.clone().sum_up_later());
        }
    }

    async fn sum_up_later(self: Arc<Self>) {
        tokio::time::sleep(INTERVAL).await;
        let mut counts = self.counts.lock();
        let count = counts.throttle.left_out() - counts.summed_up;
        counts.summed_up += count;
        drop(counts);
        tracing::warn!("refused {count} more requests {} in the last {INTERVAL:?}", self.kind);
    }
}
