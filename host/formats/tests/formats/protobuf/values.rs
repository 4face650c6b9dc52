//! Messages to and from JSON.

use super::{assert_both_ways, payload, protobuf, shop};
use crate::support::{assert_refused, decode, hex};

#[test]
fn messages_match_the_bytes_that_googles_library_writes() {
    assert_both_ways(
        &shop("Scalars"),
        "090000000000000080 15cdcc8c3f 18ffffffffffffffffff01 208180808080808010 28ffffffff0f 30ffffffffffffffffff01
         38ffffffff0f 4005 4d01000000 510200000000000000 5dfcffffff 61fbffffffffffffff 6801 7202c3a9 7a02ff00",
        concat!(
            r#"{"a":-0.0,"b":1.1,"c":-1,"d":9007199254740993,"e":4294967295,"f":18446744073709551615,"#,
            r#""g":-2147483648,"h":-3,"i":1,"j":2,"k":-4,"l":-5,"m":true,"n":"é","o":"/wA="}"#
        ),
    );
    assert_both_ways(
        &shop("Order"),
        "0807 1001 1a0d08ffffffffffffffffff011200 22030a0161 2200 2a0301d804 3000 3a00",
        concat!(
            r#"{"order_id":7,"state":"PAID","notes":{"-1":""},"lines":[{"sku":"a"},{"sku":""}],"codes":[-1,300],"#,
            r#""rank":0,"card":""}"#
        ),
    );
}

#[test]
fn well_known_types_match_the_bytes_that_googles_library_writes() {
    assert_both_ways(
        &shop("Known"),
        "0a07080110c096b102 120b10a4f4ffffffffffffff01 1a09088180808080808010
         22250a230a0161121e321c0a0208000a0911000000000000f83f0a031a01780a0220010a022a00
         2a150a086f726465725f69640a096c696e65732e736b75",
        concat!(
            r#"{"at":"1970-01-01T00:00:01.005Z","took":"-0.000001500s","count":9007199254740993,"#,
            r#""extra":{"a":[null,1.5,"x",true,{}]},"mask":"orderId,lines.sku","any":[]}"#
        ),
    );
    assert_both_ways(
        &shop("Known"),
        "1a00 32180a11742f73686f702e4f726465722e4c696e6512030a0161
         32200a1a742f676f6f676c652e70726f746f6275662e4475726174696f6e12020801 3200 3a070a034555521005 42020800",
        concat!(
            r#"{"count":0,"any":[{"@type":"t/shop.Order.Line","sku":"a"},"#,
            r#"{"@type":"t/google.protobuf.Duration","value":"1s"},{}],"#,
            r#""price":{"currency_code":"EUR","units":5,"nanos":0},"value":null}"#
        ),
    );
}

#[test]
fn what_has_no_canonical_form_is_still_kept() {
    let known = shop("Known");
    assert_both_ways(&known, "0a07 08808080808020", r#"{"at":{"seconds":1099511627776,"nanos":0},"any":[]}"#);
    assert_both_ways(&known, "2a04 0a024162", r#"{"mask":{"paths":["Ab"]},"any":[]}"#);
    assert_both_ways(&known, "3208 0a03742f58 120121", r#"{"any":[{"@type":"t/X","@bytes":"IQ=="}]}"#);
    assert_both_ways(&shop("Order"), "1009", r#"{"order_id":0,"state":9,"notes":{},"lines":[],"codes":[]}"#);
}

#[test]
fn zeros_are_shown_unless_a_field_can_be_unset() {
    assert_both_ways(&shop("Order"), "", r#"{"order_id":0,"state":"NEW","notes":{},"lines":[],"codes":[]}"#);
}

#[test]
fn either_name_any_order_nulls_and_numeric_strings_are_taken() {
    let json = r#"{"card": null, "parent": {}, "state": 1, "lines": null, "orderId": "7"}"#;
    assert_eq!(payload(&shop("Order"), json), Ok(hex("0807 1001 4200")));
    let any = r#"{"any": [{"sku": "a", "@type": "/shop.Order.Line"}]}"#;
    assert!(payload(&shop("Known"), any).unwrap().ends_with(&hex("12030a0161")));
}

#[test]
fn repeats_on_the_wire_merge_as_protobuf_requires() {
    // Two ids, codes both unpacked and packed, and a parent that a card replaces and that then comes in two parts.
    let json = decode(&shop("Order"), &hex("0801 2802 42023005 3a0161 42020809 0802 2a020406 42021001")).unwrap();
    let parent = r#"{"order_id":9,"state":"PAID","notes":{},"lines":[],"codes":[]}"#;
    assert_eq!(
        json,
        format!(r#"{{"order_id":2,"state":"NEW","notes":{{}},"lines":[],"codes":[1,2,3],"parent":{parent}}}"#)
    );
}

#[test]
fn proto2_has_required_fields_groups_and_extensions() {
    let codec = protobuf(
        "message M {
            required int32 id = 1; optional int32 size = 2 [default = 5]; repeated int32 plain = 3;
            repeated int32 tight = 4 [packed = true]; optional group Part = 5 { optional bool on = 1; }
            extensions 10 to 20;
        }
        extend M { optional string note = 10; }",
    );
    let json = r#"{"id":0,"plain":[1,2],"tight":[1,2],"part":{"on":false},"[note]":"a"}"#;
    assert_both_ways(&codec, "0800 18011802 22020102 2b08002c 520161", json);
    assert_refused(decode(&codec, &[]), "field .id: expected int32, found nothing, though it is required");
    assert_refused(payload(&codec, "{}"), "field .id: expected int32, found nothing");
    assert_refused(payload(&codec, r#"{"id": null}"#), "field .id: expected int32, found null");
}

#[test]
fn json_that_does_not_fit_is_refused_by_its_path_and_without_its_value() {
    for (message, json, expected) in [
        ("Order", r#"{"lines": [{}, {"sku": 42}]}"#, "field .lines[1].sku: expected string, found a number"),
        ("Order", r#"{"colour": 42}"#, "field .colour: shop.Order has no such field"),
        ("Order", r#"{"order_id": 1, "orderId": 42}"#, "field .order_id: it is given twice"),
        ("Order", r#"{"card": "42", "parent": {}}"#, "field .parent: it shares a oneof with card"),
        ("Order", r#"{"state": "X42"}"#, "field .state: expected shop.Order.State, found a string that is none"),
        ("Order", r#"{"notes": {"x42": ""}}"#, "field .notes: expected keys of type int32"),
        ("Order", r#"{"notes": {"42": null}}"#, "field .notes.*: expected string, found null"),
        ("Order", r#"{"codes": 42}"#, "field .codes: expected repeated sint32, found a number"),
        ("Order", "null", "expected shop.Order, found null"),
        ("Scalars", r#"{"e": -42}"#, "field .e: expected uint32, found a number outside its range"),
        ("Known", r#"{"at": "42"}"#, "field .at: expected google.protobuf.Timestamp, such as"),
        ("Known", r#"{"any": [{"sku": "42"}]}"#, "field .any[0]: expected google.protobuf.Any"),
        ("Known", r#"{"any": [{"@type": "t/X42", "a": 1}]}"#, "field .any[0]: an Any whose type the schema does not"),
    ] {
        let error = payload(&shop(message), json).unwrap_err().to_string();
        assert!(error.starts_with(expected) && !error.contains("42"), "{error}");
    }
}
