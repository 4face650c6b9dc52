//! The state machine of log lookups: which are due, which go in one request, and which answers still count.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use super::FoundStart;
use crate::TopicPartition;

/// The wait after a lookup has failed.
const RETRY: Duration = Duration::from_secs(1);

/// A broker's restart changes many leaders at once. So new checks gather behind one under way, for at most this long.
const TIME_TO_GATHER: Duration = Duration::from_secs(1);

/// One partition can fail a whole request, so the partitions of a failed request are asked for again in this many.
const SPLIT: usize = 8;

/// The partitions that are not read until Kafka has said what their logs hold.
#[derive(Default)]
pub(crate) struct LogLookups {
    entries: BTreeMap<TopicPartition, PendingLookup>,
    tickets: u64,
    retry_at: Option<Instant>,
    gather_until: Option<Instant>,
}

struct PendingLookup {
    goal: Goal,
    /// Tells the answer for this entry from the answer for an earlier one.
    ticket: u64,
    state: LookupState,
    failure: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Goal {
    /// The partition was just assigned.
    Start,
    /// The partition is owned.
    Check(CheckReason),
}

/// Why an owned partition's log is checked.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum CheckReason {
    /// The topic, the leader or the partition's place may be another one.
    Changed,
    /// A fetch did not find the next offset.
    OutOfRange,
}

enum LookupState {
    New,
    Asked,
    Failed(FailureScope),
    Found(Box<FoundStart>),
}

/// Where the cause of a failed lookup lies.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum FailureScope {
    /// The cause may be any partition of the request.
    Request,
    Partition,
}

/// The partitions of one request, with their tickets.
pub(crate) type Asked = BTreeMap<TopicPartition, u64>;

impl LogLookups {
    /// Looks up where a newly assigned partition starts.
    pub(crate) fn await_start(&mut self, partition: TopicPartition) {
        self.insert(partition, Goal::Start);
    }

    pub(super) fn await_check(&mut self, partition: TopicPartition, suspicion: CheckReason) {
        self.insert(partition, Goal::Check(suspicion));
    }

    fn insert(&mut self, partition: TopicPartition, goal: Goal) {
        self.tickets += 1;
        self.entries
            .insert(partition, PendingLookup { goal, ticket: self.tickets, state: LookupState::New, failure: None });
    }

    pub(crate) fn contains(&self, partition: &TopicPartition) -> bool {
        self.entries.contains_key(partition)
    }

    /// Whether the partition's first lookup has yet to succeed or fail.
    pub(crate) fn is_first_try(&self, partition: &TopicPartition) -> bool {
        self.entries.get(partition).is_some_and(|it| it.failure.is_none() && !matches!(it.state, LookupState::Found(_)))
    }

    /// The partitions that wait for their starts, each with why.
    pub(crate) fn awaited_starts(&self) -> impl Iterator<Item = (&TopicPartition, &str)> {
        let waiting = self.entries.iter().filter(|(_, entry)| entry.goal == Goal::Start);
        waiting.map(|(name, entry)| (name, entry.failure.as_deref().unwrap_or("its offsets are being looked up")))
    }

    pub(crate) fn cancel(&mut self, partition: &TopicPartition) {
        self.entries.remove(partition);
    }

    pub(crate) fn cancel_check(&mut self, partition: &TopicPartition) {
        if self.goal(partition) != Some(Goal::Start) {
            self.cancel(partition);
        }
    }

    pub(crate) fn cancel_starts_of(&mut self, partitions: &[TopicPartition]) {
        for partition in partitions {
            if self.goal(partition) == Some(Goal::Start) {
                self.cancel(partition);
            }
        }
    }

    pub(crate) fn cancel_starts(&mut self) {
        self.entries.retain(|_, entry| entry.goal != Goal::Start);
    }

    fn goal(&self, partition: &TopicPartition) -> Option<Goal> {
        self.entries.get(partition).map(|entry| entry.goal)
    }

