//! The core against a model that is too simple to be wrong: a flag for every tuple.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use spouthost_core::{RetryMode, SinkPolicy, Verdict};

use crate::rig::*;

/// A verdict on one of the first sendings, and whether the core reconciles after it.
#[derive(Clone, Copy, Debug)]
struct Step {
    tuple: usize,
    acks: bool,
    reconciles: bool,
}

#[derive(Clone, Copy, Debug)]
struct Case<'a> {
    log: &'a [i64],
    sink: SinkPolicy,
    mode: RetryMode,
    tuples: fn(usize, i64) -> usize,
}

#[derive(Clone, Copy, PartialEq)]
enum State {
    Sent,
    Acked,
    Failed,
    Discarded,
}

struct Model {
    /// Each tuple's offset and state.
    tuples: Vec<(i64, State)>,
    end: i64,
    rewinds: Vec<i64>,
}

impl Model {
    fn judge(&mut self, Step { tuple, acks, .. }: Step) {
        if self.tuples[tuple].1 == State::Sent {
            self.tuples[tuple].1 = if acks { State::Acked } else { State::Failed };
        }
    }

    fn rewind(&mut self) {
        let Some(lowest) = self.lowest(|state| state == State::Failed) else { return };
        self.rewinds.push(lowest);
        self.tuples.iter_mut().filter(|(offset, _)| *offset >= lowest).for_each(|tuple| tuple.1 = State::Discarded);
    }

    fn commit_point(&self) -> i64 {
        self.lowest(|state| state != State::Acked).unwrap_or(self.end)
    }

    fn lowest(&self, wanted: impl Fn(State) -> bool) -> Option<i64> {
        self.tuples.iter().filter(|(_, state)| wanted(*state)).map(|&(offset, _)| offset).min()
    }
}

/// No time passes during the steps, so nothing is sent again until they are over.
fn compare(case: Case, steps: &[Step]) {
    let mut rig = Rig::new(&[case.sink], |it| it.retry.mode = case.mode);
    rig.tuples = case.tuples;
    let sent = rig.assign(case.log.iter().copied()).run().sent.clone();
    let tuples = sent.iter().map(|sent| (sent.offset, State::Sent)).collect();
    let mut model = Model { tuples, end: case.log[case.log.len() - 1] + 1, rewinds: Vec::new() };
    for &step in steps.iter().filter(|step| step.tuple < sent.len()) {
        rig.judge(sent[step.tuple], ack_if(step.acks));
        model.judge(step);
        if step.reconciles {
            rig.run();
            if case.mode == RetryMode::Rewind {
                model.rewind();
            }
            assert_eq!(
                (rig.committed(), rig.rewinds()),
                (model.commit_point(), model.rewinds.clone()),
                "{case:?} {steps:?}"
            );
        }
    }
    assert_eq!(rig.serve(|_| Verdict::Ack).committed(), model.end, "{case:?} {steps:?}");
    assert!(rig.partitions[0].commits.is_sorted() && rig.seeks().is_empty());
    for &(offset, _) in model.tuples.iter().filter(|(_, state)| matches!(state, State::Failed | State::Discarded)) {
        assert!(rig.sent[sent.len()..].iter().any(|again| again.offset == offset), "{case:?} {steps:?}");
    }
}

/// Tries every order of the remaining tuples, with each verdict, and with and without a reconcile after it.
fn explore(case: Case, tuples: usize, steps: &mut Vec<Step>) {
    if steps.len() == tuples {
        return compare(case, steps);
    }
    for tuple in 0..tuples {
        if steps.iter().any(|step| step.tuple == tuple) {
            continue;
        }
        for (acks, reconciles) in [(true, true), (true, false), (false, true), (false, false)] {
            steps.push(Step { tuple, acks, reconciles });
            explore(case, tuples, steps);
            steps.pop();
        }
    }
}

#[test]
fn every_order_of_verdicts_on_five_records_agrees_with_the_model() {
    explore(Case { log: &[0, 1, 2, 3, 4], sink: UNORDERED, mode: RetryMode::Rewind, tuples: |_, _| 1 }, 5, &mut vec![]);
}

#[test]
fn every_order_with_gaps_filtered_records_and_several_tuples_agrees_with_the_model() {
    for sink in [BULK, UNORDERED] {
        for mode in [RetryMode::Rewind, RetryMode::Record] {
            explore(
                Case { log: &[1, 3, 5, 6, 10], sink, mode, tuples: |_, offset| offset as usize % 3 },
                4,
                &mut vec![],
            );
        }
    }
}

fn steps() -> impl Strategy<Value = Vec<Step>> {
    let step = (0..40usize, prop::bool::weighted(0.9), any::<bool>());
    prop::collection::vec(step.prop_map(|(tuple, acks, reconciles)| Step { tuple, acks, reconciles }), 0..200)
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 2000,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn repeated_and_missing_verdicts_on_longer_logs_agree_with_the_model(
        log in prop::collection::btree_set(0..60i64, 1..19),
        sink in prop::sample::select(&[BULK, UNORDERED]),
        mode in prop::sample::select(&[RetryMode::Rewind, RetryMode::Record]),
        steps in steps(),
    ) {
        compare(Case { log: &Vec::from_iter(log), sink, mode, tuples: |_, offset| offset as usize % 4 }, &steps);
    }
}
