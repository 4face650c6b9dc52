//! What a commit holds beside its offset, and what is made of the commits of others.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use rdkafka::consumer::{BaseConsumer, Consumer as _};
use rdkafka::producer::{BaseProducer, Producer as _};
use rdkafka::{Offset, TopicPartitionList};
use spouthost_tests::{
    AclBroker, Answer, Cluster, Endpoint, Kafka, PATIENCE, Pipeline, Spout, StoredCommit, Topic, holds_for, numbers,
    unique, wait_until,
};

use crate::support::rebalancing::{Rebalancing, under_each_protocol};
use crate::support::*;

/// An endpoint that fails the records which `is_bad` picks by their offsets, until it is mended.
struct Picky {
    endpoint: Endpoint,
    is_mended: Arc<AtomicBool>,
}

impl Picky {
    fn start(is_bad: fn(i64) -> bool) -> Self {
        let is_mended = Arc::new(AtomicBool::new(false));
        let mended = is_mended.clone();
        let endpoint = Endpoint::start(move |request| {
            Answer::Status(if is_bad(request.offset()) && !mended.load(Ordering::Relaxed) { 500 } else { 200 })
        });
        Self { endpoint, is_mended }
    }

    fn behind(&self, pipeline: Pipeline) -> Pipeline {
        pipeline.with(self.endpoint.sink("")).with("retry.attempts = 'forever'\ncommit.drain = '4s'")
    }

    fn accepted(&self) -> Vec<String> {
        self.endpoint.accepted().iter().map(|request| request.tuple().text().to_owned()).collect()
    }

    fn wait_for(&self, count: usize) {
        wait_until("the good records", || self.endpoint.accepted().len() >= count);
    }

    fn mend(&self) {
        self.is_mended.store(true, Ordering::Relaxed);
    }
}

fn is_spouts(commit: &StoredCommit) -> bool {
    commit.metadata.starts_with(b"spout/1;")
}

under_each_protocol!(work_behind_a_stuck_record_survives_a_rebalance, a_partition_whose_commit_is_unknown_waits_alone);

#[test]
fn a_commit_has_the_leader_epoch_and_metadata_under_each_guarantee() {
    let (input, output) = (Kafka::shared().topic(1), Kafka::shared().topic(1));
    input.kafka().transaction().send(&input, ["a", "b"]).commit();
    wait_until("the marker", || input.stable_ends() == [3]);
    for guarantee in ["at-least-once", "at-most-once", "exactly-once"] {
        let pipeline = Pipeline::reading(&input).writing(&output).with(format!("guarantee = '{guarantee}'"));
        pipeline.group().commit(&input, &[0]);
        let _spout = pipeline.start();
        pipeline.group().wait_for_commits(&input, &[3]);
        let commit = pipeline.group().stored(&input);
        assert!(commit.leader_epoch == 0 && is_spouts(&commit), "{commit:?}");
    }
}

