//! The example plugins that read JSON, through `spout plugin test`.

use serde_json::{Value, json};
use spouthost_tests::plugin;

use crate::authoring::{Desk, printed};

/// What each of `values` becomes: `[offset, stream, key, value]`, or `[offset, error's message]`.
fn outcomes(name: &str, flags: &str, key: Value, values: Value) -> Value {
    let input = values.as_array().unwrap().iter().map(|value| format!("{}\n", json!({"key": key, "value": value})));
    let outcome = |line: &Value| match line.get("message") {
        Some(message) => json!([line["offset"], message]),
        None => json!([line["offset"], line["stream"], line["fields"]["key"], line["fields"]["value"]]),
    };
    printed(&Desk::new().test(plugin(name), flags, input.collect::<String>())).iter().map(outcome).collect()
}

#[test]
fn filter_keeps_or_drops_by_a_nested_field() {
    let values = json!([r#"{"a":{"b":"D\u0045"}}"#, {"a": {"b": 7.0}}, {"a": {"b": "US"}}, {"b": "DE"}, null, "{"]);
    let offsets = |flags: &str| -> Value {
        let all = outcomes("filter", &format!("--set field=a.b --set values=DE,7 {flags}"), json!("k"), values.clone());
        assert_eq!(all[3], json!([5, "malformed JSON at byte 1"]));
        all.as_array().unwrap().iter().map(|outcome| outcome[0].clone()).collect()
    };
    assert_eq!((offsets(""), offsets("--set invert=true")), (json!([0, 1, 4, 5]), json!([2, 3, 4, 5])));
}

#[test]
fn route_sends_the_named_values_to_their_streams() {
    assert_eq!(
        outcomes("route", "--set field=t --set streams=a,b", json!("k"), json!([{"t": "b"}, {"t": "c"}, null])),
        json!([[0, "b", "k", r#"{"t":"b"}"#], [1, "default", "k", r#"{"t":"c"}"#], [2, "default", "k", null]])
    );
}

#[test]
fn split_keeps_each_items_bytes_and_can_take_its_key() {
    let values = json!([r#"{"all": [{"id": "x", "n": 1.50} , 2]}"#, {"all": []}, {"all": {}}, null]);
    assert_eq!(
        outcomes("split", "--set field=all --set key=id", json!("k"), values),
        json!([
            [0, "default", "x", r#"{"id": "x", "n": 1.50}"#],
            [0, "default", "k", "2"],
            [2, "all is not an array"],
            [3, "default", "k", null]
        ])
    );
}

#[test]
fn debezium_unwraps_rows_deletes_and_tombstones() {
    let (key, row) = (r#"{"id":1}"#, |n| format!(r#"{{"n":{n}}}"#));
    let events = json!([
        {"schema": {}, "payload": {"op": "c", "before": null, "after": {"n": 1}}},
        {"op": "u", "before": {"n": 1}, "after": {"n": 2}},
        {"op": "t"},
        {"n": 1},
        {"op": "d", "before": {"n": 2}, "after": null},
        null,
    ]);
    let tuple = |offset: i32, value: Option<String>| json!([offset, "default", key, value]);
    let start =
        [tuple(0, Some(row(1))), tuple(1, Some(row(2))), json!([3, "it is not a change event: it has no known `op`"])];
    for (flags, end) in [
        ("", vec![tuple(4, None), tuple(5, None)]),
        ("--set deletes=before", vec![tuple(4, Some(row(2)))]),
        ("--set deletes=drop", vec![]),
    ] {
        let found = outcomes("debezium", flags, json!({"schema": {}, "payload": {"id": 1}}), events.clone());
        assert_eq!(found, json!([&start[..], &end].concat()));
    }
    let snapshot = printed(&Desk::new().test(plugin("debezium"), "", r#"{"op":"r","after":{}}"#));
    assert_eq!(snapshot[0]["headers"], json!([["op", "r"]]));
}
