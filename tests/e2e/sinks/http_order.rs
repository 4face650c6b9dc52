//! Order, concurrency and the two retry modes, as an HTTP endpoint sees them.

use std::collections::BTreeMap;
use std::time::Duration;

use spouthost_tests::{Answer, Endpoint, Kafka, Record, Request, holds_for};

use crate::support::http::{OK, offsets, posting, switch};

const A_WHILE: Duration = Duration::from_millis(700);

fn keyed(count: usize, keys: usize) -> impl Iterator<Item = Record> {
    (0..count).map(move |n| Record::new(n.to_string()).key(format!("k{}", n % keys)))
}

fn by_key(requests: Vec<Request>) -> impl Iterator<Item = Vec<Request>> {
    let mut keys = BTreeMap::<_, Vec<_>>::new();
    for request in requests {
        keys.entry(request.tuple().fields["key"].to_string()).or_default().push(request);
    }
    keys.into_values()
}

fn assert_one_at_a_time(requests: &[Request]) {
    for pair in requests.windows(2) {
        let (answered, _) = pair[0].answered.expect("an answer");
        assert!(answered <= pair[1].arrived, "{} overlaps {}", pair[1].offset(), pair[0].offset());
    }
}

/// Fails some tuples once or twice, and answers the others after uneven times.
fn flaky(request: &Request) -> Answer {
    let offset = request.offset() as usize;
    if offset % 13 == 5 && request.attempt <= 1 + offset % 2 {
        return Answer::Status(500);
    }
    Answer::After(Duration::from_millis(fastrand::u64(..6)))
}

/// With nothing answered, `expected` are the offsets in flight.
fn assert_in_flight(sink: &str, records: impl Iterator<Item = Record>, expected: &[i64]) {
    let (release, is_released) = switch();
    let endpoint = Endpoint::start(move |_| if is_released() { OK } else { Answer::NotYet });
    let (topic, pipeline) = posting(0, &endpoint, sink);
    topic.produce(records);
    let pipeline = pipeline.bounded();
    let spout = pipeline.start();
    spout.wait_until("the first requests", || endpoint.requests().len() >= expected.len());
    holds_for(A_WHILE, "no other tuple is sent", || offsets(endpoint.requests()) == expected);
    release();
    spout.succeeds();
    assert_eq!(offsets(endpoint.accepted()), Vec::from_iter(0..topic.ends()[0]));
}

#[test]
fn key_order_sends_one_tuple_of_each_key() {
    let records = ["a", "a", "b", "a", "c", "b"].into_iter().map(|key| Record::new("v").key(key));
    assert_in_flight("", records, &[0, 2, 4]);
}

#[test]
fn null_keys_are_unordered_up_to_sixteen() {
    assert_in_flight("", (0..30).map(|_| Record::new("v")), &Vec::from_iter(0..16));
}

#[test]
fn partition_order_sends_one_tuple() {
    assert_in_flight("order = 'partition'", keyed(10, 10), &[0]);
}

#[test]
fn no_order_fills_the_concurrency() {
    assert_in_flight("order = 'none'\nconcurrency = 5", keyed(10, 1), &[0, 1, 2, 3, 4]);
}

#[test]
fn record_mode_keeps_each_key_in_order_and_repeats_only_failures() {
    let endpoint = Endpoint::start(flaky);
    let (topic, pipeline) = posting(0, &endpoint, "");
    topic.produce(keyed(300, 10));
    pipeline.bounded().run().succeeds();
    assert_eq!(offsets(endpoint.accepted()), Vec::from_iter(0..300));
    for requests in by_key(endpoint.requests()) {
        assert_one_at_a_time(&requests);
        assert!(requests.is_sorted_by_key(Request::offset));
    }
}

