//! What is kept only for those who watch a pipeline: counts, the ends of the logs, and how long things have waited.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use spouthost_core::member::MemberNotice;
use spouthost_core::{Cause, Notice, PartitionId, Verdict};

use super::Member;
use super::log_ends::{EndsLookup, LogEnds, Unanswered};
use crate::Offsets;

/// How often each partition's progress is looked at.
const SAMPLE_INTERVAL: Duration = Duration::from_secs(1);

/// Kafka is asked this often even if nobody watches, so that the first to ask learns how long it has been away.
const LOOKUP_INTERVAL: Duration = Duration::from_secs(10);

pub(super) struct Stats {
    partitions: BTreeMap<PartitionId, PartitionStats>,
    next_sample: Instant,
    next_lookup: Instant,
    is_idle: bool,
    ends: LogEnds,
    uncommitted_since: Option<Instant>,
    troubled_since: Option<Instant>,
    last_given_up: Option<Cause>,
    /// For each sink that has explained a refusal, the last such refusal.
    refusals: BTreeMap<usize, String>,
}

#[derive(Clone, Copy, Default)]
pub(super) struct PartitionStats {
    pub(super) commits: u64,
    pub(super) end: Option<i64>,
    /// The highest commit point that was seen while there was work, and since when.
    waiting: Option<(i64, Instant)>,
}

impl Stats {
    pub(super) fn new(ends: LogEnds, now: Instant) -> Self {
        Self {
            partitions: BTreeMap::new(),
            next_sample: now,
            next_lookup: now + LOOKUP_INTERVAL,
            is_idle: false,
            ends,
            uncommitted_since: None,
            troubled_since: None,
            last_given_up: None,
            refusals: BTreeMap::new(),
        }
    }

    pub(super) fn of(&self, id: PartitionId) -> PartitionStats {
        self.partitions.get(&id).copied().unwrap_or_default()
    }

    pub(super) fn unanswered(&self) -> Option<&Unanswered> {
        self.ends.unanswered()
    }

    /// Since when no commit has succeeded, though one was tried.
    pub(super) fn uncommitted_since(&self) -> Option<Instant> {
        self.uncommitted_since
    }

    /// Since when the pipeline has been unable to read all that it should.
    pub(super) fn troubled_since(&self) -> Option<Instant> {
        self.troubled_since
    }

    pub(super) fn last_given_up(&self) -> Option<&Cause> {
        self.last_given_up.as_ref()
    }

    pub(super) fn last_refusal(&self, sink: usize) -> Option<&String> {
        self.refusals.get(&sink)
    }

    pub(super) fn note(&mut self, notice: &MemberNotice, member: &Member) {
        match notice {
            MemberNotice::Committed(offsets, Ok(())) => {
                self.uncommitted_since = None;
                for id in offsets.keys().filter_map(|partition| member.id(partition)) {
                    self.partitions.entry(id).or_default().commits += 1;
                }
            }
            // What was known of the partition's progress says nothing of its new place.
            MemberNotice::Moved { partition, .. } | MemberNotice::Truncated { partition, .. } => {
                self.partitions.entry(*partition).or_default().waiting = None;
            }
            MemberNotice::Delivery(Notice::GaveUp { cause, .. }, _) => self.last_given_up = Some(cause.clone()),
            _ => {}
        }
    }

    pub(super) fn note_explanation(&mut self, sink: usize, verdict: &Verdict, explanation: &str) {
        if let Verdict::Fail(reason) | Verdict::Reject(reason) | Verdict::Unavailable { reason, .. } = verdict {
            self.refusals.insert(sink, format!("{reason}: {explanation}"));
        }
    }

    /// A lookup that hangs has been in trouble from its start.
    pub(super) fn note_trouble(&mut self, is_troubled: bool, now: Instant) {
        let began = self.unanswered().map_or(now, |unanswered| unanswered.since);
        self.troubled_since = is_troubled.then(|| self.troubled_since.unwrap_or(began));
    }

    pub(super) fn deadline(&self) -> Instant {
        if self.is_quiet() { self.next_lookup } else { self.next_sample }
    }

    /// Whether the last sample found nothing that takes time. Only an event changes that, so each turn then takes a
    /// sample, and none is woken for one.
    fn is_quiet(&self) -> bool {
        self.is_idle && self.troubled_since.is_none() && self.unanswered().is_none()
    }

    /// Returns whether a sample was due.
    pub(super) fn sample_if_due(&mut self, member: &Member, now: Instant) -> bool {
        if now < self.next_sample && !self.is_quiet() {
            return false;
        }
        self.next_sample = now + SAMPLE_INTERVAL;
        self.uncommitted_since = member.commit_obstacle().map(|_| self.uncommitted_since.unwrap_or(now));
        self.sample_progress(member, now);
        let has_work = self.partitions.values().any(|stats| stats.waiting.is_some());
        self.is_idle = member.may_fetch() && self.uncommitted_since.is_none() && !has_work;
        if now >= self.next_lookup && !member.is_ending() {
            self.look_up_ends(member, now);
        }
        true
    }

    fn sample_progress(&mut self, member: &Member, now: Instant) {
        let core = member.core();
        self.partitions.retain(|&id, _| core.status(id).is_some());
        for (name, id) in member.partitions() {
            let Some(status) = core.status(id) else { continue };
            let stats = self.partitions.entry(id).or_default();
            let run_end = member.end_of(name, status.position).unwrap_or(i64::MAX);
            let has_unread = stats.end.is_some_and(|end| status.position < end.min(run_end));
            let has_work = !status.paused && (has_unread || status.in_flight > 0 || core.blocker(id).is_some());
            // An abort takes the commit point back, and getting to the same record again is no progress.
            let unmoved = stats.waiting.filter(|&(highest, _)| status.commit_point <= highest);
            stats.waiting = has_work.then(|| unmoved.unwrap_or((status.commit_point, now)));
        }
    }

    /// Asks Kafka where the logs end, as nothing is fetched from a partition that is paused or at the bound.
    pub(super) fn look_up_ends(&mut self, member: &Member, now: Instant) -> Option<EndsLookup> {
        let is_known = member.partitions().all(|(_, id)| self.of(id).end.is_some());
        if !is_known || !self.ends.is_fresh(now) {
            self.next_lookup = now + LOOKUP_INTERVAL;
            self.ends.ask(member.partitions().map(|(name, _)| name), now);
        }
        self.ends.under_way()
    }

    pub(super) fn note_ends(&mut self, ends: anyhow::Result<Offsets>, member: &Member) {
        for (partition, end) in self.ends.finish(ends) {
            if let Some(id) = member.id(&partition) {
                self.partitions.entry(id).or_default().end = Some(end);
            }
        }
    }
}

impl PartitionStats {
    /// For how long the partition has had work, and has not got beyond `commit_point`.
    pub(super) fn waited(&self, commit_point: i64, now: Instant) -> Duration {
        let since = self.waiting.filter(|&(highest, _)| commit_point <= highest).map(|(_, since)| since);
        since.map_or(Duration::ZERO, |since| now.saturating_duration_since(since))
    }
}
