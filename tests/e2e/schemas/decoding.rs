//! What Confluent's serializers wrote, as the JSON that stages and sinks see.

use serde_json::{Value, json};
use spouthost_tests::*;

use super::fixtures::*;

/// Requires that the records decode to `expected`, and that the source's schema encodes that to the same data.
#[track_caller]
fn assert_round_trip(input: &Topic, records: Vec<Record>, expected: &[Value]) {
    let [output] = topics();
    input.produce(records.clone());
    let pipeline = decoding(input).with("[[sink]]\ntype = 'stdout'").with(encoding(&output, "value = 'source'"));
    assert_eq!(printed_json(pipeline.bounded().run().succeeds(), "value"), expected);
    assert_eq!(deserialize_values(&output.read()), deserialize_values(&records));
}

#[test]
fn avro_has_bare_unions_exact_longs_and_readable_logical_types() {
    let [input] = topics();
    let logical = |base: &str, name: &str| json!({ "type": base, "logicalType": name });
    let decimal = json!({ "type": "bytes", "logicalType": "decimal", "precision": 30, "scale": 2 });
    let cases = [
        ("long", json!("long"), json!(ODD_LONG), json!(ODD_LONG)),
        ("least", json!("long"), json!(i64::MIN), json!(i64::MIN)),
        ("double", json!("double"), json!(0.1), json!(0.1)),
        ("text", json!("string"), json!("é\"\n😀"), json!("é\"\n😀")),
        ("bytes", json!("bytes"), json!({ "$bytes": "/wA=" }), json!("/wA=")),
        ("some", json!(["null", "string"]), json!("a"), json!("a")),
        ("none", json!(["null", "string"]), json!(null), json!(null)),
        ("suit", json!({ "type": "enum", "name": "Suit", "symbols": ["A", "B"] }), json!("B"), json!("B")),
        ("list", json!({ "type": "array", "items": "int" }), json!([1, -2]), json!([1, -2])),
        ("map", json!({ "type": "map", "values": "boolean" }), json!({ "a": true }), json!({ "a": true })),
        ("price", decimal.clone(), json!({ "$decimal": "0.33" }), json!("0.33")),
        ("debt", decimal, json!({ "$decimal": "-123456789012345678901.20" }), json!("-123456789012345678901.20")),
        ("day", logical("int", "date"), json!({ "$date": "1969-12-31" }), json!("1969-12-31")),
        ("time", logical("int", "time-millis"), json!({ "$time": "23:59:58.125" }), json!("23:59:58.125")),
        (
            "at",
            logical("long", "timestamp-micros"),
            json!({ "$datetime": "2024-02-29T13:30:00.000123+01:00" }),
            json!("2024-02-29T12:30:00.000123Z"),
        ),
        (
            "uuid",
            logical("string", "uuid"),
            json!({ "$uuid": "123e4567-e89b-12d3-a456-426614174000" }),
            json!("123e4567-e89b-12d3-a456-426614174000"),
        ),
    ];
    let fields = cases.iter().map(|(name, kind, ..)| json!({ "name": name, "type": kind })).collect();
    let datum = cases.iter().map(|(name, _, datum, _)| (*name, datum.clone())).collect();
    let expected = cases.iter().map(|(name, _, _, shown)| (*name, shown.clone())).collect();

    let mut records = Serializer::values(&input, &avro_record(&input, "All", fields)).write([datum, Value::Null]);
    records.extend(Serializer::values(&input, &primitive("bytes")).write([json!({ "$bytes": "/wA=" })]));
    assert_round_trip(&input, records, &[expected, Value::Null, json!("/wA=")]);
}

#[test]
fn a_default_that_debezium_got_wrong_does_not_stop_the_reading() {
    let [input] = topics();
    let price = json!({ "type": "bytes", "logicalType": "decimal", "precision": 5, "scale": 2 });
    let schema = avro_record(&input, "Row", json!([{ "name": "price", "type": [price, "null"], "default": "0.00" }]));
    input.produce(Serializer::values(&input, &schema).write([json!({ "price": { "$decimal": "1.25" } })]));
    assert_eq!(printed_json(decoding(&input).bounded().run().succeeds(), "value"), [json!({ "price": "1.25" })]);
}

