//! Which lookups are due, which go in one request, and which answers still count.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use spouthost_core::PartitionId;

use crate::TopicPartition;
use crate::driver::journal::list;
use crate::driver::known_log::KnownLog;
use crate::kafka::{Commit, Log};

const RETRY: Duration = Duration::from_secs(1);

/// A broker's restart changes many leaders at once. So new checks gather behind one under way, for at most this long.
const TIME_TO_GATHER: Duration = Duration::from_secs(1);

/// One partition can fail a whole request, so those of a failed one are asked for again in this many.
const SPLIT: usize = 8;

#[derive(Default)]
pub(in crate::driver) struct Lookups {
    entries: BTreeMap<TopicPartition, Entry>,
    tickets: u64,
    retry_at: Option<Instant>,
    gather_until: Option<Instant>,
}

struct Entry {
    purpose: Purpose,
    /// Tells the answer for this entry from that for an earlier one.
    ticket: u64,
    state: State,
    failure: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Purpose {
    Start,
    Check { id: PartitionId, was_out_of_range: bool },
}

enum State {
    New,
    Asked,
    /// `with_others` is set if the cause may lie in another partition of the same request.
    Failed {
        with_others: bool,
    },
    Found(Box<Start>),
}

/// All that decides where a partition starts.
pub(in crate::driver) struct Start {
    pub(in crate::driver) commit: Option<Commit>,
    pub(in crate::driver) known: KnownLog,
    pub(in crate::driver) log: Log,
}

/// The partitions of one request, with their tickets.
pub(super) type Asked = BTreeMap<TopicPartition, u64>;

impl Lookups {
    /// Looks up where a newly assigned partition starts.
    pub(in crate::driver) fn await_start(&mut self, partition: TopicPartition) {
        self.insert(partition, Purpose::Start);
    }

    pub(in crate::driver) fn contains(&self, partition: &TopicPartition) -> bool {
        self.entries.contains_key(partition)
    }

    /// Whether the partition's first lookup has yet to succeed or fail.
    pub(in crate::driver) fn is_first_try(&self, partition: &TopicPartition) -> bool {
        self.entries.get(partition).is_some_and(|it| it.failure.is_none() && !matches!(it.state, State::Found(_)))
    }

    /// Takes out the starts that were found, of the partitions that `is_wanted` picks.
    pub(in crate::driver) fn take_starts(
        &mut self,
        is_wanted: impl Fn(&TopicPartition) -> bool,
    ) -> Vec<(TopicPartition, Start)> {
        let found = self.entries.extract_if(.., |name, it| matches!(it.state, State::Found(_)) && is_wanted(name));
        let starts = found.filter_map(|(partition, entry)| match entry.state {
            State::Found(start) => Some((partition, *start)),
            _ => None,
        });
        starts.collect()
    }

    pub(in crate::driver) fn cancel_start(&mut self, partition: &TopicPartition) {
        if self.entries.get(partition).is_some_and(|entry| entry.purpose == Purpose::Start) {
            self.entries.remove(partition);
        }
    }

    pub(in crate::driver) fn cancel_starts(&mut self) {
        self.retain(|purpose| purpose != Purpose::Start);
    }

    pub(in crate::driver) fn cancel(&mut self, partition: &TopicPartition) {
        self.entries.remove(partition);
    }

    /// The partitions that wait for their starts, each with why.
    pub(super) fn starts(&self) -> impl Iterator<Item = (&TopicPartition, &str)> {
        let waiting = self.entries.iter().filter(|(_, entry)| entry.purpose == Purpose::Start);
        waiting.map(|(name, entry)| (name, entry.failure.as_deref().unwrap_or("its offsets are being looked up")))
    }

    pub(super) fn retain(&mut self, is_wanted: impl Fn(Purpose) -> bool) {
        self.entries.retain(|_, entry| is_wanted(entry.purpose));
    }

    /// Makes the lookup under way that of a partition which is no longer owned, and waits to start again.
    pub(super) fn turn_into_start(&mut self, partition: &TopicPartition) {
        self.entries.entry(partition.clone()).and_modify(|entry| entry.purpose = Purpose::Start);
    }

    pub(super) fn note_start(&mut self, partition: TopicPartition, start: Start) {
        self.entries.entry(partition).and_modify(|entry| entry.state = State::Found(Box::new(start)));
    }

    pub(super) fn insert(&mut self, partition: TopicPartition, purpose: Purpose) {
        self.tickets += 1;
        self.entries.insert(partition, Entry { purpose, ticket: self.tickets, state: State::New, failure: None });
    }

    /// The requests to make now. Checks go apart from starts, as they need no coordinator.
    pub(super) fn take_due(&mut self, now: Instant) -> Vec<Asked> {
        let retries = self.retry_at.take_if(|time| *time <= now).is_some();
        let is_checking =
            self.entries.values().any(|it| it.purpose != Purpose::Start && matches!(it.state, State::Asked));
        let gathers = is_checking && self.gather_until.is_some_and(|time| now < time);
        let mut groups: BTreeMap<(bool, bool), Vec<_>> = BTreeMap::new();
        for (partition, entry) in &mut self.entries {
            let is_split = match entry.state {
                State::New if entry.purpose == Purpose::Start => false,
                State::New if !gathers => {
                    self.gather_until = Some(now + TIME_TO_GATHER);
                    false
                }
                State::Failed { with_others } if retries => with_others,
                _ => continue,
            };
            entry.state = State::Asked;
            groups
                .entry((is_split, entry.purpose == Purpose::Start))
                .or_default()
                .push((partition.clone(), entry.ticket));
        }
        let requests = groups.iter().flat_map(|(&(is_split, _), group)| {
            group.chunks(if is_split { group.len().div_ceil(SPLIT) } else { group.len() })
        });
        requests.map(|request| request.iter().cloned().collect()).collect()
    }

    /// Those of `asked` that still await this answer.
    pub(super) fn still_asked(&self, asked: &Asked) -> Vec<(TopicPartition, Purpose)> {
        let current = asked.iter().filter_map(|(partition, &ticket)| {
            Some((partition.clone(), self.entries.get(partition).filter(|entry| entry.ticket == ticket)?.purpose))
        });
        current.collect()
    }

    pub(super) fn fail(&mut self, asked: &Asked, reason: &str, with_others: bool) {
        let (mut starts, mut checks) = (Vec::new(), Vec::new());
        for (partition, purpose) in self.still_asked(asked) {
            let Some(entry) = self.entries.get_mut(&partition) else { continue };
            entry.state = State::Failed { with_others };
            if entry.failure.replace(reason.into()).is_none_or(|last| last != reason) {
                if purpose == Purpose::Start { &mut starts } else { &mut checks }.push(partition);
            }
        }
        if !starts.is_empty() {
            tracing::warn!("cannot tell yet where {} should start: {reason}", list(&starts));
        }
        if !checks.is_empty() {
            tracing::warn!("{} will be read again when the log can be checked: {reason}", list(&checks));
        }
        self.retry_at.get_or_insert(Instant::now() + RETRY);
    }
}
