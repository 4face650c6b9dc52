//! Pipeline and properties files, as the binary reads them.

mod java;
mod limits;
mod offline;
mod schemas;

use std::fs;
use std::io::ErrorKind;
use std::net::TcpListener;

use serde_json::json;
use spouthost_tests::{Kafka, Pipeline, Record, Spout};
use tempfile::NamedTempFile;

#[test]
fn a_java_properties_file_works_however_it_was_saved() {
    let topic = Kafka::shared().topic(1);
    let text = format!(
        "# From the old consumer\r\n\
         bootstrap.servers : \\\r\n    {} \r\n\
         key.deserializer=org.apache.kafka.common.serialization.StringDeserializer\r\n\
         partition.assignment.strategy=org.apache.kafka.clients.consumer.RangeAssignor\r\n\
         max.fetch.wait.ms = 50\r\n\
         enable.auto.commit=true\r\n",
        topic.kafka().servers()
    );
    let marked = format!("\u{feff}{text}");
    let file = NamedTempFile::new().unwrap();
    for bytes in [text.into_bytes(), marked.encode_utf16().flat_map(u16::to_le_bytes).collect(), marked.into_bytes()] {
        fs::write(&file, bytes).unwrap();
        let spout =
            Spout::run(["offsets", "latest", "-t", topic.name(), "--kafka-config", file.path().to_str().unwrap()]);
        assert!(spout.succeeds().logged("auto commit is always off").stdout().contains(topic.name()));
    }
}

#[test]
fn a_bad_property_exits_2_and_shows_no_secret() {
    let servers = Kafka::shared().servers().to_owned();
    for (pair, cause) in [
        ("sasl.pasword=open-sesame", "did you mean `sasl.password`?"),
        ("sasl.jaas.config=PlainLoginModule password=open-sesame;", "expected a login"),
        ("open-sesame", "name=value"),
    ] {
        Spout::run(["offsets", "latest", "-t", "a", "-b", &servers, "-X", pair])
            .exits_with(2)
            .logged(cause)
            .never_logged("sesame");
    }
}

fn check(pipeline: &Pipeline) -> Spout {
    Spout::spawn(Spout::command().arg("check").arg(pipeline.path()))
}

#[test]
fn a_bad_pipeline_file_exits_2_with_its_line_and_key() {
    let file = NamedTempFile::new().unwrap();
    fs::write(&file, "[source]\r\ntopics = ['a']\r\n\r\n[retry]\r\natempts = 3\r\n").unwrap();
    let path = file.path().to_str().unwrap();
    for command in ["check", "run"] {
        let message = format!("{path}, line 5: `retry.atempts`: unknown key; did you mean `attempts`?");
        Spout::run([command, path]).exits_with(2).logged(message);
    }
}

#[test]
fn check_opens_certificates_and_no_connection() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap();
    let pipeline = Pipeline::new(&Kafka::at(address.to_string())).with(format!(
        "source.topics = ['a']
        [kafka]
        security.protocol = 'SASL_SSL'
        sasl.mechanism = 'OAUTHBEARER'
        sasl.oauthbearer = {{ client.id = 'me', client.secret = 'open-sesame', token.endpoint.url = 'http://{address}/' }}"
    ));
    check(&pipeline).succeeds();
    listener.set_nonblocking(true).unwrap();
    assert_eq!(listener.accept().unwrap_err().kind(), ErrorKind::WouldBlock);

    let authority = pipeline.folder().join("ca.pem");
    check(&pipeline.property("ssl.ca.location", "ca.pem"))
        .exits_with(2)
        .logged(format!("cannot read {}", authority.display()));
}

#[test]
fn the_environment_and_flags_reach_the_pipeline() {
    let topic = Kafka::shared().topic(1);
    topic.produce([Record::new(1.5f64.to_be_bytes()).key(7i64.to_be_bytes())]);
    let pipeline = Pipeline::new(topic.kafka())
        .with("source.topics = ['${SPOUT_TEST_TOPIC}']")
        .property("key.deserializer", "org.apache.kafka.common.serialization.LongDeserializer")
        .property("value.deserializer", "String")
        .bounded();
    pipeline.run().exits_with(2).logged("SPOUT_TEST_TOPIC is not set");

    let spout = Spout::spawn(
        pipeline.command().env("SPOUT_TEST_TOPIC", topic.name()).args(["-X", "value.deserializer=Double"]),
    );
    assert_eq!(spout.succeeds().tuples()[0].fields, json!({ "key": 7, "value": 1.5 }));
}

#[test]
fn auto_offset_reset_is_the_default_start() {
    let topic = Kafka::shared().topic(1);
    topic.fill(3);
    let pipeline = |reset| Pipeline::reading(&topic).bounded().property("auto.offset.reset", reset);
    assert_eq!(pipeline("latest").run().succeeds().values(), [""; 0]);

    let none = pipeline("none");
    none.run().exits_with(1).logged("auto.offset.reset");
    none.group().commit(&topic, &[2]);
    assert_eq!(none.run().succeeds().values(), ["2"]);
}
