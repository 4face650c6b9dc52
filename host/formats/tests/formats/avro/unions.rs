//! Which branches are tagged, and which branch a bare value takes.

use super::{assert_becomes, assert_both_ways, avro, logical, record};
use crate::support::{assert_refused, encode};

const MAP: &str = r#"{"type": "map", "values": "int"}"#;

fn two_records() -> String {
    format!("[{}, {}]", record("a.Cat", &[("lives", r#""int""#)]), record("a.Dog", &[("name", r#""string""#)]))
}

#[test]
fn a_branch_is_bare_where_that_is_not_ambiguous() {
    let mixed = format!(r#"["null", "string", "long", {MAP}]"#);
    assert_both_ways(&mixed, "00", "null");
    assert_both_ways(&mixed, "020235", r#""5""#);
    assert_both_ways(&mixed, "040a", "5");
    assert_both_ways(&mixed, "06 02 086c6f6e67 0a 00", r#"{"long":5}"#);
    assert_both_ways(r#"["null", "double"]"#, "02 000000000000f87f", r#""NaN""#);
    assert_both_ways(&format!(r#"["int", "long", {}]"#, record("R", &[("a", r#""int""#)])), "040a", r#"{"a":5}"#);
}

#[test]
fn a_branch_is_tagged_where_it_would_be_ambiguous() {
    assert_both_ways(r#"["int", "long", "string"]"#, "000a", r#"{"int":5}"#);
    assert_both_ways(r#"["int", "long", "string"]"#, "020a", r#"{"long":5}"#);
    assert_both_ways(r#"["int", "long", "string"]"#, "040235", r#""5""#);
    assert_both_ways(r#"["string", "bytes"]"#, "020221", r#"{"bytes":"IQ=="}"#);
    assert_both_ways(&two_records(), "020261", r#"{"a.Dog":{"name":"a"}}"#);
    assert_both_ways(&format!(r#"["int", "long", {MAP}]"#), "0400", r#"{"map":{}}"#);
    let lookalike = format!(r#"["int", "long", {}]"#, record("R", &[("int", r#""int""#)]));
    assert_both_ways(&lookalike, "040a", r#"{"R":{"int":5}}"#);
}

#[test]
fn only_the_odd_values_of_a_branch_may_need_a_tag() {
    assert_both_ways(r#"["double", "string"]"#, "00 000000000000f83f", "1.5");
    assert_both_ways(r#"["double", "string"]"#, "00 000000000000f87f", r#"{"double":"NaN"}"#);
    assert_both_ways(r#"["double", "string"]"#, "02 064e614e", r#""NaN""#);
    let dates = format!(r#"[{}, "long"]"#, logical("int", "date"));
    assert_both_ways(&dates, "0000", r#""1970-01-01""#);
    assert_both_ways(&dates, "00 feffffff0f", r#"{"int":2147483647}"#);
    assert_both_ways(&dates, "0200", "0");
}

#[test]
fn a_bare_value_takes_the_first_branch_that_holds_it_exactly() {
    assert_becomes(r#"["int", "long"]"#, "5", r#"{"int":5}"#);
    assert_becomes(r#"["int", "long"]"#, "5000000000", r#"{"long":5000000000}"#);
    assert_becomes(r#"["float", "double"]"#, "0.5", r#"{"float":0.5}"#);
    assert_becomes(r#"["float", "double"]"#, "0.123456789012", r#"{"double":0.123456789012}"#);
    assert_becomes(r#"["double", "long"]"#, "9007199254740993", r#"{"long":9007199254740993}"#);
    assert_becomes(r#"["null", "long"]"#, r#""5""#, "5");
    assert_becomes(&two_records(), r#"{"name": "a"}"#, r#"{"a.Dog":{"name":"a"}}"#);
}

#[test]
fn a_tag_is_taken_where_none_is_needed_and_by_its_short_name() {
    assert_becomes(r#"["null", "string"]"#, r#"{"string": "a"}"#, r#""a""#);
    assert_becomes(&two_records(), r#"{"Cat": {"lives": 9}}"#, r#"{"a.Cat":{"lives":9}}"#);
}

#[test]
fn a_value_that_fits_no_branch_gets_the_nearest_error() {
    let codec = avro(&two_records());
    let id = avro(&format!(r#"["long", {}]"#, logical("string", "uuid")));
    assert_refused(encode(&id, r#""5""#), "expected uuid, found a string that is not a UUID");
    assert_refused(encode(&codec, "null"), "expected record a.Cat or record a.Dog, found null");
    assert_refused(encode(&codec, r#"{"name": "a", "age": 1}"#), "field .age: record a.Dog has no such field");
    assert_refused(encode(&codec, r#"{"a.Cat": {"lives": 9}, "more": 1}"#), "has no such field");
    assert_refused(encode(&avro(r#"["int", "long"]"#), "0.5"), "expected int or long, found a number that fits none");
}
