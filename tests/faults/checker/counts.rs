//! Judges the counts of a run with state. They are the same under every guarantee, even in an output that repeats.

use std::collections::HashMap;

use super::{Anomaly, Findings};
use crate::history::History;

pub(super) fn check(history: &History, findings: &mut Findings) {
    if !history.has_state {
        return;
    }
    let (mut totals, mut exact) = (HashMap::new(), HashMap::new());
    for input in history.inputs.iter().filter(|input| input.is_counted) {
        let total = totals.entry((input.partition, input.key)).or_insert(0);
        *total += 1;
        exact.insert(input.id, (input, *total));
    }
    for output in &history.outputs {
        if let Some((input, count)) = exact.get(&output.id).filter(|(_, count)| output.count != Some(*count)) {
            findings.add(Anomaly::Miscounted, || format!("{input}, with the count {:?} and not {count}", output.count));
        }
    }
}
