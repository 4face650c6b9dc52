//! Judges a history. It is a pure function, and knows nothing of how Spout works.

mod commits;
mod counts;
mod deliveries;
mod members;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::fmt;

use clap::ValueEnum;

use self::commits::Commits;
use self::members::Mentions;
use crate::history::{Expected, History};

#[derive(Clone, Copy, Debug, PartialEq, ValueEnum)]
#[expect(clippy::enum_variant_names, reason = "these are the guarantees' names")]
pub(crate) enum Guarantee {
    AtLeastOnce,
    AtMostOnce,
    ExactlyOnce,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Anomaly {
    /// A record that Kafka still has is neither an output nor a dead letter.
    Lost,
    /// A record was lost and no log names it, though no member crashed.
    LostInSilence,
    /// A record was delivered, or sent to the endpoint, more than once.
    Duplicated,
    /// A record first came out after a later one of the same partition and key.
    Reordered,
    /// Something came out that was never put in, or that the plugin or the sink does not take.
    Invented,
    /// A good record is a dead letter, though its sink never refused it.
    WronglyGivenUp,
    /// A record was committed before it was delivered, so a crash at that moment would have lost it.
    CommittedUnsettled,
    /// A record was delivered before it was committed, so a crash at that moment would have repeated it.
    SentUncommitted,
    /// A commit was below the one before it, and no cut in the log accounts for that.
    CommitFell,
    /// A partition's last commit is not at its end.
    Unfinished,
    /// A log was cut, and no member said so.
    Unreported,
    /// A member reported a loss that did not happen.
    FalseReport,
    /// A member's exit does not agree with what it abandoned.
    WrongExit,
    /// An output's count is not that of the records before it.
    Miscounted,
    /// A table's row is not what its key's changes in the topic add up to.
    WrongRow,
    /// A record has a version that its server should have left, or one that nobody deployed.
    Stale,
    /// A record came out while its pipeline was paused.
    ReadWhilePaused,
    /// Once the faults had stopped, new records had several versions, or one that cannot have won.
    Diverged,
    /// Once the faults had stopped, a server read no partition, or a partition was not read.
    Idle,
}

/// How often each anomaly was seen, and the first example.
#[derive(Default)]
pub(crate) struct Findings(pub(crate) BTreeMap<Anomaly, (usize, String)>);

impl Guarantee {
    pub(crate) fn allows(self, anomaly: Anomaly) -> bool {
        use Anomaly::*;
        match self {
            Self::AtLeastOnce => matches!(anomaly, Duplicated | Reordered | SentUncommitted),
            // A tuple that may have arrived is not sent again, so an outage can make it a dead letter.
            Self::AtMostOnce => matches!(anomaly, Lost | Reordered | WronglyGivenUp | CommittedUnsettled),
            // A transaction's records are written before its offsets, and become visible with them.
            Self::ExactlyOnce => anomaly == SentUncommitted,
        }
    }
}

pub(crate) fn check(history: &History) -> Findings {
    let mut findings = Findings::default();
    let delivered = deliveries::check(history, &mut findings);
    let mut commits = Commits::check(history, &mut findings);
    members::check(history, &mut findings);
    counts::check(history, &mut findings);

    let mentions = Mentions::of(&history.members);
    let had_crashes = history.members.iter().any(|member| member.was_killed);
    for input in history.inputs.iter().filter(|input| input.expected != Expected::Filtered) {
        let delivered = delivered.get(&input.id).copied();
        commits.check_timing(input, delivered, &mut findings);
        if delivered.is_none() && !history.effects.cuts.iter().any(|cut| cut.destroys(input)) {
            findings.add(Anomaly::Lost, || input.to_string());
            if !had_crashes && !mentions.include(input) {
                findings.add(Anomaly::LostInSilence, || input.to_string());
            }
        }
    }
    findings
}

impl Findings {
    /// The anomalies that break the guarantee.
    pub(crate) fn violations(&self, guarantee: Guarantee) -> Vec<Anomaly> {
        self.0.keys().copied().filter(|anomaly| !guarantee.allows(*anomaly)).collect()
    }

    pub(crate) fn count(&self, anomaly: Anomaly) -> usize {
        self.0.get(&anomaly).map_or(0, |(count, _)| *count)
    }

    pub(crate) fn add(&mut self, anomaly: Anomaly, example: impl FnOnce() -> String) {
        self.0.entry(anomaly).or_insert_with(|| (0, example())).0 += 1;
    }
}

impl fmt::Display for Guarantee {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.to_possible_value().expect("no variant is skipped").get_name())
    }
}
