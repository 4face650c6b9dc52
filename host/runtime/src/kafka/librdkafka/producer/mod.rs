//! The producer that a pipeline's Kafka sinks, dead letters and transactions share.

mod backlog;
mod batch_size;
mod destinations;
mod open_topics;
mod refusal;
mod retries;
mod scout;
mod stalls;
mod verdicts;

use std::ops::Range;
use std::sync::Arc;
use std::time::{Duration, Instant};

use rdkafka::ClientConfig;
use rdkafka::producer::{BaseProducer, Producer as _, PurgeConfig};

use self::batch_size::BatchSize;
use self::destinations::Destinations;
use self::open_topics::OpenTopics;
use self::retries::RetryLog;
use self::scout::SourcePartitions;
use self::stalls::Stalls;
use self::verdicts::Ticket;
use super::client::{Role, client_config, create};
use super::client_log::ClientLog;
use super::ffi::{Delivered, ReportQueue, Shipment, Waker};
use super::statistics::Statistics;
use crate::batch::Header;
use crate::config::Properties;
use crate::produce::{Destination, Found, Outcome, Outgoing, Producer};

pub(super) type Client = BaseProducer<ClientLog>;

/// librdkafka's default for `transaction.timeout.ms`.
const TRANSACTION_TIMEOUT: Duration = Duration::from_secs(60);

/// What a producer does about records that it is unsure of.
#[derive(Clone, PartialEq)]
pub(crate) enum Mode {
    /// It sends them again, and the broker drops most repeats.
    Idempotent,
    /// It sends them again only while the broker is sure to drop every repeat.
    NeverRepeating,
    /// Nothing can be sent until [`Transactions`](super::transactions::Transactions) has begun one, under this id.
    Transactional(String),
}

pub(crate) struct KafkaProducer {
    mode: Mode,
    recipe: Recipe,
    topics: OpenTopics,
    live: Live,
    destinations: Destinations,
    stalls: Stalls,
    /// Records whose report has not been read.
    outstanding: usize,
    /// Records that were turned down as they were sent, by the numbers of their topics.
    refused: Vec<(usize, Delivered)>,
    batch_size: BatchSize,
    /// Whether keys are partitioned as the Java client does it.
    hashes_like_java: bool,
    /// Kept between polls for its capacity.
    shipment: Shipment,
}

/// What it takes to make the client again.
struct Recipe {
    config: ClientConfig,
    watch: ClientLog,
    log: RetryLog,
    waker: Waker,
}

struct Live {
    reports: ReportQueue,
    client: Arc<Client>,
    phase: Phase,
}

/// How near a client is to being replaced.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Phase {
    Working,
    /// A new one would do better. A transaction's client goes on until the transaction ends.
    Outdated,
    /// It takes no more records, and is replaced once it has none.
    Retiring,
    /// It also hands back what it has not sent.
    Purging,
    /// Its transaction is over, and it will never take another record.
    Discarded,
}

impl KafkaProducer {
    pub(crate) fn new(
        properties: &Properties,
        mode: Mode,
        source_partitions: SourcePartitions,
        waker: Waker,
    ) -> anyhow::Result<Self> {
        let mut config = producer_config(properties);
        match &mode {
            Mode::Idempotent => &mut config,
            // After a refused batch librdkafka would number its records afresh, and the broker would take those that
            // await a retry for new ones. With this the client fails instead, and is replaced.
            Mode::NeverRepeating => config.set("enable.gapless.guarantee", "true"),
            // Bootstrapping again strands a transaction's offsets. This producer is replaced when it fails instead.
            Mode::Transactional(id) => config.set("transactional.id", id).set("metadata.recovery.strategy", "none"),
        };
        let batch_size = BatchSize::new(config.get("batch.size").and_then(|bytes| bytes.parse().ok()));
        let hashes_like_java = config.get("partitioner").is_some_and(|name| name.starts_with("murmur2"));
        let watch = ClientLog::new(properties).with_transactional_id(config.get("transactional.id"));
        let (log, stalls) = (RetryLog::new(&mut config, watch.clone()), Stalls::new(&config));
        let recipe = Recipe { config, watch, log, waker: waker.clone() };
        Ok(Self {
            mode,
            live: recipe.make()?,
            recipe,
            topics: OpenTopics::default(),
            destinations: Destinations::new(properties, source_partitions, waker),
            stalls,
            outstanding: 0,
            refused: Vec::new(),
            batch_size,
            hashes_like_java,
            shipment: Shipment::default(),
        })
    }

    /// Hands `receive` the verdicts that have come, as a sink's number, tuple ids and their outcome.
    pub(crate) fn poll(
        &mut self,
        now: Instant,
        mut receive: impl FnMut(usize, Range<u64>, &Outcome),
    ) -> anyhow::Result<()> {
        self.destinations.update(now);
        for (topic, record) in std::mem::take(&mut self.refused) {
            let (topic, code) = (self.topics.all[topic].name.to_string(), record.code);
            let shipment = Shipment { topic, partition: -1, code, records: vec![record] };
            self.judge(&shipment, now, &mut receive);
        }
        let mut shipment = std::mem::take(&mut self.shipment);
        while self.live.reports.next(&mut shipment, &self.recipe.log) {
            self.judge(&shipment, now, &mut receive);
        }
        self.shipment = shipment;
        self.watch_backlogs(now);
        // A transaction's producer is replaced only between transactions.
        if self.is_transactional() {
            if self.live.phase == Phase::Purging && self.is_idle() {
                // If all was written before it could be purged, the transaction must be able to go on to its commit.
                self.live.phase = Phase::Outdated;
            }
        } else {
            if self.live.client.client().fatal_error().is_some() {
                self.advance(Phase::Purging);
            } else if self.is_outdated() {
                self.advance(Phase::Retiring);
            }
            if self.is_retiring() && self.is_idle() {
                self.replace()?;
            }
        }
        if self.live.phase >= Phase::Purging && !self.is_idle() {
            // What is on its way is still answered, or else comes back to the queue and is purged the next time.
            self.live.client.purge(PurgeConfig::default().queue().non_blocking());
        }
        Ok(())
    }

