//! Records, defaults, names and references.

use spouthost_formats::{Format, Message, Schema};

use super::{assert_becomes, assert_both_ways, avro, decimal, record};
use crate::support::{assert_refused, decode, encode, hex, reference};

fn user() -> String {
    record("User", &[("id", r#""long""#), ("name", r#"["string", "null"]"#), ("tier", r#""int", "default": 3"#)])
}

#[test]
fn members_come_in_any_order_and_may_be_left_out() {
    assert_both_ways(&user(), "02 000261 04", r#"{"id":1,"name":"a","tier":2}"#);
    for given in [r#"{"tier":2,"name":"a","id":1}"#, r#"{ "i\u0064" : 1, "tier": 2, "name": "a" }"#] {
        assert_becomes(&user(), given, r#"{"id":1,"name":"a","tier":2}"#);
    }
    assert_becomes(&user(), r#"{"id":1}"#, r#"{"id":1,"name":null,"tier":3}"#);
    assert_becomes(&user(), r#"{"tier":2,"id":1}"#, r#"{"id":1,"name":null,"tier":2}"#);
}

#[test]
fn no_member_is_dropped_or_made_up() {
    for (given, words) in [
        (r#"{"id":1,"name":"a","tier":2,"age":4}"#, "field .age: record User has no such field"),
        (r#"{"age":null,"id":1}"#, "field .age: record User has no such field"),
        (r#"{"id":1,"id":2}"#, "field .id: it is given twice"),
        (r#"{"tier":1,"id":1,"tier":2}"#, "field .tier: it is given twice"),
        (r#"{"name":"a"}"#, "field .id: expected long, found no such member, and it has no default"),
        (r#"{"id":1,"tier":null}"#, "field .tier: expected int, found null"),
    ] {
        assert_refused(encode(&avro(&user()), given), words);
    }
}

#[test]
fn an_error_has_the_path_and_the_types_but_no_value() {
    let users = format!(r#"{{"type": "array", "items": {{"type": "map", "values": {}}}}}"#, user());
    let codec = avro(&record("Team", &[("users", &users)]));
    let error = encode(&codec, r#"{"users": [{}, {"secret": {"id": 1, "name": 4242}}]}"#).unwrap_err();
    assert_eq!(error.to_string(), "field .users[1].*.name: expected string or null, found a number");

    let error = encode(&codec, format!(r#"{{"\n{}": 1}}"#, "x".repeat(5000))).unwrap_err().to_string();
    assert!(error.starts_with(r#"field ."\nxxx"#) && error.len() < 200, "{error}");
}

#[test]
fn defaults_are_in_the_schemas_own_notation() {
    let inner = format!(r#"{}, "default": {{"id": 9}}"#, user());
    let price = format!(r#"{}, "default": "!""#, decimal(4, 2));
    let schema = record(
        "All",
        &[
            ("raw", r#""bytes", "default": "\u00ff\u0000""#),
            ("price", &price),
            ("day", r#"{"type": "int", "logicalType": "date"}, "default": 1"#),
            ("either", r#"["null", "string"], "default": "x""#),
            ("list", r#"{"type": "array", "items": {"type": "map", "values": "double"}}, "default": [{"a": "NaN"}]"#),
            ("user", &inner),
        ],
    );
    let expected = r#"{"raw":"/wA=","price":"0.33","day":"1970-01-02","either":"x","list":[{"a":"NaN"}],"#;
    assert_becomes(&schema, "{}", &format!(r#"{expected}"user":{{"id":9,"name":null,"tier":3}}}}"#));
}

#[test]
fn a_wrong_default_such_as_debeziums_matters_only_when_it_is_needed() {
    let schema = record("Row", &[("price", &format!(r#"{}, "default": 0.0"#, decimal(4, 2)))]);
    assert_both_ways(&schema, "0221", r#"{"price":"0.33"}"#);
    assert_refused(encode(&avro(&schema), "{}"), "its default is not valid");
}

#[test]
fn names_are_found_in_namespaces_and_references_and_may_recur() {
    let references = [
        reference("geo.Unit", r#"{"type": "enum", "name": "Unit", "namespace": "geo", "symbols": ["M", "KM"]}"#),
        reference("geo.Length", &record("geo.Length", &[("unit", r#""Unit""#)])),
    ];
    let text = record("app.Leg", &[("length", r#"{"type": "geo.Length"}"#), ("next", r#"["null", "Leg"]"#)]);
    let codec = Schema::parse(Format::Avro, &format!("\u{feff}{text}"), &references).unwrap().codec(Message::First);
    let json = decode(&codec.unwrap(), &hex("02 02 00 00")).unwrap();
    assert_eq!(json, r#"{"length":{"unit":"KM"},"next":{"length":{"unit":"M"},"next":null}}"#);
    assert_refused(Schema::parse(Format::Avro, &text, &[]), r#"field "length": the type "geo.Length" is not defined"#);
}

#[test]
fn a_broken_schema_says_what_is_wrong() {
    for (text, words) in [
        ("{", "not valid as Avro: it is not JSON"),
        ("5", "a type must be"),
        (r#"{"type": "array"}"#, "\"items\" is missing"),
        (r#"{"type": "fixed", "name": "F", "size": -1}"#, "\"size\" must be"),
        (r#"["int", ["long"]]"#, "a union cannot hold a union"),
        (&record("R", &[("a", r#""int""#), ("a", r#""int""#)]), "the field \"a\" is there twice"),
    ] {
        assert_refused(Schema::parse(Format::Avro, text, &[]), words);
    }
}
