//! Makes a driver's parts, on its own thread, before its run begins. This blocks.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use spouthost_core::member::{CommitMethod, MemberConfig};

use super::discovery::{TopicDiscovery, first_topics};
use super::event::{Event, Mailbox};
use super::log_ends::LogEnds;
use super::share::{Share, kafka_descriptors};
use super::stats::Stats;
use super::topic_finder::TopicFinder;
use super::warning_log::WarningLog;
use super::{Core, Driver, Member, Runner, bounds};
use crate::Guarantee;
use crate::batch::Stream;
use crate::config::{HttpSink, OnDataLoss, Pipeline, SinkKind, Topics};
use crate::kafka::{
    ClientSetup, Consumer, ConsumerFactory, DefaultConsumerFactory, OffsetReader, ProducerFactory, SourceClients,
    TopicCreation, Transactions, share_reader,
};
use crate::lookup::{LookupSetup, Sources};
use crate::registry::Registry;
use crate::sandbox::cache_folder;
use crate::sink::{self, Sinks};
use crate::stages::{self, Input, StageRunner};
use crate::state::{StateKeeping, StateSetup};
use crate::tenant::{Buffers, Tenant, ThreadCpu};

/// A broker can be set to keep commits for as little as a minute.
const COMMIT_RENEWAL: Duration = Duration::from_secs(15);

impl Runner {
    /// Returns the driver, and the streams that its stages declare.
    pub(super) fn set_up(mut self, mailbox: Mailbox) -> anyhow::Result<(Driver, Arc<[Stream]>)> {
        let live = self.load_plugins()?;
        let streams = live.streams()?;
        let pipeline = Arc::new(self.pipeline);
        let tenant = self.tenant;
        let registry = pipeline.schema_registry.as_ref().map(Registry::new).transpose()?;
        let buffers = tenant.clone().map(Buffers::new);
        let clients = ClientSetup {
            transport: pipeline.transport,
            meter: buffers.as_ref().map(Buffers::meter),
            memory: tenant.as_ref().and_then(|tenant| tenant.usage().memory_limit),
            waker: mailbox.waker(),
        };
        let (factory, consumer) = self.factory.map_or_else(|| default_factory(&pipeline, &clients), Ok)?;
        let mut source = SourceClients::new(factory, consumer, clients.clone())?;

        // The start has a reader of its own, as only a new connection tells at once what is wrong with the cluster.
        let first_reader = Arc::new(OffsetReader::new(&pipeline.kafka)?);
        let reader = match &tenant {
            Some(tenant) => share_reader(tenant.name(), &pipeline.kafka, &first_reader),
            None => first_reader.clone(),
        };

        let identity = self.identity.as_ref().or(pipeline.group.as_ref()).unwrap_or(&pipeline.name);
        let mut producers =
            ProducerFactory::new(&pipeline, identity, creation(reader.clone(), tenant.clone()), clients.clone());
        let sink_setup = sink::SinkSetup {
            pipeline: &pipeline,
            tenant: tenant.clone(),
            streams: &streams,
            identity,
            is_redrive: self.restore.is_some(),
            producers: &mut |cluster| producers.producer(cluster),
            report: mailbox.sink_reports(),
        };
        let has_fixed_streams = self.own_sink.is_some();
        let mut sinks = Sinks::start(sink_setup, self.own_sink)?;

        let mut finder = TopicFinder {
            pipeline: pipeline.clone(),
            tenant: tenant.clone(),
            reader: first_reader,
            provider: self.provider,
            is_redrive: self.restore.is_some(),
        };
        let topics = first_topics(&finder)?;
        let described = source.lookup().describe(topics.keys().map(String::as_str)).unwrap_or_default();
        let partitions: Vec<_> = topics.values().flatten().cloned().collect();
        let bounds = bounds::resolve(&pipeline, &finder.reader, &source.lookup(), &partitions)?;
        let reserve = |tenant: &Arc<Tenant>| {
            let brokers = finder.reader.brokers(topics.keys().next().map(String::as_str))?;
            tenant.reserve_for_kafka(kafka_descriptors(&pipeline, brokers)).map_err(anyhow::Error::msg)
        };
        let descriptors = tenant.as_ref().map(reserve).transpose()?;
        finder.reader = reader.clone();

        let folder = pipeline
            .state
            .as_ref()
            .and_then(|state| state.folder.clone())
            .or(self.folder)
            .unwrap_or_else(default_folder);
        let state = pipeline.state.clone().map(|config| {
            let (pipeline, folder, tenant, clients) =
                (pipeline.clone(), folder.clone(), tenant.clone(), clients.clone());
            let setup = StateSetup { pipeline, config, folder, tenant, clients, report: mailbox.state_events() };
            StateKeeping::start(setup, partitions.iter().map(|it| it.partition + 1).max().unwrap_or(0))
        });
        let state = state.transpose()?;
        let on_ready = mailbox.waker_with(|| Event::TableReady);
        let lookups = LookupSetup {
            pipeline: pipeline.clone(),
            folder,
            tenant: tenant.clone(),
            registry: registry.clone(),
            clients,
            on_ready,
        };

        let commit_method = match (&pipeline.group, has_transactions(&pipeline)) {
            (None, _) => CommitMethod::Memory,
            (Some(_), true) => {
                sinks.add_producer(producers.transactional()?);
                let transactions = Transactions::start(producers.transactional()?, mailbox.waker())?;
                let timeout = transactions.timeout();
                source.use_transactions(transactions);
                CommitMethod::Transaction { timeout, first_mark: fastrand::u64(..) }
            }
            (Some(_), false) => CommitMethod::Group,
        };

        let now = Instant::now();
        let checker = finder.clone();
        let stage_setup = stages::StageSetup {
            pipeline: pipeline.clone(),
            tenant: tenant.clone(),
            input: self.restore.map_or(Input::Fetched, Input::DeadLetters),
            registry,
            state: state.as_ref().map(|state| state.copy().clone()),
            lookups: Sources::new(lookups),
            has_fixed_streams,
            check_provider: Box::new(move |provider| checker.try_provider(provider)),
            events: mailbox.stage_events(),
        };
        let stages = StageRunner::new(live, stage_setup, now);

        let config = member_config(&pipeline, commit_method, self.holds_stopped);
        let mut member = Member::new(config, new_core(&pipeline, &mut sinks, &stages, now), bounds, now);
        member.set_all_paused(self.is_paused);
        member.handle_topics(topics.clone());
        member.handle_descriptions(&described);

        let share = tenant.zip(buffers).zip(descriptors).map(|((tenant, buffers), descriptors)| Share {
            buffers,
            cpu: ThreadCpu::start(tenant),
            copies: sinks.copies(&pipeline),
            paid_at: now,
            _descriptors: descriptors,
        });
        let driver = Driver {
            member,
            source,
            discovery: TopicDiscovery::new(finder, topics, mailbox.clone(), now),
            stages,
            sinks,
            state,
            share,
            commit_waiters: Default::default(),
            stats: Stats::new(LogEnds::new(&pipeline, reader, mailbox.clone()), now),
            log: WarningLog::new(),
            hooks: self.hooks,
            result: Default::default(),
            mailbox,
            pipeline,
        };
        Ok((driver, streams))
    }
}

