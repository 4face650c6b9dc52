//! Swaps, rehearsals and taps, from any thread but the pipeline's. All that takes time runs on the caller's thread.

use std::time::{Duration, Instant};

use anyhow::{bail, ensure};

use super::comparison::Comparison;
use super::event::{EventSender, StageRequest};
use super::prepare::{Applied, PreparedSwap, Snapshot};
use super::probation::ProbationTerms;
use super::version::{Implementation, PluginVersion};
use crate::invalid;
use crate::sandbox::{Plugin, PluginSpec};
use crate::swap::{Kind, Reason, Rehearsal, Swap, Tap, Versions};

const LONGEST_REHEARSAL: Duration = Duration::from_secs(3600);

/// How long a swap waits for the workers to finish their batches. A slower worker still swaps after its batch.
const WORKERS_WAIT: Duration = Duration::from_secs(5);

/// Makes requests of a [`StageRunner`](super::StageRunner). [`Control`](crate::Control) documents the methods.
pub(crate) struct StageHandle(EventSender);

impl StageHandle {
    pub(crate) fn new(events: EventSender) -> Self {
        Self(events)
    }

    pub(crate) fn swap(&self, swap: &Swap) -> anyhow::Result<Versions> {
        let kind = Kind::of(&swap.plugin);
        if swap.probation.is_some_and(|length| length > Swap::LONGEST_PROBATION) {
            return Err(invalid!("a probation lasts a week at most"));
        }
        if swap.probation.is_some() && kind == Kind::Provider {
            return Err(invalid!("only a transformer can be on probation, and this is a topic provider"));
        }
        // If another swap comes between, this one is prepared again, against the stages as they then are.
        loop {
            let snapshot = self.snapshot(swap.stage.as_deref(), Some(kind))?;
            let prepared = snapshot.span.in_scope(|| prepare_swap(&snapshot, swap))?;
            if let Some(versions) = self.apply(prepared)? {
                return Ok(versions);
            }
        }
    }

    pub(crate) fn remove_stage(&self) -> anyhow::Result<()> {
        loop {
            let snapshot = self.snapshot(None, Some(Kind::Transformer))?;
            if snapshot.current.kind() != Kind::Transformer || snapshot.stages.count() > 1 {
                return Err(invalid!("only a pipeline's one stage can be taken out while it runs"));
            }
            if snapshot.current.is_default() {
                return Ok(());
            }
            let default = PluginVersion::default_of(&snapshot.setup.pipeline);
            if self.apply(snapshot.prepare(default, None, Reason::Swap)?)?.is_some() {
                return Ok(());
            }
        }
    }

    pub(crate) fn rollback(&self, stage: Option<&str>) -> anyhow::Result<Versions> {
        let snapshot = self.snapshot(stage, None)?;
        let Some(previous) = snapshot.previous.clone() else {
            let name = &snapshot.current.spec.name;
            return Err(invalid!("plugin {name:?} has not been swapped since the pipeline started"));
        };
        let prepared = snapshot.span.in_scope(|| snapshot.prepare(previous, None, Reason::Rollback))?;
        match self.apply(prepared)? {
            Some(versions) => Ok(versions),
            // A second try would undo the swap that came between.
            None => bail!("the pipeline's plugins changed meanwhile: check their versions, and try again"),
        }
    }

    pub(crate) fn versions(&self) -> anyhow::Result<Vec<Versions>> {
        self.0.ask(StageRequest::Versions)
    }

    pub(crate) fn spec(&self, stage: Option<&str>, plugin: &Plugin) -> anyhow::Result<PluginSpec> {
        let snapshot = self.snapshot(stage, Some(Kind::of(plugin)))?;
        Ok(PluginSpec::clone(&snapshot.current.spec))
    }

    pub(crate) fn rehearse(&self, swap: &Swap, length: Duration) -> anyhow::Result<Rehearsal> {
        if length > LONGEST_REHEARSAL {
            return Err(invalid!("a rehearsal lasts an hour at most"));
        }
        let snapshot = self.snapshot(swap.stage.as_deref(), Some(Kind::of(&swap.plugin)))?;
        let Implementation::Transformer(live) = &snapshot.current.code else {
            return Err(invalid!("only a transformer can be rehearsed, and this is a topic provider"));
        };
        let _entered = snapshot.span.enter();
        let subscriber = self.0.ask(StageRequest::Rehearse)?;
        let comparison = Comparison::new(&snapshot, live, &swap.plugin, &snapshot.named(swap))?;
        snapshot.check_against_sinks(comparison.candidate())?;
        comparison.run(&subscriber, length)
    }

    pub(crate) fn tap(&self, per_second: u32) -> anyhow::Result<Tap> {
        self.0.ask(|reply| StageRequest::Tap { per_second, reply })
    }

    fn snapshot(&self, stage: Option<&str>, kind: Option<Kind>) -> anyhow::Result<Snapshot> {
        self.0.ask(|reply| StageRequest::Snapshot { stage: stage.map(str::to_owned), kind, reply })
    }

    /// Returns `None`, and changes nothing, if another swap was made after this one's snapshot.
    fn apply(&self, swap: PreparedSwap) -> anyhow::Result<Option<Versions>> {
        let applied = self.0.ask(|reply| StageRequest::Apply(Box::new(swap), reply))?;
        let Some(Applied { versions, old_instances }) = applied else { return Ok(None) };
        // The pipeline takes events in order, so it has called the user's hook by the time that it answers again.
        let _ = self.versions();
        if let Some(old_instances) = old_instances {
            // Dropping an instance takes time, and here no record waits for it.
            let deadline = Instant::now() + WORKERS_WAIT;
            while let Ok(instance) = old_instances.recv_deadline(deadline) {
                drop(instance);
            }
        }
        Ok(Some(versions))
    }
}

fn prepare_swap(snapshot: &Snapshot, swap: &Swap) -> anyhow::Result<PreparedSwap> {
    let spec = snapshot.named(swap);
    let version = PluginVersion::new(snapshot.current.kind(), &swap.plugin, spec, &snapshot.meter)?;
    let probation = swap.probation.map(|length| ProbationTerms { length, on_end: swap.on_probation_end.clone() });
    let prepared = snapshot.prepare(version, probation, Reason::Swap)?;
    ensure!((swap.is_wanted)(), "the swap was called off");
    Ok(prepared)
}
