//! Putting a [`Spout`] together.

use std::collections::{BTreeSet, HashSet};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use parking_lot::Mutex;

use super::Spout;
use super::handoff::{Handoff, HandoffSink};
use crate::config::{self, DeadLetter, Flags, OnDataLoss, Overrides, Pipeline, Position, TopicFilter, Topics};
use crate::invalid;
use crate::transform::{PatternProvider, TopicPattern, Transformer};
use crate::{ConsumerFactory, GiveUp, Guarantee, Offsets, Order, Rebalance, Runner, Settings, TopicPartition};

/// The parts of a [`Spout`]. Only the topics must be given; the rest has the defaults of a pipeline file.
///
/// ```no_run
/// use spouthost::config::Properties;
/// use spouthost::sandbox::{PluginSpec, WasmTransformer};
/// use spouthost::transform::TopicPattern;
/// use spouthost::{DefaultConsumerFactory, Guarantee, Spout};
///
/// let properties = Properties::from_pairs([("bootstrap.servers", "localhost:9092"), ("group.id", "billing")])?;
/// let spout = Spout::builder(DefaultConsumerFactory::new(properties))
///     .provider(TopicPattern { include: "orders-.*".into(), exclude: None })
///     .transformer(WasmTransformer::load(&PluginSpec::new("passthrough.wasm"))?)
///     .guarantee(Guarantee::AtMostOnce)
///     .on_rebalance(|change| println!("{change:?}"))
///     .build()?;
/// # anyhow::Ok(())
/// ```
#[must_use]
pub struct SpoutBuilder {
    /// The first error is kept for `build`.
    runner: anyhow::Result<Runner>,
    has_topics: bool,
    order: Order,
    times_out: bool,
}

impl Spout {
    /// Starts from a factory, whose consumer's properties name the cluster and the group.
    pub fn builder(factory: impl ConsumerFactory) -> SpoutBuilder {
        let runner = factory.create().and_then(|consumer| {
            let mut kafka = consumer.properties().clone();
            let group = kafka.remove("group.id");
            let flags = Flags { pattern: Some(any_topic()), ..Flags::default() };
            let mut runner = Runner::new(Pipeline::from_flags(&flags, &Overrides { kafka, group })?);
            runner.factory = Some((Box::new(factory), consumer));
            Ok(runner)
        });
        SpoutBuilder { runner, has_topics: false, order: Order::None, times_out: true }
    }

    /// Starts from a pipeline file, which must declare no sink.
    pub fn from_pipeline(pipeline: Pipeline) -> SpoutBuilder {
        let runner = match pipeline.declares_sinks {
            true => Err(invalid!("the tuples of this pipeline go to its caller alone, so remove every `[[sink]]`")),
            false => Ok(Runner::new(pipeline)),
        };
        SpoutBuilder { runner, has_topics: true, order: Order::None, times_out: true }
    }
}

impl SpoutBuilder {
    /// Reads these topics, shared through the group if there is one.
    pub fn topics(self, topics: impl IntoIterator<Item = impl Into<String>>) -> Self {
        let names: BTreeSet<String> = topics.into_iter().map(Into::into).collect();
        self.choose(Topics::Names(names.into_iter().collect()))
    }

    /// Reads exactly these partitions. A group only stores their offsets.
    pub fn assign(self, partitions: impl IntoIterator<Item = TopicPartition>) -> Self {
        self.choose(Topics::Assign(partitions.into_iter().collect()))
    }

    /// Reads the topics that match `provider`'s pattern, which is asked for at the start and at every refresh.
    pub fn provider(self, provider: impl PatternProvider) -> Self {
        let with_provider = |runner: Runner| {
            let mut runner = runner.provider(provider);
            runner.pipeline.source.topics = Topics::Pattern(TopicFilter::new(&any_topic())?);
            Ok(runner)
        };
        Self { runner: self.runner.and_then(with_provider), has_topics: true, ..self }
    }

    /// Makes the tuples. By default each record is one tuple on stream `default`, with fields `key` and `value`.
    pub fn transformer(self, transformer: impl Transformer) -> Self {
        self.map(|runner| runner.transformer(transformer))
    }

    /// At least once by default. Exactly-once needs Kafka sinks, and so a [`Runner`].
    pub fn guarantee(self, guarantee: Guarantee) -> Self {
        self.settings(|settings| settings.guarantee = guarantee)
    }

