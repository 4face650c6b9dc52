//! A sink's outage costs no record an attempt, and a bad record is not taken for an outage for ever.

use std::time::Duration;

use spouthost_core::{GiveUp, Notice, Order, RetryMode, SinkPolicy, Verdict};

use crate::rig::*;

const MODES: [RetryMode; 2] = [RetryMode::Rewind, RetryMode::Record];

fn skipping(sinks: &[SinkPolicy], mode: RetryMode, attempts: u32) -> Rig {
    Rig::new(sinks, |it| (it.retry.mode, it.retry.give_up, it.retry.attempts) = (mode, GiveUp::Skip, Some(attempts)))
}

#[test]
fn an_unavailable_sink_is_waited_for_with_back_off() {
    for (sink, mode) in [BULK, UNORDERED].into_iter().flat_map(|sink| MODES.map(|mode| (sink, mode))) {
        let mut rig = skipping(&[sink], mode, 1);
        rig.assign(0..3).serve(|_| unavailable());
        assert!((360..380).contains(&rig.sent.len()), "{} probes in an hour", rig.sent.len());
        assert_eq!((rig.serve(|_| Verdict::Ack).committed(), rig.given_up()), (3, vec![]));
        assert!(matches!(rig.notices[..], [Notice::Unavailable { .. }, .., Notice::Available { .. }]));
    }
}

#[test]
fn the_wait_that_a_sink_asks_for_is_kept_however_long() {
    let throttle =
        |wait| Verdict::Unavailable { reason: "429".into(), may_have_arrived: false, retry_after: Some(wait) };
    let mut rig = Rig::emitting(0..2);
    assert_eq!(rig.answer(0, throttle(60 * SECOND)).ack([1]).wait(59 * SECOND).in_flight(), []);
    assert_eq!(rig.wait(SECOND).in_flight(), [0]);
    assert_eq!(rig.answer(0, throttle(Duration::MAX)).wait(3600 * SECOND).in_flight(), []);
}

#[test]
fn twenty_different_failures_are_an_outage_and_their_attempts_are_refunded() {
    for mode in MODES {
        let mut rig = skipping(&[UNORDERED], mode, 3);
        assert_eq!(rig.assign(0..30).serve(|_| fail()).given_up(), []);
        // Its probes before the first ack cost nothing either.
        let mut is_up = false;
        let mut charged = 0;
        rig.serve(|sent| {
            is_up |= sent.offset != 5;
            charged += usize::from(is_up && sent.offset == 5);
            ack_if(sent.offset != 5)
        });
        assert_eq!((charged, rig.given_up(), rig.committed()), (3, vec![(5, 3)], 30));
    }
}

#[test]
fn nineteen_different_failures_are_the_records_own() {
    assert_eq!(skipping(&[UNORDERED], RetryMode::Record, 3).assign(0..19).serve(|_| fail()).given_up().len(), 19);
}

#[test]
fn a_bulk_sink_is_believed_however_many_records_it_fails() {
    assert_eq!(skipping(&[BULK], RetryMode::Record, 3).assign(0..50).serve(|_| fail()).given_up().len(), 50);
}

#[test]
fn a_long_run_of_bad_records_is_probed_past_and_given_up() {
    for (concurrency, mode) in [1, 16, 64].into_iter().flat_map(|most| MODES.map(|mode| (most, mode))) {
        let mut rig = skipping(&[single(concurrency, Order::Key)], mode, 3);
        rig.assign(0..200).serve(|sent| ack_if(!(10..110).contains(&sent.offset)));
        assert_eq!((rig.given_up().len(), rig.committed()), (100, 200), "{concurrency} at a time, {mode:?}");
    }
}

#[test]
fn a_run_of_bad_records_ends_although_another_sink_failed_them_first() {
    let mut rig = skipping(&[BULK, UNORDERED], RetryMode::Record, 5);
    rig.assign(0..31).run();
    (0..30).fold(&mut rig, Rig::fail);
    rig.serve_for(Duration::ZERO, |sent| (sent.offset < 30).then(fail));
    assert_eq!(rig.serve(|sent| ack_if(sent.sink == 0 || sent.offset == 30)).committed(), 31);
}

#[test]
fn a_bad_record_with_nothing_behind_it_is_given_up_after_an_outage() {
    for mode in MODES {
        let mut rig = skipping(&[single(16, Order::Partition)], mode, 3);
        rig.assign(0..3).serve(|_| unavailable()).serve(|sent| ack_if(sent.offset != 0));
        assert_eq!((rig.given_up(), rig.committed()), (vec![(0, 3)], 3));
    }
}

#[test]
fn failures_amid_an_outage_cost_nothing() {
    let mut rig = skipping(&[UNORDERED], RetryMode::Record, 1);
    let mut answers = [unavailable(), fail(), fail()].into_iter().cycle();
    assert_eq!(rig.assign([0]).serve(|_| answers.next().unwrap()).given_up(), []);
}

