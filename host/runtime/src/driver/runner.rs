//! From a pipeline's description to its running thread.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use anyhow::anyhow;
use parking_lot::Mutex;

use super::committer::{Committer, Method};
use super::{Control, Core, Driver, Hooks, Journal, Membership, Message, Owned, Rebalance, Span, Summary, Survey};
use crate::batch::Stream;
use crate::config::{self, Pipeline, Replaced, SinkKind, TopicFilter};
use crate::kafka::{
    Consumer, ConsumerFactory, DefaultConsumerFactory, OffsetReader, ProducerFactory, SourcePartitions, Transactions,
    share_reader,
};
use crate::sandbox::Plugin;
use crate::sink::{self, Guarded, OwnSink, Sink, Sinks};
use crate::stages::{self, Input, LiveStages, Restore, StageRunner};
use crate::swap::Swapped;
use crate::tenant::{Buffers, Tenant};
use crate::transform::{PatternProvider, SharedProvider, Transformer};
use crate::{Guarantee, Invalid, Offsets, invalid};

/// A broker can be set to keep commits for as little as a minute.
const COMMIT_RENEWAL: Duration = Duration::from_secs(15);

type OnEnd = Box<dyn FnOnce(Result<&Summary, &anyhow::Error>) + Send>;

/// Starts a pipeline that delivers to its own sinks, as `spout run` does.
///
/// ```no_run
/// use spouthost::Runner;
/// use spouthost::config::{Overrides, Pipeline};
///
/// let pipeline = Pipeline::load("orders.toml".as_ref(), &Overrides::default())?;
/// let summary = Runner::new(pipeline).start()?.wait()?;
/// println!("{} records", summary.counts.transformed);
/// # anyhow::Ok(())
/// ```
pub struct Runner {
    pub(crate) pipeline: Pipeline,
    tenant: Option<Arc<Tenant>>,
    transformer: Option<Box<dyn Transformer>>,
    provider: Option<SharedProvider>,
    /// Plugins whose files need not be read, by the names of their stages.
    compiled: Vec<(String, Plugin)>,
    is_paused: bool,
    /// With the consumer that it has already made.
    pub(crate) factory: Option<(Box<dyn ConsumerFactory>, Consumer)>,
    /// Stands in for the pipeline's one sink.
    pub(crate) own_sink: Option<OwnSink>,
    /// For a redrive: what makes source records of the dead letters that are read.
    pub(crate) restore: Option<Restore>,
    /// For a redrive: the group whose idempotency keys are kept.
    pub(crate) identity: Option<String>,
    hooks: Hooks,
    on_end: Option<OnEnd>,
    holds_stopped: bool,
}

/// A pipeline that has started. Dropping this does not stop it.
pub struct Running {
    control: Control,
    streams: Arc<[Stream]>,
    thread: JoinHandle<anyhow::Result<Summary>>,
}

impl Runner {
    /// Does nothing yet.
    pub fn new(pipeline: Pipeline) -> Self {
        let hooks = Hooks::default();
        Self {
            pipeline,
            tenant: None,
            transformer: None,
            provider: None,
            compiled: Vec::new(),
            is_paused: false,
            factory: None,
            own_sink: None,
            restore: None,
            identity: None,
            hooks,
            on_end: None,
            holds_stopped: false,
        }
    }

    /// Uses this transformer in place of the pipeline's.
    pub fn transformer(mut self, transformer: impl Transformer) -> Self {
        self.transformer = Some(Box::new(transformer));
        self
    }

    /// Reads the topics that this provider chooses, in place of the pipeline's.
    pub fn provider(mut self, provider: impl PatternProvider) -> Self {
        self.provider = Some(Arc::new(Mutex::new(provider)));
        self
    }

    /// Sends every stream to this sink, in place of the pipeline's sinks. Exactly-once is refused.
    pub fn sink(mut self, sink: impl Sink) -> Self {
        self.pipeline.sinks = vec![config::Sink { streams: None, kind: SinkKind::Drop }];
        self.own_sink = Some(Box::new(|reporter| Box::new(Guarded::new(sink, reporter))));
        self
    }

    /// Uses this code for the transformer or provider called `name`, and does not read that one's `.wasm` file.
    pub fn plugin(mut self, name: &str, plugin: Plugin) -> Self {
        self.compiled.push((name.to_owned(), plugin));
        self
    }

    /// Keeps the pipeline to this tenant's topics, and to the budget that it shares with the tenant's other pipelines.
    pub fn tenant(mut self, tenant: Arc<Tenant>) -> Self {
        self.tenant = Some(tenant);
        self
    }

    /// Starts no record until [`Control::resume_all`].
    pub fn paused(mut self) -> Self {
        self.is_paused = true;
        self
    }

