//! A pipeline's dead letters, grouped by error.
//!
//! These types are also the JSON of the HTTP API, so fields are added and never changed.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap};
use std::fmt;
use std::ops::ControlFlow;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::list::{self, Progress};
use super::{DeadLetter, MAX_REMEMBERED, REMEMBERED_BYTES, Scope, counted};
use crate::TopicPartition;
use crate::config::Pipeline;

/// Errors may quote their records, and so all differ. Past this many, they share one group.
const MAX_GROUPS: usize = 1000;

/// How many records of a group are named.
const EXAMPLES: usize = 3;

/// What a pipeline has given up, and why. A record with several letters counts once, under its last error.
#[derive(Clone, Debug, Deserialize, Serialize, JsonSchema)]
#[schemars(rename = "LetterOverview")]
#[non_exhaustive]
pub struct Overview {
    /// The records by stage and error, with the largest group first.
    pub groups: Vec<Group>,
    /// The records of all groups.
    pub total: u64,
    /// Those of them that no redrive has taken.
    pub awaiting: u64,
    /// The letters of other pipelines in the same topic, which are left out.
    pub others: u64,
    /// The topic's records that are not dead letters.
    pub unreadable: u64,
}

/// The records that failed in the same way.
#[derive(Clone, Debug, Default, Deserialize, Serialize, JsonSchema)]
#[schemars(rename = "LetterGroup")]
#[non_exhaustive]
pub struct Group {
    /// The stage and its error, as in `at redact: the value is not JSON`.
    pub heading: String,
    /// How many records there are.
    pub count: u64,
    /// Those of them that no redrive has taken.
    pub awaiting: u64,
    /// The first three.
    pub examples: Vec<Example>,
}

/// Where a record that was given up was read.
#[derive(Clone, Debug, Deserialize, Serialize, JsonSchema)]
#[schemars(rename = "LetterExample")]
#[non_exhaustive]
pub struct Example {
    /// Its topic.
    pub topic: String,
    /// Its partition.
    pub partition: i32,
    /// Its offset.
    pub offset: i64,
}

#[derive(Default)]
struct Tally {
    /// So far, they count only the letters that there was no room to remember.
    groups: Vec<Group>,
    /// Each heading's place in `groups`.
    places: HashMap<String, usize>,
    /// Each record's last letter.
    latest: BTreeMap<Source, Entry>,
}

/// A record's topic, partition, offset and timestamp, as a redrive tells records apart.
type Source = (TopicPartition, i64, Option<i64>);

struct Entry {
    group: usize,
    redriven: bool,
}

impl Overview {
    /// Reads all the letters that `pipeline` has now. A tenant's unreadable records are only counted, and not logged.
    pub fn read(pipeline: &Pipeline, scope: &Scope) -> anyhow::Result<Self> {
        let mut tally = Tally::default();
        let passed = list::scan(pipeline, scope, &mut Progress::new(), scope.tenant.is_none(), |letter| {
            tally.add(&letter, scope);
            Ok(ControlFlow::Continue(()))
        })?;
        let groups = tally.largest_first();
        Ok(Self {
            total: groups.iter().map(|group| group.count).sum(),
            awaiting: groups.iter().map(|group| group.awaiting).sum(),
            groups,
            others: passed.others,
            unreadable: passed.unreadable,
        })
    }
}

impl Group {
    fn add(&mut self, entry: &Entry) {
        self.count += 1;
        self.awaiting += u64::from(!entry.redriven);
    }
}

impl Tally {
    fn add(&mut self, letter: &DeadLetter, scope: &Scope) {
        let record = letter.record();
        let entry = Entry { group: self.place_of(letter.summary(), scope), redriven: letter.redriven };
        let source = (TopicPartition::new(record.topic, record.partition), record.offset, record.timestamp);
        match self.latest.get(&source) {
            // Letters in different partitions come in any order, but one that awaits a redrive is the later.
            Some(known) if entry.redriven && !known.redriven => {}
            None if self.latest.len() >= MAX_REMEMBERED
                || !scope.may_remember(REMEMBERED_BYTES + record.topic.len()) =>
            {
                self.groups[entry.group].add(&entry);
            }
            _ => drop(self.latest.insert(source, entry)),
        }
    }

    fn place_of(&mut self, mut heading: String, scope: &Scope) -> usize {
        if !self.places.contains_key(&heading)
            && (self.places.len() >= MAX_GROUPS || !scope.may_remember(2 * heading.len()))
        {
            heading = "with other errors".into();
        }
        *self.places.entry(heading).or_insert_with_key(|heading| {
            self.groups.push(Group { heading: heading.clone(), ..Group::default() });
            self.groups.len() - 1
        })
    }

    fn largest_first(mut self) -> Vec<Group> {
        for ((TopicPartition { topic, partition }, offset, _), entry) in self.latest {
            let group = &mut self.groups[entry.group];
            group.add(&entry);
            if group.examples.len() < EXAMPLES {
                group.examples.push(Example { topic: topic.to_string(), partition, offset });
            }
        }
        self.groups.retain(|group| group.count > 0);
        self.groups.sort_by(|a, b| (Reverse(a.count), &a.heading).cmp(&(Reverse(b.count), &b.heading)));
        self.groups
    }
}

/// Several lines, with no break after the last.
impl fmt::Display for Overview {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for Group { heading, count, examples, .. } in &self.groups {
            writeln!(f, "{}, {heading}", counted(*count, "record"))?;
            for Example { topic, partition, offset } in examples {
                writeln!(f, "    topic {topic} partition {partition} offset {offset}")?;
            }
            if let more @ 1.. = count.saturating_sub(examples.len() as u64) {
                writeln!(f, "    and {more} more")?;
            }
        }
        match self.total {
            0 => write!(f, "No dead letters"),
            total => write!(f, "{total} in all, {} not yet redriven", self.awaiting),
        }
    }
}
