//! The properties that the Java clients have, as their own jars list them.

use std::collections::BTreeSet;
use std::fs;
use std::sync::LazyLock;

use spouthost::config::Properties;
use spouthost_tests::{Kafka, Pipeline, numbers, run_java};

struct Property {
    client: String,
    name: String,
    /// Empty if it has none.
    default: String,
    /// Some other values that Java takes.
    others: Vec<String>,
}

static PROPERTIES: LazyLock<Vec<Property>> = LazyLock::new(|| {
    let property = |line: &str| {
        let mut cells = line.split('\t').map(String::from);
        let [client, name, default] = std::array::from_fn(|_| cells.next().unwrap());
        Property { client, name, default, others: cells.collect() }
    };
    run_java("ClientProperties.java", &[]).lines().map(property).collect()
});

#[test]
fn a_pipeline_runs_with_every_default_of_each_client() {
    let topic = Kafka::shared().topic(1);
    topic.fill(3);
    for client in ["consumer", "producer", "admin"] {
        let output = Kafka::shared().topic(1);
        let pipeline = Pipeline::reading(&topic).writing(&output).bounded();
        let pipeline = pipeline.with("kafka_config = 'java.properties'\nsource.start = 'earliest'");
        let defaults = PROPERTIES.iter().filter(|property| property.client == client && !property.default.is_empty());
        let text: String = defaults.map(|property| format!("{}={}\n", property.name, property.default)).collect();
        fs::write(pipeline.folder().join("java.properties"), text).unwrap();
        pipeline.run().succeeds().never_logged("librdkafka:");
        assert_eq!(numbers(output.values()), [0, 1, 2], "{client}");
    }
}

#[test]
fn every_name_is_known() {
    let names: BTreeSet<_> = PROPERTIES.iter().map(|property| &property.name).collect();
    assert!(names.len() > 140, "{names:?}");
    let is_unknown =
        |name: &&String| Properties::new().set(name, "1").is_err_and(|why| why.to_string().contains("unknown"));
    assert_eq!(names.into_iter().filter(is_unknown).collect::<Vec<_>>(), [""; 0]);
}

#[test]
fn what_java_takes_is_taken() {
    let pairs = PROPERTIES.iter().flat_map(|property| property.others.iter().map(|value| (&*property.name, &**value)));
    let mut refused = Vec::new();
    for (name, value) in pairs.collect::<BTreeSet<_>>() {
        let login = [("sasl.mechanism", "PLAIN"), ("sasl.username", "me"), ("sasl.password", "mine")];
        let properties =
            Properties::from_pairs(login.into_iter().chain([("bootstrap.servers", "unused:1"), (name, value)]));
        if let Err(why) = properties.and_then(|properties| spouthost::kafka::validate(&properties)) {
            let is_meant = match name {
                // No broker takes these either.
                "session.timeout.ms" | "heartbeat.interval.ms" => matches!(value, "0" | "2147483647"),
                "transaction.two.phase.commit.enable" => value != "false",
                _ => false,
            };
            refused.extend((!is_meant).then(|| format!("{name}={value}: {why}")));
        }
    }
    assert_eq!(refused, [""; 0]);
}
