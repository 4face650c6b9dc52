//! What limits the work: the in-flight bound, memory and the rate.

use spouthost_core::{Bound, GiveUp, Order, Refusal, RetryMode, Settings, Verdict};

use crate::fakes::{Batch, RECORD_BYTES};
use crate::rig::*;

#[test]
fn records_in_flight_stop_at_the_bound() {
    let mut rig = Rig::new(&[BULK], |it| it.max_in_flight.records = 10);
    assert_eq!(rig.assign(0..100).run().sent.len(), 10);
    assert_eq!(rig.ack([3, 4]).run().sent.len(), 12);
}

#[test]
fn nothing_is_fetched_while_a_sink_is_congested() {
    let mut rig = Rig::new(&[BULK], |_| {});
    rig.assign(0..3).run().core.set_congested(true);
    rig.partitions[0].log.extend(3..6);
    assert_eq!(rig.serve(|_| Verdict::Ack).committed(), 3);
    rig.core.set_congested(false);
    assert_eq!(rig.serve(|_| Verdict::Ack).committed(), 6);
}

#[test]
fn a_busy_plugin_is_not_read_ahead_of_as_far_as_the_bound() {
    let mut rig = Rig::new(&[BULK], |it| it.max_in_flight.records = 100_000);
    rig.assign([]).assign([]);
    // Each partition takes one of the two jobs, which are never answered.
    for (first, partition) in (0..100_000).step_by(1000).zip([0, 1].into_iter().cycle()) {
        if rig.core.room().records > 0 {
            let batch = Batch { partition, offsets: (first..first + 1000).collect() };
            rig.core.handle_records(rig.partitions[partition].id, batch);
            rig.core.reconcile(rig.now);
        }
    }
    assert!((8192..20_000).contains(&rig.core.in_flight().records), "{:?}", rig.core.in_flight());
}

#[test]
fn outputs_count_against_the_bound_on_bytes() {
    let mut rig = Rig::new(&[BULK], |it| it.max_in_flight.bytes = 10_000 * RECORD_BYTES);
    rig.tuples = |_, _| 10;
    assert!(rig.assign(0..100_000).run().core.in_flight().bytes <= 10_000 * RECORD_BYTES);
    assert_eq!(rig.sent.len(), 5000);
}

#[test]
fn a_record_larger_than_the_bound_still_gets_through() {
    let mut rig = Rig::new(&[BULK], |it| it.max_in_flight.bytes = 1);
    assert_eq!(rig.assign(0..3).serve(|_| Verdict::Ack).committed(), 3);
}

#[test]
fn retries_run_when_the_bound_is_full_of_failed_records() {
    for mode in [RetryMode::Rewind, RetryMode::Record] {
        let mut rig = Rig::new(&[UNORDERED], |it| (it.retry.mode, it.max_in_flight.records) = (mode, 4));
        rig.assign(0..8).run().fail(0).fail(1).fail(2).fail(3);
        assert_eq!(rig.serve(|_| Verdict::Ack).committed(), 8);
    }
}

#[test]
fn a_retry_runs_when_another_partition_has_filled_the_bound() {
    // So small a bound has no share for each of three partitions.
    let mut rig = Rig::new(&[UNORDERED], |it| it.max_in_flight.records = 2);
    // The second failure comes so late that the record is fetched again.
    rig.assign([0]).assign(10..20).assign([]).run().fail(0).wait(10 * SECOND).fail(0).partitions[0].log.clear();
    assert_eq!(rig.run().in_flight(), [10, 11]);
    rig.core.handle_records(rig.partitions[0].id, Batch { partition: 0, offsets: (0..5).collect() });
    assert_eq!(rig.core.in_flight().records, 3);
    assert_eq!(rig.wait(SECOND).in_flight(), [10, 11, 0]);
}

