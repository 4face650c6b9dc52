//! A healthy dead-letter topic takes every letter, whatever its limits, and a redrive gets the record back.

use serde_json::json;
use spouthost_tests::{Kafka, Pipeline, Record, Topic, unique};

use crate::support::dead_letters::{list_json, start};
use crate::support::*;

const GUARANTEES: [&str; 3] = ["at-most-once", "at-least-once", "exactly-once"];

fn pipeline(name: &str, input: &Topic, dead: &Topic, settings: &str) -> Pipeline {
    scripted(input, settings).with(format!("name = '{name}'")).dead_letters(dead).bounded()
}

/// Gives up all of `records`, mends the plugin, and requires that a redrive writes them as they were.
#[track_caller]
fn assert_round_trip(records: &[Record], configs: &[(&str, &str)], keys: &str) -> Vec<Record> {
    let (kafka, name) = (Kafka::shared(), unique("orders"));
    let lenient = || kafka.topic_with(1, &[("message.timestamp.after.max.ms", &i64::MAX.to_string())]);
    let (input, output, dead) = (lenient(), lenient(), kafka.topic_with(1, configs));
    input.produce(records.to_vec());
    let with = |settings| pipeline(&name, &input, &dead, settings).writing(&output).with(keys);
    with("each = '!invalid'").run().succeeds();
    let (letters, mended) = (dead.wait_for_transactions().read(), with("markers = false"));
    start("redrive", &mended, &[]).succeeds();
    let sorted = |topic: &Topic| {
        let mut records: Vec<_> = topic.read().into_iter().map(|record| Record { offset: 0, ..record }).collect();
        records.sort_by_key(|record| record.timestamp);
        records.into_iter().map(|record| (record.timestamp, record)).collect::<Vec<_>>()
    };
    assert_eq!(sorted(output.wait_for_transactions()), sorted(&input), "{keys}");
    letters
}

fn awkward() -> [Record; 4] {
    [
        Record::new("old").timestamp(1),
        Record::tombstone().header("h", "1").timestamp(2),
        Record::tombstone().key("k").timestamp(3),
        Record::new("from the future").key("f").timestamp(i64::MAX / 2),
    ]
}

#[test]
fn a_topic_that_limits_timestamps_and_wants_keys_takes_every_letter() {
    let strict = [("cleanup.policy", "compact"), ("message.timestamp.before.max.ms", "86400000")];
    for guarantee in GUARANTEES {
        let letters = assert_round_trip(&awkward(), &strict, &format!("guarantee = '{guarantee}'"));
        assert!(letters.iter().all(|letter| letter.header_text("spout.payload").is_none()), "{letters:?}");
    }
}

#[test]
fn a_compacted_topic_takes_letters_without_payloads() {
    let letters = assert_round_trip(&awkward(), &[("cleanup.policy", "compact")], "dead_letter.payload = false");
    // A null value would make the cleaner remove the letter.
    assert!(letters.iter().all(|letter| letter.value.as_deref() == Some(&[])), "{letters:?}");
}

#[test]
fn a_topic_that_sets_timestamps_itself_does_not_change_the_records() {
    assert_round_trip(&awkward(), &[("message.timestamp.type", "LogAppendTime")], "");
}

#[test]
fn a_long_error_is_cut_before_the_payload_is_left_out() {
    let input = Kafka::shared().topic(1);
    let dead = input.kafka().topic_with(1, &[("max.message.bytes", "1500")]);
    let quoted = |size| Record::new(format!("!quote {}", "x".repeat(size)));
    input.produce([quoted(800), quoted(5000), Record::new("!invalid").header("large", [b'x'; 5000])]);

    let pipeline = pipeline(&unique("orders"), &input, &dead, "");
    pipeline.run().succeeds();
    let mut letters = list_json(&pipeline);
    letters.sort_by_key(|letter| letter["offset"].as_i64());
    assert_eq!(json!(letters.iter().map(|letter| &letter["payload"]).collect::<Vec<_>>()), json!([true, false, false]));
}
