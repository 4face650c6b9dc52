//! A retry is served from memory. The consumer seeks only for a stuck record, or for what the bound had no room for.

use std::collections::HashSet;
use std::time::Duration;

use spouthost_core::{Backoff, Bound, Guarantee, Refusal, RetryMode, Settings, Verdict};

use crate::fakes::RECORD_BYTES;
use crate::rig::*;

const MILLISECOND: Duration = Duration::from_millis(1);

fn exactly_once(settings: &mut Settings) {
    settings.guarantee = Guarantee::ExactlyOnce;
    settings.commit.interval = SECOND;
}

/// Fails the first sending of each record that `fails` picks.
fn failing_once(fails: fn(i64) -> bool) -> impl FnMut(&Sent) -> Verdict {
    let mut failed = HashSet::new();
    move |sent| ack_if(!fails(sent.offset) || !failed.insert((sent.partition, sent.offset)))
}

#[test]
fn a_plugin_s_retry_costs_its_back_off_and_one_job() {
    const RECORDS: i64 = 30_000;
    for guarantee in [Guarantee::AtMostOnce, Guarantee::AtLeastOnce, Guarantee::ExactlyOnce] {
        for mode in [RetryMode::Rewind, RetryMode::Record] {
            let mut rig = Rig::new(&[BULK], |it| {
                it.guarantee = guarantee;
                it.retry.mode = mode;
                it.retry.backoff = Backoff { first: MILLISECOND, max: MILLISECOND };
            });
            rig.refuses = |_, offset, attempt| (offset % 100 == 50 && attempt == 1).then_some(Refusal::Retry);
            rig.assign(0..RECORDS).assign(0..RECORDS).serve_for(300 * MILLISECOND, |_| Some(Verdict::Ack));

            let case = format!("{guarantee:?}, {mode:?}");
            assert_eq!([rig.committed_on(0), rig.committed_on(1)], [RECORDS; 2], "{case}");
            assert_eq!((rig.sent.len(), rig.aborts), (2 * RECORDS as usize, 0), "{case}");
            assert!(rig.partitions.iter().all(|partition| partition.seeks.is_empty()), "{case}");
            // Each partition has 60 batches and 300 retries.
            assert_eq!(rig.jobs, 2 * (60 + 300), "{case}");
        }
    }
}

#[test]
fn a_plugin_s_retry_leaves_the_kept_ranges_alone() {
    let mut rig = Rig::new(&[BULK], |_| {});
    rig.refuses = |_, offset, attempt| (offset == 0 && attempt == 1).then_some(Refusal::Retry);
    rig.assign(0..10);
    rig.core.keep_settled(rig.partitions[0].id, Some(1..9));
    assert_eq!(rig.serve(|_| Verdict::Ack).emitted(), [0, 9]);
}

#[test]
fn a_rewind_replays_settled_and_compacted_runs_from_memory() {
    let mut rig = Rig::emitting(0..1500);
    rig.ack((0..1500).filter(|&offset| offset != 7)).wait(SECOND).fail(7).serve(|_| Verdict::Ack);
    assert_eq!(rig.emitted()[1500..], Vec::from_iter(7..1500));
    assert_eq!((rig.seeks(), rig.committed()), (&[][..], 1500));
}

#[test]
fn an_aborted_transaction_is_replayed_from_memory() {
    let mut rig = Rig::new(&[BULK], exactly_once);
    rig.assign(0..1500).assign_at(2000, 2000..2010).run().ack(2000..2010).serve(failing_once(|offset| offset == 1200));
    assert_eq!((rig.aborts, rig.times_emitted(0), rig.times_emitted(2000)), (1, 2, 2));
    assert_eq!((rig.committed_on(0), rig.committed_on(1)), (1500, 2010));
    assert!(rig.partitions.iter().all(|partition| partition.seeks.is_empty()));
}

#[test]
fn settled_records_are_retained_only_while_a_rewind_can_reach_them() {
    let retained = |rig: &mut Rig| rig.run().core.in_flight().bytes / RECORD_BYTES;
    let mut rig = Rig::new(&[BULK], exactly_once);
    assert_eq!(retained(rig.assign(0..1000).run().ack(0..1000)), 1000);
    assert_eq!(retained(rig.wait(SECOND)), 0);

    // The first run, of 500 records and 500 tuples, is unsettled.
    for (mode, behind_it) in [(RetryMode::Rewind, 500), (RetryMode::Record, 0)] {
        let mut rig = Rig::new(&[BULK], |it| it.retry.mode = mode);
        assert_eq!(retained(rig.assign(0..1000).run().ack(500..1000)), 1000 + behind_it);
        assert_eq!(retained(rig.ack(0..500)), 0);
    }
}

