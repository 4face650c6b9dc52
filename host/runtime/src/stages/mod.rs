//! Runs a pipeline's stages on worker threads, and swaps their plugins while records flow.
//!
//! The pipeline's thread owns the [`StageRunner`]. The workers, and callers with a [`StageHandle`], send it [`StageEvent`]s,
//! and it answers each with the [`Effect`] that the pipeline must carry out.

mod batch;
mod coding;
mod comparison;
mod decoded;
mod event;
mod handle;
mod input;
mod job;
mod job_result;
mod list;
mod live;
mod pool;
mod prepare;
mod probation;
mod streams;
mod version;
mod worker;

use std::sync::Arc;
use std::time::Instant;

pub(crate) use self::batch::Batch;
pub(crate) use self::event::{Effect, EventSender, StageEvent};
use self::event::{StageMessage, StageRequest};
pub(crate) use self::handle::StageHandle;
pub(crate) use self::input::{Input, Restore};
pub(crate) use self::job::Work;
pub(crate) use self::job_result::Finished;
pub(crate) use self::live::LiveStages;
use self::pool::WorkerPool;
use self::prepare::{Applied, PreparedSwap, Snapshot};
use self::version::Implementation;
use crate::config::Pipeline;
use crate::inspection;
use crate::lookup::Sources;
use crate::model::Reply;
use crate::registry::Registry;
use crate::state::LocalCopy;
use crate::swap::{Broadcast, Kind, ProbationResult, Swapped, Tap};
use crate::tenant::Tenant;
use crate::transform::SharedProvider;

/// Checks that a new topic provider gives a pattern for the topics that exist. It may block.
pub(crate) type ProviderCheck = Box<dyn Fn(&SharedProvider) -> anyhow::Result<()> + Send + Sync>;

/// Owns the stages' versions, the probation and the workers of one pipeline. None of its methods blocks.
pub(crate) struct StageRunner {
    setup: Arc<StageSetup>,
    live: LiveStages,
    workers: WorkerPool,
    broadcast: Arc<Broadcast>,
}

/// What stays the same throughout a run.
pub(crate) struct StageSetup {
    pub(crate) pipeline: Arc<Pipeline>,
    pub(crate) tenant: Option<Arc<Tenant>>,
    pub(crate) input: Input,
    pub(crate) registry: Option<Arc<Registry>>,
    pub(crate) state: Option<Arc<LocalCopy>>,
    pub(crate) lookups: Arc<Sources>,
    /// Whether the tuples' consumer was told the streams at the start, so that no swap may change them.
    pub(crate) has_fixed_streams: bool,
    pub(crate) check_provider: ProviderCheck,
    pub(crate) events: EventSender,
}

impl StageRunner {
    pub(crate) fn new(live: LiveStages, setup: StageSetup, now: Instant) -> Self {
        setup.lookups.prepare(live.stages().lookups());
        let setup = Arc::new(setup);
        let broadcast = Arc::<Broadcast>::default();
        let workers = WorkerPool::new(setup.clone(), broadcast.clone(), live.worker_config(), now);
        Self { setup, live, workers, broadcast }
    }

    /// How many jobs the core may have under way.
    pub(crate) fn capacity(&self) -> usize {
        self.workers.capacity()
    }

    /// The SHA-256 of the stage whose tuples go to the sinks, if that stage is a plugin.
    pub(crate) fn last_sha256(&self) -> Option<&str> {
        self.live.stages().last_sha256()
    }

    pub(crate) fn has_stage(&self, name: &str) -> bool {
        self.live.stages().has(name)
    }

    /// How the sources of the live `lookup` stages are doing.
    pub(crate) fn lookups(&self) -> Vec<inspection::Lookup> {
        self.live.stages().lookups().filter_map(|stage| self.setup.lookups.inspect(stage)).collect()
    }

