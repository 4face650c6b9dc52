//! Records posted to an endpoint that answers at once. The sink and its retries have their defaults.

use std::collections::HashSet;
use std::slice;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use spouthost_tests::{Answer, Endpoint, Kafka, Pipeline, Request, Spout, Topic};

use super::measure::{self, Input, Run};
use super::pipelines::run_command;
use super::workload::Workload;

pub(crate) struct Posts {
    workload: Workload,
    input: Topic,
    has_503s: bool,
    has_batches: bool,
}

impl Posts {
    pub(crate) fn write(records: u64) -> Posts {
        let workload = Workload::of(records);
        let input = Kafka::shared().topic(workload.partitions);
        workload.write(slice::from_ref(&input));
        Posts { workload, input, has_503s: false, has_batches: false }
    }

    /// Every hundredth request gets a 503, whichever record it holds.
    pub(crate) fn with_503s(self) -> Posts {
        Posts { has_503s: true, ..self }
    }

    /// Each request is a batch of 100 lines.
    pub(crate) fn in_batches(self) -> Posts {
        Posts { has_batches: true, ..self }
    }

    /// Starts the endpoint, which counts in `accepted` the records of the requests that it answers with 200.
    fn start_endpoint(&self, accepted: Arc<AtomicU64>) -> Endpoint {
        let has_503s = self.has_503s;
        let requests = AtomicU64::new(0);
        Endpoint::start(move |request| {
            if has_503s && requests.fetch_add(1, Relaxed) % 100 == 50 {
                return Answer::Status(503);
            }
            accepted.fetch_add(lines(request).count() as u64, Relaxed);
            Answer::Status(200)
        })
    }

    /// Requires that the endpoint accepted every committed record, and none twice.
    fn check(&self, endpoint: &Endpoint, commits: &[i64]) {
        let mut accepted = HashSet::new();
        for line in endpoint.accepted().iter().flat_map(lines) {
            let order: serde_json::Value = serde_json::from_str(line).expect("JSON");
            let id = order["id"].as_u64().expect("an id");
            assert!(accepted.insert(id), "record {id} was accepted twice");
        }
        let lost = self.workload.ids_below(commits).find(|id| !accepted.contains(id));
        assert_eq!(lost, None, "the first record that was committed but never accepted");
    }
}

impl Input for Posts {
    fn time(&self, deadline: Duration) -> Run {
        let accepted = Arc::new(AtomicU64::new(0));
        let endpoint = self.start_endpoint(Arc::clone(&accepted));
        let batch = if self.has_batches { "batch = { records = 100, format = 'lines' }" } else { "" };
        let pipeline = Pipeline::reading(&self.input).with(endpoint.sink(&format!("body = 'value'\n{batch}")));

        let process = Spout::spawn(&mut run_command(&pipeline));
        let run = measure::time(&process, self.workload.records, deadline, || accepted.load(Relaxed));
        if run.records >= self.workload.records {
            process.stop();
            pipeline.group().wait_until_caught_up(&self.input);
        } else {
            process.kill();
        }
        self.check(&endpoint, &pipeline.group().committed(&self.input));
        run
    }
}

fn lines(request: &Request) -> std::str::Lines<'_> {
    str::from_utf8(&request.body).expect("text").lines()
}
