//! A member that is leaving is in its group until its drain ends, so rebalances still reach it.

use spouthost_tests::{Kafka, Signal};

use crate::support::rebalancing::Rebalancing;
use crate::support::*;

// An eager rebalance begins by revoking everything, so it cannot assign anything during a drain.

#[test]
fn an_assignment_and_its_revoke_do_not_fail_a_cooperative_member() {
    an_assignment_and_its_revoke_do_not_fail(Rebalancing::Cooperative);
}

#[test]
fn an_assignment_and_its_revoke_do_not_fail_a_member_under_kip_848() {
    an_assignment_and_its_revoke_do_not_fail(Rebalancing::Kip848);
}

fn an_assignment_and_its_revoke_do_not_fail(rebalancing: Rebalancing) {
    let topic = Kafka::shared().topic(1);
    topic.fill(5000);
    // Only the client's own log tells when a rebalance has reached a member that does not act on it.
    let pipeline = rebalancing.reading(&topic).property("debug", "cgrp");
    let pipeline = pipeline.property("topic.metadata.refresh.interval.ms", 300).with("commit.drain = '1h'");
    let leaver = pipeline.start_blocked();
    leaver.wait_for_unread_output();
    leaver.signal(Signal::TERM).wait_for_log("draining");

    topic.grow_to(4);
    leaver.wait_for_log("delegating incremental assign of 3 partition(s)");
    topic.fill_with(5000..5100);
    // It reads one partition, so at least one of the two that it gives up came while it was leaving.
    let successor = pipeline.start();
    leaver.wait_for_log("delegating incremental revoke of 2 partition(s)");

    leaver.unblock();
    assert!(leaver.succeeds().tuples().iter().all(|tuple| tuple.partition == 0), "it read a new partition");
    pipeline.group().wait_until_caught_up(&topic);
    assert_each_once(&printed([&leaver, successor.stop()]), 5100);
}
