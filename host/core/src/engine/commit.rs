//! When to commit, and the transaction that exactly-once wraps around it.

use std::ops::Range;
use std::time::{Duration, Instant};

use super::Core;
use super::retry::round_is_over;
use crate::outbox::Outbox;
use crate::partition::Partition;
use crate::settings::later;
use crate::state::Seal;
use crate::{Action, CommitMode, Guarantee, PartitionId, Records, Settings, Tuples};

pub(super) struct Committer {
    phase: CommitPhase,
    /// When the next regular commit is due.
    due: Instant,
    /// After a failure, the earliest next try.
    retry_at: Option<Instant>,
    requested: bool,
    /// Whether a record was released since the last commit.
    used: bool,
    /// Whether the transaction holds something that must not be committed.
    doomed: bool,
    /// How often commits that have not moved are made again, and when next.
    renewal: Option<(Duration, Instant)>,
}

enum CommitPhase {
    Open,
    /// Nothing more is released, and the transaction's last verdicts are awaited.
    Closing,
    Committing {
        entries: Vec<PartitionCommit>,
        /// Whether the commit must be tried again if it fails.
        requested: bool,
    },
    Aborting,
}

/// One partition's part of the commit in flight.
struct PartitionCommit {
    partition: PartitionId,
    offset: i64,
    ranges: Vec<Range<i64>>,
    seal: Seal,
    seeks: u64,
    /// The ack registry's count of changes.
    changes: u64,
    /// Where the log was truncated while the commit was in flight.
    truncated_at: Option<i64>,
}

impl Committer {
    pub(super) fn new(due: Instant) -> Self {
        Self {
            phase: CommitPhase::Open,
            due,
            retry_at: None,
            requested: false,
            used: false,
            doomed: false,
            renewal: None,
        }
    }

    pub(super) fn is_open(&self) -> bool {
        matches!(self.phase, CommitPhase::Open) && !self.doomed
    }

    pub(super) fn note_release(&mut self) {
        self.used = true;
    }

    /// Notes that the commit in flight says nothing of the records that the partition gets at and above `offset`.
    pub(super) fn note_truncation(&mut self, id: PartitionId, offset: i64) {
        let CommitPhase::Committing { entries, .. } = &mut self.phase else { return };
        for entry in entries.iter_mut().filter(|entry| entry.partition == id) {
            entry.truncated_at = Some(entry.truncated_at.map_or(offset, |earlier| earlier.min(offset)));
        }
    }

    pub(super) fn seal_of(&self, id: PartitionId) -> Option<Seal> {
        self.entry(id).map(|entry| entry.seal)
    }

    /// A partition's part of the commit that awaits its answer.
    fn entry(&self, id: PartitionId) -> Option<&PartitionCommit> {
        let CommitPhase::Committing { entries, .. } = &self.phase else { return None };
        entries.get(entries.binary_search_by_key(&id, |entry| entry.partition).ok()?)
    }

    pub(super) fn next_renewal(&self) -> Option<Instant> {
        self.renewal.map(|(_, due)| due)
    }

    fn awaits_answer(&self) -> bool {
        matches!(self.phase, CommitPhase::Committing { .. } | CommitPhase::Aborting)
    }

    pub(super) fn holds_up_work(&self, settings: &Settings) -> bool {
        settings.commit.mode == CommitMode::Sync && (self.awaits_answer() || self.retry_at.is_some())
    }
}

impl<R: Records, T: Tuples> Core<R, T> {
    /// Commits at the next reconcile, and again until that succeeds.
    pub fn request_commit(&mut self) {
        self.committer.requested = true;
        for (_, partition) in self.partitions.awake_mut() {
            partition.kept.unpin();
        }
    }

    /// Makes every commit again this often, even if it has not moved, as brokers let old commits expire.
    pub fn set_commit_renewal(&mut self, interval: Duration) {
        self.committer.renewal = Some((interval, later(self.now, interval)));
    }

    /// The settled ranges above a partition's offset in the [`Action::Commit`] that awaits its answer, ascending.
    ///
    /// Any of them may be stored with the offset, for the next owner's [`keep_settled`](Self::keep_settled).
    pub fn commit_ranges(&self, id: PartitionId) -> &[Range<i64>] {
        self.committer.entry(id).map_or(&[], |entry| &entry.ranges)
    }

    /// Takes the answer to an [`Action::Commit`] or an [`Action::Abort`].
    ///
    /// A plain commit that failed may still have landed. A transaction that failed must be known to be aborted.
    pub fn handle_commit(&mut self, succeeded: bool, now: Instant) {
        let commits = &self.settings.commit;
        match std::mem::replace(&mut self.committer.phase, CommitPhase::Open) {
            CommitPhase::Committing { entries, .. } if succeeded => {
                self.committer.due = later(now, commits.interval);
                for entry in entries {
                    self.confirm(entry);
                }
            }
            CommitPhase::Committing { requested, .. } => {
                self.committer.due = later(now, commits.interval);
                self.committer.retry_at = Some(later(now, commits.retry_backoff));
                self.committer.requested |= requested || commits.mode == CommitMode::Sync;
                if self.is(Guarantee::ExactlyOnce) {
                    self.return_to_commits();
                }
            }
            // The next commit is not put off, or one partition's aborts could keep all others from committing.
            CommitPhase::Aborting => {}
            CommitPhase::Open | CommitPhase::Closing => panic!("an answer came with no commit or abort in flight"),
        }
    }

