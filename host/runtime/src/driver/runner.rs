//! From a pipeline's description to its running thread.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::PathBuf;
use std::sync::Arc;
use std::thread::JoinHandle;

use anyhow::anyhow;
use parking_lot::Mutex;

use super::event::Mailbox;
use super::{Control, Hooks, Rebalance, Summary};
use crate::batch::Stream;
use crate::config::{self, Pipeline, Replaced, SinkKind, TopicFilter, Topics};
use crate::kafka::{Consumer, ConsumerFactory};
use crate::sandbox::Plugin;
use crate::sink::{Guarded, OwnSink, Sink};
use crate::stages::{LiveStages, Restore};
use crate::swap::Swapped;
use crate::tenant::Tenant;
use crate::transform::{PatternProvider, SharedProvider, Transformer};
use crate::{Invalid, Offsets, invalid};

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
    pub(super) tenant: Option<Arc<Tenant>>,
    transformer: Option<Box<dyn Transformer>>,
    pub(super) provider: Option<SharedProvider>,
    /// Plugins whose files need not be read, by the names of their stages.
    compiled: Vec<(String, Plugin)>,
    pub(super) is_paused: bool,
    /// The user's factory, with the first consumer that it has made.
    pub(crate) factory: Option<(Box<dyn ConsumerFactory>, Consumer)>,
    /// Stands in for the pipeline's one sink.
    pub(crate) own_sink: Option<OwnSink>,
    /// For a redrive: what makes source records of the dead letters that are read.
    pub(crate) restore: Option<Restore>,
    /// For a redrive: the group whose idempotency keys are kept.
    pub(crate) identity: Option<String>,
    pub(super) hooks: Hooks,
    on_end: Option<OnEnd>,
    pub(super) holds_stopped: bool,
    pub(super) folder: Option<PathBuf>,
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
            hooks: Hooks::default(),
            on_end: None,
            holds_stopped: false,
            folder: None,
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

    /// Keeps the local copy of the state, and the tables of lookups, in this folder unless `[state]` names one.
    #[doc(hidden)]
    pub fn folder(mut self, folder: PathBuf) -> Self {
        self.folder = Some(folder);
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

    /// Asks `check`, on a thread that may block, before any partition is read or its log is checked.
    ///
    /// After an error the partition waits, and `check` is asked again.
    #[doc(hidden)]
    pub fn before_reading(mut self, check: impl Fn() -> anyhow::Result<()> + Send + Sync + 'static) -> Self {
        self.hooks.before_reading = Arc::new(check);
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
            let (mailbox, inbox) = Mailbox::new();
            let (driver, streams) = self.set_up(mailbox.clone())?;
            let _ = started.send((Control::of_this_thread(mailbox), streams));
            let result = catch_unwind(AssertUnwindSafe(|| driver.run(inbox))).unwrap_or_else(|_| Err(panicked()));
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
        match &self.tenant {
            // A redrive's source is the dead-letter topic, which the tenant need only be allowed to write.
            Some(tenant) if self.restore.is_some() => {
                let mut sourceless = self.pipeline.clone();
                sourceless.source.topics = Topics::Names(Vec::new());
                tenant.admit(&sourceless)
            }
            Some(tenant) => tenant.admit(&self.pipeline),
            None => Ok(()),
        }
    }

    pub(super) fn load_plugins(&mut self) -> anyhow::Result<LiveStages> {
        self.validate()?;
        let pipeline = &self.pipeline;
        pipeline.warnings.iter().for_each(|warning| tracing::warn!("{warning}"));
        let tenant = self.tenant.as_ref();
        let live =
            LiveStages::load(pipeline, tenant, &self.compiled, self.transformer.take(), self.provider.is_some())?;
        self.provider = self.provider.take().or_else(|| live.provider());
        Ok(live)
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

fn join(thread: JoinHandle<anyhow::Result<Summary>>) -> anyhow::Result<Summary> {
    thread.join().unwrap_or_else(|_| Err(panicked()))
}

fn panicked() -> anyhow::Error {
    anyhow!("the pipeline's thread panicked")
}
