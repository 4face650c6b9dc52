//! The records, and what must become of them.

use clap::Args;
use serde_json::Value;
use spouthost_tests::{Kafka, Record, Topic};

#[derive(Args)]
pub(crate) struct Workload {
    /// How many records there are.
    #[arg(long, default_value_t = 6_000_000)]
    pub(crate) records: u64,
    /// About how many bytes of JSON each holds.
    #[arg(long, default_value_t = 200)]
    size: usize,
    /// How many partitions the input and the output have.
    #[arg(long, default_value_t = 6)]
    pub(crate) partitions: i32,
    /// The input's codec.
    #[arg(long, default_value = "none", value_parser = ["none", "gzip", "snappy", "lz4", "zstd"])]
    compression: String,
}

#[derive(Clone, Copy)]
pub(crate) enum Job {
    Copy,
    /// The field `email` becomes `"***"`.
    Redact,
}

impl Workload {
    pub(crate) fn write(&self, kafka: &Kafka) -> Topic {
        let topic = kafka.topic(self.partitions);
        let record = |id: u64| {
            Record::new(self.value(id, Job::Copy)).key(id.to_string()).partition((id % self.partitions as u64) as i32)
        };
        let producer = kafka.producer(&[("compression.type", &self.compression), ("linger.ms", "50")]);
        producer.send(&topic, (0..self.records).map(record));
        topic
    }

    /// Requires every record in `output` once, with the job done to it.
    pub(crate) fn check(&self, job: Job, output: &Topic) {
        let mut seen = vec![false; self.records as usize];
        for record in output.reader(&[]) {
            let id: u64 = record.key_text().parse().expect("a key that is a number");
            assert!(!std::mem::replace(&mut seen[id as usize], true), "record {id} is in the output twice");
            let expected = self.value(id, job);
            if record.text() != expected {
                assert_eq!(parse(record.text()), parse(&expected), "record {id}");
            }
        }
        assert_eq!(seen.iter().filter(|seen| !**seen).count(), 0, "records missing from the output");
    }

    fn value(&self, id: u64, job: Job) -> String {
        const FIELDS: usize = 165;
        let mut random = fastrand::Rng::with_seed(id);
        let (user, cents, items) = (random.u32(100_000..1_000_000), random.u32(100..100_000), random.u8(1..10));
        let status = ["placed", "paid", "shipped"][random.usize(..3)];
        let note: String = (FIELDS..self.size).map(|_| random.lowercase()).collect();
        let email = match job {
            Job::Copy => format!("user{user}@example.com"),
            Job::Redact => "***".into(),
        };
        format!(
            r#"{{"id":{id},"user":"user{user}","email":"{email}","cents":{cents},"items":{items},"status":"{status}","gift":false,"tags":["web","eu"],"note":"{note}"}}"#
        )
    }
}

fn parse(json: &str) -> Value {
    serde_json::from_str(json).unwrap_or_else(|error| panic!("{error}: {json}"))
}
