//! The fleet's pipelines, and the records that show what they run.

use std::collections::BTreeSet;
use std::fs;

use spouthost_tests::{ADMIN_TOKEN, Kafka, Producer, Record, Server, Topic, plugin, unique, wait_until};

use super::servers::TENANT;

pub(super) const PARTITIONS: usize = 6;

pub(super) struct Pipelines {
    pub(super) names: Vec<String>,
    /// The first pipeline has topics of its own, so that its records can flow while the others are idle.
    first: Topics,
    others: Topics,
    producer: Producer,
}

struct Topics {
    input: Topic,
    output: Topic,
}

impl Pipelines {
    /// Each marks its output with its name, in the header `mark`.
    pub(super) fn deploy(server: &Server, count: usize, plugins: usize) -> Self {
        let names = Vec::from_iter((0..count).map(|_| unique("bench")));
        let (first, others) = (Topics::create(), Topics::create());
        (0..plugins).for_each(|number| drop(server.write(&format!("{number}.wasm"), new_plugin())));
        for (number, name) in names.iter().enumerate() {
            let Topics { input, output } = if number == 0 { &first } else { &others };
            let text = format!(
                "name = '{name}'\nsource.topics = ['{input}']\n\
                 [[transform]]\nplugin = '{}.wasm'\nsettings.header = 'mark={name}'\n\
                 [[sink]]\ntype = 'kafka'\ntopic = '{output}'",
                number % plugins
            );
            server.write("pipeline.toml", text);
            server.spout(ADMIN_TOKEN, ["deploy", "pipeline.toml", "--tenant", TENANT]).succeeds();
        }
        Self { names, first, others, producer: Kafka::shared().producer(&[]) }
    }

    /// Writes a record to each partition of the first pipeline.
    pub(super) fn feed_first(&self) {
        self.producer.send(&self.first.input, records(""));
    }

    /// Writes a record to each partition of every pipeline, and waits until all have come out.
    pub(super) fn pass_records(&self) {
        let value = unique("record");
        self.producer.send(&self.first.input, records(&value)).send(&self.others.input, records(&value));
        wait_until("a record of every partition of every pipeline", || {
            let outputs = self.first.output.reader(&[]).chain(self.others.output.reader(&[]));
            let passed = outputs.filter(|record| record.text() == value).map(|record| (record.headers, record.key));
            BTreeSet::from_iter(passed).len() == self.names.len() * PARTITIONS
        });
    }

    /// For each partition of the first pipeline, since when all its output has had this mark.
    pub(super) fn marked_since(&self, mark: &str) -> Option<Vec<i64>> {
        let mut since = [None; PARTITIONS];
        for record in self.first.output.reader(&[]) {
            let since = &mut since[record.key_text().parse::<usize>().expect("a partition")];
            *since = since.or(record.timestamp).filter(|_| record.header_text("mark") == Some(mark));
        }
        since.into_iter().collect()
    }
}

impl Topics {
    fn create() -> Self {
        let output = Kafka::shared().topic_with(1, &[("message.timestamp.type", "LogAppendTime")]);
        Self { input: Kafka::shared().topic(PARTITIONS as i32), output }
    }
}

/// The scripted plugin, with an empty custom section whose name makes it a file that nobody has compiled.
pub(super) fn new_plugin() -> Vec<u8> {
    let (wasm, name) = (fs::read(plugin("scripted")).expect("a plugin"), unique("build"));
    [&wasm[..], &[0, name.len() as u8 + 1, name.len() as u8], name.as_bytes()].concat()
}

/// A record for each partition, whose key is the partition's number.
fn records(value: &str) -> impl Iterator<Item = Record> {
    (0..PARTITIONS as i32).map(move |number| Record::new(value).key(number.to_string()).partition(number))
}
