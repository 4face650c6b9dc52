//! A destination that is not open holds up only its own tuples, and a foreseen rejection costs no transaction.

use spouthost_core::{Availability, GiveUp, Guarantee, Notice, Rejection, Remedy, Tuples, Verdict};

use crate::fakes::Output;
use crate::rig::*;

const ODD: u64 = 1;

/// A bulk sink whose destination for odd offsets is closed.
fn with_odd_closed(guarantee: Guarantee) -> Rig {
    let mut rig = Rig::new(&[BULK], |it| it.guarantee = guarantee);
    rig.key = |_| Some(7);
    rig.preview = |tuples| tuples.with_routes(|_, offset| offset as u64 % 2);
    rig.core.set_destination_availability(0, ODD, Availability::Closed("missing".into()));
    rig
}

fn serve_after_opening(rig: &mut Rig) -> &mut Rig {
    rig.core.set_destination_availability(0, ODD, Availability::Open);
    rig.serve(|_| Verdict::Ack)
}

#[test]
fn other_destinations_pass_one_that_is_closed_and_it_keeps_its_order() {
    for guarantee in [Guarantee::AtLeastOnce, Guarantee::ExactlyOnce] {
        let mut rig = with_odd_closed(guarantee);
        assert_eq!(rig.assign(0..6).serve_for(61 * SECOND, |_| Some(Verdict::Ack)).emitted(), [0, 2, 4]);
        assert_eq!((serve_after_opening(&mut rig).emitted(), rig.committed()), (vec![0, 2, 4, 1, 3, 5], 6));
        let [reminders @ .., Notice::Available { .. }] = &rig.notices[..] else { panic!("{:?}", rig.notices) };
        assert_eq!((reminders.len(), rig.aborts), (3, 0));
    }
}

#[test]
fn at_most_once_commits_nothing_for_a_destination_that_is_closed() {
    let mut rig = with_odd_closed(Guarantee::AtMostOnce);
    assert_eq!((rig.assign(0..4).serve(|_| Verdict::Ack).emitted(), rig.committed()), (vec![0], 1));
    assert_eq!((serve_after_opening(&mut rig).emitted(), rig.committed()), (vec![0, 1, 2, 3], 4));
}

#[test]
fn a_skip_ends_the_wait_for_a_destination_and_the_outage() {
    for guarantee in [Guarantee::AtMostOnce, Guarantee::AtLeastOnce, Guarantee::ExactlyOnce] {
        let mut rig = with_odd_closed(guarantee);
        rig.assign(0..3).serve(|_| Verdict::Ack);
        rig.core.unstick(rig.partitions[0].id, Remedy::Skip, Some(1), rig.now).unwrap();
        assert_eq!((rig.serve(|_| Verdict::Ack).committed(), rig.times_emitted(1)), (3, 0), "{guarantee:?}");
        assert_eq!(rig.core.sinks().next().unwrap().outage, None);
        assert!(rig.core.is_destination_open(0, ODD));
    }
}

#[test]
fn tuples_that_a_sink_returns_spoil_no_transaction() {
    let mut rig = Rig::new(&[BULK], |it| it.guarantee = Guarantee::ExactlyOnce);
    for sent in std::mem::take(&mut rig.assign(0..3).run().unanswered) {
        rig.core.handle_returned(0, sent.id..sent.id + 1);
    }
    assert_eq!((rig.serve(|_| Verdict::Ack).emitted(), rig.committed(), rig.aborts), (vec![0, 1, 2, 0, 1, 2], 3, 0));
}

/// The second sink rejects offsets 2 and 3.
fn foresee_rejections(tuples: Output) -> Output {
    let rejected = tuples.of(1).iter().zip(tuples.sources(1)).filter(|(tuple, _)| [2, 3].contains(&tuple.offset));
    let rejections = rejected.map(|(_, &record)| Rejection { record: record as usize, sink: 1, reason: "no".into() });
    let rejections = rejections.collect();
    tuples.with_rejections(rejections)
}

#[test]
fn a_foreseen_rejection_reaches_no_sink_and_spoils_no_transaction() {
    for (give_up, emitted, committed) in [(GiveUp::DeadLetter, &[0, 1, 4][..], 5), (GiveUp::Stop, &[0, 1], 2)] {
        let mut rig =
            Rig::new(&[BULK, BULK], |it| (it.guarantee, it.retry.give_up) = (Guarantee::ExactlyOnce, give_up));
        rig.preview = foresee_rejections;
        rig.assign(0..5).serve(|_| Verdict::Ack);
        assert_eq!((rig.emitted(), rig.committed(), rig.aborts), (emitted.repeat(2), committed, 0));
        assert_eq!(rig.letters().len(), if give_up == GiveUp::Stop { 0 } else { 2 });
    }
}
