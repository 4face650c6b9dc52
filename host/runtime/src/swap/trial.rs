//! Runs a rehearsal.
//!
//! The live version runs here too, in an instance of its own. So both see the same records, which matters to a plugin
//! with state when batches are missed, and both are timed alike.

use std::ops::Range;
use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, anyhow};

use super::feed::{Seat, Sighting};
use super::{Cost, Difference, Lineup, Rehearsal, outcome};
use crate::batch::Records;
use crate::config::Pipeline;
use crate::sandbox::{InstanceFactory, Meter, Plugin, PluginSpec, STACK_BYTES, lower_priority};
use crate::tenant::{Priority, Tenant};
use crate::transform::{Transformed, Transformer};

const SAMPLES_OF_A_KIND: u64 = 3;
const MAX_SAMPLE_BYTES: usize = 64 << 10;

pub(crate) struct Trial {
    live: Side,
    candidate: Side,
    tenant: Option<Arc<Tenant>>,
    takes_samples: bool,
    report: Rehearsal,
}

/// The pipeline's stages, with one version of the stage in question.
struct Side {
    lineup: Lineup,
    transformer: Box<dyn Transformer>,
    /// Counts that stage alone.
    meter: Arc<Meter>,
    cost: Cost,
    cpu_to_start: f64,
    records: usize,
}

/// What a side made of one record.
struct Outcome {
    is_refused: bool,
    json: Vec<u8>,
}

impl Trial {
    pub(crate) fn new(
        pipeline: &Pipeline,
        tenant: Option<Arc<Tenant>>,
        stages: &[InstanceFactory],
        stage: usize,
        plugin: &Plugin,
        spec: &PluginSpec,
    ) -> anyhow::Result<Self> {
        let meter = || Meter::new(tenant.clone(), Priority::Background);
        let side = |make: &dyn Fn(&Arc<Meter>) -> anyhow::Result<InstanceFactory>| {
            let own = meter();
            let factories = stages.iter().enumerate();
            let factories =
                factories.map(|(index, other)| if index == stage { make(&own) } else { other.apart(&meter()) });
            Side::new(factories.collect::<anyhow::Result<_>>()?, stage, own.clone())
        };
        Ok(Self {
            candidate: side(&|meter| InstanceFactory::new(plugin, spec, meter))?,
            live: side(&|meter| stages[stage].apart(meter))?,
            tenant,
            takes_samples: pipeline.samples,
            report: Rehearsal { stage: spec.name.clone(), ..Rehearsal::default() },
        })
    }

    pub(crate) fn candidate(&self) -> &Lineup {
        &self.candidate.lineup
    }

    /// Watches for `time`, or until the pipeline ends, on a thread that every other goes before.
    pub(crate) fn run(self, seat: &Seat, time: Duration) -> anyhow::Result<Rehearsal> {
        let builder = thread::Builder::new().name("spout-rehearsal".into()).stack_size(STACK_BYTES);
        thread::scope(|scope| {
            let watcher = builder.spawn_scoped(scope, move || {
                lower_priority(19);
                self.watch(seat, Instant::now() + time)
            })?;
            watcher.join().map_err(|_| anyhow!("the rehearsal panicked"))?
        })
    }

    fn watch(mut self, seat: &Seat, deadline: Instant) -> anyhow::Result<Rehearsal> {
        while Instant::now() < deadline
            && let Ok(Some(sighting)) = seat.next(deadline)
        {
            self.compare(&sighting, deadline)?;
        }
        let missed = seat.shown_records().saturating_sub(self.report.records);
        Ok(Rehearsal { missed, live: self.live.cost(), candidate: self.candidate.cost(), ..self.report })
    }

    fn compare(&mut self, sighting: &Sighting, deadline: Instant) -> anyhow::Result<()> {
        let (records, mut rest, mut attempt) =
            (sighting.tuples.all().records(), sighting.range.clone(), sighting.attempt);
        while !rest.is_empty() && self.may_go_on(deadline) {
            let candidate =
                self.candidate.call(records, rest.clone(), attempt).context("the candidate cannot go on")?;
            let end = rest.start + candidate.done + usize::from(candidate.refusal.is_some());
            let candidate_start = rest.start;
            while rest.start < end {
                let (start, live) = (rest.start, self.live.call(records, rest.start..end, attempt)?);
                (rest.start, attempt) = (start + live.done + usize::from(live.refusal.is_some()), 1);
                for index in start..rest.start {
                    let outcomes = [Outcome::of(&live, start, index), Outcome::of(&candidate, candidate_start, index)];
                    self.count(records, index, outcomes);
                }
            }
        }
        Ok(())
    }

    /// The tenant pays for a rehearsal, but only with what its live pipelines leave.
    fn may_go_on(&self, deadline: Instant) -> bool {
        let now = Instant::now();
        now < deadline && self.tenant.as_ref().is_none_or(|tenant| tenant.budget.has_spare_cpu(now))
    }

    fn count(&mut self, records: &Records, index: usize, [live, candidate]: [Outcome; 2]) {
        let report = &mut self.report;
        report.records += 1;
        let differing = match (live.is_refused, candidate.is_refused) {
            (false, true) => &mut report.failing,
            (true, false) => &mut report.fixed,
            (false, false) if live.json != candidate.json => &mut report.changed,
            _ => return report.same += 1,
        };
        *differing += 1;
        if self.takes_samples && *differing <= SAMPLES_OF_A_KIND {
            let record = records.get(index);
            let (topic, partition, offset) = (record.topic.to_owned(), record.partition, record.offset);
            let (live, candidate) = (live.sample(), candidate.sample());
            report.samples.push(Difference { topic, partition, offset, live, candidate });
        }
    }
}

impl Side {
    fn new(factories: Vec<InstanceFactory>, stage: usize, meter: Arc<Meter>) -> anyhow::Result<Self> {
        let cost = Cost { sha256: factories[stage].stage.sha256.clone(), ..Cost::default() };
        let lineup = Lineup::Plugins(factories);
        let transformer = lineup.ready()?;
        Ok(Self { lineup, transformer, cpu_to_start: meter.usage().cpu_seconds, meter, cost, records: 0 })
    }

    fn call(&mut self, records: &Arc<Records>, range: Range<usize>, attempt: u32) -> anyhow::Result<Transformed> {
        let transformed = self.transformer.transform_batch(records, range, attempt)?;
        self.records += transformed.done + usize::from(transformed.refusal.is_some());
        self.cost.memory = self.cost.memory.max(self.meter.usage().memory);
        Ok(transformed)
    }

    fn cost(&self) -> Cost {
        let seconds = self.meter.usage().cpu_seconds - self.cpu_to_start;
        Cost { micros_per_record: seconds * 1e6 / self.records.max(1) as f64, ..self.cost.clone() }
    }
}

impl Outcome {
    /// That of the record at `index`, in a call that began at `start`.
    fn of(transformed: &Transformed, start: usize, index: usize) -> Self {
        let (refusal, mut json) =
            (transformed.refusal.as_ref().filter(|_| index == start + transformed.done), vec![b'{']);
        outcome::write(&transformed.tuples, index, refusal, &mut json);
        json.push(b'}');
        Self { is_refused: refusal.is_some(), json }
    }

    fn sample(&self) -> serde_json::Value {
        let shown = Some(&self.json).filter(|json| json.len() <= MAX_SAMPLE_BYTES);
        let shown = shown.and_then(|json| serde_json::from_slice(json).ok());
        shown.unwrap_or_else(|| serde_json::json!({ "omitted_bytes": self.json.len() }))
    }
}
