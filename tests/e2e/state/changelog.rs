//! The changelog: how it is made, what it holds, and what several topics and new partitions do to it.

use sha2::{Digest, Sha256};
use spouthost_tests::{Kafka, Record, holds_for, unique};

use super::{Stateful, numbered, of_one_key};
use crate::support::{A_WHILE, COMPACTED, Watched};

/// The key of a stage's `key`, as format 1 has it.
fn changelog_key(it: &Stateful, key: &str) -> Vec<u8> {
    [&[1], &Sha256::digest(it.name())[..8], format!("{}\0tally\0{key}", it.input).as_bytes()].concat()
}

/// A value that never expires, as format 1 has it.
fn changelog_value(value: &str) -> Vec<u8> {
    [&[1][..], &i64::MAX.to_be_bytes(), value.as_bytes()].concat()
}

#[test]
fn format_1_is_read_and_written_and_a_later_one_is_not_passed_over() {
    let it = Stateful::counting(1, "");
    it.changelog.create_with(1, &[("cleanup.policy", "compact")]);
    it.changelog.produce([Record::new(changelog_value("41")).key(changelog_key(&it, "k"))]);
    it.input.produce(of_one_key(["a"]));
    it.run_through();
    assert_eq!(it.outputs(), ["a #42"]);
    let last = it
        .changelog
        .wait_for_transactions()
        .read()
        .into_iter()
        .rfind(|record| record.key == Some(changelog_key(&it, "k")));
    assert_eq!(last.unwrap().value, Some(changelog_value("42")));

    it.changelog.produce([Record::new("x").key([2])]);
    it.input.produce(of_one_key(["b"]));
    let spout = it.start();
    spout.wait_for_log("is not a changelog record that this version knows");
    holds_for(A_WHILE, "no output", || it.outputs().len() == 1);
}

#[test]
fn one_that_retention_would_delete_from_is_refused() {
    let it = Stateful::counting(1, "");
    it.changelog.create_with(1, &[("cleanup.policy", "compact,delete")]);
    it.run().exits_with(2).logged("retention would delete state");
}

#[test]
fn state_survives_compaction_and_a_deleted_key_stays_deleted() {
    let it = Stateful::counting(1, "");
    it.changelog.create_with(1, COMPACTED);
    let spout = it.start();
    it.input.produce(of_one_key(["first"]));
    it.catch_up();
    it.input.produce(of_one_key(["second ^delete"]));
    let mut fed = 0;
    spout.wait_until("compaction", || {
        it.feed(fed..fed + 10);
        fed += 10;
        it.catch_up();
        it.changelog.read().iter().all(|record| record.key != Some(changelog_key(&it, "k")) || record.value.is_none())
    });
    spout.stop();
    it.delete_copy();
    it.input.produce([numbered(fed), Record::new("third").key("k")]);
    it.run_through();
    assert!(it.outputs().ends_with(&[format!("{fed} #{}", fed / 10 + 1), "third #1".into()]));
}

#[test]
fn each_topic_and_partition_has_state_of_its_own_and_the_changelog_grows_with_them() {
    let prefix = unique("events");
    let one = Kafka::shared().topic_named(format!("{prefix}-one"), 1);
    let it = Stateful::counting(1, "");
    let text = std::fs::read_to_string(it.path()).unwrap();
    std::fs::write(
        it.path(),
        text.replace(&format!("topics = [\"{}\"]", it.input), &format!("pattern = '{prefix}-.*'")),
    )
    .unwrap();
    let record = |value: &str, partition| Record::new(value).key("k").partition(partition);
    one.produce([record("one-0", 0)]);
    let spout = it.start();
    it.group().wait_until_caught_up(&one);
    assert_eq!(it.changelog.partitions(), 1);

    let two = Kafka::shared().topic_named(format!("{prefix}-two"), 2);
    one.grow_to(3);
    let feed = || {
        one.produce([record("one-0", 0), record("one-2", 2)]);
        two.produce([record("two-0", 0), record("two-1", 1)]);
        it.group().wait_until_caught_up(&one);
        it.group().wait_until_caught_up(&two);
    };
    feed();
    spout.stop();
    it.delete_copy();
    let spout = it.start();
    feed();
    spout.stop();
    let mut outputs = it.outputs();
    outputs.sort();
    assert_eq!(
        outputs.join(", "),
        "one-0 #1, one-0 #2, one-0 #3, one-2 #1, one-2 #2, two-0 #1, two-0 #2, two-1 #1, two-1 #2"
    );
    assert_eq!(it.changelog.partitions(), 3);
}

/// An open transaction holds the last stable offset below writes that are committed, and then ends the log with a marker.
#[test]
fn a_restore_waits_for_the_high_watermark_while_other_partitions_run_and_members_join() {
    let it = Stateful::counting(2, "");
    it.feed(0..10);
    let spout = it.start();
    it.catch_up();
    let dead_member = Kafka::shared().transaction();
    dead_member.send(&it.changelog, [Record::new(changelog_value("99")).key(changelog_key(&it, "0"))]);
    it.feed(10..20);
    it.catch_up();
    spout.stop();
    it.delete_copy();

    it.feed(20..30);
    let first = Watched::start(&it);
    it.group().wait_for_commits(&it.input, &[10, 15]);
    first.wait_for_status(&["restoring", "offsets left"]);
    let second = it.start();
    second.wait_for_log("assigned");
    assert_eq!(it.group().members().len(), 2);
    assert_eq!(it.group().committed(&it.input), [10, 15]);
    dead_member.abort();
    it.catch_up();
    first.spout.stop();
    second.stop();
    assert_eq!(it.assert_exact().len(), 30);
}

#[test]
fn one_that_refuses_writes_holds_the_commits_and_loses_nothing() {
    let it = Stateful::counting(1, "pad = 2000");
    it.changelog.create_with(1, &[("cleanup.policy", "compact"), ("max.message.bytes", "1000")]);
    it.feed(0..20);
    let spout = it.start();
    spout.wait_for_log("cannot write the changelog");
    assert!(it.group().committed(&it.input)[0] <= 0);
    it.changelog.configure(&[("cleanup.policy", "compact")]);
    it.catch_up();
    spout.stop();
    it.delete_copy();
    it.feed(20..30);
    it.run_through();
    assert_eq!(it.assert_exact().len(), 30);
}
