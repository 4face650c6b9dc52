//! A topic of one partition, in which servers tell each other things in one order. Every method that asks Kafka blocks.

use std::ops::Range;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, anyhow, bail};
use crossbeam_channel::Receiver;
use parking_lot::Mutex;
use rdkafka::error::{KafkaError, RDKafkaErrorCode};
use rdkafka::producer::{DeliveryFuture, FutureProducer, FutureRecord};
use rdkafka::util::AsyncRuntime;
use spouthost_core::cluster::TopicId;

use super::librdkafka::client::{Role, client_config, create};
use super::librdkafka::client_log::ClientLog;
use super::{ClientSetup, Follower, OffsetReader, RetryPolicy, TopicMaker};
use crate::batch::Records;
use crate::config::{OnNoMatch, Position, Properties, Transport};
use crate::model::io_runtime;
use crate::{TopicPartition, invalid};

/// How long a write may take. One that has failed may still land.
const WRITE_MILLIS: &str = "15000";
const RETRIES: RetryPolicy =
    RetryPolicy { attempts: 2, interval: Duration::from_millis(200), timeout: Duration::from_secs(4) };

/// The topic, which is created whenever it is found missing.
pub struct Journal {
    partition: TopicPartition,
    /// What the topic is created with. One that exists must have the same `cleanup.policy`.
    settings: &'static [(&'static str, &'static str)],
    properties: Properties,
    transport: Transport,
    /// They are replaced after any failure, as librdkafka cannot follow a topic that was created again.
    clients: Mutex<Option<Arc<Clients>>>,
}

struct Clients {
    offsets: OffsetReader,
    producer: Arc<FutureProducer<ClientLog, Tokio>>,
    log: ClientLog,
}

/// rdkafka asks for a runtime, which only its ways of sending that wait for room would use.
struct Tokio;

/// A place in a journal. It tells the topic from one of the same name that was deleted.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct JournalPlace {
    topic: Option<TopicId>,
    /// The offset of the next record.
    pub offset: i64,
}

/// Reads a journal in order.
pub struct JournalReader {
    follower: Follower,
    woken: Receiver<()>,
    place: JournalPlace,
}

impl Journal {
    /// Opens no connection yet.
    pub fn new(
        topic: &str,
        settings: &'static [(&'static str, &'static str)],
        properties: &Properties,
        transport: Transport,
    ) -> anyhow::Result<Self> {
        let mut properties = properties.clone();
        for name in ["statistics.interval.ms", "transaction.timeout.ms", "compression.type", "fetch.min.bytes"] {
            properties.remove(name);
        }
        properties.set("linger.ms", "2")?;
        properties.set("fetch.wait.max.ms", "1000")?;
        let partition = TopicPartition::new(topic, 0);
        Ok(Self { partition, settings, properties, transport, clients: Mutex::default() })
    }

    /// The topic's name.
    pub fn topic(&self) -> &str {
        &self.partition.topic
    }

    /// Where the journal starts and ends now.
    pub fn extent(&self) -> anyhow::Result<Range<JournalPlace>> {
        let mut survey = self.with_clients(|clients| clients.offsets.survey(self.topic(), |number| number == 0))?;
        let log = survey.logs.remove(&self.partition).with_context(|| format!("{} has no log", self.partition))?;
        let place = |offset| JournalPlace { topic: survey.id, offset };
        Ok(place(log.offsets.start)..place(log.offsets.end))
    }

    /// The offset of the first record that is younger than `age`, or else the end.
    pub fn offset_since(&self, age: Duration) -> anyhow::Result<i64> {
        let time = Position::Timestamp(jiff::Timestamp::now().as_millisecond() - age.as_millis() as i64);
        let partitions = std::slice::from_ref(&self.partition);
        let offsets = self.with_clients(|clients| clients.offsets.start(&time, partitions, OnNoMatch::Latest))?;
        offsets.into_values().next().context("Kafka gave no offset")
    }

    /// Writes the records in order, and waits until the brokers have them. Returns the first one's offset.
    pub fn append(&self, records: &[(String, Option<Vec<u8>>)]) -> anyhow::Result<i64> {
        let appended = self.with_clients(|clients| {
            let send = |(key, value): &(String, Option<Vec<u8>>)| {
                let record = FutureRecord::to(self.topic()).partition(0).key(key);
                let sent = clients.producer.send_result(FutureRecord { payload: value.as_ref(), ..record });
                sent.map_err(|(error, _)| anyhow!(error))
            };
            let deliveries = records.iter().map(send).collect::<anyhow::Result<Vec<_>>>()?;
            let offsets = deliveries.into_iter().map(|delivery| self.wait_for(delivery, &clients.log));
            Ok(offsets.collect::<anyhow::Result<Vec<_>>>()?.first().copied().unwrap_or_default())
        });
        appended.with_context(|| format!("cannot write to topic {}", self.topic()))
    }

