//! All of a pipeline's sinks, its dead-letter topic and their producers: what the driver talks to.

use std::ops::Range;
use std::sync::Arc;
use std::time::{Duration, Instant};

use spouthost_core::{Availability, Core, DeadLetter, Records, Sending, SinkPolicy, SinkSpec};

use super::bolt::BoltSink;
use super::dead_letters::DeadLetterSink;
use super::drop::DropSink;
use super::http::HttpSink;
use super::kafka::KafkaSink;
use super::postgres::PostgresSink;
use super::stdout::StdoutSink;
use super::{Context, Delivery, Report, Reporter, Routed, Sink};
use crate::batch::{Record, Stream};
use crate::config::{self, Pipeline, Properties, SinkKind};
use crate::kafka::Statistics;
use crate::kafka::produce::SharedProducer;
use crate::model::drop_in_background;
use crate::tenant::Tenant;
use crate::{Guarantee, TopicPartition, invalid};

/// How often a topic that is waited for is looked for again.
const RECHECK_INTERVAL: Duration = Duration::from_millis(250);

/// Makes a sink that no pipeline file can name.
pub(crate) type OwnSink = Box<dyn FnOnce(Reporter) -> Box<dyn Sink> + Send>;

/// What the sinks are made from.
pub(crate) struct SinkSetup<'a> {
    pub(crate) pipeline: &'a Pipeline,
    pub(crate) tenant: Option<Arc<Tenant>>,
    pub(crate) streams: &'a [Stream],
    /// Sets the pipeline's idempotency keys apart from others'.
    pub(crate) identity: &'a str,
    /// Whether the records that are read are dead letters.
    pub(crate) is_redrive: bool,
    /// Gives a producer on the cluster with these properties, or else the one on the source's cluster.
    pub(crate) producers: &'a mut dyn FnMut(Option<&Properties>) -> anyhow::Result<SharedProducer>,
    /// Takes the report of the sink with this number to the driver, and wakes that.
    pub(crate) report: Arc<dyn Fn(usize, Report) + Send + Sync>,
}

pub(crate) struct Sinks {
    sinks: Vec<NamedSink>,
    dead_letters: Option<DeadLetterSink>,
    producers: Vec<SharedProducer>,
    guarantee: Guarantee,
    /// When to poll again for the sake of a topic that takes no records.
    recheck_at: Option<Instant>,
}

/// One of the pipeline's sinks.
struct NamedSink {
    name: Arc<str>,
    reporter: Reporter,
    sink: AnySink,
}

enum AnySink {
    /// Besides its verdicts, it tells the core which of its topics take records.
    Kafka(Box<KafkaSink>),
    Other(Box<dyn Sink>),
}

impl Sinks {
    /// `own` stands in for the pipeline's one sink. For a bolt, this blocks until its process is ready.
    pub(crate) fn start(mut setup: SinkSetup<'_>, mut own: Option<OwnSink>) -> anyhow::Result<Self> {
        let pipeline = setup.pipeline;
        let guarantee = pipeline.settings.guarantee;
        let mut all =
            Self { sinks: Vec::new(), dead_letters: None, producers: Vec::new(), guarantee, recheck_at: None };
        let count = pipeline.sinks.len();
        for index in 0..count {
            let reporter = setup.reporter(index);
            let (name, sink) = match own.take() {
                Some(make) => ("downstream".into(), start_own(make, reporter.clone())?),
                None => (name_of(&pipeline.sinks, index), all.start_one(&mut setup, index)?),
            };
            all.sinks.push(NamedSink { name: name.into(), reporter, sink });
        }
        if let Some(config) = &pipeline.dead_letter {
            let producer = all.producer(&mut setup, None)?;
            all.dead_letters = Some(DeadLetterSink::new(
                pipeline,
                config,
                setup.tenant.clone(),
                setup.is_redrive,
                producer,
                setup.reporter(count),
            ));
        }
        Ok(all)
    }

    /// Polls `producer` from now on, even if no sink writes with it.
    pub(crate) fn add_producer(&mut self, producer: SharedProducer) {
        if !self.producers.iter().any(|known| Arc::ptr_eq(known, &producer)) {
            self.producers.push(producer);
        }
    }

