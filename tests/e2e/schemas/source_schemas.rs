//! `encode = { value = "source" }`, and what it registers.

use serde_json::{Value, json};
use spouthost_tests::*;

use super::fixtures::*;

/// Schemas of which each can read the one before but not the one after, and records of the last, first and second.
fn newest_first(owner: &Topic) -> ([u32; 3], Vec<Record>) {
    let versions = ["int", "long", "double"].map(|kind| count_schema(owner, kind));
    let ids = versions.each_ref().map(|schema| Registry::shared().register(&value_subject(owner), schema));
    let write = |(index, n): (usize, Value)| Serializer::values(owner, &versions[index]).write([json!({ "n": n })]);
    (ids, [(2, json!(0.5)), (0, json!(1)), (1, json!(ODD_LONG))].into_iter().flat_map(write).collect())
}

fn count_schema(owner: &Topic, kind: &str) -> Schema {
    avro_record(owner, "Count", json!([{ "name": "n", "type": kind }]))
}

/// Requires that the records are copied to a subject that takes only these `ids` in this order.
#[track_caller]
fn assert_copied_in_order(input: &Topic, ids: [u32; 3], records: Vec<Record>) {
    let (registry, [output]) = (Registry::shared(), topics());
    registry.set_compatibility(&value_subject(&output), "BACKWARD");
    input.produce(records.clone());

    let spout = decoding(input).with(encoding(&output, "value = 'source'")).bounded().start();
    spout.wait_until("the end of the run, or a refusal", || !spout.is_running() || spout.log().contains("Conflict"));
    spout.never_logged("Conflict").succeeds();

    assert_eq!(registry.ids(&value_subject(&output)), ids);
    assert!(output.read().into_iter().map(|it| it.value).eq(records.into_iter().map(|it| it.value)));
}

#[test]
fn versions_are_registered_in_the_sources_order_though_the_newest_is_met_first() {
    let [input] = topics();
    // Another subject has the same schemas the other way round, and is not the source's.
    for kind in ["double", "long", "int"] {
        Registry::shared().register(&format!("another-{input}"), &count_schema(&input, kind));
    }
    let (ids, records) = newest_first(&input);
    assert_copied_in_order(&input, ids, records);
}

/// That is how it is with `RecordNameStrategy`, and for a topic that another was copied to.
#[test]
fn versions_keep_their_order_when_their_subject_is_not_named_after_the_topic() {
    let [input, owner] = topics();
    let (ids, records) = newest_first(&owner);
    assert_copied_in_order(&input, ids, records);
}

#[test]
fn a_version_that_was_deleted_is_still_read_and_written() {
    let (registry, [input, output]) = (Registry::shared(), topics());
    input.produce([order_records(&input, 1, [1]), order_records(&input, 2, [2])].concat());
    registry.call("DELETE", &format!("/subjects/{}/versions/1", value_subject(&input)), &Value::Null);

    decoding(&input).with(encoding(&output, "value = 'source'")).bounded().run().succeeds();
    assert_eq!(deserialize_values(&output.read()), [order(1, 1), order(2, 2)]);
}

#[test]
fn each_version_keeps_its_own_references() {
    let (registry, [input, output]) = (Registry::shared(), topics());
    let cities = format!("{input}/city");
    let records = [(1, "name"), (2, "code")].map(|(version, field)| {
        registry.register(&cities, &avro_record(&input, "City", json!([{ "name": field, "type": "string" }])));
        let person = avro_record(&input, "Person", json!([{ "name": format!("home{version}"), "type": "shop.City" }]));
        let serializer = Serializer::values(&input, &person.referring("shop.City", &cities, version));
        serializer.write([json!({ format!("home{version}"): { field: "x" } })]).remove(0)
    });
    input.produce(records.into_iter().rev());

    decoding(&input).with(encoding(&output, "value = 'source'")).bounded().run().succeeds();

    let references = |topic| registry.versions(&value_subject(topic)).into_iter().map(|it| it.references).collect();
    let (ours, theirs): (Vec<_>, Vec<_>) = (references(&output), references(&input));
    assert_eq!((ours.len(), &ours), (2, &theirs));
    let expected = [json!({ "home2": { "code": "x" } }), json!({ "home1": { "name": "x" } })];
    assert_eq!(deserialize_values(&output.read()), expected);
}

#[test]
fn the_long_form_names_the_subject() {
    let [input, output] = topics();
    input.produce(order_records(&input, 1, [1]));
    let subject = unique("shop.Order");

    let encode = format!("value = {{ schema = 'source', subject = '{subject}' }}");
    decoding(&input).with(encoding(&output, &encode)).bounded().run().succeeds();

    let written = output.read();
    assert_eq!(deserialize_values(&written), [order(1, 1)]);
    assert_eq!(Registry::shared().ids(&subject), [schema_id(&written[0].value)]);
    assert!(Registry::shared().ids(&value_subject(&output)).is_empty());
}

#[test]
fn each_tuple_of_a_split_has_its_records_schemas_and_a_key_finds_the_partition_of_its_bytes() {
    let (registry, kafka) = (Registry::shared(), Kafka::shared());
    let (input, encoded, copied) = (kafka.topic(1), kafka.topic(5), kafka.topic(5));
    let key_schema = avro_record(&input, "Key", json!([{ "name": "id", "type": "long" }]));
    let keys = Serializer::keys(&input, &key_schema).write((0..20).map(|id| json!({ "id": id })));
    let versions = [order_records(&input, 1, 0..20), order_records(&input, 2, 0..20)];
    input.produce(keys.into_iter().enumerate().map(|(n, key)| Record { key: key.key, ..versions[n % 2][n].clone() }));

    let pipeline = with_registry(&input, registry.url()).with("source.decode = ['key', 'value']").with(jq("., ."));
    pipeline.with(encoding(&encoded, "key = 'source', value = 'source'")).bounded().run().succeeds();
    Pipeline::reading(&input).writing(&copied).bounded().run().succeeds();

    let placed = |record: Record| (record.partition, record.key, record.value);
    let twice: Vec<_> = copied.read().into_iter().flat_map(|record| [record.clone(), record]).map(placed).collect();
    assert_eq!(twice.len(), 40);
    assert_eq!(encoded.read().into_iter().map(placed).collect::<Vec<_>>(), twice);
    assert_eq!(registry.ids(&format!("{encoded}-key")), registry.ids(&format!("{input}-key")));
}
