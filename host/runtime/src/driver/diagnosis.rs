//! Whether a pipeline makes progress, and what it waits for if it does not.

use std::time::{Duration, Instant};

use spouthost_core::{PartitionId, Wait};

use super::Member;
use super::discovery::TopicDiscovery;
use super::messages;
use super::stats::Stats;
use crate::config::Pipeline;
use crate::kafka::Group;
use crate::stages::StageRunner;
use crate::state::LocalCopy;
use crate::{TopicPartition, inspection};

/// A healthy cluster answers well within this time.
const SLOW: Duration = Duration::from_secs(2);

/// A few bad records in a row are no news, unless there has never been a good one.
const MANY_GIVEN_UP: u64 = 10;

/// A view of a pipeline at one moment.
pub(super) struct Diagnosis<'a> {
    pub(super) pipeline: &'a Pipeline,
    pub(super) member: &'a Member,
    pub(super) group: &'a dyn Group,
    pub(super) discovery: &'a TopicDiscovery,
    pub(super) stages: &'a StageRunner,
    pub(super) state: Option<&'a LocalCopy>,
    pub(super) stats: &'a Stats,
    pub(super) now: Instant,
}

/// Why a partition is stalled.
pub(super) struct Stall {
    why: String,
    /// Whether something has gone wrong with the partition's lowest record.
    has_error: bool,
}

impl Diagnosis<'_> {
    /// Why the ends of the logs are not known, if Kafka has been asked and has not said.
    pub(super) fn why_unanswered(&self) -> Option<String> {
        let unanswered = self.stats.unanswered()?;
        let is_slow = self.now >= unanswered.since + SLOW;
        unanswered.reason.clone().or_else(|| is_slow.then(|| "Kafka does not answer".into()))
    }

    /// What keeps the pipeline from reading all that it should. The deepest reason comes first.
    pub(super) fn source_trouble(&self) -> Option<String> {
        let missing = self.discovery.missing_topics().next().map(|(topic, why)| format!("topic {topic} {why}"));
        missing.or_else(|| self.why_unanswered()).or_else(|| self.why_outside_group()).or_else(|| {
            let (partition, why) = self.member.waiting_partitions().next()?;
            Some(format!("{partition} is not started: {why}"))
        })
    }

    fn why_outside_group(&self) -> Option<String> {
        let wants_partitions =
            self.member.joins_group() && self.member.partitions().len() == 0 && !self.discovery.topics().is_empty();
        if !wants_partitions {
            return None;
        }
        self.group.why_not_joined().map(|why| format!("this member is not in its group: {why}"))
    }

    /// What keeps the state from being written or used. None of it passes without an operator or Kafka's return.
    fn state_trouble(&self) -> Option<String> {
        self.state?.trouble().or_else(|| {
            let mut partitions = self.member.partitions();
            partitions.find_map(|(name, id)| {
                Some(messages::state_ahead(
                    name,
                    self.member.state_ahead(id)?,
                    self.member.core().status(id)?.commit_point,
                ))
            })
        })
    }

    /// A restore or a table's load may take long, and is no stall: to restart the process would only repeat it.
    fn is_loading(&self, id: PartitionId) -> bool {
        self.state.is_some_and(|state| state.is_restoring(id))
            || self.stages.lookups().iter().any(|lookup| lookup.loading && lookup.trouble.is_none())
    }

    /// What has kept the pipeline from reading or committing for `time`.
    fn trouble_for(&self, time: Duration) -> Option<String> {
        let has_lasted = |since: Option<Instant>| since.is_some_and(|since| self.now >= since + time);
        if has_lasted(self.stats.troubled_since())
            && let Some(trouble) = self.source_trouble()
        {
            return Some(trouble);
        }
        if let Some(trouble) = self.state_trouble() {
            return Some(trouble);
        }
        let obstacle = self.member.commit_obstacle().filter(|_| has_lasted(self.stats.uncommitted_since()))?;
        Some(format!("commits do not succeed: {obstacle}"))
    }

    /// What the pipeline waits for, unless that is as brief as joining a group.
    pub(super) fn trouble(&self) -> Option<String> {
        self.trouble_for(SLOW)
    }

    /// Why the pipeline has made no progress for `retry.timeout`. With Kafka away, commits and records are stuck too.
    pub(super) fn stall(&self) -> Option<String> {
        self.trouble_for(self.pipeline.settings.retry.timeout).or_else(|| {
            let stalls = self.member.partitions().filter_map(|(name, id)| self.partition_stall(name, id));
            stalls.min_by_key(|stall| !stall.has_error).map(|stall| stall.why)
        })
    }

    pub(super) fn partition_stall(&self, name: &TopicPartition, id: PartitionId) -> Option<Stall> {
        let core = self.member.core();
        let settings = &self.pipeline.settings;
        let status = core.status(id).filter(|status| !status.paused && !self.is_loading(id))?;
        let is_long = self.stats.of(id).waited(status.commit_point, self.now) >= settings.retry.timeout;
        let Some(blocker) = core.blocker(id) else {
            return (is_long && settings.rate.is_none()).then(|| Stall {
                why: format!("{name} has records from offset {} on, and none has been fetched", status.position),
                has_error: false,
            });
        };
        let is_stalled = match blocker.wait {
            Wait::Stopped => true,
            Wait::Plugin if settings.rate.is_some() => false,
            _ => is_long,
        };
        is_stalled.then(|| Stall {
            why: format!("{name} offset {} {}", blocker.offset, explain(&blocker.wait).2),
            has_error: blocker.cause.is_some(),
        })
    }

    /// Says so if the last records were all given up.
    pub(super) fn failing(&self) -> Option<String> {
        let cause = self.stats.last_given_up()?;
        let counts = self.member.core().counts();
        let count = counts.given_up_in_a_row;
        let is_failing = count >= MANY_GIVEN_UP || count == counts.transformed + counts.refused;
        is_failing.then(|| format!("the last {count} records were given up: {}: {}", cause.stage, cause.message))
    }
}

/// What is waited for, at which sink, and that in words.
pub(super) fn explain(wait: &Wait) -> (inspection::Wait, Option<&str>, String) {
    use inspection::Wait as Shown;
    match wait {
        Wait::Plugin => (Shown::Plugin, None, "is waiting for the plugin".into()),
        Wait::BackOff => (Shown::BackOff, None, "has failed, and is waiting for its next attempt".into()),
        Wait::Hold => (Shown::Hold, None, "is held by the plugin".into()),
        Wait::Stopped => (Shown::Operator, None, "has stopped its partition".into()),
        Wait::Commit => (Shown::Commit, None, "is waiting for a commit".into()),
        Wait::Room(sink) => (Shown::Room, Some(sink), format!("is waiting for its turn at {sink}")),
        Wait::Verdict(sink) => (Shown::Verdict, Some(sink), format!("is waiting for an answer from {sink}")),
        Wait::Unavailable(sink) => (Shown::Outage, Some(sink), format!("is waiting for {sink} to be available")),
        Wait::Paused => (Shown::Paused, None, "is waiting for the end of the pause".into()),
        Wait::DeadLetter => (Shown::DeadLetter, None, "was given up, and is waiting for its dead letter".into()),
    }
}
