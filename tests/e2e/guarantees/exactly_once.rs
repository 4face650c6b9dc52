//! `guarantee = "exactly-once"`, as a `read_committed` reader sees it.

use std::collections::HashMap;
use std::ops::Range;

use spouthost_tests::{
    Api, Cluster, Kafka, Pipeline, Proxy, Record, Signal, Spout, Topic, holds_for, numbers, plugin, wait_until,
};

use crate::support::rebalancing::{Rebalancing, under_each_protocol};
use crate::support::*;

const PARTITIONS: u64 = 4;

/// Numbered records that go to two streams, but for every 97th, which is a dead letter.
struct Job {
    input: Topic,
    outputs: [Topic; 2],
    dead: Topic,
    written: u64,
}

impl Job {
    fn on(kafka: &Kafka) -> Job {
        let input = kafka.topic(PARTITIONS as i32);
        let outputs = ["a", "b"].map(|stream| kafka.topic_named(format!("{input}.{stream}"), 2));
        Job { input, outputs, dead: kafka.topic(1), written: 0 }
    }

    fn pipeline(&self, rebalancing: Rebalancing) -> Pipeline {
        rebalancing
            .reading(&self.input)
            .transform(plugin("scripted"), "settings.streams = 'a,b'")
            .dead_letters(&self.dead)
            .with("guarantee = 'exactly-once'\nretry.backoff.first = '5ms'")
            .with("[[sink]]\ntype = 'kafka'\ntopic = '{topic}.{stream}'")
    }

    fn write(&mut self, count: u64) {
        let record = |n: u64| {
            let marker = if is_dead(n) {
                " !invalid"
            } else if n % 1009 == 500 {
                " !retry:2"
            } else {
                ""
            };
            Record::new(format!("{n}{marker}")).key(format!("k{}", n % 20)).partition((n % PARTITIONS) as i32)
        };
        self.input.produce((self.written..self.written + count).map(record));
        self.written += count;
    }

    /// Keeps records coming until `condition` holds.
    fn write_until(&mut self, what: &str, mut condition: impl FnMut() -> bool) {
        wait_until(what, || {
            self.write(200);
            condition()
        });
    }

    /// Leaves a transaction open that holds outputs, by keeping its commit from the broker.
    fn strand_a_transaction(&mut self, pipeline: &Pipeline, proxy: &Proxy) {
        self.write(500);
        pipeline.group().wait_until_caught_up(&self.input);
        self.outputs[0].wait_for_transactions();
        proxy.stall_requests(Api::EndTxn);
        self.write(500);
        wait_until("an open transaction", || self.outputs[0].stable_ends() != self.outputs[0].ends());
    }

    #[track_caller]
    fn assert_exactly_once(&self, pipeline: &Pipeline) {
        pipeline.group().wait_until_caught_up(&self.input);
        let (dead, alive): (Vec<u64>, Vec<u64>) = (0..self.written).partition(|n| is_dead(*n));
        assert_eq!(numbers(texts(&settled(&self.dead))), dead, "dead letters");
        for output in &self.outputs {
            let records = settled(output);
            let seen = numbers(texts(&records));
            let first_difference = seen.iter().zip(&alive).find(|(seen, expected)| seen != expected);
            assert_eq!((first_difference, seen.len()), (None, alive.len()), "in {output}");
            let mut latest = HashMap::new();
            for record in &records {
                let number = numbers([record.text()])[0];
                assert!(latest.insert(record.key_text(), number) < Some(number), "{record:?} is out of order");
            }
        }
    }
}

fn is_dead(number: u64) -> bool {
    number % 97 == 13
}

/// All that is committed, once no transaction is open.
fn settled(topic: &Topic) -> Vec<Record> {
    topic.wait_for_transactions().read()
}

fn behind(proxy: &Proxy, pipeline: Pipeline) -> Pipeline {
    pipeline.property("bootstrap.servers", proxy.servers())
}

