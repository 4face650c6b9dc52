//! The threads that run the plugin, one instance each. A partition stays with one of them.

use std::collections::HashMap;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use anyhow::{Context, anyhow, ensure};
use crossbeam_channel::Sender;
use spouthost_core::{Cause, Job, Refusal, Transformed};

use super::{Batch, Control, Message};
use crate::TopicPartition;
use crate::batch::{Builder, Record, Records};
use crate::config::Pipeline;
use crate::produce::lock;
use crate::sink::Routed;
use crate::transform::{self, Stage, TransformError, Transformer};

/// Workers that were busy for this part of the time are doubled.
const BUSY: f64 = 0.7;
const LOAD_PERIOD: Duration = Duration::from_millis(200);

/// A guest's stack comes out of its thread's.
const STACK_BYTES: usize = 8 << 20;

/// Turns a dead letter back into a batch of its one source record, or into `None` to pass it over.
pub(crate) type Restore = Arc<dyn Fn(Record<'_>) -> anyhow::Result<Option<Records>> + Send + Sync>;

pub(super) struct Workers {
    shared: Arc<Shared>,
    /// Started as they are first needed.
    threads: Vec<Option<Sender<Job<Batch>>>>,
    most: usize,
    period_began: Instant,
    busy: Duration,
}

struct Shared {
    pipeline: Arc<Pipeline>,
    original: Mutex<Box<dyn Transformer>>,
    stage: Arc<Stage>,
    restore: Option<Restore>,
    control: Control,
}

struct Worker {
    shared: Arc<Shared>,
    instance: Option<Box<dyn Transformer>>,
    /// The epoch in which the instance has seen each partition.
    seen: HashMap<TopicPartition, u64>,
}

impl Workers {
    pub(super) fn new(
        pipeline: Arc<Pipeline>,
        transformer: Box<dyn Transformer>,
        restore: Option<Restore>,
        control: Control,
    ) -> Self {
        let most = pipeline.workers.unwrap_or_else(|| std::thread::available_parallelism().map_or(1, usize::from));
        let threads = vec![None; pipeline.workers.unwrap_or(1)];
        let shared =
            Shared { pipeline, stage: transformer.stage(), original: Mutex::new(transformer), restore, control };
        Self { shared: Arc::new(shared), threads, most, period_began: Instant::now(), busy: Duration::ZERO }
    }

    /// How many jobs keep every worker busy while the driver takes in their answers.
    pub(super) fn capacity(&self) -> usize {
        2 * self.most
    }

    pub(super) fn stage(&self) -> &Stage {
        &self.shared.stage
    }

    pub(super) fn restore(&self) -> Option<&Restore> {
        self.shared.restore.as_ref()
    }

    pub(super) fn submit(&mut self, slot: usize, job: Job<Batch>) {
        let index = slot % self.threads.len();
        let thread = self.threads[index].get_or_insert_with(|| Worker::start(self.shared.clone()));
        if thread.send(job).is_err() {
            self.shared
                .control
                .send(Message::Transformed(Err(anyhow!("cannot start a thread for the plugin")), Duration::ZERO));
        }
    }

    pub(super) fn note_work(&mut self, took: Duration) {
        self.busy += took;
    }

    /// Adds workers while they are what limits the pipeline. A partition has one job at a time, so it can move.
    pub(super) fn grow(&mut self, now: Instant, partitions: usize) {
        let (elapsed, count) = (now.saturating_duration_since(self.period_began), self.threads.len());
        if elapsed >= LOAD_PERIOD {
            if self.busy > elapsed.mul_f64(BUSY * count as f64) {
                self.threads.resize((2 * count).min(self.most).min(partitions).max(count), None);
            }
            (self.period_began, self.busy) = (now, Duration::ZERO);
        }
    }
}

impl Worker {
    fn start(shared: Arc<Shared>) -> Sender<Job<Batch>> {
        let (sender, jobs) = crossbeam_channel::unbounded();
        let (mut worker, span) = (Self { shared, instance: None, seen: HashMap::new() }, tracing::Span::current());
        // If this fails, the channel closes and the first job says so.
        let _ = std::thread::Builder::new().name("spout-plugin".into()).stack_size(STACK_BYTES).spawn(move || {
            let _entered = span.enter();
            for job in jobs {
                let started = Instant::now();
                let answer = catch_unwind(AssertUnwindSafe(|| worker.work(&job)))
                    .unwrap_or_else(|_| Err(anyhow!("it panicked")));
                let answer = answer.with_context(|| format!("transformer {} cannot go on", worker.shared.stage.name));
                worker.shared.control.send(Message::Transformed(answer, started.elapsed()));
            }
        });
        sender
    }

    fn work(&mut self, job: &Job<Batch>) -> anyhow::Result<Transformed<Routed>> {
        let (shared, Batch(records)) = (self.shared.clone(), &job.records);
        let instance = self.instance_for(records.partition(), job.epoch)?;
        let restored = shared.restore.as_ref().map(|restore| restore(records.get(job.range.start))).transpose()?;
        let transform::Transformed { tuples, done, refusal } = match restored {
            None => instance.transform_batch(records, job.range.clone(), job.attempt)?,
            Some(Some(source)) => instance.transform_batch(&Arc::new(source), 0..1, job.attempt)?,
            Some(None) => {
                let tuples = Builder::new(records, job.range.start, instance.streams()).finish(None).tuples;
                transform::Transformed { tuples, done: 1, refusal: None }
            }
        };
        let answered = done + usize::from(refusal.is_some());
        ensure!((1..=job.range.len()).contains(&answered), "it answered for {answered} of {} records", job.range.len());
        let sinks = &shared.pipeline.sinks;
        let source = |index| if shared.restore.is_some() { job.range.start } else { index };
        let tuples = Routed::new(tuples, sinks.len(), |sink, stream| sinks[sink].takes(stream), source);
        Ok(Transformed { partition: job.partition, epoch: job.epoch, done, tuples, refusal: refusal.map(classify) })
    }

    /// No instance sees a record twice, or one that drops repeats would filter out a retry.
    fn instance_for(&mut self, partition: &TopicPartition, epoch: u64) -> anyhow::Result<&mut dyn Transformer> {
        if self.seen.get(partition).is_some_and(|&seen| seen != epoch) {
            self.instance = None;
            self.seen.clear();
        }
        self.seen.entry(partition.clone()).or_insert(epoch);
        let instance = self.instance.take().map_or_else(|| lock(&self.shared.original).fresh(), Ok)?;
        Ok(&mut **self.instance.insert(instance))
    }
}

fn classify(refusal: transform::Refusal) -> (Refusal, Cause) {
    let kind = match refusal.error {
        TransformError::Invalid(_) => Refusal::Invalid,
        TransformError::Retry(_) => Refusal::Retry,
        TransformError::Hold(_) => Refusal::Hold,
    };
    (kind, Cause { stage: refusal.stage.name.as_str().into(), message: refusal.error.message().into() })
}
