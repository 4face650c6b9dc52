//! Members that come and go, under each way of rebalancing.

use std::collections::BTreeSet;

use spouthost_tests::{Kafka, Signal, Spout, Topic, holds_for, wait_until};

use crate::support::rebalancing::{Rebalancing, under_each_protocol};
use crate::support::*;

under_each_protocol!(
    members_share_grow_and_die,
    clean_joins_and_leaves_under_load_repeat_nothing,
    revokes_with_work_in_flight_lose_nothing_and_leak_no_room,
    a_late_ack_commits_nothing_for_a_partition_that_has_moved,
    a_member_that_wakes_replaced_lets_go_without_committing,
    a_static_member_restarts_without_a_rebalance,
);

/// Writes numbered records in rounds, one to each partition, to see who reads what.
struct Probe<'a> {
    topic: &'a Topic,
    written: u64,
}

impl Probe<'_> {
    /// Waits until the members read this many partitions each, in any order, and returns whose they are.
    fn wait_for_shares(&mut self, members: &[Spout], shares: &[usize]) -> Vec<BTreeSet<i32>> {
        let mut owned = Vec::new();
        wait_until(&format!("shares of {shares:?}"), || {
            owned = self.round(members);
            let mut sizes: Vec<usize> = owned.iter().map(BTreeSet::len).collect();
            sizes.sort_unstable();
            sizes == shares
        });
        owned
    }

    fn round(&mut self, members: &[Spout]) -> Vec<BTreeSet<i32>> {
        let round = self.written..self.written + self.topic.partitions() as u64;
        self.written = round.end;
        self.topic.fill_with(round.clone());
        let owned = |member: &Spout| -> BTreeSet<i32> {
            let tuples = member.tuples().into_iter();
            tuples.filter(|tuple| round.contains(&tuple.text().parse().unwrap())).map(|tuple| tuple.partition).collect()
        };
        wait_until("a round to be read", || {
            members.iter().flat_map(owned).collect::<BTreeSet<_>>().len() == round.clone().count()
        });
        members.iter().map(owned).collect()
    }
}

fn members_share_grow_and_die(rebalancing: Rebalancing) {
    let topic = Kafka::shared().topic(3);
    let pipeline = rebalancing.reading(&topic);
    let mut probe = Probe { topic: &topic, written: 0 };

    let mut members = vec![pipeline.start(), pipeline.start(), pipeline.start()];
    probe.wait_for_shares(&members, &[1, 1, 1]);
    members.push(pipeline.start());
    probe.wait_for_shares(&members, &[0, 1, 1, 1]);
    topic.grow_to(4);
    probe.wait_for_shares(&members, &[1, 1, 1, 1]);
    assert_each_once(&printed(&members), probe.written);

    let killed = members.split_off(2);
    for member in &killed {
        member.kill();
    }
    probe.wait_for_shares(&members, &[2, 2]);
    pipeline.group().wait_until_caught_up(&topic);
    for member in &members {
        assert!(member.stop().wait_for_log("assigned").contains(topic.name()));
    }
    assert_none_lost(&printed(members.iter().chain(&killed)), probe.written);
}

#[test]
fn a_topic_that_grows_during_a_revoke_neither_lowers_a_commit_nor_stops_later_rebalances() {
    // Two partitions are revoked, so the other member gets one of them whoever gets the new one.
    let topic = Kafka::shared().topic(4);
    topic.fill(10_000);
    // Only the client's own log tells when it has joined again with the revoke unanswered.
    let pipeline = Rebalancing::Cooperative.reading(&topic).property("debug", "cgrp");
    let pipeline = pipeline.property("topic.metadata.refresh.interval.ms", 300).with("commit.drain = '1h'");
    let mut members = vec![pipeline.start_blocked()];
    members[0].wait_for_unread_output();
    members.push(pipeline.start());
    members[0].wait_for_log("revoked topic");
    topic.grow_to(5);
    members[0].wait_for_log("rejoining group in state wait-unassign-call");

    // The group hands the partition on, and would still take the old owner's commit, which would be a fall.
    let moved = members[1].wait_for_tuples(1)[0].partition as usize;
    members[1].wait_until("its partition's end", || pipeline.group().committed(&topic)[moved] == 2500);
    members[0].unblock();
    holds_for(A_WHILE, "the new owner's commit stands", || pipeline.group().committed(&topic)[moved] == 2500);
    pipeline.group().wait_until_caught_up(&topic);

    members.push(pipeline.start());
    members[2].wait_for_log("assigned topic");
    let mut probe = Probe { topic: &topic, written: 10_000 };
    probe.wait_for_shares(&members, &[1, 2, 2]);
    assert_none_lost(&printed(&members), probe.written);
}

