//! The records, and what must become of them.

use std::collections::HashSet;
use std::sync::OnceLock;
use std::thread;

use clap::Args;
use serde_json::Value;
use spouthost_tests::{Record, Security, Topic, framed, key_file};

use super::avro;
use super::disk::{self, Digest};
use super::order::Order;

#[derive(Args, Clone)]
pub(crate) struct Workload {
    /// How many records there are.
    #[arg(long, default_value_t = 4_500_000, value_parser = clap::value_parser!(u64).range(1..))]
    pub(crate) records: u64,
    /// About how many bytes of JSON each holds.
    #[arg(long, default_value_t = 200)]
    pub(crate) size: usize,
    /// How many partitions the input and the output have.
    #[arg(long, default_value_t = 6, value_parser = clap::value_parser!(i32).range(1..))]
    pub(crate) partitions: i32,
    /// The input's codec.
    #[arg(long, default_value = "none", value_parser = ["none", "gzip", "snappy", "lz4", "zstd"])]
    pub(crate) compression: String,
    /// Every client connects by TLS, and the output has the input's codec.
    #[arg(long)]
    pub(crate) secure: bool,
    /// What one record in a hundred tells the scripted guest.
    #[arg(skip)]
    pub(crate) marker: &'static str,
    #[arg(skip)]
    pub(crate) format: Format,
}

/// How the values are written, in the input and in the output.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub(crate) enum Format {
    #[default]
    Json,
    Avro {
        schema_id: u32,
    },
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Job {
    Copy,
    /// The field `email` becomes `"***"`.
    Redact,
}

/// What an output must hold.
pub(crate) struct Expected {
    workload: Workload,
    job: Job,
    digest: OnceLock<Digest>,
}

impl Workload {
    pub(crate) fn of(records: u64) -> Workload {
        Workload {
            records,
            size: 200,
            partitions: 6,
            compression: "none".into(),
            secure: false,
            marker: "",
            format: Format::Json,
        }
    }

    /// The properties that every contender's clients get, in the Java client's spelling.
    pub(crate) fn properties(&self) -> Vec<(&'static str, String)> {
        if !self.secure {
            return Vec::new();
        }
        vec![
            ("bootstrap.servers", Security::Tls.servers()),
            ("security.protocol", "SSL".into()),
            ("ssl.truststore.type", "PEM".into()),
            ("ssl.truststore.location", key_file("ca.crt").display().to_string()),
            ("compression.type", self.compression.clone()),
        ]
    }

    /// Spreads the records evenly over the topics and their partitions.
    pub(crate) fn write(&self, topics: &[Topic]) {
        let producer = topics[0].kafka().producer(&[("compression.type", &self.compression), ("linger.ms", "50")]);
        let start = |index: usize| self.records * index as u64 / topics.len() as u64;
        for (index, topic) in topics.iter().enumerate() {
            producer.send(topic, (start(index)..start(index + 1)).map(|id| self.record(id)));
        }
    }

    pub(crate) fn record(&self, id: u64) -> Record {
        Record::new(self.value(id, Job::Copy)).key(id.to_string()).partition((id % self.partitions as u64) as i32)
    }

    pub(crate) fn after(&self, job: Job) -> Expected {
        Expected { workload: self.clone(), job, digest: OnceLock::new() }
    }

    /// Each partition has one marked record in every hundred.
    pub(crate) fn is_marked(&self, id: u64) -> bool {
        id / self.partitions as u64 % 100 == 50
    }

    /// The ids of the records below these commits, in order. The records must have been written to one topic.
    pub(crate) fn ids_below(&self, commits: &[i64]) -> impl Iterator<Item = u64> {
        let partitions = self.partitions as u64;
        (0..self.records).filter(move |id| ((id / partitions) as i64) < commits[(id % partitions) as usize])
    }

    fn value(&self, id: u64, job: Job) -> Vec<u8> {
        let order = Order::new(id, self.size, if self.is_marked(id) { self.marker } else { "" }, job == Job::Redact);
        match self.format {
            Format::Json => order.json().into(),
            Format::Avro { schema_id } => framed(schema_id, avro::encode(&order)),
        }
    }
}

impl Expected {
    /// Requires every record once among `outputs`, with the job done to it.
    ///
    /// Comparing digests takes about a second. They can also differ for an aborted transaction, a batch in a codec
    /// other than LZ4, or other spacing, so a consumer decides whenever they do.
    pub(crate) fn check(&self, outputs: &[&Topic]) {
        let found: Option<Digest> = outputs.iter().map(|topic| disk::digest(topic)).sum();
        if found != Some(*self.digest.get_or_init(|| self.compute_digest())) {
            eprintln!("The output's digest differs, so it is read record by record");
            let missing = self.workload.records - self.check_part(outputs).len() as u64;
            assert_eq!(missing, 0, "records missing from the output");
        }
    }

    /// Requires that the records in `outputs` are right and are there once, and returns their ids.
    pub(crate) fn check_part(&self, outputs: &[&Topic]) -> HashSet<u64> {
        let mut seen = HashSet::new();
        for record in outputs.iter().flat_map(|topic| topic.reader(&[])) {
            let id: u64 = record.key_text().parse().expect("a key that is a number");
            assert!(seen.insert(id), "record {id} is in the output twice");
            let (found, expected) = (record.value.expect("a value"), self.workload.value(id, self.job));
            match self.workload.format {
                _ if found == expected => {}
                Format::Json => assert_eq!(parse(&found), parse(&expected), "record {id}"),
                Format::Avro { .. } => {
                    panic!("record {id} is {}, not {}", found.escape_ascii(), expected.escape_ascii())
                }
            }
        }
        seen
    }

    fn compute_digest(&self) -> Digest {
        let of = |id: u64| Digest::of(id.to_string().as_bytes(), &self.workload.value(id, self.job));
        let every_other = |first| (first..self.workload.records).step_by(2).map(of).sum::<Digest>();
        thread::scope(|scope| {
            let odd = scope.spawn(|| every_other(1));
            [every_other(0), odd.join().expect("a digest")].into_iter().sum()
        })
    }
}

fn parse(json: &[u8]) -> Value {
    serde_json::from_slice(json).unwrap_or_else(|error| panic!("{error}: {}", json.escape_ascii()))
}
