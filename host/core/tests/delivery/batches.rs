//! How tuples are gathered into batches, and how a batch that is not acked is sent again.

use std::time::Duration;

use spouthost_core::{Batching, GiveUp, Guarantee, Order, RetryMode, Settings, Verdict};

use crate::fakes::RECORD_BYTES;
use crate::rig::*;

const EIGHT: Batching =
    Batching { records: 8, bytes: usize::MAX, wait: Duration::ZERO, mixes_destinations: false, is_serial: false };

fn batching(concurrency: usize, batching: Batching, change: impl FnOnce(&mut Settings)) -> Rig {
    let mut rig = Rig::new(&[single(concurrency, Order::Key)], |settings| {
        (settings.retry.mode, settings.retry.give_up) = (RetryMode::Record, GiveUp::Skip);
        change(settings);
    });
    rig.core.set_sink_batching(0, batching);
    rig
}

/// Answers the batches in flight until none is left, an hour at most. Returns the offsets of each.
fn serve(rig: &mut Rig, mut verdict: impl FnMut(&mut Rig, &[Sent]) -> Verdict) -> Vec<Vec<i64>> {
    let (mut batches, end) = (Vec::new(), rig.now + 3600 * SECOND);
    while rig.now < end {
        let Some(first) = rig.run().unanswered.front().copied() else {
            rig.now = rig.core.poll_timeout().unwrap_or(end);
            continue;
        };
        let ids = rig.core.batch_with(0, first.id).unwrap();
        let batch = Vec::from_iter(rig.unanswered.drain(..(ids.end - ids.start) as usize));
        let verdict = verdict(rig, &batch);
        rig.judge(first, verdict);
        batches.push(batch.iter().map(|sent| sent.offset).collect());
    }
    batches
}

fn bad_at(offset: i64, verdict: Verdict) -> impl FnMut(&mut Rig, &[Sent]) -> Verdict {
    move |_, batch| if batch.iter().any(|sent| sent.offset == offset) { verdict.clone() } else { Verdict::Ack }
}

fn list(ranges: impl IntoIterator<Item = std::ops::Range<i64>>) -> Vec<Vec<i64>> {
    ranges.into_iter().map(Vec::from_iter).collect()
}

#[test]
fn a_key_fills_one_batch_in_order_and_is_never_in_two() {
    let mut rig = batching(4, EIGHT, |_| {});
    rig.key = |offset| (offset < 10).then_some(0);
    assert_eq!(rig.assign(0..12).run().in_flight(), [0, 1, 2, 3, 4, 5, 6, 7, 10, 11]);
    assert_eq!(serve(&mut rig, |_, _| Verdict::Ack), list([0..8, 10..12, 8..10]));
}

#[test]
fn serial_batches_of_different_partitions_go_side_by_side_and_each_partition_keeps_its_order() {
    let mut rig = batching(4, Batching { is_serial: true, ..EIGHT }, |_| {});
    assert_eq!(rig.assign(0..12).assign_at(100, 100..120).run().in_flight(), list([0..8, 100..108]).concat());
    let is_bad = |offset: &i64| offset % 5 == 1;
    let batches =
        serve(&mut rig, |_, batch| if batch.iter().any(|it| is_bad(&it.offset)) { reject() } else { Verdict::Ack });
    let settled = batches.into_iter().filter(|batch| batch.len() == 1 || !batch.iter().any(is_bad)).flatten();
    assert_eq!(settled.partition::<Vec<_>, _>(|&offset| offset < 100), ((0..12).collect(), (100..120).collect()));
}

#[test]
fn a_batch_that_is_not_full_waits_unless_the_partition_is_drained() {
    let mut rig = batching(1, Batching { wait: SECOND, ..EIGHT }, |_| {});
    assert_eq!(rig.assign(0..3).wait(SECOND / 2).in_flight(), []);
    assert_eq!(rig.wait(SECOND / 2).in_flight(), [0, 1, 2]);

    let mut rig = batching(1, Batching { wait: SECOND, ..EIGHT }, |it| it.guarantee = Guarantee::AtMostOnce);
    assert_eq!(rig.assign(0..3).run().in_flight(), []);
    assert_eq!(rig.revoke(0).run().in_flight(), [0, 1, 2]);
}

