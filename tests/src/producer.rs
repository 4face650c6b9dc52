//! Writing records.

use std::sync::Mutex;
use std::time::Duration;

use rdkafka::ClientContext;
use rdkafka::error::{KafkaError, RDKafkaErrorCode};
use rdkafka::message::Header;
use rdkafka::producer::{BaseProducer, BaseRecord, DeliveryResult, Producer as _, ProducerContext};

use crate::{Kafka, PATIENCE, Record, Topic, unique};

/// A producer that keeps order, repeats nothing, and waits for the broker.
pub struct Producer(BaseProducer<FirstError>);

impl Producer {
    pub(crate) fn new(kafka: &Kafka, properties: &[(&str, &str)]) -> Producer {
        let mut config = kafka.client_config();
        config
            .set("enable.idempotence", "true")
            .set("message.max.bytes", "100000000")
            .set("retry.backoff.ms", "20")
            .set("message.timeout.ms", PATIENCE.as_millis().to_string());
        for (name, value) in properties {
            config.set(*name, *value);
        }
        Producer(config.create_with_context(FirstError::default()).expect("a producer"))
    }

    pub(crate) fn transactional(kafka: &Kafka) -> Producer {
        let timeout = PATIENCE.as_millis().to_string();
        let producer = kafka.producer(&[("transactional.id", &unique("test")), ("transaction.timeout.ms", &timeout)]);
        producer.0.init_transactions(PATIENCE).expect("transactions");
        producer.0.begin_transaction().expect("a transaction");
        producer
    }

    /// Writes the records, and returns when the broker has them all.
    #[track_caller]
    pub fn send(&self, topic: &Topic, records: impl IntoIterator<Item = impl Into<Record>>) -> &Producer {
        for record in records {
            self.enqueue(topic, &record.into());
        }
        while self.0.in_flight_count() > 0 {
            self.0.poll(Duration::from_millis(2));
        }
        let error = self.0.context().0.lock().unwrap().take();
        assert!(error.is_none(), "producing to {topic}: {error:?}");
        self
    }

    /// Commits the open transaction and opens another.
    pub fn commit(&self) -> &Producer {
        self.0.commit_transaction(PATIENCE).expect("a committed transaction");
        self.0.begin_transaction().expect("a transaction");
        self
    }

    /// Aborts the open transaction and opens another.
    pub fn abort(&self) -> &Producer {
        self.0.abort_transaction(PATIENCE).expect("an aborted transaction");
        self.0.begin_transaction().expect("a transaction");
        self
    }

    fn enqueue(&self, topic: &Topic, record: &Record) {
        let mut message: BaseRecord<[u8], [u8]> = BaseRecord::to(topic.name()).partition(record.partition);
        message.key = record.key.as_deref();
        message.payload = record.value.as_deref();
        message.timestamp = record.timestamp;
        for (key, value) in &record.headers {
            let headers = message.headers.take().unwrap_or_default();
            message.headers = Some(headers.insert(Header { key, value: value.as_ref() }));
        }
        while let Err((error, unsent)) = self.0.send(message) {
            assert_eq!(error.rdkafka_error_code(), Some(RDKafkaErrorCode::QueueFull), "producing to {topic}");
            self.0.poll(Duration::from_millis(10));
            message = unsent;
        }
    }
}

#[derive(Default)]
struct FirstError(Mutex<Option<KafkaError>>);

impl ClientContext for FirstError {}

impl ProducerContext for FirstError {
    type DeliveryOpaque = ();

    fn delivery(&self, result: &DeliveryResult<'_>, (): ()) {
        if let Err((error, _)) = result {
            self.0.lock().unwrap().get_or_insert_with(|| error.clone());
        }
    }
}
