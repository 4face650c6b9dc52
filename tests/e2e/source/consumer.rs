//! Reading and committing, when nothing fails.

mod commits;

use std::time::Duration;

use spouthost_tests::{Api, Kafka, Pipeline, Proxy, Record, Spout, holds_for, unique, wait_for};

use crate::support::*;

#[test]
fn reads_every_partition_of_every_topic_in_order_and_commits() {
    let (a, b) = (Kafka::shared().topic(3), Kafka::shared().topic(1));
    a.fill(300);
    b.fill_with(300..400);
    let pipeline = Pipeline::new(a.kafka()).with(format!("source.topics = ['{a}', '{b}']"));

    let spout = pipeline.start();
    pipeline.group().wait_for_commits(&a, &[100, 100, 100]);
    pipeline.group().wait_for_commits(&b, &[100]);
    assert_each_once(&spout.stop().values(), 400);
    let mut tuples = spout.tuples();
    tuples.sort_by_key(|tuple| (tuple.topic.clone(), tuple.partition));
    assert!(tuples.chunks(100).all(|partition| partition.iter().map(|tuple| tuple.offset).eq(0..100)));
}

#[test]
fn a_restart_carries_on_from_the_commit_in_each_commit_mode() {
    for mode in ["async", "sync"] {
        let topic = Kafka::shared().topic(2);
        let pipeline = Pipeline::reading(&topic).bounded().with(format!("commit.mode = '{mode}'"));
        topic.fill(10);
        let first = pipeline.run();
        topic.fill_with(10..30);
        let second = pipeline.run();

        assert_each_once(&printed([first.succeeds(), second.succeeds()]), 30);
        assert_eq!(pipeline.group().committed(&topic), [15, 15]);
    }
}

#[test]
fn a_commit_whose_answer_is_lost_is_made_good_in_each_commit_mode() {
    for mode in ["async", "sync"] {
        let topic = Kafka::shared().topic(1);
        let proxy = Proxy::to_kafka(topic.kafka());
        let pipeline = Pipeline::reading(&topic).property("bootstrap.servers", proxy.servers());
        let pipeline = pipeline.with(format!("commit = {{ mode = '{mode}', interval = '0s' }}"));
        let spout = pipeline.start();
        spout.wait_for_log("assigned");

        proxy.lose_next_answer(Api::OffsetCommit);
        topic.fill(5);
        spout.wait_until("a commit", || proxy.lost_answers() == 1);
        topic.fill_with(5..10);
        pipeline.group().wait_for_commits(&topic, &[10]);
        assert_each_once(&spout.stop().values(), 10);
    }
}

#[test]
fn an_async_commit_that_hangs_holds_up_no_record() {
    let topic = Kafka::shared().topic(1);
    let proxy = Proxy::to_kafka(topic.kafka());
    let pipeline = Pipeline::reading(&topic).property("bootstrap.servers", proxy.servers()).with(QUICK_COMMITS);
    let spout = pipeline.start();
    spout.wait_for_log("assigned");

    proxy.stall_requests(Api::OffsetCommit);
    for round in 0..3 {
        topic.fill_with([round]);
        spout.wait_for_tuples(round as usize + 1);
    }
    assert_eq!(pipeline.group().committed(&topic), [0]);
    proxy.heal();
    pipeline.group().wait_for_commits(&topic, &[3]);
}

#[test]
fn reads_every_compression_codec() {
    let topic = Kafka::shared().topic(1);
    // A batch that would not shrink is sent as it is.
    let values = ["none", "gzip", "snappy", "lz4", "zstd"].map(|codec| (codec, codec.repeat(1000)));
    for (codec, value) in &values {
        topic.kafka().producer(&[("compression.type", codec)]).send(&topic, [value.as_str()]);
    }
    let spout = Pipeline::reading(&topic).bounded().run();
    assert_eq!(spout.succeeds().values(), values.map(|(_, value)| value));
}

