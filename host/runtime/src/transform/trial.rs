//! Runs sample records with no pipeline: state starts empty and is not kept, and lookups are answered from memory.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;

use spouthost_core::state::Writes;

use super::context::{Context, Found, JobState, LookupStage, Lookups, Query, StateView, Stored};
use super::{Transformed, Transformer};
use crate::TopicPartition;
use crate::batch::Records;

/// What `spout plugin test` runs its stages in.
#[doc(hidden)]
pub struct Trial {
    state: HashMap<TopicPartition, Arc<Writes>>,
    rows: Arc<Rows>,
}

/// For each lookup stage by its name, its rows by their keys.
#[doc(hidden)]
pub type TrialRows = HashMap<String, HashMap<Vec<u8>, Arc<[u8]>>>;

struct Rows(TrialRows);

struct NothingStored;

impl Trial {
    /// A trial in which no stage has written anything.
    pub fn new(rows: TrialRows) -> Self {
        Self { state: HashMap::new(), rows: Arc::new(Rows(rows)) }
    }

    /// Transforms the first of `records`.
    pub fn transform(
        &mut self,
        transformer: &mut dyn Transformer,
        records: &Arc<Records>,
        attempt: u32,
    ) -> anyhow::Result<Transformed> {
        self.transform_batch(transformer, records, 0..1, attempt)
    }

    /// Transforms the first records of `range`, and keeps the writes of those that are done.
    pub fn transform_batch(
        &mut self,
        transformer: &mut dyn Transformer,
        records: &Arc<Records>,
        range: Range<usize>,
        attempt: u32,
    ) -> anyhow::Result<Transformed> {
        let offsets = &records.offsets()[range.clone()];
        let written = self.state.entry(records.partition().clone()).or_default();
        let view = StateView::new(written.clone(), Arc::new(NothingStored), records, range.clone())
            .map_err(anyhow::Error::msg)?;
        let state = Some(JobState::new(Arc::new(view)));
        let mut context = Context { state, lookups: Some(self.rows.clone()), ..Context::default() };
        let transformed = context.transform(transformer, records, range, attempt)?;
        if let Some(state) = context.state.filter(|_| transformed.done > 0) {
            for write in state.into_writes(offsets[transformed.done - 1], transformed.done) {
                Arc::make_mut(written).push(write);
            }
        }
        Ok(transformed)
    }
}

impl Lookups for Rows {
    fn find(&self, stage: &Arc<LookupStage>, queries: &[Query]) -> Vec<Found> {
        let Some(rows) = self.0.get(&stage.name) else {
            return vec![Found::Unavailable(format!("give its answers with `--answers {}=FILE`", stage.name))];
        };
        Found::prefix(queries.iter().map(|query| rows.get(&query.by).cloned().map_or(Found::Missing, Found::Row)))
    }
}

impl Stored for NothingStored {
    fn get(&self, _: &[u8], _: i64) -> Result<Option<Vec<u8>>, String> {
        Ok(None)
    }

    fn lack_of_room(&self, _: &str) -> Option<String> {
        None
    }

    fn expired(&self, _: i64, _: usize) -> Vec<Vec<u8>> {
        Vec::new()
    }
}
