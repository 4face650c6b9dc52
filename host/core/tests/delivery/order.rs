//! Which tuples wait for each other, and what record mode sends again.

use spouthost_core::{Order, RetryMode, SinkPolicy, Verdict};

use crate::rig::*;

/// Records 0 to 5, whose keys are even, odd, even, odd, null and null.
fn keyed(sinks: &[SinkPolicy], mode: RetryMode) -> Rig {
    let mut rig = Rig::new(sinks, |it| it.retry.mode = mode);
    rig.key = |offset| (offset < 4).then_some(offset as u64 % 2);
    rig.assign(0..6).run();
    rig
}

#[test]
fn key_order_has_one_tuple_of_each_key_in_flight() {
    let mut rig = keyed(&[single(16, Order::Key)], RetryMode::Record);
    assert_eq!(rig.in_flight(), [0, 1, 4, 5]);
    assert_eq!(rig.ack([1]).run().in_flight(), [0, 4, 5, 3]);
}

#[test]
fn partition_order_has_one_tuple_of_each_partition_in_flight() {
    let mut rig = keyed(&[single(16, Order::Partition)], RetryMode::Record);
    assert_eq!(rig.assign(10..12).run().in_flight(), [0, 10]);
    assert_eq!(rig.ack([0]).run().in_flight(), [10, 1]);
}

#[test]
fn no_order_is_limited_only_by_the_concurrency() {
    let mut rig = keyed(&[single(4, Order::None)], RetryMode::Record);
    assert_eq!(rig.in_flight(), [0, 1, 2, 3]);
    assert_eq!(rig.ack([2]).run().in_flight(), [0, 1, 3, 4]);
}

#[test]
fn in_record_mode_a_key_waits_behind_its_retry_and_others_flow() {
    let mut rig = keyed(&[single(16, Order::Key)], RetryMode::Record);
    rig.fail(0).ack([1, 4, 5]).run().ack([3]).serve(|_| Verdict::Ack);
    assert_eq!((rig.emitted(), rig.rewinds(), rig.committed()), (vec![0, 1, 4, 5, 3, 0, 2], vec![], 6));
}

#[test]
fn record_mode_sends_only_the_failed_tuple_to_the_sink_that_failed_it() {
    let mut rig = keyed(&[UNORDERED, BULK], RetryMode::Record);
    rig.fail(2).serve(|_| Verdict::Ack);
    let again: Vec<_> = rig.sent[12..].iter().map(|sent| (sent.sink, sent.offset)).collect();
    assert_eq!((again, rig.core.counts().transformed), (vec![(0, 2)], 6));
}

#[test]
fn at_a_bulk_sink_too_later_tuples_of_the_key_wait_behind_a_retry() {
    let mut rig = Rig::new(&[BULK], |it| it.retry.mode = RetryMode::Record);
    rig.key = |offset| Some(offset as u64 % 3);
    rig.assign([0]).run().fail(0).partitions[0].log.extend(1..8);
    assert_eq!(rig.serve(|_| Verdict::Ack).emitted(), [0, 1, 2, 4, 5, 7, 0, 3, 6]);
}

#[test]
fn a_replay_waits_for_the_earlier_copy_of_its_key() {
    let mut rig = keyed(&[single(16, Order::Key)], RetryMode::Rewind);
    assert_eq!(rig.fail(0).ack([4, 5]).wait(SECOND).ack([0]).run().in_flight(), [1, 2]);
    assert_eq!(rig.ack([1]).run().in_flight(), [2, 1]);
}