#[test]
fn work_behind_a_stuck_record_survives_a_restart_and_not_a_reset() {
    let (topic, picky) = (Kafka::shared().topic(1), Picky::start(|offset| offset == 5 || offset == 77));
    topic.fill(200);
    let pipeline = picky.behind(Pipeline::reading(&topic).bounded());
    let first = pipeline.start();
    picky.wait_for(198);
    first.stop();
    let with_ranges = pipeline.group().stored(&topic);

    picky.mend();
    pipeline.run().succeeds();
    assert_each_once(&picky.accepted(), 200);

    pipeline.group().store(&topic, &with_ranges);
    let (group, servers) = (pipeline.name(), topic.kafka().servers());
    let reset = format!(r#"offsets reset --to {{"{topic}":{{"0":5}}}} --execute -g {group} -b {servers}"#);
    Spout::run(reset.split(' ')).succeeds();
    assert!(is_spouts(&pipeline.group().stored(&topic)));
    pipeline.run().succeeds();
    assert_eq!(numbers(&picky.accepted()[200..]), Vec::from_iter(5..200));

    // Another tool has moved the offset and kept the metadata.
    pipeline.group().store(&topic, &StoredCommit { offset: 4, ..with_ranges });
    pipeline.run().succeeds();
    assert_eq!(numbers(&picky.accepted()[395..]), Vec::from_iter(4..200));
}

fn work_behind_a_stuck_record_survives_a_rebalance(rebalancing: Rebalancing) {
    let (topic, picky) = (Kafka::shared().topic(2), Picky::start(|offset| offset == 0));
    topic.fill(100);
    let pipeline = picky.behind(rebalancing.reading(&topic));
    let first = pipeline.start();
    picky.wait_for(98);
    let second = pipeline.start();
    second.wait_for_log("retrying");

    picky.mend();
    pipeline.group().wait_until_caught_up(&topic);
    drop((first, second));
    assert_each_once(&picky.accepted(), 100);
}

#[test]
fn the_commits_of_other_clients_load() {
    let topic = Kafka::shared().topic(1);
    topic.fill(5);
    let pipeline = Pipeline::reading(&topic).bounded();
    let others: [&[u8]; 6] =
        [b"", b"AQAAAYd3q2Qx", b"\xff\xfe\0\x80", "żółw;;;;;".as_bytes(), b"spout/1;;;;AQI;AAAAAAAA", b"spout/9;new"];
    for (metadata, leader_epoch) in others.into_iter().zip([-1, 0].into_iter().cycle()) {
        pipeline.group().store(&topic, &StoredCommit { offset: 2, leader_epoch, metadata: metadata.into() });
        assert_eq!(pipeline.run().succeeds().values(), ["2", "3", "4"]);
    }
}

#[test]
fn a_broker_that_stores_little_metadata_gets_less_or_none() {
    // That is room for a few ranges, and not for a transaction's mark.
    let cluster = Cluster::start_with(1, &["offset.metadata.max.bytes=56"]);
    let (input, output) = (cluster.kafka().topic(1), cluster.kafka().topic(1));
    input.fill(200);

    let picky = Picky::start(|offset| offset < 100 && offset % 10 == 5);
    let pipeline = picky.behind(Pipeline::reading(&input).bounded());
    let first = pipeline.start();
    picky.wait_for(190);
    first.stop().logged("offset.metadata.max.bytes");
    assert!(is_spouts(&pipeline.group().stored(&input)));
    picky.mend();
    pipeline.run().succeeds();
    assert_none_lost(&picky.accepted(), 200);

    let pipeline = Pipeline::reading(&input).writing(&output).with("guarantee = 'exactly-once'").bounded();
    pipeline.run().succeeds();
    pipeline.group().wait_for_commits(&input, &[200]);
    assert_eq!(pipeline.group().stored(&input), StoredCommit { offset: 200, leader_epoch: 0, metadata: Vec::new() });
    assert_each_once(&output.wait_for_transactions().values(), 200);
}

#[test]
fn a_commit_that_does_not_move_is_renewed() {
    let (topic, group) = (Kafka::shared().topic(1), Kafka::shared().group(unique("group")));
    topic.fill(3);
    let pipeline =
        Pipeline::new(topic.kafka()).with(format!("source.assign.{topic} = [0]")).property("group.id", &group);
    let _spout = pipeline.start();
    group.wait_for_commits(&topic, &[3]);
    group.commit(&topic, &[3]);
    wait_until("Spout to commit again", || is_spouts(&group.stored(&topic)));
}

/// Puts a commit of partition 0 in a transaction. While that is open, Kafka does not tell the partition's commit.
fn commit_in_transaction(topic: &Topic, group: &str, offset: i64) -> BaseProducer {
    let mut config = topic.kafka().client_config();
    let producer: BaseProducer = config
        .clone()
        .set("transactional.id", unique("test"))
        .set("transaction.timeout.ms", "600000")
        .create()
        .unwrap();
    let consumer: BaseConsumer = config.set("group.id", group).create().unwrap();
    let mut offsets = TopicPartitionList::new();
    offsets.add_partition_offset(topic.name(), 0, Offset::Offset(offset)).unwrap();
    producer.init_transactions(PATIENCE).and_then(|()| producer.begin_transaction()).unwrap();
    producer.send_offsets_to_transaction(&offsets, &consumer.group_metadata().unwrap(), PATIENCE).unwrap();
    producer
}

fn a_partition_whose_commit_is_unknown_waits_alone(rebalancing: Rebalancing) {
    let topic = Kafka::shared().topic(3);
    topic.fill(30);
    let pipeline = rebalancing.reading(&topic);
    pipeline.group().commit(&topic, &[0, 0, 0]);
    let transaction = commit_in_transaction(&topic, pipeline.name(), 4);

    let spout = pipeline.start();
    spout.wait_for_log("cannot tell yet where");
    spout.wait_for_log("no open transaction holds the group's commits");
    pipeline.group().wait_for_commits(&topic, &[0, 10, 10]);
    transaction.commit_transaction(PATIENCE).unwrap();
    pipeline.group().wait_until_caught_up(&topic);
    let first_partition = spout.stop().tuples().into_iter().filter(|tuple| tuple.partition == 0);
    assert_eq!(Vec::from_iter(first_partition.map(|tuple| tuple.offset)), Vec::from_iter(4..10));
}

#[test]
fn a_partition_with_no_leader_waits_alone() {
    let mut cluster = Cluster::start_with(3, &["default.replication.factor=1", "min.insync.replicas=1"]);
    let (topic, other) = (cluster.kafka().topic(3), cluster.kafka().topic(1));
    topic.fill(30);
    // The group is not new, so that nothing is looked up before it is joined.
    let pipeline = Pipeline::new(topic.kafka()).with(format!("source.topics = ['{topic}', '{other}']"));
    pipeline.group().commit(&other, &[0]);
    cluster.kill(2);

    let spout = pipeline.start();
    spout.wait_for_log("should start: it has no leader");
    spout.wait_for_tuples(20);
    cluster.restart(2);
    spout.wait_for_tuples(30);
    assert_each_once(&spout.stop().never_logged("data loss").values(), 30);
}

#[test]
fn a_run_with_no_group_needs_only_its_topic_and_waits_while_that_is_denied() {
    let broker = AclBroker::start();
    let (topic, user) = (broker.kafka().topic(1), broker.user());
    topic.fill(3);
    user.allow("Read", "Topic", topic.name());
    let pipeline = Pipeline::new(topic.kafka()).with(format!("source = {{ assign.{topic} = [0], refresh = '300ms' }}"));
    let spout = user.log_in(pipeline).start();
    spout.wait_for_tuples(3);
    holds_for(A_WHILE, "no group is spoken of", || !spout.log().to_lowercase().contains("group"));

    user.revoke("Read", "Topic", topic.name());
    spout.wait_for_log("is not allowed by this user's ACLs");
    user.allow("Read", "Topic", topic.name());
    topic.fill_with([3]);
    spout.wait_for_tuples(4);
    assert_each_once(&spout.stop().values(), 4);
}