    /// Calls `callback`, on the pipeline's thread, whenever a plugin is swapped or rolled back. It must not block.
    pub fn on_swap(mut self, callback: impl FnMut(&Swapped) + Send + 'static) -> Self {
        self.hooks.on_swap = Box::new(callback);
        self
    }

    /// Calls `listener`, on the pipeline's thread, whenever partitions come or go. It must not block.
    pub fn on_rebalance(mut self, listener: impl FnMut(Rebalance<'_>) + Send + 'static) -> Self {
        self.hooks.on_rebalance = Box::new(listener);
        self
    }

    /// Calls `callback`, on the pipeline's thread, with the offsets and result of every commit. It must not block.
    pub fn on_commit(mut self, callback: impl FnMut(&Offsets, Result<(), &anyhow::Error>) + Send + 'static) -> Self {
        self.hooks.on_commit = Box::new(callback);
        self
    }

    /// Calls `callback`, on the pipeline's thread, when a run that has started is over, however it ended.
    ///
    /// [`Running::wait`] then returns the same result at once.
    pub fn on_end(mut self, callback: impl FnOnce(Result<&Summary, &anyhow::Error>) + Send + 'static) -> Self {
        self.on_end = Some(Box::new(callback));
        self
    }

    /// Makes a record that stops its partition hold only that, for [`Control::unstick`], and not end the run.
    pub fn hold_stopped(mut self) -> Self {
        self.holds_stopped = true;
        self
    }

    /// Turns on librdkafka's statistics, for [`Control::inspect`]: every 5 s, or at `statistics.interval.ms`.
    pub fn statistics(mut self) -> Self {
        let others = self.pipeline.sinks.iter_mut().filter_map(|sink| match &mut sink.kind {
            SinkKind::Kafka(sink) => sink.kafka.as_mut(),
            _ => None,
        });
        for properties in others.chain([&mut self.pipeline.kafka]) {
            if properties.get("statistics.interval.ms").is_none() {
                properties.set("statistics.interval.ms", "5000").expect("the property exists");
            }
        }
        self
    }

    /// Loads the plugins and checks all that can be checked with no broker. Returns the declared streams.
    pub fn check(mut self) -> anyhow::Result<Arc<[Stream]>> {
        let streams = self.load_plugins()?.streams()?;
        // A provider is first given its settings when it is asked.
        if let Some(provider) = &self.provider {
            let pattern =
                provider.lock().pattern(&[]).map_err(|error| invalid!("the topic provider failed: {error:#}"))?;
            TopicFilter::new(&pattern)?;
        }
        super::offline::try_clients(self.pipeline, &streams)?;
        Ok(streams)
    }

    /// Loads the plugins, connects, resolves the start and the end, and starts the pipeline's thread.
    ///
    /// This blocks, for seconds if Kafka cannot be reached.
    pub fn start(mut self) -> anyhow::Result<Running> {
        let on_end = self.on_end.take();
        let (started, outcome) = crossbeam_channel::bounded(1);
        let span = tracing::Span::current();
        // Set-up runs on the new thread too, as plugins must not be called from one of tokio's.
        let thread = std::thread::Builder::new().name("spout-driver".into()).spawn(move || {
            let _entered = span.enter();
            let (driver, streams) = self.assemble()?;
            let _ = started.send((driver.control.clone(), streams));
            let result = catch_unwind(AssertUnwindSafe(|| driver.run())).unwrap_or_else(|_| Err(panicked()));
            if let Some(on_end) = on_end {
                on_end(result.as_ref());
            }
            result
        })?;
        match outcome.recv() {
            Ok((control, streams)) => Ok(Running { control, streams, thread }),
            Err(_) => Err(join(thread).err().unwrap_or_else(|| anyhow!("the pipeline ended before it began"))),
        }
    }

    fn validate(&self) -> Result<(), Invalid> {
        self.pipeline.validate(Replaced {
            topics: self.provider.is_some() || self.restore.is_some(),
            transformer: self.transformer.is_some(),
            sink: self.own_sink.is_some(),
        })?;
        self.tenant.as_ref().map_or(Ok(()), |tenant| tenant.admit(&self.pipeline))
    }

    fn load_plugins(&mut self) -> anyhow::Result<LiveStages> {
        self.validate()?;
        let pipeline = &self.pipeline;
        pipeline.warnings.iter().for_each(|warning| tracing::warn!("{warning}"));
        let tenant = self.tenant.as_ref();
        let live =
            LiveStages::load(pipeline, tenant, &self.compiled, self.transformer.take(), self.provider.is_some())?;
        self.provider = self.provider.take().or_else(|| live.provider());
        Ok(live)
    }

    fn default_factory(&self) -> anyhow::Result<(Box<dyn ConsumerFactory>, Consumer)> {
        let mut properties = self.pipeline.kafka.clone();
        if let Some(group) = &self.pipeline.group {
            properties.set("group.id", group)?;
        }
        let factory = DefaultConsumerFactory::new(properties);
        factory.create().map(|consumer| (Box::new(factory) as _, consumer))
    }

    fn assemble(mut self) -> anyhow::Result<(Driver, Arc<[Stream]>)> {
        let live = self.load_plugins()?;
        let (factory, mut consumer) = self.factory.take().map_or_else(|| self.default_factory(), Ok)?;
        let (pipeline, streams, (control, inbox)) = (Arc::new(self.pipeline), live.streams()?, Control::new());
        let tenant = self.tenant;
        control.claim_thread();
        consumer.wake_with(&control.waker());

        // The start has a reader of its own, as only a new connection tells at once what is wrong with the cluster.
        let own = Arc::new(OffsetReader::new(&pipeline.kafka)?);
        let reader = tenant.as_ref().map_or(own.clone(), |tenant| share_reader(tenant.name(), &pipeline.kafka, &own));
        let identity = self.identity.as_ref().or(pipeline.group.as_ref()).unwrap_or(&pipeline.name);
        let mut producers =
            ProducerFactory::new(&pipeline, identity, partition_counter(reader.clone()), control.waker());
        let reports = control.clone();
        let setup = sink::Setup {
            pipeline: &pipeline,
            tenant: tenant.clone(),
            streams: &streams,
            identity,
            is_redrive: self.restore.is_some(),
            producers: &mut |cluster| producers.producer(cluster),
            report: Arc::new(move |sink, report| reports.send(Message::Sink(sink, report))),
        };
        let has_fixed_streams = self.own_sink.is_some();
        let mut sinks = Sinks::start(setup, self.own_sink)?;
        let mut survey =
            Survey::first(pipeline.clone(), tenant.clone(), own.clone(), self.provider, &consumer.lookup())?;
        let span = Span::resolve(&pipeline, &own, &consumer.lookup(), &survey.partitions())?;
        survey.replace_reader(reader.clone());
        let committer = Committer::new(match (&pipeline.group, pipeline.settings.guarantee) {
            (None, _) => Method::Memory(Default::default()),
            (Some(_), Guarantee::ExactlyOnce) => {
                Method::Transaction(Transactions::start(producers.home()?, control.waker())?)
            }
            (Some(_), _) => Method::Group,
        });
        let surveyor = survey.surveyor();
        let setup = stages::Setup {
            pipeline: pipeline.clone(),
            tenant: tenant.clone(),
            input: self.restore.map_or(Input::Fetched, Input::DeadLetters),
            has_fixed_streams,
            check_provider: Box::new(move |provider| surveyor.try_provider(provider)),
            events: control.stage_events(),
        };
        let stages = StageRunner::new(live, setup, Instant::now());
        let mut core = Core::new(pipeline.settings.clone(), sinks.specs(), stages.capacity(), Instant::now());
        core.set_outage_after(pipeline.outage_after);
        if pipeline.group.is_some() {
            core.set_commit_renewal(COMMIT_RENEWAL);
        }

        let mut driver = Driver {
            core,
            owned: Owned::default(),
            membership: Membership::new(factory),
            lookups: Default::default(),
            losses: Default::default(),
            hooks: self.hooks,
            journal: Journal::new(),
            vitals: Default::default(),
            holds_stopped: self.holds_stopped,
            buffers: tenant.map(Buffers::new),
            is_paused: self.is_paused,
            ending: None,
            data_losses: 0,
            pipeline,
            consumer,
            reader,
            survey,
            span,
            stages,
            sinks,
            committer,
            control,
            inbox,
        };
        if !driver.span.is_complete() {
            driver.read_topics(&Default::default())?;
        }
        Ok((driver, streams))
    }
}

impl Running {
    /// Steers the pipeline.
    pub fn control(&self) -> &Control {
        &self.control
    }

    /// The streams that its transformer declared.
    pub fn streams(&self) -> &Arc<[Stream]> {
        &self.streams
    }

    /// Waits until the run reaches its end, is stopped, or fails.
    pub fn wait(self) -> anyhow::Result<Summary> {
        join(self.thread)
    }
}

/// Tells a producer how many partitions a source topic has.
fn partition_counter(reader: Arc<OffsetReader>) -> SourcePartitions {
    Arc::new(move |topic: &str| Ok(reader.partitions(&[topic])?.len()))
}

fn join(thread: JoinHandle<anyhow::Result<Summary>>) -> anyhow::Result<Summary> {
    thread.join().unwrap_or_else(|_| Err(panicked()))
}

fn panicked() -> anyhow::Error {
    anyhow!("the pipeline's thread panicked")
}
