//! What a topic holds gets through the client's defaults, and an error names the setting that cures it.

use std::fs::{self, OpenOptions};
use std::os::unix::fs::FileExt;

use spouthost_tests::{Cluster, Kafka, Pipeline, Record, Topic, shared_log_file};

use crate::support::place;

/// One batch of `megabytes` records of a megabyte each.
fn with_one_batch(codec: &str, megabytes: usize) -> Topic {
    let topic = Kafka::shared().topic(1);
    let count = megabytes.to_string();
    let producer = Kafka::shared().producer(&[
        ("compression.type", codec),
        ("message.max.bytes", "1000000000"),
        ("batch.size", "1000000000"),
        ("batch.num.messages", &count),
        ("linger.ms", "60000"),
    ]);
    producer.send(&topic, (0..megabytes).map(|_| Record::new(vec![b'a'; 1_000_000]).partition(0)));
    topic
}

fn dropping(topic: &Topic) -> Pipeline {
    Pipeline::reading(topic).bounded().with("[[sink]]\ntype = 'drop'")
}

#[test]
fn a_batch_of_more_than_100_megabytes_is_read() {
    for codec in ["zstd", "lz4", "gzip"] {
        let topic = with_one_batch(codec, 105);
        let pipeline = dropping(&topic);
        pipeline.run().succeeds().logged("105 tuples");
        assert_eq!(pipeline.group().committed(&topic), [105], "{codec}");
    }
}

#[test]
fn a_limit_on_what_is_received_is_named() {
    let limited = |topic: &Topic| dropping(topic).property("receive.message.max.bytes", 500_000);
    let packed = with_one_batch("zstd", 2);
    limited(&packed).run().exits_with(1).logged(place(&packed, 0, 0)).logged("raise `receive.message.max.bytes`");
    let plain = with_one_batch("none", 1);
    limited(&plain).start().wait_for_log("receive.message.max.bytes");
}

#[test]
fn a_damaged_batch_is_not_delivered() {
    let topic = Kafka::shared().topic(1);
    for value in ["first", "pay 100", "last"] {
        topic.produce([value]);
    }
    let log = shared_log_file(&topic, 0);
    let at = fs::read(&log).unwrap().windows(7).position(|window| window == b"pay 100").unwrap();
    OpenOptions::new().write(true).open(&log).unwrap().write_all_at(b"pay 900", at as u64).unwrap();

    let pipeline = Pipeline::reading(&topic).bounded();
    let spout = pipeline.run();
    spout.exits_with(1).logged(place(&topic, 0, 1)).logged("`check.crcs=false`");
    assert!(spout.values().iter().all(|value| value == "first"), "{:?}", spout.values());
    assert!(pipeline.group().committed(&topic)[0] <= 1);
    assert!(pipeline.property("check.crcs", false).run().succeeds().stdout().contains("pay 900"));
}

#[test]
fn a_value_that_the_broker_refuses_is_named() {
    let (topic, output) = (Kafka::shared().topic(1), Kafka::shared().topic(1));
    let reading = || Pipeline::reading(&topic);
    reading().property("session.timeout.ms", 500).start().wait_for_log("`group.min.session.timeout.ms`");

    let transactional = reading().writing(&output).with("guarantee = 'exactly-once'");
    let spout = transactional.property("transaction.timeout.ms", 3_600_000).run();
    spout.exits_with(1).logged("lower `transaction.timeout.ms`");

    let pipeline = reading();
    let member = pipeline.start();
    member.wait_for_log("assigned");
    pipeline.property("partition.assignment.strategy", "range").start().wait_for_log("`partition.assignment.strategy`");
}

#[test]
fn an_assignor_that_the_broker_lacks_is_named_under_kip_848() {
    let topic = Kafka::shared().topic(1);
    let pipeline = Pipeline::reading(&topic).property("group.protocol", "consumer");
    pipeline.property("group.remote.assignor", "none").run().exits_with(1).logged("set `group.remote.assignor`");
}

#[test]
fn a_lone_broker_that_cannot_make_its_internal_topics_is_named() {
    let factors = ["offsets.topic.replication.factor=3", "transaction.state.log.replication.factor=3"];
    let cluster = Cluster::start_with(1, &factors);
    let topic = cluster.kafka().topic(1);
    // With no topic to read, the group is not asked for its commits.
    let transactional = Pipeline::new(cluster.kafka()).with("source.pattern = 'none'\nguarantee = 'exactly-once'");
    let (in_a_group, in_a_transaction) = (Pipeline::reading(&topic).start(), transactional.writing(&topic).start());
    in_a_group.exits_with(1).logged("`offsets.topic.replication.factor`");
    in_a_transaction.exits_with(1).logged("`transaction.state.log.replication.factor`");
}
