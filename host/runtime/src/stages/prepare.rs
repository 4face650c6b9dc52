//! Gets a swap ready on the caller's thread, so that the pipeline's thread only has to put it in place.

use std::sync::Arc;

use crossbeam_channel::Receiver;

use super::StageSetup;
use super::list::Stages;
use super::live::{LiveStages, PluginId};
use super::probation::ProbationTerms;
use super::streams::{check_streams, check_values};
use super::version::{Implementation, PluginVersion};
use crate::invalid;
use crate::sandbox::{Meter, PluginSpec};
use crate::swap::{Reason, Swap, Versions};
use crate::transform::Transformer;

/// One plugin and the stages around it, as they were at one moment.
pub(super) struct Snapshot {
    pub(super) plugin: PluginId,
    swap_count: u64,
    workers: usize,
    pub(super) current: PluginVersion,
    pub(super) previous: Option<PluginVersion>,
    pub(super) meter: Arc<Meter>,
    pub(super) stages: Stages,
    pub(super) setup: Arc<StageSetup>,
    /// The pipeline's span, so that the pipeline's log has what a new version says.
    pub(super) span: tracing::Span,
}

/// A version that is configured and checked.
pub(super) struct PreparedSwap {
    pub(super) plugin: PluginId,
    /// How many swaps the pipeline had made when this one was prepared.
    pub(super) swaps_before: u64,
    pub(super) version: PluginVersion,
    /// One for each worker.
    pub(super) instances: Vec<Box<dyn Transformer>>,
    pub(super) probation: Option<ProbationTerms>,
    pub(super) reason: Reason,
}

/// A swap that has been made.
pub(super) struct Applied {
    pub(super) versions: Versions,
    /// The workers' old instances, as they let go of them. The channel closes when every worker has swapped.
    pub(super) old_instances: Option<Receiver<Box<dyn Transformer>>>,
}

impl Snapshot {
    /// Call this on the pipeline's thread, whose span it keeps.
    pub(super) fn new(live: &LiveStages, id: PluginId, setup: Arc<StageSetup>, workers: usize) -> Self {
        let plugin = live.plugin(id);
        Self {
            plugin: id,
            swap_count: live.swap_count(),
            workers,
            current: plugin.current().clone(),
            previous: plugin.previous().cloned(),
            meter: plugin.meter.clone(),
            stages: live.stages().clone(),
            setup,
            span: tracing::Span::current(),
        }
    }

    /// The spec of `swap` under the stage's name. Only a swap into a pipeline with no stage chooses that name.
    pub(super) fn named(&self, swap: &Swap) -> PluginSpec {
        let chosen = swap.stage.as_ref().unwrap_or(&swap.spec.name);
        let name = if self.current.is_default() { chosen } else { &self.current.spec.name };
        PluginSpec { name: name.clone(), ..swap.spec.clone() }
    }

    /// Checks `version` in its place, and makes its instances.
    pub(super) fn prepare(
        &self,
        version: PluginVersion,
        probation: Option<ProbationTerms>,
        reason: Reason,
    ) -> anyhow::Result<PreparedSwap> {
        let mut instances = Vec::new();
        match &version.code {
            Implementation::Transformer(factory) => {
                let stages = self.stages.with(self.plugin.place(), factory);
                self.check_against_sinks(&stages)?;
                for _ in 0..self.workers {
                    instances.push(stages.ready()?);
                }
            }
            Implementation::Provider(provider) => (self.setup.check_provider)(provider)?,
        }
        Ok(PreparedSwap { plugin: self.plugin, swaps_before: self.swap_count, version, instances, probation, reason })
    }

    pub(super) fn check_against_sinks(&self, stages: &Stages) -> anyhow::Result<()> {
        let streams = stages.streams()?;
        if self.setup.has_fixed_streams && streams != self.stages.streams()? {
            return Err(invalid!("it declares other streams than those that the tuples' consumer was told"));
        }
        check_values(&self.setup.pipeline.sinks, &streams)?;
        check_streams(&self.setup.pipeline.sinks, &streams)
    }
}
