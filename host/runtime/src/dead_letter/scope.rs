//! Holds a listing or a redrive to its tenant's letters and budget, and lets another thread end it.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

use anyhow::ensure;
use parking_lot::Mutex;

use super::DeadLetter;
use crate::config::Pipeline;
use crate::driver::client_descriptors;
use crate::invalid;
use crate::kafka::OffsetReader;
use crate::tenant::{Descriptors, Reservation, Tenant};

/// What is remembered of letters may take this part of a tenant's memory, and is reserved in steps of this size.
const MEMORY_PART: usize = 8;
const MEMORY_STEP: usize = 256 << 10;

/// A wait for the CPU budget looks this often whether it is still wanted.
const NAP: Duration = Duration::from_millis(100);

/// Whom one listing or redrive works for. The default is nobody's, with no limits.
#[derive(Default)]
pub struct Scope {
    pub(super) tenant: Option<Arc<Tenant>>,
    is_cancelled: AtomicBool,
    memory: Mutex<Memory>,
}

#[derive(Default)]
struct Memory {
    used: usize,
    reserved: usize,
    reservations: Vec<Reservation>,
}

impl Scope {
    /// A scope within the rules and the budget of `tenant`, if there is one.
    pub fn new(tenant: Option<Arc<Tenant>>) -> Self {
        Self { tenant, ..Self::default() }
    }

    /// Makes any reading of a topic fail soon.
    pub fn cancel(&self) {
        self.is_cancelled.store(true, Relaxed);
    }

    pub(super) fn check(&self) -> anyhow::Result<()> {
        ensure!(!self.is_cancelled.load(Relaxed), "it was told to stop");
        Ok(())
    }

    /// Whether `letter` is the pipeline's own.
    ///
    /// Anyone who may write the topic can put any letter there. So a tenant gets none whose record it could not have
    /// read itself, and a letter with no payload cannot make a redrive read another's topic.
    pub(super) fn owns(&self, pipeline: &str, letter: &DeadLetter) -> bool {
        letter.pipeline == pipeline
            && self.tenant.as_ref().is_none_or(|tenant| {
                letter.tenant.as_ref().is_none_or(|name| name == tenant.name())
                    && tenant.may_read(letter.record().topic)
            })
    }

    /// Checks the right to the dead-letter topic, and reserves descriptors for so many further Kafka clients.
    pub(super) fn admit(&self, pipeline: &Pipeline, clients: usize) -> anyhow::Result<Option<Descriptors>> {
        let topic = super::topic(pipeline)?;
        let Some(tenant) = &self.tenant else { return Ok(None) };
        if let Some(why) = tenant.forbids_writing(topic) {
            return Err(invalid!("{why}"));
        }
        let brokers = OffsetReader::new(&pipeline.kafka)?.brokers(Some(topic))?;
        tenant.reserve_for_kafka(client_descriptors(clients, brokers)).map(Some).map_err(anyhow::Error::msg)
    }

    /// Counts `bytes` against the tenant's memory until the scope is dropped, unless there is no room for them.
    pub(super) fn may_remember(&self, bytes: usize) -> bool {
        let Some(tenant) = &self.tenant else { return true };
        let mut memory = self.memory.lock();
        while memory.used + bytes > memory.reserved {
            let has_its_part = tenant.usage().memory_limit.is_some_and(|limit| memory.reserved >= limit / MEMORY_PART);
            let step = (!has_its_part).then(|| Reservation::new(Some(tenant), MEMORY_STEP, MEMORY_PART));
            let Some(Ok(step)) = step else { return false };
            memory.reserved += step.bytes();
            memory.reservations.push(step);
        }
        memory.used += bytes;
        true
    }

    pub(super) fn sleep(&self, time: Duration) -> anyhow::Result<()> {
        let end = Instant::now() + time;
        while let Some(left) = end.checked_duration_since(Instant::now()) {
            self.check()?;
            std::thread::sleep(left.min(NAP));
        }
        Ok(())
    }
}
