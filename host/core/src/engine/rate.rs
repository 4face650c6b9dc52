//! The rate limit, shared among partitions by their backlog.

use std::time::{Duration, Instant};

use super::Core;
use crate::partition::Partition;
use crate::{Records, Tuples};

const TICK: Duration = Duration::from_millis(10);

/// Credit that is not used within this time is lost, so a stall is not followed by a burst.
const BURST: Duration = Duration::from_millis(250);

/// The part of the rate that is shared equally, so that a small backlog is not starved by a large one.
const EQUAL_PART: f64 = 0.1;

impl<R: Records, T: Tuples> Core<R, T> {
    pub(super) fn share_rate(&mut self) {
        let elapsed = self.now.saturating_duration_since(self.rate_shared_at).min(BURST);
        // Credit comes in ticks, so that jobs are not cut to a record or two by a caller that reconciles often.
        let Some(rate) = self.settings.rate.filter(|_| elapsed >= TICK && self.partitions.load().queued > 0) else {
            return;
        };
        self.rate_shared_at = self.now;
        self.partitions.wake_all();
        let waiting = || self.partitions.awake().map(|(_, it)| it).filter(|it| waits_for_credit(it));
        let count = waiting().count() as f64;
        let total = waiting().map(backlog).sum::<f64>();
        for (_, partition) in self.partitions.awake_mut().filter(|(_, it)| waits_for_credit(it)) {
            let share = rate * (EQUAL_PART / count + (1.0 - EQUAL_PART) * backlog(partition) / total);
            let most = 1.0 + share * BURST.as_secs_f64();
            partition.credit = most.min(partition.credit + share * elapsed.as_secs_f64());
        }
    }

    pub(super) fn next_rate_tick(&self) -> Option<Instant> {
        self.settings.rate?;
        (self.partitions.load().queued > 0).then(|| self.rate_shared_at + TICK)
    }
}

fn waits_for_credit<R: Records, T: Tuples>(partition: &Partition<R, T>) -> bool {
    partition.front().is_some() && partition.backoff_until.is_none()
}

fn backlog<R: Records, T: Tuples>(partition: &Partition<R, T>) -> f64 {
    let end = partition.log_end.min(partition.limit()).max(partition.position);
    (end - partition.next_to_transform()).max(1) as f64
}
