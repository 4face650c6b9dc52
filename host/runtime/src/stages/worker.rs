//! One thread that runs jobs through its own instance of the stages.

use std::ops::{ControlFlow, Range};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context as _, anyhow, ensure};
use crossbeam_channel::{Receiver, Sender};
use spouthost_core::Job;

use super::coding::{Coding, misfits};
use super::decoded::View;
use super::event::StageMessage;
use super::job::{JobContext, Work};
use super::job_result::{Finished, JobResult, coding_refusal};
use super::list::Stages;
use super::probation::Probation;
use super::{Batch, StageSetup};
use crate::batch::{Builder, Records, Tuples};
use crate::model::OnDemandThread;
use crate::sandbox::STACK_BYTES;
use crate::sink::{Coded, Cut, Encoded, Sources};
use crate::swap::Broadcast;
use crate::tenant::ThreadCpu;
use crate::transform::{Context, Refusal, Seen, TransformError, Transformed, Transformer};

/// A worker that has had no task for this long gives up its thread, and keeps its instance.
const MAX_IDLE: Duration = Duration::from_secs(5);

pub(super) enum Task {
    Job(Work),
    /// A swap waits in line with the jobs, so it comes between two batches.
    Swap {
        config: WorkerConfig,
        instance: Option<Box<dyn Transformer>>,
        return_old: Sender<Box<dyn Transformer>>,
    },
}

/// What a swap changes for a worker.
#[derive(Clone)]
pub(super) struct WorkerConfig {
    pub(super) stages: Stages,
    pub(super) probation: Option<Arc<Probation>>,
}

pub(super) struct Worker {
    setup: Arc<StageSetup>,
    broadcast: Arc<Broadcast>,
    config: WorkerConfig,
    instance: Option<Box<dyn Transformer>>,
    seen: Seen,
    coding: Coding,
}

impl Worker {
    /// The worker's thread starts with its first task.
    pub(super) fn start(
        setup: Arc<StageSetup>,
        broadcast: Arc<Broadcast>,
        config: WorkerConfig,
    ) -> OnDemandThread<Task> {
        let mut worker =
            Self { coding: Coding::new(&setup), setup, broadcast, config, instance: None, seen: Seen::default() };
        let thread = OnDemandThread::new("spout-plugin", Some(STACK_BYTES));
        thread.serve(move |tasks| {
            worker.run(tasks);
            ControlFlow::Continue(())
        });
        thread
    }

    fn run(&mut self, tasks: &Receiver<Task>) {
        let cpu = self.setup.tenant.clone().map(ThreadCpu::start);
        while let Ok(task) = tasks.recv_timeout(MAX_IDLE) {
            match task {
                Task::Job(work) => {
                    let started = Instant::now();
                    let message = match self.run_job(work) {
                        Ok(finished) => StageMessage::Transformed { finished, took: started.elapsed() },
                        Err(error) => StageMessage::WorkerFailed(error),
                    };
                    self.setup.events.send(message);
                    // Native stages, decoding and encoding are paid for here. Plugins pay as they run.
                    std::thread::sleep(cpu.as_ref().map_or(Duration::ZERO, ThreadCpu::pay));
                }
                Task::Swap { config, instance, return_old } => {
                    if let Some(old) = self.replace_instance(instance) {
                        let _ = return_old.send(old);
                    }
                    self.config = config;
                    self.setup.events.send(StageMessage::WorkerSwapped);
                }
            }
        }
    }

    /// The staged writes are let go before the answer is sent, or the core would have to copy them to add to them.
    fn run_job(&mut self, work: Work) -> anyhow::Result<Finished> {
        let job = &work.job;
        let input = catch_panic(|| self.setup.input.read(job)).context("the redrive cannot go on")?;
        let result = catch_panic(|| {
            self.enter_epoch(job);
            let Some((fetched, range)) = input else {
                let tuples = self.no_tuples(&job.records.0, job.range.start)?;
                return Ok(JobResult::new(
                    job.range.start,
                    Transformed { tuples, done: 1, refusal: None },
                    JobContext::default(),
                ));
            };
            match self.prepare(&work, &fetched, range.clone()) {
                Ok((view, context)) => self.transform_and_encode(&fetched, view, job.attempt, context),
                Err(refusal) => Ok(JobResult::refused(range.start, self.no_tuples(&fetched, range.start)?, refusal)),
            }
        });
        let result = result.with_context(|| format!("transformer {} cannot go on", self.config.stages.names()))?;
        Ok(result.for_core(job, &self.setup.pipeline, &self.broadcast))
    }

    /// What the stages are given, or why the first record cannot go to them.
    fn prepare(
        &mut self,
        work: &Work,
        fetched: &Arc<Records>,
        range: Range<usize>,
    ) -> Result<(View, JobContext), Refusal> {
        let view = self.coding.view(fetched, range).map_err(coding_refusal)?;
        let context =
            JobContext::new(&self.setup, work, &view.records, view.range.clone(), self.broadcast.has_rehearsal());
        Ok((view, context.map_err(|why| Refusal::outage("the local copy of the state", why))?))
    }

    /// Drops the instance if it has seen the job's partition in another epoch.
    fn enter_epoch(&mut self, job: &Job<Batch>) {
        let partition = job.records.0.partition();
        if self.seen.has_other_epoch(partition, job.epoch) {
            self.replace_instance(None);
        }
        self.seen.note_epoch(partition, job.epoch);
    }