#[test]
fn auto_commit_gets_a_warning_and_stays_off() {
    let topic = Kafka::shared().topic(1);
    topic.fill(10);
    let nowhere = topic.kafka().missing_topic(unique("missing"));
    let pipeline = Pipeline::reading(&topic).with("[[sink]]\ntype = 'stdout'").writing(&nowhere);
    let pipeline = pipeline.property("enable.auto.commit", true).property("auto.commit.interval.ms", 50);

    let spout = pipeline.start();
    assert!(spout.wait_for_log("enable.auto.commit").contains("WARN"));
    spout.wait_for_log("unavailable");
    // Stdout shows that the client has handed over the records, whose offsets it would then commit.
    spout.wait_for_tuples(10);
    holds_for(A_WHILE, "nothing is committed", || pipeline.group().committed(&topic) == [0]);
}

#[test]
fn aborted_records_are_skipped_and_the_commit_passes_the_last_marker() {
    let topic = Kafka::shared().topic(1);
    topic.kafka().transaction().send(&topic, ["a"]).commit().send(&topic, ["no"]).abort().send(&topic, ["b"]).commit();
    let pipeline = Pipeline::reading(&topic);

    let spout = pipeline.start();
    pipeline.group().wait_for_commits(&topic, &[6]);
    assert_eq!(spout.stop().values(), ["a", "b"]);
}

#[test]
fn a_blocked_sink_holds_the_commit_and_kill_9_loses_nothing() {
    let topic = Kafka::shared().topic(2);
    topic.fill(5000);
    let pipeline = Pipeline::reading(&topic).with(QUICK_COMMITS).quick_rebalances();

    let first = pipeline.start_blocked();
    first.read_lines(1000);
    first.wait_for_tuples(1000);
    first
        .wait_until("a commit of some records", || pipeline.group().committed(&topic).iter().any(|offset| *offset > 0));
    holds_for(A_WHILE, "the commit is short of the end", || pipeline.group().committed(&topic) != [2500, 2500]);
    assert_only_printed_is_committed(&pipeline.group().committed(&topic), [first.kill()]);

    let second = pipeline.bounded().run();
    assert_none_lost(&printed([&first, second.succeeds()]), 5000);
}

#[test]
fn the_bound_on_records_or_bytes_in_flight_stops_the_reading() {
    for bound in ["records = 100", "bytes = '100KiB'"] {
        let topic = Kafka::shared().topic(1);
        topic.produce((0..2000).map(|n| Record::new(n.to_string()).key([b'k'; 1000])));
        let late = topic.kafka().missing_topic(unique("late"));
        let pipeline = Pipeline::reading(&topic).with("[[sink]]\ntype = 'stdout'").writing(&late);
        let pipeline = pipeline.with(format!("source.max_in_flight = {{ {bound} }}")).bounded();

        // Stdout shows how far the reading has gone, while the other sink keeps everything in flight.
        let spout = pipeline.start();
        spout.wait_for_tuples(1);
        holds_for(A_WHILE, "at most the bound is in flight", || spout.tuples().len() <= 100);
        late.create(1);
        assert_each_once(&spout.succeeds().values(), 2000);
        assert_each_once(&late.values(), 2000);
    }
}

#[test]
fn a_sink_that_blocks_past_the_poll_interval_keeps_the_member_in_its_group() {
    let topic = Kafka::shared().topic(1);
    topic.fill(5000);
    let pipeline = Pipeline::reading(&topic).quick_rebalances().property("max.poll.interval.ms", 6000);
    let pipeline = pipeline.with("source.max_in_flight.records = 1000").bounded();

    let spout = pipeline.start_blocked();
    let members = wait_for("the member to join", || Some(pipeline.group().members()).filter(|ids| !ids.is_empty()));
    spout.wait_for_unread_output();
    holds_for(Duration::from_secs(9), "it is in the group", || pipeline.group().members() == members);
    spout.unblock();
    assert_each_once(&spout.succeeds().values(), 5000);
}

#[test]
fn runs_without_a_file_and_joins_a_group_only_when_told() {
    let topic = Kafka::shared().topic(1);
    topic.fill(3);
    let group = topic.kafka().group(unique("group"));
    let arguments = ["run", "-b", topic.kafka().servers(), "-t", topic.name()];

    for _ in 0..2 {
        let spout = Spout::start(arguments);
        spout.wait_for_tuples(3);
        assert_eq!(spout.stop().values(), ["0", "1", "2"]);
    }
    let spout = Spout::start(arguments.into_iter().chain(["-g", group.id()]));
    group.wait_for_commits(&topic, &[3]);
    assert_eq!(spout.stop().values(), ["0", "1", "2"]);
}
