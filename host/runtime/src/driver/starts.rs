//! Where each assigned partition starts: at its commit, or else at its beginning.

use std::ops::Range;

use anyhow::bail;
use spouthost_core::{Assignment, PartitionId};

use super::journal::list;
use super::known_log::{KnownLog, still_settled};
use super::lookups::Start;
use super::{Driver, Rebalance};
use crate::{Guarantee, Offsets, TopicPartition};

impl Driver {
    /// Hands the core the partitions whose starts are found, among those that `is_wanted` picks. Returns the starts.
    pub(super) fn start_found(&mut self, is_wanted: impl Fn(&TopicPartition) -> bool) -> anyhow::Result<Offsets> {
        let (found, mut starts) = (self.lookups.take_starts(is_wanted), Offsets::new());
        for (partition, start) in &found {
            starts.insert(partition.clone(), self.choose_start(partition, start)?);
        }
        let new: Vec<_> = found.iter().filter(|(_, it)| it.commit.is_none()).map(|(name, _)| name.clone()).collect();
        if !new.is_empty() {
            tracing::info!("reading {} from the beginning, as there is no commit", list(&new));
        }
        for (partition, Start { commit, mut known, log }) in found {
            let settled = commit.as_ref().map(|commit| still_settled(commit, &log));
            let committed = commit.filter(|_| known.truncated(&log).is_none()).map(|commit| commit.offset);
            known.adopt(&log);
            self.own(&partition, known, starts[&partition], committed, settled.unwrap_or_default());
        }
        self.announce(&Vec::from_iter(starts.keys().cloned()));
        Ok(starts)
    }

    /// Fails if the partition cannot start at its commit, and the pipeline's settings allow no other start.
    fn choose_start(&mut self, partition: &TopicPartition, start: &Start) -> anyhow::Result<i64> {
        let first = start.log.offsets.start;
        match (&start.commit, start.known.truncated(&start.log)) {
            (Some(commit), None) => Ok(commit.offset),
            (Some(commit), Some(lost)) => {
                // With no epoch nothing tells where the logs part, so the guarantee chooses between loss and repeats.
                let repeats = commit.extent.is_none() && self.pipeline.settings.guarantee == Guarantee::AtLeastOnce;
                let offset = if repeats { first } else { commit.offset.min(lost.start) };
                self.report_truncation(partition, &lost, commit.offset, offset).map(|()| offset)
            }
            (None, _) if self.pipeline.source.start.is_none() => {
                bail!("{partition} has no committed offset, and `auto.offset.reset` is `none`")
            }
            (None, _) => Ok(first),
        }
    }

    pub(super) fn own(
        &mut self,
        partition: &TopicPartition,
        known: KnownLog,
        start: i64,
        committed: Option<i64>,
        settled: Vec<Range<i64>>,
    ) {
        self.span.note_commit(partition, committed);
        let id = self.core.assign(Assignment { start, committed, end: self.span.end_of(partition, start) });
        self.core.keep_settled(id, settled);
        self.core.set_paused(id, self.is_paused);
        self.sinks.set_wanted(partition, !self.is_paused);
        self.owned.insert(id, partition.clone(), known);
    }

    /// Makes an owned partition go on from `offset`, and commit that.
    pub(super) fn move_to(&mut self, partition: &TopicPartition, id: PartitionId, offset: i64, known: KnownLog) {
        self.span.note_commit(partition, None);
        self.core.seek(id, offset);
        self.vitals.note_seek(id);
        if let Some(log) = self.owned.log_mut(id) {
            *log = known;
        }
    }

    pub(super) fn announce(&mut self, started: &[TopicPartition]) {
        if !started.is_empty() {
            tracing::info!("assigned {}", list(started));
            (self.hooks.on_rebalance)(Rebalance::Assigned(started));
        }
    }
}
