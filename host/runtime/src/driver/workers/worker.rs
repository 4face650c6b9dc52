//! One thread that runs the plugins.

use std::collections::HashMap;
use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::time::Instant;

use anyhow::{Context, anyhow, ensure};
use crossbeam_channel::Sender;
use spouthost_core::{Cause, Job, Refusal};

use super::{Duty, Shared};
use crate::TopicPartition;
use crate::batch::{Builder, Records};
use crate::driver::{Batch, Driver, Message};
use crate::sandbox::STACK_BYTES;
use crate::sink::Routed;
use crate::swap::Sighting;
use crate::transform::{self, TransformError, Transformed, Transformer};

pub(super) enum Task {
    Job(Job<Batch>),
    /// A swap. It comes in line with the jobs, and so between two batches.
    TakeUp {
        duty: Duty,
        instance: Option<Box<dyn Transformer>>,
        retire: Sender<Box<dyn Transformer>>,
    },
}

pub(super) struct Worker {
    shared: Arc<Shared>,
    duty: Duty,
    instance: Option<Box<dyn Transformer>>,
    /// The epoch in which the instance has seen each partition.
    seen: HashMap<TopicPartition, u64>,
}

impl Worker {
    pub(super) fn start(shared: Arc<Shared>, duty: Duty) -> Sender<Task> {
        let (sender, tasks) = crossbeam_channel::unbounded();
        let (mut worker, span) =
            (Self { shared, duty, instance: None, seen: HashMap::new() }, tracing::Span::current());
        // If this fails, the channel closes and the first job says so.
        let _ = std::thread::Builder::new()
            .name("spout-plugin".into())
            .stack_size(STACK_BYTES)
            .spawn(move || span.in_scope(|| tasks.into_iter().for_each(|task| worker.perform(task))));
        sender
    }

    fn perform(&mut self, task: Task) {
        match task {
            Task::Job(job) => {
                let started = Instant::now();
                let answer = without_panics(|| self.restore(&job)).context("the redrive cannot go on");
                let answer = answer.and_then(|restored| {
                    let answer = without_panics(|| self.work(&job, restored));
                    answer.with_context(|| format!("transformer {} cannot go on", self.duty.lineup.name()))
                });
                self.shared.control.send(Message::Transformed(answer, started.elapsed()));
            }
            Task::TakeUp { duty, instance, retire } => {
                if let Some(old) = std::mem::replace(&mut self.instance, instance) {
                    let _ = retire.send(old);
                }
                self.seen.clear();
                self.duty = duty;
                // The old version's last job may have held its partition since the swap.
                self.shared.control.send(Message::Call(Box::new(Driver::end_waits_for_plugin)));
            }
        }
    }

    /// In a redrive, the source record of the job's first letter, unless that is passed over.
    fn restore(&self, job: &Job<Batch>) -> anyhow::Result<Option<Option<Records>>> {
        self.shared.restore.as_ref().map(|restore| restore(job.records.0.get(job.range.start))).transpose()
    }

    fn work(
        &mut self,
        job: &Job<Batch>,
        restored: Option<Option<Records>>,
    ) -> anyhow::Result<spouthost_core::Transformed<Routed>> {
        let (shared, Batch(fetched)) = (self.shared.clone(), &job.records);
        let instance = self.instance_for(fetched.partition(), job.epoch)?;
        let (range, Transformed { tuples, done, refusal }) = match restored {
            None => (job.range.clone(), self.transform(fetched, job.range.clone(), job.attempt)?),
            Some(Some(source)) => (0..1, self.transform(&Arc::new(source), 0..1, job.attempt)?),
            Some(None) => {
                let tuples = Builder::new(fetched, job.range.start, instance.streams()).finish(None).tuples;
                (job.range.clone(), Transformed { tuples, done: 1, refusal: None })
            }
        };
        let sinks = &shared.pipeline.sinks;
        let source = |index| if shared.restore.is_some() { job.range.start } else { index };
        let tuples = Routed::new(tuples, sinks.len(), |sink, stream| sinks[sink].takes(stream), source);
        shared.feed.show(|| Sighting {
            tuples: tuples.clone(),
            range: range.start..range.start + done + usize::from(refusal.is_some()),
            attempt: job.attempt,
            refusal: refusal.clone(),
        });
        let (partition, epoch, refusal) = (job.partition, job.epoch, refusal.map(classify));
        Ok(spouthost_core::Transformed { partition, epoch, done, tuples, refusal })
    }