fn copying(input: &Topic, output: &Topic) -> Pipeline {
    scripted(input, "").writing(output).with("guarantee = 'exactly-once'")
}

fn padded(numbers: Range<u64>) -> impl Iterator<Item = String> {
    numbers.map(|n| format!("{n} {}", "x".repeat(300)))
}

under_each_protocol!(holds_while_members_join_and_leave, holds_when_a_frozen_member_wakes_replaced);

#[test]
fn every_stream_and_dead_letter_is_seen_once_and_in_order() {
    let mut job = Job::on(&Kafka::shared());
    job.write(20_000);
    let pipeline = job.pipeline(Rebalancing::Cooperative).bounded();
    pipeline.run().succeeds();
    job.assert_exactly_once(&pipeline);
}

#[test]
fn outputs_dead_letters_and_offsets_appear_together_and_kill_9_repeats_none() {
    let mut job = Job::on(&Kafka::shared());
    let proxy = Proxy::to_kafka(job.input.kafka());
    let pipeline = behind(&proxy, job.pipeline(Rebalancing::Cooperative));
    let first = pipeline.start();
    job.strand_a_transaction(&pipeline, &proxy);

    assert_eq!(pipeline.group().committed(&job.input), [125; 4]);
    for topic in job.outputs.iter().chain([&job.dead]) {
        assert!(numbers(topic.values()).iter().all(|n| *n < 500), "{topic} shows more than is committed");
    }

    // Nobody ends the dead member's transaction, so this also shows that its timeout is short.
    first.kill();
    let pipeline = pipeline.property("bootstrap.servers", job.input.kafka().servers());
    let _second = pipeline.start();
    job.assert_exactly_once(&pipeline);
}

#[test]
fn holds_across_kill_9_at_any_moment() {
    let mut job = Job::on(&Kafka::shared());
    let pipeline = job.pipeline(Rebalancing::Cooperative).property("group.instance.id", "only");
    let pipeline = pipeline.property("transaction.timeout.ms", 4000).with("source.rate = 5000");
    job.write(15_000);
    for _ in 0..3 {
        let progress = || pipeline.group().committed(&job.input).iter().map(|offset| offset.max(&0)).sum::<i64>();
        let before = progress();
        let spout = pipeline.start();
        spout.wait_until("progress", || progress() > before || before == 15_000);
        spout.kill();
    }
    let _last = pipeline.start();
    job.assert_exactly_once(&pipeline);
}

fn holds_while_members_join_and_leave(rebalancing: Rebalancing) {
    let mut job = Job::on(&Kafka::shared());
    let pipeline = job.pipeline(rebalancing);
    let [first, second, third]: [Spout; 3] = [(); 3].map(|()| {
        let member = pipeline.start();
        job.write_until("a member to join", || member.log_lines("assigned").iter().any(|l| l.contains("partition")));
        member
    });
    for leaver in [first, second] {
        leaver.signal(Signal::TERM);
        job.write_until("a member to leave", || !leaver.is_running());
        leaver.succeeds();
    }
    job.write(200);
    job.assert_exactly_once(&pipeline);
    third.stop();
}

fn holds_when_a_frozen_member_wakes_replaced(rebalancing: Rebalancing) {
    let mut job = Job::on(&Kafka::shared());
    let proxy = Proxy::to_kafka(job.input.kafka());
    // Its transaction outlasts its session, so only the group can tell it that it was replaced.
    let pipeline = job.pipeline(rebalancing).property("transaction.timeout.ms", 300_000);
    let pipeline = behind(&proxy, pipeline);
    let sleeper = pipeline.start();
    job.write(500);
    pipeline.group().wait_until_caught_up(&job.input);

    job.outputs[0].wait_for_transactions();
    proxy.stall_requests(Api::TxnOffsetCommit);
    job.write(500);
    wait_until("an open transaction", || job.outputs[0].stable_ends() != job.outputs[0].ends());
    sleeper.signal(Signal::STOP);
    let pipeline = pipeline.property("bootstrap.servers", job.input.kafka().servers());
    let successor = pipeline.start();
    pipeline.group().wait_until_caught_up(&job.input);

    proxy.heal();
    sleeper.signal(Signal::CONT).wait_for_log("lost");
    successor.stop();
    job.write(500);
    job.assert_exactly_once(&pipeline);
    sleeper.stop();
}