fn clean_joins_and_leaves_under_load_repeat_nothing(rebalancing: Rebalancing) {
    let topic = Kafka::shared().topic(4);
    let pipeline = rebalancing.reading(&topic).with("commit.interval = '1h'");
    let mut written = 0;
    let mut feed_until_busy = |member: &Spout| {
        member.wait_until("a member to get work", || {
            topic.fill_with(written..written + 400);
            written += 400;
            !member.stdout().is_empty()
        });
    };

    let [first, second, third] = [(); 3].map(|()| {
        let member = pipeline.start();
        feed_until_busy(&member);
        member
    });
    first.signal(Signal::TERM);
    let fourth = pipeline.start();
    feed_until_busy(&fourth);
    assert!(first.succeeds().wait_for_log("revoked").contains(topic.name()));
    second.stop();
    third.stop();

    let all = [&first, &second, &third, &fourth];
    fourth.wait_until("everything", || printed(all).len() as u64 >= written);
    fourth.stop();
    assert_each_once(&printed(all), written);
    assert_eq!(pipeline.group().committed(&topic), topic.ends());
}

fn revokes_with_work_in_flight_lose_nothing_and_leak_no_room(rebalancing: Rebalancing) {
    let topic = Kafka::shared().topic(2);
    topic.fill(20_000);
    let pipeline = rebalancing.reading(&topic).with("source.max_in_flight.records = 200\ncommit.drain = '1s'");

    // Both its partitions are paused at the bound whenever one is taken away, and again when it comes back.
    let resident = pipeline.start_blocked();
    let visitors = [(); 3].map(|()| {
        resident.read_lines(300);
        // A visitor that came sooner would get a free partition, and take none away.
        resident.wait_until("both partitions", || partitions_held(&resident).len() == 2);
        let visitor = pipeline.start_blocked();
        visitor.read_lines(1);
        visitor.wait_for_tuples(1);
        visitor.signal(Signal::TERM).wait();
        visitor
    });

    resident.unblock();
    pipeline.group().wait_until_caught_up(&topic);
    assert!(resident.log_lines("revoked topic").len() >= visitors.len(), "a visitor took nothing away");
    assert_none_lost(&printed(visitors.iter().chain([resident.stop()])), 20_000);
}

/// The partitions of its one topic that a member has, by its log.
fn partitions_held(member: &Spout) -> BTreeSet<i32> {
    let mut held = BTreeSet::new();
    for line in member.log().lines() {
        let Some((verb, list)) = line.split_once(" topic ") else { continue };
        let partitions = list.split([' ', ',', ';']).filter_map(|word| word.parse::<i32>().ok());
        if verb.ends_with("assigned") {
            held.extend(partitions);
        } else if verb.ends_with("revoked") || verb.ends_with("lost") {
            partitions.for_each(|partition| _ = held.remove(&partition));
        }
    }
    held
}

