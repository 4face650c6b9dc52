//! Times key order against partition order: one partition, posted to a local endpoint that takes 5 ms.

use std::collections::HashMap;
use std::process::ExitCode;
use std::time::Duration;

use clap::Args;
use spouthost_tests::{Answer, Endpoint, Kafka, Pipeline, Record, Topic};

const LATENCY: Duration = Duration::from_millis(5);

/// How many times as fast key order must be.
const TARGET: f64 = 40.0;

#[derive(Args)]
pub(crate) struct Order {
    /// Records in the partition
    #[arg(long, default_value_t = 10_000, value_parser = clap::value_parser!(u32).range(1..))]
    records: u32,
    /// Distinct keys among them
    #[arg(long, default_value_t = 1_000, value_parser = clap::value_parser!(u32).range(1..))]
    keys: u32,
    /// The sink's `concurrency`
    #[arg(long, default_value_t = 64)]
    concurrency: u32,
}

impl Order {
    pub(crate) fn run(&self) -> ExitCode {
        let topic = Kafka::shared().topic(1);
        let mut random = fastrand::Rng::with_seed(1);
        topic.produce((0..self.records).map(|n| Record::new(n.to_string()).key(random.u32(..self.keys).to_string())));

        println!("| `order` | Seconds | Records a second |\n|---|---|---|");
        let [key, partition] = ["key", "partition"].map(|order| {
            let seconds = self.time(&topic, order).as_secs_f64();
            println!("| `\"{order}\"` | {seconds:.2} | {:.0} |", f64::from(self.records) / seconds);
            seconds
        });
        let ratio = partition / key;
        println!("\nKey order is {ratio:.1} times as fast. The target is {TARGET}.");
        if ratio >= TARGET { ExitCode::SUCCESS } else { ExitCode::FAILURE }
    }

    /// Measures from the first request to the last answer, which leaves out joining the group.
    fn time(&self, topic: &Topic, order: &str) -> Duration {
        let endpoint = Endpoint::start(|_| Answer::After(LATENCY));
        let sink = endpoint.sink(&format!("order = '{order}'\nconcurrency = {}", self.concurrency));
        let pipeline = Pipeline::reading(topic).with(sink).bounded();
        let spout = pipeline.start();
        // The harness's own wait would run out of patience on a long run.
        while spout.is_running() {
            std::thread::sleep(Duration::from_millis(100));
        }
        spout.succeeds();

        let requests = endpoint.accepted();
        assert_eq!(requests.len(), self.records as usize, "each record is delivered once");
        let mut last = HashMap::new();
        for tuple in requests.iter().map(|request| request.tuple()) {
            let previous = last.insert(tuple.fields["key"].to_string(), tuple.offset);
            assert!(previous < Some(tuple.offset), "a key is out of order");
        }
        let (end, _) = requests.iter().filter_map(|request| request.answered).max().expect("an answer");
        end - requests[0].arrived
    }
}
