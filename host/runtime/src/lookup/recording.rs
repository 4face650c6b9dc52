//! The answers that a live job got, from which a rehearsal is answered. It so makes no calls of its own.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;

use super::lookup_of;
use crate::config::Lookup;
use crate::transform::context::{Found, LookupStage, Lookups, Query};

/// Passes lookups on, and keeps their answers.
pub(crate) struct Recorder {
    sources: Arc<dyn Lookups>,
    pub(crate) recording: Arc<Recording>,
}

#[derive(Default)]
pub(crate) struct Recording(Mutex<Vec<Call>>);

/// A source, and what it answered.
type Call = (Option<Lookup>, HashMap<Query, Found>);

impl Recorder {
    pub(crate) fn new(sources: Arc<dyn Lookups>) -> Self {
        Self { sources, recording: Arc::default() }
    }
}

impl Lookups for Recorder {
    fn find(&self, stage: &Arc<LookupStage>, queries: &[Query]) -> Vec<Found> {
        let answers = self.sources.find(stage, queries);
        self.recording.0.lock().push((lookup_of(stage), queries.iter().cloned().zip(answers.clone()).collect()));
        answers
    }
}

impl Recording {
    pub(crate) fn bytes(&self) -> usize {
        self.0.lock().iter().flat_map(|(_, answers)| answers.values()).map(Found::bytes).sum()
    }
}

impl Lookups for Recording {
    fn find(&self, stage: &Arc<LookupStage>, queries: &[Query]) -> Vec<Found> {
        let (calls, lookup) = (self.0.lock(), lookup_of(stage));
        let calls = Vec::from_iter(calls.iter().filter(|(source, _)| *source == lookup));
        let answer = |query| calls.iter().find_map(|(_, answers)| answers.get(query)).cloned();
        let unasked = || Found::Unavailable("the live version did not ask that".into());
        Found::prefix(queries.iter().map(|query| answer(query).unwrap_or_else(unasked)))
    }
}