    /// Gives a job to a worker. `slot` is a small number that no other owned partition has.
    pub(crate) fn submit(&mut self, slot: usize, work: Work) {
        let records = &work.job.records.0;
        self.live.note_record(records.partition(), records.offsets()[work.job.range.start]);
        self.workers.submit(slot, work);
    }

    /// Takes one event. The caller must carry out the effect before it hands in the next event.
    pub(crate) fn handle(&mut self, event: StageEvent, now: Instant) -> Option<Effect> {
        match event.0 {
            StageMessage::Transformed { finished, took } => {
                self.workers.note_work(took);
                Some(Effect::Transformed(finished))
            }
            StageMessage::WorkerFailed(error) => Some(Effect::Failed(error)),
            StageMessage::WorkerSwapped => Some(Effect::RetryHeld),
            StageMessage::ProbationFailed { probation, why } => {
                let rollback = self.live.rollback_of(&probation, why.clone())?;
                let (effect, _) = self.apply(rollback, now);
                probation.report(ProbationResult::Failed(why));
                Some(effect)
            }
            StageMessage::Request(request) => self.answer(request, now),
        }
    }

    /// When [`tick`](Self::tick) is next due if no event comes first.
    pub(crate) fn deadline(&self) -> Option<Instant> {
        [self.live.probation_end(), self.workers.deadline()].into_iter().flatten().min()
    }

    /// Ends a probation whose time is up, and fits the number of workers to the load and the owned `partitions`.
    pub(crate) fn tick(&mut self, now: Instant, partitions: usize) {
        self.live.pass_probation_if_due(now);
        self.workers.resize(now, partitions);
    }

    fn answer(&mut self, request: StageRequest, now: Instant) -> Option<Effect> {
        match request {
            StageRequest::Apply(swap, reply) => return self.apply_if_allowed(*swap, reply, now),
            StageRequest::Snapshot { stage, kind, reply } => reply.send(self.snapshot(stage.as_deref(), kind)),
            StageRequest::Versions(reply) => reply.send(Ok(self.live.all_versions())),
            StageRequest::Rehearse(reply) => reply.send(self.broadcast.subscribe_rehearsal()),
            StageRequest::Tap { per_second, reply } => reply.send(self.tap(per_second)),
        }
        None
    }

    fn apply_if_allowed(&mut self, swap: PreparedSwap, reply: Reply<Option<Applied>>, now: Instant) -> Option<Effect> {
        if let Err(error) = self.live.allow_swap(swap.plugin) {
            reply.send(Err(error));
            return None;
        }
        if swap.swaps_before != self.live.swap_count() {
            reply.send(Ok(None));
            return None;
        }
        let (effect, applied) = self.apply(swap, now);
        reply.send(Ok(Some(applied)));
        Some(effect)
    }

    fn apply(&mut self, swap: PreparedSwap, now: Instant) -> (Effect, Applied) {
        let PreparedSwap { plugin, version, instances, probation, reason, .. } = swap;
        let spec = (!version.is_default()).then(|| version.spec.as_ref().clone());
        let code = version.code.clone();
        self.live.replace(plugin, version, &reason, probation, now);
        self.setup.lookups.prepare(self.live.stages().lookups());
        let (provider, old_instances) = match code {
            Implementation::Provider(provider) => (Some(provider), None),
            Implementation::Transformer(_) => (None, Some(self.workers.swap(self.live.worker_config(), instances))),
        };
        let versions = self.live.versions(plugin);
        let swapped = Box::new(Swapped { versions: versions.clone(), spec, reason });
        (Effect::Swapped { swapped, provider }, Applied { versions, old_instances })
    }

    fn snapshot(&self, stage: Option<&str>, kind: Option<Kind>) -> anyhow::Result<Snapshot> {
        let plugin = self.live.find(stage, kind)?;
        Ok(Snapshot::new(&self.live, plugin, self.setup.clone(), self.workers.started()))
    }

    fn tap(&self, per_second: u32) -> anyhow::Result<Tap> {
        self.setup.pipeline.require_samples()?;
        Tap::new(&self.broadcast, per_second)
    }
}
