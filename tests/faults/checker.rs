//! Judges a history. It is a pure function, and knows nothing of how Spout works.

use std::collections::{BTreeMap, HashMap};
use std::fmt;

use clap::ValueEnum;

#[derive(Clone, Copy, Debug, PartialEq, ValueEnum)]
#[expect(clippy::enum_variant_names, reason = "these are the guarantees' names")]
pub(crate) enum Guarantee {
    AtLeastOnce,
    AtMostOnce,
    ExactlyOnce,
}

/// What the brokers hold after a run. Times are their own, in milliseconds, and all come from one clock.
#[derive(Clone, Default)]
pub(crate) struct History {
    /// In the order of their offsets, for each partition.
    pub(crate) inputs: Vec<Input>,
    /// In the order of their offsets, for each partition.
    pub(crate) outputs: Vec<Delivery>,
    pub(crate) dead_letters: Vec<Delivery>,
    /// In the order in which the group took them.
    pub(crate) commits: Vec<Commit>,
}

#[derive(Clone, Copy)]
pub(crate) struct Input {
    pub(crate) id: u64,
    pub(crate) key: u64,
    pub(crate) partition: i32,
    pub(crate) offset: i64,
    /// The plugin drops it, so it is settled with no delivery.
    pub(crate) filtered: bool,
}

#[derive(Clone, Copy)]
pub(crate) struct Delivery {
    pub(crate) id: u64,
    pub(crate) time: i64,
}

