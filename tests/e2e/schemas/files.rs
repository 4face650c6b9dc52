//! Encoding by a schema in a file.

use serde_json::{Value, json};
use spouthost_tests::*;

use super::fixtures::*;

fn reading_json(input: &Topic, values: impl IntoIterator<Item = Value>) -> Pipeline {
    input.produce(values.into_iter().map(|value| Record::new(value.to_string()).key(value["id"].to_string())));
    with_registry(input, Registry::shared().url()).bounded()
}

#[test]
fn json_is_written_in_each_format_beside_a_sink_that_does_not_encode() {
    let (registry, [input, avro, protobuf, json_schema, plain]) = (Registry::shared(), topics());
    let subject = unique("shop/orders");
    let proto = r#"syntax = "proto3"; package shop;
        message Other { int32 n = 1; } message Order { uint64 id = 1; string email = 2; }"#;
    let mut pipeline = reading_json(&input, [order(ODD_LONG, 1)]);
    for (name, text) in [
        ("order.avsc", format!("\u{feff}{}\r\n", orders(&avro, 1).text())),
        ("key.avsc", r#""long""#.into()),
        ("order.proto", proto.replace('\n', "\r\n")),
        ("order.json", json!({ "$schema": DRAFT_7, "title": input.name(), "required": ["id"] }).to_string()),
    ] {
        pipeline = with_file(pipeline, name, text);
    }
    let long_form = format!("value = {{ schema = 'order.proto', message = 'Order', subject = '{subject}' }}");
    let pipeline = pipeline
        .with(encoding(&avro, "key = 'key.avsc', value = 'order.avsc'"))
        .writing(&plain)
        .with(encoding(&protobuf, &long_form))
        .with(encoding(&json_schema, "value = 'order.json'"));
    pipeline.run().succeeds();

    let written = [avro.read(), protobuf.read(), json_schema.read()].concat();
    let canonical = json!({ "id": ODD_LONG.to_string(), "email": order(ODD_LONG, 1)["email"] });
    assert_eq!(deserialize_values(&written), [order(ODD_LONG, 1), canonical, order(ODD_LONG, 1)]);
    assert_eq!(deserialize_keys(&written[..1]), [ODD_LONG]);
    assert_eq!(written[1].key_text(), ODD_LONG.to_string());
    assert_eq!(plain.values(), input.values());
    for (subject, record) in [value_subject(&avro), subject, value_subject(&json_schema)].iter().zip(&written) {
        assert_eq!(registry.ids(subject), [schema_id(&record.value)], "{subject}");
    }
    assert_eq!(registry.ids(&format!("{avro}-key")), [schema_id(&written[0].key)]);
    assert!([&protobuf, &plain].iter().all(|topic| registry.ids(&value_subject(topic)).is_empty()));
}

#[test]
fn each_routed_topic_gets_a_subject_of_its_own() {
    let [input] = topics();
    let outputs = ["even", "odd"].map(|route| Kafka::shared().topic_named(format!("{input}.{route}"), 1));
    let pipeline = with_file(reading_json(&input, (0..6).map(|id| order(id, 1))), "o.avsc", orders(&input, 1).text());
    let route = r#"[[transform]]
        jq = { value = '.', route = 'if .id % 2 == 0 then "even" else "odd" end' }"#;
    pipeline.with(route).with(encoding("{topic}.{route}", "value = 'o.avsc'")).run().succeeds();

    for (output, ids) in outputs.iter().zip([[0, 2, 4], [1, 3, 5]]) {
        let written = output.read();
        assert_eq!(deserialize_values(&written), ids.map(|id| order(id, 1)));
        assert_eq!(Registry::shared().ids(&value_subject(output)), [schema_id(&written[0].value)]);
    }
}

#[test]
fn a_ref_opens_no_file_and_no_url() {
    let [input, output] = topics();
    let endpoint = Endpoint::start(|_| Answer::WithBody(200, "{}".into()));
    let pipeline = with_file(reading_json(&input, [order(1, 1)]), "other.json", "{}");
    let pipeline = pipeline.with(encoding(&output, "value = 'order.json'"));
    let file = format!("file://{}/other.json", pipeline.folder().display());

    for target in [format!("{}/other.json", endpoint.url()), file, "other.json".into()] {
        let schema = json!({ "$schema": DRAFT_7, "$ref": target });
        std::fs::write(pipeline.folder().join("order.json"), schema.to_string()).unwrap();
        pipeline.run().exits_with(2).logged("order.json").logged("other.json");
    }
    assert_eq!((endpoint.requests().len(), output.ends()), (0, vec![0]));
}
