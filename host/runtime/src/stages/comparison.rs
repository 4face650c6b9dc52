//! Runs a rehearsal, which compares a candidate with the live version on live records.
//!
//! The live version runs here too, in an instance of its own. So both versions are timed alike and see the same
//! records, which matters to a plugin that remembers some when batches are missed. Each batch starts from the state that
//! the live job had, its writes are then dropped, and its lookups get the live job's answers.

use std::ops::Range;
use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context as _, anyhow};

use super::list::{StageFactory, Stages};
use super::prepare::Snapshot;
use crate::batch::Records;
use crate::config::SinkKind;
use crate::sandbox::{InstanceFactory, Meter, Plugin, PluginSpec, STACK_BYTES, lower_priority};
use crate::swap::{Cost, Difference, Outcome, Rehearsal, Sample, Subscriber};
use crate::tenant::{Priority, Tenant};
use crate::transform::context::{JobState, Lookups};
use crate::transform::{Context, Refusal, Transformed, Transformer};

const DIFFERENCES_OF_A_KIND: u64 = 3;
const LOWEST_PRIORITY: i32 = 19;

pub(super) struct Comparison {
    live: Side,
    candidate: Side,
    tenant: Option<Arc<Tenant>>,
    may_show_records: bool,
    writes_only_kafka: bool,
    report: Rehearsal,
}

/// The pipeline's stages, with one of the two versions that are compared.
struct Side {
    stages: Stages,
    transformer: Box<dyn Transformer>,
    /// Counts the compared version, and no other stage.
    meter: Arc<Meter>,
    cost: Cost,
    cpu_to_start: f64,
    records: usize,
    context: Context,
}

impl Comparison {
    /// Configures `candidate` with `spec`, and a copy of the `live` version.
    pub(super) fn new(
        snapshot: &Snapshot,
        live: &StageFactory,
        candidate: &Plugin,
        spec: &PluginSpec,
    ) -> anyhow::Result<Self> {
        let mut sinks = snapshot.setup.pipeline.sinks.iter();
        Ok(Self {
            candidate: Side::new(snapshot, |meter| {
                InstanceFactory::new(candidate, spec, meter).map(StageFactory::Wasm)
            })?,
            live: Side::new(snapshot, |meter| live.apart(meter))?,
            tenant: snapshot.setup.tenant.clone(),
            may_show_records: snapshot.setup.pipeline.samples,
            writes_only_kafka: sinks.all(|sink| matches!(sink.kind, SinkKind::Kafka(_))),
            report: Rehearsal { stage: spec.name.clone(), ..Rehearsal::default() },
        })
    }

    pub(super) fn candidate(&self) -> &Stages {
        &self.candidate.stages
    }

    /// Compares for `length`, or until the pipeline ends, on a thread of the lowest priority.
    pub(super) fn run(self, subscriber: &Subscriber, length: Duration) -> anyhow::Result<Rehearsal> {
        let builder = thread::Builder::new().name("spout-rehearsal".into()).stack_size(STACK_BYTES);
        thread::scope(|scope| {
            let thread = builder.spawn_scoped(scope, move || {
                lower_priority(LOWEST_PRIORITY);
                self.compare_until(subscriber, Instant::now() + length)
            })?;
            thread.join().map_err(|_| anyhow!("the rehearsal panicked"))?
        })
    }

    fn compare_until(mut self, subscriber: &Subscriber, deadline: Instant) -> anyhow::Result<Rehearsal> {
        while Instant::now() < deadline
            && let Ok(Some(sample)) = subscriber.next(deadline)
        {
            self.compare(&sample, deadline)?;
            (self.live.context, self.candidate.context) = Default::default();
        }
        let missed = subscriber.offered_records().saturating_sub(self.report.records);
        Ok(Rehearsal { missed, live: self.live.cost(), candidate: self.candidate.cost(), ..self.report })
    }

