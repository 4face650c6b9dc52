//! The steps of a log's lookup, and what is done with its result.
//!
//! The topics are described first, and then the commits are looked up. Then each leader is asked on its own, so that
//! a partition with no answer holds up no other. Only a log that is not plainly the known one is compared with it.

use std::collections::BTreeMap;

use super::lookups::{FailureScope, Goal};
use super::{Asked, COMMITS_ARE_MISSING, CheckReason, Described, FoundStart, KnownLog};
use crate::cluster::{Descriptions, GroupCommits, Log, Logs, Unavailable};
use crate::member::questions::Purpose;
use crate::member::{DataLoss, Member, MemberNotice, Question, RunFailure};
use crate::{Records, TopicPartition, Tuples};

/// The logs of one leader's partitions, as they were known and as they are found.
pub(crate) struct LogComparison {
    pub(crate) asked: Asked,
    commits: GroupCommits,
    known: BTreeMap<TopicPartition, KnownLog>,
    found: Logs,
}

impl LogComparison {
    pub(crate) fn with(mut self, logs: Logs) -> Self {
        self.found.extend(logs);
        self
    }
}

impl<R: Records, T: Tuples> Member<R, T> {
    /// Takes what the cluster now says of the member's topics. An idle or paused partition brings no such news itself.
    pub fn handle_descriptions(&mut self, described: &Descriptions) {
        self.known_topics.note_new(described, &self.topics, self.now);
        let mut with_leader = Vec::new();
        for partition in self.owned.names() {
            let topic_id = described.id(&partition.topic);
            let is_same_topic = self.owned.log(&partition).is_some_and(|log| !log.is_other_topic(topic_id));
            match described.leader(&partition) {
                Ok(_) if is_same_topic => with_leader.push(partition),
                Err(Unavailable::Leaderless) if is_same_topic => {}
                _ => self.check_log(&partition, CheckReason::Changed),
            }
        }
        if !with_leader.is_empty() {
            self.ask(Question::Logs(with_leader), Purpose::Leaders);
        }
    }

    pub(in crate::member) fn check_new_leaders(&mut self, logs: &Logs) {
        for (partition, log) in logs {
            if self.owned.log(partition).is_some_and(|known| known.is_new_leader(log.leader_epoch)) {
                self.check_log(partition, CheckReason::Changed);
            }
        }
    }

    /// Reads no more of an owned partition until its log is checked. The work in flight goes on.
    pub(in crate::member) fn check_log(&mut self, partition: &TopicPartition, suspicion: CheckReason) {
        if self.owned.contains(partition) && !self.lookups.contains(partition) {
            self.lookups.await_check(partition.clone(), suspicion);
            self.pause_fetching(vec![partition.clone()]);
        }
    }

    pub(in crate::member) fn start_lookups(&mut self) {
        for asked in self.lookups.take_due(self.now) {
            let topics = asked.keys().map(|partition| partition.topic.clone()).collect();
            self.ask(Question::Topics(topics), Purpose::Topics(asked, self.now));
        }
    }

    pub(in crate::member) fn look_up_commits(&mut self, asked: Asked, described: Described) {
        let mut starting = self.starting(&asked);
        starting.retain(|partition| described.topics.leader(partition) != Err(Unavailable::Forbidden));
        // The commit could land after the lookup, and leave the changelog ahead of where the partition starts.
        if starting.iter().any(|partition| self.commits.has_state_of(partition)) {
            return self.fail_lookups(&asked, "its last commit is unanswered", FailureScope::Partition);
        }
        match self.remembered_commits(&starting) {
            Some(commits) => self.look_up_logs(&asked, &described, &commits),
            None if starting.is_empty() => self.look_up_logs(&asked, &described, &GroupCommits::new()),
            None => self.ask(Question::Commits(starting), Purpose::Commits(asked, described)),
        }
    }

    pub(in crate::member) fn look_up_logs(&mut self, asked: &Asked, described: &Described, commits: &GroupCommits) {
        if self.lookups.still_asked(asked).is_empty() {
            return;
        }
        if self.known_topics.is_outdated(described) {
            return self.fail_request(asked, "a broker still lists a topic that was deleted");
        }
        let topics = &described.topics;
        if let Err(failure) = self.compare_topics(topics, &self.starting(asked), commits) {
            self.fail(failure);
        }
        // Kafka deletes a topic's commits with it, and only the topic's id shows that it is still the same.
        let mut expected = self.starting(asked);
        expected.retain(|it| self.committed(it).is_some() && topics.id(&it.topic).is_some());
        if self.missing_commits.doubt(expected, commits, self.now) {
            // A request that was split would start the partitions of which this member knows nothing.
            return self.fail_lookups(asked, COMMITS_ARE_MISSING, FailureScope::Partition);
        }
        let mut by_leader: BTreeMap<_, Asked> = BTreeMap::new();
        for (partition, _) in self.lookups.still_asked(asked) {
            by_leader.entry(topics.leader(&partition)).or_default().insert(partition.clone(), asked[&partition]);
        }
        for (leader, asked) in by_leader {
            match leader {
                Ok(_) => self.ask_leader(asked, topics, commits),
                Err(why) => self.take_unavailable(&asked, why),
            }
        }
    }