    /// Changes the retries, the commits, the bound on what is in flight, or the rate.
    pub fn settings(self, change: impl FnOnce(&mut Settings)) -> Self {
        self.edit(|pipeline| change(&mut pipeline.settings))
    }

    /// Where to start when the group has no commits. By default `auto.offset.reset` says, or else the earliest.
    pub fn start(self, position: Position) -> Self {
        self.edit(|pipeline| pipeline.source.start = Some(position))
    }

    /// Ends the run once all before `position` is acked and committed.
    pub fn end(self, position: Position) -> Self {
        self.edit(|pipeline| {
            pipeline.source.end = Some(position);
            pipeline.source.on_no_match = config::OnNoMatch::Latest;
        })
    }

    /// How often new topics and partitions are looked for.
    pub fn refresh(self, interval: Duration) -> Self {
        self.edit(|pipeline| pipeline.source.refresh = interval)
    }

    /// What happens when the log no longer holds the next offset. By default the run fails.
    pub fn on_data_loss(self, choice: OnDataLoss) -> Self {
        self.edit(|pipeline| pipeline.source.on_data_loss = choice)
    }

    /// Writes the records that are given up to this topic. By default such a record fails the run.
    pub fn dead_letters(self, topic: impl Into<String>) -> Self {
        self.edit(|pipeline| {
            pipeline.dead_letter = Some(DeadLetter { topic: topic.into(), payload: true });
            pipeline.settings.retry.give_up = GiveUp::DeadLetter;
        })
    }

    /// Holds a tuple back until the one before it, of its key or partition, is acked. By default none waits.
    pub fn order(self, order: Order) -> Self {
        Self { order, ..self }
    }

    /// Waits for ever for each ack or fail, as when the caller has timeouts of its own.
    pub fn without_timeout(self) -> Self {
        Self { times_out: false, ..self }
    }

    /// See [`Runner::on_rebalance`].
    pub fn on_rebalance(self, listener: impl FnMut(Rebalance<'_>) + Send + 'static) -> Self {
        self.map(|runner| runner.on_rebalance(listener))
    }

    /// See [`Runner::on_commit`].
    pub fn on_commit(self, callback: impl FnMut(&Offsets, Result<(), &anyhow::Error>) + Send + 'static) -> Self {
        self.map(|runner| runner.on_commit(callback))
    }

    /// Connects and starts reading. This blocks, for seconds if Kafka cannot be reached.
    pub fn build(self) -> anyhow::Result<Spout> {
        let Self { runner, has_topics, order, times_out } = self;
        let mut runner = runner?;
        if !has_topics {
            return Err(invalid!("say what to read, with `topics`, `assign` or `provider`"));
        }
        let tracks = runner.pipeline.settings.guarantee != Guarantee::AtMostOnce;
        let handoff = Arc::<Handoff>::default();
        let reporter = Arc::new(OnceLock::new());
        let its_handoff = handoff.clone();
        let slot = reporter.clone();
        runner.own_sink = Some(Box::new(move |reporter| {
            slot.get_or_init(|| reporter);
            let unwanted = HashSet::new();
            let fresh = Vec::new();
            Box::new(HandoffSink { handoff: its_handoff, order, times_out, withdraws: tracks, unwanted, fresh })
        }));
        let running = runner.start()?;
        let control = running.control().clone();
        let streams = running.streams().clone();
        Ok(Spout {
            handoff,
            reporter,
            control,
            streams,
            tracks,
            running: Mutex::new(Some(running)),
            outcome: OnceLock::new(),
        })
    }

    fn choose(self, topics: Topics) -> Self {
        Self { has_topics: !topics.named().is_empty(), ..self }.edit(|pipeline| pipeline.source.topics = topics)
    }

    fn edit(self, change: impl FnOnce(&mut Pipeline)) -> Self {
        self.map(|mut runner| {
            change(&mut runner.pipeline);
            runner
        })
    }

    fn map(self, change: impl FnOnce(Runner) -> Runner) -> Self {
        Self { runner: self.runner.map(change), ..self }
    }
}

fn any_topic() -> TopicPattern {
    TopicPattern { include: ".*".into(), exclude: None }
}