#[test]
fn a_batch_has_one_destination_and_a_large_tuple_goes_alone() {
    let mut rig = batching(1, Batching { bytes: 3 * RECORD_BYTES, ..EIGHT }, |_| {});
    rig.preview = |tuples| tuples.with_routes(|_, offset| offset as u64 % 2);
    let batches = serve(rig.assign_at(94, 94..102), |_, _| Verdict::Ack);
    assert_eq!(batches, [vec![94, 96, 98], vec![95, 97], vec![99], vec![100], vec![101]]);
}

#[test]
fn a_full_batch_does_not_wait_for_an_older_one_to_fill() {
    let mut rig = batching(4, Batching { wait: SECOND, ..EIGHT }, |_| {});
    rig.preview = |tuples| tuples.with_routes(|_, offset| u64::from(offset > 0));
    assert_eq!(rig.assign(0..20).run().in_flight(), Vec::from_iter(1..17));
    assert_eq!(rig.wait(SECOND).in_flight()[16..], [0, 17, 18, 19]);
}

#[test]
fn a_refused_batch_is_halved_until_the_bad_record_stands_alone_and_only_that_is_charged() {
    for guarantee in [Guarantee::AtLeastOnce, Guarantee::AtMostOnce] {
        let mut rig = batching(1, EIGHT, |it| it.guarantee = guarantee);
        rig.key = |offset| Some(offset as u64 % 2);
        let batches = serve(rig.assign(0..8), bad_at(5, reject()));
        assert_eq!(batches, list([0..8, 0..4, 4..8, 4..6, 4..5, 5..6, 6..8]));
        assert_eq!((rig.given_up(), rig.core.counts().failed, rig.committed()), (vec![(5, 1)], 1, 8));
    }
}

#[test]
fn a_batch_that_may_have_arrived_is_sent_again_whole_before_it_is_halved() {
    let mut rig = batching(1, Batching { records: 4, ..EIGHT }, |it| it.retry.attempts = Some(2));
    let batches = serve(rig.assign(0..4), bad_at(3, fail()));
    assert_eq!(batches, list([0..4, 0..4, 0..4, 0..2, 2..4, 2..3, 3..4, 3..4]));
    assert_eq!(rig.given_up(), [(3, 2)]);
}

#[test]
fn at_most_once_never_repeats_a_batch_that_may_have_arrived() {
    let mut rig = batching(1, EIGHT, |it| it.guarantee = Guarantee::AtMostOnce);
    assert_eq!(serve(rig.assign(0..10), bad_at(5, fail())), list([0..8, 8..10]));
    assert_eq!(rig.given_up().len(), 8);
}

#[test]
fn an_outage_leaves_a_batch_whole_and_first_in_line() {
    let mut rig = batching(1, EIGHT, |_| {});
    let back_at = rig.now + 60 * SECOND;
    let mut batches = serve(rig.assign(0..20), |rig, _| if rig.now < back_at { unavailable() } else { Verdict::Ack });
    batches.dedup();
    assert_eq!((batches, rig.core.counts().failed), (list([0..8, 8..16, 16..20]), 0));
}

#[test]
fn batches_stay_smaller_after_one_was_too_large_and_grow_again() {
    let mut rig = batching(1, EIGHT, |_| {});
    let mut refusals = 1..=1;
    let batches = serve(rig.assign((0..2000).map(|it| it * 2)), |rig, batch| match refusals.next() {
        Some(_) => {
            rig.core.handle_too_large(0, batch[0].id);
            reject()
        }
        None => Verdict::Ack,
    });
    assert_eq!([0, 1, 200, 201].map(|index| batches[index].len()), [8, 4, 4, 8]);
}

#[test]
fn the_rate_counts_batches() {
    let mut rig = batching(16, EIGHT, |_| {});
    rig.core.set_sink_rate(0, 2.0);
    assert_eq!(rig.assign(0..80).wait(SECOND + SECOND / 4).in_flight().len(), 3 * 8);
}
