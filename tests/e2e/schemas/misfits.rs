//! Values that do not fit the schema that they are to be written with.

use serde_json::json;
use spouthost_tests::*;

use super::fixtures::*;
use crate::support::dead_letters;

const SPOIL: &str = r#"
    if .id == 1 then .email = null
    elif .id == 3 then .id = .email
    elif .id == 5 then .nickname = .email
    elif .id == 7 then del(.email)
    elif .id == 8 then ., .id = 0.5
    else . end"#;

#[test]
fn a_misfit_is_a_dead_letter_with_the_sources_bytes_and_can_be_redriven() {
    for_each(GUARANTEES, |guarantee| {
        let [input, output, dead] = topics();
        let records = order_records(&input, 1, 0..10);
        input.produce(records.clone());
        let name = unique("orders");
        let with = |program| {
            let pipeline = decoding(&input).with(format!("name = '{name}'\nguarantee = '{guarantee}'"));
            pipeline.with(jq(program)).with(encoding(&output, "value = 'source'")).dead_letters(&dead).bounded()
        };

        with(SPOIL).run().succeeds().never_logged("@example.com");

        let letters = dead.wait_for_transactions().read();
        assert_eq!(offsets_of(&letters), [1, 3, 5, 7, 8]);
        let words: [&[&str]; 5] =
            [&["email", "string", "null"], &["id", "long", "string"], &["nickname"], &["email"], &["id", "long"]];
        for ((letter, offset), words) in letters.iter().zip(offsets_of(&letters)).zip(words) {
            assert_eq!(letter.value, records[offset].value);
            assert_mentions(error_of(letter), words);
            assert!(!error_of(letter).contains("@example.com"), "{letter:?}");
        }
        let mut written = deserialize_values(&output.wait_for_transactions().read());
        // The record that was split has one tuple that fits, which only a transaction must take back.
        if guarantee != "exactly-once" {
            written.retain(|order| order["id"] != 8);
        }
        assert_eq!(written, [0, 2, 4, 6, 9].map(|id| order(id, 1)));

        let before = output.read().len();
        dead_letters::start("redrive", &with("."), &[]).succeeds();
        let redriven = deserialize_values(&output.wait_for_transactions().read()[before..]);
        assert_eq!(redriven, [1, 3, 5, 7, 8].map(|id| order(id, 1)));
    });
}

#[test]
fn a_version_on_probation_whose_output_does_not_fit_is_rolled_back() {
    let [input, output, dead] = topics();
    let pipeline = decoding(&input).transform("builtin:redact", "settings.fields = 'email'");
    let pipeline = pipeline.with(encoding(&output, "value = 'source'")).dead_letters(&dead);
    let records = order_records(&input, 1, 0..3);
    let watched = Watched::start(&pipeline);
    input.produce(records[..1].to_vec());
    output.wait_for_records(1);

    // The mask is text, and `id` is a long.
    watched.call("swap", &["builtin:redact", "--set", "fields=id", "--probation", "10m"]).succeeds();
    input.produce(records[1..].to_vec());
    pipeline.group().wait_until_caught_up(&input);

    assert_eq!(deserialize_values(&output.read()), [0, 1, 2].map(|id| json!({ "id": id, "email": "***" })));
    assert_eq!(dead.read(), []);
}

#[test]
fn json_schema_is_validated_through_its_references() {
    let (registry, [input, output, dead]) = (Registry::shared(), topics());
    let subject = format!("{input}/email.json");
    registry.register(&subject, &Schema::json(json!({ "$schema": DRAFT_7, "type": "string", "pattern": "@" })));
    let schema = json!({
        "$schema": DRAFT_7, "type": "object", "required": ["id"], "additionalProperties": false,
        "properties": { "id": { "$ref": "#/definitions/id" }, "email": { "$ref": "email.json" } },
        "definitions": { "id": { "type": "integer", "minimum": 0 } },
    });
    registry.register(&value_subject(&output), &Schema::json(schema).referring("email.json", &subject, 1));
    let misfits = [
        (r#"{"id":"a-secret"}"#, &["id", "integer", "string"][..]),
        (r#"{"id":-1}"#, &["id"]),
        (r#"{"id":1,"email":"a-secret"}"#, &["email"]),
        (r#"{"email":"a-secret@"}"#, &["id"]),
        (r#"{"id":1,"nickname":"a-secret"}"#, &["nickname"]),
        ("a-secret", &["JSON"]),
    ];
    input.produce(misfits.map(|(value, _)| value));
    input.produce([order(1, 1).to_string()]);

    let pipeline = with_registry(&input, registry.url()).with(encoding(&output, "value = 'latest'"));
    pipeline.dead_letters(&dead).bounded().run().succeeds().never_logged("a-secret");

    assert_eq!(deserialize_values(&output.read()), [order(1, 1)]);
    let letters = dead.read();
    assert_eq!(letters.iter().map(Record::text).collect::<Vec<_>>(), misfits.map(|(value, _)| value));
    for (letter, (_, words)) in letters.iter().zip(misfits) {
        assert_mentions(error_of(letter), words);
        assert!(!error_of(letter).contains("a-secret"), "{letter:?}");
    }
}

#[test]
fn protobuf_drops_no_field_silently() {
    let [input, output, dead] = topics();
    input.produce([r#"{"id":1,"nickname":"a-secret"}"#, r#"{"id":"a-secret"}"#, r#"{"id":3000000000}"#, r#"{"id":4}"#]);
    let pipeline = with_registry(&input, Registry::shared().url()).with(encoding(&output, "value = 'order.proto'"));
    let pipeline = with_file(pipeline, "order.proto", r#"syntax = "proto3"; message Order { int32 id = 1; }"#);

    pipeline.dead_letters(&dead).bounded().run().succeeds().never_logged("a-secret");

    assert_eq!(deserialize_values(&output.read()), [json!({ "id": 4 })]);
    let letters = dead.read();
    assert_eq!(offsets_of(&letters), [0, 1, 2]);
    for (letter, words) in letters.iter().zip([&["nickname"][..], &["id", "int32", "string"], &["id", "int32"]]) {
        assert_mentions(error_of(letter), words);
        assert!(!error_of(letter).contains("a-secret"), "{letter:?}");
    }
}
