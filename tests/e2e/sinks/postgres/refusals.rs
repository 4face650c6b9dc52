//! A row that the database refuses is given up alone.

use spouthost_tests::*;

use super::{COUNT, UPSERTS, Writing, assert_errors, orders};
use crate::support::dead_letters::list_json;

const STRICT: &str = "
    CREATE TABLE customers (id int PRIMARY KEY);
    CREATE TABLE orders (
        id bigint PRIMARY KEY, total int NOT NULL CHECK (total >= 0), code varchar(3), email text, at date, tags int[],
        query tsquery,
        customer int REFERENCES customers DEFERRABLE INITIALLY DEFERRED);
    CREATE UNIQUE INDEX one_email ON orders (email);
    INSERT INTO orders (id, total, email) VALUES (-1, 0, 'private');
    CREATE FUNCTION screen() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
        RAISE NOTICE 'private %', NEW.id;
        IF NEW.code = 'no' THEN RAISE 'private row %', NEW; END IF;
        RETURN NEW;
    END $$;
    CREATE TRIGGER screen BEFORE INSERT ON orders FOR EACH ROW EXECUTE FUNCTION screen()";

#[test]
fn each_bad_row_is_found_with_its_code_and_column_and_all_others_are_written() {
    let bad = [
        (r#""total":"private""#, "22P02 (not of the column's type), in column `total`"),
        (r#""total":3000000000"#, "22003 (out of range), in column `total`"),
        (r#""total":null"#, "23502 (null is not allowed), in column `total`"),
        (r#""total":-1"#, "23514 (check violation), in column `total`, by constraint `orders_total_check`"),
        (r#""total":1,"code":"private""#, "22001 (too long), in column `code`"),
        (r#""total":1,"at":"private""#, "22007 (not of the column's type), in column `at`"),
        (r#""total":1,"tags":["private"]"#, "in column `tags`"),
        (r#""total":1,"query":"private & &""#, "42601, in column `query`"),
        (r#""total":1,"email":"private\u0000""#, "22P05, in column `email`"),
        (r#""total":1,"email":"private""#, "23505 (unique violation), in column `email`, by constraint `one_email`"),
        (r#""total":1,"customer":5"#, "23503 (foreign key violation), in column `customer`"),
        (r#""total":1,"code":"no""#, "P0001 (raised by a trigger)"),
        (r#""total":1,"Total":"private""#, "has no column `Total`"),
        (r#""total":private"#, "not a JSON object"),
    ];
    for guarantee in ["at-least-once", "at-most-once"] {
        let database = Database::with(STRICT);
        let mut records = Vec::from_iter(orders(0..1300));
        for (index, (members, _)) in bad.iter().enumerate() {
            records[index * 99] = Record::new(format!(r#"{{"id":{},{members}}}"#, index * 99));
        }
        let letters = Writing::new(&database, UPSERTS, records).with(&format!("guarantee = '{guarantee}'")).run();
        assert_errors(&letters, &Vec::from_iter((0..).step_by(99).zip(bad.map(|(_, error)| error))));
        assert_eq!(database.sql(COUNT), [(1 + 1300 - bad.len()).to_string()]);
    }
}

#[test]
fn the_databases_own_words_go_only_where_the_payload_does() {
    for payload in [true, false] {
        let database = Database::with(STRICT);
        let writing = Writing::new(&database, UPSERTS, [r#"{"id":1,"total":"private"}"#]);
        let writing = writing.with(&format!("source.end = 'latest'\ndead_letter.payload = {payload}"));
        Spout::spawn(writing.pipeline.command().env("RUST_LOG", "trace")).succeeds().never_logged("private");
        let explanation = list_json(&writing.pipeline).remove(0)["explanation"].to_string();
        assert_eq!(explanation.contains("invalid input syntax for type integer"), payload, "{explanation}");
    }
}

#[test]
fn with_no_dead_letters_a_bad_row_stops_its_partition_after_the_rows_before_it() {
    let database = Database::with(STRICT);
    let records = orders(0..50).chain([Record::new(r#"{"id":50,"total":-1}"#)]).chain(orders(51..100));
    let writing = Writing::new(&database, UPSERTS, records).with("retry.give_up = 'stop'");
    writing.pipeline.run().exits_with(1).logged("offset 50").logged("23514");
    assert_eq!(
        (database.sql(COUNT), writing.pipeline.group().committed(&writing.topic)),
        (vec!["51".into()], vec![50])
    );
}

#[test]
fn without_a_key_every_row_is_inserted_and_a_tombstone_is_given_up() {
    let database = Database::with("CREATE TABLE log (n serial, id int, total int)");
    let records = orders([1, 1]).chain([Record::tombstone().key("1"), Record::new("{}")]);
    let letters = Writing::new(&database, "table = 'public.log'", records).run();
    assert_errors(&letters, &[(2, "no `key` to delete by"), (3, "none of its members")]);
    assert_eq!(database.sql("TABLE log"), ["1|1|1", "2|1|1"]);
}
