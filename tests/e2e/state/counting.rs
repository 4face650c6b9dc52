//! Counts are exact, and a dedupe loses nothing, whatever happens to records and members.

use serde_json::{Value, json};
use spouthost_tests::{Answer, Api, Endpoint, Kafka, Pipeline, Proxy, Record, Signal, holds_for, plugin, wait_until};

use super::{GUARANTEES, Stateful, of_one_key};
use crate::support::A_WHILE;

#[test]
fn counts_are_exact_through_kills_under_every_guarantee() {
    std::thread::scope(|scope| {
        for guarantee in GUARANTEES {
            scope.spawn(move || {
                let it = Stateful::counting(2, "").with(format!("guarantee = '{guarantee}'\nsource.rate = 2000"));
                let it =
                    it.change(|it| it.property("transaction.timeout.ms", 3000).property("group.instance.id", "one"));
                it.feed(0..12_000);
                for round in 1..=3 {
                    let spout = it.start();
                    spout.wait_until("more output", || it.output.ends()[0] > round * 2500);
                    spout.kill();
                    if round == 2 {
                        it.delete_copy();
                    }
                }
                it.run_through();
                let seen = it.assert_exact();
                assert!(guarantee == "at-most-once" || seen.len() == 12_000, "{guarantee} lost records");
                assert!(guarantee == "at-least-once" || seen.values().all(|&count| count == 1), "{guarantee} repeated");
                assert!(seen.contains_key(&11_999));
            });
        }
    });
}

#[test]
fn state_moves_with_its_partition_and_a_frozen_member_is_fenced() {
    let it = Stateful::counting(4, "").with("guarantee = 'exactly-once'\nsource.rate = 1000");
    let it = it.change(|it| it.property("transaction.timeout.ms", 3000));
    it.feed(0..20_000);
    let first = it.start();
    first.wait_until("output", || it.output.ends()[0] > 500);
    let second = it.start();
    second.wait_for_log("restored the state");
    first.signal(Signal::STOP);
    second.wait_until("all partitions", || second.log_lines("restored the state").len() >= 4);
    first.signal(Signal::CONT);
    it.catch_up();
    first.stop();
    second.stop();
    let seen = it.assert_exact();
    assert!(seen.len() == 20_000 && seen.values().all(|&count| count == 1));
}

#[test]
fn a_dedupe_that_crashes_before_its_delivery_does_not_take_the_replay_for_a_duplicate() {
    let (input, endpoint) = (Kafka::shared().topic(1), Endpoint::closed(|_| Answer::Status(200)));
    let pipeline = Pipeline::reading(&input).with(endpoint.sink("")).property("group.instance.id", "one");
    let pipeline = pipeline
        .transform("builtin:dedupe", "settings.by = 'id'")
        .with("state.folder = 'copy'\ncommit.interval = '50ms'");
    let _changelog = Kafka::shared().missing_topic(format!("{}.state", pipeline.name()));
    input.produce([1, 2, 1, 3, 2].map(|id| json!({ "id": id }).to_string()));
    let spout = pipeline.start();
    spout.wait_for_log("is unavailable");
    holds_for(A_WHILE, "no commit of a record", || pipeline.group().committed(&input)[0] <= 0);
    spout.kill();

    endpoint.open();
    let spout = pipeline.start();
    pipeline.group().wait_until_caught_up(&input);
    spout.stop();
    assert_eq!(crate::support::http::offsets(endpoint.accepted()), [0, 1, 3]);
}

#[test]
fn a_refused_record_leaves_no_write_and_one_that_a_sink_gives_up_does() {
    for guarantee in GUARANTEES {
        let letters = Kafka::shared().topic(1);
        let it = Stateful::counting(1, "").with(format!("guarantee = '{guarantee}'"));
        let it = it.change(|it| it.transform(plugin("scripted"), "").dead_letters(&letters));
        it.input.produce(of_one_key([
            "a",
            "b ^trap",
            "c ^invalid",
            "d !invalid",
            "e !panic",
            "f !retry:3",
            "g !inflate:2000000",
            "h",
        ]));
        it.run_through();
        let mut outputs = it.outputs();
        outputs.dedup();
        assert_eq!(outputs, ["a #1", "f !retry:3 #2", "h #4"], "{guarantee}");
        assert_eq!(letters.wait_for_transactions().read().len(), 5, "{guarantee}");
    }
}

