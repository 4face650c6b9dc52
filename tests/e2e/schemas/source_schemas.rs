//! `encode = { value = "source" }`, and what it registers.

use serde_json::json;
use spouthost_tests::*;

use super::fixtures::*;

#[test]
fn versions_are_registered_in_the_sources_order_though_the_newest_is_met_first() {
    let (registry, [input, output]) = (Registry::shared(), topics());
    // A reader of each version can read the one before, but not the one after.
    let version = |kind: &str| avro_record(&input, "Count", json!([{ "name": "n", "type": kind }]));
    let versions = ["int", "long", "double"].map(version);
    // Another subject has the same schemas the other way round, and is not the source's.
    for schema in versions.iter().rev() {
        registry.register(&format!("another-{input}"), schema);
    }
    let ids = versions.each_ref().map(|schema| registry.register(&value_subject(&input), schema));
    registry.set_compatibility(&value_subject(&output), "BACKWARD");
    let data = [(2, json!({ "n": 0.5 })), (0, json!({ "n": 1 })), (1, json!({ "n": ODD_LONG }))];
    for (index, datum) in data.clone() {
        input.produce(Serializer::values(&input, &versions[index]).write([datum]));
    }

    decoding(&input).with(encoding(&output, "value = 'source'")).bounded().run().succeeds();

    let written = output.read();
    assert_eq!(registry.ids(&value_subject(&output)), ids);
    assert_eq!(written.iter().map(|record| schema_id(&record.value)).collect::<Vec<_>>(), [ids[2], ids[0], ids[1]]);
    assert_eq!(deserialize_values(&written), data.map(|(_, datum)| datum));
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
fn a_schema_that_is_not_under_the_topics_subject_is_registered_all_the_same() {
    let [input, elsewhere, output] = topics();
    input.produce(order_records(&elsewhere, 1, [1]));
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
