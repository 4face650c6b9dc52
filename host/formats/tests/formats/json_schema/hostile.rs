//! Payloads and schemas that are made to exhaust the host. Each test's thread has a stack of 2 MiB.

use serde_json::{Value, json};
use spouthost_formats::limits::MAX_DEPTH;
use spouthost_formats::{Format, Schema};

use super::{parse, validating};
use crate::support::{assert_refused, decode, encode, nested, reference};

const NEWEST: &str = "https://json-schema.org/draft/2020-12/schema";

/// A schema of so many definitions, each of which `link` makes from a reference to the next.
fn chain(length: usize, link: impl Fn(Value) -> Value, last: Value) -> Value {
    let links = (0..length).map(|at| link(json!({"$ref": format!("#/$defs/{}", at + 1)}))).chain([last]);
    let definitions: Value = links.enumerate().map(|(at, schema)| (at.to_string(), schema)).collect();
    json!({"$schema": NEWEST, "$ref": "#/$defs/0", "$defs": definitions})
}

#[test]
fn values_nest_up_to_the_limit_and_no_further() {
    let codec = validating(json!({"anyOf": [{"type": "null"}, {"type": "array", "items": {"$ref": "#"}}]}));
    assert!(encode(&codec, nested("[", "null", "]", MAX_DEPTH)).is_ok());
    assert_refused(encode(&codec, nested("[", "1", "]", MAX_DEPTH)), "expected array or null, found a number");
    for depth in [MAX_DEPTH + 1, 100_000] {
        assert_refused(decode(&codec, nested("[", "", "]", depth).as_bytes()), "nests more than 100 levels");
        assert_refused(encode(&codec, nested("[", "", "]", depth)), "nests more than 100 levels");
    }
}

#[test]
fn references_cannot_exhaust_the_stack() {
    assert_refused(parse(json!({"allOf": [{"$ref": "#"}]})), "leads back to itself");
    assert_refused(parse(chain(5000, |next| next, json!(true))), "nest more than 512 deep");

    let longest = validating(chain(250, |next| json!({"anyOf": [next, false]}), json!({"type": "string"})));
    assert!(encode(&longest, r#""a""#).is_ok());
    assert_refused(encode(&longest, "1"), "found a number");

    let looping = validating(chain(100, |next| next, json!({"items": {"$ref": "#"}})));
    assert!(encode(&looping, "[[[]]]").is_ok());
    assert_refused(encode(&looping, nested("[", "", "]", 50)), "nests too deeply for its schema");

    let deep = |next| (0..95).fold(next, |inner, _| json!({"items": inner}));
    assert!(encode(&validating(chain(20, deep, json!(false))), nested("[", "", "]", MAX_DEPTH)).is_ok());

    let endless = [reference("a/b.json", r#"{"items": {"$ref": "a/b.json"}}"#)];
    assert_refused(Schema::parse(Format::Json, r#"{"$ref": "a/b.json"}"#, &endless), "ever more addresses");
}

#[test]
fn references_cannot_take_exponential_time() {
    for keyword in ["allOf", "anyOf", "oneOf"] {
        let codec = validating(chain(60, |next| json!({keyword: [next, next]}), json!({"type": "string"})));
        assert_eq!(encode(&codec, r#""a""#).is_ok(), keyword != "oneOf");
        assert_refused(encode(&codec, "1"), "does not fit the schema");

        let branch = json!({"type": "array", "items": {"$ref": "#"}});
        let codec = validating(json!({keyword: [branch, branch]}));
        assert_eq!(encode(&codec, nested("[", "", "]", 90)).is_ok(), keyword != "oneOf");
        assert_refused(encode(&codec, nested("[", "1", "]", 90)), "does not fit the schema");
    }
    let looking_back = chain(60, |next| json!({"anyOf": [next], "unevaluatedProperties": false}), json!({}));
    assert_refused(encode(&validating(looking_back), r#"{"a": 1}"#), "simplify the schema");
}

#[test]
fn a_pattern_cannot_take_exponential_time() {
    let text = format!(r#""{}!""#, "a".repeat(200));
    assert_refused(encode(&validating(json!({"pattern": "^(a+)+$"})), &text), "the schema's \"pattern\"");
    assert_refused(encode(&validating(json!({"pattern": r"^(a|a)*\1b$"})), &text), "backtracks too much");
    assert!(encode(&validating(json!({"pattern": "^(?!b)a+!$"})), &text).is_ok());
}
