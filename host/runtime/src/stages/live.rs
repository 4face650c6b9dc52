//! Which version of each stage, and of the topic provider, is live.

use std::sync::Arc;
use std::time::Instant;

use anyhow::Context;

use super::list::{StageFactory, Stages};
use super::prepare::PreparedSwap;
use super::probation::{Probation, ProbationTerms};
use super::streams::check_streams;
use super::version::{Implementation, PluginVersion, VersionedPlugin};
use super::worker::WorkerConfig;
use crate::batch::Stream;
use crate::config::{Pipeline, Topics};
use crate::sandbox::{Meter, Plugin, PluginSpec};
use crate::swap::{Kind, ProbationResult, Reason, Versions};
use crate::tenant::{Priority, Tenant};
use crate::transform::{SharedProvider, Transformer};
use crate::{TopicPartition, invalid};

/// A pipeline's stages and topic provider, loaded and checked against its sinks.
pub(crate) struct LiveStages {
    stages: Stages,
    /// What can be swapped: the stages in order, unless they are the library user's, and then the provider if it is a plugin.
    plugins: Vec<VersionedPlugin>,
    /// The number of swaps so far, which shows that a prepared swap is out of date.
    swap_count: u64,
    swapped_last: Option<PluginId>,
    probation: Option<Arc<Probation>>,
}

/// Names one of a pipeline's plugins.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct PluginId(usize);

impl PluginId {
    /// A transformer's place among the stages.
    pub(super) fn place(self) -> usize {
        self.0
    }
}

impl LiveStages {
    /// Configures the pipeline's plugins, each from its file unless `compiled` has it by name.
    ///
    /// `own_transformer` replaces the pipeline's stages. With `has_own_provider`, its provider is not loaded.
    pub(crate) fn load(
        pipeline: &Pipeline,
        tenant: Option<&Arc<Tenant>>,
        compiled: &[(String, Plugin)],
        own_transformer: Option<Box<dyn Transformer>>,
        has_own_provider: bool,
    ) -> anyhow::Result<Self> {
        let mut factories = Vec::new();
        let mut plugins = Vec::new();
        if let Some(transformer) = own_transformer {
            factories.push(StageFactory::native(transformer));
        } else if pipeline.transforms.is_empty() {
            let meter = Meter::new(tenant.cloned(), Priority::Live);
            plugins.push(VersionedPlugin::new(PluginVersion::default_of(pipeline), meter));
        } else {
            for spec in &pipeline.transforms {
                plugins.push(load_plugin(Kind::Transformer, spec, compiled, tenant)?);
            }
        }
        for plugin in &plugins {
            if let Implementation::Transformer(factory) = &plugin.current().code {
                factories.push(factory.clone());
            }
        }
        if let Topics::Provider(spec) = &pipeline.source.topics
            && !has_own_provider
        {
            plugins.push(load_plugin(Kind::Provider, spec, compiled, tenant)?);
        }
        let stages = Stages::new(factories);
        check_streams(&pipeline.sinks, &stages.streams()?)?;
        Ok(Self { stages, plugins, swap_count: 0, swapped_last: None, probation: None })
    }

    /// The streams that reach the sinks.
    pub(crate) fn streams(&self) -> anyhow::Result<Arc<[Stream]>> {
        self.stages.streams()
    }

    /// The topic provider, if it is a plugin.
    pub(crate) fn provider(&self) -> Option<SharedProvider> {
        match &self.plugins.last()?.current().code {
            Implementation::Provider(provider) => Some(provider.clone()),
            Implementation::Transformer(_) => None,
        }
    }

    pub(super) fn stages(&self) -> &Stages {
        &self.stages
    }

    pub(super) fn plugin(&self, id: PluginId) -> &VersionedPlugin {
        &self.plugins[id.0]
    }

    pub(super) fn swap_count(&self) -> u64 {
        self.swap_count
    }

    pub(super) fn worker_config(&self) -> WorkerConfig {
        WorkerConfig { stages: self.stages.clone(), probation: self.probation.clone() }
    }

    pub(super) fn versions(&self, id: PluginId) -> Versions {
        let probation = self.probation.as_ref().filter(|probation| probation.plugin == id);
        self.plugin(id).describe(probation.map(|probation| probation.until_ms))
    }

    pub(super) fn all_versions(&self) -> Vec<Versions> {
        self.ids().map(|id| self.versions(id)).collect()
    }

    /// Notes that the stages are given the record at `offset`.
    pub(super) fn note_record(&mut self, partition: &TopicPartition, offset: i64) {
        for plugin in self.plugins.iter_mut().filter(|plugin| plugin.kind() == Kind::Transformer) {
            plugin.note_record(partition, offset);
        }
    }

