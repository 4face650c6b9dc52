//! The producer that a pipeline's Kafka sinks, dead letters and transactions share.

use std::ops::Range;
use std::sync::Arc;
use std::time::{Duration, Instant};

use rdkafka::ClientConfig;
use rdkafka::error::RDKafkaErrorCode;
use rdkafka::producer::{BaseProducer, Producer as _, PurgeConfig};
use rdkafka::types::RDKafkaRespErr;
use spouthost_core::Verdict;

use super::batch_size::BatchSize;
use super::client::{Role, client_config, create};
use super::destinations::{Destinations, Scout, SourcePartitions};
use super::ffi::{Code, Delivered, ReportQueue, Shipment, Waker};
use super::statistics::Statistics;
use super::watch::Watch;
use crate::batch::Header;
use crate::config::Properties;
use crate::produce::{Destination, Found, Outgoing, Producer};

pub(super) type Client = BaseProducer<Watch>;

/// A record's ticket holds its tuple's id in these bits, and its sink's number above them.
const ID_BITS: u32 = 54;

/// librdkafka's default for `transaction.timeout.ms`.
const TRANSACTION_TIMEOUT: Duration = Duration::from_secs(60);

/// What a producer does about records that it is unsure of.
#[derive(Clone, PartialEq)]
pub(crate) enum Mode {
    /// It sends them again, and the broker drops most repeats.
    Idempotent,
    /// It sends them again only while the broker is sure to drop every repeat.
    NeverRepeating,
    /// Nothing can be sent until [`Transactions`](super::Transactions) has begun one, under this id.
    Transactional(String),
}

pub(crate) struct KafkaProducer {
    mode: Mode,
    recipe: Recipe,
    live: Live,
    /// Records whose report has not been read.
    outstanding: usize,
    /// It takes no more records, and is replaced once it has none.
    retiring: bool,
    /// Records that were turned down as they were sent.
    refused: Vec<Delivered>,
    batch_size: BatchSize,
    /// Whether keys are partitioned as the Java client does it.
    hashes_like_java: bool,
    /// Kept between polls for its capacity.
    shipment: Shipment,
}

/// What it takes to make the client again.
struct Recipe {
    config: ClientConfig,
    watch: Watch,
    source_partitions: SourcePartitions,
    waker: Waker,
}

struct Live {
    destinations: Destinations,
    reports: ReportQueue,
    client: Arc<Client>,
}

impl KafkaProducer {
    pub(crate) fn new(
        properties: &Properties,
        mode: Mode,
        source_partitions: SourcePartitions,
        waker: Waker,
    ) -> anyhow::Result<Self> {
        let mut config = client_config(properties, Role::Producer);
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
        let watch = Watch::new(properties).with_transactional_id(config.get("transactional.id"));
        let recipe = Recipe { config, watch, source_partitions, waker };
        Ok(Self {
            mode,
            live: recipe.make()?,
            recipe,
            outstanding: 0,
            retiring: false,
            refused: Vec::new(),
            batch_size,
            hashes_like_java,
            shipment: Shipment::default(),
        })
    }

    /// Hands `receive` the verdicts that have come, as a sink's number, tuple ids and their verdict.
    pub(crate) fn poll(&mut self, mut receive: impl FnMut(usize, Range<u64>, &Verdict)) -> anyhow::Result<()> {
        self.live.destinations.update();
        for refused in std::mem::take(&mut self.refused) {
            self.judge(&[refused], &mut receive);
        }
        let mut shipment = std::mem::take(&mut self.shipment);
        while self.live.reports.next(&mut shipment, &self.recipe.watch) {
            self.outstanding -= shipment.records.len();
            self.live.destinations.note_used(&shipment.topic, shipment.partition.max(0) as usize);
            self.judge(&shipment.records, &mut receive);
        }
        self.shipment = shipment;
        // A transaction's producer is replaced only between transactions.
        if !matches!(self.mode, Mode::Transactional(_)) {
            if let Some((code, reason)) = self.live.client.client().fatal_error() {
                if !std::mem::replace(&mut self.retiring, true) && code != RDKafkaErrorCode::GaplessGuarantee {
                    tracing::warn!("replacing the producer, which has failed: {reason}");
                }
                // What is on its way is still answered, or else comes back to the queue, which sends nothing more.
                self.live.client.purge(PurgeConfig::default().queue().non_blocking());
            }
            self.retiring |= self.is_outdated();
            if self.retiring && self.is_idle() {
                self.replace()?;
            }
        }
        Ok(())
    }

    pub(crate) fn statistics(&self) -> Option<Statistics> {
        self.recipe.watch.statistics()
    }

    /// Takes no more records, and fails all that it holds.
    pub(super) fn purge(&mut self) {
        self.retiring = true;
        self.live.client.purge(PurgeConfig::default().queue().inflight().non_blocking());
    }

