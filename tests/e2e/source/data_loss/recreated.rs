//! The topic is deleted, created again, and filled past the old position.

use spouthost_tests::{Kafka, Pipeline, Topic, wait_until};

use super::interrupted::{GUARANTEES, Interrupted, Moment, WARN};
use crate::support::rebalancing::{Rebalancing, under_each_protocol};
use crate::support::*;

/// Only the records themselves can then tell of the new topic in time.
const NO_REFRESH: &str = "source.refresh = '1h'";

fn filled(partitions: i32) -> Topic {
    let topic = Kafka::shared().topic(partitions);
    topic.fill(12);
    topic
}

fn recreate_under(run: &mut Interrupted, partitions: i32) {
    run.interrupt_at(12);
    run.input.recreate(partitions);
    run.input.fill_with(12..60);
    run.go_on();
}

under_each_protocol!(is_read_once_with_any_number_of_partitions);

fn is_read_once_with_any_number_of_partitions(rebalancing: Rebalancing) {
    let changes = [(Moment::Frozen, 2), (Moment::Paused, 4), (Moment::Running, 1)];
    // Each protocol pairs the guarantees with other changes.
    let changes = changes.into_iter().cycle().skip(rebalancing as usize);
    for (guarantee, (moment, partitions)) in GUARANTEES.into_iter().zip(changes) {
        let input = filled(3);
        let pipeline = rebalancing.reading(&input).with(WARN).with(format!("guarantee = '{guarantee}'"));
        let mut run = Interrupted::start(input, pipeline, moment);
        recreate_under(&mut run, partitions);
        run.pipeline.group().wait_until_caught_up(&run.input);
        run.finish(60, 1);
    }
}

#[test]
fn is_noticed_before_its_first_record_is_delivered() {
    for (guarantee, moment) in GUARANTEES.into_iter().zip([Moment::Paused, Moment::Frozen, Moment::Frozen]) {
        let input = filled(2);
        let pipeline = Pipeline::reading(&input).with(NO_REFRESH).with(format!("guarantee = '{guarantee}'"));
        let mut run = Interrupted::start(input, pipeline, moment);
        recreate_under(&mut run, 2);
        run.spout.exits_with(1).logged(format!("data loss: topic {} was deleted and created again", run.input));
        run.assert_copied(12);

        // The run that failed has moved the group, so `start` does not apply again.
        run.pipeline = run.pipeline.with("source.start = 'latest'");
        run.restart();
        run.finish(60, 0);
    }
}

#[test]
fn is_noticed_with_assign_and_with_no_group() {
    let input = filled(3);
    let pipeline = Pipeline::new(input.kafka()).with(format!("source.assign.{input} = [0, 1, 2]")).with(WARN);
    let group = pipeline.name().to_owned();
    let pipeline = pipeline.property("group.id", group).with("source.refresh = '300ms'");
    let mut run = Interrupted::start(input, pipeline, Moment::Frozen);
    recreate_under(&mut run, 2);
    run.pipeline.group().wait_until_caught_up(&run.input);
    run.spout.wait_for_log("does not have every partition in `assign`");
    run.finish(60, 1);

    let mut run = Interrupted::without_group(filled(1), Moment::Frozen);
    recreate_under(&mut run, 1);
    run.finish(60, 1);
}

#[test]
fn two_members_read_it_once_between_them() {
    let input = filled(4);
    let pipeline = Rebalancing::Cooperative.reading(&input).with(WARN).with("guarantee = 'exactly-once'");
    let mut run = Interrupted::start(input, pipeline, Moment::Frozen);
    run.assert_copied(12);
    let other = run.pipeline.start();
    other.wait_for_log("assigned");
    recreate_under(&mut run, 4);
    run.pipeline.group().wait_until_caught_up(&run.input);
    wait_until("a report", || [&run.spout, &other].iter().any(|member| member.log().contains("data loss")));
    other.stop();
    run.spout.stop();
    run.assert_copied(60);
}

#[test]
fn a_commit_that_outlived_its_topic_is_not_used() {
    for refill in [12..60, 12..15] {
        let topic = filled(1);
        let pipeline = Pipeline::reading(&topic).bounded();
        pipeline.run().succeeds();
        let commit = pipeline.group().stored(&topic);
        topic.recreate(1);
        topic.fill_with(refill.clone());
        // A member that has not noticed yet commits like this.
        pipeline.group().store(&topic, &commit);

        assert_eq!(
            pipeline.run().exits_with(1).logged("created again").logged("partition 0 from offset 12").stdout(),
            ""
        );
        assert_eq!(pipeline.run().succeeds().values(), Vec::from_iter(refill.map(|n| n.to_string())));
    }
}

#[test]
fn what_start_leaves_out_when_the_commits_are_gone_is_named() {
    let topic = filled(1);
    let pipeline = Pipeline::reading(&topic).bounded();
    pipeline.run().succeeds().logged(format!("reads topic {topic} partition 0 from the beginning"));
    topic.recreate(1);
    topic.fill(20);
    let spout = pipeline.with("source.start = 'latest'").run();
    spout.succeeds().logged("starts at offset 20 and leaves out offsets 0 to 19").logged("no commits");
}

#[test]
fn a_deleted_topic_keeps_no_other_from_committing() {
    let (kept, deleted) = (Kafka::shared().topic(1), Kafka::shared().topic(1));
    let pipeline =
        Pipeline::new(kept.kafka()).with(format!("source.topics = ['{kept}', '{deleted}']")).with(NO_REFRESH);
    let pipeline = pipeline.with("guarantee = 'at-most-once'\nsource.rate = 20");
    deleted.fill(2000);
    let spout = pipeline.start();
    spout.wait_for_tuples(1);
    deleted.delete();
    spout.wait_for_log("a commit failed");
    kept.produce(["kept"]);
    spout.wait_until("the other topic's record", || spout.values().contains(&"kept".into()));
    assert_none_repeated(&spout.values());
}
