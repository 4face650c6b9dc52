//! The partitions that are not read until Kafka has said what their logs hold.
//!
//! A partition that was just assigned waits to learn its start. One that is owned waits for a check, as its log may
//! have changed. First the topics and commits are looked up, and then each leader is asked on a thread of its own, so
//! that a partition with no answer holds up no other.

mod schedule;

use std::collections::BTreeMap;
use std::time::Instant;

use self::schedule::{Asked, Purpose};
pub(super) use self::schedule::{Lookups, Start};
use super::Driver;
use super::known_log::KnownLog;
use crate::TopicPartition;
use crate::kafka::{Commits, Descriptions, Logs, Lookup, Unavailable};

impl Driver {
    /// The partitions that are assigned and not started, each with what it waits for.
    pub(super) fn waiting_partitions(&self) -> impl Iterator<Item = (&TopicPartition, &str)> {
        self.lookups.starts()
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
        self.lookups.retain(|purpose| match purpose {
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
            for partition in asked.keys() {
                // It starts again if it comes back while it is still assigned.
                if self.owned.id(partition).and_then(|id| self.core.status(id)).is_some_and(|it| !it.leaving) {
                    self.lookups.turn_into_start(partition);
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
            } else {
                let commit = commits.remove(&partition);
                self.lookups.note_start(partition, Start { commit, known, log });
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
