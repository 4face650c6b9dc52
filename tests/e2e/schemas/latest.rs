//! `encode = { value = "latest" }`, which registers nothing.

use serde_json::json;
use spouthost_tests::*;

use super::fixtures::*;

#[test]
fn a_missing_subject_is_waited_for_and_nothing_is_registered() {
    let (proxy, [input, output, dead]) = (RegistryProxy::start(), topics());
    input.produce([Record::new(order(1, 1).to_string()), Record::tombstone().key("gone")]);
    let pipeline = with_registry(&input, &proxy.url()).with(encoding(&output, "value = 'latest'"));
    let pipeline = pipeline.dead_letters(&dead).with("retry.attempts = 1");

    let watched = Watched::start(&pipeline);
    watched.wait_for_status(&["subject", &value_subject(&output)]);
    assert!(pipeline.group().committed(&input)[0] <= 0);
    let id = Registry::shared().register(&value_subject(&output), &orders(&output, 2));
    pipeline.group().wait_until_caught_up(&input);
    watched.spout.stop();

    let written = output.read();
    assert_eq!(deserialize_values(&written), [order(1, 2), json!(null)], "the missing field has its default");
    assert_eq!((schema_id(&written[0].value), proxy.registrations(), dead.ends()), (id, 0, vec![0]));
}

#[test]
fn the_latest_of_several_versions_is_taken_in_any_format() {
    let (registry, [input, avro, protobuf, json_schema]) = (Registry::shared(), topics());
    input.produce(order_records(&input, 1, [ODD_LONG]));
    let proto =
        |fields| Schema::protobuf(format!(r#"syntax = "proto3"; message No {{}} message Order {{ {fields} }}"#));
    let json_with = |title: &str| Schema::json(json!({ "$schema": DRAFT_7, "title": title, "required": ["id"] }));
    let subjects = [
        (&avro, [orders(&avro, 1), orders(&avro, 3)]),
        (&protobuf, [proto("int64 id = 1;"), proto("int64 id = 1; string email = 2;")]),
        (&json_schema, [json_with("old"), json_with("new")]),
    ];
    let latest = subjects.map(|(topic, versions)| versions.map(|it| registry.register(&value_subject(topic), &it))[1]);

    let pipeline = decoding(&input)
        .with(encoding(&avro, "value = 'latest'"))
        .with(encoding(&protobuf, "value = { schema = 'latest', message = 'Order' }"))
        .with(encoding(&json_schema, "value = 'latest'"));
    pipeline.bounded().run().succeeds();

    let written = [avro.read(), protobuf.read(), json_schema.read()].concat();
    let canonical = json!({ "id": ODD_LONG.to_string(), "email": order(ODD_LONG, 1)["email"] });
    assert_eq!(deserialize_values(&written), [order(ODD_LONG, 3), canonical, order(ODD_LONG, 1)]);
    assert_eq!(written.iter().map(|record| schema_id(&record.value)).collect::<Vec<_>>(), latest);
}

#[test]
fn a_value_may_use_a_version_that_was_registered_while_the_pipeline_ran() {
    let (registry, [input, output]) = (Registry::shared(), topics());
    let spout = with_registry(&input, registry.url()).with(encoding(&output, "value = 'latest'")).start();
    for version in 1..=4 {
        registry.register(&value_subject(&output), &orders(&output, version));
        input.produce([order(1, version).to_string()]);
        spout.wait_until("the record", || output.ends() == [i64::from(version)]);
    }
    assert_eq!(deserialize_values(&output.read()), [1, 2, 3, 4].map(|version| order(1, version)));
}
