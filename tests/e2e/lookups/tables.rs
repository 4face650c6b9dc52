//! Lookups in a topic.

use serde_json::json;
use spouthost_tests::{Kafka, Record, RegistryProxy, Schema, Serializer, Server, Topic, holds_for, unique};

use super::{customers, enriching, orders};
use crate::support::tenants::ACME;
use crate::support::{A_WHILE, Watched};

fn row(key: &str, value: &str) -> Record {
    Record::new(value).key(key)
}

/// Waits until the table has followed its topic to this many rows.
fn wait_for_rows(watched: &Watched, table: &Topic, rows: usize) {
    watched.wait_for_status(&[&format!("in topic {table}: {rows} rows")]);
}

#[test]
fn rows_are_found_by_their_text_and_the_table_follows_its_topic() {
    let table = Kafka::shared().topic(1);
    table.produce([
        row("1", "old"),
        row("1", r#"{"name":"Ada"}"#),
        row("\"two\"", "plain text"),
        row("3", "3"),
        Record::new("no key"),
    ]);
    Kafka::shared().transaction().send(&table, [row("1", "aborted")]).abort();
    let (input, pipeline) = enriching(&format!("topic = '{table}'"));
    input.produce(orders([json!(1), json!("1"), json!("two"), json!(4), json!(null)]));
    let watched = Watched::start(&pipeline);
    assert_eq!(customers(&watched.spout, 5), json!([{ "name": "Ada" }, { "name": "Ada" }, "plain text", null, null]));

    table.grow_to(2);
    table.produce([Record::tombstone().key("3"), row("4", "4"), row("5", "5").partition(1)]);
    wait_for_rows(&watched, &table, 4);
    input.produce(orders([3, 4, 5]));
    assert_eq!(json!(customers(&watched.spout, 8).as_array().unwrap()[5..]), json!([null, 4, 5]));

    table.recreate(1);
    table.produce([row("3", "33")]);
    wait_for_rows(&watched, &table, 1);
    input.produce(orders([3, 4]).into_iter().chain([Record::tombstone().key("k")]));
    let values =
        Vec::from_iter(watched.spout.wait_for_tuples(11)[8..].iter().map(|tuple| tuple.fields["value"].clone()));
    assert_eq!(
        json!(values),
        json!([r#"{"customer_id":3,"customer":33}"#, r#"{"customer_id":4,"customer":null}"#, null])
    );
    watched.spout.stop().logged("is left out of its table: it has no key");
}

#[test]
fn missing_says_what_becomes_of_a_record_with_no_row() {
    let (table, letters) = (Kafka::shared().topic(1), Kafka::shared().topic(1));
    table.produce([row("1", "1")]);
    for (missing, given_up) in [("drop", 0), ("invalid", 1)] {
        let (input, pipeline) = enriching(&format!("topic = '{table}', missing = '{missing}'"));
        input.produce(orders([2, 1]));
        assert_eq!(customers(pipeline.dead_letters(&letters).bounded().run().succeeds(), 1), json!([1]));
        assert_eq!(letters.read().len(), given_up);
    }
    let (input, pipeline) = enriching(&format!("topic = '{table}', missing = 'retry'"));
    input.produce(orders([2, 1]));
    let spout = pipeline.with("retry.attempts = 10000").start();
    spout.wait_for_log("nothing is found for its `customer_id`");
    table.produce([row("2", "2")]);
    assert_eq!(customers(&spout, 2), json!([2, 1]));
}

#[test]
fn a_topic_that_is_not_there_yet_is_waited_for() {
    let table = Kafka::shared().missing_topic(unique("customers"));
    let (input, pipeline) = enriching(&format!("topic = '{table}', missing = 'retry'"));
    input.produce(orders([1]));
    let watched = Watched::start(&pipeline.with("retry.attempts = 1000"));
    watched.wait_for_status(&["lookup", "unavailable", "does not exist"]);
    table.create(1);
    table.produce([row("1", "1")]);
    assert_eq!(customers(&watched.spout, 1), json!([1]));
}

#[test]
fn a_table_of_avro_waits_for_the_registry_and_a_bad_row_fails_only_its_records() {
    let (table, letters, registry) = (Kafka::shared().topic(1), Kafka::shared().topic(1), RegistryProxy::closed());
    let schema = Schema::avro(r#"{"type":"record","name":"Customer","fields":[{"name":"name","type":"string"}]}"#);
    let keys = Serializer::keys(&table, &Schema::avro(r#"{"type":"string"}"#)).write([json!("a"), json!("b")]);
    let value = Serializer::values(&table, &schema).write([json!({ "name": "Ada" })]).remove(0);
    table.produce([
        Record { value: value.value, ..keys[0].clone() },
        Record { value: Some(b"not framed".into()), ..keys[1].clone() },
    ]);
    let (input, pipeline) = enriching(&format!("topic = '{table}', decode = ['key', 'value']"));
    input.produce(orders(["b", "a"]));
    let spout = pipeline.with(format!("schema_registry.url = '{}'", registry.url())).dead_letters(&letters).start();
    spout.wait_for_log("the schema registry is unavailable");
    holds_for(A_WHILE, "no output", || spout.tuples().is_empty());
    registry.open();
    assert_eq!(customers(&spout, 1), json!([{ "name": "Ada" }]));
    assert!(letters.wait_for_records(1)[0].header_text("spout.error").unwrap().contains("offset 1, is unusable"));
}

/// The tenant has so little CPU that the load lasts until it is given more.
#[test]
fn a_table_beyond_memory_loads_behind_a_healthy_server_and_no_record_runs_meanwhile() {
    const ROWS: usize = 100_000;
    let (table, input, output) = (Kafka::shared().topic(3), Kafka::shared().topic(1), Kafka::shared().topic(1));
    table.produce((0..ROWS).map(|id| row(&id.to_string(), &format!("{id:2000}")).partition(id as i32 % 3)));
    input.produce(orders([ROWS - 1, 0]));
    let acme = |cpu| {
        format!("[tenant.acme]\ntoken = '{ACME}'\nread = ['topic.*']\nwrite = ['.*']\nmemory = '64MiB'\ncpu = {cpu}")
    };
    let (server, name) = (Server::start(&acme(1.0)), unique("orders"));
    let deploy = |table: &str| {
        let lookup = format!("lookup = {{ topic = '{table}', by = 'customer_id', into = 'customer' }}");
        let text = format!(
            "source.topics = ['{input}']\nretry.timeout = '1s'\n[[sink]]\ntype = 'kafka'\ntopic = '{output}'\n[[transform]]\n{lookup}"
        );
        server.write(&format!("{name}.toml"), text);
        server.spout(ACME, ["deploy", &format!("{name}.toml")])
    };
    deploy("secrets").exits_with(2).logged("may not read topic secrets");
    deploy(table.name()).succeeds();
    server.reload(&acme(0.02));
    let before = server.process().peak_memory();
    let status = || server.spout(ACME, ["status", &name]).stdout();
    server.process().wait_until("progress in the status", || status().contains("rows so far, "));
    holds_for(A_WHILE, "no output", || output.ends() == [0] && !status().contains("stalled"));
    assert_eq!(server.request("GET", "/readyz", None, "").0, 200);

    server.reload(&acme(2.0));
    let found = Vec::from_iter(
        output.wait_for_records(2).iter().map(|it| it.text().parse::<serde_json::Value>().unwrap()["customer"].take()),
    );
    assert_eq!(found, [ROWS - 1, 0]);
    let growth = server.process().peak_memory().saturating_sub(before) >> 20;
    assert!(growth <= 97, "a table of 200 MB took {growth} MiB");
}