#[derive(Clone, Copy)]
pub(crate) struct Commit {
    pub(crate) partition: i32,
    pub(crate) offset: i64,
    pub(crate) time: i64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Anomaly {
    /// A record is neither in the output nor a dead letter.
    Lost,
    /// A record was delivered more than once.
    Duplicated,
    /// A record first came out after a later one of the same partition and key.
    Reordered,
    /// Something came out that was never put in, or that the plugin dropped.
    Invented,
    /// A record was committed before it was delivered, so a crash at that moment would have lost it.
    CommittedUnsettled,
    /// A record was delivered before it was committed, so a crash at that moment would have repeated it.
    SentUncommitted,
    /// A commit was below the one before it.
    CommitFell,
    /// A partition's last commit is not at its end.
    Unfinished,
}

/// How often each anomaly was seen, and the first example.
#[derive(Default)]
pub(crate) struct Findings(pub(crate) BTreeMap<Anomaly, (usize, String)>);

impl Guarantee {
    pub(crate) fn allows(self, anomaly: Anomaly) -> bool {
        use Anomaly::*;
        match self {
            Self::AtLeastOnce => matches!(anomaly, Duplicated | Reordered | SentUncommitted),
            Self::AtMostOnce => matches!(anomaly, Lost | Reordered | CommittedUnsettled),
            // A transaction's records are written before its offsets, and become visible with them.
            Self::ExactlyOnce => anomaly == SentUncommitted,
        }
    }
}

pub(crate) fn check(history: &History) -> Findings {
    let mut findings = Findings::default();
    let inputs: HashMap<u64, &Input> = history.inputs.iter().map(|input| (input.id, input)).collect();
    let delivered = check_deliveries(history, &inputs, &mut findings);
    check_order(history, &inputs, &mut findings);
    let rises = check_commits(history, &mut findings);

    let mut ends = BTreeMap::new();
    for input in &history.inputs {
        ends.insert(input.partition, input.offset + 1);
        let rises = rises.get(&input.partition).map_or(&[][..], Vec::as_slice);
        let committed = rises.get(rises.partition_point(|commit| commit.offset <= input.offset));
        if !input.filtered {
            check_timing(input, delivered.get(&input.id).copied(), committed, &mut findings);
        }
    }
    for (partition, end) in ends {
        let last = history.commits.iter().rfind(|commit| commit.partition == partition).map(|commit| commit.offset);
        if last != Some(end) {
            findings.add(Anomaly::Unfinished, || format!("partition {partition} ends at {end}, committed {last:?}"));
        }
    }
    findings
}

/// Returns when each record was first delivered.
fn check_deliveries(history: &History, inputs: &HashMap<u64, &Input>, findings: &mut Findings) -> HashMap<u64, i64> {
    let mut first = HashMap::new();
    for &Delivery { id, time } in history.outputs.iter().chain(&history.dead_letters) {
        let Some(input) = inputs.get(&id).filter(|input| !input.filtered) else {
            findings.add(Anomaly::Invented, || format!("record {id}"));
            continue;
        };
        if let Some(other) = first.insert(id, time) {
            first.insert(id, time.min(other));
            findings.add(Anomaly::Duplicated, || format!("{input}, at {other} and {time}"));
        }
    }
    first
}

fn check_order(history: &History, inputs: &HashMap<u64, &Input>, findings: &mut Findings) {
    let mut unseen = inputs.clone();
    let mut highest = HashMap::new();
    for input in history.outputs.iter().filter_map(|output| unseen.remove(&output.id)) {
        let highest = highest.entry((input.partition, input.key)).or_insert(input.offset);
        if input.offset < *highest {
            findings.add(Anomaly::Reordered, || format!("{input}, after offset {highest}"));
        }
        *highest = input.offset.max(*highest);
    }
}

/// Returns each partition's commits that went higher than all before them.
fn check_commits(history: &History, findings: &mut Findings) -> HashMap<i32, Vec<Commit>> {
    let mut rises: HashMap<i32, Vec<Commit>> = HashMap::new();
    let mut previous = HashMap::new();
    for commit @ &Commit { partition, offset, time } in &history.commits {
        if let Some(before) = previous.insert(partition, offset).filter(|before| offset < *before) {
            findings.add(Anomaly::CommitFell, || format!("partition {partition}, from {before} to {offset} at {time}"));
        }
        let rises = rises.entry(partition).or_default();
        if rises.last().is_none_or(|highest| offset > highest.offset) {
            rises.push(*commit);
        }
    }
    rises
}

/// Compares a record's first delivery with the first commit that passed it.
fn check_timing(input: &Input, delivered: Option<i64>, committed: Option<&Commit>, findings: &mut Findings) {
    let committed = committed.map(|commit| commit.time);
    let example = || format!("{input}, delivered at {delivered:?} and committed at {committed:?}");
    if delivered.is_none() {
        findings.add(Anomaly::Lost, || input.to_string());
    }
    match delivered.unwrap_or(i64::MAX).cmp(&committed.unwrap_or(i64::MAX)) {
        std::cmp::Ordering::Greater => findings.add(Anomaly::CommittedUnsettled, example),
        std::cmp::Ordering::Less => findings.add(Anomaly::SentUncommitted, example),
        std::cmp::Ordering::Equal => {}
    }
}

impl Findings {
    /// The anomalies that break the guarantee.
    pub(crate) fn violations(&self, guarantee: Guarantee) -> Vec<Anomaly> {
        self.0.keys().copied().filter(|anomaly| !guarantee.allows(*anomaly)).collect()
    }

    pub(crate) fn count(&self, anomaly: Anomaly) -> usize {
        self.0.get(&anomaly).map_or(0, |(count, _)| *count)
    }

    fn add(&mut self, anomaly: Anomaly, example: impl FnOnce() -> String) {
        self.0.entry(anomaly).or_insert_with(|| (0, example())).0 += 1;
    }
}

impl fmt::Display for Input {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "record {} (partition {} offset {})", self.id, self.partition, self.offset)
    }
}

impl fmt::Display for Guarantee {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.to_possible_value().expect("no variant is skipped").get_name())
    }
}

#[cfg(test)]
mod tests {
    use super::Anomaly::*;
    use super::Guarantee::*;
    use super::*;

    /// Records 0 to 3 at offsets 0, 2, 4 and 6, with outputs as `(id, time)` and commits as `(offset, time)`.
    fn history(outputs: &[(u64, i64)], commits: &[(i64, i64)]) -> History {
        let input = |id| Input { id, key: 0, partition: 0, offset: 2 * id as i64, filtered: false };
        History {
            inputs: (0..4).map(input).collect(),
            outputs: outputs.iter().map(|&(id, time)| Delivery { id, time }).collect(),
            dead_letters: Vec::new(),
            commits: commits.iter().map(|&(offset, time)| Commit { partition: 0, offset, time }).collect(),
        }
    }

