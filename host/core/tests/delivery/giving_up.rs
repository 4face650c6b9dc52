//! Records that cannot be delivered: stops, skips and dead letters.

use spouthost_core::{GiveUp, Refusal, RetryMode, Verdict};

use crate::rig::*;

fn giving_up(give_up: GiveUp) -> Rig {
    Rig::new(&[UNORDERED], |it| (it.retry.give_up, it.retry.attempts, it.retry.max_in_a_row) = (give_up, Some(3), 5))
}

#[test]
fn a_stop_is_announced_once_all_below_it_is_settled() {
    let mut rig = giving_up(GiveUp::Stop);
    assert_eq!(rig.assign(0..4).run().answer(2, reject()).ack([3, 1]).wait(SECOND).stop(), None);
    rig.ack([0]).wait(SECOND);
    assert_eq!((rig.stop(), rig.committed(), rig.sent.len()), (Some((2, "rejected")), 2, 4));
}

#[test]
fn a_record_is_settled_only_when_its_dead_letter_is_confirmed() {
    let mut rig = giving_up(GiveUp::DeadLetter);
    rig.assign(0..2).run().answer(0, reject()).ack([1]).run().answer(0, unavailable()).wait(SECOND);
    assert_eq!((rig.letters(), rig.committed()), (vec![(0, true); 2], 0));
    assert_eq!(rig.ack([0]).run().committed(), 2);
}

#[test]
fn a_dead_letter_on_its_way_holds_the_commit_although_its_record_is_compacted_away() {
    let mut rig = giving_up(GiveUp::DeadLetter);
    rig.assign(0..3).run().answer(1, reject()).ack([2]).run().partitions[0].log.remove(1);
    // The second failure comes so late that the records are fetched again.
    assert_eq!(rig.fail(0).wait(10 * SECOND).fail(0).wait(SECOND).seeks(), [0]);
    assert_eq!(rig.ack([0]).run().ack([2]).run().committed(), 1);
    assert_eq!(rig.ack([1]).run().committed(), 3);
}

#[test]
fn a_refused_dead_letter_is_sent_without_its_payload() {
    let mut rig = giving_up(GiveUp::DeadLetter);
    rig.assign([0]).serve(|sent| if sent.letter == Some(false) { Verdict::Ack } else { reject() });
    assert_eq!((rig.letters(), rig.committed()), (vec![(0, true), (0, false)], 1));
}

#[test]
fn a_dead_letter_that_is_refused_even_without_its_payload_stops_the_partition() {
    let mut rig = giving_up(GiveUp::DeadLetter);
    rig.assign(0..3).serve(|sent| if sent.offset == 1 { reject() } else { Verdict::Ack });
    assert_eq!((rig.letters().len(), rig.committed()), (2, 1));
    assert!(matches!(rig.stop(), Some((1, reason)) if reason.contains("even without its payload")));
}

#[test]
fn a_late_failure_of_a_record_that_was_given_up_does_nothing() {
    let mut rig = giving_up(GiveUp::DeadLetter);
    rig.tuples = |_, _| 2;
    rig.assign([0]).run().answer(0, reject()).run().fail(0).serve(|_| Verdict::Ack);
    assert_eq!((rig.rewinds(), rig.letters().len(), rig.committed()), (vec![], 1, 1));
}

#[test]
fn attempts_and_give_ups_survive_a_rewind() {
    let mut rig = giving_up(GiveUp::DeadLetter);
    rig.assign(0..3)
        .run()
        .answer(1, reject())
        .run()
        .ack([1])
        .fail(2)
        .fail(0)
        .serve(|sent| ack_if(sent.offset != 2 || sent.letter.is_some()));
    assert_eq!((rig.times_emitted(1), rig.times_emitted(2)), (1, 3));
    assert_eq!((rig.letters(), rig.committed()), (vec![(1, true), (2, true)], 3));
}

#[test]
fn several_failed_tuples_cost_their_record_one_attempt() {
    for mode in [RetryMode::Rewind, RetryMode::Record] {
        let mut rig = Rig::new(&[UNORDERED, BULK], |it| (it.retry.mode, it.retry.attempts) = (mode, Some(3)));
        rig.tuples = |_, _| 2;
        assert_eq!(rig.assign([0]).serve(|_| fail()).times_emitted(0), 3 * 4);
    }
}

#[test]
fn too_many_give_ups_in_a_row_stop_the_partition() {
    let mut rig = giving_up(GiveUp::Skip);
    rig.refuses = |_, offset, _| (offset != 10).then_some(Refusal::Invalid);
    rig.assign((0..40).step_by(2)).serve(|_| Verdict::Ack);
    assert_eq!((rig.given_up().len(), rig.committed()), (10, 22));
    assert!(matches!(rig.stop(), Some((22, reason)) if reason.contains("max_in_a_row")));
}

#[test]
fn a_row_of_give_ups_is_counted_by_offset_not_by_arrival() {
    let mut rig = giving_up(GiveUp::Skip);
    rig.assign(0..20).run();
    (0..20).step_by(2).fold(&mut rig, |rig, offset| rig.answer(offset, reject()));
    assert_eq!(rig.serve(|_| Verdict::Ack).committed(), 20);
}

#[test]
fn a_plugin_is_told_the_attempt_and_its_retries_are_counted() {
    for mode in [RetryMode::Rewind, RetryMode::Record] {
        let mut rig = Rig::new(&[BULK], |it| (it.retry.mode, it.retry.give_up) = (mode, GiveUp::Skip));
        rig.refuses = |_, offset, attempt| (offset == 1 && attempt < 4 || offset == 2).then_some(Refusal::Retry);
        rig.assign(0..4).serve(|_| Verdict::Ack);
        assert_eq!((rig.emitted(), rig.given_up(), rig.committed()), (vec![0, 1, 3], vec![(2, 10)], 4));
    }
}

#[test]
fn a_held_record_is_tried_for_ever_and_never_charged() {
    let mut rig = giving_up(GiveUp::Skip);
    rig.refuses = |_, offset, _| (offset == 1).then_some(Refusal::Hold);
    assert_eq!((rig.assign(0..3).serve(|_| Verdict::Ack).committed(), rig.core.counts().failed), (1, 0));
    rig.refuses = |_, _, _| None;
    assert_eq!(rig.serve(|_| Verdict::Ack).emitted(), [0, 1, 2]);
}

#[test]
fn a_record_whose_service_is_down_waits_for_it_and_is_never_charged() {
    let mut rig = giving_up(GiveUp::Skip);
    rig.refuses = |_, offset, _| (offset == 1).then_some(Refusal::Unavailable);
    assert_eq!((rig.assign(0..3).serve(|_| Verdict::Ack).committed(), rig.core.counts().failed), (1, 0));
    rig.refuses = |_, _, _| None;
    assert_eq!(rig.serve(|_| Verdict::Ack).emitted(), [0, 1, 2]);
}