#[test]
fn rewind_mode_replays_each_key_in_order() {
    let endpoint = Endpoint::start(flaky);
    let (topic, pipeline) = posting(0, &endpoint, "");
    topic.produce(keyed(100, 10));
    pipeline.with("retry.mode = 'rewind'").bounded().run().succeeds();
    assert!(endpoint.accepted().len() > 100, "a rewind sends acked records again");
    assert_eq!(by_key(endpoint.requests()).count(), 10);
    for requests in by_key(endpoint.requests()) {
        assert_one_at_a_time(&requests);
        // A key may go back, but only ever forward by one record, and only after an ack.
        for pair in requests.windows(2) {
            let step = if matches!(pair[0].answered, Some((_, 200))) { 10 } else { 0 };
            assert!(
                pair[1].offset() <= pair[0].offset() + step,
                "{} came after {}",
                pair[1].offset(),
                pair[0].offset()
            );
        }
        let last = requests.last().unwrap();
        assert!(last.offset() >= 90 && matches!(last.answered, Some((_, 200))));
    }
}

#[test]
fn the_commit_stays_at_a_refused_record_while_other_keys_flow() {
    let (mend, is_mended) = switch();
    let endpoint =
        Endpoint::start(move |each| if each.offset() == 1 && !is_mended() { Answer::Status(500) } else { OK });
    let (topic, pipeline) = posting(0, &endpoint, "");
    topic.produce(keyed(6, 3));
    let pipeline = pipeline.with("retry.attempts = 'forever'");
    let spout = pipeline.start();
    spout.wait_until("the other keys", || offsets(endpoint.accepted()) == [0, 2, 3, 5]);
    pipeline.group().wait_for_commits(&topic, &[1]);
    holds_for(A_WHILE, "the commit stays", || pipeline.group().committed(&topic) == [1]);
    assert!(!offsets(endpoint.requests()).contains(&4), "it has the refused record's key");
    mend();
    pipeline.group().wait_for_commits(&topic, &[6]);
    assert_eq!(offsets(endpoint.accepted()), [0, 1, 2, 3, 4, 5]);
}

#[test]
fn record_mode_repeats_nothing_to_another_sink() {
    let endpoint = Endpoint::start(flaky);
    let (_topic, pipeline) = posting(30, &endpoint, "");
    let spout = pipeline.with("[[sink]]\ntype = 'stdout'").bounded().run();
    assert_eq!((spout.succeeds().tuples().len(), endpoint.requests().len()), (30, 33));
}

#[test]
fn retries_run_when_failed_records_fill_the_bound() {
    for mode in ["record", "rewind"] {
        let endpoint = Endpoint::start(|request| if request.attempt < 3 { Answer::Status(500) } else { OK });
        let (topic, pipeline) = posting(12, &endpoint, "");
        let pipeline = pipeline.with(format!("source.max_in_flight.records = 4\nretry.mode = '{mode}'")).bounded();
        pipeline.run().succeeds();
        let mut accepted = offsets(endpoint.accepted());
        accepted.dedup();
        assert_eq!((accepted, pipeline.group().committed(&topic)), (Vec::from_iter(0..12), vec![12]), "{mode}");
    }
}

#[test]
fn a_late_failure_of_a_record_that_was_given_up_changes_nothing() {
    let (release, is_released) = switch();
    let slow = Endpoint::start(move |request| match request.offset() {
        0 if is_released() => Answer::Status(500),
        0 => Answer::NotYet,
        _ => OK,
    });
    let (refuse, may_refuse) = switch();
    let strict = Endpoint::start(move |request| match request.offset() {
        0 if may_refuse() => Answer::Status(400),
        0 => Answer::NotYet,
        _ => OK,
    });
    let (topic, pipeline) = posting(1, &slow, "");
    let dead = Kafka::shared().topic(1);
    let pipeline = pipeline.with(strict.sink("")).dead_letters(&dead);
    let spout = pipeline.start();
    // A record that is given up before its request has left is never sent.
    spout.wait_until("the slow request", || !slow.requests().is_empty());
    refuse();
    dead.wait_for_records(1);
    release();
    spout.wait_until("the late failure", || slow.requests().iter().any(|request| request.answered.is_some()));
    topic.fill_with([1]);
    pipeline.group().wait_for_commits(&topic, &[2]);
    spout.stop();
    assert_eq!((offsets(slow.requests()), offsets(strict.requests())), (vec![0, 1], vec![0, 1]));
    assert_eq!(dead.read().len(), 1);
}
