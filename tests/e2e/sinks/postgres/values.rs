//! Members go to their columns exactly, and no text of a record is ever SQL.

use serde_json::json;
use spouthost_tests::*;

use super::{ORDERS, UPSERTS, Writing, assert_errors, orders};

#[test]
fn the_database_converts_each_member_exactly() {
    let columns = [
        ("numeric", "12345678901234567890.123456789012345678900", "12345678901234567890.123456789012345678900"),
        ("numeric(6, 2)", r#""1234.50""#, "1234.50"),
        ("bigint", "9223372036854775807", "9223372036854775807"),
        ("timestamptz", r#""2026-01-31T09:00:00.123456+02:00""#, "2026-01-31 07:00:00.123456+00"),
        ("date", r#""2026-01-31""#, "2026-01-31"),
        ("text[]", r#"["a,b", "\"q\"", null, "NULL"]"#, r#"{"a,b","\"q\"",NULL,"NULL"}"#),
        ("bigint[]", "[[9007199254740993], [2]]", "{{9007199254740993},{2}}"),
        ("jsonb", r#"{"n": [9007199254740993, 0.10], "s": "é"}"#, r#"{"n": [9007199254740993, 0.10], "s": "é"}"#),
        ("jsonb", r#""text""#, r#""text""#),
        ("text", r#""it's \\N \ud83d\ude00""#, r"it's \N 😀"),
        ("boolean", "true", "t"),
        ("float8", "0.1", "0.1"),
        ("uuid", r#""A0EEBC99-9C0B-4EF8-BB6D-6BB9BD380A11""#, "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11"),
        ("bytea", r#""3q2+7w==""#, r"\xdeadbeef"),
        ("bytea", r#""\\xdeadbeef""#, r"\xdeadbeef"),
        ("mood", r#""glad""#, "glad"),
        ("text DEFAULT 'x'", "null", "-"),
    ];
    let join = |write: &dyn Fn(usize) -> String| Vec::from_iter((0..columns.len()).map(write)).join(",");
    let types = join(&|index| format!("c{index} {}", columns[index].0));
    let database = Database::with(&format!("CREATE TYPE mood AS ENUM ('glad'); CREATE TABLE t ({types})"));
    let row = format!("\u{feff} {{{}}}\r\n", join(&|index| format!("\"c{index}\": {}", columns[index].1)));
    assert_eq!(Writing::new(&database, "table = 't'", [&*row, &row]).run(), []);
    assert_eq!(database.sql("TABLE t"), vec![columns.map(|(.., stored)| stored).join("|"); 2]);
}

#[test]
fn names_and_values_that_look_like_sql_are_only_names_and_values() {
    let database = Database::with(&format!(
        r#"{ORDERS}; CREATE SCHEMA "My Shop";
           CREATE TABLE "My Shop"."a.b""; DROP TABLE orders; --" ("select" text PRIMARY KEY, "Say ""$1""" text, n int)"#
    ));
    let (table, text) = (r#"a.b"; DROP TABLE orders; --"#, "'); DROP TABLE orders; --");
    let rows =
        [json!({ "to": table, "select": text, "Say \"$1\"": text }), json!({ "to": table, "select": "b", text: 1 })];
    let writing = Writing::new(&database, "table = 'My Shop.{route}'\nkey = 'select'", rows.map(|it| it.to_string()));
    let letters = writing.with("[[transform]]\njq = { value = 'del(.to)', route = '$value.to' }").run();
    assert_errors(&letters, &[(1, "has no column")]);
    let stored = database.sql(r#"TABLE orders; TABLE "My Shop"."a.b""; DROP TABLE orders; --""#);
    assert_eq!(stored, [format!("{text}|{text}|-")]);
}

#[test]
fn generated_columns_are_left_to_the_database_and_identities_are_kept() {
    let database = Database::with(
        "CREATE TABLE t (id int GENERATED ALWAYS AS IDENTITY PRIMARY KEY, n int,
         twice int GENERATED ALWAYS AS (2 * n) STORED)",
    );
    let rows = [r#"{"id":7,"n":1,"twice":2}"#, r#"{"id":7,"n":2,"twice":0}"#];
    assert_eq!(Writing::new(&database, "table = 't'\nkey = ['id']", rows).run(), []);
    assert_eq!(database.sql("TABLE t"), ["7|2|4"]);
}

#[test]
fn a_change_to_the_table_counts_without_a_restart() {
    for unknown in ["invalid", "ignore"] {
        let database = Database::with("CREATE TABLE orders (id bigint PRIMARY KEY, total numeric(5, 1))");
        let first = orders([1]).chain([Record::new(r#"{"id":2,"note":"early"}"#)]);
        let writing = Writing::new(&database, &format!("{UPSERTS}\nunknown = '{unknown}'"), first);
        let _spout = writing.pipeline.start();
        writing.pipeline.group().wait_until_caught_up(&writing.topic);

        database.sql("ALTER TABLE orders ADD note text, ALTER total TYPE numeric(8, 3)");
        writing.topic.produce([r#"{"id":3,"total":0.125,"note":"late"}"#]);
        let rows = ["1|1.000|-", "3|0.125|late", "2|-|-"];
        let kept = if unknown == "ignore" { 3 } else { 2 };
        database.wait_for_rows("SELECT * FROM orders ORDER BY id = 2, id", &rows[..kept]);
        assert_eq!(writing.dead.read().len(), 3 - kept);
    }
}