#[test]
fn a_transaction_that_timed_out_is_done_again() {
    let mut job = Job::on(&Kafka::shared());
    let proxy = Proxy::to_kafka(job.input.kafka());
    let pipeline = behind(&proxy, job.pipeline(Rebalancing::Cooperative)).property("transaction.timeout.ms", 3000);
    let spout = pipeline.start();
    job.strand_a_transaction(&pipeline, &proxy);

    wait_until("the broker to abort it", || job.outputs[0].stable_ends() == job.outputs[0].ends());
    proxy.heal();
    job.assert_exactly_once(&pipeline);
    spout.stop();
}

#[test]
fn holds_when_the_outcome_of_a_request_is_unknown() {
    let mut job = Job::on(&Kafka::shared());
    let proxy = Proxy::to_kafka(job.input.kafka());
    let pipeline = behind(&proxy, job.pipeline(Rebalancing::Cooperative));
    let spout = pipeline.start();
    for (lost, request) in [Api::EndTxn, Api::TxnOffsetCommit, Api::Produce].into_iter().enumerate() {
        proxy.lose_next_answer(request);
        job.write_until("an answer to be lost", || proxy.lost_answers() > lost);
    }
    job.assert_exactly_once(&pipeline);
    spout.stop();
}

#[test]
fn holds_when_another_member_commits_a_partition_of_a_transaction_in_doubt() {
    let mut job = Job::on(&Kafka::shared());
    let proxy = Proxy::to_kafka(job.input.kafka());
    let pipeline = job.pipeline(Rebalancing::Cooperative).with("commit.drain = '2s'\ncommit.interval = '1s'");
    let pipeline =
        behind(&proxy, pipeline).property("transaction.timeout.ms", 5000).property("session.timeout.ms", 45_000);
    let doubter = pipeline.start();
    job.write(100);
    pipeline.group().wait_until_caught_up(&job.input);

    // The next transaction commits, and its producer hears nothing more until it has been replaced.
    proxy.stall_requests(Api::InitProducerId);
    proxy.lose_next_answer_and_stall(Api::EndTxn);
    job.write(400);
    wait_until("the producer to be replaced", || proxy.has_held(Api::InitProducerId));

    let before = pipeline.group().committed(&job.input);
    let pipeline = pipeline.property("bootstrap.servers", job.input.kafka().servers());
    let other = pipeline.start();
    job.write(100);
    wait_until("the other member to commit", || pipeline.group().committed(&job.input) != before);
    proxy.heal();
    job.assert_exactly_once(&pipeline);
    drop((doubter, other));
}

#[test]
fn holds_when_a_coordinator_that_is_still_loading_gives_no_commits() {
    let mut job = Job::on(&Kafka::shared());
    let proxy = Proxy::to_kafka(job.input.kafka());
    let pipeline = behind(&proxy, job.pipeline(Rebalancing::Cooperative));
    let spout = pipeline.start();
    job.write(500);
    pipeline.group().wait_until_caught_up(&job.input);

    // The member asks where its partitions start, after it has lost them.
    proxy.refuse();
    spout.wait_for_log("what is uncommitted will be read again");
    proxy.hide_commits(pipeline.name());
    spout.wait_for_log("should start: the group's coordinator lacks commits that it had");
    proxy.heal();
    job.write(500);
    job.assert_exactly_once(&pipeline);

    // The member asks whether its transaction was committed.
    proxy.hide_commits(pipeline.name());
    proxy.lose_next_answer_and_stall(Api::EndTxn);
    job.write(500);
    spout.wait_for_log("was committed: the group's coordinator lacks commits that it had");
    proxy.heal();
    job.assert_exactly_once(&pipeline);
    spout.stop();
}

