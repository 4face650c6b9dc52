//! The example plugins that read JSON, through `spout plugin test`.

mod paths;
pub(crate) mod producers;

use serde_json::{Value, json};
use spouthost_tests::plugin;

use crate::support::author::{AuthorDir, printed};

/// What each of `values` becomes: `[offset, stream, key, value]`, or `[offset, error's message]`.
fn outcomes(name: &str, flags: &str, key: Value, values: Value) -> Value {
    let input = values.as_array().unwrap().iter().map(|value| format!("{}\n", json!({"key": key, "value": value})));
    let outcome = |line: &Value| match line.get("message") {
        Some(message) => json!([line["offset"], message]),
        None => json!([line["offset"], line["stream"], line["fields"]["key"], line["fields"]["value"]]),
    };
    printed(&AuthorDir::new().test(plugin(name), flags, input.collect::<String>())).iter().map(outcome).collect()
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
    let snapshot = printed(&AuthorDir::new().test(plugin("debezium"), "", r#"{"op":"r","after":{}}"#));
    assert_eq!(snapshot[0]["headers"], json!([["op", "r"]]));
}

#[test]
fn debezium_drops_its_events_that_have_no_row_and_nothing_else() {
    let source = json!({"connector": "postgresql", "name": "shop"});
    let events = [
        json!({"ts_ms": 1}),
        json!({"source": source, "databaseName": "shop", "ddl": null, "tableChanges": []}),
        json!({"source": source, "position": {}, "ddl": "DROP TABLE t"}),
        json!({"status": "BEGIN", "id": "7:1", "ts_ms": 1, "event_count": null, "data_collections": null}),
        json!({"status": "END", "id": "7:2", "event_count": 1, "data_collections": [{"event_count": 1}]}),
        json!({"id": "1", "aggregate_type": "Initial Snapshot", "type": "STARTED", "additional_data": {}}),
        json!({"source": source, "op": "t", "before": null, "after": null}),
        json!({"source": source, "op": "m", "message": {"prefix": "p", "content": "AA=="}}),
    ];
    let wrapped = events.clone().map(|event| json!({"schema": {"type": "struct"}, "payload": event}));
    assert_eq!(outcomes("debezium", "", json!({"serverName": "shop"}), json!([events, wrapped].concat())), json!([]));

    let rows = json!([{"id": 1, "ts_ms": 1}, {"id": 1, "status": "END"}, {"source": "web", "ddl": "x"}, {}]);
    let refused = outcomes("debezium", "", json!("k"), rows);
    assert_eq!(refused.to_string().matches("it is not a change event").count(), 4);

    let tombstone = json!([{"schema": null, "payload": null}]);
    assert_eq!(outcomes("debezium", "", json!("k"), tombstone), json!([[0, "default", "k", null]]));
}

#[test]
fn debezium_does_not_pass_its_placeholder_as_data() {
    let (text, base64) = ("__debezium_unavailable_value", "X19kZWJleml1bV91bmF2YWlsYWJsZV92YWx1ZQ==");
    let row = json!({
        "id": 1, "text": text, "bytes": base64, "texts": [text], "blobs": [base64], "numbers": text.as_bytes(),
        "uuids": ["b68a35a7-17ad-35b3-af2a-ae46edb4545a"], "map": {text: text},
        "hstore": json!({text: text}).to_string(), "no\"te": format!("see {text}"), "none": [],
    });
    let run =
        |flags, event: Value| printed(&AuthorDir::new().test(plugin("debezium"), flags, event.to_string())).remove(0);
    let (update, delete) = (json!({"op": "u", "after": row}), json!({"op": "d", "before": row}));

    for line in [run("", update.clone()), run("--set deletes=before", delete)] {
        assert_eq!(line["fields"]["value"], json!({"id": 1, "no\"te": row["no\"te"], "none": []}).to_string());
        assert_eq!(line["headers"][1], json!(["unavailable", "text,bytes,texts,blobs,numbers,uuids,map,hstore"]));
    }
    assert!(run("--set unavailable=invalid", update.clone())["message"].to_string().contains("REPLICA IDENTITY FULL"));
    assert_eq!(run("--set unavailable=keep", update)["fields"]["value"], row.to_string());
}

#[test]
fn debezium_routes_rows_deletes_and_tombstones_by_table() {
    let event = |op: &str, source: Value| json!({"op": op, "source": source, "before": {}, "after": {}});
    let merged_key = json!({"id": 1, "__dbz__physicalTableIdentifier": "shop.eu.carts"});
    let cases = [
        ("all", json!(1), event("c", json!({"table": "users"})), "users"),
        ("all", json!(1), json!({"schema": {}, "payload": event("u", json!({"collection": "logs"}))}), "logs"),
        ("all", json!(1), event("d", json!({"table": "users"})), "users"),
        ("more", json!(1), event("d", json!({"table": "items"})), "items"),
        ("all", json!(1), Value::Null, "users"),
        // These tombstones follow no delete of their own.
        ("more", json!(2), Value::Null, "invalid"),
        ("shop.public.orders", json!(1), Value::Null, "orders"),
        ("shop.all.shards", merged_key, Value::Null, "carts"),
        ("shop.public.orders", json!(1), event("c", json!({})), "invalid"),
    ];
    let samples = cases.iter().map(|(topic, key, value, _)| json!({"topic": topic, "key": key, "value": value}));
    let samples: String = samples.map(|sample| format!("{sample}\n")).collect();
    let test = |flags| AuthorDir::new().test("builtin:debezium", flags, &samples);

    let lines = printed(&test("--set route=table"));
    let routes: Vec<_> = lines.iter().map(|line| line.get("route").unwrap_or(&line["error"])).collect();
    assert_eq!(routes, cases.map(|(.., route)| route));
    assert!(printed(&test("")).iter().all(|line| line.get("route").is_none() && line.get("error").is_none()));
    test("--set route=true").exits_with(2).logged(r#"must be "table""#);
}
