//! Acks, failures and rewinds. Most of these are sequences in which Heron's spout loses a record or gets stuck.

use std::time::Duration;

use spouthost_core::{GiveUp, Order, SinkPolicy, Verdict};

use crate::rig::*;

#[test]
fn acks_out_of_order_commit_up_to_the_first_hole() {
    let mut rig = Rig::emitting(0..5);
    rig.ack([4, 0, 1, 3]).run();
    assert_eq!(rig.partitions[0].commits, [2]);
    assert_eq!(rig.core.settled(rig.partitions[0].id), vec![3..5]);
}

#[test]
fn failures_rewind_to_the_lowest_and_commit_up_to_it() {
    let mut rig = Rig::emitting(0..5);
    rig.ack([4, 0]).fail(1).ack([3]).fail(2).run();
    assert_eq!(rig.rewinds(), [1]);
    assert_eq!(rig.partitions[0].commits, [1]);
    assert_eq!(rig.core.settled(rig.partitions[0].id), []);
}

#[test]
fn nothing_is_committed_until_the_first_record_is_acked() {
    let mut rig = Rig::emitting(0..4);
    rig.ack([2, 3]).run().ack([0]).run().ack([1]).run();
    assert_eq!(rig.partitions[0].commits, [1, 4]);
}

#[test]
fn an_ack_above_a_failure_is_discarded_before_the_commit() {
    let mut rig = Rig::emitting(0..2);
    rig.fail(0).ack([1]).run();
    assert_eq!((rig.rewinds(), rig.committed()), (vec![0], 0));
    assert_eq!(rig.wait(SECOND).ack([0]).run().committed(), 1);
}

#[test]
fn a_failure_is_retried_on_a_partition_that_never_had_an_ack() {
    assert_eq!(Rig::emitting([0]).fail(0).wait(SECOND).emitted(), [0, 0]);
}

#[test]
fn gaps_in_the_offsets_do_not_hold_the_commit() {
    assert_eq!(Rig::emitting([0, 2, 3]).ack([0, 2, 3]).run().committed(), 4);
    assert_eq!(Rig::emitting([5, 9]).ack([5]).run().committed(), 9);
}

#[test]
fn the_commit_passes_a_transaction_marker_at_the_end_of_the_log() {
    let mut rig = Rig::emitting(0..2);
    rig.core.handle_position(rig.partitions[0].id, 3);
    assert_eq!(rig.ack([0]).run().committed(), 1);
    assert_eq!(rig.ack([1]).run().committed(), 3);
}

#[test]
fn a_record_is_settled_only_when_all_its_tuples_are_acked() {
    let mut rig = Rig::new(&[UNORDERED, BULK], |_| {});
    assert_eq!(rig.assign(0..2).run().ack([0, 0, 1]).run().committed(), 1);
    rig.fail(1).run();
    assert_eq!((rig.rewinds(), rig.committed()), (vec![1], 1));
}

#[test]
fn a_failure_of_a_second_tuple_keeps_the_commit_below_its_record() {
    let mut rig = Rig::new(&[UNORDERED], |_| {});
    rig.tuples = |_, offset| if offset == 1 { 2 } else { 1 };
    rig.assign(0..3).run().ack([0, 1, 2]).fail(1).run();
    assert_eq!((rig.rewinds(), rig.committed()), (vec![1], 1));
}

#[test]
fn a_failure_from_before_a_rewind_does_not_go_below_the_commit() {
    let mut rig = Rig::emitting(0..3);
    let first_copy = rig.unanswered.pop_back().unwrap();
    rig.ack([0]).fail(1).serve(|_| Verdict::Ack).judge(first_copy, fail()).wait(SECOND);
    assert_eq!((rig.rewinds(), rig.committed()), (vec![1], 3));
    assert_eq!(rig.emitted(), [0, 1, 2, 1, 2]);
}

#[test]
fn a_failure_from_before_a_rewind_never_skips_forward() {
    let mut rig = Rig::emitting(0..5);
    let first_copy = rig.unanswered.pop_back().unwrap();
    rig.ack([0, 3]).fail(1).wait(SECOND).ack([1]).judge(first_copy, fail()).serve(|_| Verdict::Ack);
    assert_eq!((rig.rewinds(), rig.committed()), (vec![1], 5));
    assert_eq!(rig.times_emitted(3), 2);
}

