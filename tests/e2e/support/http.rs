//! Pipelines that post to an HTTP endpoint.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use spouthost_tests::{Answer, Endpoint, Kafka, Pipeline, Request, Topic};

pub(crate) const OK: Answer = Answer::Status(200);

/// One partition of `count` records with distinct keys, and a pipeline that posts them and retries quickly.
pub(crate) fn posting(count: u64, endpoint: &Endpoint, keys: &str) -> (Topic, Pipeline) {
    let topic = Kafka::shared().topic(1);
    topic.fill(count);
    let pipeline = Pipeline::reading(&topic)
        .with(endpoint.sink(keys))
        .with("retry.backoff = { first = '10ms', max = '50ms' }\ncommit.interval = '50ms'");
    (topic, pipeline)
}

pub(crate) fn offsets(requests: Vec<Request>) -> Vec<i64> {
    let mut offsets: Vec<_> = requests.iter().map(Request::offset).collect();
    offsets.sort_unstable();
    offsets
}

/// A flag for the test to set, and a way for the endpoint to read it.
pub(crate) fn switch() -> (impl Fn(), impl Fn() -> bool + Send + Sync) {
    let flag = Arc::new(AtomicBool::new(false));
    let shared = Arc::clone(&flag);
    (move || flag.store(true, SeqCst), move || shared.load(SeqCst))
}
