//! The database's trouble is waited for, and costs no record an attempt. Each pipeline here has only one.

use spouthost_tests::*;

use super::{COUNT, ORDERS, UPSERTS, Writing, orders};

impl Writing {
    #[track_caller]
    fn assert_catches_up(&self, database: &Database, rows: &str) {
        self.pipeline.group().wait_until_caught_up(&self.topic);
        assert_eq!((database.sql(COUNT), self.dead.read().len()), (vec![rows.into()], 0));
    }
}

#[test]
fn a_server_that_is_killed_and_a_failover_lose_nothing() {
    let primary = Postgres::start();
    let database = primary.database();
    database.sql(ORDERS);
    let standby = primary.start_standby();
    let both = format!("{},{}", standby.address(), primary.address());
    let writing = Writing::with_sink(&database.sink(UPSERTS).replace(&primary.address(), &both), orders(0..100));
    let spout = writing.pipeline.start();
    writing.assert_catches_up(&database, "100");

    primary.kill();
    writing.topic.produce(orders(100..200));
    spout.wait_for_log("cannot connect to");
    assert_eq!(writing.pipeline.group().committed(&writing.topic), [100]);
    primary.launch();
    writing.assert_catches_up(&database, "200");

    let replica = database.on(&standby);
    replica.wait_for_rows(COUNT, &["200"]);
    primary.kill();
    writing.topic.produce(orders(200..300));
    replica.sql("SELECT pg_promote()");
    writing.assert_catches_up(&replica, "300");
    spout.stop().never_logged(PASSWORD);
}

#[test]
fn a_connection_that_falls_silent_is_replaced() {
    let database = Database::with(ORDERS);
    let proxy = Proxy::to(database.address().parse().unwrap());
    let writing =
        Writing::with_sink(&database.sink(UPSERTS).replace(&database.address(), &proxy.servers()), orders(0..10));
    let writing = writing.with("retry.timeout = '1s'");
    let spout = writing.pipeline.start();
    writing.assert_catches_up(&database, "10");
    proxy.stall();
    writing.topic.produce(orders(10..20));
    spout.wait_for_log("no answer within 1s");
    proxy.heal();
    writing.assert_catches_up(&database, "20");
}

#[test]
fn a_missing_table_index_or_right_is_waited_for() {
    for guarantee in ["at-least-once", "at-most-once"] {
        let role = unique("writer");
        let database = Database::with(&format!(r#"CREATE ROLE "{role}" LOGIN PASSWORD '{PASSWORD}'"#));
        let sink = database.sink(UPSERTS).replace("//postgres:", &format!("//{role}:"));
        let writing = Writing::with_sink(&sink, orders(0..100)).with(&format!("guarantee = '{guarantee}'"));
        let spout = writing.pipeline.start();
        for (cause, cure) in [
            (r#"table "orders" does not exist"#, "CREATE TABLE orders (id bigint, total int)"),
            ("`key` needs a primary key or unique index", "ALTER TABLE orders ADD PRIMARY KEY (id)"),
            ("42501: permission denied", "GRANT SELECT, INSERT, UPDATE, DELETE ON orders TO PUBLIC"),
        ] {
            spout.wait_for_log(cause);
            database.sql(cure);
        }
        database.wait_for_rows(COUNT, &["100"]);
        writing.assert_catches_up(&database, "100");
    }
}

#[test]
fn a_missing_table_holds_up_only_its_own_rows_and_no_route_reaches_the_systems() {
    let database = Database::with(ORDERS);
    let tables = ["late", "orders", "orders", "pg_description"];
    let records = orders(0..99).zip(tables[..3].iter().cycle()).map(|(record, table)| record.header("table", table));
    let writing = Writing::new(&database, "table = '{route}'\nkey = ['id']", records);
    let writing = writing.with("[[transform]]\njq = { route = '$headers.table' }");
    let spout = writing.pipeline.start();
    database.wait_for_rows(COUNT, &["66"]);
    spout.wait_for_log(r#"table "late" does not exist"#);
    assert!(writing.pipeline.group().committed(&writing.topic) <= vec![0]);

    database.sql("CREATE TABLE late (LIKE orders INCLUDING ALL)");
    writing.assert_catches_up(&database, "66");
    assert_eq!(database.sql("SELECT count(*) FROM late"), ["33"]);
    writing.topic.produce(orders([1]).map(|record| record.header("table", tables[3])));
    spout.wait_for_log(r#"table "pg_description" does not exist"#);
}

#[test]
fn a_deadlock_and_a_long_lock_are_waited_for() {
    let database = Database::with(&format!("{ORDERS}; INSERT INTO orders VALUES (1, 0), (2, 0)"));
    // The other side never looks for the deadlock, so Spout's is the one that is ended.
    let mut other = database.begin("SET deadlock_timeout = '1h'; UPDATE orders SET total = 0 WHERE id = 2");
    database.sql(&format!(r#"ALTER DATABASE "{}" SET deadlock_timeout = '3s'"#, database.name()));
    let writing = Writing::new(&database, &format!("{UPSERTS}\nbatch = {{ records = 2, wait = '1h' }}"), orders(1..3));
    let writing = writing.with("retry.timeout = '8s'");
    let spout = writing.pipeline.start();
    let waiting =
        "SELECT count(*) FROM pg_stat_activity WHERE datname = current_database() AND wait_event_type = 'Lock'";
    spout.wait_until("a deadlock", || {
        database.wait_for_rows(waiting, &["1"]);
        other.run("SAVEPOINT before; UPDATE orders SET total = 0 WHERE id = 1; ROLLBACK TO before");
        spout.log().contains("40P01 (deadlock)")
    });
    spout.wait_for_log("55P03 (a lock is held)");
    drop(other);
    writing.assert_catches_up(&database, "2");
    assert_eq!(database.sql("SELECT * FROM orders ORDER BY id"), ["1|1", "2|2"]);
}
