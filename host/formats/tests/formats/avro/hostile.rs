//! Payloads and schemas that are damaged, or made to exhaust the host. Each test's thread has a stack of 2 MiB.

use spouthost_formats::limits::{MAX_DEPTH, MAX_SCHEMA_BYTES};
use spouthost_formats::{Format, Schema};

use super::{avro, decimal, record};
use crate::support::{assert_refused, decode, encode, hex, nested, varint};

/// Records that each hold the one before twice, so that the last has 2^40 parts and takes no bytes.
fn doubling(default: &str) -> String {
    let mut types = vec![record("R0", &[])];
    for level in 1..=40 {
        let previous = format!(r#""R{}"{default}"#, level - 1);
        types.push(record(&format!("R{level}"), &[("a", &previous), ("b", &previous)]));
    }
    format!("[{}]", types.join(","))
}

#[test]
fn damaged_bytes_are_refused() {
    for (schema, bytes, words) in [
        (r#""boolean""#, "02", "neither 0 nor 1"),
        (r#""int""#, "8080808010", "more than 32 bits"),
        (r#""long""#, "ffffffffffffffffff02", "more than 64 bits"),
        (r#""long""#, "8000", "more bytes than its value needs"),
        (r#""long""#, "80", "ends too early"),
        (r#""string""#, "04c328", "not UTF-8"),
        (r#""string""#, "01", "negative"),
        (r#""string""#, "feffffffffffffff7f 61", "ends too early"),
        (r#"["null", "int"]"#, "04", "no branch"),
        (r#"{"type": "enum", "name": "E", "symbols": ["A"]}"#, "01", "no symbol"),
        (r#"{"type": "array", "items": "int"}"#, "ffffffffffffffffff01 02 00", "ends too early"),
        (r#"{"type": "fixed", "name": "F", "size": 4000000000}"#, "00", "ends too early"),
    ] {
        assert_refused(decode(&avro(schema), &hex(bytes)), words);
    }
    assert_refused(decode(&avro(&decimal(100_000, 0)), &vec![1; 1 << 20]), "limit of 1000 digits");
}

#[test]
fn a_prefix_is_not_mistaken_for_a_null() {
    assert_refused(decode(&avro(r#"["null", "string"]"#), &hex("00 00000001 020261")), "7 trailing bytes");
}

#[test]
fn values_that_take_no_bytes_soon_hit_the_limit() {
    let nulls = avro(r#"{"type": "array", "items": "null"}"#);
    assert_eq!(decode(&nulls, &[varint(2000), vec![0]].concat()).unwrap().len(), 5001);
    assert_refused(decode(&nulls, &[varint(1 << 60), vec![0]].concat()), "too large");
    assert_refused(decode(&avro(&doubling("")), &[80]), "too large");
    assert_refused(encode(&avro(&doubling(r#", "default": {}"#)), r#"{"R40": {}}"#), "its default is not valid");

    let padded = record("R", &[("a", &format!(r#""string", "default": "{}""#, "x".repeat(100_000)))]);
    let many = format!("[{}{{}}]", "{},".repeat(10_000));
    assert_refused(encode(&avro(&format!(r#"{{"type": "array", "items": {padded}}}"#)), many), "too large");
}

#[test]
fn values_nest_up_to_the_limit_and_no_further() {
    let list = avro(&record("Link", &[("id", r#""null""#), ("next", r#"["null", "Link"]"#)]));
    let bytes = |depth: usize| [vec![2; depth - 1], vec![0]].concat();
    let json = |depth| nested(r#"{"next":"#, "null", "}", depth);
    assert_eq!(encode(&list, decode(&list, &bytes(MAX_DEPTH)).unwrap()).unwrap(), bytes(MAX_DEPTH));
    assert_eq!(encode(&list, json(MAX_DEPTH)).unwrap(), bytes(MAX_DEPTH));
    for depth in [MAX_DEPTH + 1, 100_000] {
        assert_refused(decode(&list, &bytes(depth)), "nests more than 100 levels");
        assert_refused(encode(&list, json(depth)), "nests more than 100 levels");
    }

    let endless = avro(&record("Loop", &[("again", r#""Loop", "default": {}"#)]));
    assert_refused(decode(&endless, &[]), "nests more than 100 levels");
    assert_refused(encode(&endless, "{}"), "its default is not valid");
}

#[test]
fn bare_unions_within_unions_do_not_take_exponential_time() {
    // Only the last member tells the two records apart, so the first try fails at every level.
    let second = record("B", &[("next", r#"["null", "A", "B"]"#), ("b", r#""int""#)]);
    let codec = avro(&record("A", &[("next", &format!(r#"["null", "A", {second}]"#)), ("a", r#""int""#)]));
    let json = |last| format!(r#"{{"next":{},"a":1}}"#, nested(r#"{"next":"#, last, r#","b":1}"#, 90));
    assert_eq!(encode(&codec, json("null")).unwrap(), [vec![4; 90], vec![0], vec![2; 91]].concat());
    assert_refused(encode(&codec, json("true")), "found a boolean");
}

#[test]
fn trying_many_branches_on_a_long_value_hits_a_limit() {
    let records = (0..1000).map(|at| record(&format!("R{at}"), &[("text", r#""string""#), ("n", r#""int""#)]));
    let codec = avro(&format!("[{}]", Vec::from_iter(records).join(",")));
    let json = format!(r#"{{"text": "{}", "n": null}}"#, "x".repeat(10_000));
    assert_refused(encode(&codec, json), "takes too long; tag them");
}

#[test]
fn schemas_have_limits_too() {
    let arrays = |depth| nested(r#"{"type": "array", "items": "#, r#""int""#, "}", depth);
    let parse = |text: &str| Schema::parse(Format::Avro, text, &[]);
    assert!(parse(&arrays(MAX_DEPTH)).is_ok());
    assert_refused(parse(&arrays(MAX_DEPTH + 1)), "nests more than 100 levels");
    assert_refused(parse(&arrays(100_000)), "nests more than 100 levels");
    assert_refused(parse(&" ".repeat(MAX_SCHEMA_BYTES + 1)), "larger than the limit of 8 MiB");
    assert_refused(parse(&record(&"n".repeat(513), &[])), "longer than 512 bytes");
    assert_refused(parse(&format!(r#"[{}"int"]"#, r#""int","#.repeat(1000))), "more than 1000 branches");
}
