//! Records that fail: rewinds, attempts and giving up.

use spouthost_tests::{Kafka, Pipeline, Record, holds_for};

use crate::support::*;

#[test]
fn a_failure_rewinds_its_partition_and_no_other() {
    let topic = Kafka::shared().topic(2);
    topic.produce(["0", "1 !retry:3", "2"]);
    topic.produce((3..10).map(|n| Record::new(n.to_string()).partition(1)));
    let pipeline = scripted(&topic, "").bounded();

    let spout = pipeline.run();
    assert!(spout.succeeds().wait_for_log("rewinding").contains(&place(&topic, 0, 1)));
    assert_none_lost(&spout.values(), 10);
    let offsets = |partition| spout.tuples().into_iter().filter(move |t| t.partition == partition).map(|t| t.offset);
    assert!(offsets(1).eq(0..7));
    assert_eq!(offsets(0).filter(|offset| *offset < 2).collect::<Vec<_>>(), [0, 1]);
    assert_eq!(pipeline.group().committed(&topic), [3, 7]);
}

#[test]
fn attempts_include_the_first_and_the_plugin_sees_them() {
    let topic = Kafka::shared().topic(1);
    topic.produce(["!retry:3", "!retry:4"]);
    let spout =
        scripted(&topic, "value = 'attempt'").with("retry = { attempts = 3, give_up = 'skip' }").bounded().run();

    let delivered: Vec<_> =
        spout.succeeds().tuples().into_iter().map(|t| (t.offset, t.fields["value"].clone())).collect();
    assert_eq!(delivered, [(0, 3.into())]);
    assert!(spout.wait_for_log("gave up").contains(&place(&topic, 0, 1)));
}

#[test]
fn forever_means_more_than_the_default_ten() {
    let topic = Kafka::shared().topic(1);
    topic.produce(["!retry:15"]);
    let spout = scripted(&topic, "").with("retry = { attempts = 'forever', backoff.max = '10ms' }").bounded().run();
    assert_eq!(spout.succeeds().values(), ["!retry:15"]);
}

#[test]
fn the_commit_stays_at_a_failed_record_while_it_backs_off() {
    let topic = Kafka::shared().topic(1);
    topic.produce(["a", "!retry:2", "c"]);
    let pipeline = scripted(&topic, "").with(QUICK_COMMITS).with("retry.backoff = { first = '1h', max = '1h' }");

    let spout = pipeline.start();
    pipeline.group().wait_for_commits(&topic, &[1]);
    holds_for(A_WHILE, "the commit stays", || pipeline.group().committed(&topic) == [1]);
    spout.stop();
    assert_eq!(pipeline.group().committed(&topic), [1]);
}

#[test]
fn giving_up_stops_the_run_by_default_and_commits_what_is_safe() {
    let topic = Kafka::shared().topic(1);
    topic.produce(["a", "b", "!invalid", "d"]);
    let pipeline = scripted(&topic, "").with("commit.interval = '1h'");

    pipeline.run().exits_with(1).logged(place(&topic, 0, 2)).logged("marked invalid").never_logged("rewinding");
    assert_eq!(pipeline.group().committed(&topic), [2]);
}

#[test]
fn the_commit_stays_at_a_refused_record_although_the_sink_took_the_next() {
    let input = Kafka::shared().topic(1);
    let output = input.kafka().topic_with(7, &[("max.message.bytes", "1000")]);
    // The last key goes to another partition, so its record is not refused with the others' batch.
    input.produce([Record::new("a").key("21"), Record::new([b'x'; 2000]).key("21"), Record::new("c").key("foobar")]);
    let pipeline = Pipeline::reading(&input).writing(&output).with("retry.attempts = 2");

    pipeline.run().exits_with(1).logged(place(&input, 0, 1));
    assert_eq!(pipeline.group().committed(&input), [1]);
    let mut delivered = output.values();
    delivered.dedup();
    assert_eq!(delivered, ["c", "a"]);
}

