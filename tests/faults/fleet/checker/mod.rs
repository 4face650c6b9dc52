//! Judges a fleet's history. It is a pure function, and knows nothing of how Spout works.

#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};

use super::history::{Answer, Change, Effect, History, NAMES, Output, PARTITIONS, clock, standing};
use crate::checker::{Anomaly, Findings};

/// Records of one partition that one server wrote with no gap. A gap shows that another had the partition meanwhile.
#[derive(Clone, Copy)]
struct Stint {
    first: usize,
    last: usize,
}

pub(super) fn check(history: &History) -> Findings {
    let mut findings = check_agreement(history);
    let mut counts = vec![0; history.produced.len()];
    let mut stints = BTreeMap::new();
    for output in &history.outputs {
        let Some(count) = counts.get_mut(output.id) else {
            findings.add(Anomaly::Invented, || output.to_string());
            continue;
        };
        *count += 1;
        if *count > 1 {
            findings.add(Anomaly::Duplicated, || output.to_string());
        }
        let new = Stint { first: output.id, last: output.id };
        let stint = stints.entry((output.server, output.id % PARTITIONS)).or_insert(new);
        *stint = if output.id > stint.last + PARTITIONS { new } else { Stint { last: output.id, ..*stint } };

        let example = || format!("{output}, and which was produced at {}", clock(history.produced[output.id]));
        if !may_hold(history, Effect::Version(output.version), output, *stint) {
            findings.add(Anomaly::Stale, example);
        }
        if !may_hold(history, Effect::Resume, output, *stint) {
            findings.add(Anomaly::ReadWhilePaused, example);
        }
    }
    for id in (0..counts.len()).filter(|id| counts[*id] == 0) {
        findings.add(Anomaly::Lost, || format!("partition {} offset {}", id % PARTITIONS, id / PARTITIONS));
    }
    findings
}

/// Requires that all servers and partitions have a part in each probe, and that all probes have one standing version.
pub(super) fn check_agreement(history: &History) -> Findings {
    let mut findings = Findings::default();
    let mut versions = BTreeSet::new();
    for probe in &history.probes {
        let outputs = Vec::from_iter(history.outputs.iter().filter(|output| probe.contains(&output.id)));
        for server in (0..NAMES.len()).filter(|server| outputs.iter().all(|it| it.server != *server)) {
            findings.add(Anomaly::Idle, || format!("server {}", NAMES[server]));
        }
        for partition in (0..PARTITIONS).filter(|number| outputs.iter().all(|it| it.id % PARTITIONS != *number)) {
            findings.add(Anomaly::Idle, || format!("partition {partition}"));
        }
        versions.extend(outputs.iter().map(|output| output.version));
    }
    let standing = Vec::from_iter(standing(&history.changes).filter(|effect| effect.is_version()));
    if versions.len() > 1 || versions.iter().any(|version| !standing.contains(&Effect::Version(*version))) {
        findings.add(Anomaly::Diverged, || format!("the versions {versions:?}, where one of {standing:?} should run"));
    }
    findings
}

/// Whether a change with this effect had begun, and nothing that binds the output's server had replaced it.
fn may_hold(history: &History, effect: Effect, output: &Output, stint: Stint) -> bool {
    let binds =
        |change: &Change| change.ended < history.produced[output.id] && !may_lag(history, change, output, stint);
    let mut causes = history.changes.iter().filter(|change| change.effect == effect && change.began <= output.time);
    causes.any(|cause| !history.changes.iter().any(|change| change.replaces(cause) && binds(change)))
}

/// A server may lag behind a change whose answer named it, for as long as its process keeps a partition that it had.
fn may_lag(history: &History, change: &Change, output: &Output, stint: Stint) -> bool {
    let is_named = matches!(&change.answer, Answer::Confirmed { lagging, .. } if lagging.contains(&output.server));
    // A process that has exited may have left writes on their way, but none of a record that was produced later.
    let is_same_process = history.lives.iter().any(|(server, life)| {
        *server == output.server && life.contains(&change.ended) && life.contains(&history.produced[output.id])
    });
    is_named && is_same_process && history.produced[stint.first] <= change.ended
}
