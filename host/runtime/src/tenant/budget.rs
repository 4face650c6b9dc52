//! A tenant's CPU time and memory, counted as they are used.
//!
//! Plugins come first in memory, and buffers get what they leave: buffers drain by themselves, and plugins do not.

use std::cell::Cell;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::{Tenant, Usage};
use crate::model::{RateLimit, cpu_time};

/// A tenant that was idle may run this far ahead of its CPU budget.
const BURST: Duration = Duration::from_millis(500);

thread_local! {
    /// How much of this thread's CPU time has been counted against any budget.
    static SPENT: Cell<Duration> = const { Cell::new(Duration::ZERO) };
}

pub(crate) struct Budget(Mutex<BudgetState>);

/// Whether records wait for a piece of work.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Priority {
    Live,
    /// No record waits for the work, so it must leave room for live work.
    Background,
}

/// Counts the CPU time of a thread that works for one tenant, besides what its plugins count by themselves.
pub(crate) struct ThreadCpu {
    tenant: Arc<Tenant>,
    /// The thread's CPU time that is not to be counted, as it came before this did.
    earlier: Duration,
}

/// Memory for a cache, which counts like a plugin's until this is dropped.
pub(crate) struct Reservation {
    tenant: Option<Arc<Tenant>>,
    bytes: usize,
}

/// What a pipeline's buffers stand for in the budget.
#[derive(Clone, Copy, Default)]
pub(super) struct Claim {
    /// The bytes that it has.
    pub(super) used: usize,
    /// The bytes that it has or has been promised, and that no other pipeline can have.
    pub(super) reserved: usize,
    /// Whether it wants more than the least that every pipeline may have.
    pub(super) is_busy: bool,
}

struct BudgetState {
    usage: Usage,
    cpu: RateLimit,
    /// How often a live instance was refused memory.
    shortages: u64,
    /// The sum of the pipelines' reserved bytes, and how many of them are busy.
    reserved: usize,
    busy: usize,
}

impl Budget {
    pub(super) fn new() -> Self {
        Self(Mutex::new(BudgetState {
            usage: Usage::default(),
            cpu: RateLimit::new(BURST),
            shortages: 0,
            reserved: 0,
            busy: 0,
        }))
    }

    pub(super) fn set_limits(&self, cpu: Option<f64>, memory: Option<usize>) {
        let mut state = self.0.lock();
        if state.usage.cpu_limit != cpu {
            state.cpu = RateLimit::new(BURST);
        }
        state.usage.cpu_limit = cpu;
        state.usage.memory_limit = memory;
    }

    pub(super) fn usage(&self) -> Usage {
        self.0.lock().usage
    }

    /// Counts CPU time that was used, and returns how long the thread must sleep to pay for it.
    pub(crate) fn spend(&self, cpu: Duration, priority: Priority, now: Instant) -> Duration {
        SPENT.set(SPENT.get() + cpu);
        let mut state = self.0.lock();
        state.usage.cpu_seconds += cpu.as_secs_f64();
        let Some(cores) = state.usage.cpu_limit else { return Duration::ZERO };
        state.cpu.charge(cpu.div_f64(cores), now);
        let credit = if priority == Priority::Live { BURST } else { BURST / 2 };
        let wait = state.cpu.debt(now).saturating_sub(credit);
        state.usage.throttled_seconds += wait.as_secs_f64();
        wait
    }

    /// Whether the tenant can take on more work without making live work wait for the CPU budget.
    pub(crate) fn has_spare_cpu(&self, now: Instant) -> bool {
        self.0.lock().cpu.allows(BURST / 2, now)
    }

    /// Counts memory for a plugin, or returns the limit that it would pass.
    pub(crate) fn reserve(&self, bytes: usize, priority: Priority) -> Result<(), usize> {
        let mut state = self.0.lock();
        let wanted = state.usage.plugin_memory.saturating_add(bytes);
        match (state.usage.memory_limit, priority) {
            (Some(limit), Priority::Background) if wanted > limit / 4 * 3 => Err(limit),
            (Some(limit), Priority::Live) if wanted > limit => {
                state.shortages += 1;
                Err(limit)
            }
            _ => {
                state.usage.plugin_memory = wanted;
                Ok(())
            }
        }
    }

