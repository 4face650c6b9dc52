//! A tenant's CPU time and memory, counted as they are used.
//!
//! Plugins come first in memory, and buffers get what they leave: buffers drain by themselves, and plugins do not.

use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::{Tenant, Usage};
use crate::model::RateLimit;

/// A tenant that was idle may run this far ahead of its CPU budget.
const BURST: Duration = Duration::from_millis(500);

/// A pipeline may always buffer this much, so that a stuck one cannot stop its tenant's others.
const LEAST_BUFFER: usize = 256 << 10;

pub(crate) struct Budget(Mutex<BudgetState>);

/// Whether records wait for a piece of work.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Priority {
    Live,
    /// No record waits for the work, so it must leave room for live work.
    Background,
}

/// One pipeline's records and tuples in flight, which count until this is dropped.
pub(crate) struct Buffers {
    tenant: Arc<Tenant>,
    bytes: usize,
}

struct BudgetState {
    usage: Usage,
    cpu: RateLimit,
    /// How often a live instance was refused memory.
    shortages: u64,
}

impl Budget {
    pub(super) fn new() -> Self {
        Self(Mutex::new(BudgetState { usage: Usage::default(), cpu: RateLimit::new(BURST), shortages: 0 }))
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
}

impl Buffers {
    pub(crate) fn new(tenant: Arc<Tenant>) -> Self {
        Self { tenant, bytes: 0 }
    }

    /// Notes how much the pipeline has in flight, and returns how much it may have.
    pub(crate) fn update(&mut self, bytes: usize) -> usize {
        let usage = &mut self.tenant.budget.0.lock().usage;
        let others = usage.buffered - std::mem::replace(&mut self.bytes, bytes);
        usage.buffered = others + bytes;
        usage.memory_limit.unwrap_or(usize::MAX).saturating_sub(usage.plugin_memory + others).max(LEAST_BUFFER)
    }
}

impl Drop for Buffers {
    fn drop(&mut self) {
        self.update(0);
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
    fn buffers_get_what_plugins_and_other_pipelines_leave() {
        let tenant = tenant();
        let mut one = Buffers::new(tenant.clone());
        let mut other = Buffers::new(tenant.clone());
        tenant.budget.reserve(3 * MIB, Priority::Live).unwrap();
        assert_eq!((one.update(4 * MIB), other.update(0)), (5 * MIB, MIB));
        assert!(tenant.budget.reserve(4 * MIB, Priority::Background).is_err());
        tenant.budget.reserve(5 * MIB, Priority::Live).unwrap();
        assert!(tenant.budget.reserve(1, Priority::Live).is_err());
        assert_eq!(other.update(0), LEAST_BUFFER);
        drop(one);
        tenant.budget.release(8 * MIB);
        assert_eq!(other.update(0), 8 * MIB);
    }
}
