//! A pipeline's sinks, its dead letters, and the producers that they share.

use std::ops::Range;
use std::sync::{Arc, LazyLock};
use std::time::Instant;

use anyhow::{Context as _, anyhow};
use parking_lot::Mutex;
use spouthost_core::{DeadLetter, Sending, SinkSpec};
use tokio::runtime::{Handle, Runtime};

use super::{Control, Core, Message};
use crate::batch::Stream;
use crate::config::{self, Pipeline, Properties, SinkKind};
use crate::kafka::{KafkaProducer, OffsetReader, ProducerMode, Statistics};
use crate::model::letter::{self, Letter};
use crate::sink::{self, DeadLetterSink, Delivery, KafkaSink, Reporter, Routed, Sink};
use crate::stages::{Batch, StageRunner};
use crate::tenant::Tenant;
use crate::{Guarantee, TopicPartition};

type SharedProducer = Arc<Mutex<KafkaProducer>>;

/// Makes a sink that no pipeline file can name.
pub(crate) type OwnSink = Box<dyn FnOnce(Reporter) -> Box<dyn Sink> + Send>;

#[derive(Default)]
pub(super) struct Outlets {
    sinks: Vec<(Arc<str>, Box<dyn Sink>)>,
    dead_letters: Option<DeadLetterSink>,
    /// The one on the source's cluster, if anything writes there.
    home: Option<SharedProducer>,
    producers: Vec<SharedProducer>,
    /// Whether records are committed before they are sent, as under at-most-once.
    commits_first: bool,
}

/// What the sinks are made from.
pub(super) struct Plan<'a> {
    pub(super) pipeline: &'a Pipeline,
    pub(super) tenant: Option<Arc<Tenant>>,
    pub(super) streams: &'a [Stream],
    /// Sets the pipeline's idempotency keys apart from others'.
    pub(super) identity: &'a str,
    pub(super) reader: &'a Arc<OffsetReader>,
    pub(super) control: &'a Control,
}

impl Outlets {
    /// `own` stands in for the pipeline's one sink.
    pub(super) fn start(plan: &Plan<'_>, mut own: Option<OwnSink>) -> anyhow::Result<Self> {
        let commits_first = plan.pipeline.settings.guarantee == Guarantee::AtMostOnce;
        let mut outlets = Self { commits_first, ..Self::default() };
        let sinks = &plan.pipeline.sinks;
        for (index, config) in sinks.iter().enumerate() {
            let (name, sink) = match (own.take(), sinks.len()) {
                (Some(make), _) => ("downstream".into(), make(plan.reporter(index))),
                (None, count) => {
                    let number = if count == 1 { String::new() } else { format!(" {}", index + 1) };
                    let name = format!("{} sink{number}", config.kind.name());
                    let sink = outlets.start_sink(plan, index, config, &name)?;
                    (name, sink)
                }
            };
            outlets.sinks.push((name.into(), sink));
        }
        if let Some(config) = &plan.pipeline.dead_letter {
            let producer = outlets.home(plan)?;
            outlets.dead_letters = Some(DeadLetterSink::new(
                config,
                sinks.len(),
                plan.tenant.clone(),
                producer,
                plan.reporter(sinks.len()),
            ));
        }
        Ok(outlets)
    }

    fn start_sink(
        &mut self,
        plan: &Plan<'_>,
        index: usize,
        config: &config::Sink,
        name: &str,
    ) -> anyhow::Result<Box<dyn Sink>> {
        let (pipeline, reporter) = (plan.pipeline, plan.reporter(index));
        if let SinkKind::Kafka(kafka) = &config.kind {
            let producer = match &kafka.kafka {
                Some(properties) => self.add_producer(plan, properties)?,
                None => self.home(plan)?,
            };
            return Ok(Box::new(KafkaSink::new(kafka, index, name, plan.tenant.clone(), producer, reporter)));
        }
        let streams: Vec<_> = plan.streams.iter().filter(|stream| config.takes(stream.name())).cloned().collect();
        let (identity, retry, runtime) = (plan.identity, &pipeline.settings.retry, runtime()?);
        sink::start(
            &config.kind,
            sink::Context { pipeline: &pipeline.name, identity, streams: &streams, retry, runtime, reporter },
        )
    }

    /// The producer on the source's cluster, which is the one that transactions run on.
    pub(super) fn home(&mut self, plan: &Plan<'_>) -> anyhow::Result<SharedProducer> {
        if let Some(home) = &self.home {
            return Ok(home.clone());
        }
        let home = self.add_producer(plan, &plan.pipeline.kafka)?;
        Ok(self.home.insert(home).clone())
    }

    fn add_producer(&mut self, plan: &Plan<'_>, properties: &Properties) -> anyhow::Result<SharedProducer> {
        let mode = match plan.pipeline.settings.guarantee {
            Guarantee::AtMostOnce => ProducerMode::NeverRepeating,
            Guarantee::AtLeastOnce => ProducerMode::Idempotent,
            Guarantee::ExactlyOnce => {
                // The group fences a member that was replaced, so each process can have an id of its own.
                let prefix = properties.get("transactional.id").unwrap_or(plan.identity);
                ProducerMode::Transactional(format!("{prefix}-{:032x}", random_id()))
            }
        };
        let reader = plan.reader.clone();
        let source_partitions = Arc::new(move |topic: &str| Ok(reader.partitions(&[topic])?.len()));
        let producer =
            Arc::new(Mutex::new(KafkaProducer::new(properties, mode, source_partitions, plan.control.waker())?));
        self.producers.push(producer.clone());
        Ok(producer)
    }

