//! The record that blocks a partition, and an operator's remedies for it.

use spouthost_core::{Blocker, GiveUp, Guarantee, NoRemedy, Order, Refusal, Remedy, RetryMode, Verdict, Wait};

use crate::rig::*;

const GUARANTEES: [Guarantee; 3] = [Guarantee::AtMostOnce, Guarantee::AtLeastOnce, Guarantee::ExactlyOnce];

impl Rig {
    fn blocker(&self) -> Option<Blocker> {
        self.core.blocker(self.partitions[0].id)
    }

    fn waits(&self) -> Option<(i64, Wait)> {
        self.blocker().map(|blocker| (blocker.offset, blocker.wait))
    }

    fn unstick(&mut self, remedy: Remedy) -> Result<i64, NoRemedy> {
        self.core.unstick(self.partitions[0].id, remedy, None, self.now).map(|blocker| blocker.offset)
    }

    /// Acks everything, with no time passing.
    fn ack_all(&mut self) -> &mut Self {
        self.serve_for(SECOND / 1000, |_| Some(Verdict::Ack))
    }
}

#[test]
fn a_failing_record_is_named_with_its_attempts_and_next_retry() {
    for mode in [RetryMode::Rewind, RetryMode::Record] {
        let mut rig = Rig::new(&[UNORDERED], |it| it.retry.mode = mode);
        assert_eq!(rig.assign(0..3).blocker(), None);
        assert_eq!(rig.run().waits(), Some((0, Wait::Verdict("sink".into()))));
        let blocker = rig.ack([0, 2]).fail(1).run().blocker().unwrap();
        assert_eq!((blocker.offset, blocker.attempts, blocker.wait), (1, 1, Wait::BackOff));
        assert_eq!((blocker.retry_at, &*blocker.cause.unwrap().message), (Some(rig.now + SECOND / 10), "failed"));
        assert_eq!(rig.serve(|_| Verdict::Ack).blocker(), None);
    }
}

#[test]
fn the_sink_that_is_named_is_the_one_that_has_not_answered() {
    let mut rig = Rig::new(&[BULK, single(0, Order::None)], |_| {});
    assert_eq!(rig.assign(0..2).run().ack([0]).run().waits(), Some((0, Wait::Room("sink".into()))));
}

#[test]
fn an_abort_does_not_hide_the_record_that_failed() {
    let mut rig = Rig::new(&[BULK], |it| it.guarantee = Guarantee::ExactlyOnce);
    assert_eq!(rig.assign(0..3).run().ack([0, 2]).fail(1).run().waits(), Some((1, Wait::BackOff)));
}

#[test]
fn a_record_that_is_only_on_its_way_is_not_given_up() {
    let mut rig = Rig::emitting(0..2);
    assert_eq!(rig.unstick(Remedy::Skip), Err(NoRemedy::NotStuck));
    let (id, now) = (rig.ack([0]).fail(1).partitions[0].id, rig.now);
    assert_eq!(rig.core.unstick(id, Remedy::Skip, Some(0), now), Err(NoRemedy::OtherRecord(1)));
    assert_eq!((rig.serve(|_| Verdict::Ack).given_up(), rig.committed()), (vec![], 2));
}

#[test]
fn a_held_or_stopped_record_takes_each_remedy_under_each_guarantee() {
    type Refuses = fn(usize, i64, u32) -> Option<Refusal>;
    let troubles: [(Refuses, Wait); 3] = [
        (|_, offset, _| (offset == 1).then_some(Refusal::Hold), Wait::Hold),
        (|_, offset, _| (offset == 1).then_some(Refusal::Unavailable), Wait::Unavailable("plugin".into())),
        (|_, offset, _| (offset == 1).then_some(Refusal::Invalid), Wait::Stopped),
    ];
    for guarantee in GUARANTEES {
        for (refuses, wait) in troubles.clone() {
            for (remedy, emitted, letters) in [
                (Remedy::Retry, vec![0, 1, 2, 3], vec![]),
                (Remedy::Skip, vec![0, 2, 3], vec![]),
                (Remedy::DeadLetter, vec![0, 2, 3], vec![(1, true)]),
            ] {
                let mut rig = Rig::new(&[BULK], |it| it.guarantee = guarantee);
                rig.refuses = refuses;
                assert_eq!(rig.assign(0..4).serve_for(SECOND, |_| Some(Verdict::Ack)).waits(), Some((1, wait.clone())));
                rig.refuses = |_, _, _| None;
                assert_eq!(rig.unstick(remedy), Ok(1));
                let outcome = (rig.ack_all().emitted(), rig.letters(), rig.committed());
                assert_eq!(outcome, (emitted, letters, 4), "{guarantee:?}, {wait:?}, {remedy:?}");
            }
        }
    }
}

#[test]
fn a_retry_that_fails_stops_the_partition_again() {
    let mut rig = Rig::new(&[UNORDERED], |it| it.retry.attempts = Some(2));
    rig.assign(0..2).serve(|sent| ack_if(sent.offset != 0)).unstick(Remedy::Retry).unwrap();
    let blocker = rig.serve(|sent| ack_if(sent.offset != 0)).blocker().unwrap();
    assert_eq!((blocker.wait, blocker.attempts, rig.times_emitted(0), rig.committed()), (Wait::Stopped, 3, 3, 0));
}