    /// A reader whose first record is the one at `place`.
    pub fn read_from(&self, place: JournalPlace) -> anyhow::Result<JournalReader> {
        let (wake, woken) = crossbeam_channel::bounded(1);
        let waker = Arc::new(move || _ = wake.try_send(()));
        let setup = ClientSetup { transport: self.transport, meter: None, memory: None, waker };
        let mut follower = Follower::new(&self.properties, setup)?;
        follower.read(&[(self.partition.clone(), place.offset)].into())?;
        Ok(JournalReader { follower, woken, place })
    }

    fn wait_for(&self, delivery: DeliveryFuture, log: &ClientLog) -> anyhow::Result<i64> {
        match io_runtime()?.block_on(delivery).context("the producer has gone")? {
            Ok(delivered) => Ok(delivered.offset),
            Err((KafkaError::MessageProduction(code @ RDKafkaErrorCode::TopicAuthorizationFailed), _)) => {
                bail!("{code}; grant Write on Topic {}", self.topic())
            }
            Err((error, _)) => bail!(log.explain_failure(&error)),
        }
    }

    fn with_clients<T>(&self, request: impl FnOnce(&Clients) -> anyhow::Result<T>) -> anyhow::Result<T> {
        let known = self.clients.lock().clone();
        // Callers connect side by side, so that an outage does not make each wait for the others' timeouts.
        let clients = match known {
            Some(clients) => clients,
            None => {
                let connected = Arc::new(self.connect()?);
                self.clients.lock().get_or_insert(connected).clone()
            }
        };
        request(&clients).inspect_err(|_| drop(self.clients.lock().take_if(|known| Arc::ptr_eq(known, &clients))))
    }

    fn connect(&self) -> anyhow::Result<Clients> {
        let offsets = OffsetReader::new(&self.properties)?.with_patience(RETRIES);
        self.prepare_topic(&offsets)?;
        let mut config = client_config(&self.properties, Role::Producer);
        // The brokers' default limit on a batch is just over this.
        config.set("message.timeout.ms", WRITE_MILLIS).set("batch.size", "900000");
        let log = ClientLog::silent(&self.properties);
        Ok(Clients { offsets, producer: create(&config, &self.properties, log.clone())?, log })
    }

    fn prepare_topic(&self, reader: &OffsetReader) -> anyhow::Result<()> {
        let topic = self.topic();
        let create = |_| {
            if TopicMaker::new(&self.properties)?.create(topic, 1, self.settings)? {
                tracing::info!("created topic {topic}");
            }
            Ok(())
        };
        if let partitions @ 2.. = reader.ensure_partitions(topic, 1, create)? {
            return Err(invalid!("topic {topic} has {partitions} partitions, and needs one order: make it with one"));
        }
        let wanted = self.settings.iter().find(|(name, _)| *name == "cleanup.policy").map(|(_, policy)| *policy);
        match (reader.settings(topic)?.get("cleanup.policy"), wanted) {
            (Some(policy), Some(wanted)) if policy != wanted => {
                Err(invalid!("topic {topic} has `cleanup.policy={policy}`: set it to `{wanted}`"))
            }
            _ => Ok(()),
        }
    }
}

impl AsyncRuntime for Tokio {
    type Delay = tokio::time::Sleep;

    fn spawn<T: Future<Output = ()> + Send + 'static>(task: T) {
        tokio::spawn(task);
    }

    fn delay_for(duration: Duration) -> Self::Delay {
        tokio::time::sleep(duration)
    }
}

impl JournalPlace {
    /// Whether both are in the same topic, and not only in topics of the same name.
    pub fn is_in_topic_of(self, other: Self) -> bool {
        self.topic == other.topic
    }

    /// Whether a reader that is here has read all that comes before `other`.
    pub fn has_reached(self, other: Self) -> bool {
        self.is_in_topic_of(other) && self.offset >= other.offset
    }

    /// Another place in the same topic.
    pub fn at(self, offset: i64) -> Self {
        Self { offset, ..self }
    }
}

impl JournalReader {
    /// How far it has read.
    pub fn place(&self) -> JournalPlace {
        self.place
    }

    /// The next records. There are none if `wait` has passed, or if only the place has moved.
    ///
    /// After an error the caller must look at the journal's extent anew, and make another reader.
    pub fn next(&mut self, wait: Duration) -> anyhow::Result<Option<Records>> {
        let deadline = Instant::now() + wait;
        loop {
            if let Some(followed) = self.follower.next()? {
                self.place.offset = followed.position;
                return Ok(followed.records);
            }
            if self.woken.recv_deadline(deadline).is_err() {
                return Ok(None);
            }
        }
    }
}