    /// Either side may answer for fewer records than it is given, so the live side catches up after each call.
    fn compare(&mut self, sample: &Sample, deadline: Instant) -> anyhow::Result<()> {
        let records = sample.tuples.all().records();
        let mut next = sample.range.start;
        let mut attempt = sample.attempt;
        let lookups: Arc<dyn Lookups> = sample.answers.clone().unwrap_or_default();
        let context =
            Context { state: sample.state.clone().map(JobState::new), lookups: Some(lookups), ..Context::default() };
        (self.live.context, self.candidate.context) = (context.clone(), context);
        while next < sample.range.end && self.may_go_on(deadline) {
            let candidate_start = next;
            let candidate = self.candidate.call(records, next..sample.range.end, attempt);
            let candidate = candidate.context("the candidate cannot go on")?;
            let candidate_end = candidate_start + candidate.answered();
            while next < candidate_end {
                let live_start = next;
                let live = self.live.call(records, next..candidate_end, attempt)?;
                next += live.answered();
                attempt = 1;
                for index in live_start..next {
                    let sides = [(&live, live_start), (&candidate, candidate_start)];
                    if sides
                        .iter()
                        .any(|&(side, start)| refusal_of(side, start, index).is_some_and(|it| it.stage.is_service))
                    {
                        continue;
                    }
                    let [live, candidate] = sides.map(|(side, start)| outcome_of(side, start, index));
                    let is_same_in_kafka = || {
                        let [live, candidate] = sides.map(|(side, _)| Outcome::for_kafka(&side.tuples, index));
                        live == candidate
                    };
                    let is_same = live == candidate || self.writes_only_kafka && is_same_in_kafka();
                    self.count(records, index, &live, &candidate, is_same);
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

    fn count(&mut self, records: &Records, index: usize, live: &Outcome, candidate: &Outcome, is_same: bool) {
        let report = &mut self.report;
        report.records += 1;
        let differing = match (live.is_refused(), candidate.is_refused()) {
            (false, true) => &mut report.failing,
            (true, false) => &mut report.fixed,
            (false, false) if !is_same => &mut report.changed,
            _ => {
                report.same += 1;
                return;
            }
        };
        *differing += 1;
        if self.may_show_records && *differing <= DIFFERENCES_OF_A_KIND {
            let record = records.get(index);
            report.samples.push(Difference {
                topic: record.topic.to_owned(),
                partition: record.partition,
                offset: record.offset,
                live: live.shown(),
                candidate: candidate.shown(),
            });
        }
    }
}

impl Side {
    fn new(
        snapshot: &Snapshot,
        configure: impl FnOnce(&Arc<Meter>) -> anyhow::Result<StageFactory>,
    ) -> anyhow::Result<Self> {
        let new_meter = || Meter::new(snapshot.setup.tenant.clone(), Priority::Background);
        let meter = new_meter();
        let version = configure(&meter)?;
        let stages = snapshot.stages.isolated_with(snapshot.plugin.place(), &version, new_meter)?;
        let transformer = stages.ready()?;
        let cost = Cost { sha256: version.stage().sha256.clone(), ..Cost::default() };
        Ok(Self {
            stages,
            transformer,
            cpu_to_start: meter.usage().cpu_seconds,
            meter,
            cost,
            records: 0,
            context: Context::default(),
        })
    }

    fn call(&mut self, records: &Arc<Records>, range: Range<usize>, attempt: u32) -> anyhow::Result<Transformed> {
        let transformed = self.context.transform(&mut *self.transformer, records, range, attempt)?;
        self.records += transformed.answered();
        self.cost.memory = self.cost.memory.max(self.meter.usage().memory);
        Ok(transformed)
    }

    fn cost(&self) -> Cost {
        let seconds = self.meter.usage().cpu_seconds - self.cpu_to_start;
        Cost { micros_per_record: seconds * 1e6 / self.records.max(1) as f64, ..self.cost.clone() }
    }
}

/// The outcome of the record at `index`, in a call that began at `start`.
fn outcome_of(transformed: &Transformed, start: usize, index: usize) -> Outcome {
    Outcome::of(&transformed.tuples, index, refusal_of(transformed, start, index))
}

fn refusal_of(transformed: &Transformed, start: usize, index: usize) -> Option<&Refusal> {
    transformed.refusal.as_ref().filter(|_| index == start + transformed.done)
}