#[test]
fn stuck_partitions_leave_each_other_its_share() {
    type Limit = fn(&mut Settings);
    let limits: [Limit; 2] = [|it| it.max_in_flight.records = 400, |it| it.max_in_flight.bytes = 800 * RECORD_BYTES];
    for limit in limits {
        let mut rig = Rig::new(&[single(64, Order::Key)], |it| {
            (it.retry.mode, it.retry.attempts) = (RetryMode::Record, None);
            limit(it);
        });
        rig.key = |_| Some(7);
        (0..10).for_each(|_| _ = rig.assign([]));
        // They get stuck one after another, so each finds whatever room the earlier ones have left.
        for stuck in 0..9 {
            rig.partitions[stuck].log.extend(0..1000);
            rig.serve_for(SECOND, |_| Some(fail()));
        }
        rig.partitions[9].log.extend(0..1000);
        assert_eq!(rig.serve(|sent| ack_if(sent.partition == 9)).committed_on(9), 1000);
        assert_eq!(rig.serve(|_| Verdict::Ack).committed_on(0), 1000);
    }
}

#[test]
fn what_an_idle_partition_draws_from_the_pool_follows_its_share() {
    let mut rig = Rig::new(&[BULK], |it| it.max_in_flight.bytes = 800 * RECORD_BYTES);
    let room = |rig: &Rig| rig.core.room().bytes / RECORD_BYTES;
    // Records may take half of the bytes. Of those 400, 200 are the pool and 100 are each partition's share.
    assert_eq!(room(rig.assign(0..150).assign([]).run()), 200 - 50);
    rig.core.set_max_bytes(400 * RECORD_BYTES);
    assert_eq!(room(&rig), 0);
    rig.core.set_max_bytes(800 * RECORD_BYTES);
    assert_eq!(room(rig.assign([]).assign([]).run()), 200 - 100);
    assert_eq!(room(rig.lose(2).lose(3).run()), 200 - 50);
}

#[test]
fn a_stuck_partition_s_outputs_leave_room_for_the_others() {
    let mut rig = Rig::new(&[single(64, Order::Partition)], |it| it.max_in_flight.bytes = 20_000 * RECORD_BYTES);
    rig.tuples = |_, _| 4;
    rig.assign(0..50_000).assign([]).wait(SECOND).partitions[1].log.extend(0..100);
    assert_eq!(rig.serve_for(SECOND, |sent| (sent.partition == 1).then_some(Verdict::Ack)).committed_on(1), 100);
}

#[test]
fn a_failing_record_does_not_keep_its_batch() {
    let mut rig = Rig::new(&[UNORDERED], |it| {
        (it.retry.mode, it.retry.attempts, it.max_in_flight.bytes) = (RetryMode::Record, None, 2000 * RECORD_BYTES);
    });
    rig.assign(0..30_000).serve_for(60 * SECOND, |sent| Some(ack_if(sent.offset % 100 != 0)));
    assert_eq!(rig.core.in_flight(), Bound { records: 300, bytes: 2 * 300 * RECORD_BYTES });
    assert_eq!((rig.times_emitted(29_999), rig.serve(|_| Verdict::Ack).committed()), (1, 30_000));
}

#[test]
fn scattered_records_that_are_given_up_are_not_in_a_row_once_their_batch_is_gone() {
    let mut rig = Rig::new(&[UNORDERED], |it| {
        (it.retry.mode, it.retry.give_up, it.retry.max_in_a_row) = (RetryMode::Record, GiveUp::DeadLetter, 2);
    });
    rig.assign(0..100).serve(|sent| ack_if(sent.offset % 10 != 0 || sent.letter.is_some()));
    assert_eq!((rig.stop(), rig.letters().len(), rig.committed()), (None, 10, 100));
}

#[test]
fn a_held_partition_leaves_room_for_the_others() {
    for mode in [RetryMode::Rewind, RetryMode::Record] {
        let mut rig = Rig::new(&[BULK], |it| (it.retry.mode, it.max_in_flight.records) = (mode, 100));
        rig.refuses = |partition, _, _| (partition == 0).then_some(Refusal::Hold);
        assert_eq!(rig.assign(0..1000).assign(0..1000).serve(|_| Verdict::Ack).committed_on(1), 1000);
    }
}

