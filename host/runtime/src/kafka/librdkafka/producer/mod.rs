//! The Produce port, on librdkafka. Transactions run on this producer too.

mod backlog;
mod batch_size;
mod changelog;
mod limits;
mod open_topics;
pub(in crate::kafka) mod refusal;
mod resolver;
mod retries;
mod send;
mod stalls;
pub(in crate::kafka) mod topic_cache;
mod verdicts;

use std::ops::Range;
use std::sync::Arc;
use std::time::{Duration, Instant};

use rdkafka::ClientConfig;
use rdkafka::producer::{BaseProducer, Producer as _, PurgeConfig};

use self::batch_size::BatchSize;
pub(crate) use self::changelog::ChangelogWrite;
use self::changelog::{CHANGELOG, ChangelogOutcome};
use self::open_topics::OpenTopics;
pub(crate) use self::resolver::TopicCreation;
use self::retries::RetryLog;
use self::send::TurnedDown;
use self::stalls::Stalls;
use self::topic_cache::TopicCache;
use super::client::{Role, client_config, create};
use super::client_log::ClientLog;
use super::ffi::{ReportQueue, Shipment, Waker};
use crate::config::Properties;
use crate::kafka::Statistics;
use crate::kafka::produce::{Contents, Create, Envelope, Found, Outcome, Outgoing, Produce, TopicHandle};
use crate::model::drop_in_background;

pub(super) type Client = BaseProducer<ClientLog>;

/// librdkafka's default for `transaction.timeout.ms`.
const TRANSACTION_TIMEOUT: Duration = Duration::from_secs(60);

/// What a producer does about records that it is unsure of.
#[derive(Clone, PartialEq)]
pub(in crate::kafka) enum Mode {
    /// It sends them again, and the broker drops most repeats.
    Idempotent,
    /// It sends them again only while the broker is sure to drop every repeat.
    NeverRepeating,
    /// Nothing can be sent until [`Transactions`](super::transactions::Transactions) has begun one, under this id.
    Transactional(String),
}

pub(crate) struct KafkaProducer {
    mode: Mode,
    clients: ClientFactory,
    topics: OpenTopics,
    live: Live,
    topic_cache: TopicCache,
    stalls: Stalls,
    /// Records whose report has not been read.
    outstanding: usize,
    turned_down: Vec<TurnedDown>,
    changelog: ChangelogOutcome,
    batch_size: BatchSize,
    /// Whether keys are partitioned as the Java client does it.
    hashes_like_java: bool,
    /// The batch that is being sent, with each record's likely partition. It is kept for its capacity.
    sorted: Vec<(i32, Envelope)>,
    /// The report that is being read. It is kept for its capacity.
    shipment: Shipment,
}

/// What it takes to make the client again.
struct ClientFactory {
    config: ClientConfig,
    properties: Properties,
    client_log: ClientLog,
    retry_log: RetryLog,
    waker: Waker,
}

/// The client that is in use.
struct Live {
    reports: ReportQueue,
    client: Arc<Client>,
    phase: ClientPhase,
}

/// How near a client is to being replaced.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum ClientPhase {
    Working,
    /// A new one would do better. A transaction's client goes on until the transaction ends.
    Outdated,
    /// It takes no more records, and is replaced once it has none.
    Draining,
    /// It also hands back what it has not sent.
    Purging,
    /// Its transaction is over, and it will never take another record.
    Discarded,
}

impl KafkaProducer {
    pub(in crate::kafka) fn new(
        properties: &Properties,
        mode: Mode,
        creation: TopicCreation,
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
        let client_log = ClientLog::new(properties).with_transactional_id(config.get("transactional.id"));
        let retry_log = RetryLog::new(&mut config, client_log.clone());
        let stalls = Stalls::new(&config);
        let clients =
            ClientFactory { config, properties: properties.clone(), client_log, retry_log, waker: waker.clone() };
        Ok(Self {
            mode,
            live: clients.make()?,
            clients,
            topics: OpenTopics::default(),
            topic_cache: TopicCache::new(properties, creation, waker),
            stalls,
            outstanding: 0,
            turned_down: Vec::new(),
            changelog: ChangelogOutcome::default(),
            batch_size,
            hashes_like_java,
            sorted: Vec::new(),
            shipment: Shipment::default(),
        })
    }

    /// Takes no more records, and fails all that it holds.
    pub(super) fn purge(&mut self) {
        self.advance(ClientPhase::Discarded);
        self.live.client.purge(PurgeConfig::default().queue().inflight().non_blocking());
    }

    pub(super) fn transaction_timeout(&self) -> Duration {
        let millis = self.clients.config.get("transaction.timeout.ms").and_then(|millis| millis.parse().ok());
        millis.map_or(TRANSACTION_TIMEOUT, Duration::from_millis)
    }

    /// Whether a new client would do better. A larger size of batch is not worth it while writes wait.
    pub(super) fn is_outdated(&self) -> bool {
        self.live.phase >= ClientPhase::Outdated
            || !self.stalls.has_overdue() && self.batch_size.should_change(Instant::now)
    }