fn has_transactions(pipeline: &Pipeline) -> bool {
    pipeline.settings.guarantee == Guarantee::ExactlyOnce || pipeline.changelog().is_some()
}

/// It is beside the cache of compiled plugins, and not in it, as that cache deletes what it does not know.
fn default_folder() -> PathBuf {
    let unnamed = || std::env::temp_dir().join(format!("spout-{}", rustix::process::getuid().as_raw()));
    let mut folder = PathBuf::from_iter(cache_folder().unwrap_or_else(unnamed).components()).into_os_string();
    folder.push("-state");
    folder.into()
}

fn default_factory(pipeline: &Pipeline, clients: &ClientSetup) -> anyhow::Result<(Box<dyn ConsumerFactory>, Consumer)> {
    let mut properties = pipeline.kafka.clone();
    if let Some(group) = &pipeline.group {
        properties.set("group.id", group)?;
    }
    clients.slow_unused_statistics(&mut properties)?;
    let factory = DefaultConsumerFactory::new(properties);
    let consumer = factory.create()?;
    Ok((Box::new(factory), consumer))
}

fn creation(reader: Arc<OffsetReader>, tenant: Option<Arc<Tenant>>) -> TopicCreation {
    TopicCreation { source_partitions: Arc::new(move |topic: &str| Ok(reader.partitions(&[topic])?.len())), tenant }
}

fn new_core(pipeline: &Pipeline, sinks: &mut Sinks, stages: &StageRunner, now: Instant) -> Core {
    let mut core = Core::new(pipeline.settings.clone(), sinks.specs(), stages.capacity(), now);
    core.set_outage_after(pipeline.outage_after);
    for (index, sink) in pipeline.sinks.iter().enumerate() {
        if let Some(batching) = sink.kind.batching() {
            core.set_sink_batching(index, batching);
        }
        if let SinkKind::Http(HttpSink { rate: Some(rate), .. }) = sink.kind {
            core.set_sink_rate(index, rate);
        }
    }
    if pipeline.group.is_some() {
        core.set_commit_renewal(COMMIT_RENEWAL);
    }
    core
}

fn member_config(pipeline: &Pipeline, commit_method: CommitMethod, holds_stopped: bool) -> MemberConfig {
    MemberConfig {
        joins_group: pipeline.group.is_some() && !matches!(pipeline.source.topics, Topics::Assign(_)),
        commit_method,
        needs_commit: pipeline.source.start.is_none(),
        stops_at_data_loss: pipeline.source.on_data_loss == OnDataLoss::Fail,
        holds_stopped,
        has_state: pipeline.state.is_some(),
    }
}
