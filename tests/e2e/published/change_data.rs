//! The recipe for change data, run on events as Debezium's connector for PostgreSQL writes them.

use std::collections::BTreeMap;

use serde_json::{Value, json};
use spouthost_tests::*;

use super::manual::blocks;

const UNAVAILABLE: &str = "__debezium_unavailable_value";

/// The key and the value have the envelope that Kafka Connect's JSON converter adds by default.
fn event(table: &str, op: &str, id: u64, after: Value) -> Record {
    let wrap = |payload: Value| json!({ "schema": { "type": "struct" }, "payload": payload }).to_string();
    let before = if op == "d" { json!({ "id": id }) } else { Value::Null };
    let source = json!({ "connector": "postgresql", "db": "shop", "schema": "public", "table": table });
    Record::new(wrap(json!({ "before": before, "after": after, "source": source, "op": op })))
        .key(wrap(json!({ "id": id })))
}

/// What compaction leaves of a topic.
fn last_values(topic: &Topic) -> BTreeMap<String, Value> {
    let last = BTreeMap::from_iter(topic.read().into_iter().map(|it| (it.key_text().to_owned(), it.value)));
    last.into_iter().filter_map(|(key, value)| Some((key, serde_json::from_slice(&value?).unwrap()))).collect()
}

#[test]
fn the_recipe_keeps_topics_and_tables_right() {
    let (kafka, prefix) = (Kafka::shared(), unique("cdc"));
    let [customers, orders, dead] = ["shop.public.customers", "shop.public.orders", "clean.dead"]
        .map(|name| kafka.topic_named(format!("{prefix}{name}"), 1));
    let [clean_customers, clean_orders] =
        ["customers", "orders"].map(|it| kafka.missing_topic(format!("{prefix}clean.{it}")));
    let database = Database::with(&blocks("change-data", "sql")[0]);
    let recipe = blocks("change-data", "toml")[0]
        .replace("localhost:9092", kafka.servers())
        .replace("spout:${PG_PASSWORD}@localhost/replica", database.url().trim_start_matches("postgres://"))
        .replace("'shop", &format!("'{prefix}shop"))
        .replace("\"clean.", &format!("\"{prefix}clean."));
    let pipeline = Pipeline::new(&kafka).with(recipe).bounded();

    let customer = |op, id, name, notes| {
        event("customers", op, id, json!({ "id": id, "name": name, "email": "a@example.com", "notes": notes }))
    };
    let delete = event("customers", "d", 2, Value::Null);
    let tombstone = Record::tombstone().key(delete.key.clone().unwrap());
    customers.produce([
        customer("r", 1, "Ada", "long"),
        customer("c", 2, "Bob", ""),
        customer("u", 1, "Ada L", UNAVAILABLE),
        delete,
        tombstone,
    ]);
    let order = |op, id: u64, total| {
        event(
            "orders",
            op,
            id,
            json!({ "id": id, "customer": 1, "total": total, "placed": "2026-01-31T09:00:00.123456Z" }),
        )
    };
    orders.produce([
        order("c", 9_007_199_254_740_993, "0.10"),
        order("c", 7, "1.00"),
        order("u", 7, "12345678901234.99"),
    ]);
    pipeline.run().succeeds();

    assert_eq!(database.sql("TABLE customers"), ["1|Ada L|***|long"]);
    let placed = "2026-01-31 09:00:00.123456+00";
    let rows = [format!("7|1|12345678901234.99|{placed}"), format!("9007199254740993|1|0.10|{placed}")];
    assert_eq!(database.sql("SELECT * FROM orders ORDER BY id"), rows);
    let ada = json!({ "id": 1, "name": "Ada L", "email": "***" });
    assert_eq!(last_values(&clean_customers), [(r#"{"id":1}"#.into(), ada)].into());
    assert_eq!(last_values(&clean_orders)[r#"{"id":7}"#]["total"], "12345678901234.99");
    assert_eq!(
        (&*clean_orders.config("cleanup.policy"), clean_orders.partitions(), dead.read().len()),
        ("compact", 6, 0)
    );

    // A crash repeats records, and the tables must end the same.
    pipeline.group().commit(&customers, &[1]);
    pipeline.run().succeeds();
    assert_eq!(database.sql("TABLE customers"), ["1|Ada L|***|long"]);
}
