//! The worker threads, and how many of them there are.
//!
//! A partition's jobs go to the same worker until the number of workers changes. The partition may then move to another
//! worker, which keeps its order because a partition has one job at a time.

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::anyhow;
use crossbeam_channel::Receiver;

use super::event::StageMessage;
use super::worker::{Task, Worker, WorkerConfig};
use super::{StageSetup, Work};
use crate::model::OnDemandThread;
use crate::swap::Broadcast;
use crate::tenant::Budget;
use crate::transform::Transformer;

/// The workers are doubled when they were busy for this part of a period.
const BUSY: f64 = 0.7;
const LOAD_PERIOD: Duration = Duration::from_millis(200);

/// How often an idle pipeline with several workers looks whether its tenant needs their memory.
const SHORTAGE_PERIOD: Duration = Duration::from_secs(1);

pub(super) struct WorkerPool {
    setup: Arc<StageSetup>,
    broadcast: Arc<Broadcast>,
    config: WorkerConfig,
    /// Each worker is started by its first job.
    workers: Vec<Option<OnDemandThread<Task>>>,
    max_workers: usize,
    period_began: Instant,
    /// The time that jobs have taken in this period.
    busy: Duration,
    /// How many of the tenant's instances had been refused memory when this period began.
    shortages: u64,
}

impl WorkerPool {
    pub(super) fn new(setup: Arc<StageSetup>, broadcast: Arc<Broadcast>, config: WorkerConfig, now: Instant) -> Self {
        let fixed = setup.pipeline.workers;
        Self {
            workers: (0..fixed.unwrap_or(1)).map(|_| None).collect(),
            max_workers: fixed.unwrap_or_else(|| std::thread::available_parallelism().map_or(1, usize::from)),
            shortages: budget(&setup).map_or(0, Budget::shortages),
            period_began: now,
            busy: Duration::ZERO,
            setup,
            broadcast,
            config,
        }
    }

    /// How many jobs keep every worker busy while the pipeline's thread takes in their answers.
    pub(super) fn capacity(&self) -> usize {
        2 * self.max_workers
    }

    pub(super) fn started(&self) -> usize {
        self.workers.iter().flatten().count()
    }

    pub(super) fn submit(&mut self, slot: usize, work: Work) {
        let index = slot % self.workers.len();
        let start = || Worker::start(self.setup.clone(), self.broadcast.clone(), self.config.clone());
        if self.workers[index].get_or_insert_with(start).send(Task::Job(work)).is_err() {
            self.setup.events.send(StageMessage::WorkerFailed(anyhow!("cannot start a thread for the plugin")));
        }
    }

    /// Runs every later job with `config`. Each worker takes one of `instances`, or makes its own if none is left.
    ///
    /// The old instances come back through the channel, which closes when every worker has swapped.
    pub(super) fn swap(
        &mut self,
        config: WorkerConfig,
        mut instances: Vec<Box<dyn Transformer>>,
    ) -> Receiver<Box<dyn Transformer>> {
        let (return_old, old_instances) = crossbeam_channel::unbounded();
        for worker in self.workers.iter().flatten() {
            let swap = Task::Swap { config: config.clone(), instance: instances.pop(), return_old: return_old.clone() };
            // A worker whose thread did not start is reported by its jobs.
            let _ = worker.send(swap);
        }
        self.config = config;
        old_instances
    }

    pub(super) fn note_work(&mut self, took: Duration) {
        self.busy += took;
    }

    /// Growing needs no deadline, as a busy worker's answers wake the pipeline's thread.
    pub(super) fn deadline(&self) -> Option<Instant> {
        let may_shrink = self.workers.len() > 1 && budget(&self.setup).is_some();
        may_shrink.then(|| self.period_began + SHORTAGE_PERIOD)
    }

    /// Adds workers while they are what limits the pipeline, and goes back to one when the tenant is short of memory.
    pub(super) fn resize(&mut self, now: Instant, partitions: usize) {
        let elapsed = now.saturating_duration_since(self.period_began);
        if elapsed < LOAD_PERIOD {
            return;
        }
        let count = self.workers.len();
        let budget = budget(&self.setup);
        let shortages = budget.map_or(0, Budget::shortages);
        let affords_more = budget.is_none_or(|budget| budget.has_spare_memory() && budget.has_spare_cpu(now));
        if shortages != self.shortages {
            // One instance may fit where several do not.
            self.workers.truncate(1);
        } else if affords_more && self.busy > elapsed.mul_f64(BUSY * count as f64) {
            let useful = self.max_workers.min(partitions);
            self.workers.resize_with((2 * count).min(useful).max(count), || None);
        }
        self.period_began = now;
        self.busy = Duration::ZERO;
        self.shortages = shortages;
    }
}

fn budget(setup: &StageSetup) -> Option<&Budget> {
    setup.tenant.as_ref().map(|tenant| &tenant.budget)
}
