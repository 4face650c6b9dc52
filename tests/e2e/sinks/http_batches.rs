//! The http sink with `batch`.

use std::collections::{BTreeSet, HashMap};
use std::io::Read;
use std::sync::atomic::{AtomicU32, Ordering::SeqCst};
use std::time::Duration;

use flate2::read::GzDecoder;
use serde_json::{Value, json};
use spouthost_tests::*;

use crate::support::dead_letters::list_json;
use crate::support::http::{OK, posting};
use crate::support::*;

const VALUES: &str = "body = 'value'\nbatch.records = 100";

/// The values of a batch of the numbers that `Topic::fill` writes.
fn values(request: &Request) -> Vec<u64> {
    serde_json::from_slice(&request.body).unwrap()
}

fn accepted_values(endpoint: &Endpoint) -> Vec<String> {
    endpoint.accepted().iter().flat_map(values).map(|value| value.to_string()).collect()
}

#[test]
fn an_array_has_whole_tuples_with_the_keys_that_single_requests_would_have() {
    let (single, batched) = (Endpoint::start(|_| OK), Endpoint::start(|_| OK));
    let (_topic, pipeline) = posting(250, &single, "");
    pipeline.with(batched.sink("batch = { wait = '1h' }\nconcurrency = 1")).bounded().run().succeeds();

    let requests = batched.accepted();
    let batches = Vec::from_iter(requests.iter().map(|it| serde_json::from_slice::<Vec<Value>>(&it.body).unwrap()));
    assert_eq!(Vec::from_iter(batches.iter().map(Vec::len)), [100, 100, 50]);
    assert!(requests.iter().all(|it| it.method == "POST" && it.header("content-type") == "application/json"));
    assert_eq!(BTreeSet::from_iter(requests.iter().map(|it| it.header("idempotency-key"))).len(), 3);
    for request in single.accepted() {
        let mut expected: Value = serde_json::from_slice(&request.body).unwrap();
        expected["idempotency_key"] = request.header("idempotency-key").into();
        assert_eq!(batches.concat()[request.offset() as usize], expected);
    }
}

#[test]
fn lines_hold_each_value_as_the_json_that_it_is_and_may_be_compressed() {
    let (endpoint, topic, dead) = (Endpoint::start(|_| OK), Kafka::shared().topic(1), Kafka::shared().topic(1));
    let values = ["{\"n\":\r\n12345678901234567890.10}", "1],[2", "\u{feff}\"text\"\n", ""].map(Record::new);
    topic.produce(values.into_iter().chain([Record::tombstone()]));
    let sink = endpoint.sink("method = 'put'\nbody = 'value'\ngzip = true\nbatch.format = 'lines'\nconcurrency = 1");
    let pipeline = Pipeline::reading(&topic).with(sink).dead_letters(&dead).bounded();
    pipeline.run().succeeds().logged("its value is not JSON");

    let mut lines = String::new();
    for request in endpoint.requests() {
        let headers = [request.header("content-type"), request.header("content-encoding"), request.method.as_str()];
        assert_eq!(headers, ["application/x-ndjson", "gzip", "PUT"]);
        GzDecoder::new(&request.body[..]).read_to_string(&mut lines).unwrap();
    }
    assert_eq!(lines, "{\"n\":  12345678901234567890.10}\n\"text\"\nnull\n");
    assert_eq!(dead.values(), ["1],[2", ""]);
}

#[test]
fn a_batch_keeps_to_its_bytes_and_one_that_is_not_full_goes_after_its_wait() {
    let (endpoint, topic) = (Endpoint::start(|_| OK), Kafka::shared().topic(1));
    topic.produce((0..60).map(|number| format!("\"{}\"", "x".repeat(if number == 30 { 5000 } else { number * 3 }))));
    let _spout = Pipeline::reading(&topic).with(endpoint.sink("batch = { bytes = '2KiB', wait = '50ms' }")).start();
    let lengths = || {
        Vec::from_iter(
            endpoint
                .accepted()
                .into_iter()
                .map(|it| (serde_json::from_slice::<Vec<Value>>(&it.body).unwrap().len(), it.body.len())),
        )
    };
    wait_until_eq("the tuples", || lengths().iter().map(|(tuples, _)| tuples).sum::<usize>(), 60);
    let large = Vec::from_iter(lengths().into_iter().filter(|&(_, bytes)| bytes > 2048).map(|(tuples, _)| tuples));
    assert!(large == [1] && lengths().len() < 20, "{:?}", lengths());
}

