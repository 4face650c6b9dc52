//! Primitive and logical types.

use super::{assert_becomes, assert_both_ways, avro, decimal, logical};
use crate::support::{assert_refused, decode, encode, hex};

const UUID: &str = r#""123e4567-e89b-12d3-a456-426614174000""#;

fn nullable(schema: &str) -> String {
    format!(r#"["null", {schema}]"#)
}

#[test]
fn plain_values_match_the_bytes_that_fastavro_writes() {
    for (schema, bytes, json) in [
        (r#""long""#, "8280808080808020", "9007199254740993"),
        (r#""long""#, "ffffffffffffffffff01", "-9223372036854775808"),
        (r#""int""#, "feffffff0f", "2147483647"),
        (r#""float""#, "cdcc8c3f", "1.1"),
        (r#""float""#, "000080ff", r#""-Infinity""#),
        (r#""double""#, "0000000000000080", "-0.0"),
        (r#""double""#, "9c7500883ce4377e", "1e+300"),
        (r#""double""#, "000000000000f87f", r#""NaN""#),
        (r#""string""#, "12c3a9220a01f09f9880", r#""é\"\n\u0001😀""#),
        (r#"{"type": "array", "items": "bytes"}"#, "0404ff000000", r#"["/wA=",""]"#),
        (r#"{"type": "map", "values": ["null", "boolean"]}"#, "040261000262020100", r#"{"a":null,"b":true}"#),
    ] {
        assert_both_ways(schema, bytes, json);
    }
}

#[test]
fn logical_values_match_the_bytes_that_fastavro_writes() {
    let fixed = r#"{"type": "fixed", "name": "F", "size": 5, "logicalType": "decimal", "precision": 10, "scale": 3}"#;
    let large = r#""-123456789012345678901234567890123456789012345.00001""#;
    for (schema, bytes, json) in [
        (nullable(&decimal(4, 2)), "020221", r#""0.33""#),
        (nullable(&decimal(4, 2)), "0204ff7f", r#""-1.29""#),
        (nullable(&decimal(50, 5)), "022af78d809c965507c35eafd98b8507380e6931c1fe5f", large),
        (fixed.into(), "fffffffff9", r#""-0.007""#),
        (logical("int", "date"), "01", r#""1969-12-31""#),
        (logical("int", "date"), "8cb502", r#""2024-02-29""#),
        (logical("int", "time-millis"), "feefb252", r#""23:59:59.999""#),
        (logical("long", "time-micros"), "8a897a", r#""00:00:01.000005""#),
        (logical("long", "timestamp-millis"), "01", r#""1969-12-31T23:59:59.999Z""#),
        (logical("long", "timestamp-micros"), "feff9ac79983a28407", r#""9999-12-31T23:59:59.999999Z""#),
        (logical("long", "timestamp-nanos"), "ffffffffffffffffff01", r#""1677-09-21T00:12:43.145224192Z""#),
        (logical("long", "local-timestamp-millis"), "a0d5cba78e39", r#""2001-02-03T04:05:06.000""#),
        (logical("long", "timestamp-millis"), "feffffffffffffffff01", "9223372036854775807"),
        (logical("string", "uuid"), "4831323365343536372d653839622d313264332d613435362d343236363134313734303030", UUID),
    ] {
        assert_both_ways(&schema, bytes, json);
    }
}

#[test]
fn a_fixed_may_be_a_uuid_or_a_duration() {
    let fixed = |size, name| format!(r#"{{"type": "fixed", "name": "F", "size": {size}, "logicalType": "{name}"}}"#);
    assert_both_ways(&fixed(16, "uuid"), "123e4567e89b12d3a456426614174000", UUID);
    assert_becomes(&fixed(16, "uuid"), &UUID.to_uppercase().replace('-', ""), UUID);
    let duration = r#"{"months":1,"days":2,"milliseconds":4294967295}"#;
    assert_both_ways(&fixed(12, "duration"), "01000000 02000000 ffffffff", duration);
    assert_refused(encode(&avro(&fixed(12, "duration")), r#"{"weeks": 1}"#), "field .weeks: a duration has only");
}

#[test]
fn an_unknown_or_ill_fitting_logical_type_is_its_base_type() {
    assert_both_ways(&logical("long", "color"), "02", "1");
    assert_both_ways(&logical("long", "date"), "02", "1");
    assert_both_ways(&nullable(&decimal(2, 3)), "020221", r#""IQ==""#);
    let fixed = r#"{"type": "fixed", "name": "F", "size": 1, "logicalType": "decimal", "precision": 3}"#;
    assert_both_ways(fixed, "21", r#""IQ==""#);
}

#[test]
fn bytes_at_the_top_have_no_length() {
    assert_both_ways(r#""bytes""#, "ff00", r#""/wA=""#);
    assert_both_ways(r#"{"type": "bytes"}"#, "", r#""""#);
    assert_both_ways(&decimal(4, 2), "21", r#""0.33""#);
}

#[test]
fn blocks_may_be_several_and_may_give_their_size() {
    let codec = avro(r#"{"type": "array", "items": "int"}"#);
    assert_eq!(decode(&codec, &hex("03 04 0204  02 06  00")).unwrap(), "[1,2,3]");
    assert_refused(decode(&codec, &hex("03 06 0204 00")), "a block's size");
}

#[test]
fn other_exact_notations_are_taken() {
    for (schema, given, expected) in [
        (r#""long""#.into(), "5.0", "5"),
        (r#""long""#.into(), "1e3", "1000"),
        (r#""long""#.into(), "-0", "0"),
        (r#""long""#.into(), "0e99999999999999999999", "0"),
        (r#""long""#.into(), "900719925474099.30E+1", "9007199254740993"),
        (r#""long""#.into(), r#""9007199254740993""#, "9007199254740993"),
        (r#""double""#.into(), "5", "5.0"),
        (r#""string""#.into(), "\u{feff} \"\\ud83d\\ude00\\/\\u00e9\"\r\n", r#""😀/é""#),
        (r#""bytes""#.into(), r#""_wA""#, r#""/wA=""#),
        (decimal(30, 2), "1234567890123456789012345678.9", r#""1234567890123456789012345678.90""#),
        (decimal(4, 2), r#""1.2500""#, r#""1.25""#),
        (decimal(4, 2), "-5e-2", r#""-0.05""#),
        (decimal(2, 2), "0", r#""0.00""#),
        (logical("int", "date"), "1", r#""1970-01-02""#),
        (logical("long", "timestamp-millis"), "1500", r#""1970-01-01T00:00:01.500Z""#),
        (logical("long", "timestamp-millis"), r#""2001-02-03 04:05:06.5+05:30""#, r#""2001-02-02T22:35:06.500Z""#),
    ] {
        assert_becomes(&schema, given, expected);
    }
}

#[test]
fn what_would_lose_something_is_refused() {
    let millis = logical("long", "timestamp-millis");
    for (schema, given, words) in [
        (r#""long""#.into(), "5.5", "expected long, found a number with a fraction"),
        (r#""long""#.into(), "9223372036854775808", "outside its range"),
        (r#""long""#.into(), "1e999999999", "outside its range"),
        (r#""long""#.into(), r#""007""#, "expected long, found a string"),
        (r#""int""#.into(), "2147483648", "outside its range"),
        (r#""float""#.into(), "1e39", "outside its range"),
        (r#""string""#.into(), "5", "expected string, found a number"),
        (r#""bytes""#.into(), r#""a b""#, "not base64"),
        (r#"{"type": "fixed", "name": "F", "size": 2}"#.into(), r#""IQ==""#, "expected fixed(2), found another number"),
        (r#"{"type": "enum", "name": "E", "symbols": ["A"], "default": "A"}"#.into(), r#""B""#, "none of its symbols"),
        (decimal(4, 2), "0.333", "would have to be rounded"),
        (decimal(4, 2), "100", "more digits than its precision"),
        (decimal(100_000, 0), "1e5000", "limit of 1000 digits"),
        (logical("string", "uuid"), r#""***""#, "not a UUID"),
        (logical("int", "date"), r#""2023-02-29""#, "expected date, such as"),
        (logical("int", "date"), "2147483648", "outside its range"),
        (millis.clone(), r#""2001-02-03T04:05:06.0001Z""#, "would have to be rounded"),
        (millis.clone(), r#""2001-02-03T04:05:06""#, "such as \"2001-02-03T04:05:06Z\""),
        (logical("long", "local-timestamp-millis"), r#""2001-02-03T04:05:06Z""#, "another string"),
        (logical("long", "timestamp-nanos"), r#""2300-01-01T00:00:00Z""#, "outside its range"),
    ] {
        assert_refused(encode(&avro(&schema), given), words);
    }
}

#[test]
fn malformed_json_is_refused_with_its_place() {
    let codec = avro(r#"{"type": "array", "items": ["null", "string", "int", {"type": "map", "values": "int"}]}"#);
    let broken = ["", "[", "[1,]", "[1 2]", "[01]", "[1.]", "[nul]", "[] []", r#"[{"a":1,}]"#, r#"[{"a" 1}]"#];
    for json in broken.into_iter().chain([r#"["a"#, r#"["\ud83d"]"#, r#"["\x"]"#, "[\"\n\"]"]) {
        assert_refused(encode(&codec, json), "malformed JSON at byte");
    }
    assert_refused(encode(&codec, b"[\"\xff\"]"), "malformed JSON at byte 2: expected UTF-8");
}
