//! A tenant uses the host's registry, and registers only the subjects of topics that it may write.

use serde_json::json;
use spouthost_tests::*;

use super::fixtures::*;
use crate::support::A_WHILE;
use crate::support::tenants::ACME;

/// A server whose tenant may write only the topics whose names start with that of `input` and a dot.
fn serving(input: &Topic, proxy: &RegistryProxy) -> Server {
    Server::start(&format!(
        "schema_registry = {{ url = '{}', token = 's3cr-token' }}\n\
         [tenant.acme]\ntoken = '{ACME}'\nread = ['{input}']\nwrite = ['{input}\\..*']",
        proxy.url()
    ))
}

fn deploy(server: &Server, input: &Topic, rest: &str) -> Spout {
    server.write("orders.toml", format!("source = {{ topics = ['{input}'], decode = ['value'] }}\n{rest}"));
    server.spout(ACME, ["deploy", "orders.toml"])
}

#[test]
fn a_tenant_encodes_through_the_hosts_registry_and_never_sees_its_secret() {
    let (proxy, [input]) = (RegistryProxy::wanting(Login::Bearer("s3cr-token")), topics());
    let [by_source, by_file] = ["a", "b"].map(|name| Kafka::shared().topic_named(format!("{input}.{name}"), 1));
    let mut server = serving(&input, &proxy);
    let file = server.write("order.avsc", orders(&input, 2).text());
    let sinks = [encoding(&by_source, "value = 'source'"), encoding(&by_file, "value = 'order.avsc'")].join("\n");
    deploy(&server, &input, &format!("kafka.'session.timeout.ms' = 6000\n{}\n{sinks}", jq(".id += 1"))).succeeds();

    // The schema's file came with the deploy, so the server has it after a restart.
    std::fs::remove_file(file).unwrap();
    server.process().stop();
    server.restart();
    input.produce(order_records(&input, 1, [1]));

    let email = order(1, 1)["email"].clone();
    assert_eq!(deserialize_values(&by_source.wait_for_records(1)), [json!({ "id": 2, "email": email })]);
    assert_eq!(deserialize_values(&by_file.wait_for_records(1)), [json!({ "id": 2, "email": email, "v2": 2 })]);
    for command in [&["status", "orders", "--json"][..], &["logs", "orders"]] {
        assert!(!server.spout(ACME, command).succeeds().stdout().contains("s3cr"));
    }
}

#[test]
fn a_tenant_names_no_registry_and_registers_under_no_subject_of_another() {
    let (proxy, its_own, [input, foreign]) = (RegistryProxy::start(), RegistryProxy::start(), topics());
    let [output, dead] = ["out", "dead"].map(|name| Kafka::shared().topic_named(format!("{input}.{name}"), 1));
    input.produce(order_records(&input, 1, 0..2));
    let server = serving(&input, &proxy);
    let (sink, subject) = (encoding(&output, "value = 'source'"), value_subject(&foreign));
    let foreign_subject = encoding(&output, &format!("value = {{ schema = 'source', subject = '{subject}' }}"));
    for (rest, word) in [
        (format!("schema_registry.url = '{}'\n{sink}", its_own.url()), "schema_registry"),
        (format!("kafka.'schema.registry.url' = '{}'\n{sink}", its_own.url()), "schema.registry.url"),
        (foreign_subject, &subject),
    ] {
        deploy(&server, &input, &rest).exits_with(2).logged(word);
    }

    let route = format!(r#"jq = {{ value = '.', route = 'if .id == 0 then "{foreign}" else "{output}" end' }}"#);
    let sink = encoding("{route}", "value = 'source'");
    let keys = format!("dead_letter.topic = '{dead}'\nretry.attempts = 1\n[[transform]]\n{route}\n{sink}");
    deploy(&server, &input, &keys).succeeds();

    assert_eq!(deserialize_values(&output.wait_for_records(1)), [order(1, 1)]);
    assert_eq!(offsets_of(&dead.wait_for_records(1)), [0]);
    assert!(Registry::shared().ids(&subject).is_empty() && its_own.requests().is_empty());
}

#[test]
fn decoding_is_held_to_the_tenants_cpu_though_it_has_no_plugin() {
    const COUNT: usize = 2000;
    let (registry, [input]) = (Registry::shared(), topics());
    let schema = avro_record(&input, "List", json!([{ "name": "x", "type": { "type": "array", "items": "null" } }]));
    // These bytes are 131,072 nulls, which take at least 0.1 ms to write out, and so 10 ms of this budget.
    input.produce(vec![
        Record::new(framed(registry.register(&value_subject(&input), &schema), b"\x80\x80\x10\0"));
        COUNT
    ]);
    let server = Server::start(&format!(
        "schema_registry.url = '{}'\n[tenant.acme]\ntoken = '{ACME}'\nread = ['.*']\ncpu = 0.01",
        registry.url()
    ));
    let name = unique("orders");
    deploy(&server, &input, &format!("name = '{name}'\nsink = [{{ type = 'drop' }}]")).succeeds();

    let throttled = || {
        let metrics = server.request("GET", "/metrics", Some(ACME), "").1;
        let line = metrics.lines().find(|line| line.starts_with("spout_tenant_throttled_seconds_total"))?;
        line.rsplit(' ').next()?.parse::<f64>().ok()
    };
    wait_until("the tenant to be slowed", || throttled() > Some(0.0));
    let group = input.kafka().group(format!("acme.{name}"));
    holds_for(A_WHILE, "records are left", || group.committed(&input)[0] < COUNT as i64);
}