    /// The partitions of a request that still wait for their starts.
    fn starting(&self, asked: &Asked) -> Vec<TopicPartition> {
        let starting = self.lookups.still_asked(asked).into_iter().filter(|(_, goal)| *goal == Goal::Start);
        starting.map(|(partition, _)| partition).collect()
    }

    fn ask_leader(&mut self, asked: Asked, topics: &Descriptions, commits: &GroupCommits) {
        let partitions: Vec<_> = asked.keys().cloned().collect();
        let mut comparison =
            LogComparison { asked, commits: GroupCommits::new(), known: BTreeMap::new(), found: Logs::new() };
        for partition in &partitions {
            let commit = commits.get(partition);
            let mut known = self.owned.log(partition).cloned().or(commit.map(KnownLog::of)).unwrap_or_default();
            known.topic_id = topics.id(&partition.topic);
            comparison.known.insert(partition.clone(), known);
            comparison.commits.extend(commit.map(|commit| (partition.clone(), commit.clone())));
        }
        self.ask(Question::Logs(partitions), Purpose::Logs(comparison));
    }

    /// A commit that names a partition which is gone or forbidden is refused, so such a partition is not kept.
    fn take_unavailable(&mut self, asked: &Asked, why: Unavailable) {
        if why != Unavailable::Leaderless {
            let partitions: Vec<_> = asked.keys().cloned().collect();
            for partition in &partitions {
                if self.staying(partition).is_some() {
                    self.lookups.turn_into_start(partition);
                }
            }
            self.lose(&partitions);
        }
        self.fail_lookups(asked, &why.to_string(), FailureScope::Partition);
    }

    pub(in crate::member) fn look_up_divergence(&mut self, comparison: LogComparison) {
        let doubted = comparison.known.iter().filter(|(partition, known)| {
            comparison.found.get(partition).is_some_and(|log| !known.is_plainly_within(log))
        });
        let extents: BTreeMap<_, _> = doubted.map(|(partition, known)| (partition.clone(), known.extent())).collect();
        if extents.is_empty() {
            self.finish_lookups(comparison);
        } else {
            self.ask(Question::Divergence(extents), Purpose::Divergence(comparison));
        }
    }

    pub(in crate::member) fn finish_lookups(&mut self, comparison: LogComparison) {
        let LogComparison { asked, mut commits, mut known, mut found } = comparison;
        for (partition, goal) in self.lookups.still_asked(&asked) {
            let Some((known, log)) = known.remove(&partition).zip(found.remove(&partition)) else { continue };
            match goal {
                Goal::Start => {
                    self.lookups.note_start(&partition, FoundStart { commit: commits.remove(&partition), known, log });
                }
                Goal::Check(suspicion) => {
                    self.lookups.cancel(&partition);
                    if let Err(failure) = self.finish_check(&partition, &log, suspicion) {
                        return self.fail(failure);
                    }
                }
            }
        }
    }

    /// Acts on what an owned partition's log was found to hold, and reads on.
    fn finish_check(
        &mut self,
        partition: &TopicPartition,
        log: &Log,
        suspicion: CheckReason,
    ) -> Result<(), RunFailure> {
        let Some(id) = self.owned.id(partition) else { return Ok(()) };
        let position = self.core.status(id).map_or(0, |status| status.position);
        let mut skip_to = i64::MIN;
        if let Some(offsets) = self.owned.log(partition).and_then(|known| known.truncated(log)) {
            let end = offsets.start;
            let next = position.min(end);
            self.report_loss(DataLoss::Truncated { partition: partition.clone(), offsets, position, next })?;
            // The core also drops the records below `end` that it has not started, so it may go on from below `next`.
            self.core.handle_truncation(id, end);
            self.bounds.note_truncation(partition, log.offsets.end);
            self.notify(MemberNotice::Truncated { partition: id, offset: end });
        } else if suspicion == CheckReason::OutOfRange && position < log.offsets.start {
            skip_to = log.offsets.start;
            self.report_loss(DataLoss::Deleted { partition: partition.clone(), offsets: position..skip_to })?;
        }
        if let Some(known) = self.owned.log_mut(id) {
            known.adopt(log);
        }
        // The core then tells the consumer again where to read.
        self.tell_core().handle_log_start(id, skip_to);
        Ok(())
    }

    pub(in crate::member) fn fail_request(&mut self, asked: &Asked, reason: &str) {
        self.fail_lookups(asked, reason, FailureScope::Request);
    }

    fn fail_lookups(&mut self, asked: &Asked, reason: &str, blame: FailureScope) {
        let mut starts = Vec::new();
        let mut checks = Vec::new();
        for (partition, goal) in self.lookups.fail(asked, reason, blame, self.now) {
            match goal {
                Goal::Start => starts.push(partition),
                Goal::Check(_) => checks.push(partition),
            }
        }
        if !starts.is_empty() {
            self.notify(MemberNotice::StartsDelayed(starts, reason.into()));
        }
        if !checks.is_empty() {
            self.notify(MemberNotice::ChecksDelayed(checks, reason.into()));
        }
    }
}
