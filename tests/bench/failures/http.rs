//! Records posted to an endpoint that answers at once. The sink and its retries have their defaults.

use std::collections::HashSet;
use std::slice;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use spouthost_tests::{Answer, Endpoint, Kafka, Pipeline, Spout, Topic};

use crate::shared::measure::{self, Input, Run};
use crate::shared::pipelines::run_command;
use crate::shared::workload::Workload;

pub(super) struct Posts {
    workload: Workload,
    input: Topic,
    has_503s: bool,
}

impl Posts {
    pub(super) fn write(records: u64) -> Posts {
        let workload = Workload::of(records);
        let input = Kafka::shared().topic(workload.partitions);
        workload.write(slice::from_ref(&input));
        Posts { workload, input, has_503s: false }
    }

    /// Every hundredth request gets a 503, whichever record it holds.
    pub(super) fn with_503s(self) -> Posts {
        Posts { has_503s: true, ..self }
    }

    /// Starts the endpoint, which counts in `accepted` the requests that it answers with 200.
    fn start_endpoint(&self, accepted: Arc<AtomicU64>) -> Endpoint {
        let has_503s = self.has_503s;
        let requests = AtomicU64::new(0);
        Endpoint::start(move |_| {
            if has_503s && requests.fetch_add(1, Relaxed) % 100 == 50 {
                return Answer::Status(503);
            }
            accepted.fetch_add(1, Relaxed);
            Answer::Status(200)
        })
    }

    /// Requires that the endpoint accepted every committed record, and none twice.
    fn check(&self, endpoint: &Endpoint, commits: &[i64]) {
        let mut accepted = HashSet::new();
        for request in endpoint.accepted() {
            let order: serde_json::Value = serde_json::from_slice(&request.body).expect("JSON");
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
        let pipeline = Pipeline::reading(&self.input).with(endpoint.sink("body = 'value'"));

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
