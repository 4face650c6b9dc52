//! The postgres sink, on a real server.

mod changes;
mod logins;
mod outages;
mod refusals;
mod values;

use spouthost_tests::{Database, Kafka, Pipeline, Record, Topic};

const ORDERS: &str = "CREATE TABLE orders (id bigint PRIMARY KEY, total int)";
const UPSERTS: &str = "table = 'orders'\nkey = ['id']";
const COUNT: &str = "SELECT count(*) FROM orders";

/// One partition of records, and a pipeline that writes them and retries quickly.
struct Writing {
    topic: Topic,
    dead: Topic,
    pipeline: Pipeline,
}

impl Writing {
    fn new(database: &Database, keys: &str, records: impl IntoIterator<Item = impl Into<Record>>) -> Self {
        Self::with_sink(&database.sink(keys), records)
    }

    fn with_sink(sink: &str, records: impl IntoIterator<Item = impl Into<Record>>) -> Self {
        let (topic, dead) = (Kafka::shared().topic(1), Kafka::shared().topic(1));
        topic.produce(records);
        let quick = "retry = { attempts = 1, backoff = { first = '10ms', max = '100ms' } }\ncommit.interval = '50ms'";
        Self { pipeline: Pipeline::reading(&topic).with(sink).with(quick).dead_letters(&dead), topic, dead }
    }

    fn with(self, toml: &str) -> Self {
        Self { pipeline: self.pipeline.with(toml), ..self }
    }

    /// Runs to the end of the topic, and returns the error of each dead letter, by its offset.
    #[track_caller]
    fn run(self) -> Vec<(i64, String)> {
        let it = self.with("source.end = 'latest'");
        it.pipeline.run().succeeds().never_logged("private");
        assert_eq!(it.pipeline.group().committed(&it.topic), it.topic.ends());
        let header = |letter: &Record, name| letter.header_text(name).unwrap().to_owned();
        let letters = it.dead.read().into_iter();
        let mut letters = Vec::from_iter(
            letters.map(|it| (header(&it, "spout.offset").parse().unwrap(), header(&it, "spout.error"))),
        );
        letters.sort();
        letters
    }
}

fn orders(ids: impl IntoIterator<Item = u64>) -> impl Iterator<Item = Record> {
    ids.into_iter().map(|id| Record::new(format!(r#"{{"id":{id},"total":{id}}}"#)))
}

#[track_caller]
fn assert_errors(letters: &[(i64, String)], expected: &[(i64, &str)]) {
    let fits =
        |((offset, error), (wanted, part)): (&(i64, String), &(i64, &str))| offset == wanted && error.contains(part);
    assert!(letters.len() == expected.len() && letters.iter().zip(expected).all(fits), "{letters:#?}");
}