#[test]
fn a_tuple_that_is_backing_off_is_sent_at_once_or_lets_its_key_go() {
    for (remedy, emitted) in [(Remedy::Retry, vec![0, 0, 1]), (Remedy::Skip, vec![0, 1])] {
        let mut rig = Rig::new(&[single(8, Order::Partition)], |it| it.retry.mode = RetryMode::Record);
        rig.assign(0..2).run().fail(0).unstick(remedy).unwrap();
        assert_eq!((rig.ack_all().emitted(), rig.committed()), (emitted, 2));
    }
}

#[test]
fn a_retry_probes_an_unavailable_sink_at_once() {
    let mut rig = Rig::emitting([0]);
    assert_eq!(rig.answer(0, unavailable()).run().waits(), Some((0, Wait::Unavailable("sink".into()))));
    assert_eq!(rig.core.sinks().next().unwrap().outage.as_deref(), Some("down"));
    rig.unstick(Remedy::Retry).unwrap();
    assert_eq!((rig.ack_all().committed(), rig.core.sinks().next().unwrap().outage), (1, None));
}

#[test]
fn a_record_that_is_skipped_while_its_sink_has_no_room_is_never_sent() {
    for guarantee in GUARANTEES {
        let mut rig = Rig::new(&[BULK], |it| it.guarantee = guarantee);
        rig.core.set_sink_room(0, 0);
        rig.core.set_sink_obstacle(0, Some("no such topic".into()));
        assert_eq!(rig.assign(0..4).run().waits(), Some((0, Wait::Unavailable("sink".into()))));
        assert_eq!(rig.unstick(Remedy::Skip), Ok(0));
        assert_eq!(rig.wait(SECOND).unstick(Remedy::Skip), Ok(1));
        rig.core.set_sink_room(0, usize::MAX);
        assert_eq!((rig.serve(|_| Verdict::Ack).emitted(), rig.committed()), (vec![2, 3], 4), "{guarantee:?}");
    }
}

#[test]
fn a_skipped_record_leaves_the_transaction_and_stays_skipped_through_aborts() {
    let mut rig =
        Rig::new(&[BULK], |it| (it.guarantee, it.retry.give_up) = (Guarantee::ExactlyOnce, GiveUp::DeadLetter));
    rig.tuples = |_, _| 2;
    rig.assign(0..2).run().fail(0).ack([0, 1, 1]).wait(SECOND).ack([0]);
    assert_eq!((rig.unstick(Remedy::Skip), rig.aborts), (Ok(0), 1));
    rig.holds_commits = true;
    rig.run().ack([0]).run().answer_commit(false);
    rig.holds_commits = false;
    rig.serve(|_| Verdict::Ack);
    assert_eq!((rig.aborts, rig.times_emitted(0), rig.letters(), rig.committed()), (2, 4, vec![], 2));
}

#[test]
fn a_dead_letter_that_cannot_be_written_can_be_done_without() {
    for guarantee in [Guarantee::AtLeastOnce, Guarantee::ExactlyOnce] {
        let mut rig = Rig::new(&[BULK], |it| (it.guarantee, it.retry.give_up) = (guarantee, GiveUp::DeadLetter));
        rig.refuses = |_, offset, _| (offset == 0).then_some(Refusal::Invalid);
        let sinks = |sent: &Sent| if sent.letter.is_some() { unavailable() } else { Verdict::Ack };
        assert_eq!(rig.assign(0..2).serve(sinks).waits(), Some((0, Wait::DeadLetter)));
        rig.unstick(Remedy::Skip).unwrap();
        assert_eq!((rig.serve(sinks).committed(), rig.given_up().len()), (2, 1));
    }
}

#[test]
fn at_most_once_sends_nothing_twice_after_a_stop() {
    let mut rig = Rig::new(&[BULK], |it| (it.guarantee, it.retry.max_in_a_row) = (Guarantee::AtMostOnce, 1));
    rig.assign(0..4).run().fail(0).fail(1).ack([2, 3]).run().partitions[0].log.push(4);
    assert_eq!(rig.waits(), Some((1, Wait::Stopped)));
    assert_eq!((rig.unstick(Remedy::Retry), rig.unstick(Remedy::Skip)), (Err(NoRemedy::AlreadySent), Ok(1)));
    assert_eq!((rig.ack_all().emitted(), rig.committed()), (vec![0, 1, 2, 3, 4], 5));
}

#[test]
fn a_sink_that_holds_a_skipped_record_is_told_to_drop_just_that() {
    let mut rig = Rig::new(&[BULK], |_| {});
    rig.assign(0..3).run().ack([0]).core.set_sink_obstacle(0, Some("its topic is refused".into()));
    rig.core.unstick(rig.partitions[0].id, Remedy::Skip, None, rig.now).unwrap();
    assert_eq!(rig.run().cancelled.clone(), [rig.sent[1].id]);
}