    pub(super) fn transaction_timeout(&self) -> Duration {
        let millis = self.recipe.config.get("transaction.timeout.ms").and_then(|millis| millis.parse().ok());
        millis.map_or(TRANSACTION_TIMEOUT, Duration::from_millis)
    }

    /// Whether a new client would have a better size of batch.
    pub(super) fn is_outdated(&self) -> bool {
        self.batch_size.should_change(Instant::now)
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
        let old = std::mem::replace(&mut self.live, self.recipe.make()?);
        self.retiring = false;
        // Destroying a client waits for its threads.
        std::thread::spawn(move || drop(old));
        Ok(())
    }

    fn judge(&mut self, batch: &[Delivered], receive: &mut impl FnMut(usize, Range<u64>, &Verdict)) {
        if batch.first().is_some_and(|first| first.code != 0) {
            self.learn_from_failure(batch);
        }
        for together in batch.chunk_by(Delivered::is_followed_by) {
            let ticket = together[0].ticket;
            let (sink, first) = ((ticket >> ID_BITS) as usize, ticket & ((1 << ID_BITS) - 1));
            receive(sink, first..first + together.len() as u64, &verdict(together[0], batch.len(), &self.mode));
        }
    }

    fn learn_from_failure(&mut self, batch: &[Delivered]) {
        use RDKafkaErrorCode::*;
        match known(batch[0].code) {
            UnknownTopic | UnknownPartition | UnknownTopicOrPartition | UnknownTopicId => {
                self.live.destinations.forget()
            }
            MessageSizeTooLarge | MessageBatchTooLarge => {
                self.batch_size.refused(batch.iter().map(|record| record.bytes), Instant::now());
            }
            _ => {}
        }
    }
}

impl Producer for KafkaProducer {
    fn find(&mut self, topic: &str, partition: Option<i32>, create_like: Option<&str>) -> Found {
        if self.retiring { Found::Pending } else { self.live.destinations.find(topic, partition, create_like) }
    }

    fn lane(&self, to: Destination, key: Option<&[u8]>, partition: Option<i32>) -> i32 {
        let by_key = || key.map(|key| self.live.destinations.handle(to).murmur2(key, to.partitions));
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
        let ticket = (sink as u64) << ID_BITS | id;
        match self.live.destinations.handle(to).produce(record, headers, ticket) {
            0 => self.outstanding += 1,
            code => {
                self.refused.push(Delivered { ticket, code, bytes: 0, may_have_arrived: false });
                if self.refused.len() == 1 {
                    (self.recipe.waker)();
                }
            }
        }
    }
}

impl Drop for KafkaProducer {
    fn drop(&mut self) {
        // What it still holds was given up on, and must not be written later.
        self.purge();
        while self.live.reports.next(&mut self.shipment, &self.recipe.watch) {}
    }
}

impl Recipe {
    fn make(&self) -> anyhow::Result<Live> {
        let client: Arc<Client> = Arc::new(create(&self.config, self.watch.clone())?);
        let mut admin_config = self.config.clone();
        admin_config.remove("transactional.id").remove("enable.idempotence");
        let (source_partitions, waker) = (self.source_partitions.clone(), self.waker.clone());
        let scout = Scout { client: client.clone(), admin_config, source_partitions, waker };
        Ok(Live {
            destinations: Destinations::new(scout),
            reports: ReportQueue::new(client.clone(), self.waker.clone()),
            client,
        })
    }
}

fn known(code: Code) -> RDKafkaErrorCode {
    RDKafkaRespErr::try_from(code).map_or(RDKafkaErrorCode::Unknown, RDKafkaErrorCode::from)
}

/// Kafka refuses whole batches, so only a record that was alone in its batch is known to be at fault.
fn verdict(Delivered { code, may_have_arrived, .. }: Delivered, batch: usize, mode: &Mode) -> Verdict {
    use RDKafkaErrorCode::*;
    let code = if code == 0 { return Verdict::Ack } else { known(code) };
    match code {
        MessageSizeTooLarge | MessageBatchTooLarge | InvalidRecord | InvalidTimestamp | InvalidMessage
        | InvalidMessageSize
            if batch == 1 =>
        {
            Verdict::Reject(format!("Kafka refused it: {code}").into())
        }
        MessageSizeTooLarge
        | MessageBatchTooLarge
        | InvalidRecord
        | InvalidTimestamp
        | InvalidMessage
        | InvalidMessageSize
        | InvalidDifferentRecord => Verdict::Suspect { may_have_arrived },
        // This client fails at every refusal, which is no outage.
        PurgeQueue | Fatal if *mode == Mode::NeverRepeating && !may_have_arrived => Verdict::Withdrawn,
        _ => Verdict::Unavailable { reason: code.to_string().into(), may_have_arrived, retry_after: None },
    }
}
