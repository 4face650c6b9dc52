//! A batch equals its changes applied one by one, in order.

use std::collections::BTreeMap;

use serde_json::json;
use spouthost_tests::*;

use super::{ORDERS, UPSERTS, Writing, assert_errors, orders};

#[test]
fn whole_rows_partial_rows_deletes_and_bad_rows_end_as_if_each_had_its_turn() {
    for (seed, concurrency) in [(1, 1), (2, 4)] {
        let database = Database::with(
            "CREATE TABLE t (id int PRIMARY KEY, a int CHECK (a >= 0), b int DEFAULT 7, c int NOT NULL)",
        );
        let mut random = fastrand::Rng::with_seed(seed);
        let (mut model, mut records, mut refused) = (BTreeMap::new(), Vec::new(), Vec::new());
        for offset in 0..3000 {
            let id = random.u32(..if offset % 500 < 250 { 5 } else { 400 });
            if random.u8(..8) == 0 {
                model.remove(&id);
                records.push(Record::tombstone().key(id.to_string()));
                continue;
            }
            let mut row = model.get(&id).copied().unwrap_or([None, Some(7), None]);
            // The order must go by the row's key, however it is written, and whatever the record's key.
            let mut value = json!({ "id": if random.bool() { json!(id) } else { json!(id.to_string()) } });
            for (column, name) in ["a", "b", "c"].into_iter().enumerate() {
                if random.u8(..if name == "c" { 8 } else { 3 }) > 0 {
                    row[column] = Some(if name == "a" && random.u8(..50) == 0 { -1 } else { offset });
                    value[name] = row[column].into();
                }
            }
            if row[0] == Some(-1) || row[2].is_none() {
                refused.push(offset)
            } else {
                _ = model.insert(id, row)
            }
            records.push(Record::new(value.to_string()).key(offset.to_string()));
        }
        let keys = format!("table = 't'\nkey = ['id']\nconcurrency = {concurrency}\nbatch.records = 64");
        let letters = Writing::new(&database, &keys, records).run();

        assert_eq!(Vec::from_iter(letters.into_iter().map(|(offset, _)| offset)), refused);
        let text = |column: Option<i64>| column.map_or("-".into(), |it| it.to_string());
        let expected = model.into_iter().map(|(id, row)| format!("{id}|{}", row.map(text).join("|")));
        assert_eq!(database.sql("SELECT * FROM t ORDER BY id"), Vec::from_iter(expected));
    }
}

