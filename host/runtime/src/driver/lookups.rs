//! The partitions that are not read until Kafka has said what their logs hold.
//!
//! A partition that was just assigned waits to learn its start. One that is owned waits for a check, as its log may
//! have changed. First the topics and commits are looked up, and then each leader is asked on a thread of its own, so
//! that a partition with no answer holds up no other.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use spouthost_core::PartitionId;

use super::Driver;
use super::journal::list;
use super::known_log::KnownLog;
use crate::TopicPartition;
use crate::kafka::{Commit, Commits, Descriptions, Log, Logs, Lookup, Unavailable};

const RETRY: Duration = Duration::from_secs(1);

/// A broker's restart changes many leaders at once. So new checks gather behind one under way, for at most this long.
const TIME_TO_GATHER: Duration = Duration::from_secs(1);

/// One partition can fail a whole request, so those of a failed one are asked for again in this many.
const SPLIT: usize = 8;

#[derive(Default)]
pub(super) struct Lookups {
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
enum Purpose {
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
pub(super) struct Start {
    pub(super) commit: Option<Commit>,
    pub(super) known: KnownLog,
    pub(super) log: Log,
}

/// The partitions of one request, with their tickets.
type Asked = BTreeMap<TopicPartition, u64>;

impl Lookups {
    /// Looks up where a newly assigned partition starts.
    pub(super) fn await_start(&mut self, partition: TopicPartition) {
        self.insert(partition, Purpose::Start);
    }

    pub(super) fn contains(&self, partition: &TopicPartition) -> bool {
        self.entries.contains_key(partition)
    }

    /// Whether the partition's first lookup has yet to succeed or fail.
    pub(super) fn is_first_try(&self, partition: &TopicPartition) -> bool {
        self.entries.get(partition).is_some_and(|it| it.failure.is_none() && !matches!(it.state, State::Found(_)))
    }

    /// Takes out the starts that were found, of the partitions that `is_wanted` picks.
    pub(super) fn take_starts(&mut self, is_wanted: impl Fn(&TopicPartition) -> bool) -> Vec<(TopicPartition, Start)> {
        let found = self.entries.extract_if(.., |name, it| matches!(it.state, State::Found(_)) && is_wanted(name));
        let starts = found.filter_map(|(partition, entry)| match entry.state {
            State::Found(start) => Some((partition, *start)),
            _ => None,
        });
        starts.collect()
    }

    pub(super) fn cancel_start(&mut self, partition: &TopicPartition) {
        if self.entries.get(partition).is_some_and(|entry| entry.purpose == Purpose::Start) {
            self.entries.remove(partition);
        }
    }

    pub(super) fn cancel_starts(&mut self) {
        self.entries.retain(|_, entry| entry.purpose != Purpose::Start);
    }

    pub(super) fn cancel(&mut self, partition: &TopicPartition) {
        self.entries.remove(partition);
    }

    fn insert(&mut self, partition: TopicPartition, purpose: Purpose) {
        self.tickets += 1;
        self.entries.insert(partition, Entry { purpose, ticket: self.tickets, state: State::New, failure: None });
    }

