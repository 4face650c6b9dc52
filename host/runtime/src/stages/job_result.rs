//! What a worker has made of a job, and that in the core's terms.

use std::sync::Arc;

use spouthost_core::state::Write;
use spouthost_core::{self as core, Cause, Job};

use super::Batch;
use super::job::JobContext;
use crate::batch::Tuples;
use crate::config::Pipeline;
use crate::registry::CodingError;
use crate::sink::{Coded, Cut, Routed};
use crate::swap::{Broadcast, Sample};
use crate::transform::{Refusal, Stage, TransformError, Transformed};

/// What errors and dead letters call the step before the stages, and what a record waits for in an outage.
const DECODE: &str = "decode";
const REGISTRY: &str = "the schema registry";

pub(super) struct JobResult {
    /// The index, in the tuples' batch, of the record that stands for the job's first.
    first: usize,
    pub(super) transformed: Transformed,
    pub(super) coded: Coded,
    pub(super) used: JobContext,
    /// Whether the stages were given the records.
    has_run: bool,
}

/// A job's answer, and the writes of its records that are done.
pub(crate) struct Finished {
    pub(crate) transformed: core::Transformed<Routed>,
    pub(crate) writes: Vec<Write>,
}

impl JobResult {
    pub(super) fn new(first: usize, transformed: Transformed, used: JobContext) -> Self {
        Self { first, transformed, coded: Coded::default(), used, has_run: true }
    }

    /// The result of a job whose first record does not get as far as the stages. `tuples` is empty.
    pub(super) fn refused(first: usize, tuples: Tuples, refusal: Refusal) -> Self {
        let transformed = Transformed { tuples, done: 0, refusal: Some(refusal) };
        Self { has_run: false, ..Self::new(first, transformed, JobContext::default()) }
    }

    /// Takes back the answers from a record on.
    pub(super) fn cut(&mut self, Cut { record, outage }: Cut) {
        self.used.context.drop_writes_from(self.transformed.tuples.records(), record);
        self.transformed.tuples.end_before(record);
        self.transformed.done = record - self.first;
        self.transformed.refusal = outage.map(coding_refusal);
    }

    /// Sorts the tuples by sink, and shows them to subscribers.
    pub(super) fn for_core(self, job: &Job<Batch>, pipeline: &Pipeline, broadcast: &Broadcast) -> Finished {
        let Self { first, transformed, coded, used: JobContext { context, answers }, has_run } = self;
        let range = first..first + transformed.answered();
        let Transformed { tuples, done, refusal } = transformed;
        let state = context.state.as_ref().map(|state| state.view().clone());
        let mut writes = match context.state.zip(done.checked_sub(1)) {
            Some((state, last)) => state.into_writes(tuples.records().offsets()[first + last], done),
            None => Vec::new(),
        };
        if done == 1 {
            // In a redrive, the core knows a record by the offset of its dead letter.
            writes.iter_mut().for_each(|write| write.offset = job.records.0.offsets()[job.range.start]);
        }
        let sinks = &pipeline.sinks;
        let shift = job.range.start as isize - first as isize;
        let tuples = Routed::new(tuples, sinks.len(), |sink, stream| sinks[sink].takes(stream), shift, coded);
        let attempt = job.attempt;
        broadcast.send(|| Sample {
            tuples: tuples.clone(),
            range,
            attempt,
            refusal: refusal.clone(),
            has_run,
            state,
            answers,
        });
        let refusal = refusal.as_ref().map(classify);
        let transformed = core::Transformed { partition: job.partition, epoch: job.epoch, done, tuples, refusal };
        Finished { transformed, writes }
    }
}

pub(super) fn coding_refusal(error: CodingError) -> Refusal {
    match error {
        CodingError::Unavailable { .. } => Refusal::outage(REGISTRY, error.to_string()),
        CodingError::Invalid(_) => {
            Refusal { error: TransformError::Invalid(error.to_string()), stage: Arc::new(Stage::new(DECODE, None)) }
        }
    }
}

fn classify(refusal: &Refusal) -> (core::Refusal, Cause) {
    let kind = match refusal.error {
        _ if refusal.stage.is_service => core::Refusal::Unavailable,
        TransformError::Invalid(_) => core::Refusal::Invalid,
        TransformError::Retry(_) => core::Refusal::Retry,
        TransformError::Hold(_) => core::Refusal::Hold,
    };
    let cause = Cause {
        stage: refusal.stage.name.as_str().into(),
        version: refusal.stage.sha256.as_deref().map(Arc::from),
        message: refusal.error.message().into(),
    };
    (kind, cause)
}