#[test]
fn avro_references_are_followed_to_any_depth() {
    let (registry, [input]) = (Registry::shared(), topics());
    let [city, address] = ["city", "address"].map(|name| format!("{input}/{name}"));
    registry.register(&city, &avro_record(&input, "City", json!([{ "name": "name", "type": "string" }])));
    // A reference names one version, which need not be the latest.
    registry.register(&city, &avro_record(&input, "City", json!([{ "name": "code", "type": "int" }])));
    let fields = json!([{ "name": "city", "type": "shop.City" }]);
    registry.register(&address, &avro_record(&input, "Address", fields).referring("shop.City", &city, 1));
    let fields = json!([{ "name": "home", "type": "shop.Address" }, { "name": "born", "type": ["null", "shop.City"] }]);
    let person = avro_record(&input, "Person", fields);
    let person = person.referring("shop.Address", &address, 1).referring("shop.City", &city, 1);

    let data = [json!({ "home": { "city": { "name": "Oslo" } }, "born": { "name": "Lima" } })];
    assert_round_trip(&input, Serializer::values(&input, &person).write(data.clone()), &data);
}

/// `Order.Line` comes after a map, whose entry is a message that only the compiled file has.
fn shop_proto(topic: &Topic) -> Schema {
    let (package, subject) = (topic.name().replace('-', "_"), format!("{topic}/money.proto"));
    let money = format!("syntax = \"proto3\"; package {package}; message Money {{ sint64 cents = 1; }}");
    Registry::shared().register(&subject, &Schema::protobuf(money));
    let shop = format!(
        r#"syntax = "proto3";
        package shop;
        import "google/protobuf/timestamp.proto";
        import "google/protobuf/wrappers.proto";
        import "{subject}";
        enum State {{ NEW = 0; PAID = 1; }}
        message Ping {{ bool is_up = 1; }}
        message Order {{
          int64 order_id = 1;
          map<string, int32> counts = 2;
          message Line {{ string sku = 1; bytes code = 2; }}
          repeated Line lines = 3;
          State state = 4;
          google.protobuf.Timestamp placed_at = 5;
          google.protobuf.StringValue note = 6;
          {package}.Money total = 7;
        }}"#
    );
    Schema::protobuf(shop).referring(&subject, &subject, 1)
}

/// An order as Protobuf's canonical JSON has it, but for the names of its fields and its exact numbers.
fn shop_order() -> Value {
    json!({
        "order_id": ODD_LONG, "counts": { "a": 2 }, "lines": [{ "sku": "x", "code": "/wA=" }], "state": "PAID",
        "placed_at": "2024-02-29T12:30:00.125Z", "note": "hi", "total": { "cents": -5 },
    })
}

#[test]
fn protobuf_gives_any_message_of_a_file_with_its_imports_and_default_values() {
    let [input] = topics();
    let schema = shop_proto(&input);
    let write = |message, datum| Serializer::values(&input, &schema).message(message).write([datum]);
    let by_python = write("shop.Order.Line", json!({ "sku": "y" }));
    // Java does not count the map's entry, so its indexes are [1, 0] where Python's are [1, 1].
    let mut by_java = by_python.clone();
    assert_eq!(std::mem::replace(&mut by_java[0].value.as_mut().unwrap()[7], 0), 2);
    let records = [
        write("shop.Ping", json!({})),
        write("shop.Order", shop_order()),
        by_python,
        by_java,
        vec![Record::tombstone()],
    ];
    let line = json!({ "sku": "y", "code": "" });
    let expected = [json!({ "is_up": false }), shop_order(), line.clone(), line, Value::Null];
    assert_round_trip(&input, records.concat(), &expected);
}

#[test]
fn protobuf_that_python_registered_as_a_descriptor_is_read_and_written() {
    let [input, output] = topics();
    let text = r#"syntax = "proto3"; import "google/protobuf/duration.proto";
        message First { int32 n = 1; } message Wait { google.protobuf.Duration time = 1; }"#;
    let serializer = Serializer::values(&input, &Schema::protobuf(text)).message("Wait").as_descriptor();
    let records = serializer.write([json!({ "time": "1.500s" })]);
    input.produce(records.clone());

    let pipeline = decoding(&input).with("[[sink]]\ntype = 'stdout'").with(encoding(&output, "value = 'source'"));
    assert_eq!(printed_json(pipeline.bounded().run().succeeds(), "value"), [json!({ "time": "1.500s" })]);
    assert_eq!(output.read()[0].value, records[0].value);
}

