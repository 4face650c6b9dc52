//! Brokers and topics that are not there: an error at the start, and something to wait for afterwards.

mod stalls;

use spouthost_tests::{Api, Kafka, Pipeline, Proxy, holds_for, unique};

use crate::support::*;

#[test]
fn an_unreachable_broker_fails_the_start_and_is_named() {
    let topic = Kafka::shared().topic(1);
    let proxy = Proxy::to_kafka(topic.kafka());
    proxy.refuse();
    let spout = Pipeline::reading(&topic).property("bootstrap.servers", proxy.servers()).run();

    spout.exits_with(1).logged(proxy.servers());
}

#[test]
fn a_silent_broker_fails_the_start_too() {
    let topic = Kafka::shared().topic(1);
    let proxy = Proxy::to_kafka(topic.kafka());
    proxy.stall();
    Pipeline::reading(&topic)
        .property("bootstrap.servers", proxy.servers())
        .run()
        .exits_with(1)
        .logged(proxy.servers());
}

#[test]
fn a_missing_source_topic_fails_the_start_and_is_named() {
    let (present, missing) = (Kafka::shared().topic(1), unique("missing"));
    present.fill(1);
    let spout = Pipeline::new(present.kafka()).with(format!("source.topics = ['{present}', '{missing}']")).run();
    assert_eq!(spout.exits_with(1).logged(missing).stdout(), "");
}

#[test]
fn a_broker_that_goes_away_later_is_logged_and_waited_for() {
    let (input, output) = (Kafka::shared().topic(2), Kafka::shared().topic(2));
    let proxy = Proxy::to_kafka(input.kafka());
    let pipeline = Pipeline::reading(&input).writing(&output).property("bootstrap.servers", proxy.servers());
    let pipeline = pipeline.with("retry.attempts = 1\nsource.refresh = '200ms'");
    let spout = pipeline.start();
    input.fill(100);
    pipeline.group().wait_until_caught_up(&input);

    let warnings = spout.log_lines("WARN").len();
    proxy.refuse();
    input.fill_with(100..200);
    spout.wait_until("a warning", || spout.log_lines("WARN").len() > warnings);
    holds_for(A_WHILE, "it waits", || spout.is_running());
    proxy.heal();

    pipeline.group().wait_until_caught_up(&input);
    spout.stop();
    assert_each_once(&output.values(), 200);
}

#[test]
fn a_write_whose_answer_is_lost_is_not_repeated() {
    let (input, output) = (Kafka::shared().topic(1), Kafka::shared().topic(1));
    input.fill(1000);
    let proxy = Proxy::to_kafka(input.kafka());
    proxy.lose_next_answer(Api::Produce);

    Pipeline::reading(&input)
        .writing(&output)
        .property("bootstrap.servers", proxy.servers())
        .bounded()
        .run()
        .succeeds();
    assert_eq!(proxy.lost_answers(), 1);
    assert_eq!(output.values(), input.values());
}

#[test]
fn a_source_topic_that_goes_away_later_is_logged_while_the_others_go_on() {
    let (kept, doomed) = (Kafka::shared().topic(1), Kafka::shared().topic(1));
    let pipeline = Pipeline::new(kept.kafka()).quick_rebalances();
    let pipeline = pipeline.with(format!("source = {{ topics = ['{kept}', '{doomed}'], refresh = '200ms' }}"));
    let spout = pipeline.start();
    spout.wait_for_log("assigned");

    doomed.delete();
    spout.wait_until("a warning", || spout.log_lines("WARN").iter().any(|line| line.contains(doomed.name())));
    kept.fill(5);
    pipeline.group().wait_for_commits(&kept, &[5]);
    assert_each_once(&spout.stop().values(), 5);
}

#[test]
fn a_missing_sink_topic_is_waited_for_and_costs_no_attempt() {
    let input = Kafka::shared().topic(2);
    input.fill(100);
    let output = input.kafka().missing_topic(unique("late"));
    let pipeline = Pipeline::reading(&input).writing(&output).with(QUICK_COMMITS).bounded();
    let pipeline = pipeline.with("retry = { attempts = 1, timeout = '100ms', give_up = 'skip' }");

    let spout = pipeline.start();
    assert!(spout.wait_for_log("unavailable").contains(output.name()));
    pipeline.group().wait_for_commits(&input, &[0, 0]);
    holds_for(A_WHILE, "nothing is committed", || pipeline.group().committed(&input) == [0, 0]);
    output.create(1);
    spout.succeeds().never_logged("gave up");
    assert_each_once(&output.values(), 100);
}
