//! The threads that run the plugins, one instance of each stage in each. A partition stays with one of them.

mod worker;

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::anyhow;
use crossbeam_channel::{Receiver, Sender};
use spouthost_core::Job;

use self::worker::{Task, Worker};
use super::swapping::Probation;
use super::{Batch, Control, Message};
use crate::batch::{Record, Records};
use crate::config::Pipeline;
use crate::swap::{Feed, Lineup};
use crate::tenant::Tenant;
use crate::transform::Transformer;

/// Workers that were busy for this part of the time are doubled.
const BUSY: f64 = 0.7;
const LOAD_PERIOD: Duration = Duration::from_millis(200);

/// Turns a dead letter back into a batch of its one source record, or into `None` to pass it over.
pub(crate) type Restore = Arc<dyn Fn(Record<'_>) -> anyhow::Result<Option<Records>> + Send + Sync>;

pub(super) struct Workers {
    shared: Arc<Shared>,
    duty: Duty,
    /// Started as they are first needed.
    threads: Vec<Option<Sender<Task>>>,
    most: usize,
    period_began: Instant,
    busy: Duration,
    /// The tenant's count of instances that were refused memory, when it was last looked at.
    shortages: u64,
}

/// What the workers run.
#[derive(Clone)]
pub(super) struct Duty {
    pub(super) lineup: Lineup,
    pub(super) probation: Option<Arc<Probation>>,
}

struct Shared {
    pipeline: Arc<Pipeline>,
    tenant: Option<Arc<Tenant>>,
    restore: Option<Restore>,
    control: Control,
    feed: Feed,
}

impl Workers {
    pub(super) fn new(
        pipeline: Arc<Pipeline>,
        tenant: Option<Arc<Tenant>>,
        lineup: Lineup,
        restore: Option<Restore>,
        control: Control,
    ) -> Self {
        let most = pipeline.workers.unwrap_or_else(|| std::thread::available_parallelism().map_or(1, usize::from));
        let threads = vec![None; pipeline.workers.unwrap_or(1)];
        let shortages = tenant.as_ref().map_or(0, |tenant| tenant.budget.shortages());
        let shared = Arc::new(Shared { pipeline, tenant, restore, control, feed: Feed::default() });
        let duty = Duty { lineup, probation: None };
        Self { shared, duty, threads, most, period_began: Instant::now(), busy: Duration::ZERO, shortages }
    }

    /// How many jobs keep every worker busy while the driver takes in their answers.
    pub(super) fn capacity(&self) -> usize {
        2 * self.most
    }

    pub(super) fn started(&self) -> usize {
        self.threads.iter().flatten().count()
    }

    pub(super) fn lineup(&self) -> &Lineup {
        &self.duty.lineup
    }

    pub(super) fn feed(&self) -> &Feed {
        &self.shared.feed
    }

    pub(super) fn is_redrive(&self) -> bool {
        self.shared.restore.is_some()
    }

    pub(super) fn submit(&mut self, slot: usize, job: Job<Batch>) {
        let index = slot % self.threads.len();
        let thread = self.threads[index].get_or_insert_with(|| Worker::start(self.shared.clone(), self.duty.clone()));
        if thread.send(Task::Job(job)).is_err() {
            self.shared
                .control
                .send(Message::Transformed(Err(anyhow!("cannot start a thread for the plugin")), Duration::ZERO));
        }
    }

    /// Gives every later job to `duty`, with the instances that are `ready` as far as they go.
    ///
    /// The old instances come back, to be dropped where no record waits. The channel closes when all have changed over.
    pub(super) fn take_up(
        &mut self,
        duty: Duty,
        mut ready: Vec<Box<dyn Transformer>>,
    ) -> Receiver<Box<dyn Transformer>> {
        let (retire, retired) = crossbeam_channel::unbounded();
        for thread in self.threads.iter().flatten() {
            // A thread that never started is reported by its jobs.
            let _ = thread.send(Task::TakeUp { duty: duty.clone(), instance: ready.pop(), retire: retire.clone() });
        }
        self.duty = duty;
        retired
    }

    pub(super) fn note_work(&mut self, took: Duration) {
        self.busy += took;
    }

    /// Adds workers while they are what limits the pipeline. A partition has one job at a time, so it can move.
    pub(super) fn grow(&mut self, now: Instant, partitions: usize) {
        let (elapsed, count) = (now.saturating_duration_since(self.period_began), self.threads.len());
        if elapsed < LOAD_PERIOD {
            return;
        }
        let budget = self.shared.tenant.as_ref().map(|tenant| &tenant.budget);
        let shortages = budget.map_or(0, |budget| budget.shortages());
        let affords_more = budget.is_none_or(|budget| budget.has_spare_memory() && budget.has_spare_cpu(now));
        if std::mem::replace(&mut self.shortages, shortages) != shortages {
            // One instance may fit where several do not.
            self.threads.truncate(1);
        } else if affords_more && self.busy > elapsed.mul_f64(BUSY * count as f64) {
            self.threads.resize((2 * count).min(self.most).min(partitions).max(count), None);
        }
        (self.period_began, self.busy) = (now, Duration::ZERO);
    }
}
