//! The producer's sequencing, simulated: faults first, and then every record must come to an outcome that is true.

mod broker;
mod world;

use std::collections::BTreeSet;

use spouthost_wire::produce::{Outcome, Refusal};

use self::world::{MAX_REQUEST_BYTES, World};
use crate::for_each_seed;

const STEPS_WITH_FAULTS: usize = 600;
const STEPS_TO_HEAL: usize = 100_000;

#[test]
fn every_seed_writes_in_order_and_tells_the_truth_about_each_record() {
    let mut reached = BTreeSet::new();
    let mut seeds = 0;
    for_each_seed(5000, |rng| {
        let mut world = World::new(rng);
        let pushes = rng.u32(2..40);
        for _ in 0..STEPS_WITH_FAULTS {
            if rng.u32(..100) < pushes {
                world.push(rng);
            }
            world.step(rng);
            world.perhaps_strike(rng);
        }
        let mut steps = 0..STEPS_TO_HEAL;
        while !world.sequencer.is_empty() {
            steps.next().expect("the records to come to an outcome");
            world.step(rng);
        }
        check_outcomes(&world);
        check_order(&world);
        reached.extend(situations(&world));
        seeds += 1;
    });
    assert!(seeds < 1000 || reached.len() == 8, "the seeds have reached only {reached:?}");
}

fn logged(world: &World) -> Vec<usize> {
    world.broker.log.iter().flat_map(|batch| &batch.records).map(|record| record.number).collect()
}

fn check_outcomes(world: &World) {
    let log = logged(world);
    for (record, outcome) in &world.records {
        let copies = log.iter().filter(|&&number| number == record.number).count();
        let is_true = match outcome.as_ref().expect("an outcome") {
            Outcome::Written => copies > 0,
            Outcome::Failed { may_be_written: true } => true,
            // Under at-least-once, an earlier try may have been written under other numbers.
            Outcome::Withdrawn | Outcome::Failed { may_be_written: false } => copies == 0 || world.may_repeat,
            Outcome::Refused(Refusal::NoKey) => record.is_invalid,
            Outcome::Refused(Refusal::ClosesConnection) => record.bytes > MAX_REQUEST_BYTES,
            Outcome::Refused(_) => record.bytes > world.broker.max_batch_bytes,
        };
        assert!(is_true, "{record:?} is in the log {copies} times, and its outcome is {outcome:?}");
        assert!(copies <= 1 || world.may_repeat && world.has_blinded_broker, "{record:?} is in the log {copies} times");
    }
}

/// A reader that keeps the last value of each key must not end on an older one.
fn check_order(world: &World) {
    let mut seen = BTreeSet::new();
    let written = logged(world).into_iter().filter(|&number| world.records[number].1 == Some(Outcome::Written));
    let last_copies = Vec::from_iter(written.rev().filter(|&number| seen.insert(number)));
    assert!(last_copies.iter().rev().is_sorted(), "out of order: {last_copies:?}");
}

fn situations(world: &World) -> BTreeSet<&'static str> {
    let outcomes = world.records.iter().filter_map(|(_, outcome)| match outcome.as_ref()? {
        Outcome::Written | Outcome::Failed { may_be_written: false } => None,
        Outcome::Withdrawn => Some("withdrawn"),
        Outcome::Failed { may_be_written: true } => Some("in doubt"),
        Outcome::Refused(Refusal::NoKey) if world.broker.names_records => Some("named"),
        Outcome::Refused(Refusal::NoKey) => Some("searched for"),
        Outcome::Refused(Refusal::ClosesConnection) => Some("closes the connection"),
        Outcome::Refused(_) => Some("too large"),
    });
    let stamps = || world.broker.log.iter().map(|batch| batch.stamp);
    let has_wrapped =
        stamps().zip(stamps().skip(1)).any(|(one, next)| one.epoch == next.epoch && next.sequence < one.sequence);
    outcomes.chain(has_wrapped.then_some("wrapped")).chain((world.identity.id > 1).then_some("new id")).collect()
}