#[test]
fn a_refused_batch_charges_none_of_its_records() {
    let input = Kafka::shared().topic(1);
    let output = input.kafka().topic_with(1, &[("max.message.bytes", "1000")]);
    input.produce((0..50).map(|n| format!("{n} {}", "x".repeat(300))));

    Pipeline::reading(&input).writing(&output).with("retry.attempts = 1").bounded().run().succeeds();
    assert_none_lost(&output.values(), 50);
}

#[test]
fn retries_run_when_failed_records_fill_the_bound() {
    let topic = Kafka::shared().topic(4);
    topic.produce((0..16).map(|n| Record::new(format!("{n} !retry:3")).partition(n % 4)));
    let spout = scripted(&topic, "").with("source.max_in_flight.records = 2").bounded().run();
    assert_none_lost(&spout.succeeds().values(), 16);
}

#[test]
fn a_record_that_was_given_up_stays_so_when_a_rewind_passes_it() {
    let (input, dead) = (Kafka::shared().topic(1), Kafka::shared().topic(1));
    input.produce(["0 !retry:4", "1 !invalid", "2"]);
    let spout = scripted(&input, "").dead_letters(&dead).bounded().run();
    assert_eq!(spout.succeeds().log_lines("gave up").len(), 1);
    assert_eq!(dead.values(), ["1 !invalid"]);
}

#[test]
fn scattered_failures_do_not_multiply_what_is_sent() {
    let topic = Kafka::shared().topic(1);
    topic.produce((0..3000).map(|n| if n % 100 == 50 { format!("{n} !retry:2") } else { n.to_string() }));
    let values = scripted(&topic, "").bounded().run().succeeds().values();
    assert_none_lost(&values, 3000);
    assert!(values.len() < 9000, "{} tuples for 3000 records", values.len());
}

#[test]
fn a_plugin_that_drops_repeats_does_not_drop_a_retry() {
    let topic = Kafka::shared().topic(1);
    topic.produce(["0", "1 !retry:2", "2"]);
    assert_none_lost(&scripted(&topic, "drop_repeats = true").bounded().run().succeeds().values(), 3);
}

#[test]
fn a_held_record_is_never_given_up_and_other_partitions_go_on() {
    let topic = Kafka::shared().topic(2);
    topic.produce(["a", "!hold", "c"]);
    let pipeline = scripted(&topic, "").with(QUICK_COMMITS).with("retry = { attempts = 1, give_up = 'skip' }");

    let spout = pipeline.start();
    topic.produce([Record::new("d").partition(1)]);
    pipeline.group().wait_for_commits(&topic, &[1, 1]);
    holds_for(A_WHILE, "the partition waits", || pipeline.group().committed(&topic) == [1, 1]);
    spout.stop().never_logged("gave up");
}

#[test]
fn a_failed_record_that_is_compacted_away_no_longer_holds_the_commit() {
    let topic = Kafka::shared().topic_with(1, COMPACTED);
    topic.produce([Record::new("a").key("a"), Record::new("!retry").key("b"), Record::new("c").key("c")]);
    let pipeline = scripted(&topic, "").with("retry.attempts = 'forever'");
    let spout = pipeline.start();
    spout.wait_for_log("rewinding");

    compact_away(&topic, "b", 1);
    pipeline.group().wait_until_caught_up(&topic);
    assert!(spout.stop().values().contains(&"c".into()));
}

#[test]
fn the_commit_reaches_the_end_when_every_record_is_filtered() {
    let topic = Kafka::shared().topic(2);
    topic.fill(1000);
    let pipeline = scripted(&topic, "filter = true");
    let spout = pipeline.start();
    pipeline.group().wait_for_commits(&topic, &[500, 500]);
    assert_eq!(spout.stop().stdout(), "");
}

#[test]
fn too_many_given_up_in_a_row_stop_the_run() {
    let topic = Kafka::shared().topic(1);
    let bad = "!invalid";
    topic.produce([bad, bad, "good", bad, bad, "good", bad, bad, bad, bad]);
    let pipeline = scripted(&topic, "").with("retry = { give_up = 'skip', max_in_a_row = 2 }").bounded();

    pipeline.run().exits_with(1).logged("max_in_a_row").logged(place(&topic, 0, 8));
    assert_eq!(pipeline.group().committed(&topic), [8]);
}
