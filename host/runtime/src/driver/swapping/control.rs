//! Swaps, rehearsals and taps, as they are asked for. All that takes time is done on the caller's thread.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::Change;
use super::stage::{Code, Edition};
use crate::config::{HttpBody, Pipeline, SinkKind};
use crate::driver::outlets::check_streams;
use crate::driver::survey::Surveyor;
use crate::driver::{Control, Driver};
use crate::invalid;
use crate::sandbox::{InstanceFactory, Meter, Plugin, PluginSpec};
use crate::swap::{Kind, Lineup, Reason, Rehearsal, Swap, Tap, Trial, Versions};
use crate::tenant::Tenant;
use crate::transform::Transformer;

const LONGEST_PROBATION: Duration = Duration::from_secs(7 * 24 * 3600);
const LONGEST_REHEARSAL: Duration = Duration::from_secs(3600);

/// How long a swap waits for the workers to finish their batches. A slower one still changes over after its batch.
const HANDOVER: Duration = Duration::from_secs(5);

/// What a change of one stage is prepared against.
struct Snapshot {
    changes: u64,
    stage: usize,
    kind: Kind,
    current: Edition,
    previous: Option<Edition>,
    meter: Arc<Meter>,
    lineup: Lineup,
    has_fixed_streams: bool,
    workers: usize,
    surveyor: Surveyor,
    pipeline: Arc<Pipeline>,
    tenant: Option<Arc<Tenant>>,
    span: tracing::Span,
}

impl Control {
    /// Replaces a plugin between two batches, once the new one is configured and fits the sinks.
    ///
    /// After an error the old version runs on. Call it from a plain thread, as it runs the plugin.
    pub fn swap(&self, swap: Swap) -> anyhow::Result<Versions> {
        let kind = Kind::of(&swap.plugin);
        if swap.probation.is_some_and(|time| time > LONGEST_PROBATION) {
            return Err(invalid!("a probation lasts a week at most"));
        }
        if swap.probation.is_some() && kind == Kind::Provider {
            return Err(invalid!("only a transformer can be on probation, and this is a topic provider"));
        }
        self.change_stage(swap.stage.as_deref(), Some(kind), |now| {
            let edition = Edition::new(now.kind, &swap.plugin, now.named(&swap.spec), &now.meter)?;
            let change = now.prepare(edition, swap.probation, Reason::Swap)?;
            anyhow::ensure!((swap.is_wanted)(), "the swap was called off");
            Ok(change)
        })
    }

    /// Returns to the version before, with the settings and files that it had. `None` is the stage that changed last.
    pub fn rollback(&self, stage: Option<&str>) -> anyhow::Result<Versions> {
        self.change_stage(stage, None, |now| {
            let none =
                || invalid!("plugin {:?} has not been swapped since the pipeline started", now.current.spec.name);
            now.prepare(now.previous.clone().ok_or_else(none)?, None, Reason::Rollback)
        })
    }

    /// The versions of the transformers, in order, and then of the topic provider.
    pub fn versions(&self) -> anyhow::Result<Vec<Versions>> {
        self.call(|driver| Ok((0..driver.stages.stages.len()).map(|index| driver.stages.versions(index)).collect()))
    }

    /// The file, settings and limits of the stage that a [`Swap`] of `plugin` would replace.
    pub fn spec(&self, stage: Option<&str>, plugin: &Plugin) -> anyhow::Result<PluginSpec> {
        Ok(PluginSpec::clone(&self.snapshot(stage, Some(Kind::of(plugin)))?.current.spec))
    }

    /// Runs a candidate beside the live version for `time`, at most an hour, and sends its output nowhere.
    pub fn rehearse(&self, swap: Swap, time: Duration) -> anyhow::Result<Rehearsal> {
        if time > LONGEST_REHEARSAL {
            return Err(invalid!("a rehearsal lasts an hour at most"));
        }
        let now = self.snapshot(swap.stage.as_deref(), Some(Kind::of(&swap.plugin)))?;
        let (Kind::Transformer, Lineup::Plugins(live)) = (now.kind, &now.lineup) else {
            return Err(invalid!("only a transformer can be rehearsed, and this is a topic provider"));
        };
        let _entered = now.span.enter();
        let seat = self.call(|driver| driver.workers.feed().seat_for_rehearsal())?;
        let trial =
            Trial::new(&now.pipeline, now.tenant.clone(), live, now.stage, &swap.plugin, &now.named(&swap.spec))?;
        now.check_against_sinks(trial.candidate())?;
        trial.run(&seat, time)
    }

