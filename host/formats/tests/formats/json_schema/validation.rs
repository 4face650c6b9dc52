//! Validation, its errors, and references.

use serde_json::json;
use spouthost_formats::{Format, Message, Schema};

use super::{parse, validating};
use crate::support::{assert_refused, decode, encode, nested, reference};

#[test]
fn a_payload_keeps_its_bytes_and_is_validated_only_when_written() {
    let codec = validating(json!({"type": "object"}));
    let json = r#"{"n": 123456789012345678901234567890.10, "s": "\u00e9"}"#;
    assert_eq!(decode(&codec, json.as_bytes()).unwrap(), json);
    assert_eq!(encode(&codec, json).unwrap(), json.as_bytes());
    assert_eq!(decode(&codec, "\u{feff}[]".as_bytes()).unwrap(), "[]");
    assert_refused(encode(&codec, "[]"), "expected object, found an array");
    for broken in ["", "{", "{} {}", "\0\0\0\0\u{1}{}"] {
        assert_refused(decode(&codec, broken.as_bytes()), "malformed JSON at byte");
        assert_refused(encode(&codec, broken), "malformed JSON at byte");
    }
}

#[test]
fn an_error_has_the_path_and_the_types_but_no_value() {
    let line =
        json!({"type": "object", "required": ["sku"], "properties": {"sku": {"type": "string", "maxLength": 2}}});
    let codec = validating(json!({
        "additionalProperties": false,
        "properties": {
            "lines": {"items": {"oneOf": [{"type": "null"}, line]}},
            "by/user": {"additionalProperties": {"type": ["integer", "null"]}},
            "state": {"enum": ["new"]},
        },
    }));
    for (json, expected) in [
        (r#"{"lines": [null, {"sku": 42}]}"#, "field .lines[1].sku: expected string, found a number"),
        (r#"{"lines": [42]}"#, "field .lines[0]: expected null or object, found a number"),
        (r#"{"lines": [{"n": 42}]}"#, "field .lines[0].sku: it is required, and is missing"),
        (
            r#"{"lines": [{"sku": "x42"}]}"#,
            "field .lines[0].sku: expected a value that meets the schema's \"maxLength\"",
        ),
        (r#"{"by/user": {"42": "42"}}"#, "field .\"by/user\".*: expected null or integer, found a string"),
        (r#"{"state": "42"}"#, "field .state: expected a value that meets the schema's \"enum\", found a string"),
        (r#"{"colour": 42}"#, "field .colour: the object has no such field"),
        (r#"{"state": 42e999}"#, "a number is beyond the range of a double"),
    ] {
        let error = encode(&codec, json).unwrap_err().to_string();
        assert!(error.starts_with(expected) && !error.contains("42"), "{error}");
    }
}

#[test]
fn the_draft_is_the_one_that_the_schema_names_or_else_7() {
    let tuple = json!({"items": [{"type": "string"}]});
    assert_refused(encode(&validating(tuple), "[1]"), "expected string");
    let newest =
        json!({"$schema": "https://json-schema.org/draft/2020-12/schema", "prefixItems": [{"type": "string"}]});
    assert_refused(encode(&validating(newest), "[1]"), "expected string");
    assert_refused(encode(&validating(json!({"$schema": "urn:mine", "type": "string"})), "1"), "expected string");
}

#[test]
fn a_ref_finds_references_by_their_names_whatever_the_base() {
    let references = [
        reference("common/id.json", r#"{"definitions": {"id": {"type": "integer"}}}"#),
        reference("urn:example:name", r#"{"type": "string"}"#),
        reference(
            "./types/user.json",
            r#"{"properties": {
                "id": {"$ref": "common/id.json#/definitions/id"},
                "name": {"$ref": "urn:example:name"}
            }}"#,
        ),
    ];
    for id in ["order.json", "app://shop/schemas/order.json"] {
        let schema = json!({"$id": id, "items": {"$ref": "./types/user.json"}}).to_string();
        let codec = Schema::parse(Format::Json, &schema, &references).unwrap().codec(Message::First).unwrap();
        assert!(encode(&codec, r#"[{"id": 1, "name": "a"}]"#).is_ok());
        assert_refused(encode(&codec, r#"[{"id": "1"}]"#), "field [0].id: expected integer");
        assert_refused(encode(&codec, r#"[{"name": 1}]"#), "field [0].name: expected string");
    }
}

#[test]
fn a_ref_may_be_dynamic_or_lead_to_an_anchor_or_a_drafts_own_schema() {
    let tree = validating(json!({
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "$dynamicAnchor": "node",
        "properties": {"children": {"items": {"$dynamicRef": "#node"}}, "id": {"$ref": "#id"}},
        "unevaluatedProperties": false,
        "$defs": {"id": {"$anchor": "id", "type": "integer"}},
    }));
    assert!(encode(&tree, nested(r#"{"children": ["#, r#"{"id": 1}"#, "]}", 20)).is_ok());
    assert_refused(encode(&tree, r#"{"children": [{"id": "1"}]}"#), "field .children[0].id: expected integer");

    for draft in ["http://json-schema.org/draft-07/schema#", "https://json-schema.org/draft/2020-12/schema"] {
        let schemas = validating(json!({"$schema": draft, "$ref": draft}));
        assert!(encode(&schemas, r#"{"properties": {"a": {"items": {"type": "string"}}}}"#).is_ok());
        assert_refused(encode(&schemas, r#"{"minLength": "1"}"#), "expected integer");
    }
}

#[test]
fn a_ref_opens_no_file_and_no_url() {
    let file = concat!(env!("CARGO_TARGET_TMPDIR"), "/referred.json");
    std::fs::write(file, r#"{"type": "string"}"#).unwrap();
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    listener.set_nonblocking(true).unwrap();
    for target in [file.into(), format!("file://{file}"), format!("http://{}/a.json", listener.local_addr().unwrap())] {
        assert_refused(
            parse(json!({"$ref": target})),
            "is not among its references, and no file or URL is ever opened",
        );
        assert!(parse(json!({"$schema": target})).is_ok());
    }
    assert_eq!(listener.accept().unwrap_err().kind(), std::io::ErrorKind::WouldBlock);
}

#[test]
fn a_broken_schema_is_refused_unless_it_is_only_for_decoding() {
    let text = r#"{"properties": {"a": {"type": "text"}}}"#;
    assert_refused(Schema::parse(Format::Json, text, &[]), "not valid as JSON Schema: at #/properties/a/type");
    assert_refused(parse(json!({"$ref": "#/definitions/gone"})), "/definitions/gone");

    let codec = Schema::parse_for_decoding(Format::Json, text, &[]).unwrap().codec(Message::First).unwrap();
    assert_eq!(decode(&codec, b"{}").unwrap(), "{}");
    assert_refused(encode(&codec, "{}"), "its schema is not valid as JSON Schema");
}