    pub(crate) fn specs(&mut self) -> Vec<SinkSpec> {
        self.sinks.iter_mut().map(|it| SinkSpec { name: it.name.clone(), policy: it.sink().policy() }).collect()
    }

    pub(crate) fn name(&self, sink: usize) -> &str {
        self.sinks.get(sink).map_or("the dead-letter topic", |named| &named.name)
    }

    /// How many of the sinks may make a copy of each tuple.
    pub(crate) fn copies(&self, pipeline: &Pipeline) -> usize {
        let copies = |(named, config): &(&NamedSink, &config::Sink)| match &named.sink {
            AnySink::Kafka(kafka) => kafka.copies_tuples(),
            AnySink::Other(_) => config.kind != SinkKind::Drop,
        };
        self.sinks.iter().zip(&pipeline.sinks).filter(copies).count()
    }

    pub(crate) fn statistics(&self) -> impl Iterator<Item = Option<Statistics>> {
        self.producers.iter().map(|producer| producer.lock().statistics())
    }

    /// Tells the core of the producers' verdicts, and of what each sink can take. This precedes every reconcile.
    pub(crate) fn poll<R: Records>(&mut self, core: &mut Core<R, Routed>, now: Instant) -> anyhow::Result<()> {
        let letters = core.dead_letter_sink();
        for producer in &self.producers {
            producer.lock().poll(now, &mut |sink, ids, outcome| match &mut self.dead_letters {
                Some(dead_letters) if sink == letters => {
                    let verdict = dead_letters.judge(ids.clone(), outcome);
                    core.handle_verdict(sink, ids, &verdict, now);
                }
                _ => core.handle_verdict(sink, ids, &outcome.verdict, now),
            })?;
        }
        core.set_congested(self.producers.iter().any(|producer| producer.lock().is_congested()));
        let mut is_waiting = false;
        for (index, named) in self.sinks.iter_mut().enumerate() {
            core.set_sink_room(index, named.sink().room());
            if let AnySink::Kafka(kafka) = &mut named.sink {
                is_waiting |= kafka.report_availability(core);
            }
        }
        if let Some(dead_letters) = &self.dead_letters {
            let availability = dead_letters.availability();
            is_waiting |= availability != Availability::Open;
            core.set_sink_availability(letters, availability);
        } else {
            // A letter that has no topic to go to must not be taken for sent.
            core.set_sink_availability(letters, Availability::Pending);
        }
        self.recheck_at = is_waiting.then_some(now + RECHECK_INTERVAL);
        Ok(())
    }

    /// When to [`poll`](Self::poll) even if nothing has woken the driver. Idle sinks have no deadline.
    pub(crate) fn deadline(&self) -> Option<Instant> {
        let producers = self.producers.iter().filter_map(|producer| producer.lock().deadline());
        producers.chain(self.recheck_at).min()
    }

    /// Shows the sinks new tuples before the core gets them, where to find out by sending would cost too much.
    pub(crate) fn preview<R: Records>(&mut self, core: &mut Core<R, Routed>, tuples: &Routed) {
        let kafka_sinks = self.sinks.iter_mut().filter_map(|named| match &mut named.sink {
            AnySink::Kafka(kafka) => Some(kafka),
            AnySink::Other(_) => None,
        });
        match self.guarantee {
            Guarantee::AtLeastOnce => {}
            // A record is committed before it is sent, so its topic must be known to take it.
            Guarantee::AtMostOnce => kafka_sinks.for_each(|kafka| kafka.look_up_topics(core, tuples)),
            // A record that is refused after it was sent aborts its transaction.
            Guarantee::ExactlyOnce => {
                tuples.set_rejections(kafka_sinks.flat_map(|kafka| kafka.foresee_rejections(tuples)).collect());
            }
        }
    }

    pub(crate) fn send<R: Records>(&mut self, core: &mut Core<R, Routed>, sending: Sending<Routed>) {
        let Sending { sink, tuples, range, first_id, alone } = sending;
        let named = &mut self.sinks[sink];
        let delivery = Delivery { routed: tuples, sink, range, first_id, alone, reporter: named.reporter.clone() };
        let ends_batch = core.batch_with(sink, first_id).is_some_and(|ids| ids.end == delivery.ids().end);
        named.sink().send(delivery);
        if ends_batch {
            named.sink().flush();
        }
        if let AnySink::Kafka(kafka) = &mut named.sink
            && kafka.return_unsent(core)
        {
            // The core may have other tuples to send in their place.
            self.recheck_at = Some(Instant::now());
        }
    }