    /// The partition is about to be dropped, and starts again if its lookup succeeds while it is still assigned.
    pub(super) fn turn_into_start(&mut self, partition: &TopicPartition) {
        if let Some(entry) = self.entries.get_mut(partition) {
            entry.goal = Goal::Start;
        }
    }

    pub(super) fn note_start(&mut self, partition: &TopicPartition, start: FoundStart) {
        if let Some(entry) = self.entries.get_mut(partition) {
            entry.state = LookupState::Found(Box::new(start));
        }
    }

    /// Takes out the starts that were found, of the partitions that `is_wanted` picks.
    pub(crate) fn take_starts(
        &mut self,
        is_wanted: impl Fn(&TopicPartition) -> bool,
    ) -> Vec<(TopicPartition, FoundStart)> {
        let found =
            self.entries.extract_if(.., |name, it| matches!(it.state, LookupState::Found(_)) && is_wanted(name));
        let starts = found.filter_map(|(partition, entry)| match entry.state {
            LookupState::Found(start) => Some((partition, *start)),
            _ => None,
        });
        starts.collect()
    }

    /// When [`take_due`](Self::take_due) next has something, if no answer comes first.
    pub(crate) fn deadline(&self) -> Option<Instant> {
        let has_new = self.entries.values().any(|entry| matches!(entry.state, LookupState::New));
        self.gather_until.filter(|_| has_new).into_iter().chain(self.retry_at).min()
    }

    /// The requests to make now. Checks go apart from starts, as they need no coordinator.
    pub(super) fn take_due(&mut self, now: Instant) -> Vec<Asked> {
        let is_retry_due = self.retry_at.take_if(|time| *time <= now).is_some();
        let is_checking =
            self.entries.values().any(|it| it.goal != Goal::Start && matches!(it.state, LookupState::Asked));
        let is_gathering = is_checking && self.gather_until.is_some_and(|time| now < time);
        let mut groups: BTreeMap<(bool, bool), Vec<_>> = BTreeMap::new();
        for (partition, entry) in &mut self.entries {
            let is_start = entry.goal == Goal::Start;
            let is_split = match entry.state {
                LookupState::New if is_start => false,
                LookupState::New if !is_gathering => {
                    self.gather_until = Some(now + TIME_TO_GATHER);
                    false
                }
                LookupState::Failed(blame) if is_retry_due => blame == FailureScope::Request,
                _ => continue,
            };
            entry.state = LookupState::Asked;
            groups.entry((is_split, is_start)).or_default().push((partition.clone(), entry.ticket));
        }
        let requests = groups.iter().flat_map(|(&(is_split, _), group)| {
            group.chunks(if is_split { group.len().div_ceil(SPLIT) } else { group.len() })
        });
        requests.map(|request| request.iter().cloned().collect()).collect()
    }

    /// The partitions of a request that still await its answer.
    pub(super) fn still_asked(&self, asked: &Asked) -> Vec<(TopicPartition, Goal)> {
        let current = asked.iter().filter_map(|(partition, &ticket)| {
            Some((partition.clone(), self.entries.get(partition).filter(|entry| entry.ticket == ticket)?.goal))
        });
        current.collect()
    }

    /// Asks again later. Returns the partitions that had not failed for this reason already.
    pub(super) fn fail(
        &mut self,
        asked: &Asked,
        reason: &str,
        blame: FailureScope,
        now: Instant,
    ) -> Vec<(TopicPartition, Goal)> {
        let mut news = Vec::new();
        for (partition, goal) in self.still_asked(asked) {
            let Some(entry) = self.entries.get_mut(&partition) else { continue };
            entry.state = LookupState::Failed(blame);
            self.retry_at.get_or_insert(now + RETRY);
            if entry.failure.as_deref() != Some(reason) {
                entry.failure = Some(reason.into());
                news.push((partition, goal));
            }
        }
        news
    }
}