    pub(crate) fn statistics(&self) -> Option<Statistics> {
        self.recipe.watch.statistics()
    }

    /// Takes no more records, and fails all that it holds.
    pub(super) fn purge(&mut self) {
        self.advance(Phase::Discarded);
        self.live.client.purge(PurgeConfig::default().queue().inflight().non_blocking());
    }

    pub(super) fn transaction_timeout(&self) -> Duration {
        let millis = self.recipe.config.get("transaction.timeout.ms").and_then(|millis| millis.parse().ok());
        millis.map_or(TRANSACTION_TIMEOUT, Duration::from_millis)
    }

    /// Whether a new client would do better. A larger size of batch is not worth it while writes wait.
    pub(super) fn is_outdated(&self) -> bool {
        self.live.phase >= Phase::Outdated || !self.stalls.has_overdue() && self.batch_size.should_change(Instant::now)
    }

    pub(super) fn is_idle(&self) -> bool {
        self.outstanding == 0
    }

    pub(super) fn client(&self) -> Arc<Client> {
        self.live.client.clone()
    }

    /// Goes on with a new client. The old one must be idle.
    pub(super) fn replace(&mut self) -> anyhow::Result<()> {
        self.recipe.config.set("batch.size", self.batch_size.adopt(Instant::now()).to_string());
        let old = (std::mem::replace(&mut self.live, self.recipe.make()?), self.topics.close());
        self.stalls.forget_client();
        if self.is_transactional() {
            // A transaction that may not write one of its topics fails without saying which.
            self.destinations.doubt_all();
        }
        // Destroying a client waits for its threads.
        std::thread::spawn(move || drop(old));
        Ok(())
    }

    fn advance(&mut self, phase: Phase) {
        self.live.phase = self.live.phase.max(phase);
    }

    fn is_transactional(&self) -> bool {
        matches!(self.mode, Mode::Transactional(_))
    }
}

impl Producer for KafkaProducer {
    fn find(&mut self, topic: &str, partition: Option<i32>, create_like: Option<&str>) -> Found {
        let partitions = match self.destinations.find(topic, partition, create_like) {
            Ok(_) if self.is_retiring() => return Found::Pending(None),
            Ok(partitions) => partitions,
            Err(found) => return found,
        };
        let Some(handle) = self.topics.open(topic, partitions, &self.live.client) else { return Found::Pending(None) };
        if std::mem::replace(&mut self.topics.all[handle].partitions, partitions) != partitions {
            // The client would take minutes to learn of the change by itself.
            self.advance(Phase::Outdated);
        }
        Found::Ready(Destination { handle, partitions })
    }

    fn is_retiring(&self) -> bool {
        self.live.phase >= Phase::Retiring
    }

    fn lane(&self, to: Destination, key: Option<&[u8]>, partition: Option<i32>) -> i32 {
        let by_key = || Some(self.topics.all[to.handle].handle.as_ref()?.murmur2(key?, to.partitions));
        if self.hashes_like_java { partition.or_else(by_key).unwrap_or(0) } else { 0 }
    }

    fn send(
        &mut self,
        to: Destination,
        record: &Outgoing<'_>,
        headers: &mut dyn Iterator<Item = Header<'_>>,
        sink: usize,
        id: u64,
    ) {
        let topic = &mut self.topics.all[to.handle];
        let ticket = Ticket { sink, generation: topic.backlog.generation(), id }.pack();
        let code = topic.handle.as_ref().expect("the topic was just found").produce(record, headers, ticket);
        topic.backlog.add(sink);
        self.outstanding += 1;
        if code != 0 {
            let has_key = record.key.is_some();
            self.refused.push((to.handle, Delivered { ticket, code, has_key, ..Delivered::default() }));
            if self.refused.len() == 1 {
                (self.recipe.waker)();
            }
        }
    }

    fn stall(&self, sink: usize) -> Option<Arc<str>> {
        self.stalled().find(|backlog| backlog.is_of(sink))?.stall().cloned()
    }

    fn cancel(&mut self, sink: usize) {
        let backlogs = self.topics.all.iter_mut().map(|topic| &mut topic.backlog);
        backlogs.filter(|backlog| backlog.is_of(sink)).for_each(|backlog| backlog.cancel());
    }
}

impl Drop for KafkaProducer {
    fn drop(&mut self) {
        // What it still holds was given up on, and must not be written later.
        self.purge();
        while self.live.reports.next(&mut self.shipment, &self.recipe.log) {}
    }
}

impl Recipe {
    fn make(&self) -> anyhow::Result<Live> {
        let client: Arc<Client> = Arc::new(create(&self.config, self.watch.clone())?);
        Ok(Live { reports: ReportQueue::new(client.clone(), self.waker.clone()), client, phase: Phase::Working })
    }
}

fn producer_config(properties: &Properties) -> ClientConfig {
    let mut config = client_config(properties, Role::Producer);
    // Half of the first wait passes whenever a client starts, and under two guarantees each refusal starts one.
    if properties.get("reconnect.backoff.ms").or(properties.get("reconnect.backoff.max.ms")).is_none() {
        config.set("reconnect.backoff.ms", "20").set("reconnect.backoff.max.ms", "1000");
    }
    config
}
