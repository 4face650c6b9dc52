//! A job as a worker gets it, and what the stages may use while they do it.

use std::ops::Range;
use std::sync::Arc;

use spouthost_core::Job;
use spouthost_core::state::Writes;

use super::{Batch, StageSetup};
use crate::batch::Records;
use crate::lookup::{Recorder, Recording};
use crate::transform::context::{Context, JobState, Lookups, StateView};

pub(crate) struct Work {
    pub(crate) job: Job<Batch>,
    /// The partition's writes that the local copy may lack, if the pipeline has state.
    pub(crate) staged: Option<Arc<Writes>>,
}

/// A job's context, and the answers to its lookups if a rehearsal wants them.
#[derive(Default)]
pub(super) struct JobContext {
    pub(super) context: Context,
    pub(super) answers: Option<Arc<Recording>>,
}

impl JobContext {
    /// `range` is what the stages will be given of `records`. The error says why the state cannot be read.
    pub(super) fn new(
        setup: &StageSetup,
        work: &Work,
        records: &Records,
        range: Range<usize>,
        is_rehearsed: bool,
    ) -> Result<Self, String> {
        let view = setup
            .state
            .as_ref()
            .zip(work.staged.clone())
            .map(|(copy, staged)| StateView::new(staged, copy.partition(work.job.partition)?, records, range));
        let state = view.transpose()?.map(|view| JobState::new(Arc::new(view)));
        let recorder = is_rehearsed.then(|| Recorder::new(setup.lookups.clone()));
        let answers = recorder.as_ref().map(|recorder| recorder.recording.clone());
        let lookups: Arc<dyn Lookups> = match recorder {
            Some(recorder) => Arc::new(recorder),
            None => setup.lookups.clone(),
        };
        Ok(Self { context: Context { state, lookups: Some(lookups), ..Context::default() }, answers })
    }
}
