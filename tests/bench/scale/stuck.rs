//! Records in flight behind one that an HTTP endpoint never answers.
//!
//! One partition starts with the stuck record and many more of its key, which must wait for it. The records after
//! those have keys of their own and keep flowing, and they are what is timed.

use std::collections::HashSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use spouthost_tests::{Answer, Endpoint, Kafka, Pipeline, Spout, Topic};

use crate::shared::measure::{self, Input, Run};
use crate::shared::pipelines::{run_command, with_plugin};
use crate::shared::workload::{Job, Workload};

/// The bound is raised so that it is the bookkeeping that is timed, and not a pause.
const SETTINGS: &str = "
    source.max_in_flight = { records = 1000000, bytes = '1GiB' }
    retry = { mode = 'record', timeout = '10m' }";

pub(super) struct Stuck {
    input: Topic,
    waiting: u64,
    flowing: u64,
}

impl Stuck {
    pub(super) fn write(waiting: u64, flowing: u64) -> Stuck {
        let workload = Workload { partitions: 1, ..Workload::of(1 + waiting + flowing) };
        let input = Kafka::shared().topic(1);
        let record = |id| if id <= waiting { workload.record(id).key("stuck") } else { workload.record(id) };
        input.produce((0..workload.records).map(record));
        Stuck { input, waiting, flowing }
    }
}

impl Input for Stuck {
    fn time(&self, deadline: Duration) -> Run {
        let answered = Arc::new(AtomicU64::new(0));
        let counter = Arc::clone(&answered);
        let endpoint = Endpoint::start(move |request| {
            if request.body.starts_with(br#"{"id":0,"#) {
                return Answer::NotYet;
            }
            counter.fetch_add(1, Ordering::Relaxed);
            Answer::Status(200)
        });
        let pipeline = Pipeline::reading(&self.input).with(SETTINGS).with(endpoint.sink("body = 'value'"));
        let pipeline = with_plugin(Job::Redact, pipeline);

        let process = Spout::spawn(&mut run_command(&pipeline));
        let run = measure::time(&process, self.flowing, deadline, || answered.load(Ordering::Relaxed));
        process.kill();

        let mut seen = HashSet::new();
        for request in endpoint.accepted() {
            let order: serde_json::Value = serde_json::from_slice(&request.body).expect("JSON");
            let id = order["id"].as_u64().expect("an id");
            assert!(id > self.waiting && seen.insert(id), "record {id} passed the stuck one, or came twice");
            assert_eq!(order["email"], "***", "record {id}");
        }
        assert!(pipeline.group().committed(&self.input)[0] <= 0, "the commit passed the stuck record");
        run
    }
}
