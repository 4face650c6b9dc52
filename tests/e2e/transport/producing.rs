//! Refusals, splits and lost answers, judged by the topic and by the requests on the wire.

use spouthost_tests::{Api, Kafka, Proxy, Record, numbers};

use super::copying;
use crate::support::texts;

fn number(record: &Record) -> u64 {
    numbers([record.text()])[0]
}

#[test]
fn the_records_that_a_broker_names_are_refused_and_the_rest_go_again_in_order_with_no_halving() {
    for guarantee in ["at-least-once", "at-most-once"] {
        let [input, letters] = [(); 2].map(|()| Kafka::shared().topic(1));
        let output = Kafka::shared().topic_with(1, &[("cleanup.policy", "compact")]);
        let is_keyless = |n: &u64| n % 10 == 3;
        input.produce((0..1000).map(|n| {
            if is_keyless(&n) { Record::new(n.to_string()) } else { Record::new(n.to_string()).key(n.to_string()) }
        }));
        let proxy = Proxy::to_kafka(&Kafka::shared());
        proxy.watch_for(&format!("{output}\x02\0\0\0\0"));
        let pipeline =
            copying(&input, &output).bounded().dead_letters(&letters).with(format!("guarantee = '{guarantee}'"));
        pipeline.property("bootstrap.servers", proxy.servers()).property("linger.ms", 200).run().succeeds();

        assert!(output.read().iter().map(number).eq((0..1000).filter(|n| !is_keyless(n))), "{guarantee}");
        assert!(numbers(letters.values()).into_iter().eq((0..1000).filter(is_keyless)), "{guarantee}");
        // To find a hundred records by halving would take several hundred requests.
        assert!((2..50).contains(&proxy.watched_requests()), "{guarantee}: {}", proxy.watched_requests());
    }
}

#[test]
fn a_batch_that_is_too_large_is_split_in_order_and_only_a_record_that_is_too_large_is_refused() {
    for codec in ["none", "zstd"] {
        let [input, letters] = [(); 2].map(|()| Kafka::shared().topic(1));
        let output = Kafka::shared().topic_with(1, &[("max.message.bytes", "5000")]);
        let noise = |length| String::from_iter(std::iter::repeat_with(fastrand::alphanumeric).take(length));
        input.produce((0..2000).map(|n| format!("{n} {}", noise(if n == 777 { 20_000 } else { 100 }))));
        let pipeline = copying(&input, &output).bounded().dead_letters(&letters).with("guarantee = 'at-most-once'");
        pipeline.property("compression.type", codec).run().succeeds();
        assert!(output.read().iter().map(number).eq((0..2000).filter(|&n| n != 777)), "{codec}");
        assert_eq!(numbers(letters.values()), [777]);
    }
}

#[test]
fn batches_whose_answers_are_lost_are_written_once_and_in_order() {
    let [input, output] = [(); 2].map(|()| Kafka::shared().topic(1));
    let proxy = Proxy::to_kafka(&Kafka::shared());
    let pipeline = copying(&input, &output).property("bootstrap.servers", proxy.servers()).property("batch.size", 500);
    let spout = pipeline.with("guarantee = 'at-most-once'").start();
    for round in 0..6 {
        // After the first round, several batches are in flight behind the one whose answer is lost.
        proxy.lose_next_answer(Api::Produce);
        input.fill_with(1000 * round..1000 * (round + 1));
        output.wait_for_records(1000 * (round as usize + 1));
    }
    spout.stop();
    assert_eq!(proxy.lost_answers(), 6);
    assert_eq!(texts(&output.read()), Vec::from_iter((0..6000).map(|n| n.to_string())));
}