    fn confirm(&mut self, entry: PartitionCommit) {
        let Some(partition) = self.partitions.get_mut(entry.partition) else { return };
        partition.state.confirm(entry.seal);
        if partition.seeks != entry.seeks {
            return;
        }
        partition.base = entry.truncated_at.map_or(entry.offset, |end| end.min(entry.offset));
        partition.committed = entry.truncated_at.is_none().then_some(entry.offset);
        partition.committed_changes = entry.changes;
        partition.needs_renewal = false;
        partition.stored.confirm(entry.ranges);
    }

    pub(super) fn renew_commits(&mut self) {
        let Some((interval, due)) = self.committer.renewal.as_mut().filter(|(_, due)| *due <= self.now) else { return };
        *due = later(self.now, *interval);
        self.partitions.wake_all();
        for (_, partition) in self.partitions.awake_mut() {
            partition.needs_renewal = true;
        }
    }

    /// Under exactly-once, aborts the open transaction at the next reconcile. A transaction that is committing holds nothing wrong.
    pub(super) fn doom_transaction(&mut self) {
        self.committer.doomed |= self.is(Guarantee::ExactlyOnce) && self.committer.used;
    }

    pub(super) fn abort_if_doomed(&mut self) {
        if std::mem::take(&mut self.committer.doomed) {
            self.return_to_commits();
            self.committer.used = false;
            self.committer.phase = CommitPhase::Aborting;
            self.actions.push_back(Action::Abort);
        }
    }

    /// Rewinds every partition that had a part in an aborted transaction to its committed offset.
    fn return_to_commits(&mut self) {
        self.partitions.wake_all();
        for id in self.partitions.ids_where(|it| it.released_to > it.base || it.state.has_sealed()) {
            let partition = &mut self.partitions[id];
            let base = partition.base;
            partition.released_to = base;
            partition.failures.unsend_letters();
            partition.state.abort();
            self.rewind(id, base);
        }
    }

    pub(super) fn commit(&mut self) {
        self.committer.retry_at.take_if(|time| *time <= self.now);
        if self.committer.is_open() && self.committer.retry_at.is_none() {
            match self.next_commit() {
                Some(time) if time <= self.now => self.committer.phase = CommitPhase::Closing,
                Some(_) => {}
                None => self.committer.requested = false,
            }
        }
        let may_close = || !self.is(Guarantee::ExactlyOnce) || self.outboxes.iter().all(Outbox::is_idle);
        if matches!(self.committer.phase, CommitPhase::Closing) && may_close() {
            self.start_commit();
        }
    }

    fn start_commit(&mut self) {
        self.partitions.wake_uncommitted();
        let mut offsets = self.offsets_to_commit();
        offsets.sort();
        let entries: Vec<_> = offsets.into_iter().filter_map(|(id, offset)| self.begin_entry(id, offset)).collect();
        let requested = std::mem::take(&mut self.committer.requested);
        self.committer.used = false;
        if entries.is_empty() {
            self.committer.phase = CommitPhase::Open;
            return;
        }
        self.actions.push_back(Action::Commit(entries.iter().map(|entry| (entry.partition, entry.offset)).collect()));
        self.committer.phase = CommitPhase::Committing { entries, requested };
    }

    /// A partition's part of the next commit, unless the group has just that already.
    fn begin_entry(&mut self, id: PartitionId, offset: i64) -> Option<PartitionCommit> {
        let keeps_ranges = self.keeps_ranges();
        let partition = &mut self.partitions[id];
        let ranges = if keeps_ranges { partition.ranges_to_keep() } else { Vec::new() };
        let changes = partition.acks.changes();
        let is_same = partition.committed == Some(offset) && partition.stored.is(&ranges);
        if is_same && !partition.needs_renewal && !partition.state.has_clears() {
            partition.committed_changes = changes;
            return None;
        }
        partition.promised = offset;
        partition.stored.note_attempt(&ranges);
        let covered = offset;
        #[cfg(feature = "sabotage")]
        let covered = crate::sabotage::state_ahead(covered);
        let (seal, seeks) = (partition.state.seal(covered), partition.seeks);
        Some(PartitionCommit { partition: id, offset, ranges, seal, seeks, changes, truncated_at: None })
    }

    /// When a commit should start, if there is anything to commit.
    pub(super) fn next_commit(&self) -> Option<Instant> {
        let committer = &self.committer;
        if !committer.is_open() || committer.retry_at.is_some() {
            return committer.retry_at;
        }
        let offsets = self.offsets_to_commit();
        let has_transaction = self.is(Guarantee::ExactlyOnce) && committer.used;
        if offsets.is_empty() && !has_transaction && !self.partitions.has_uncommitted_sleeper() {
            return None;
        }
        let is_awaited = |&(id, offset): &(PartitionId, i64)| {
            let partition = &self.partitions[id];
            self.has_news(partition, offset) && self.awaits_commit(partition)
        };
        Some(if committer.requested || offsets.iter().any(is_awaited) { self.now } else { committer.due })
    }

    /// Whether nothing more happens on the partition until it is committed.
    pub(super) fn awaits_commit(&self, partition: &Partition<R, T>) -> bool {
        let by_guarantee = match self.settings.guarantee {
            Guarantee::AtMostOnce => !partition.acks.is_empty(),
            Guarantee::AtLeastOnce => partition.stored.dropping_from().is_some(),
            Guarantee::ExactlyOnce => round_is_over(partition),
        };
        by_guarantee
            || self.state_awaits_commit(partition)
            || Self::is_drained(partition)
            || partition.commit_point() >= partition.limit()
    }
}