    /// Samples at most `per_second` live records, with the tuples made from them, until the tap is dropped.
    pub fn tap(&self, per_second: u32) -> anyhow::Result<Tap> {
        self.call(move |driver| {
            if !driver.pipeline.samples {
                return Err(invalid!("the pipeline forbids showing its records (`samples = false`)"));
            }
            Tap::new(driver.workers.feed(), per_second)
        })
    }

    fn change_stage(
        &self,
        stage: Option<&str>,
        kind: Option<Kind>,
        prepare: impl Fn(&Snapshot) -> anyhow::Result<Change>,
    ) -> anyhow::Result<Versions> {
        loop {
            let now = self.snapshot(stage, kind)?;
            let (change, changes) = (now.span.in_scope(|| prepare(&now))?, now.changes);
            let taken_over = self.call(move |driver| {
                driver.stages.allow_change(change.stage)?;
                Ok((driver.stages.changes == changes).then(|| driver.take_over(change)))
            })?;
            match taken_over {
                Some((versions, retired)) => {
                    let deadline = Instant::now() + HANDOVER;
                    while retired.as_ref().is_some_and(|retired| retired.recv_deadline(deadline).is_ok()) {}
                    return Ok(versions);
                }
                // Going back again would undo the change that came between.
                None if kind.is_none() => anyhow::bail!("the pipeline's plugins changed meanwhile, so look again"),
                None => {}
            }
        }
    }

    fn snapshot(&self, stage: Option<&str>, kind: Option<Kind>) -> anyhow::Result<Snapshot> {
        let name = stage.map(str::to_owned);
        self.call(move |driver| Ok(Snapshot::new(driver, driver.stages.find(name.as_deref(), kind)?)))
    }
}

impl Snapshot {
    fn new(driver: &Driver, index: usize) -> Self {
        let stage = &driver.stages.stages[index];
        Self {
            changes: driver.stages.changes,
            stage: index,
            kind: stage.kind(),
            current: stage.current.edition.clone(),
            previous: stage.previous.as_ref().map(|previous| previous.edition.clone()),
            meter: stage.meter.clone(),
            lineup: driver.workers.lineup().clone(),
            has_fixed_streams: driver.stages.has_fixed_streams,
            workers: driver.workers.started(),
            surveyor: driver.survey.surveyor(),
            pipeline: driver.pipeline.clone(),
            tenant: driver.stages.tenant.clone(),
            span: tracing::Span::current(),
        }
    }

    /// A stage keeps its name through all its versions.
    fn named(&self, spec: &PluginSpec) -> PluginSpec {
        PluginSpec { name: self.current.spec.name.clone(), ..spec.clone() }
    }

    fn prepare(&self, edition: Edition, probation: Option<Duration>, reason: Reason) -> anyhow::Result<Change> {
        let ready = match &edition.code {
            Code::Transformer(factory) => self.instances_with(factory)?,
            Code::Provider(provider) => self.surveyor.try_provider(provider).map(|()| Vec::new())?,
        };
        Ok(Change { stage: self.stage, edition, ready, probation, reason })
    }

    fn instances_with(&self, factory: &InstanceFactory) -> anyhow::Result<Vec<Box<dyn Transformer>>> {
        let lineup = self.lineup.with(self.stage, factory);
        self.check_against_sinks(&lineup)?;
        (0..self.workers).map(|_| lineup.ready()).collect()
    }

    fn check_against_sinks(&self, lineup: &Lineup) -> anyhow::Result<()> {
        let streams = lineup.streams()?;
        if self.has_fixed_streams && streams != self.lineup.streams()? {
            return Err(invalid!("it declares other streams than those that the tuples' consumer was told"));
        }
        for stream in streams.iter().filter(|stream| stream.value_index().is_none()) {
            let mut sinks = self.pipeline.sinks.iter().filter(|sink| sink.takes(stream.name()));
            if sinks.any(|sink| matches!(&sink.kind, SinkKind::Http(http) if http.body == HttpBody::Value)) {
                return Err(invalid!("stream `{}` has no field `value` for the http sink to send", stream.name()));
            }
        }
        check_streams(&self.pipeline.sinks, &streams)
    }
}
