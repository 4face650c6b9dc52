//! A retry fetches nothing. These tests delete the records from the log once Spout has them.

use spouthost_tests::{Answer, Endpoint, Kafka, wait_until};

use crate::support::http::{OK, offsets, posting, switch};
use crate::support::*;

#[test]
fn a_plugin_s_retries_fetch_nothing_and_repeat_nothing() {
    const RECORDS: u64 = 20;
    for keys in
        ["retry.mode = 'rewind'", "retry.mode = 'record'", "guarantee = 'at-most-once'", "guarantee = 'exactly-once'"]
    {
        let input = Kafka::shared().topic(1);
        let output = Kafka::shared().topic(1);
        input.produce((0..RECORDS).map(|n| format!("{n} !retry:2")));
        let pipeline = scripted(&input, "").writing(&output).with(keys).with("retry.backoff.first = '100ms'").bounded();

        let spout = pipeline.start();
        spout.wait_for_log("marked retry");
        input.delete_records_before(0, RECORDS as i64);
        spout.succeeds();
        assert_each_once(&output.values(), RECORDS);
    }
}

#[test]
fn a_rewind_sends_acked_records_again_without_fetching_them() {
    let (note_deleted, is_deleted) = switch();
    let endpoint = Endpoint::start(move |request| match (request.offset(), request.attempt) {
        (1, 1) if is_deleted() => Answer::Status(500),
        (1, 1) => Answer::NotYet,
        _ => OK,
    });
    let (topic, pipeline) = posting(5, &endpoint, "");
    let pipeline = pipeline.with("retry.mode = 'rewind'").bounded();

    let spout = pipeline.start();
    wait_until("the other records are accepted", || endpoint.accepted().len() == 4);
    topic.delete_records_before(0, 5);
    note_deleted();
    spout.succeeds();
    assert_eq!(offsets(endpoint.accepted()), [0, 1, 2, 2, 3, 3, 4, 4]);
    assert_eq!(pipeline.group().committed(&topic), [5]);
}