#[test]
fn a_rewind_drops_the_writes_of_the_records_that_run_again() {
    let endpoint = Endpoint::start(|request| {
        Answer::Status(if request.offset() % 7 == 3 && request.attempt == 1 { 500 } else { 200 })
    });
    let it = Stateful::counting(1, "").with(endpoint.sink("")).with("retry.mode = 'rewind'");
    it.feed(0..100);
    assert!(it.run_through().contains("rewinding to"));
    assert_eq!(it.assert_exact().len(), 100);
}

#[test]
fn a_commit_whose_answer_is_lost_counts_once() {
    let proxy = Proxy::to_kafka(&Kafka::shared());
    let it = Stateful::counting(1, "")
        .change(|it| it.property("bootstrap.servers", proxy.servers()).property("transaction.timeout.ms", 2000));
    it.feed(0..50);
    let spout = it.start();
    it.catch_up();
    proxy.lose_next_answer_and_stall(Api::EndTxn);
    it.feed(50..100);
    wait_until("a lost answer", || proxy.lost_answers() == 1);
    holds_for(2 * A_WHILE, "the member runs on", || spout.is_running());
    proxy.heal();
    it.feed(100..150);
    it.catch_up();
    spout.stop();
    it.delete_copy();
    it.feed(150..200);
    it.run_through();
    assert_eq!(it.assert_exact().len(), 200);
}

#[test]
fn keys_expire_by_the_records_timestamps_and_an_expiry_reaches_the_changelog() {
    let it = Stateful::new(1).change(|it| it.transform("builtin:dedupe", "settings.within = '10m'"));
    let start = jiff::Timestamp::now().as_millisecond() - 3_600_000;
    let at =
        |key: &str, minute: i64| Record::new(format!("{key} {minute}")).key(key).timestamp(start + minute * 60_000);
    it.output.configure(&[("message.timestamp.type", "LogAppendTime")]);
    it.input.configure(&[("message.timestamp.after.max.ms", "9000000000")]);
    it.input.produce([at("a", 0), at("old", 0), at("a", 9), Record::tombstone().key("a").timestamp(start)]);
    it.run_through();
    it.delete_copy();
    // A timestamp from a clock that is a week ahead makes nothing expire, and a late record does not turn time back.
    it.input.produce([at("wrong", 10_000), at("a", 5), at("b", 10), at("a", 1), at("a", 19)]);
    it.run_through();
    let outputs =
        Vec::from_iter(it.output.read().iter().map(|record| record.value.as_ref().map(|_| record.text().to_owned())));
    let outputs = Vec::from_iter(outputs.iter().map(|value| value.as_deref().unwrap_or("tombstone")));
    assert_eq!(outputs, ["a 0", "old 0", "tombstone", "wrong 10000", "b 10", "a 1"]);
    let last = it.changelog.read().into_iter().rfind(|record| record.key.as_ref().unwrap().ends_with(b"dedupe\0old"));
    assert_eq!(last.unwrap().value, None);
}

#[test]
fn the_example_counts_by_key_and_minute() {
    let it = Stateful::new(1).change(|it| it.transform(plugin("count"), ""));
    let minute = jiff::Timestamp::now().as_second() / 60 - 5;
    let at = |key: &str, second: i64| Record::new("x").key(key).timestamp((minute * 60 + second) * 1000);
    it.input.produce([at("a", 0), at("b", 1), at("a", 59)]);
    it.run_through();
    it.input.produce([at("a", 60), at("a", 30)]);
    it.run_through();
    let outputs = Vec::from_iter(it.outputs().iter().map(|value| value.parse::<Value>().unwrap()));
    assert_eq!(
        outputs,
        [(0, 1), (0, 1), (0, 2), (1, 1), (0, 3)]
            .map(|(later, count)| json!({ "minute": minute + later, "count": count }))
    );
}