    fn violations(history: &History, guarantee: Guarantee) -> Vec<Anomaly> {
        check(history).violations(guarantee)
    }

    const IN_ORDER: &[(u64, i64)] = &[(0, 10), (1, 11), (2, 12), (3, 13)];

    #[test]
    fn a_clean_history_passes() {
        let history = history(IN_ORDER, &[(0, 1), (4, 11), (4, 12), (7, 20)]);
        assert_eq!(violations(&history, AtLeastOnce), []);
        assert_eq!(violations(&history, ExactlyOnce), []);
    }

    #[test]
    fn only_at_most_once_may_lose() {
        let history = history(&[(0, 10), (1, 10), (3, 10)], &[(7, 10)]);
        assert_eq!(violations(&history, AtMostOnce), []);
        assert_eq!(violations(&history, AtLeastOnce), [Lost, CommittedUnsettled]);
        assert_eq!(violations(&history, ExactlyOnce), [Lost, CommittedUnsettled]);
    }

    #[test]
    fn only_at_least_once_may_repeat() {
        let history = history(&[(0, 10), (1, 10), (2, 10), (1, 10), (2, 10), (3, 10)], &[(7, 10)]);
        assert_eq!(check(&history).count(Duplicated), 2);
        assert_eq!(violations(&history, AtLeastOnce), []);
        assert_eq!(violations(&history, AtMostOnce), [Duplicated]);
        assert_eq!(violations(&history, ExactlyOnce), [Duplicated]);
    }

    #[test]
    fn an_early_commit_is_found_although_a_replay_delivers_the_record() {
        let history = history(&[(0, 10), (2, 11), (3, 12), (1, 30)], &[(7, 20)]);
        assert_eq!(violations(&history, AtLeastOnce), [CommittedUnsettled]);
        assert_eq!(check(&history).count(CommittedUnsettled), 1);
    }

    #[test]
    fn a_dead_letter_settles_its_record_when_it_is_written() {
        let mut history = history(&[(0, 10), (2, 11), (3, 12)], &[(7, 20)]);
        history.dead_letters = vec![Delivery { id: 1, time: 19 }];
        assert_eq!(violations(&history, ExactlyOnce), []);
        history.dead_letters[0].time = 21;
        assert_eq!(violations(&history, AtLeastOnce), [CommittedUnsettled]);
    }

    #[test]
    fn at_most_once_must_commit_first() {
        assert_eq!(violations(&history(IN_ORDER, &[(7, 9)]), AtMostOnce), []);
        assert_eq!(violations(&history(IN_ORDER, &[(6, 9), (7, 14)]), AtMostOnce), [SentUncommitted]);
    }

    #[test]
    fn order_matters_within_a_key() {
        let mut history = history(&[(0, 10), (2, 11), (1, 12), (3, 13)], &[(7, 20)]);
        assert_eq!(violations(&history, ExactlyOnce), [Reordered]);
        history.inputs[1].key = 1;
        assert_eq!(violations(&history, ExactlyOnce), []);
    }

    #[test]
    fn filtered_and_unknown_records_must_not_come_out() {
        let mut history = history(IN_ORDER, &[(7, 20)]);
        history.inputs[3].filtered = true;
        assert_eq!(violations(&history, AtLeastOnce), [Invented]);
        history.outputs.pop();
        assert_eq!(violations(&history, AtLeastOnce), []);
        history.outputs.push(Delivery { id: 99, time: 13 });
        assert_eq!(violations(&history, AtLeastOnce), [Invented]);
    }

    #[test]
    fn commits_must_rise_to_the_end_and_no_further() {
        assert_eq!(violations(&history(IN_ORDER, &[(6, 20), (2, 21), (7, 22)]), AtLeastOnce), [CommitFell]);
        assert_eq!(violations(&history(IN_ORDER, &[(6, 20)]), AtLeastOnce), [Unfinished]);
        assert_eq!(violations(&history(IN_ORDER, &[(8, 20)]), AtLeastOnce), [Unfinished]);
        assert_eq!(violations(&history(IN_ORDER, &[]), AtLeastOnce), [Unfinished]);
    }
}
