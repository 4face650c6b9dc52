//! Counts what the instances of one stage use, and charges it to their tenant's budget.

use std::cell::Cell;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU64, AtomicUsize};
use std::time::{Duration, Instant};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::fault::Fault;
use crate::model::cpu_time;
use crate::tenant::{Budget, Priority, Tenant};

thread_local! {
    /// Inside [`Meter::time`], this thread's CPU time when it was last counted.
    static COUNTED_TO: Cell<Option<Duration>> = const { Cell::new(None) };
}

/// What a stage uses, in all its versions and instances.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct StageUsage {
    /// The CPU time so far, including the time to configure instances.
    pub cpu_seconds: f64,
    /// The bytes of memory that the stage's instances have.
    pub memory: usize,
    /// How many instances the stage has, spares included.
    pub instances: usize,
    /// Calls so far that ended in a trap, a limit or a malformed result.
    pub traps: u64,
}

pub(crate) struct Meter {
    tenant: Option<Arc<Tenant>>,
    priority: Priority,
    cpu_nanos: AtomicU64,
    memory: AtomicUsize,
    instances: AtomicUsize,
    traps: AtomicU64,
}

/// The memory of one instance, which counts until this is dropped.
pub(super) struct Lease {
    pub(super) meter: Arc<Meter>,
    bytes: usize,
}

impl Meter {
    pub(crate) fn new(tenant: Option<Arc<Tenant>>, priority: Priority) -> Arc<Self> {
        Arc::new(Self {
            tenant,
            priority,
            cpu_nanos: AtomicU64::new(0),
            memory: AtomicUsize::new(0),
            instances: AtomicUsize::new(0),
            traps: AtomicU64::new(0),
        })
    }

    pub(crate) fn usage(&self) -> StageUsage {
        StageUsage {
            cpu_seconds: Duration::from_nanos(self.cpu_nanos.load(Relaxed)).as_secs_f64(),
            memory: self.memory.load(Relaxed),
            instances: self.instances.load(Relaxed),
            traps: self.traps.load(Relaxed),
        }
    }

    /// Counts the CPU time of `work`, and sleeps if the tenant is over its budget.
    pub(crate) fn time<T>(&self, work: impl FnOnce() -> T) -> T {
        if COUNTED_TO.get().is_some() {
            return work();
        }
        COUNTED_TO.set(Some(cpu_time()));
        let result = work();
        self.catch_up(cpu_time());
        COUNTED_TO.set(None);
        result
    }

    /// Counts the work in progress, so that a long call is slowed as it runs. `now` is the thread's CPU time.
    pub(super) fn catch_up(&self, now: Duration) {
        let Some(counted_to) = COUNTED_TO.get() else { return };
        COUNTED_TO.set(Some(now));
        let used = now.saturating_sub(counted_to);
        self.cpu_nanos.fetch_add(used.as_nanos() as u64, Relaxed);
        if let Some(budget) = self.budget() {
            std::thread::sleep(budget.spend(used, self.priority, Instant::now()));
        }
    }

    pub(super) fn note_trap(&self) {
        self.traps.fetch_add(1, Relaxed);
    }

    pub(super) fn affords_spare(&self) -> bool {
        self.priority == Priority::Live && self.budget().is_none_or(Budget::has_spare_memory)
    }

    pub(super) fn tenant(&self) -> Option<&Arc<Tenant>> {
        self.tenant.as_ref()
    }

    fn budget(&self) -> Option<&Budget> {
        self.tenant.as_ref().map(|tenant| &tenant.budget)
    }
}

impl Lease {
    pub(super) fn new(meter: &Arc<Meter>) -> Self {
        meter.instances.fetch_add(1, Relaxed);
        Self { meter: Arc::clone(meter), bytes: 0 }
    }

    pub(super) fn bytes(&self) -> usize {
        self.bytes
    }

    pub(super) fn extend(&mut self, bytes: usize) -> Result<(), Fault> {
        if let Some(budget) = self.meter.budget() {
            budget.reserve(bytes, self.meter.priority).map_err(Fault::Budget)?;
        }
        self.meter.memory.fetch_add(bytes, Relaxed);
        self.bytes += bytes;
        Ok(())
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        self.meter.instances.fetch_sub(1, Relaxed);
        self.meter.memory.fetch_sub(self.bytes, Relaxed);
        if let Some(budget) = self.meter.budget() {
            budget.release(self.bytes);
        }
    }
}