    /// The requests to make now. Checks go apart from starts, as they need no coordinator.
    fn take_due(&mut self, now: Instant) -> Vec<Asked> {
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
    fn still_asked(&self, asked: &Asked) -> Vec<(TopicPartition, Purpose)> {
        let current = asked.iter().filter_map(|(partition, &ticket)| {
            Some((partition.clone(), self.entries.get(partition).filter(|entry| entry.ticket == ticket)?.purpose))
        });
        current.collect()
    }

    fn fail(&mut self, asked: &Asked, reason: &str, with_others: bool) {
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

impl Driver {
    /// The partitions that are assigned and not started, each with what it waits for.
    pub(super) fn waiting_partitions(&self) -> impl Iterator<Item = (&TopicPartition, &str)> {
        let waiting = self.lookups.entries.iter().filter(|(_, entry)| entry.purpose == Purpose::Start);
        waiting.map(|(name, entry)| (name, entry.failure.as_deref().unwrap_or("its offsets are being looked up")))
    }

    /// Reads no more of an owned partition until its log is checked. The work in flight goes on.
    pub(super) fn check_log(&mut self, partition: &TopicPartition, was_out_of_range: bool) -> anyhow::Result<()> {
        let Some(id) = self.owned.id(partition).filter(|_| !self.lookups.contains(partition)) else { return Ok(()) };
        self.lookups.insert(partition.clone(), Purpose::Check { id, was_out_of_range });
        self.control.wake();
        self.steer(std::slice::from_ref(partition), &Default::default())
    }

    pub(super) fn start_lookups(&mut self, now: Instant) {
        self.drop_stale_lookups();
        for asked in self.lookups.take_due(now) {
            self.look_up_topics(asked);
        }
    }

    fn drop_stale_lookups(&mut self) {
        self.lookups.entries.retain(|_, entry| match entry.purpose {
            Purpose::Start => self.ending.is_none(),
            Purpose::Check { id, .. } => self.owned.name(id).is_some(),
        });
    }

    fn look_up_topics(&mut self, asked: Asked) {
        let (lookup, has_group) = (self.consumer.lookup(), self.pipeline.group.is_some());
        let partitions = Vec::from_iter(asked.keys().cloned());
        let mut new: Vec<_> = partitions.iter().filter(|it| self.owned.id(it).is_none()).cloned().collect();
        let remembered = new.iter().filter_map(|it| Some((it.clone(), self.remembered_commit(it)?))).collect();
        let look_up = move || {
            let topics = lookup.describe(partitions.iter().map(|partition| &*partition.topic))?;
            new.retain(|partition| topics.leader(partition) != Err(Unavailable::Forbidden));
            anyhow::Ok((topics, if has_group { lookup.commits(&new)? } else { remembered }))
        };
        self.control.errand(look_up, move |driver, found| match found {
            Ok((topics, commits)) => driver.take_topics(&asked, &topics, commits),
            Err(error) => {
                driver.lookups.fail(&asked, &format!("{error:#}"), true);
                Ok(())
            }
        });
    }

    fn take_topics(&mut self, asked: &Asked, topics: &Descriptions, commits: Commits) -> anyhow::Result<()> {
        self.drop_stale_lookups();
        if self.lookups.still_asked(asked).is_empty() {
            return Ok(());
        }
        if topics.ids().any(|(_, id)| self.losses.is_former(id)) {
            self.lookups.fail(asked, "a broker still lists a topic that was deleted", true);
            return Ok(());
        }
        let new = self.lookups.still_asked(asked).into_iter().filter(|(_, purpose)| *purpose == Purpose::Start);
        let compared = self.compare_topics(topics, &new.map(|(partition, _)| partition).collect::<Vec<_>>(), &commits);

        let mut by_leader: BTreeMap<_, Asked> = BTreeMap::new();
        for (partition, _) in self.lookups.still_asked(asked) {
            by_leader.entry(topics.leader(&partition)).or_default().insert(partition.clone(), asked[&partition]);
        }
        for (leader, asked) in by_leader {
            match leader {
                Ok(_) => self.look_up_logs(asked, topics, &commits),
                Err(why) => self.take_unavailable(&asked, why),
            }
        }
        compared
    }

    /// A commit that names a partition which is gone or forbidden is refused, so such a partition is not kept.
    fn take_unavailable(&mut self, asked: &Asked, why: Unavailable) {
        if why != Unavailable::Leaderless {
            for (partition, entry) in self.lookups.entries.iter_mut().filter(|(name, _)| asked.contains_key(name)) {
                // It starts again if it comes back while it is still assigned.
                if self.owned.id(partition).and_then(|id| self.core.status(id)).is_some_and(|it| !it.leaving) {
                    entry.purpose = Purpose::Start;
                }
            }
            self.lose(&Vec::from_iter(asked.keys().cloned()));
            self.drop_stale_lookups();
        }
        self.lookups.fail(asked, &why.to_string(), false);
    }

    fn look_up_logs(&mut self, asked: Asked, topics: &Descriptions, commits: &Commits) {
        let (mut known, mut found) = (BTreeMap::new(), Commits::new());
        for partition in asked.keys() {
            let owned = self.owned.id(partition).and_then(|id| self.owned.log(id));
            let mut log = owned.cloned().or(commits.get(partition).map(KnownLog::of)).unwrap_or_default();
            log.topic_id = topics.id(&partition.topic);
            known.insert(partition.clone(), log);
            found.extend(commits.get(partition).map(|commit| (partition.clone(), commit.clone())));
        }
        let lookup = self.consumer.lookup();
        let look_up = move || compare_logs(&lookup, &known).map(|logs| (known, logs));
        self.control.errand(look_up, move |driver, answer| match answer {
            Ok((known, logs)) => driver.take_logs(&asked, found, known, logs),
            Err(error) => {
                driver.lookups.fail(&asked, &format!("{error:#}"), true);
                Ok(())
            }
        });
    }

    fn take_logs(
        &mut self,
        asked: &Asked,
        mut commits: Commits,
        mut known: BTreeMap<TopicPartition, KnownLog>,
        mut logs: Logs,
    ) -> anyhow::Result<()> {
        for (partition, purpose) in self.lookups.still_asked(asked) {
            let Some((known, log)) = known.remove(&partition).zip(logs.remove(&partition)) else { continue };
            if let Purpose::Check { id, was_out_of_range } = purpose {
                self.lookups.cancel(&partition);
                self.log_checked(id, &partition, &log, was_out_of_range)?;
            } else if let Some(entry) = self.lookups.entries.get_mut(&partition) {
                entry.state = State::Found(Box::new(Start { commit: commits.remove(&partition), known, log }));
            }
        }
        Ok(())
    }
}

/// Looks up each log, and where it parts from the one that is known.
fn compare_logs(lookup: &Lookup, known: &BTreeMap<TopicPartition, KnownLog>) -> anyhow::Result<Logs> {
    let mut logs = lookup.logs(&Vec::from_iter(known.keys().cloned()))?;
    let doubted = known.iter().filter(|(partition, known)| !known.is_plainly_within(&logs[partition]));
    let extents: BTreeMap<_, _> = doubted.map(|(partition, known)| (partition.clone(), known.extent())).collect();
    if !extents.is_empty() {
        logs.extend(lookup.probe(&extents)?);
    }
    Ok(logs)
}
