//! The same orders, upserted into a table that has every other one already.

use std::cell::OnceCell;
use std::fs;
use std::slice;
use std::time::{Duration, Instant};

use spouthost_tests::{Database, Kafka, Pipeline, Spout, Topic};
use tempfile::TempDir;

use crate::shared::order::Order;
use crate::shared::pipelines::run_command;
use crate::shared::workload::Workload;

const TABLE: &str = r#"CREATE TABLE orders (id bigint PRIMARY KEY, "user" text, email text, cents int, items int,
    status text, gift boolean, tags text[], note text)"#;

const UPSERT: &str = r#"INSERT INTO orders TABLE staging ON CONFLICT (id) DO UPDATE SET
    ("user", email, cents, items, status, gift, tags, note) = (EXCLUDED."user", EXCLUDED.email, EXCLUDED.cents,
    EXCLUDED.items, EXCLUDED.status, EXCLUDED.gift, EXCLUDED.tags, EXCLUDED.note)"#;

pub(super) struct Upserts {
    records: u64,
    input: Topic,
    database: Database,
    /// It holds the orders as `\copy` reads them.
    folder: TempDir,
    /// A digest of the table after the first run, with which all others must end too.
    digest: OnceCell<Vec<String>>,
}

impl Upserts {
    pub(super) fn write(records: u64) -> Self {
        let (workload, folder) = (Workload::of(records), TempDir::new().expect("a temporary folder"));
        let input = Kafka::shared().topic(workload.partitions);
        workload.write(slice::from_ref(&input));
        let line = |id| {
            let Order { id, user, email, cents, items, status, gift, tags, note } =
                Order::new(id, workload.size, "", false);
            format!("{id}\t{user}\t{email}\t{cents}\t{items}\t{status}\t{gift}\t{{{}}}\t{note}\n", tags.join(","))
        };
        fs::write(folder.path().join("orders"), String::from_iter((0..records).map(line))).expect("a file of orders");
        Self { records, input, database: Database::with(TABLE), folder, digest: OnceCell::new() }
    }

    /// The staging table is temporary, so it costs no write-ahead log.
    pub(super) fn by_psql(&self) -> f64 {
        let copy = format!("\\copy staging FROM '{}'", self.folder.path().join("orders").display());
        self.rate(|| {
            let start = Instant::now();
            self.database.sql(&format!("CREATE TEMPORARY TABLE staging (LIKE orders);\n{copy}\n{UPSERT}"));
            start.elapsed()
        })
    }

    /// The time runs from the assignment of the partitions to the end of the process. The sink has its defaults.
    pub(super) fn by_spout(&self) -> f64 {
        let pipeline =
            Pipeline::reading(&self.input).with(self.database.sink("table = 'orders'\nkey = ['id']")).bounded();
        self.rate(|| {
            let spout = Spout::spawn(&mut run_command(&pipeline));
            spout.wait_for_log("assigned");
            let start = Instant::now();
            spout.succeeds();
            start.elapsed()
        })
    }

    fn rate(&self, run: impl FnOnce() -> Duration) -> f64 {
        let old_rows =
            format!("INSERT INTO orders (id, status) SELECT generate_series(0, {} - 1, 2), 'old'", self.records);
        self.database.sql(&format!("TRUNCATE orders; {old_rows}; VACUUM ANALYZE orders; CHECKPOINT"));
        let time = run();
        let digest = self.database.sql("SELECT count(*), sum(hashtext(orders::text)) FROM orders");
        assert!(digest[0].starts_with(&format!("{}|", self.records)), "{digest:?}");
        assert_eq!(&digest, self.digest.get_or_init(|| digest.clone()), "the table differs from another run's");
        self.records as f64 / time.as_secs_f64()
    }
}