fn a_late_ack_commits_nothing_for_a_partition_that_has_moved(rebalancing: Rebalancing) {
    let topic = Kafka::shared().topic(2);
    topic.fill(10_000);
    let pipeline = rebalancing.reading(&topic).with(QUICK_COMMITS).with("commit.drain = '300ms'");
    let slow = pipeline.start_blocked();
    slow.read_lines(1);
    slow.wait_for_tuples(1);

    // The new owner goes to the end, so any commit by the old one would be a fall.
    let quick = pipeline.start();
    let moved = quick.wait_for_tuples(1)[0].partition as usize;
    quick.wait_until("its partition's end", || pipeline.group().committed(&topic)[moved] == 5000);
    slow.unblock();
    holds_for(A_WHILE, "the new owner's commit stands", || pipeline.group().committed(&topic)[moved] == 5000);

    pipeline.group().wait_until_caught_up(&topic);
    assert_none_lost(&printed([slow.stop(), quick.stop()]), 10_000);
}

fn a_member_that_wakes_replaced_lets_go_without_committing(rebalancing: Rebalancing) {
    let topic = Kafka::shared().topic(1);
    topic.fill(10);
    let pipeline = rebalancing.reading(&topic).with("commit.interval = '1h'");
    let sleeper = pipeline.start();
    sleeper.wait_for_tuples(10);
    sleeper.signal(Signal::STOP);

    let successor = pipeline.start();
    successor.wait_for_tuples(10);
    topic.fill_with(10..20);
    successor.wait_for_tuples(20);
    assert_each_once(&successor.stop().values(), 20);

    assert!(sleeper.signal(Signal::CONT).wait_for_log("lost").contains(topic.name()));
    sleeper.wait_until("it to join again", || sleeper.log_lines("assigned").len() >= 2);
    assert_eq!(pipeline.group().committed(&topic), [20]);
    topic.fill_with([20]);
    sleeper.wait_until("it to read again", || sleeper.values().contains(&"20".into()));
    sleeper.stop();
    assert_eq!(pipeline.group().committed(&topic), [21]);
}

fn a_static_member_restarts_without_a_rebalance(rebalancing: Rebalancing) {
    let topic = Kafka::shared().topic(2);
    let pipeline = rebalancing.reading(&topic).property("group.instance.id", "${INSTANCE}");
    let start = |instance| Spout::spawn(pipeline.command().env("INSTANCE", instance));
    let mut probe = Probe { topic: &topic, written: 0 };
    let mut members = [start("a"), start("b")];
    let owned = probe.wait_for_shares(&members, &[1, 1]);
    let moves = |member: &Spout| member.log_lines("assigned").len() + member.log_lines("revoked").len();
    let moves_before = moves(&members[0]);

    members[1].stop();
    let old = std::mem::replace(&mut members[1], start("b"));
    assert_eq!(probe.round(&members), owned);
    assert_eq!(moves(&members[0]), moves_before, "the other member was disturbed");
    assert_each_once(&printed(members.iter().chain([&old])), probe.written);
}

#[test]
fn a_partition_that_stays_keeps_its_work_in_flight_and_sees_no_duplicate() {
    let topic = Kafka::shared().topic(2);
    topic.fill(10_000);
    let pipeline = Rebalancing::Cooperative.reading(&topic).with("commit.drain = '300ms'");
    let resident = pipeline.start_blocked();
    resident.read_lines(1);
    resident.wait_for_tuples(1);

    let newcomer = pipeline.start();
    let moved = newcomer.wait_for_tuples(1)[0].partition;
    resident.unblock();
    pipeline.group().wait_until_caught_up(&topic);
    let kept = resident.stop().tuples().into_iter().filter(|tuple| tuple.partition != moved);
    assert!(kept.map(|tuple| tuple.offset).eq(0..5000));
}

#[test]
fn a_killed_static_member_is_succeeded_under_kip_848() {
    let topic = Kafka::shared().topic(1);
    let pipeline = Rebalancing::Kip848.reading(&topic).property("group.instance.id", "only");
    let first = pipeline.start();
    first.wait_for_log("assigned");
    first.kill();

    // The broker refuses the successor until the old session has run out.
    topic.fill(5);
    assert_each_once(&pipeline.bounded().run().succeeds().values(), 5);
}