#[test]
fn retained_records_give_their_room_to_new_ones_and_are_then_fetched_again() {
    const BYTES: usize = 4000 * RECORD_BYTES;
    let mut rig = Rig::new(&[UNORDERED], |it| it.max_in_flight.bytes = BYTES);
    rig.assign(0..10_000);
    while rig.run().unanswered.len() > 1 {
        assert!(rig.core.in_flight().bytes <= BYTES);
        let others: Vec<_> = rig.in_flight().into_iter().filter(|&offset| offset != 0).collect();
        rig.ack(others);
    }
    assert_eq!((rig.times_emitted(9999), rig.seeks()), (1, &[][..]));
    rig.fail(0).serve(|_| Verdict::Ack);
    assert_eq!((rig.emitted().len(), rig.seeks(), rig.committed()), (20_000, &[0][..], 10_000));
}

#[test]
fn a_rewind_at_the_bound_stays_within_it() {
    let mut rig = Rig::new(&[UNORDERED], |it| it.max_in_flight.records = 100);
    assert_eq!(rig.assign(0..1000).run().ack(1..60).run().core.in_flight().records, 100);
    assert!(rig.fail(0).run().core.in_flight().records <= 100);
    assert_eq!(rig.serve(|_| Verdict::Ack).emitted()[159..], Vec::from_iter(0..1000));
}

#[test]
fn rewinds_at_the_bound_seldom_seek() {
    let mut rig = Rig::new(&[UNORDERED], |it| it.max_in_flight.records = 4000);
    rig.assign(0..20_000).serve(failing_once(|offset| offset % 100 == 50));
    assert_eq!(rig.committed(), 20_000);
    assert!(rig.seeks().len() <= 10, "{} seeks for {} rewinds", rig.seeks().len(), rig.rewinds().len());
}

#[test]
fn a_stuck_record_that_has_left_the_log_stops_holding_the_commit() {
    for guarantee in [Guarantee::AtLeastOnce, Guarantee::ExactlyOnce] {
        for is_the_plugin_s in [false, true] {
            let mut rig = Rig::new(&[BULK], |it| (it.guarantee, it.retry.attempts) = (guarantee, None));
            if is_the_plugin_s {
                rig.refuses = |_, offset, _| (offset == 1).then_some(Refusal::Retry);
            }
            let sink = |sent: &Sent| Some(ack_if(sent.offset != 1));
            rig.assign(0..3).run().partitions[0].log.remove(1);
            assert_eq!(rig.serve_for(4 * SECOND, sink).seeks(), []);
            assert_eq!(rig.serve_for(20 * SECOND, sink).committed(), 3);
        }
    }
}

#[test]
fn a_stuck_partition_gives_back_what_is_over_its_share() {
    let mut rig = Rig::new(&[BULK], |it| (it.retry.mode, it.max_in_flight.records) = (RetryMode::Record, 400));
    rig.refuses = |_, _, _| Some(Refusal::Hold);
    assert!(rig.assign(0..1000).assign([]).run().core.in_flight().records <= 100);
}

#[test]
fn a_seek_or_a_truncation_drops_what_is_retained() {
    let moves: [fn(&mut Rig); 2] =
        [|rig| rig.core.seek(rig.partitions[0].id, 2), |rig| rig.core.handle_truncation(rig.partitions[0].id, 2)];
    for move_back in moves {
        let mut rig = Rig::new(&[BULK], exactly_once);
        rig.assign(0..5).run().ack(0..5).run().partitions[0].log = vec![0, 1, 3, 7];
        move_back(&mut rig);
        rig.serve(failing_once(|offset| offset == 7));
        assert_eq!((rig.times_emitted(2), rig.times_emitted(4), rig.committed()), (1, 1, 8));
        assert_eq!(rig.core.in_flight(), Bound { records: 0, bytes: 0 });
    }
}
