//! Commits keep the work that is finished behind a stuck record, and do not expire.

use std::ops::Range;

use spouthost_core::{GiveUp, Guarantee, Refusal, RetryMode, Verdict};

use crate::rig::*;

/// A new owner of ten records, whose commit is at 0 and keeps `ranges`.
fn inheriting(mut rig: Rig, ranges: impl IntoIterator<Item = Range<i64>>) -> Rig {
    rig.assign(0..10);
    rig.core.keep_settled(rig.partitions[0].id, ranges);
    rig
}

fn last_ranges(rig: &Rig) -> Vec<(i64, i64)> {
    rig.partitions[0].ranges.last().unwrap().iter().map(|range| (range.start, range.end)).collect()
}

#[test]
fn a_drain_that_runs_out_of_time_commits_what_is_finished_behind_the_stuck_records() {
    let mut rig = Rig::new(&[UNORDERED], |it| it.commit.interval = 3600 * SECOND);
    rig.assign(0..10).run().ack([0, 2, 3, 5, 6, 7, 8, 9]).revoke(0).wait(19 * SECOND);
    assert_eq!((rig.committed(), last_ranges(&rig)), (1, vec![(2, 4), (5, 10)]));
    assert!(rig.partitions[0].released.is_some());
}

#[test]
fn kept_records_are_not_sent_again() {
    for sink in [BULK, UNORDERED] {
        let mut rig = inheriting(Rig::new(&[sink], |_| {}), [1..4, 5..9]);
        assert_eq!((rig.serve(|_| Verdict::Ack).emitted(), rig.committed()), (vec![0, 4, 9], 10));
    }
}

#[test]
fn a_kept_record_is_sent_after_an_earlier_tuple_of_its_key() {
    let mut rig = inheriting(Rig::new(&[BULK], |_| {}), [1..4, 5..10]);
    rig.key = |offset| Some(offset as u64 % 3);
    assert_eq!(rig.serve(|_| Verdict::Ack).emitted(), [0, 3, 4, 6, 7, 9]);
}

#[test]
fn a_kept_record_gets_no_second_dead_letter() {
    let mut rig = inheriting(Rig::new(&[BULK], |it| it.retry.give_up = GiveUp::DeadLetter), [1..4, 5..8]);
    rig.refuses = |_, offset, _| (offset % 2 == 0).then_some(Refusal::Invalid);
    assert_eq!(rig.serve(|_| Verdict::Ack).letters(), [(0, true), (4, true), (8, true)]);
}

#[test]
fn the_commit_stays_until_the_kept_records_have_been_read() {
    let mut rig = inheriting(Rig::new(&[BULK], |_| {}), [1..4, 5..20]);
    assert_eq!((rig.serve(|_| Verdict::Ack).committed(), rig.emitted()), (0, vec![0, 4]));
    rig.partitions[0].log.extend(10..21);
    assert_eq!(rig.serve(|_| Verdict::Ack).committed(), 21);
}

#[test]
fn kept_records_do_not_count_against_the_rate() {
    let mut rig = inheriting(Rig::new(&[BULK], |it| it.rate = Some(1.0)), Some(1..10));
    assert_eq!(rig.serve_for(2 * SECOND, |_| Some(Verdict::Ack)).committed(), 10);
}

#[test]
fn a_rewind_sends_nothing_until_the_commit_has_dropped_the_ranges_that_it_covers() {
    let mut rig = Rig::new(&[UNORDERED], |it| it.retry.mode = RetryMode::Rewind);
    assert_eq!(last_ranges(rig.assign(0..10).run().ack([1, 3, 4]).run()), [(1, 2), (3, 5)]);
    rig.holds_commits = true;
    assert_eq!(rig.fail(2).wait(SECOND).times_emitted(2), 1);
    assert_eq!(last_ranges(&rig), [(1, 2)]);
    assert_eq!(rig.answer_commit(true).times_emitted(2), 2);
}

#[test]
fn a_seek_drops_the_ranges() {
    let mut rig = inheriting(Rig::new(&[BULK], |_| {}), Some(1..20));
    rig.core.seek(rig.partitions[0].id, 7);
    assert_eq!(rig.serve(|_| Verdict::Ack).emitted(), [7, 8, 9]);
}

#[test]
fn only_at_least_once_keeps_ranges() {
    for guarantee in [Guarantee::AtMostOnce, Guarantee::ExactlyOnce] {
        let mut rig = inheriting(Rig::new(&[BULK], |it| it.guarantee = guarantee), Some(1..10));
        assert_eq!(rig.run().ack([2, 3]).run().emitted().len(), 10);
        assert!(rig.partitions[0].ranges.iter().all(Vec::is_empty));
    }
}

#[test]
fn a_commit_that_has_not_moved_is_renewed() {
    for guarantee in [Guarantee::AtMostOnce, Guarantee::AtLeastOnce, Guarantee::ExactlyOnce] {
        let mut rig = Rig::new(&[BULK], |it| it.guarantee = guarantee);
        rig.core.set_commit_renewal(15 * SECOND);
        assert_eq!(rig.assign_at(4, 0..4).wait(50 * SECOND).partitions[0].commits, [4, 4, 4]);
    }
}

#[test]
fn a_truncation_keeps_the_work_below_it_and_reads_the_new_records_above() {
    let mut rig = Rig::emitting(0..6);
    rig.ack([0, 2, 4, 5]).run();
    rig.core.handle_truncation(rig.partitions[0].id, 4);
    assert_eq!(rig.serve(|_| Verdict::Ack).emitted(), [0, 1, 2, 3, 4, 5, 4, 5]);

    rig.core.handle_truncation(rig.partitions[0].id, 5);
    assert_eq!((rig.run().committed(), rig.in_flight()), (5, vec![5]));
}
