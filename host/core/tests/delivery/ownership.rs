//! Partitions that are revoked, lost, paused and moved.

use spouthost_core::{Bound, Verdict};

use crate::fakes::Batch;
use crate::rig::*;

#[test]
fn acks_from_an_earlier_ownership_commit_nothing() {
    let mut rig = Rig::emitting(0..10);
    rig.lose(0).assign(0..10).run().ack(0..10).run();
    assert!(rig.partitions.iter().all(|partition| partition.commits.is_empty()));
    assert_eq!(rig.ack(0..10).run().committed_on(1), 10);
}

#[test]
fn an_ack_from_an_earlier_ownership_does_not_pull_the_commit_back() {
    let mut rig = Rig::emitting(0..10);
    rig.lose(0).assign_at(100, 0..110).run().ack([3]).run().ack(100..110).run();
    assert_eq!(rig.partitions[1].commits, [110]);
}

#[test]
fn a_failure_from_an_earlier_ownership_skips_nothing() {
    let mut rig = Rig::emitting(0..10);
    rig.lose(0).assign(0..10).run().fail(9).serve(|_| Verdict::Ack);
    assert_eq!((rig.rewinds().len(), rig.committed_on(1), rig.sent.len()), (0, 10, 20));
}

#[test]
fn a_record_is_pending_from_the_moment_it_is_fetched() {
    let mut rig = Rig::emitting([0]);
    rig.core.handle_records(rig.partitions[0].id, Batch { partition: 0, offsets: [1, 2].into() });
    rig.ack([0]).revoke(0).run();
    assert_eq!((rig.committed(), rig.emitted()), (1, vec![0]));
    assert!(rig.partitions[0].released.is_some());
}

#[test]
fn a_revoke_leaves_the_other_partitions_alone() {
    let mut rig = Rig::emitting(0..3);
    rig.assign(10..13).run().ack([12]).revoke(0).serve(|_| Verdict::Ack);
    assert_eq!(rig.emitted(), [0, 1, 2, 10, 11, 12]);
    assert_eq!((rig.partitions[1].seeks.len(), rig.committed_on(1)), (0, 13));
}

#[test]
fn capacity_comes_back_after_many_revokes_with_work_in_flight() {
    let mut rig = Rig::new(&[UNORDERED, BULK], |it| it.max_in_flight.records = 50);
    let room = rig.core.room();
    for round in 0..20 {
        rig.assign(0..100).run().ack([1]).fail(7);
        if round % 2 == 0 { rig.revoke(round) } else { rig.lose(round) }.wait(30 * SECOND);
        rig.serve(|_| Verdict::Withdrawn);
    }
    assert_eq!((rig.core.in_flight(), rig.core.room()), (Bound { records: 0, bytes: 0 }, room));
}

#[test]
fn a_paused_partition_that_comes_back_is_read_again() {
    let mut rig = Rig::emitting([]);
    rig.core.set_paused(rig.partitions[0].id, true);
    rig.run().revoke(0).run().assign(0..2).run();
    assert_eq!(rig.emitted(), [0, 1]);
}

#[test]
fn a_pause_finishes_what_was_started_and_starts_nothing() {
    let mut rig = Rig::emitting(0..2);
    let id = rig.partitions[0].id;
    rig.core.set_paused(id, true);
    rig.partitions[0].log.extend(2..4);
    assert_eq!(rig.serve(|_| Verdict::Ack).committed(), 2);
    rig.core.set_paused(id, false);
    assert_eq!(rig.serve(|_| Verdict::Ack).emitted(), [0, 1, 2, 3]);
}

#[test]
fn a_drain_fetches_nothing_and_commits_without_waiting_for_the_interval() {
    let mut rig = Rig::new(&[BULK], |it| it.commit.interval = 60 * SECOND);
    rig.assign(0..2).run().revoke(0).partitions[0].log.push(2);
    assert_eq!(rig.ack([0]).wait(SECOND).partitions[0].released, None);
    rig.ack([1]).run();
    assert_eq!((rig.committed(), rig.partitions[0].released.clone()), (2, Some(2..2)));
}

#[test]
fn a_slow_drain_commits_what_is_done_before_its_deadline() {
    let mut rig = Rig::new(&[BULK], |it| it.commit.interval = 60 * SECOND);
    assert_eq!(rig.assign(0..3).run().ack([0, 2]).revoke(0).wait(17 * SECOND).committed(), 0);
    rig.wait(2 * SECOND);
    assert_eq!((rig.committed(), rig.partitions[0].released.clone()), (1, Some(1..3)));
}

#[test]
fn a_drain_retries_its_commit_and_lets_go_at_the_deadline() {
    let mut rig = Rig::emitting(0..2);
    rig.holds_commits = true;
    rig.ack([0, 1]).revoke(0).run().answer_commit(false).wait(19 * SECOND);
    assert_eq!((&rig.partitions[0].commits, &rig.partitions[0].released), (&vec![2, 2], &None));
    assert_eq!(rig.wait(SECOND).partitions[0].released, Some(0..2));
}

#[test]
fn a_lost_partition_is_not_committed_and_its_tuples_are_cancelled() {
    let mut rig = Rig::emitting(0..2);
    rig.ack([0]).lose(0).wait(SECOND);
    assert_eq!((rig.committed(), &rig.cancelled), (0, &vec![rig.sent[1].id]));
}

#[test]
fn a_seek_lowers_the_commit_even_past_one_in_flight() {
    let mut rig = Rig::emitting(0..3);
    rig.holds_commits = true;
    rig.ack(0..3).run();
    rig.core.seek(rig.partitions[0].id, 1);
    rig.run().answer_commit(true);
    assert_eq!((&rig.partitions[0].commits, rig.in_flight()), (&vec![3, 1], vec![1, 2]));
}
