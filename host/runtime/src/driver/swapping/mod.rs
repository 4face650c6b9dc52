//! The versions of a pipeline's plugins, and the moment at which one takes over from another.

mod control;
mod stage;

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Context;
use crossbeam_channel::Receiver;
use spouthost_core::{Job, Remedy, Wait};

use self::stage::{Code, Edition, Stage, unix_millis};
use super::survey::SharedProvider;
use super::workers::Duty;
use super::{Batch, Driver};
use crate::invalid;
use crate::sandbox::{Meter, Plugin, PluginSpec};
use crate::swap::{Kind, Lineup, Reason, Swapped, Versions};
use crate::tenant::{Priority, Tenant};
use crate::transform::Transformer;

/// The plugins that can be swapped: the transformers in order, and then the provider.
#[derive(Default)]
pub(super) struct Stages {
    stages: Vec<Stage>,
    tenant: Option<Arc<Tenant>>,
    /// Counts changes, so that one that was prepared before another is known to be out of date.
    changes: u64,
    changed_last: Option<usize>,
    probation: Option<Arc<Probation>>,
    /// Whether the consumer of the tuples was told the streams once and for all.
    pub(super) has_fixed_streams: bool,
}

/// The time in which a new version is rolled back if it would give up a record that the old one handles.
pub(super) struct Probation {
    stage: usize,
    until: Instant,
    until_ms: i64,
    pub(super) fallback: Lineup,
}

/// A version that is configured and checked.
struct Change {
    stage: usize,
    edition: Edition,
    /// For the workers, one each.
    ready: Vec<Box<dyn Transformer>>,
    probation: Option<Duration>,
    reason: Reason,
}

impl Probation {
    pub(super) fn is_on(&self) -> bool {
        Instant::now() < self.until
    }
}

impl Stages {
    pub(super) fn new(tenant: Option<Arc<Tenant>>) -> Self {
        Self { tenant, ..Self::default() }
    }

    /// Configures the next stage, from its file unless it is `compiled` already.
    pub(super) fn load(&mut self, kind: Kind, spec: &PluginSpec, compiled: &[(String, Plugin)]) -> anyhow::Result<()> {
        // A provider and a transformer may have the same name.
        let named = compiled.iter().filter(|(name, _)| *name == spec.name).map(|(_, plugin)| plugin);
        let plugin = named.max_by_key(|plugin| Kind::of(plugin) == kind).cloned();
        let plugin = plugin.map_or_else(|| Plugin::read(&spec.path).with_context(|| spec.describe()), Ok)?;
        let meter = Meter::new(self.tenant.clone(), Priority::Live);
        self.stages.push(Stage::new(Edition::new(kind, &plugin, spec.clone(), &meter)?, meter));
        Ok(())
    }

    pub(super) fn lineup(&self) -> Lineup {
        Lineup::Plugins(self.stages.iter().filter_map(|stage| stage.current.edition.factory()).cloned().collect())
    }

    pub(super) fn provider(&self) -> Option<SharedProvider> {
        match &self.stages.last()?.current.edition.code {
            Code::Provider(provider) => Some(provider.clone()),
            Code::Transformer(_) => None,
        }
    }

    pub(super) fn note_job(&mut self, job: &Job<Batch>) {
        let (partition, offset) = (job.records.0.partition(), job.records.0.offsets()[job.range.start]);
        let transformers = self.stages.iter_mut().filter(|stage| stage.kind() == Kind::Transformer);
        transformers.for_each(|stage| stage.note_record(partition, offset));
    }

    pub(super) fn tend(&mut self) {
        if let Some(passed) = self.probation.take_if(|probation| !probation.is_on()) {
            let stage = &self.stages[passed.stage];
            stage.previous.iter().for_each(|previous| previous.edition.keep_spare(false));
            tracing::info!("{stage} has passed its probation");
        }
    }