#[test]
fn a_refused_batch_charges_only_the_record_that_is_refused_alone() {
    for mode in MODES {
        let mut rig = skipping(&[BULK], mode, 1);
        rig.assign(0..8).serve(|sent| match sent.alone {
            true => ack_if(sent.offset != 5),
            false => Verdict::Suspect { may_have_arrived: false },
        });
        assert_eq!((rig.given_up(), rig.committed()), (vec![(5, 1)], 8));
    }
}

fn reset() -> Verdict {
    Verdict::Unavailable { reason: "reset".into(), may_have_arrived: true, retry_after: None }
}

#[test]
fn trouble_that_follows_one_record_is_that_record_s() {
    for (mode, concurrency) in MODES.into_iter().flat_map(|mode| [(mode, 1), (mode, 4), (mode, 64)]) {
        let mut rig = skipping(&[single(concurrency, Order::None)], mode, 3);
        rig.assign(0..30).serve(|sent| if [5, 6, 20].contains(&sent.offset) { reset() } else { Verdict::Ack });
        let mut given_up = rig.given_up();
        given_up.sort();
        assert_eq!((given_up, rig.committed()), (vec![(5, 3), (6, 3), (20, 3)], 30), "{mode:?}, {concurrency}");
        assert_eq!(rig.times_emitted(29), 1);
    }
}

#[test]
fn an_outage_that_begins_in_mid_flight_is_no_record_s() {
    for first_failing in 0..30 {
        let mut rig = skipping(&[single(8, Order::None)], RetryMode::Record, 1);
        // A slow request fails too, after later ones have succeeded.
        rig.assign(0..31)
            .serve(|sent| if sent.offset < first_failing && sent.offset != 2 { Verdict::Ack } else { reset() });
        assert_eq!(rig.given_up(), [], "from {first_failing}");
        assert_eq!(rig.serve(|_| Verdict::Ack).committed(), 31);
    }
}

#[test]
fn a_sink_that_turns_away_a_third_of_all_tuples_costs_no_record() {
    let mut rig = skipping(&[single(16, Order::None)], RetryMode::Record, 3);
    let mut random = fastrand::Rng::with_seed(1);
    rig.assign(0..5000).serve(|_| if random.u8(..3) == 0 { reset() } else { Verdict::Ack });
    assert_eq!((rig.given_up(), rig.committed()), (vec![], 5000));
}

#[test]
fn a_record_is_blamed_even_while_others_are_turned_away_at_times() {
    let mut rig = skipping(&[single(4, Order::None)], RetryMode::Record, 3);
    let mut random = fastrand::Rng::with_seed(1);
    rig.assign(0..5000).serve(|sent| if sent.offset == 5 || random.u8(..10) == 0 { reset() } else { Verdict::Ack });
    assert_eq!((rig.given_up(), rig.committed()), (vec![(5, 3)], 5000));
}

#[test]
fn how_many_failures_mean_an_outage_is_a_setting() {
    for (most, given_up) in [(2, 1), (20, 19), (1000, 30)] {
        let mut rig = skipping(&[single(1, Order::None)], RetryMode::Record, 1);
        rig.core.set_outage_after(most);
        assert_eq!(rig.assign(0..30).serve(|_| fail()).given_up().len(), given_up);
    }
}

#[test]
fn a_tuple_that_a_healthy_sink_turns_away_is_sent_again_at_once_and_pauses_nothing() {
    for mode in MODES {
        let mut rig = skipping(&[single(16, Order::Key)], mode, 1);
        let mut requests = 0;
        rig.assign(0..1000).serve_for(Duration::ZERO, |_| {
            requests += 1;
            Some(if requests % 100 == 50 { reset() } else { Verdict::Ack })
        });
        assert_eq!((rig.committed(), rig.sent.len(), rig.given_up()), (1000, 1010, vec![]));
    }
}

#[test]
fn a_healthy_sink_that_goes_down_gets_only_a_few_more_requests() {
    let mut rig = skipping(&[single(1, Order::None)], RetryMode::Record, 1);
    rig.assign(0..1000).serve_for(Duration::ZERO, |sent| Some(if sent.offset < 500 { Verdict::Ack } else { reset() }));
    assert_eq!(rig.sent.len(), 502);
    assert_eq!((rig.serve(|_| reset()).serve(|_| Verdict::Ack).committed(), rig.given_up()), (1000, vec![]));
}

#[test]
fn a_healthy_sink_that_asks_for_a_wait_gets_it() {
    let throttle = Verdict::Unavailable { reason: "503".into(), may_have_arrived: true, retry_after: Some(SECOND) };
    let mut rig = skipping(&[single(1, Order::None)], RetryMode::Record, 1);
    rig.assign(0..1000);
    rig.serve_for(SECOND / 2, |sent| Some(if sent.offset == 500 { throttle.clone() } else { Verdict::Ack }));
    assert_eq!(rig.sent.len(), 501);
}