    /// `record` is the letter's, as it was fetched. `plugin` is the version to name if the cause names none.
    pub(crate) fn send_letter<R>(&mut self, letter: &DeadLetter<R>, record: Record<'_>, plugin: Option<&str>) {
        if let Some(dead_letters) = &mut self.dead_letters {
            dead_letters.send(letter, record, plugin);
        }
    }

    pub(crate) fn cancel(&mut self, sink: usize, ids: Range<u64>) {
        if let Some(named) = self.sinks.get_mut(sink) {
            named.sink().cancel(ids);
        } else if let Some(dead_letters) = &self.dead_letters {
            dead_letters.cancel();
        }
    }

    pub(crate) fn set_wanted(&mut self, partition: &TopicPartition, wanted: bool) {
        self.sinks.iter_mut().for_each(|named| named.sink().set_wanted(partition, wanted));
    }

    /// Ends a round of sends.
    pub(crate) fn flush(&mut self) {
        self.sinks.iter_mut().for_each(|named| named.sink().flush());
    }

    /// Ends the sinks, and leaves the producers, which can wait long for a broker, to another thread.
    pub(crate) fn close(self) {
        let Self { sinks, dead_letters, producers, .. } = self;
        drop((sinks, dead_letters));
        drop_in_background(producers);
    }

    fn start_one(&mut self, setup: &mut SinkSetup<'_>, index: usize) -> anyhow::Result<AnySink> {
        let pipeline = setup.pipeline;
        let config = &pipeline.sinks[index];
        let streams: Vec<_> = setup.streams.iter().filter(|stream| config.takes(stream.name())).cloned().collect();
        let context = Context {
            pipeline: &pipeline.name,
            identity: setup.identity,
            streams: &streams,
            retry: &pipeline.settings.retry,
            reporter: setup.reporter(index),
        };
        Ok(match &config.kind {
            SinkKind::Kafka(config) => {
                let producer = self.producer(setup, config.kafka.as_ref())?;
                let knows_schemas = pipeline.source.decode.any() || config.encode.any();
                AnySink::Kafka(Box::new(KafkaSink::new(config, index, setup.tenant.clone(), producer, knows_schemas)))
            }
            SinkKind::Stdout => AnySink::Other(Box::new(StdoutSink::start(context.reporter)?)),
            SinkKind::Http(config) => {
                AnySink::Other(Box::new(HttpSink::start(config, context, setup.tenant.as_ref())?))
            }
            SinkKind::Postgres(config) => {
                AnySink::Other(Box::new(PostgresSink::start(config, context, setup.tenant.as_ref())?))
            }
            SinkKind::Bolt(config) => AnySink::Other(Box::new(BoltSink::start(config, context)?)),
            SinkKind::Drop => AnySink::Other(Box::new(DropSink)),
        })
    }

    fn producer(&mut self, setup: &mut SinkSetup<'_>, cluster: Option<&Properties>) -> anyhow::Result<SharedProducer> {
        let producer = (setup.producers)(cluster)?;
        self.add_producer(producer.clone());
        Ok(producer)
    }
}

impl NamedSink {
    fn sink(&mut self) -> &mut dyn Sink {
        match &mut self.sink {
            AnySink::Kafka(sink) => &mut **sink,
            AnySink::Other(sink) => &mut **sink,
        }
    }
}

impl SinkSetup<'_> {
    fn reporter(&self, sink: usize) -> Reporter {
        let report = self.report.clone();
        Reporter::new(move |it| report(sink, it))
    }
}

pub(super) fn name_of(sinks: &[config::Sink], index: usize) -> String {
    let kind = sinks[index].kind.name();
    if sinks.len() == 1 { format!("{kind} sink") } else { format!("{kind} sink {}", index + 1) }
}

fn start_own(make: OwnSink, reporter: Reporter) -> anyhow::Result<AnySink> {
    let sink = make(reporter);
    match sink.policy() {
        SinkPolicy::Single { concurrency: 0, .. } => Err(invalid!("the sink's `concurrency` must be at least 1")),
        _ => Ok(AnySink::Other(sink)),
    }
}