    /// No instance sees a record twice, or one that drops repeats would filter out a retry.
    fn instance_for(&mut self, partition: &TopicPartition, epoch: u64) -> anyhow::Result<&mut dyn Transformer> {
        if self.seen.get(partition).is_some_and(|&seen| seen != epoch) {
            self.instance = None;
            self.seen.clear();
        }
        self.seen.entry(partition.clone()).or_insert(epoch);
        self.instance()
    }

    fn instance(&mut self) -> anyhow::Result<&mut dyn Transformer> {
        let instance = self.instance.take().map_or_else(|| self.duty.lineup.lazy(), Ok)?;
        Ok(&mut **self.instance.insert(instance))
    }

    fn transform(&mut self, records: &Arc<Records>, range: Range<usize>, attempt: u32) -> anyhow::Result<Transformed> {
        let mut transformed = match self.instance()?.transform_batch(records, range.clone(), attempt) {
            Ok(transformed) => transformed,
            Err(error) => return self.survive(error, records, range.start),
        };
        let answered = transformed.done + usize::from(transformed.refusal.is_some());
        ensure!((1..=range.len()).contains(&answered), "it answered for {answered} of {} records", range.len());
        let attempt = if transformed.done == 0 { attempt } else { 1 };
        if let Some(refusal) = transformed.refusal.take_if(|refusal| self.gives_up(&refusal.error, attempt)) {
            transformed.refusal = self.appeal(refusal, records, range.start + transformed.done, attempt);
        }
        Ok(transformed)
    }

    fn gives_up(&self, error: &TransformError, attempt: u32) -> bool {
        match error {
            TransformError::Invalid(_) => true,
            TransformError::Retry(_) => {
                self.shared.pipeline.settings.retry.attempts.is_some_and(|most| attempt >= most)
            }
            TransformError::Hold(_) => false,
        }
    }

    /// On probation, asks the old version about a record that would be given up, and returns the refusal that stands.
    ///
    /// With none the record stays where it is, and the next job, which comes after the rollback, starts with it.
    fn appeal(
        &mut self,
        refusal: transform::Refusal,
        records: &Arc<Records>,
        index: usize,
        attempt: u32,
    ) -> Option<transform::Refusal> {
        let Some(probation) = self.duty.probation.as_ref().filter(|probation| probation.is_on()) else {
            return Some(refusal);
        };
        let old = probation.fallback.lazy().and_then(|mut old| old.transform_batch(records, index..index + 1, attempt));
        match old.map(|transformed| transformed.refusal) {
            Ok(None) => {
                self.roll_back(records, index, format_args!("{}: {}", refusal.stage.name, refusal.error));
                None
            }
            Ok(Some(undecided)) if !self.gives_up(&undecided.error, attempt) => Some(undecided),
            _ => Some(refusal),
        }
    }

    /// A version that cannot go on ends the run, unless it is on probation.
    fn survive(&mut self, error: anyhow::Error, records: &Arc<Records>, index: usize) -> anyhow::Result<Transformed> {
        if !self.duty.probation.as_ref().is_some_and(|probation| probation.is_on()) {
            return Err(error);
        }
        let tuples = Builder::new(records, index, self.instance()?.streams()).finish(None).tuples;
        self.roll_back(records, index, format_args!("{error:#}"));
        Ok(Transformed { tuples, done: 0, refusal: None })
    }

    fn roll_back(&mut self, records: &Records, index: usize, error: std::fmt::Arguments<'_>) {
        let Some(probation) = self.duty.probation.clone() else { return };
        let why = format!("{} offset {}: {error}", records.partition(), records.offsets()[index]);
        self.instance = None;
        self.shared.control.send(Message::Call(Box::new(move |driver| driver.fail_probation(&probation, why))));
    }
}

fn without_panics<T>(work: impl FnOnce() -> anyhow::Result<T>) -> anyhow::Result<T> {
    catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|_| Err(anyhow!("it panicked")))
}

fn classify(refusal: transform::Refusal) -> (Refusal, Cause) {
    let kind = match refusal.error {
        TransformError::Invalid(_) => Refusal::Invalid,
        TransformError::Retry(_) => Refusal::Retry,
        TransformError::Hold(_) => Refusal::Hold,
    };
    let (stage, version) = (refusal.stage.name.as_str().into(), refusal.stage.sha256.as_deref().map(Arc::from));
    (kind, Cause { stage, version, message: refusal.error.message().into() })
}
