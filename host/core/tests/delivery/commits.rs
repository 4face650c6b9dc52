//! When commits are made, under each guarantee.

use spouthost_core::{Assignment, CommitMode, GiveUp, Guarantee, Order, Settings, Verdict};

use crate::fakes::Batch;
use crate::rig::*;

fn holding_commits(sinks: &[spouthost_core::SinkPolicy], change: impl FnOnce(&mut Settings)) -> Rig {
    let mut rig = Rig::new(sinks, change);
    rig.holds_commits = true;
    rig
}

#[test]
fn commits_keep_their_interval_and_an_idle_core_sleeps() {
    let mut rig = Rig::new(&[BULK], |it| it.commit.interval = 5 * SECOND);
    assert_eq!(rig.assign(0..2).run().ack([0]).wait(4 * SECOND).committed(), 0);
    assert_eq!(rig.ack([1]).wait(SECOND).partitions[0].commits, [2]);
    assert_eq!(rig.core.poll_timeout(), None);
}

#[test]
fn one_commit_is_in_flight_at_a_time_and_a_failed_one_is_made_good() {
    let mut rig = holding_commits(&[BULK], |_| {});
    assert_eq!(rig.assign(0..3).run().ack([0]).run().ack([1]).wait(SECOND).partitions[0].commits, [1]);
    assert_eq!(rig.answer_commit(false).wait(SECOND).partitions[0].commits, [1, 2]);
}

#[test]
fn a_requested_commit_is_tried_until_it_succeeds() {
    let mut rig = holding_commits(&[BULK], |it| it.commit.interval = 60 * SECOND);
    rig.assign([0]).run().ack([0]).core.request_commit();
    rig.run().answer_commit(false).wait(SECOND).answer_commit(false).wait(SECOND);
    assert_eq!(rig.partitions[0].commits, [1, 1, 1]);
}

#[test]
fn a_sync_commit_holds_up_new_records_until_it_succeeds() {
    let mut rig = holding_commits(&[BULK], |it| it.commit.mode = CommitMode::Sync);
    rig.assign([0]).run().ack([0]).run().partitions[0].log.push(1);
    assert_eq!(rig.run().answer_commit(false).wait(SECOND).emitted(), [0]);
    assert_eq!(rig.answer_commit(true).emitted(), [0, 1]);
}

#[test]
fn the_commit_never_passes_the_end() {
    let mut rig = Rig::new(&[BULK], |_| {});
    rig.assign([]).lose(0);
    let id = rig.core.assign(Assignment { start: 0, committed: None, end: Some(3) });
    rig.partitions[0].id = id;
    rig.core.handle_records(id, Batch { partition: 0, offsets: [0, 1, 5].into() });
    rig.serve(|_| Verdict::Ack);
    assert_eq!((rig.emitted(), rig.committed()), (vec![0, 1], 3));
}

#[test]
fn at_most_once_commits_first_and_only_what_the_sink_has_room_for() {
    let mut rig = holding_commits(&[single(2, Order::None)], |it| it.guarantee = Guarantee::AtMostOnce);
    rig.assign(0..5).run().answer_commit(false).wait(SECOND);
    assert_eq!((&rig.partitions[0].commits, rig.emitted()), (&vec![2, 2], vec![]));
    assert_eq!(rig.answer_commit(true).emitted(), [0, 1]);
    assert_eq!(rig.ack([1]).run().committed(), 3);
}

#[test]
fn at_most_once_never_commits_less_than_a_commit_that_may_have_landed() {
    let mut rig = holding_commits(&[single(3, Order::None)], |it| it.guarantee = Guarantee::AtMostOnce);
    rig.assign(0..5).run().core.set_sink_room(0, 1);
    assert_eq!(rig.answer_commit(false).wait(SECOND).partitions[0].commits, [3, 3]);
}

#[test]
fn at_most_once_sends_again_only_what_surely_did_not_leave() {
    let mut rig = Rig::new(&[UNORDERED], |it| it.guarantee = Guarantee::AtMostOnce);
    let in_doubt = Verdict::Unavailable { reason: "cut".into(), may_have_arrived: true, retry_after: None };
    rig.assign(0..3).run().fail(0).answer(1, in_doubt).answer(2, unavailable()).serve(|_| Verdict::Ack);
    assert_eq!((rig.emitted(), rig.given_up()), (vec![0, 1, 2, 2], vec![(0, 1), (1, 1)]));
}

#[test]
fn at_most_once_does_not_commit_records_that_a_drain_has_abandoned() {
    let mut rig = holding_commits(&[BULK], |it| it.guarantee = Guarantee::AtMostOnce);
    rig.assign(0..5).run().answer_commit(false);
    rig.core.abandon(rig.partitions[0].id, rig.now);
    assert_eq!(rig.wait(60 * SECOND).partitions[0].commits, [5]);
    assert!(rig.partitions[0].released.is_some());
}

#[test]
fn a_transaction_commits_once_all_in_it_is_acked_and_takes_no_more() {
    let mut rig = Rig::new(&[BULK], |it| (it.guarantee, it.commit.interval) = (Guarantee::ExactlyOnce, SECOND));
    rig.assign(0..2).run().ack([0]).wait(2 * SECOND).partitions[0].log.push(2);
    assert_eq!((rig.run().committed(), rig.emitted()), (0, vec![0, 1]));
    assert_eq!((rig.ack([1]).run().committed(), rig.emitted()), (2, vec![0, 1, 2]));
}

#[test]
fn an_abort_rewinds_every_partition_to_its_commit() {
    let mut rig = Rig::new(&[BULK], |it| (it.guarantee, it.commit.interval) = (Guarantee::ExactlyOnce, SECOND));
    rig.assign(0..2).assign_at(10, 10..12).run().ack([0, 10, 11]).fail(1).run();
    rig.serve(|_| Verdict::Ack);
    assert_eq!((rig.aborts, [0, 1, 10, 11].map(|offset| rig.times_emitted(offset))), (1, [2; 4]));
    assert_eq!((rig.committed(), rig.committed_on(1)), (2, 12));
}

#[test]
fn a_record_that_keeps_aborting_does_not_keep_others_from_committing() {
    let mut rig = Rig::new(&[BULK], |it| {
        (it.guarantee, it.commit.interval) = (Guarantee::ExactlyOnce, 30 * SECOND);
        it.retry.attempts = None;
    });
    rig.assign([0]).assign_at(10, 10..12).serve(|sent| ack_if(sent.offset != 0));
    assert_eq!((rig.committed(), rig.committed_on(1)), (0, 12));
}

#[test]
fn a_transaction_finds_the_record_that_spoils_its_batches() {
    let mut rig = Rig::new(&[BULK], |it| (it.guarantee, it.retry.give_up) = (Guarantee::ExactlyOnce, GiveUp::Skip));
    rig.assign(0..100).serve(|sent| match (sent.offset, sent.alone) {
        (37, true) => reject(),
        (30..40, false) => Verdict::Suspect { may_have_arrived: false },
        _ => Verdict::Ack,
    });
    assert_eq!((rig.given_up(), rig.committed()), (vec![(37, 1)], 100));
}
