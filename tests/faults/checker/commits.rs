//! Judges the commits, and places each record's delivery before or after them.
//!
//! Each cut starts a new *version* of its partition's log, in which the offsets from the cut on are other records'.
//! A member may commit an offset of the old version until it notices. So a commit is taken to be of either version,
//! until one falls or passes the old end.

use std::collections::{BTreeMap, HashMap};
use std::ops::RangeInclusive;

use super::{Anomaly, Findings};
use crate::history::{Commit, Cut, History, Input, Partition};

/// A log's version is the number of cuts that it has had.
type Versions = RangeInclusive<usize>;

pub(super) struct Commits<'a>(BTreeMap<Partition, Log<'a>>);

#[derive(Default)]
struct Log<'a> {
    cuts: Vec<&'a Cut>,
    /// Each commit, with the versions that it may be of.
    commits: Vec<(Commit, Versions)>,
    /// The rises that apply to the records that are in exactly these versions.
    rises: HashMap<Versions, Rises>,
}

/// The commits that went higher than all before them.
#[derive(Default)]
struct Rises {
    /// The rises among the commits that must be of a version with the record in it.
    certain: Vec<Commit>,
    /// The rises among the commits that may be of such a version.
    possible: Vec<Commit>,
}

impl<'a> Commits<'a> {
    pub(super) fn check(history: &'a History, findings: &mut Findings) -> Self {
        let mut logs: BTreeMap<Partition, Log<'_>> = BTreeMap::new();
        for cut in &history.effects.cuts {
            logs.entry(cut.partition).or_default().cuts.push(cut);
        }
        for commit in &history.commits {
            logs.entry(commit.partition).or_default().add(*commit, findings);
        }

        let kept = history.inputs.iter().filter(|input| !history.effects.cuts.iter().any(|cut| cut.destroys(input)));
        let mut ends = BTreeMap::new();
        ends.extend(kept.map(|input| (input.partition, input.offset + 1)));
        for (partition, end) in ends {
            let last = logs.entry(partition).or_default().commits.last().map(|(commit, _)| commit.offset);
            if last != Some(end) {
                findings.add(Anomaly::Unfinished, || format!("{partition} ends at {end}, committed {last:?}"));
            }
        }
        Commits(logs)
    }

    /// Compares a record's first delivery with the first commit that passed it.
    pub(super) fn check_timing(&mut self, input: &Input, delivered: Option<i64>, findings: &mut Findings) {
        let rises = self.0.entry(input.partition).or_default().rises_for(input);
        let [certain, possible] = [&rises.certain, &rises.possible].map(|rises| {
            rises.get(rises.partition_point(|commit| commit.offset <= input.offset)).map(|commit| commit.time)
        });
        let example = |committed| format!("{input}, delivered at {delivered:?} and committed at {committed:?}");
        let or_never = |time: Option<i64>| time.unwrap_or(i64::MAX);
        if or_never(certain) < or_never(delivered) {
            findings.add(Anomaly::CommittedUnsettled, || example(certain));
        }
        if or_never(delivered) < or_never(possible) {
            findings.add(Anomaly::SentUncommitted, || example(possible));
        }
    }
}

impl Log<'_> {
    fn version_at(&self, time: i64) -> usize {
        self.cuts.partition_point(|cut| cut.time < time)
    }

    fn add(&mut self, commit: Commit, findings: &mut Findings) {
        let Commit { partition, offset, time } = commit;
        let (before, mut oldest) = self.commits.last().map_or((0, 0), |(last, of)| (last.offset, *of.start()));
        let newest = self.version_at(time).max(oldest);
        if offset < before {
            match (oldest..newest).find(|&version| self.cuts[version].offsets.start <= offset) {
                Some(version) => oldest = version + 1,
                None => findings.add(Anomaly::CommitFell, || format!("{partition}, {before} to {offset} at {time}")),
            }
        }
        while oldest < newest && offset > self.cuts[oldest].offsets.end {
            oldest += 1;
        }
        self.commits.push((commit, oldest..=newest));
    }

    fn rises_for(&mut self, input: &Input) -> &Rises {
        let first = self.version_at(input.time);
        let last = self.cuts.iter().position(|cut| cut.destroys(input)).unwrap_or(self.cuts.len());
        self.rises.entry(first..=last).or_insert_with(|| {
            let mut rises = Rises::default();
            for (commit, versions) in &self.commits {
                let (oldest, newest) = (*versions.start(), *versions.end());
                if first <= oldest && newest <= last {
                    push_if_higher(&mut rises.certain, *commit);
                }
                if first <= newest && oldest <= last {
                    push_if_higher(&mut rises.possible, *commit);
                }
            }
            rises
        })
    }
}

fn push_if_higher(rises: &mut Vec<Commit>, commit: Commit) {
    if rises.last().is_none_or(|highest| commit.offset > highest.offset) {
        rises.push(commit);
    }
}