#[test]
fn the_database_sees_every_change_and_in_the_order_of_the_partition() {
    let database = Database::with(
        "CREATE TABLE parent (id int PRIMARY KEY, name text UNIQUE);
         CREATE TABLE child (id int PRIMARY KEY, parent int REFERENCES parent ON DELETE CASCADE)",
    );
    let row = |table, value: &str| Record::new(value).header("table", table);
    let records = [
        row("parent", r#"{"id":1,"name":"a"}"#),
        row("child", r#"{"id":10,"parent":1}"#),
        Record::tombstone().key("1").header("table", "parent"),
        row("parent", r#"{"id":2,"name":"a"}"#),
        row("parent", r#"{"id":1,"name":"b"}"#),
        row("child", r#"{"id":11,"parent":1}"#),
    ];
    let writing = Writing::new(&database, "table = '{route}'\nkey = ['id']\nbatch.wait = '1h'", records);
    assert_eq!(writing.with("[[transform]]\njq = { route = '$headers.table' }").run(), []);
    assert_eq!(database.sql("TABLE child; SELECT * FROM parent ORDER BY id"), ["11|1", "1|b", "2|a"]);
    assert_eq!(database.sql("SELECT count(DISTINCT xmin::text) FROM parent"), ["1"], "it was one transaction");
}

#[test]
fn a_unique_value_is_handed_from_row_to_row_whatever_the_concurrency() {
    let database = Database::with("CREATE TABLE t (id int PRIMARY KEY, token int UNIQUE, n int)");
    let (topic, dead) = (Kafka::shared().topic(3), Kafka::shared().topic(1));
    let handover = |id: i32| {
        let bad = (id % 50 == 7).then(|| json!({ "id": id, "n": "bad" }));
        let rows =
            [json!({ "id": id - 3, "token": null }), json!({ "id": id, "token": id % 3 })].into_iter().chain(bad);
        rows.map(move |row| Record::new(row.to_string()).partition(id % 3))
    };
    topic.produce((0..600).flat_map(handover));
    let sink = database.sink("table = 't'\nkey = ['id']\nconcurrency = 4\nbatch.records = 25");
    Pipeline::reading(&topic).with(sink).dead_letters(&dead).bounded().run().succeeds().never_logged("23505");
    assert_eq!(database.sql("SELECT id FROM t WHERE token IS NOT NULL ORDER BY id"), ["597", "598", "599"]);
    assert_eq!(dead.read().len(), 12);
}

#[test]
fn two_spellings_of_one_key_keep_their_order() {
    let database = Database::with("CREATE TABLE t (at timestamptz PRIMARY KEY, n int, other int)");
    let times = ["2026-01-01T00:00:00Z", "2026-01-01T01:00:00+01:00"];
    let rows = (0..6).map(|n| match n {
        0 | 1 => json!({ "at": times[n % 2], "n": n, "other": n }),
        _ => json!({ "at": times[n % 2], "n": n }),
    });
    assert_eq!(Writing::new(&database, "table = 't'\nkey = ['at']", rows.map(|it| it.to_string())).run(), []);
    assert_eq!(database.sql("SELECT n, other FROM t"), ["5|1"]);
}

#[test]
fn key_columns_come_from_the_value_or_else_from_the_records_key() {
    let database = Database::with(
        "CREATE TABLE one (id text PRIMARY KEY, n int); CREATE TABLE two (a int, b text, n int, UNIQUE (a, b))",
    );
    let row = |key: &[u8], value: &str| Record::new(value).key(key);
    let records = [
        row(b"007", r#"{"n":1}"#),
        row(br#""quoted""#, "{}"),
        row(br#"{"id":"gone"}"#, r#"{"n":3}"#),
        row(b"ignored", r#"{"id":"own","n":4}"#),
        Record::tombstone().key("gone"),
        Record::tombstone().key("never there"),
        Record::tombstone(),
        row(b"k", r#"{"id":null}"#),
        row(br#"{"other":1}"#, "{}"),
        row(b"\xff", "{}"),
    ];
    let letters = Writing::new(&database, "table = 'one'\nkey = ['id']", records).run();
    assert_errors(&letters, &[(6, "key column `id`"), (7, "`id` is null"), (8, "key column `id`"), (9, "not text")]);
    assert_eq!(database.sql("SELECT * FROM one ORDER BY id"), ["007|1", "own|4", "quoted|-"]);

    let records = [
        row(br#"{"a":1,"b":"x"}"#, r#"{"b":"y","n":1}"#),
        row(b"k", r#"{"a":1,"b":"x"}"#),
        Record::tombstone().key(r#"{"b":"x","a":1}"#),
    ];
    assert_eq!(Writing::new(&database, "table = 'two'\nkey = ['a', 'b']", records).run(), []);
    assert_eq!(database.sql("TABLE two"), ["1|y|1"]);
}

#[test]
fn a_batch_that_is_no_longer_wanted_is_rolled_back() {
    let database = Database::with(ORDERS);
    let lock = database.begin("LOCK orders");
    let writing = Writing::new(&database, UPSERTS, orders([1])).with("retry.timeout = '10m'");
    let spout =
        Spout::spawn(writing.pipeline.command().args(["--listen", "127.0.0.1:0"]).env("SPOUT_TOKEN", ADMIN_TOKEN));
    let waiting =
        "SELECT count(*) FROM pg_stat_activity WHERE datname = current_database() AND wait_event_type = 'Lock'";
    database.wait_for_rows(waiting, &["1"]);

    let url = listening_on(&spout);
    let seek = ["seek", writing.pipeline.name(), "latest", "--server", &url, "--token", ADMIN_TOKEN];
    Spout::run(seek).succeeds();
    drop(lock);
    writing.topic.produce(orders([2]));
    writing.pipeline.group().wait_until_caught_up(&writing.topic);
    assert_eq!(database.sql("TABLE orders"), ["2|2"]);
}