#[test]
fn memory_does_not_grow_with_history_even_behind_a_stuck_record() {
    let cases = [RetryMode::Rewind, RetryMode::Record].into_iter().flat_map(|mode| [(mode, -1), (mode, 0)]);
    for (mode, stuck) in cases {
        let [short, long] = [20_000, 100_000].map(|records| memory_after(records, mode, stuck));
        assert!(long < short + 64 * 1024, "{mode:?}, stuck at {stuck}: {short} bytes, and later {long}");
    }
}

/// What the core holds after records of which some are given up and some need a second attempt.
fn memory_after(records: i64, mode: RetryMode, stuck: i64) -> i64 {
    let mut rig = Rig::new(&[single(8, Order::Key)], |it| {
        (it.retry.mode, it.retry.give_up, it.max_in_flight.records) = (mode, GiveUp::DeadLetter, 100);
    });
    rig.key = |offset| Some(offset as u64);
    rig.refuses = |_, offset, attempt| match offset % 4 {
        1 => Some(Refusal::Invalid),
        2 if attempt == 1 => Some(Refusal::Retry),
        _ => None,
    };
    rig.assign(0..records).serve_for(100_000 * SECOND, |sent| (sent.offset != stuck).then_some(Verdict::Ack));
    assert_eq!(rig.core.status(rig.partitions[0].id).unwrap().position, records);
    let Rig { core, .. } = rig;
    -allocation_counter::measure(move || drop(core)).bytes_current
}

#[test]
fn tuples_of_given_up_records_do_not_pile_up_at_a_stalled_sink() {
    let [short, long] = [2_000, 20_000].map(|records| {
        let mut rig = Rig::new(&[single(1, Order::Partition), UNORDERED], |it| {
            (it.retry.give_up, it.retry.max_in_a_row, it.max_in_flight.records) = (GiveUp::Skip, u64::MAX, 100);
        });
        assert_eq!(rig.assign(0..records).serve_for(SECOND, |sent| (sent.sink == 1).then(reject)).committed(), records);
        let Rig { core, .. } = rig;
        -allocation_counter::measure(move || drop(core)).bytes_current
    });
    assert!(long < short + 4096, "{short} bytes, and later {long}");
}

/// How many records each partition has sent after ten seconds.
fn sent_at_rate<const N: usize>(rate: f64, backlogs: [i64; N]) -> [usize; N] {
    let mut rig = Rig::new(&[BULK], |it| it.rate = Some(rate));
    for (partition, backlog) in backlogs.into_iter().enumerate() {
        rig.assign(0..backlog);
        rig.core.handle_log_end(rig.partitions[partition].id, backlog);
    }
    rig.serve_for(10 * SECOND, |_| Some(Verdict::Ack));
    std::array::from_fn(|partition| rig.sent.iter().filter(|sent| sent.partition == partition).count())
}

#[test]
fn the_rate_is_shared_by_backlog() {
    let [large, small] = sent_at_rate(1000.0, [300_000, 100_000]);
    assert!((9900..=10_000).contains(&(large + small)) && (2600..2900).contains(&small), "{large} and {small}");
}

#[test]
fn a_small_backlog_is_not_starved_and_leaves_its_share_to_others() {
    let [large, small] = sent_at_rate(1000.0, [1_000_000, 20]);
    assert!(small == 20 && (9900..=9980).contains(&large), "{large} and {small}");
}

#[test]
fn a_rate_below_one_a_second_is_kept() {
    assert_eq!(sent_at_rate(0.25, [100]), [2]);
}

#[test]
fn a_stall_is_not_followed_by_a_burst() {
    let mut rig = Rig::new(&[BULK], |it| it.rate = Some(100.0));
    rig.assign([]).wait(60 * SECOND).partitions[0].log.extend(0..1000);
    assert!((100..=126).contains(&rig.wait(SECOND).sent.len()), "{} in a second", rig.sent.len());
}
