//! What a worker has made of a job, and that in the core's terms.

use std::sync::Arc;

use spouthost_core::{self as core, Cause, Job};

use super::Batch;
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
    /// Whether the refusal is the registry's outage, and no fault of the record or a stage.
    is_outage: bool,
    /// Whether the stages were given the records.
    has_run: bool,
}

impl JobResult {
    pub(super) fn new(first: usize, transformed: Transformed) -> Self {
        Self { first, transformed, coded: Coded::default(), is_outage: false, has_run: true }
    }

    /// The result of a job whose first record cannot be decoded. `tuples` is empty.
    pub(super) fn undecoded(first: usize, tuples: Tuples, error: CodingError) -> Self {
        let mut result = Self { has_run: false, ..Self::new(first, Transformed { tuples, done: 0, refusal: None }) };
        result.refuse(error);
        result
    }

    /// Takes back the answers from a record on.
    pub(super) fn cut(&mut self, Cut { record, outage }: Cut) {
        self.transformed.tuples.end_before(record);
        self.transformed.done = record - self.first;
        self.transformed.refusal = None;
        if let Some(outage) = outage {
            self.refuse(outage);
        }
    }

    fn refuse(&mut self, error: CodingError) {
        self.is_outage = matches!(error, CodingError::Unavailable { .. });
        let (stage, kind): (_, fn(String) -> TransformError) =
            if self.is_outage { (REGISTRY, TransformError::Hold) } else { (DECODE, TransformError::Invalid) };
        self.transformed.refusal =
            Some(Refusal { error: kind(error.to_string()), stage: Arc::new(Stage::new(stage, None)) });
    }

    /// Sorts the tuples by sink, and shows them to subscribers.
    pub(super) fn for_core(
        self,
        job: &Job<Batch>,
        pipeline: &Pipeline,
        broadcast: &Broadcast,
    ) -> core::Transformed<Routed> {
        let Self { first, transformed, coded, is_outage, has_run } = self;
        let range = first..first + transformed.answered();
        let Transformed { tuples, done, refusal } = transformed;
        let sinks = &pipeline.sinks;
        let shift = job.range.start as isize - first as isize;
        let tuples = Routed::new(tuples, sinks.len(), |sink, stream| sinks[sink].takes(stream), shift, coded);
        broadcast.send(|| Sample {
            tuples: tuples.clone(),
            range,
            attempt: job.attempt,
            refusal: refusal.clone(),
            has_run,
        });
        let refusal = refusal.map(|refusal| classify(&refusal, is_outage));
        core::Transformed { partition: job.partition, epoch: job.epoch, done, tuples, refusal }
    }
}

fn classify(refusal: &Refusal, is_outage: bool) -> (core::Refusal, Cause) {
    let kind = match refusal.error {
        _ if is_outage => core::Refusal::Unavailable,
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
