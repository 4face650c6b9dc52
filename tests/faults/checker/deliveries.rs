//! Judges what came out: the outputs and the dead letters.

use std::collections::{HashMap, HashSet};
use std::ops::Range;

use super::{Anomaly, Findings};
use crate::history::{DeadLetter, Delivery, Expected, History, Input};

type Inputs<'a> = HashMap<u64, &'a Input>;

/// Returns when each record was first delivered.
pub(super) fn check(history: &History, findings: &mut Findings) -> HashMap<u64, i64> {
    let inputs: Inputs<'_> = history.inputs.iter().map(|input| (input.id, input)).collect();
    check_expected(history, &inputs, findings);
    check_order(history, &inputs, findings);
    check_requests(history, findings);
    check_repeats(history, &inputs, findings)
}

/// Returns when each record was first delivered.
fn check_repeats(history: &History, inputs: &Inputs<'_>, findings: &mut Findings) -> HashMap<u64, i64> {
    let mut first = HashMap::new();
    let mut deliver = |&Delivery { id, time, .. }: &Delivery, may_repeat: bool| {
        if let Some((other, input)) = first.insert(id, time).zip(inputs.get(&id)) {
            first.insert(id, time.min(other));
            if !may_repeat {
                findings.add(Anomaly::Duplicated, || format!("{input}, at {other} and {time}"));
            }
        }
    };
    for output in &history.outputs {
        deliver(output, false);
    }
    // A write whose answer was lost is in the topic all the same, so its record may have one letter that says so.
    let mut given_up = HashSet::new();
    for DeadLetter { delivery, error } in &history.dead_letters {
        let is_first_letter = given_up.insert(delivery.id);
        deliver(delivery, is_first_letter && error.contains("may have arrived"));
    }
    first
}

fn check_expected(history: &History, inputs: &Inputs<'_>, findings: &mut Findings) {
    for Delivery { id, .. } in &history.outputs {
        if inputs.get(id).is_none_or(|input| input.expected != Expected::Output) {
            findings.add(Anomaly::Invented, || format!("the output of record {id}"));
        }
    }
    for letter @ DeadLetter { delivery: Delivery { id, time, .. }, error } in &history.dead_letters {
        match inputs.get(id) {
            Some(Input { expected: Expected::DeadLetter, .. }) => {}
            Some(input @ Input { expected: Expected::Output, .. }) => {
                if !was_refused(input, letter, &history.effects.refusals) {
                    findings.add(Anomaly::WronglyGivenUp, || format!("{input}, at {time}: {error}"));
                }
            }
            _ => findings.add(Anomaly::Invented, || format!("the dead letter of record {id}")),
        }
    }
}

/// Whether the letter blames the record's size, and the record was under way while the topic refused any size.
fn was_refused(input: &Input, letter: &DeadLetter, refusals: &[Range<i64>]) -> bool {
    let was_under_way = |refusal: &Range<i64>| input.time < refusal.end && refusal.start <= letter.delivery.time;
    letter.error.contains("too large") && refusals.iter().any(was_under_way)
}

fn check_order(history: &History, inputs: &Inputs<'_>, findings: &mut Findings) {
    let mut unseen = inputs.clone();
    let mut latest = HashMap::new();
    for input in history.outputs.iter().filter_map(|output| unseen.remove(&output.id)) {
        let latest = latest.entry((input.partition, input.key)).or_insert(input.id);
        if input.id < *latest {
            findings.add(Anomaly::Reordered, || format!("{input}, after record {latest}"));
        }
        *latest = input.id.max(*latest);
    }
}

/// A request that failed has arrived all the same.
fn check_requests(history: &History, findings: &mut Findings) {
    let mut sent: HashSet<u64> = history.outputs.iter().map(|output| output.id).collect();
    for id in &history.failed_requests {
        if !sent.insert(*id) {
            findings.add(Anomaly::Duplicated, || format!("record {id}, which was sent again after a failed request"));
        }
    }
}
