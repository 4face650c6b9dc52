//! `guarantee = "at-most-once"`: the commit comes first.

mod refusals;
mod unready;

use spouthost_tests::{Api, Kafka, Pipeline, Proxy, Record, Topic, holds_for, wait_until};

use crate::support::*;

fn at_most_once(topic: &Topic) -> Pipeline {
    Pipeline::reading(topic).with("guarantee = 'at-most-once'")
}

#[test]
fn loses_nothing_when_nothing_fails() {
    let (input, output) = (Kafka::shared().topic(3), Kafka::shared().topic(3));
    input.fill(20_000);
    let pipeline = at_most_once(&input).writing(&output).bounded();
    pipeline.run().succeeds();
    assert_each_once(&output.values(), 20_000);
    assert_eq!(pipeline.group().committed(&input), input.ends());
}

#[test]
fn nothing_is_emitted_until_its_commit_is_confirmed() {
    let topic = Kafka::shared().topic(1);
    let proxy = Proxy::to_kafka(topic.kafka());
    let pipeline = at_most_once(&topic).property("bootstrap.servers", proxy.servers());
    let spout = pipeline.start();
    spout.wait_for_log("assigned");

    proxy.stall_requests(Api::OffsetCommit);
    topic.fill(10);
    spout.wait_until("a commit to be held", || proxy.has_held(Api::OffsetCommit));
    holds_for(2 * A_WHILE, "nothing is printed", || spout.stdout().is_empty());
    proxy.heal();
    spout.wait_for_tuples(10);
    assert_eq!(pipeline.group().committed(&topic), [10]);
}

#[test]
fn kill_9_repeats_nothing_and_loses_no_more_than_was_in_flight() {
    let topic = Kafka::shared().topic(2);
    topic.fill(10_000);
    let pipeline = at_most_once(&topic).with("source.max_in_flight.records = 1000").quick_rebalances();

    let first = pipeline.start_blocked();
    first.read_lines(1500);
    first.wait_for_tuples(1500);
    first.wait_for_unread_output();
    holds_for(A_WHILE, "a blocked sink holds the commit", || pipeline.group().committed(&topic) != [5000, 5000]);
    first.kill();

    let second = pipeline.bounded().run();
    let values = printed([&first, second.succeeds()]);
    assert_none_repeated(&values);
    assert!(values.len() >= 9000, "only {} arrived", values.len());
}

#[test]
fn a_clean_stop_delivers_all_that_it_committed() {
    let topic = Kafka::shared().topic(2);
    topic.fill(5000);
    let pipeline = at_most_once(&topic).with("source.rate = 1000");

    let spout = pipeline.start();
    spout.wait_for_tuples(100);
    spout.stop();
    assert_only_printed_is_committed(&pipeline.group().committed(&topic), [&spout]);
}

#[test]
fn a_refused_record_makes_none_of_its_neighbours_repeat() {
    let input = Kafka::shared().topic(1);
    let output = input.kafka().topic_with(1, &[("max.message.bytes", "1000")]);
    input.produce([Record::new("a"), Record::new([b'x'; 2000]), Record::new("c")]);

    let pipeline = at_most_once(&input).writing(&output).with("retry.give_up = 'skip'").bounded();
    pipeline.run().succeeds().logged(place(&input, 0, 1));
    assert_eq!(output.values(), ["a", "c"]);
}

#[test]
fn a_batch_that_was_written_and_whose_retry_is_refused_is_not_sent_again() {
    let (input, output) = (Kafka::shared().topic(1), Kafka::shared().topic(1));
    input.fill(200);
    let proxy = Proxy::to_kafka(input.kafka());
    proxy.lose_next_answer_and_stall(Api::Produce);
    let pipeline = at_most_once(&input).writing(&output).property("bootstrap.servers", proxy.servers());
    let spout = pipeline.property("linger.ms", 500).bounded().start();

    wait_until("the write's answer to be lost", || proxy.lost_answers() == 1);
    output.configure(&[("max.message.bytes", "500")]);
    proxy.heal();
    spout.succeeds();
    assert_each_once(&output.values(), 200);
}

#[test]
fn a_refusal_on_another_partition_does_not_repeat_a_batch_that_awaits_its_retry() {
    let input = Kafka::shared().topic(2);
    let output = input.kafka().topic_with(2, &[("max.message.bytes", "1000")]);
    input.produce([Record::new("written").partition(0)]);
    let proxy = Proxy::to_kafka(input.kafka());
    proxy.lose_next_answer(Api::Produce);
    let pipeline = at_most_once(&input)
        .with(format!("sink = [{{ type = 'kafka', topic = '{output}', partition = 'source' }}]"))
        .property("bootstrap.servers", proxy.servers())
        .property("retry.backoff.ms", 3000)
        .property("retry.backoff.max.ms", 3000);
    let spout = pipeline.start();

    wait_until("the write's answer to be lost", || proxy.lost_answers() == 1);
    input.produce([Record::new([b'x'; 2000]).partition(1)]);
    spout.wait_for_log(&place(&input, 1, 0));
    input.produce([Record::new("last").partition(0)]);
    wait_until("the last record", || output.values().contains(&"last".into()));
    assert_eq!(output.values(), ["written", "last"]);
}