#[test]
fn an_ack_from_before_a_rewind_does_not_settle_the_replay() {
    let mut rig = Rig::emitting(0..2);
    let first_copy = rig.unanswered.pop_back().unwrap();
    rig.fail(0).wait(SECOND).ack([0]).run().judge(first_copy, Verdict::Ack).run();
    assert_eq!((rig.in_flight(), rig.committed()), (vec![1], 1));
}

#[test]
fn a_poison_record_is_given_up_after_its_attempts_with_growing_waits() {
    let mut rig = Rig::new(&[UNORDERED], |it| (it.retry.give_up, it.retry.attempts) = (GiveUp::Skip, Some(4)));
    rig.assign(0..4).serve(|sent| ack_if(sent.offset != 1));
    assert_eq!((rig.given_up(), rig.committed()), (vec![(1, 4)], 4));
    let times: Vec<_> = rig.sent.iter().filter(|sent| sent.offset == 1).map(|sent| sent.at).collect();
    let waits: Vec<_> = times.windows(2).map(|pair| pair[1] - pair[0]).collect();
    assert_eq!(waits, [100, 200, 400].map(Duration::from_millis));
}

#[test]
fn the_commit_stays_at_a_refused_record_although_the_next_is_taken() {
    let mut rig = Rig::new(&[BULK], |it| it.retry.attempts = None);
    assert_eq!(rig.assign(0..3).serve(|sent| ack_if(sent.offset != 1)).committed(), 1);
}

#[test]
fn the_commit_reaches_the_end_when_every_record_is_filtered() {
    let mut rig = Rig::new(&[BULK], |_| {});
    rig.tuples = |_, _| 0;
    assert_eq!(rig.assign(0..2000).run().committed(), 2000);
    assert_eq!(rig.core.counts().filtered, 2000);
}

#[test]
fn the_first_verdict_wins_and_unknown_ones_change_nothing() {
    let mut rig = Rig::emitting(0..2);
    let first = rig.sent[0];
    rig.ack([0]).judge(first, fail()).judge(first, Verdict::Ack).judge(Sent { id: 999, ..first }, fail()).wait(SECOND);
    assert_eq!((rig.rewinds(), rig.committed(), rig.core.counts().acked), (vec![], 1, 1));
}

#[test]
fn silence_is_a_failure_counted_from_when_the_tuple_is_taken() {
    let mut rig = Rig::new(&[SinkPolicy::Single { concurrency: 1, order: Order::None, times_out: true }], |_| {});
    let id = rig.assign([0]).wait(100 * SECOND).sent[0].id;
    rig.core.handle_taken(0, id, rig.now);
    assert_eq!(rig.wait(29 * SECOND).emitted(), [0]);
    assert_eq!(rig.wait(2 * SECOND).emitted(), [0, 0]);
    assert_eq!(rig.cancelled, [id]);
}

#[test]
fn a_replay_starts_with_one_record_and_doubles() {
    let mut rig = Rig::emitting(0..20);
    rig.fail(0).run().ack(1..20).wait(SECOND);
    for round in [0..1, 1..3, 3..7, 7..15, 15..20] {
        assert_eq!(rig.in_flight(), Vec::from_iter(round.clone()));
        rig.ack(round).run();
    }
}

#[test]
fn a_withdrawn_tuple_is_replayed_at_once_and_uncharged() {
    let mut rig = Rig::emitting(0..3);
    rig.answer(0, Verdict::Withdrawn).ack([1, 2]).run();
    assert_eq!((rig.in_flight(), rig.core.counts().failed), (vec![0, 1, 2], 0));
}

#[test]
fn one_failure_in_a_hundred_sends_each_record_under_twice() {
    const RECORDS: i64 = 200_000;
    for sink in [BULK, UNORDERED] {
        let mut random = fastrand::Rng::with_seed(1);
        let mut rig = Rig::new(&[sink], |it| it.max_in_flight.records = 10_000);
        assert_eq!(rig.assign(0..RECORDS).run().unanswered.len(), 10_000);
        assert_eq!(rig.serve(|_| ack_if(random.u8(0..100) > 0)).committed(), RECORDS);
        let times = rig.sent.len() as f64 / RECORDS as f64;
        println!("each record was sent {times:.2} times");
        assert!(times < 2.0);
    }
}
