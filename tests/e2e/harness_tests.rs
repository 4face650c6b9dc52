//! Tests of the harness in tests/src: it does to Kafka what the other tests believe it does.

use std::time::Duration;

use rdkafka::consumer::{BaseConsumer, Consumer};
use spouthost_tests::{Kafka, NO_COMMIT, PASSWORD, PATIENCE, Proxy, Record, Security, USER, key_file, unique};

#[test]
fn records_commits_and_transactions_read_back() {
    let kafka = Kafka::shared();
    let topic = kafka.topic(1);
    topic.grow_to(2);
    let record = Record::new(b"\xff").key("").partition(1).timestamp(7).header("a", "1").null_header("a");
    topic.produce([record.clone()]);
    kafka.transaction().send(&topic, ["aborted"]).abort().send(&topic, ["kept"]).commit();

    let records = topic.wait_for_records(2);
    assert_eq!((records[0].text(), &records[1..]), ("kept", &[record][..]));
    topic.delete_records_before(0, 2);
    assert_eq!((topic.starts(), topic.ends()), (vec![2, 0], vec![4, 1]));

    let group = kafka.group(unique("group"));
    group.commit(&topic, &[3]);
    assert_eq!(group.committed(&topic), [3, NO_COMMIT]);
    topic.delete();
    assert!(!topic.exists());
}

#[test]
fn no_client_gets_past_the_proxy() {
    let topic = Kafka::shared().topic(1);
    let proxy = Proxy::to_kafka(topic.kafka());
    let client: BaseConsumer = Kafka::at(proxy.servers()).client_config().create().unwrap();
    assert_eq!(client.fetch_watermarks(topic.name(), 0, PATIENCE), Ok((0, 0)));

    proxy.stall();
    assert!(client.fetch_watermarks(topic.name(), 0, Duration::from_millis(500)).is_err());
    proxy.heal();
    assert_eq!(client.fetch_watermarks(topic.name(), 0, PATIENCE), Ok((0, 0)));
}

#[test]
fn every_secured_listener_answers() {
    for (security, protocol, mechanism) in [
        (Security::Tls, "SSL", "PLAIN"),
        (Security::MutualTls, "SSL", "PLAIN"),
        (Security::Sasl, "SASL_PLAINTEXT", "SCRAM-SHA-512"),
        (Security::SaslTls, "SASL_SSL", "SCRAM-SHA-256"),
        (Security::SaslTls, "SASL_SSL", "PLAIN"),
    ] {
        let mut config = Kafka::at(security.servers()).client_config();
        config.set("security.protocol", protocol).set("sasl.mechanism", mechanism);
        config.set("sasl.username", USER).set("sasl.password", PASSWORD);
        for (property, file) in [("ca", "ca.crt"), ("certificate", "client.crt"), ("key", "client.key")] {
            config.set(format!("ssl.{property}.location"), key_file(file).to_str().unwrap());
        }
        let client: BaseConsumer = config.create().unwrap();
        assert!(client.fetch_metadata(Some("none"), PATIENCE).is_ok(), "{security:?} with {mechanism}");
    }
}

#[test]
fn raw_header_names_reach_the_log() {
    let topic = Kafka::shared().topic(1);
    assert!(!topic.holds_bytes(b"a\xffb"));
    topic.produce_header_name(b"a\xffb");
    assert!(topic.holds_bytes(b"a\xffb"));
}
