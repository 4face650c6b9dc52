//! Whether a pipeline gets on with its work, and what it waits for if it does not.

use std::time::{Duration, Instant};

use spouthost_core::{PartitionId, Wait};

use super::Driver;
use super::inspect::explain;
use crate::TopicPartition;

/// A healthy cluster answers well within this time.
const SLOW: Duration = Duration::from_secs(2);

/// How often the log repeats that the pipeline is stalled.
const REMINDER: Duration = Duration::from_secs(60);

/// A few bad records in a row are no news, unless there has never been a good one.
const MANY_GIVEN_UP: u64 = 10;

impl Driver {
    /// Why the ends of the logs are not known, if Kafka has been asked and has not said.
    pub(super) fn why_unanswered(&self, now: Instant) -> Option<String> {
        let (since, reason) = self.vitals.unanswered.as_ref()?;
        reason.clone().or_else(|| (now >= *since + SLOW).then(|| "Kafka does not answer".into()))
    }

    /// What keeps the pipeline from reading all that it should. The deepest reason comes first.
    pub(super) fn source_trouble(&self, now: Instant) -> Option<String> {
        let missing = || self.survey.missing_topics().next().map(|(topic, why)| format!("topic {topic} {why}"));
        let outside = || {
            let wants_partitions = self.joins_group() && self.owned.len() == 0 && !self.survey.topics.is_empty();
            let why = wants_partitions.then(|| self.consumer.why_not_joined())??;
            Some(format!("this member is not in its group: {why}"))
        };
        let unstarted = || self.waiting_partitions().next().map(|(name, why)| format!("{name} is not started: {why}"));
        missing().or_else(|| self.why_unanswered(now)).or_else(outside).or_else(unstarted)
    }

    /// What has kept the pipeline from reading or committing for `time`.
    fn trouble_for(&self, time: Duration, now: Instant) -> Option<String> {
        let has_lasted = |since: Option<Instant>| since.is_some_and(|since| now >= since + time);
        let source = has_lasted(self.vitals.troubled_since).then(|| self.source_trouble(now)).flatten();
        let obstacle = self.committer.obstacle().filter(|_| has_lasted(self.vitals.uncommitted_since));
        source.or_else(|| Some(format!("commits do not succeed: {}", obstacle?)))
    }

    /// What the pipeline waits for, unless that is as brief as joining a group.
    pub(super) fn trouble(&self, now: Instant) -> Option<String> {
        self.trouble_for(SLOW, now)
    }

    /// Why the pipeline has not got on for `retry.timeout`. With Kafka away, commits and records are stuck too.
    pub(super) fn stall(&self, now: Instant) -> Option<String> {
        self.trouble_for(self.pipeline.settings.retry.timeout, now).or_else(|| {
            let stalls = self.owned.iter().filter_map(|(name, id)| self.partition_stall(name, id, now));
            stalls.min_by_key(|(_, has_error)| !has_error).map(|(why, _)| why)
        })
    }

    /// Why a partition is stalled, and whether something has gone wrong with its lowest record.
    pub(super) fn partition_stall(
        &self,
        name: &TopicPartition,
        id: PartitionId,
        now: Instant,
    ) -> Option<(String, bool)> {
        let (status, settings) = (self.core.status(id).filter(|status| !status.paused)?, &self.pipeline.settings);
        let is_long = self.vitals.of(id).waited(status.commit_point, now) >= settings.retry.timeout;
        let Some(blocker) = self.core.blocker(id) else {
            let why = format!("{name} has records from offset {} on, and none has been fetched", status.position);
            return (is_long && settings.rate.is_none()).then_some((why, false));
        };
        let is_stalled = match blocker.wait {
            Wait::Stopped => true,
            Wait::Plugin if settings.rate.is_some() => false,
            _ => is_long,
        };
        is_stalled.then(|| {
            (format!("{name} offset {} {}", blocker.offset, explain(&blocker.wait).2), blocker.cause.is_some())
        })
    }

    /// Says so if the last records were all given up.
    pub(super) fn failing(&self) -> Option<String> {
        let (counts, cause) = (self.core.counts(), self.vitals.last_given_up.as_ref()?);
        let count = counts.given_up_in_a_row;
        let is_failing = count >= MANY_GIVEN_UP || count == counts.transformed + counts.refused;
        is_failing.then(|| format!("the last {count} records were given up: {}: {}", cause.stage, cause.message))
    }

    /// Keeps time for the source's troubles, and logs a stall for as long as it lasts.
    pub(super) fn watch_for_stalls(&mut self, now: Instant) {
        // A lookup that hangs has been in trouble from its start.
        let began = self.vitals.unanswered.as_ref().map_or(now, |&(since, _)| since);
        self.vitals.troubled_since = self.source_trouble(now).map(|_| self.vitals.troubled_since.unwrap_or(began));
        match (self.stall(now), self.vitals.stall_logged_at) {
            (Some(_), Some(logged_at)) if now < logged_at + REMINDER => {}
            (Some(why), _) => {
                tracing::warn!("stalled: {why}");
                self.vitals.stall_logged_at = Some(now);
            }
            (None, Some(_)) => {
                tracing::info!("no longer stalled");
                self.vitals.stall_logged_at = None;
            }
            (None, None) => {}
        }
    }
}
