//! The run with a postgres sink: each topic holds changes to the rows of a table of its name.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};
use spouthost_tests::{Database, Postgres, Record, Topic};

use crate::checker::{Anomaly, Findings};
use crate::workload::{KEYS, Kind, Topics};

/// A row has only this many changes, close together, so that no later one hides a change that was lost or late.
const CHANGES_A_ROW: u64 = 4;

pub(crate) struct Tables {
    pub(crate) server: Postgres,
    database: Database,
}

impl Tables {
    pub(crate) fn create(names: [&str; 2]) -> Self {
        let server = Postgres::start();
        let database = server.database();
        for name in names {
            database
                .sql(&format!(r#"CREATE TABLE "{name}" (id bigint PRIMARY KEY, a bigint CHECK (a >= 0), b bigint)"#));
        }
        Self { server, database }
    }

    pub(crate) fn sink(&self) -> String {
        self.database.sink("table = '{topic}'\nkey = ['id']\nconcurrency = 3\nbatch.records = 200")
    }

    /// Compares each table with its topic, and the dead letters with the changes that break the constraint.
    pub(crate) fn check(&self, topics: &Topics) -> Findings {
        let (mut findings, mut bad) = (Findings::default(), BTreeSet::new());
        for topic in [&topics.main, &topics.minor] {
            let expected = apply(topic, &mut bad);
            let rows = self.database.sql(&format!(r#"TABLE "{topic}""#)).into_iter().collect();
            for row in expected.symmetric_difference(&rows) {
                let state = if expected.contains(row) { "is missing" } else { "should not be there" };
                findings.add(Anomaly::WrongRow, || format!("row {row} of {topic}, which {state}"));
            }
            println!("  {} changes, {} rows", topic.ends().iter().sum::<i64>(), expected.len());
            assert!(!rows.is_empty(), "nothing was written, so nothing is shown");
        }
        let letters = BTreeSet::from_iter(topics.dead_letters.reader(&[]).map(|letter| letter.value));
        let text =
            |value: &Option<Vec<u8>>| String::from_utf8_lossy(value.as_deref().unwrap_or(b"a delete")).into_owned();
        bad.difference(&letters).for_each(|value| findings.add(Anomaly::Lost, || text(value)));
        letters.difference(&bad).for_each(|value| findings.add(Anomaly::WronglyGivenUp, || text(value)));
        println!("  {} dead letters", letters.len());
        findings
    }
}

/// A whole row, a part of one, a delete, or for a bad kind of record a row that the table refuses.
pub(crate) fn change(id: u64, kind: Kind) -> Record {
    // The feed picks a record's partition by its remainder, which is the row's too.
    let row = id / (KEYS * CHANGES_A_ROW) * KEYS + id % KEYS;
    let value = match fastrand::Rng::with_seed(id).u8(..8) {
        _ if matches!(kind, Kind::Invalid | Kind::TooLarge) => json!({ "a": -1, "b": id }),
        0 => return Record::tombstone().key(row.to_string()),
        1 => json!({ "a": id }),
        2 => json!({ "b": id }),
        _ => json!({ "id": row, "a": id, "b": id }),
    };
    Record::new(value.to_string()).key(row.to_string())
}

/// The rows that a topic's changes add up to, as `psql` prints them. Those that must be refused go to `bad`.
fn apply(topic: &Topic, bad: &mut BTreeSet<Option<Vec<u8>>>) -> BTreeSet<String> {
    let mut rows: BTreeMap<String, [Option<i64>; 2]> = BTreeMap::new();
    for record in topic.reader(&[]) {
        let key = record.key_text().to_owned();
        match record.value.as_deref().map(|value| serde_json::from_slice::<Value>(value).expect("JSON")) {
            None => _ = rows.remove(&key),
            Some(change) if change["a"] == -1 => _ = bad.insert(record.value),
            Some(change) => {
                let [a, b] = rows.entry(key).or_default();
                (*a, *b) = (change["a"].as_i64().or(*a), change["b"].as_i64().or(*b));
            }
        }
    }
    let text = |column: Option<i64>| column.map_or("-".into(), |number| number.to_string());
    rows.into_iter().map(|(key, row)| format!("{key}|{}", row.map(text).join("|"))).collect()
}