    pub(super) fn is_idle(&self) -> bool {
        self.outstanding == 0
    }

    pub(super) fn client(&self) -> Arc<Client> {
        self.live.client.clone()
    }

    /// Goes on with a new client. The old one must be idle.
    pub(super) fn replace(&mut self) -> anyhow::Result<()> {
        self.clients.config.set("batch.size", self.batch_size.adopt(Instant::now()).to_string());
        let old = (std::mem::replace(&mut self.live, self.clients.make()?), self.topics.close());
        self.stalls.forget_client();
        if self.is_transactional() {
            // A transaction that may not write one of its topics fails without saying which.
            self.topic_cache.doubt_all();
        }
        // Destroying a client waits for its threads.
        drop_in_background(old);
        Ok(())
    }

    /// Moves a client that has failed, or is outdated, towards its replacement.
    fn renew_client(&mut self) -> anyhow::Result<()> {
        // A transaction's producer is replaced only between transactions.
        if self.is_transactional() {
            if self.live.phase == ClientPhase::Purging && self.is_idle() {
                // If all was written before it could be purged, the transaction must be able to go on to its commit.
                self.live.phase = ClientPhase::Outdated;
            }
        } else {
            if self.live.client.client().fatal_error().is_some() {
                self.advance(ClientPhase::Purging);
            } else if self.is_outdated() {
                self.advance(ClientPhase::Draining);
            }
            if self.is_draining() && self.is_idle() {
                self.replace()?;
            }
        }
        if self.live.phase >= ClientPhase::Purging && !self.is_idle() {
            // What is on its way is still answered, or else comes back to the queue and is purged the next time.
            self.live.client.purge(PurgeConfig::default().queue().non_blocking());
        }
        Ok(())
    }

    fn advance(&mut self, phase: ClientPhase) {
        self.live.phase = self.live.phase.max(phase);
    }

    fn is_transactional(&self) -> bool {
        matches!(self.mode, Mode::Transactional(_))
    }
}

impl Produce for KafkaProducer {
    fn find(&mut self, topic: &str, partition: Option<i32>, create: Option<Create<'_>>) -> Found {
        let partitions = match self.topic_cache.find(topic, partition, create) {
            Ok(_) if self.is_draining() => return Found::Pending(None),
            Ok(partitions) => partitions,
            Err(found) => return found,
        };
        let Some(handle) = self.topics.open(topic, partitions, &self.live.client) else { return Found::Pending(None) };
        if std::mem::replace(&mut self.topics.all[handle].partitions, partitions) != partitions {
            // The client would take minutes to learn of the change by itself.
            self.advance(ClientPhase::Outdated);
        }
        Found::Ready(TopicHandle(handle))
    }

    fn is_draining(&self) -> bool {
        self.live.phase >= ClientPhase::Draining
    }

    fn send(&mut self, sink: usize, envelopes: Vec<Envelope>, contents: Arc<dyn Contents>) {
        self.send_batch(sink, &envelopes, &*contents);
    }

    fn poll(&mut self, now: Instant, receive: &mut dyn FnMut(usize, Range<u64>, &Outcome)) -> anyhow::Result<()> {
        self.topic_cache.update(now);
        let mut changelog = std::mem::take(&mut self.changelog);
        let mut sort = |changelog: &mut ChangelogOutcome, sink, ids, outcome: &Outcome| match sink {
            CHANGELOG => changelog.note_verdict(outcome),
            _ => receive(sink, ids, outcome),
        };
        for record in std::mem::take(&mut self.turned_down) {
            self.judge_turned_down(record, now, &mut |sink, ids, outcome| sort(&mut changelog, sink, ids, outcome));
        }
        let mut shipment = std::mem::take(&mut self.shipment);
        while self.live.reports.next(&mut shipment, &self.clients.retry_log) {
            changelog.note_shipment(&shipment);
            self.judge(&shipment, now, &mut |sink, ids, outcome| sort(&mut changelog, sink, ids, outcome));
        }
        (self.shipment, self.changelog) = (shipment, changelog);
        self.check_backlogs(now);
        self.renew_client()
    }

    fn deadline(&self) -> Option<Instant> {
        (!self.is_idle() || self.stalls.has_overdue()).then(|| self.stalls.next_check())
    }

    fn has_met_refusals(&self) -> bool {
        self.topic_cache.has_met_refusals()
    }

    fn foresee_refusal(&mut self, topic: &str, record: Outgoing<'_, '_>) -> Option<Arc<str>> {
        self.foresee(topic, record)
    }

    fn copies_records(&self) -> bool {
        true
    }

    fn statistics(&self) -> Option<Statistics> {
        self.clients.client_log.statistics()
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
        while self.live.reports.next(&mut self.shipment, &self.clients.retry_log) {}
    }
}

impl ClientFactory {
    fn make(&self) -> anyhow::Result<Live> {
        let client: Arc<Client> = create(&self.config, &self.properties, self.client_log.clone())?;
        Ok(Live { reports: ReportQueue::new(client.clone(), self.waker.clone()), client, phase: ClientPhase::Working })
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