    /// The plugin of this name, or the only one. Of several, it is the one of `kind`, or else the one swapped last.
    ///
    /// In a pipeline with no stage, a transformer takes the default transformer's place, under any name that is free.
    pub(super) fn find(&self, name: Option<&str>, kind: Option<Kind>) -> anyhow::Result<PluginId> {
        let is_free = |name| self.plugins.iter().skip(1).all(|provider| provider.name() != name);
        let has_no_stage = self.plugins.first().is_some_and(|first| first.current().is_default());
        if has_no_stage && kind == Some(Kind::Transformer) && name.is_none_or(is_free) {
            return Ok(PluginId(0));
        }
        if self.ids().next().is_none() {
            return Err(invalid!("the pipeline has no plugin to replace"));
        }
        let mut found: Vec<_> =
            self.ids().filter(|&id| name.is_none_or(|name| self.plugin(id).name() == name)).collect();
        if found.len() > 1 {
            found.retain(|&id| match kind {
                Some(kind) => self.plugin(id).kind() == kind,
                None => self.swapped_last == Some(id),
            });
        }
        if let [only] = found[..] {
            return Ok(only);
        }
        let names: Vec<_> = self.ids().map(|id| self.plugin(id).name().escape_debug().to_string()).collect();
        let names = names.join("`, `");
        Err(match name {
            Some(name) => invalid!("there is no stage `{}`: the stages are `{names}`", name.escape_debug()),
            None => invalid!("say which stage is meant: the stages are `{names}`"),
        })
    }

    /// Refuses to swap a transformer while another is on probation, which compares with the stages as they were.
    pub(super) fn allow_swap(&self, id: PluginId) -> anyhow::Result<()> {
        match &self.probation {
            Some(other) if other.plugin != id && self.plugin(id).kind() == Kind::Transformer => {
                Err(invalid!("{} is on probation: wait for its end, or roll it back", self.plugin(other.plugin)))
            }
            _ => Ok(()),
        }
    }

    /// Makes `version` live. A new version of a transformer cancels the probation of the one that it replaces.
    pub(super) fn replace(
        &mut self,
        id: PluginId,
        version: PluginVersion,
        reason: &Reason,
        probation: Option<ProbationTerms>,
        now: Instant,
    ) {
        let is_on_probation = probation.is_some();
        if let Implementation::Transformer(factory) = &version.code {
            let new_stages = self.stages.with(id.place(), factory);
            let old_stages = std::mem::replace(&mut self.stages, new_stages);
            self.probation = probation.map(|terms| Arc::new(Probation::begin(terms, id, old_stages, now)));
        }
        self.plugins[id.0].replace(version, reason, is_on_probation);
        self.swap_count += 1;
        self.swapped_last = Some(id);
    }

    pub(super) fn probation_end(&self) -> Option<Instant> {
        self.probation.as_ref().map(|probation| probation.until)
    }

    pub(super) fn pass_probation_if_due(&mut self, now: Instant) {
        let Some(probation) = self.probation.take_if(|probation| probation.is_over(now)) else { return };
        let plugin = self.plugin(probation.plugin);
        if let Some(previous) = plugin.previous() {
            previous.keep_spare(false);
        }
        probation.report(ProbationResult::Passed);
        tracing::info!("{plugin} has passed its probation");
    }

    /// The swap back from the version on `probation`, unless that probation has ended already.
    pub(super) fn rollback_of(&self, probation: &Arc<Probation>, why: String) -> Option<PreparedSwap> {
        if !Arc::ptr_eq(self.probation.as_ref()?, probation) {
            return None;
        }
        Some(PreparedSwap {
            plugin: probation.plugin,
            swaps_before: self.swap_count,
            version: self.plugin(probation.plugin).previous()?.clone(),
            instances: Vec::new(),
            probation: None,
            reason: Reason::Probation(why),
        })
    }

    fn ids(&self) -> impl Iterator<Item = PluginId> {
        (0..self.plugins.len()).map(PluginId).filter(|&id| !self.plugin(id).is_unused())
    }
}

fn load_plugin(
    kind: Kind,
    spec: &PluginSpec,
    compiled: &[(String, Plugin)],
    tenant: Option<&Arc<Tenant>>,
) -> anyhow::Result<VersionedPlugin> {
    // A provider and a transformer may have the same name, so one of the right kind is preferred.
    let named = compiled.iter().filter(|(name, _)| *name == spec.name).map(|(_, plugin)| plugin);
    let plugin = match named.max_by_key(|plugin| Kind::of(plugin) == kind) {
        Some(plugin) => plugin.clone(),
        None => Plugin::read(&spec.path).with_context(|| spec.describe())?,
    };
    let meter = Meter::new(tenant.cloned(), Priority::Live);
    let version = PluginVersion::new(kind, &plugin, spec.clone(), &meter)?;
    Ok(VersionedPlugin::new(version, meter))
}
