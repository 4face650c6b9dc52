//! The time in which a new version is rolled back if it would give up a record that the old version handles.
//!
//! A worker finds the failure. The pipeline's thread alone decides how the probation ends, and tells whoever swapped.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::list::Stages;
use super::live::PluginId;
use super::version::unix_millis;
use crate::batch::Records;
use crate::swap::{OnProbationEnd, ProbationResult};
use crate::transform::{Context, Transformed};

/// The probation that a swap asks for.
pub(super) struct ProbationTerms {
    pub(super) length: Duration,
    pub(super) on_end: OnProbationEnd,
}

pub(super) struct Probation {
    pub(super) plugin: PluginId,
    pub(super) until: Instant,
    pub(super) until_ms: i64,
    /// The stages as they were before the swap.
    old_stages: Stages,
    on_end: OnProbationEnd,
}

impl Probation {
    pub(super) fn begin(terms: ProbationTerms, plugin: PluginId, old_stages: Stages, now: Instant) -> Self {
        let ProbationTerms { length, on_end } = terms;
        Self { plugin, until: now + length, until_ms: unix_millis() + length.as_millis() as i64, old_stages, on_end }
    }

    pub(super) fn is_over(&self, now: Instant) -> bool {
        self.until <= now
    }

    /// Runs the old version on one record, with the state as the earlier records left it. Its writes are not kept.
    pub(super) fn try_old(
        &self,
        records: &Arc<Records>,
        index: usize,
        attempt: u32,
        context: &Context,
    ) -> anyhow::Result<Transformed> {
        let mut context = context.clone();
        context.drop_writes_from(records, index);
        context.transform(&mut *self.old_stages.lazy()?, records, index..index + 1, attempt)
    }

    pub(super) fn report(&self, result: ProbationResult) {
        (self.on_end)(result);
    }
}