    pub(crate) fn release(&self, bytes: usize) {
        self.0.lock().usage.plugin_memory -= bytes;
    }

    /// Whether there is room for instances that only make things faster.
    pub(crate) fn has_spare_memory(&self) -> bool {
        let usage = self.usage();
        usage.memory_limit.is_none_or(|limit| usage.plugin_memory <= limit / 4)
    }

    pub(crate) fn shortages(&self) -> u64 {
        self.0.lock().shortages
    }

    /// Replaces a pipeline's claim by what `renew` makes of the bytes that it could have now, and returns the new one.
    ///
    /// That is what plugins and the other pipelines leave, and at most an equal share among those that are busy.
    pub(super) fn renew_claim(&self, old: Claim, renew: impl FnOnce(usize) -> Claim) -> Claim {
        let mut state = self.0.lock();
        let (reserved, busy) = (state.reserved - old.reserved, state.busy - usize::from(old.is_busy));
        let left = state.usage.memory_limit.unwrap_or(usize::MAX).saturating_sub(state.usage.plugin_memory);
        // A quarter is not promised, as a broker sends a whole batch however little is asked for.
        let for_buffers = left / 4 * 3;
        let new = renew(for_buffers.saturating_sub(reserved).min(for_buffers / (busy + 1)));
        (state.reserved, state.busy) = (reserved + new.reserved, busy + usize::from(new.is_busy));
        state.usage.buffered = state.usage.buffered - old.used + new.used;
        new
    }
}

impl Reservation {
    /// `most` bytes, or one `part` of the tenant's memory if that is less.
    pub(crate) fn new(tenant: Option<&Arc<Tenant>>, most: usize, part: usize) -> Result<Self, String> {
        let bytes = tenant.and_then(|tenant| tenant.usage().memory_limit).map_or(most, |limit| most.min(limit / part));
        if let Some(tenant) = tenant
            && tenant.budget.reserve(bytes, Priority::Live).is_err()
        {
            return Err(format!(
                "tenant {} has no memory left for a cache: raise `memory` in the host file",
                tenant.name
            ));
        }
        Ok(Self { tenant: tenant.cloned(), bytes })
    }

    pub(crate) fn bytes(&self) -> usize {
        self.bytes
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        self.tenant.iter().for_each(|tenant| tenant.budget.release(self.bytes));
    }
}

impl ThreadCpu {
    /// Counts this thread's time from now on.
    pub(crate) fn start(tenant: Arc<Tenant>) -> Self {
        Self { tenant, earlier: cpu_time().saturating_sub(SPENT.get()) }
    }

    /// Counts the time so far, and returns how long further work must wait to pay for it.
    pub(crate) fn pay(&self) -> Duration {
        let unpaid = cpu_time().saturating_sub(self.earlier + SPENT.get());
        self.tenant.budget.spend(unpaid, Priority::Live, Instant::now())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::tenant::Rules;

    const MIB: usize = 1 << 20;

    fn tenant() -> Arc<Tenant> {
        Tenant::new("acme", &Rules { cpu: Some(0.25), memory: Some(8 * MIB), ..Rules::default() }).unwrap()
    }

    #[test]
    fn cpu_time_past_the_burst_is_slept_off_and_idle_time_is_not_saved_up() {
        let tenant = tenant();
        let now = Instant::now();
        for now in [now, now + Duration::from_secs(3600)] {
            assert!(tenant.budget.has_spare_cpu(now));
            assert_eq!(tenant.budget.spend(BURST / 4, Priority::Live, now), Duration::ZERO);
            assert_eq!(tenant.budget.spend(Duration::ZERO, Priority::Background, now), BURST / 2);
            assert_eq!(tenant.budget.spend(Duration::from_secs(1), Priority::Live, now), Duration::from_secs(4));
            assert!(!tenant.budget.has_spare_cpu(now));
        }
    }

    #[test]
    fn background_instances_leave_a_quarter_for_live_ones() {
        let tenant = tenant();
        tenant.budget.reserve(3 * MIB, Priority::Live).unwrap();
        assert!(tenant.budget.reserve(4 * MIB, Priority::Background).is_err());
        tenant.budget.reserve(5 * MIB, Priority::Live).unwrap();
        assert!(tenant.budget.reserve(1, Priority::Live).is_err());
    }
}
