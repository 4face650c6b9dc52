//! A pause stops the output, and loses or repeats nothing.

use spouthost_core::{Guarantee, Order, Refusal, Remedy, RetryMode, Verdict, Wait};

use crate::rig::*;

fn pause(rig: &mut Rig, paused: bool) -> &mut Rig {
    rig.core.set_paused(rig.partitions[0].id, paused);
    rig
}

#[test]
fn only_what_a_sink_has_begun_finishes_and_retries_wait_too() {
    let mut rig = Rig::new(&[single(4, Order::Key)], |it| it.retry.mode = RetryMode::Record);
    rig.key = |offset| Some(offset.max(1) as u64);
    rig.assign(0..100).run().fail(2).run();
    assert_eq!(pause(&mut rig, true).serve(|_| Verdict::Ack).emitted(), [0, 2, 3, 4, 5]);
    assert_eq!(rig.core.blocker(rig.partitions[0].id).unwrap().wait, Wait::Paused);
    assert_eq!((pause(&mut rig, false).serve(|_| Verdict::Ack).committed(), rig.emitted().len()), (100, 101));
}

#[test]
fn a_bulk_sink_gives_back_its_queue() {
    let mut rig = Rig::new(&[BULK], |_| {});
    rig.assign(0..4).run();
    assert_eq!(pause(&mut rig, true).run().cancelled.len(), 4);
    rig.serve(|sent| if sent.offset < 2 { Verdict::Ack } else { Verdict::Withdrawn });
    assert_eq!(pause(&mut rig, false).serve(|_| Verdict::Ack).emitted(), [0, 1, 2, 3, 2, 3]);
}

#[test]
fn a_paused_partition_is_let_go_without_waiting_for_what_it_holds_back() {
    let mut rig = Rig::new(&[UNORDERED], |it| it.retry.mode = RetryMode::Record);
    rig.assign(0..3).run().fail(1).ack([0]);
    assert!(pause(&mut rig, true).revoke(0).run().partitions[0].released.is_none());
    assert!(rig.ack([2]).run().partitions[0].released.is_some());
    assert_eq!((rig.committed(), rig.partitions[0].ranges.last().unwrap().len()), (1, 1));
}

#[test]
fn a_paused_partition_s_blocker_is_given_up_and_committed_at_once() {
    for guarantee in [Guarantee::AtMostOnce, Guarantee::AtLeastOnce, Guarantee::ExactlyOnce] {
        for (remedy, letters) in [(Remedy::Skip, 0), (Remedy::DeadLetter, 1)] {
            let mut rig = Rig::new(&[BULK], |it| it.guarantee = guarantee);
            rig.refuses = |_, offset, _| (offset == 1).then_some(Refusal::Invalid);
            rig.assign(0..5).serve(|_| Verdict::Ack);
            let (id, now) = (rig.partitions[0].id, rig.now);
            pause(&mut rig, true).core.unstick(id, remedy, None, now).unwrap();
            rig.serve(|_| Verdict::Ack);
            assert_eq!((rig.committed(), rig.letters().len(), rig.emitted()), (2, letters, vec![0]), "{guarantee:?}");
        }
    }
}