    fn versions(&self, index: usize) -> Versions {
        let probation = self.probation.as_ref().filter(|probation| probation.stage == index);
        self.stages[index].versions(probation.map(|probation| probation.until_ms))
    }

    /// The stage of this name, or the only one. A provider and a transformer may have the same name.
    fn find(&self, name: Option<&str>, kind: Option<Kind>) -> anyhow::Result<usize> {
        let fits = |stage: &Stage| name.is_none_or(|name| stage.name() == name);
        let mut found: Vec<_> = (0..self.stages.len()).filter(|&index| fits(&self.stages[index])).collect();
        if found.len() > 1 {
            let is_meant = |index| kind.map_or(self.changed_last == Some(index), |it| self.stages[index].kind() == it);
            found.retain(|&index| is_meant(index));
        }
        let names = self.stages.iter().map(|stage| stage.name().escape_debug().to_string());
        let names = names.collect::<Vec<_>>().join("`, `");
        match (&found[..], name) {
            ([only], _) => Ok(*only),
            _ if self.stages.is_empty() => Err(invalid!("the pipeline has no plugin to replace")),
            (_, Some(name)) => Err(invalid!("there is no stage `{}`: the stages are `{names}`", name.escape_debug())),
            (_, None) => Err(invalid!("say which stage is meant: the stages are `{names}`")),
        }
    }

    /// There is one way back at a time.
    fn allow_change(&self, index: usize) -> anyhow::Result<()> {
        match &self.probation {
            Some(other) if other.stage != index && self.stages[index].kind() == Kind::Transformer => {
                Err(invalid!("{} is on probation: wait for its end, or roll it back", self.stages[other.stage]))
            }
            _ => Ok(()),
        }
    }
}

impl Driver {
    /// Returns the workers' old instances too, as they let go of them.
    fn take_over(&mut self, change: Change) -> (Versions, Option<Receiver<Box<dyn Transformer>>>) {
        let Change { stage: index, edition, ready, probation, reason } = change;
        let (stages, spec) = (&mut self.stages, Some(PluginSpec::clone(&edition.spec)));
        let code = edition.code.clone();
        stages.stages[index].succeed(edition, &reason, probation.is_some());
        (stages.changes, stages.changed_last) = (stages.changes + 1, Some(index));
        let retired = match code {
            Code::Provider(provider) => {
                self.survey.replace_provider(provider);
                None
            }
            Code::Transformer(_) => {
                stages.probation = probation.map(|time| {
                    let (until, until_ms) = (Instant::now() + time, unix_millis() + time.as_millis() as i64);
                    Arc::new(Probation { stage: index, until, until_ms, fallback: self.workers.lineup().clone() })
                });
                Some(self.workers.take_up(Duty { lineup: stages.lineup(), probation: stages.probation.clone() }, ready))
            }
        };
        let swapped = Swapped { versions: self.stages.versions(index), spec, reason };
        (self.hooks.on_swap)(&swapped);
        (swapped.versions, retired)
    }

    pub(super) fn fail_probation(&mut self, probation: &Arc<Probation>, why: String) {
        let is_current = self.stages.probation.as_ref().is_some_and(|current| Arc::ptr_eq(current, probation));
        let stage = probation.stage;
        if let Some(previous) = self.stages.stages[stage].previous.as_ref().filter(|_| is_current) {
            let (edition, reason) = (previous.edition.clone(), Reason::Probation(why));
            self.take_over(Change { stage, edition, ready: Vec::new(), probation: None, reason });
        }
    }

    /// Lets a new version try the records that the old one held or stopped at.
    pub(super) fn end_waits_for_plugin(&mut self) {
        if self.ending.is_some() {
            return;
        }
        for (_, id) in self.owned.iter() {
            if self.core.blocker(id).is_some_and(|blocker| matches!(blocker.wait, Wait::Hold | Wait::Stopped)) {
                // A record that cannot be tried again stays as it is.
                let _ = self.core.unstick(id, Remedy::Retry, None, Instant::now());
            }
        }
    }
}
