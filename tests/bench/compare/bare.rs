//! The baseline: the least that copies a topic with rdkafka. It tracks no acks, so a crash would lose records.

use std::time::Duration;

use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::error::RDKafkaErrorCode;
use rdkafka::message::BorrowedMessage;
use rdkafka::producer::{BaseProducer, BaseRecord};
use rdkafka::{ClientConfig, Message};

/// Copies until it is killed.
pub(crate) fn copy(servers: &str, group: &str, from: &str, to: &str) -> ! {
    let consumer: BaseConsumer = ClientConfig::new()
        .set("bootstrap.servers", servers)
        .set("group.id", group)
        .set("auto.offset.reset", "earliest")
        .set("fetch.queue.backoff.ms", "10")
        .create()
        .expect("a consumer");
    let producer: BaseProducer = ClientConfig::new()
        .set("bootstrap.servers", servers)
        .set("enable.idempotence", "true")
        .set("partitioner", "murmur2_random")
        .set("linger.ms", "20")
        .create()
        .expect("a producer");
    consumer.subscribe(&[from]).expect("a subscription");

    loop {
        let first = consumer.poll(Duration::from_millis(10));
        let rest = std::iter::from_fn(|| consumer.poll(Duration::ZERO)).take(1000);
        for message in first.into_iter().chain(rest).flatten() {
            send(&producer, to, &message);
        }
        producer.poll(Duration::ZERO);
    }
}

fn send(producer: &BaseProducer, topic: &str, message: &BorrowedMessage<'_>) {
    let mut record: BaseRecord<[u8], [u8]> = BaseRecord::to(topic);
    record.key = message.key();
    record.payload = message.payload();
    record.timestamp = message.timestamp().to_millis();
    while let Err((error, unsent)) = producer.send(record) {
        assert_eq!(error.rdkafka_error_code(), Some(RDKafkaErrorCode::QueueFull));
        producer.poll(Duration::from_millis(1));
        record = unsent;
    }
}
