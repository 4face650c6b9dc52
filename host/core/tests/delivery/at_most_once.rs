//! With no crash, at-most-once delivers every record that it commits, or gives it up, or names it.

use spouthost_core::{GiveUp, Guarantee, Notice, Refusal, Remedy, Verdict, Wait};

use crate::rig::*;

fn abandoned(rig: &Rig) -> Vec<i64> {
    let named = rig.notices.iter().filter_map(|notice| match notice {
        Notice::Abandoned { offsets, .. } => Some(offsets.iter().cloned().flatten()),
        _ => None,
    });
    named.flatten().collect()
}

#[test]
fn full_batches_resume_after_a_refused_one() {
    let mut rig = Rig::new(&[BULK], |it| it.guarantee = Guarantee::AtMostOnce);
    let (mut arrived, mut round_trips) = (Vec::new(), 0);
    rig.assign(0..5000);
    while !rig.run().unanswered.is_empty() {
        let batch = std::mem::take(&mut rig.unanswered);
        let verdict = match (batch.iter().any(|sent| sent.offset == 50), batch.len()) {
            (false, _) => Verdict::Ack,
            (true, 1) => reject(),
            (true, _) => Verdict::Suspect { may_have_arrived: false },
        };
        arrived.extend(batch.iter().filter(|_| verdict == Verdict::Ack).map(|sent| sent.offset));
        batch.into_iter().for_each(|sent| _ = rig.judge(sent, verdict.clone()));
        round_trips += 1;
    }
    assert_eq!(arrived, Vec::from_iter((0..5000).filter(|&offset| offset != 50)));
    assert!(round_trips < 50, "{round_trips} round trips");
}

#[test]
fn what_a_drain_or_a_lost_partition_leaves_undelivered_is_named_and_counted() {
    for is_lost in [false, true] {
        let mut rig = Rig::new(&[UNORDERED], |it| it.guarantee = Guarantee::AtMostOnce);
        rig.assign(0..5).run().ack([0, 2]);
        if is_lost { rig.lose(0) } else { rig.revoke(0) }.wait(30 * SECOND);
        assert_eq!((abandoned(&rig), rig.core.counts().abandoned), (vec![1, 3, 4], 3));
    }
}

#[test]
fn what_a_stop_leaves_undelivered_is_named() {
    let mut rig = Rig::new(&[UNORDERED], |it| (it.guarantee, it.retry.max_in_a_row) = (Guarantee::AtMostOnce, 1));
    rig.assign(0..5).run().fail(0).ack([3]).fail(1).run();
    assert_eq!((rig.stop().unwrap().0, abandoned(&rig)), (1, vec![1, 2, 4]));
}

#[test]
fn a_record_is_not_committed_while_its_dead_letter_cannot_be_written() {
    let mut rig =
        Rig::new(&[BULK], |it| (it.guarantee, it.retry.give_up) = (Guarantee::AtMostOnce, GiveUp::DeadLetter));
    rig.refuses = |_, offset, _| (offset % 2 == 1).then_some(Refusal::Invalid);
    rig.core.set_sink_room(1, 0);
    assert_eq!(rig.assign(0..5).serve(|_| Verdict::Ack).committed(), 1);
    let blocker = rig.core.unstick(rig.partitions[0].id, Remedy::Skip, None, rig.now).unwrap();
    assert_eq!((blocker.wait, rig.serve(|_| Verdict::Ack).committed()), (Wait::DeadLetter, 3));
    rig.core.set_sink_room(1, 10);
    assert_eq!((rig.serve(|_| Verdict::Ack).committed(), rig.letters()), (5, vec![(3, true)]));
}