    fn transform_and_encode(
        &mut self,
        fetched: &Arc<Records>,
        view: View,
        attempt: u32,
        mut used: JobContext,
    ) -> anyhow::Result<JobResult> {
        let sources = Sources { records: fetched, start: view.start };
        let transformed = self.transform(&view.records, view.range.clone(), attempt, &mut used.context)?;
        let mut result = JobResult::new(view.range.start, transformed, used);
        let (encoded, cut) = self.coding.encode(&mut result.transformed.tuples, sources);
        if let Some(cut) = self.try_old_version_on_misfits(&result, &encoded, sources).or(cut) {
            // The instance has seen records that will come again.
            self.replace_instance(None);
            result.cut(cut);
        }
        result.coded =
            Coded { decoded_bytes: self.coding.finish(fetched, view, result.transformed.answered()), encoded };
        Ok(result)
    }

    fn transform(
        &mut self,
        records: &Arc<Records>,
        range: Range<usize>,
        attempt: u32,
        context: &mut Context,
    ) -> anyhow::Result<Transformed> {
        let mut transformed = match context.transform(self.instance()?, records, range.clone(), attempt) {
            Ok(transformed) => transformed,
            Err(error) => {
                // A version that cannot go on ends the run, unless it is on probation.
                let Some(probation) = self.probation() else { return Err(error) };
                let tuples = self.no_tuples(records, range.start)?;
                self.fail_probation(probation, records, range.start, &format!("{error:#}"));
                return Ok(Transformed { tuples, done: 0, refusal: None });
            }
        };
        let answered = transformed.answered();
        ensure!((1..=range.len()).contains(&answered), "it answered for {answered} of {} records", range.len());
        // Only the first record of a job can have had an earlier attempt.
        let attempt = if transformed.done == 0 { attempt } else { 1 };
        if let Some(refusal) = transformed.refusal.take_if(|refusal| self.gives_up(&refusal.error, attempt)) {
            transformed.refusal =
                self.try_old_version(refusal, records, range.start + transformed.done, attempt, context);
        }
        Ok(transformed)
    }

    fn gives_up(&self, error: &TransformError, attempt: u32) -> bool {
        match error {
            TransformError::Invalid(_) => true,
            TransformError::Retry(_) => self.setup.pipeline.settings.retry.attempts.is_some_and(|most| attempt >= most),
            TransformError::Hold(_) => false,
        }
    }

    /// On probation, tries the old version on a record that would be given up. Returns the refusal that stands.
    ///
    /// If none stands, the record stays where it is. The next job starts with it, and comes after the rollback.
    fn try_old_version(
        &mut self,
        refusal: Refusal,
        records: &Arc<Records>,
        index: usize,
        attempt: u32,
        context: &Context,
    ) -> Option<Refusal> {
        let Some(probation) = self.probation() else { return Some(refusal) };
        match probation.try_old(records, index, attempt, context).map(|transformed| transformed.refusal) {
            Ok(None) => {
                self.fail_probation(probation, records, index, &format!("{}: {}", refusal.stage.name, refusal.error));
                None
            }
            Ok(Some(undecided)) if !self.gives_up(&undecided.error, attempt) => Some(undecided),
            _ => Some(refusal),
        }
    }

    /// On probation, looks for a record that fits a sink's schema only when the old version transforms it.
    fn try_old_version_on_misfits(
        &mut self,
        result: &JobResult,
        encoded: &[Option<Encoded>],
        sources: Sources<'_>,
    ) -> Option<Cut> {
        let probation = self.probation()?;
        let tuples = &result.transformed.tuples;
        let records = tuples.records();
        let (record, reason) = misfits(tuples, encoded).into_iter().find(|&(record, _)| {
            let old = probation.try_old(records, record, 1, &result.used.context);
            let Ok(Transformed { mut tuples, refusal: None, .. }) = old else { return false };
            let (encoded, _) = self.coding.encode(&mut tuples, sources);
            misfits(&tuples, &encoded).is_empty()
        })?;
        self.fail_probation(probation, records, record, &reason);
        Some(Cut { record, outage: None })
    }

    fn probation(&self) -> Option<Arc<Probation>> {
        self.config.probation.clone().filter(|probation| !probation.is_over(Instant::now()))
    }

    fn fail_probation(&mut self, probation: Arc<Probation>, records: &Records, index: usize, error: &str) {
        let why = format!("{} offset {}: {error}", records.partition(), records.offsets()[index]);
        self.instance = None;
        self.setup.events.send(StageMessage::ProbationFailed { probation, why });
    }

    fn no_tuples(&mut self, records: &Arc<Records>, index: usize) -> anyhow::Result<Tuples> {
        Ok(Builder::new(records, index, self.instance()?.streams()).finish(None).tuples)
    }

    fn instance(&mut self) -> anyhow::Result<&mut dyn Transformer> {
        let instance = match self.instance.take() {
            Some(instance) => instance,
            None => self.config.stages.lazy()?,
        };
        Ok(self.instance.insert(instance).as_mut())
    }

    fn replace_instance(&mut self, instance: Option<Box<dyn Transformer>>) -> Option<Box<dyn Transformer>> {
        self.seen = Seen::default();
        std::mem::replace(&mut self.instance, instance)
    }
}

fn catch_panic<T>(work: impl FnOnce() -> anyhow::Result<T>) -> anyhow::Result<T> {
    catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|_| Err(anyhow!("it panicked")))
}
