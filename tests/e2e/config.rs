//! Pipeline and properties files, as the binary reads them.

use std::fs;

use spouthost_tests::{Kafka, Spout};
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