#[test]
fn holds_across_a_broker_restart() {
    let mut cluster = Cluster::start_with_separate_controller();
    let mut job = Job::on(cluster.kafka());
    job.write(20_000);
    let pipeline = job.pipeline(Rebalancing::Cooperative).with("source.rate = 4000");
    let spout = pipeline.start();
    spout.wait_until("progress", || pipeline.group().committed(&job.input).iter().sum::<i64>() > 1000);

    cluster.restart(0);
    job.write(500);
    job.assert_exactly_once(&pipeline);
    spout.stop();
}

#[test]
fn a_partitions_output_stops_at_its_first_undecided_record() {
    let (input, output) = (Kafka::shared().topic(2), Kafka::shared().topic(1));
    input.produce(["0", "1 !hold", "2"]);
    input.produce([Record::new("3").partition(1)]);
    let pipeline = copying(&input, &output);

    let spout = pipeline.start();
    pipeline.group().wait_for_commits(&input, &[1, 1]);
    output.wait_for_records(2);
    holds_for(A_WHILE, "only decided records are seen", || numbers(output.values()) == [0, 3]);
    spout.stop();
    assert_eq!(numbers(texts(&settled(&output))), [0, 3]);
}

#[test]
fn a_record_that_the_broker_refuses_is_given_up_once() {
    let (input, dead) = (Kafka::shared().topic(1), Kafka::shared().topic(1));
    let output = input.kafka().topic_with(1, &[("max.message.bytes", "2000")]);
    input.produce(padded(0..10).chain(["!inflate:5000".into()]).chain(padded(10..20)));

    copying(&input, &output).dead_letters(&dead).bounded().run().succeeds();
    assert_eq!(texts(&settled(&output)), padded(0..20).collect::<Vec<_>>());
    assert_eq!(texts(&settled(&dead)), ["!inflate:5000"]);
}

#[test]
fn a_run_that_stops_at_a_record_commits_exactly_those_before_it() {
    let (input, output) = (Kafka::shared().topic(1), Kafka::shared().topic(1));
    input.produce(["a", "b", "!invalid", "d"]);
    let pipeline = copying(&input, &output);

    pipeline.run().exits_with(1).logged(place(&input, 0, 2));
    assert_eq!(texts(&settled(&output)), ["a", "b"]);
    pipeline.group().wait_for_commits(&input, &[2]);
}

#[test]
fn offsets_are_committed_when_there_is_no_output() {
    let (input, output) = (Kafka::shared().topic(1), Kafka::shared().topic(1));
    input.kafka().transaction().send(&input, ["!filter", "!filter"]).commit();
    let pipeline = copying(&input, &output);
    let _spout = pipeline.start();
    pipeline.group().wait_for_commits(&input, &[3]);
    assert_eq!(output.read(), []);
}

#[test]
fn what_cannot_take_part_is_refused_with_the_reason() {
    let (input, output) = (Kafka::shared().topic(1), Kafka::shared().topic(1));
    let elsewhere = format!("kafka.'bootstrap.servers' = '{}'", input.kafka().servers());
    let assigned = Pipeline::new(input.kafka()).with(format!("source.assign.{input} = [0]")).writing(&output);
    for (pipeline, reason) in [
        (copying(&input, &output).with("[[sink]]\ntype = 'stdout'"), "stdout"),
        (copying(&input, &output).with(format!("[[sink]]\ntype = 'kafka'\ntopic = 'x'\n{elsewhere}")), "cluster"),
        (copying(&input, &output).property("isolation.level", "read_uncommitted"), "read_uncommitted"),
        (assigned.with("guarantee = 'exactly-once'"), "assign"),
    ] {
        pipeline.run().exits_with(2).logged("exactly-once").logged(reason);
    }
}
