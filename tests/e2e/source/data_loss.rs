//! The log no longer holds the next offset, or is not the log that was read.

mod interrupted;
mod recreated;
mod truncated;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use spouthost_tests::{Answer, Endpoint, Kafka, Pipeline, Record, Signal, Spout, Topic, numbers};

use self::interrupted::{WARN, steer, steerable};
use crate::support::*;

/// Ten records, of which the group has read three and retention has taken seven.
fn overtaken() -> (Topic, Pipeline) {
    let topic = Kafka::shared().topic(1);
    topic.fill(10);
    let pipeline = Pipeline::reading(&topic).bounded();
    pipeline.group().commit(&topic, &[3]);
    topic.delete_records_before(0, 7);
    (topic, pipeline)
}

/// Requires a report of data loss on partition 0 that has each of these numbers in it.
#[track_caller]
fn assert_reported(spout: &Spout, topic: &Topic, offsets: &[&str]) {
    let line = spout.wait_for_log("data loss");
    let (_, rest) = line.split_once(&format!("topic {topic} partition 0")).expect("the partition's name");
    let words: Vec<&str> = rest.split(|c: char| !c.is_ascii_digit()).collect();
    assert!(offsets.iter().all(|offset| words.contains(offset)), "{line}");
}

#[test]
fn retention_past_the_commit_stops_the_run_and_names_the_range() {
    let (topic, pipeline) = overtaken();
    let spout = pipeline.run();
    assert_reported(spout.exits_with(1), &topic, &["3", "6"]);
    assert_eq!((spout.stdout().as_str(), pipeline.group().committed(&topic)), ("", vec![3]));
}

#[test]
fn auto_offset_reset_never_turns_loss_into_a_skip() {
    for reset in ["earliest", "latest"] {
        let (topic, pipeline) = overtaken();
        let pipeline = pipeline.property("auto.offset.reset", reset);
        pipeline.run().exits_with(1).logged("data loss");
        assert_eq!(pipeline.group().committed(&topic), [3]);
    }
}

#[test]
fn warn_reports_the_range_and_goes_on_from_the_earliest() {
    let (topic, pipeline) = overtaken();
    let pipeline = pipeline.with("source.on_data_loss = 'warn'");
    let spout = pipeline.run();
    assert_reported(spout.succeeds(), &topic, &["3", "6"]);
    assert_eq!(spout.values(), ["7", "8", "9"]);
    assert_eq!(pipeline.group().committed(&topic), [10]);
}

#[test]
fn retention_that_overtakes_a_running_pipeline_stops_it() {
    let topic = Kafka::shared().topic(1);
    topic.fill(3);
    let pipeline = Pipeline::reading(&topic).property("fetch.wait.max.ms", 10);
    let spout = pipeline.start();
    pipeline.group().wait_for_commits(&topic, &[3]);

    spout.signal(Signal::STOP);
    // A fetch that was already waiting may take this one.
    topic.fill_with([3]);
    topic.fill_with(4..10);
    topic.delete_records_before(0, 7);
    assert_reported(spout.signal(Signal::CONT).exits_with(1), &topic, &["6"]);
    assert!(numbers(spout.values()).iter().all(|n| *n < 7));
}

#[test]
fn a_commit_past_the_end_of_a_truncated_log_is_loss() {
    let topic = Kafka::shared().topic(1);
    topic.fill(4);
    let pipeline = Pipeline::reading(&topic);
    pipeline.group().commit(&topic, &[9]);
    assert_reported(pipeline.run().exits_with(1), &topic, &["4", "9"]);

    // The commit has no epoch, so any of the records may be new.
    let pipeline = pipeline.with(WARN).bounded();
    assert_each_once(&pipeline.run().succeeds().values(), 4);
    pipeline.group().commit(&topic, &[9]);
    let pipeline = pipeline.with("guarantee = 'at-most-once'");
    assert_eq!(pipeline.run().succeeds().logged("data loss").stdout(), "");
    assert_eq!(pipeline.group().committed(&topic), [4]);
}

#[test]
fn a_seek_is_not_undone_by_retention_that_overtook_the_old_position() {
    let topic = Kafka::shared().topic(1);
    topic.fill(100);
    let is_open = Arc::new(AtomicBool::new(false));
    let open = is_open.clone();
    let endpoint =
        Endpoint::start(move |_| if open.load(Ordering::Relaxed) { Answer::Status(200) } else { Answer::NotYet });
    let pipeline =
        Pipeline::reading(&topic).with(endpoint.sink("")).with(WARN).with("source.max_in_flight.records = 5");
    let pipeline = pipeline.property("debug", "topic");
    let spout = steerable(&pipeline);
    spout.wait_until("the bound to be reached", || endpoint.requests().len() == 5);

    // The client's error then waits behind the records that it has fetched ahead.
    spout.signal(Signal::STOP);
    topic.fill_with([100]);
    topic.fill_with(101..200);
    topic.delete_records_before(0, 150);
    spout.signal(Signal::CONT).wait_for_log("offset reset");
    steer(&spout, &pipeline, "seek", r#"{"position":"latest"}"#);

    is_open.store(true, Ordering::Relaxed);
    topic.fill_with([200]);
    pipeline.group().wait_for_commits(&topic, &[201]);
    spout.stop().never_logged("data loss");
    assert!(endpoint.requests().iter().all(|request| !(100..200).contains(&request.offset())));
}

#[test]
fn a_gap_from_compaction_is_not_loss() {
    let topic = Kafka::shared().topic_with(1, COMPACTED);
    topic.produce([Record::new("read").key("a"), Record::new("old").key("b"), Record::new("kept").key("c")]);
    let pipeline = Pipeline::reading(&topic).bounded();
    pipeline.group().commit(&topic, &[1]);
    compact_away(&topic, "b", 1);

    assert_eq!(pipeline.run().succeeds().never_logged("data loss").values()[..2], ["kept", "new"]);
    assert_eq!(pipeline.group().committed(&topic), topic.ends());
}
