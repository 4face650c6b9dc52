//! What the driver keeps only for those who watch it: counts, the ends of the logs, and how long things have waited.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use crossbeam_channel::{Receiver, Sender};
use spouthost_core::{Cause, PartitionId};

use super::Driver;
use super::owned::Owned;
use crate::inspection::Totals;
use crate::kafka::OffsetReader;
use crate::{Offsets, TopicPartition};

/// How often each partition's progress is looked at.
const PULSE: Duration = Duration::from_secs(1);

/// Ends that were looked up this recently are not asked for again.
const FRESH: Duration = Duration::from_millis(500);

/// Kafka is asked this often even if nobody watches, so that the first to ask learns how long it has been away.
const LOOKUP_INTERVAL: Duration = Duration::from_secs(10);

#[derive(Default)]
pub(super) struct Vitals {
    /// Those that the core does not count.
    pub(super) totals: Totals,
    partitions: BTreeMap<PartitionId, Vital>,
    pulsed_at: Option<Instant>,
    /// Since when no commit has succeeded, though one was tried.
    pub(super) uncommitted_since: Option<Instant>,
    /// Since when Kafka has not said where the logs end, though it was asked, and why.
    pub(super) unanswered: Option<(Instant, Option<String>)>,
    /// Since when the pipeline has been unable to read all that it should, for one reason or another.
    pub(super) troubled_since: Option<Instant>,
    /// When it was last logged that the pipeline is stalled, while it is.
    pub(super) stall_logged_at: Option<Instant>,
    pub(super) last_given_up: Option<Cause>,
    /// For each sink that has explained a refusal, the last of them.
    pub(super) refusals: BTreeMap<usize, String>,
    looked_up_at: Option<Instant>,
    lookup: Option<Lookup>,
}

/// When a lookup began, and what disconnects when its answer is in.
type Lookup = (Instant, Receiver<()>);

#[derive(Clone, Copy, Default)]
pub(super) struct Vital {
    pub(super) commits: u64,
    pub(super) end: Option<i64>,
    /// The highest commit point that was seen while there was work, and since when.
    waiting: Option<(i64, Instant)>,
}

impl Vitals {
    pub(super) fn of(&self, id: PartitionId) -> Vital {
        self.partitions.get(&id).copied().unwrap_or_default()
    }

    pub(super) fn note_commit(&mut self, offsets: &Offsets, succeeded: bool, owned: &Owned) {
        if !succeeded {
            self.totals.failed_commits += 1;
            return;
        }
        self.uncommitted_since = None;
        for id in offsets.keys().filter_map(|partition| owned.id(partition)) {
            self.partitions.entry(id).or_default().commits += 1;
        }
    }

    /// After a seek, what was known of a partition's progress says nothing.
    pub(super) fn note_seek(&mut self, id: PartitionId) {
        self.partitions.entry(id).or_default().waiting = None;
    }
}

impl Vital {
    /// For how long the partition has had work, and has not got beyond `commit_point`.
    pub(super) fn waited(&self, commit_point: i64, now: Instant) -> Duration {
        let since = self.waiting.filter(|&(highest, _)| commit_point <= highest).map(|(_, since)| since);
        since.map_or(Duration::ZERO, |since| now.saturating_duration_since(since))
    }
}

impl Driver {
    pub(super) fn take_pulse(&mut self, now: Instant) {
        if self.vitals.pulsed_at.is_some_and(|then| now < then + PULSE) {
            return;
        }
        let vitals = &mut self.vitals;
        vitals.pulsed_at = Some(now);
        vitals.uncommitted_since = self.committer.obstacle().map(|_| vitals.uncommitted_since.unwrap_or(now));
        vitals.partitions.retain(|&id, _| self.owned.name(id).is_some());
        for (name, id) in self.owned.iter() {
            let Some(status) = self.core.status(id) else { continue };
            let last = self.span.end_of(name, status.position).unwrap_or(i64::MAX);
            let has_unread = vitals.of(id).end.is_some_and(|end| status.position < end.min(last));
            let has_work = !status.paused && (has_unread || status.in_flight > 0 || self.core.blocker(id).is_some());
            let waiting = &mut vitals.partitions.entry(id).or_default().waiting;
            // An abort takes the commit point back, and getting to the same record again is no progress.
            let unmoved = waiting.filter(|&(highest, _)| status.commit_point <= highest);
            *waiting = unmoved.or(Some((status.commit_point, now))).filter(|_| has_work);
        }
        if self.ending.is_none() {
            if now >= *self.vitals.looked_up_at.get_or_insert(now) + LOOKUP_INTERVAL {
                self.look_up_ends(now);
            }
            self.watch_for_stalls(now);
        }
    }

    /// Asks Kafka where the logs end, as nothing is fetched from a partition that is paused or at the bound.
    pub(super) fn look_up_ends(&mut self, now: Instant) -> Option<Lookup> {
        let is_known = self.owned.iter().all(|(_, id)| self.vitals.of(id).end.is_some());
        if self.vitals.lookup.is_some() || is_known && self.vitals.looked_up_at.is_some_and(|at| now < at + FRESH) {
            return self.vitals.lookup.clone();
        }
        let (done, lookup): (Sender<()>, _) = crossbeam_channel::bounded(0);
        let (reader, partitions) = (self.reader.clone(), self.owned.names());
        let names: Vec<_> = self.pipeline.source.topics.named().into_iter().map(String::from).collect();
        self.vitals.unanswered.get_or_insert((now, None));
        self.control.errand(
            move || ends_of(&reader, &partitions, &names),
            move |driver, ends| {
                driver.note_ends(ends, now);
                drop(done);
                Ok(())
            },
        );
        Some(self.vitals.lookup.insert((now, lookup)).clone())
    }

    fn note_ends(&mut self, ends: anyhow::Result<Offsets>, asked_at: Instant) {
        let vitals = &mut self.vitals;
        (vitals.lookup, vitals.looked_up_at) = (None, Some(asked_at));
        match ends {
            Ok(ends) => {
                vitals.unanswered = None;
                for (id, end) in ends.iter().filter_map(|(partition, &end)| Some((self.owned.id(partition)?, end))) {
                    vitals.partitions.entry(id).or_default().end = Some(end);
                }
            }
            Err(error) => vitals.unanswered.get_or_insert((asked_at, None)).1 = Some(format!("{error:#}")),
        }
    }
}

/// Where the partitions end. Failing that, or with none to ask about, it finds out whether Kafka has the `topics`.
fn ends_of(reader: &OffsetReader, partitions: &[TopicPartition], topics: &[String]) -> anyhow::Result<Offsets> {
    let ends = reader.latest(partitions);
    // A client that is cut off calls partitions unknown, and a member that was expelled has none.
    if ends.is_err() || partitions.is_empty() {
        if topics.is_empty() { reader.topics().map(drop) } else { reader.partitions(topics).map(drop) }?;
    }
    ends
}