#[test]
fn json_schema_loses_its_prefix_and_keeps_every_digit() {
    let [input] = topics();
    let subject = format!("{input}/id.json");
    Registry::shared().register(&subject, &Schema::json(json!({ "$schema": DRAFT_7, "type": "integer" })));
    let schema = json!({ "$schema": DRAFT_7, "title": input.name(), "properties": { "id": { "$ref": "id.json" } } });
    let data = [json!({ "id": ODD_LONG, "more": ["é", 1.5] }), Value::Null];
    let serializer = Serializer::values(&input, &Schema::json(schema).referring("id.json", &subject, 1));
    assert_round_trip(&input, serializer.write(data.clone()), &data);
}

#[test]
fn keys_and_values_of_every_format_share_a_topic_with_ids_in_prefixes_and_guids_in_headers() {
    let (proxy, [input]) = (RegistryProxy::start(), topics());
    let json_schema = Schema::json(json!({ "$schema": DRAFT_7, "title": input.name(), "type": "object" }));
    let formats = [(orders(&input, 1), order(7, 1)), (shop_proto(&input), shop_order()), (json_schema, order(8, 2))];
    let (mut keys, mut values) = (Vec::new(), Vec::new());
    for in_headers in [false, true] {
        let framing = |serializer: Serializer| if in_headers { serializer.in_headers() } else { serializer };
        for ((key_schema, key), (value_schema, value)) in formats.iter().zip(formats.iter().cycle().skip(1)) {
            // Apicurio keeps a subject to one format.
            let owner = input.kafka().missing_topic(unique("owner"));
            let records = framing(Serializer::keys(&owner, key_schema).message("shop.Order")).write([key.clone()]);
            let serializer = framing(Serializer::values(&owner, value_schema).message("shop.Order"));
            // The second record is a tombstone, and the third has no key.
            let records = [records[0].clone(), records[0].clone(), Record::default()];
            input.produce(serializer.write_into(records, [value.clone(), Value::Null, value.clone()]));
            keys.extend([key.clone(), key.clone(), Value::Null]);
            values.extend([value.clone(), Value::Null, value.clone()]);
        }
    }

    let spout = with_registry(&input, &proxy.url()).with("source.decode = ['key', 'value']").bounded().run();
    assert_eq!(printed_json(spout.succeeds(), "key"), keys);
    assert_eq!(printed_json(&spout, "value"), values);
}

#[test]
fn with_no_stage_json_sinks_embed_the_json() {
    let ([input], [tuples, values]) = (topics(), [(); 2].map(|()| Endpoint::start(|_| Answer::Status(200))));
    input.produce(order_records(&input, 1, [1]));
    let pipeline = decoding(&input).with(tuples.sink("")).with(values.sink("body = 'value'"));
    let spout = pipeline.with("[[sink]]\ntype = 'stdout'").bounded().run();

    assert_eq!(spout.succeeds().tuples()[0].fields["value"], order(1, 1));
    assert_eq!(tuples.requests()[0].tuple().fields["value"], order(1, 1));
    assert_eq!(serde_json::from_slice::<Value>(&values.requests()[0].body).unwrap(), order(1, 1));
}

#[test]
fn a_schema_evolves_under_a_running_pipeline() {
    let [input, output] = topics();
    let pipeline = decoding(&input).with(jq(r#".email = "***""#)).with(encoding(&output, "value = 'source'"));
    let spout = pipeline.start();
    let versions = [1, 2, 1, 3];
    for (count, version) in (1..).zip(versions) {
        input.produce(order_records(&input, version, [7]));
        spout.wait_until("the record", || output.ends() == [count]);
    }
    spout.stop();

    let masked = versions.map(|version| {
        let mut order = order(7, version);
        order["email"] = "***".into();
        order
    });
    assert_eq!(deserialize_values(&output.read()), masked);
    assert_eq!(Registry::shared().ids(&value_subject(&output)), Registry::shared().ids(&value_subject(&input)));
}
