//! Signals: drain, commit and go, under a deadline.

use spouthost_tests::{Kafka, Pipeline, Proxy, Signal, Spout, holds_for};

use crate::support::*;

#[test]
fn sigint_and_sigterm_commit_what_was_delivered() {
    for signal in [Signal::INT, Signal::TERM] {
        let topic = Kafka::shared().topic(2);
        topic.fill(20);
        let pipeline = Pipeline::reading(&topic).with("commit.interval = '1h'");

        let spout = pipeline.start();
        spout.wait_for_tuples(20);
        spout.signal(signal).succeeds();
        assert_eq!(pipeline.group().committed(&topic), [10, 10]);
        assert!(pipeline.group().members().is_empty(), "it did not leave its group");
    }
}

#[test]
fn work_in_flight_is_drained_so_that_a_restart_repeats_nothing() {
    let topic = Kafka::shared().topic(2);
    topic.fill(10_000);
    let pipeline = Pipeline::reading(&topic).with("source.max_in_flight.records = 2000\ncommit.drain = '1h'");

    let first = pipeline.start_blocked();
    first.read_lines(1);
    first.wait_for_tuples(1);
    first.signal(Signal::TERM).wait_for_log("draining");
    holds_for(A_WHILE, "it waits for its sink", || first.is_running());
    first.unblock();
    assert!(first.succeeds().tuples().len() < 10_000, "it went on fetching");

    let second = pipeline.bounded().run();
    assert_each_once(&printed([&first, second.succeeds()]), 10_000);
}

#[test]
fn a_sink_that_never_answers_is_left_at_the_deadline() {
    let topic = Kafka::shared().topic(1);
    topic.fill(5000);
    let pipeline = Pipeline::reading(&topic).with("commit.drain = '1s'");

    let spout = pipeline.start_blocked();
    spout.read_lines(1000);
    spout.wait_for_tuples(1000);
    assert!(spout.signal(Signal::TERM).wait().code().is_some(), "the signal itself ended it");
    spout.logged("uncommitted");
    assert_only_printed_is_committed(&pipeline.group().committed(&topic), [&spout]);
}

/// A container's first process never gets a signal that it does not catch.
#[test]
fn a_signal_is_caught_while_the_pipeline_still_loads() {
    let folder = tempfile::TempDir::new().unwrap();
    let file = folder.path().join("pipeline.toml");
    assert!(std::process::Command::new("mkfifo").arg(&file).status().unwrap().success());
    let spout = Spout::spawn(Spout::command().arg("run").arg(&file));
    // This returns once Spout is reading the file.
    let _writer = std::fs::File::create(&file).unwrap();
    spout.signal(Signal::TERM).succeeds();
}

#[test]
fn a_second_signal_exits_at_once() {
    let topic = Kafka::shared().topic(1);
    topic.fill(5000);
    let pipeline = Pipeline::reading(&topic).with("commit.drain = '1h'");

    let spout = pipeline.start_blocked();
    spout.read_lines(1000);
    spout.wait_for_tuples(1000);
    spout.signal(Signal::INT).wait_for_log("draining");
    holds_for(A_WHILE, "it drains", || spout.is_running());
    assert!(!spout.signal(Signal::INT).wait().success());
    assert_only_printed_is_committed(&pipeline.group().committed(&topic), [&spout]);
}

#[test]
fn with_the_broker_away_it_exits_by_the_deadline_and_says_what_is_uncommitted() {
    for take_away in [Proxy::refuse, Proxy::stall] {
        let topic = Kafka::shared().topic(1);
        topic.fill(10);
        let proxy = Proxy::to_kafka(topic.kafka());
        // The client's own timeouts are longer than the test's patience, so only the deadline can end the run.
        let pipeline = Pipeline::reading(&topic)
            .property("bootstrap.servers", proxy.servers())
            .property("session.timeout.ms", 300_000)
            .property("socket.timeout.ms", 300_000)
            .with("commit = { interval = '1h', drain = '1s' }");

        let spout = pipeline.start();
        spout.wait_for_tuples(10);
        take_away(&proxy);
        spout.signal(Signal::TERM).exits_with(1);
        assert!(spout.log_lines("uncommitted").iter().any(|line| line.contains(topic.name())));
        assert_eq!(pipeline.group().committed(&topic), [0]);
    }
}