#[test]
fn a_key_keeps_its_order_within_and_across_batches_that_fail() {
    let endpoint = Endpoint::start(|request| match (request.attempt, values(request).iter().sum::<u64>() % 5) {
        (1, 0) => Answer::Status(500),
        (1, 1) => Answer::Status(503),
        (_, 2) if values(request).len() > 5 => Answer::Status(400),
        (_, delay) => Answer::After(Duration::from_millis(delay * 3)),
    });
    let topic = Kafka::shared().topic(2);
    let key = |number: u64| number * number % 1009 % 300;
    topic.produce(
        (0..4000).map(|it| Record::new(it.to_string()).key(key(it).to_string()).partition(key(it) as i32 % 2)),
    );
    let pipeline = Pipeline::reading(&topic).with(endpoint.sink("body = 'value'\nbatch.records = 20"));
    pipeline.with("retry.backoff = { first = '1ms', max = '5ms' }").bounded().run().succeeds();

    assert_each_once(&accepted_values(&endpoint), 4000);
    let mut last = HashMap::new();
    for (index, request) in endpoint.accepted().iter().enumerate() {
        for value in values(request) {
            if let Some((before, its_index, answered)) = last.insert(key(value), (value, index, request.answered)) {
                let is_after = its_index == index || answered.unwrap().0 <= request.arrived;
                assert!(before < value && is_after, "{value} did not wait for {before}");
            }
        }
    }
}

#[test]
fn a_refused_batch_is_split_and_only_its_bad_records_are_charged() {
    for (guarantee, status, attempts) in
        [("at-least-once", 422, 1), ("at-least-once", 500, 2), ("at-most-once", 400, 1)]
    {
        let endpoint = Endpoint::start(move |request| match values(request).iter().find(|&value| value % 97 == 13) {
            Some(bad) => Answer::WithBody(status, format!("{bad} is unlucky")),
            None => OK,
        });
        let (dead, (topic, pipeline)) = (Kafka::shared().topic(1), posting(300, &endpoint, VALUES));
        let pipeline =
            pipeline.dead_letters(&dead).with(format!("guarantee = '{guarantee}'\nretry.attempts = 2")).bounded();
        pipeline.run().succeeds().never_logged("unlucky");

        let letters = list_json(&pipeline)
            .into_iter()
            .map(|it| json!([it["offset"], it["attempts"], it["explanation"]]).to_string());
        let expected = [13, 110, 207].map(|bad| json!([bad, attempts, format!("{bad} is unlucky")]).to_string());
        assert_eq!(BTreeSet::from_iter(letters), expected.into());
        assert_each_once(&[accepted_values(&endpoint), dead.values()].concat(), 300);
        assert!(endpoint.requests().len() < 80, "{} requests", endpoint.requests().len());
        assert_eq!(pipeline.group().committed(&topic), [300]);
    }
}

#[test]
fn at_most_once_never_repeats_a_batch_that_may_have_arrived() {
    let endpoint = Endpoint::start(|request| if values(request).contains(&150) { Answer::Status(500) } else { OK });
    let (dead, (_topic, pipeline)) = (Kafka::shared().topic(1), posting(300, &endpoint, VALUES));
    pipeline.dead_letters(&dead).with("guarantee = 'at-most-once'").bounded().run().succeeds();
    let sent = Vec::from_iter(endpoint.requests().iter().flat_map(values).map(|value| value.to_string()));
    assert_each_once(&sent, 300);
    assert_each_once(&[accepted_values(&endpoint), dead.values()].concat(), 300);
}

#[test]
fn a_413_makes_later_batches_smaller_and_gives_up_only_a_record_that_is_too_large_alone() {
    let endpoint = Endpoint::start(|request| if request.body.len() > 200 { Answer::Status(413) } else { OK });
    let (dead, (topic, pipeline)) =
        (Kafka::shared().topic(1), posting(3000, &endpoint, &format!("{VALUES}\nconcurrency = 1")));
    topic.produce(["9".repeat(300)]);
    pipeline.dead_letters(&dead).bounded().run().succeeds();
    assert_each_once(&accepted_values(&endpoint), 3000);
    let refused = endpoint.requests().len() - endpoint.accepted().len();
    assert!(refused < 8 && dead.values() == ["9".repeat(300)], "{refused} requests were refused");
}

#[test]
fn a_batch_that_is_sent_again_after_an_outage_or_a_failure_is_the_same_request() {
    let count = AtomicU32::new(0);
    let endpoint = Endpoint::start(move |_| match count.fetch_add(1, SeqCst) {
        0 => Answer::HangUp,
        1 => Answer::Status(409),
        2..10 => Answer::WithHeader(429, "retry-after", "0".into()),
        _ => OK,
    });
    let (_topic, pipeline) = posting(100, &endpoint, &format!("{VALUES}\nbatch.wait = '1h'"));
    pipeline.with("retry.attempts = 1").bounded().run().succeeds();
    let last = endpoint.requests().pop().unwrap();
    assert_eq!((last.attempt, values(&last)), (11, Vec::from_iter(0..100)));
}

#[test]
fn rate_spaces_the_requests_whatever_they_hold() {
    for (keys, records) in [("batch.records = 10", 110), ("", 11)] {
        let endpoint = Endpoint::start(|_| OK);
        let (_topic, pipeline) = posting(records, &endpoint, &format!("rate = 5\n{keys}"));
        let start = std::time::Instant::now();
        pipeline.bounded().run().succeeds();
        // A slow machine only makes them later.
        let last = endpoint.requests().pop().unwrap();
        assert!(endpoint.requests().len() >= 11 && last.arrived - start >= Duration::from_secs(2));
    }
}