    pub(super) fn specs(&self) -> Vec<SinkSpec> {
        self.sinks.iter().map(|(name, sink)| SinkSpec { name: name.clone(), policy: sink.policy() }).collect()
    }

    pub(super) fn name(&self, sink: usize) -> &str {
        self.sinks.get(sink).map_or("the dead-letter topic", |(name, _)| name)
    }

    pub(super) fn statistics(&self) -> impl Iterator<Item = Option<Statistics>> {
        self.producers.iter().map(|producer| producer.lock().statistics())
    }

    /// Tells the core of the producers' verdicts, and of each sink's room.
    pub(super) fn poll(&mut self, core: &mut Core, now: Instant) -> anyhow::Result<()> {
        let letters = core.dead_letter_sink();
        for producer in &self.producers {
            producer.lock().poll(now, |sink, ids, outcome| match &mut self.dead_letters {
                Some(judge) if sink == letters => {
                    core.handle_verdict(sink, ids.clone(), &judge.judge(ids, outcome), now)
                }
                _ => core.handle_verdict(sink, ids, &outcome.verdict, now),
            })?;
        }
        self.flush();
        for (index, (_, sink)) in self.sinks.iter_mut().enumerate() {
            let mut room = sink.room();
            if self.commits_first && !sink.is_ready() {
                // What is already committed still goes to the sink, and leaves no room to commit more.
                room = room.min(core.sinks().nth(index).map_or(0, |sink| sink.waiting));
            }
            core.set_sink_room(index, room);
            core.set_sink_obstacle(index, sink.obstacle());
        }
        core.set_sink_room(letters, self.dead_letters.as_mut().map_or(0, DeadLetterSink::room));
        core.set_sink_obstacle(letters, self.dead_letters.as_ref().and_then(DeadLetterSink::obstacle));
        Ok(())
    }

    /// Lets the sinks see new tuples, so that none is committed for a sink that cannot take it.
    pub(super) fn expect(&mut self, tuples: &Routed) {
        if self.commits_first {
            self.sinks.iter_mut().for_each(|(_, sink)| sink.expect(tuples));
        }
    }

    pub(super) fn send(&mut self, Sending { sink, tuples, range, first_id, alone }: Sending<Routed>) {
        self.sinks[sink].1.send(Delivery { routed: tuples, sink, range, first_id, alone });
    }

    pub(super) fn send_letter(&mut self, letter: &DeadLetter<Batch>, pipeline: &Pipeline, stages: &StageRunner) {
        let Some(sink) = &mut self.dead_letters else { return };
        let fetched = letter.records.0.get(letter.index);
        // In a redrive the new letter is made from the old one, as reading the source again could block or fail.
        let earlier = match stages.is_redrive().then(|| letter::DeadLetter::parse(fetched)).transpose() {
            Ok(earlier) => earlier,
            Err(error) => return sink.refuse(letter.id, &error),
        };
        let (record, has_payload) = earlier.as_ref().map_or((fetched, true), |it| (it.record(), it.payload));
        let written = Letter {
            record,
            pipeline: &pipeline.name,
            stage: &letter.cause.stage,
            plugin: letter.cause.version.as_deref().or(stages.last_sha256()),
            attempts: letter.attempts,
            error: &letter.cause.message,
            explanation: letter.explanation.as_deref(),
            payload: letter.payload && has_payload,
        };
        sink.send(letter.id, written);
    }

    pub(super) fn cancel(&mut self, sink: usize, ids: Range<u64>) {
        match self.sinks.get_mut(sink) {
            Some((_, sink)) => sink.cancel(ids),
            None => self.dead_letters.iter_mut().for_each(DeadLetterSink::cancel),
        }
    }

    pub(super) fn set_wanted(&mut self, partition: &TopicPartition, wanted: bool) {
        self.sinks.iter_mut().for_each(|(_, sink)| sink.set_wanted(partition, wanted));
    }

    pub(super) fn flush(&mut self) {
        self.sinks.iter_mut().for_each(|(_, sink)| sink.flush());
    }

    /// Ends the sinks, and leaves the producers, which can wait long for a broker, to another thread.
    pub(super) fn close(self) {
        let Self { sinks, dead_letters, home, producers, .. } = self;
        drop((sinks, dead_letters, home));
        std::thread::spawn(move || drop(producers));
    }
}

impl Plan<'_> {
    fn reporter(&self, sink: usize) -> Reporter {
        let control = self.control.clone();
        Reporter::new(move |report| control.send(Message::Sink(sink, report)))
    }
}

/// The threads for every pipeline's HTTP requests and child processes.
fn runtime() -> anyhow::Result<&'static Handle> {
    static RUNTIME: LazyLock<std::io::Result<Runtime>> =
        LazyLock::new(|| tokio::runtime::Builder::new_multi_thread().thread_name("spout-io").enable_all().build());
    RUNTIME.as_ref().map(Runtime::handle).map_err(|error| anyhow!("{error}")).context("cannot start threads")
}

/// From the system's randomness, which seeds each `RandomState`.
fn random_id() -> u128 {
    use std::hash::{BuildHasher, RandomState};
    let half = || u128::from(RandomState::new().hash_one(std::process::id()));
    half() << 64 | half()
}
