//! When and what to commit, and the transaction that exactly-once wraps around it.

use std::ops::Range;
use std::time::{Duration, Instant};

use super::Core;
use super::retry::round_is_over;
use crate::outbox::Outbox;
use crate::partition::Partition;
use crate::settings::later;
use crate::{Action, CommitMode, Guarantee, PartitionId, Records, Settings, Tuples};

pub(super) struct Committer {
    phase: Phase,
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

enum Phase {
    Open,
    /// Nothing more is released, and the transaction's last verdicts are awaited.
    Closing,
    Committing {
        entries: Vec<Entry>,
        /// Whether it must be tried again if it fails.
        requested: bool,
    },
    Aborting,
}

struct Entry {
    partition: PartitionId,
    offset: i64,
    ranges: Vec<Range<i64>>,
    seeks: u64,
    /// The ack registry's count of changes.
    changes: u64,
    /// Where the log was truncated while this was in flight.
    truncated_at: Option<i64>,
}

impl Committer {
    pub(super) fn new(due: Instant) -> Self {
        Self { phase: Phase::Open, due, retry_at: None, requested: false, used: false, doomed: false, renewal: None }
    }

    pub(super) fn is_open(&self) -> bool {
        matches!(self.phase, Phase::Open) && !self.doomed
    }

    pub(super) fn note_release(&mut self) {
        self.used = true;
    }

    /// The commit in flight says nothing of the records that the partition gets at and above `offset`.
    pub(super) fn note_truncation(&mut self, id: PartitionId, offset: i64) {
        let Phase::Committing { entries, .. } = &mut self.phase else { return };
        for entry in entries.iter_mut().filter(|entry| entry.partition == id) {
            entry.truncated_at = Some(entry.truncated_at.map_or(offset, |earlier| earlier.min(offset)));
        }
    }

    pub(super) fn next_renewal(&self) -> Option<Instant> {
        self.renewal.map(|(_, due)| due)
    }

    fn awaits_answer(&self) -> bool {
        matches!(self.phase, Phase::Committing { .. } | Phase::Aborting)
    }

    pub(super) fn holds_up_work(&self, settings: &Settings) -> bool {
        settings.commit.mode == CommitMode::Sync && (self.awaits_answer() || self.retry_at.is_some())
    }
}

impl<R: Records, T: Tuples> Core<R, T> {
    /// Commits at the next reconcile, and again until that succeeds.
    pub fn request_commit(&mut self) {
        self.committer.requested = true;
        self.partitions.awake_mut().for_each(|(_, partition)| partition.kept.unpin());
    }

    /// Makes every commit again this often, even if it has not moved, as brokers let old commits expire.
    pub fn set_commit_renewal(&mut self, interval: Duration) {
        self.committer.renewal = Some((interval, later(self.now, interval)));
    }

    /// The settled ranges above a partition's offset in the [`Action::Commit`] that awaits its answer, ascending.
    ///
    /// Any of them may be stored with the offset, for the next owner's [`keep_settled`](Self::keep_settled).
    pub fn commit_ranges(&self, id: PartitionId) -> &[Range<i64>] {
        let Phase::Committing { entries, .. } = &self.committer.phase else { return &[] };
        entries.binary_search_by_key(&id, |entry| entry.partition).map_or(&[], |index| &entries[index].ranges)
    }

    /// Takes the answer to an [`Action::Commit`] or an [`Action::Abort`].
    ///
    /// A plain commit that failed may still have landed. A transaction that failed must be known to be aborted.
    pub fn handle_commit(&mut self, succeeded: bool, now: Instant) {
        let commits = &self.settings.commit;
        match std::mem::replace(&mut self.committer.phase, Phase::Open) {
            Phase::Committing { entries, .. } if succeeded => {
                self.committer.due = later(now, commits.interval);
                entries.into_iter().for_each(|entry| self.confirm(entry));
            }
            Phase::Committing { requested, .. } => {
                self.committer.due = later(now, commits.interval);
                self.committer.retry_at = Some(later(now, commits.retry_backoff));
                self.committer.requested |= requested || commits.mode == CommitMode::Sync;
                if self.is(Guarantee::ExactlyOnce) {
                    self.return_to_commits();
                }
            }
            // The next commit is not put off, or one partition's aborts could keep all others from committing.
            Phase::Aborting => {}
            Phase::Open | Phase::Closing => panic!("an answer came with no commit or abort in flight"),
        }
    }

    fn confirm(&mut self, entry: Entry) {
        let Some(partition) = self.partitions.get_mut(entry.partition).filter(|it| it.seeks == entry.seeks) else {
            return;
        };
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
        self.partitions.awake_mut().for_each(|(_, partition)| partition.needs_renewal = true);
    }

    /// Under exactly-once, aborts the open transaction at the next reconcile. One that is committing is whole.
    pub(super) fn doom_transaction(&mut self) {
        self.committer.doomed |= self.is(Guarantee::ExactlyOnce) && self.committer.used;
    }

    pub(super) fn abort_if_doomed(&mut self) {
        if std::mem::take(&mut self.committer.doomed) {
            self.return_to_commits();
            self.committer.used = false;
            self.committer.phase = Phase::Aborting;
            self.actions.push_back(Action::Abort);
        }
    }

    /// An abort rewinds every partition that had a part in the transaction to its committed offset.
    fn return_to_commits(&mut self) {
        self.partitions.wake_all();
        for id in self.partitions.ids_where(|partition| partition.released_to > partition.base) {
            let partition = &mut self.partitions[id];
            let base = partition.base;
            partition.released_to = base;
            partition.failures.unsend_letters();
            self.rewind(id, base);
        }
    }

    pub(super) fn commit(&mut self) {
        self.committer.retry_at.take_if(|time| *time <= self.now);
        if self.committer.is_open() && self.committer.retry_at.is_none() {
            match self.next_commit() {
                Some(time) if time <= self.now => self.committer.phase = Phase::Closing,
                Some(_) => {}
                None => self.committer.requested = false,
            }
        }
        let may_close = || !self.is(Guarantee::ExactlyOnce) || self.outboxes.iter().all(Outbox::is_idle);
        if matches!(self.committer.phase, Phase::Closing) && may_close() {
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
            self.committer.phase = Phase::Open;
            return;
        }
        self.actions.push_back(Action::Commit(entries.iter().map(|entry| (entry.partition, entry.offset)).collect()));
        self.committer.phase = Phase::Committing { entries, requested };
    }

    /// A partition's part of the next commit, unless the group has just that already.
    fn begin_entry(&mut self, id: PartitionId, offset: i64) -> Option<Entry> {
        let keeps_ranges = self.is(Guarantee::AtLeastOnce);
        let partition = self.partitions.get_mut(id)?;
        let ranges = if keeps_ranges { partition.ranges_to_keep() } else { Vec::new() };
        let changes = partition.acks.changes();
        if partition.committed == Some(offset) && partition.stored.is(&ranges) && !partition.needs_renewal {
            partition.committed_changes = changes;
            return None;
        }
        partition.promised = offset;
        partition.stored.note_attempt(&ranges);
        Some(Entry { partition: id, offset, ranges, seeks: partition.seeks, changes, truncated_at: None })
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
            self.partitions.get(id).is_some_and(|it| self.has_news(it, offset) && self.awaits_commit(it))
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
        by_guarantee || Self::is_drained(partition) || partition.commit_point() >= partition.limit()
    }

    /// The offset that can be committed without regard to the sinks' room.
    pub(super) fn safe_offset(&self, partition: &Partition<R, T>) -> i64 {
        #[cfg(feature = "sabotage")]
        if let Some(offset) = crate::sabotage::highest_ack(partition) {
            return offset;
        }
        match self.settings.guarantee {
            Guarantee::AtMostOnce => partition.next_to_release().max(partition.promised),
            Guarantee::AtLeastOnce => partition.kept.pinned_at().unwrap_or_else(|| partition.commit_point()),
            Guarantee::ExactlyOnce => partition.commit_point(),
        }
    }

    /// Whether the group lacks something that can be committed for the partition.
    pub(super) fn is_uncommitted(&self, partition: &Partition<R, T>) -> bool {
        self.has_news(partition, self.safe_offset(partition))
    }

    /// Whether a commit of `offset` would move the partition's on, or may change its ranges.
    fn has_news(&self, partition: &Partition<R, T>, offset: i64) -> bool {
        let has_other_ranges =
            partition.acks.changes() != partition.committed_changes || partition.stored.dropping_from().is_some();
        partition.committed < Some(offset) || self.is(Guarantee::AtLeastOnce) && has_other_ranges
    }

    /// The offsets that are worth committing, of the partitions that are awake.
    fn offsets_to_commit(&self) -> Vec<(PartitionId, i64)> {
        let entry = |id, partition: &Partition<R, T>, fitting: i64| {
            let offset = self.safe_offset(partition).max(fitting);
            (self.has_news(partition, offset) || partition.needs_renewal).then_some((id, offset))
        };
        if !self.is(Guarantee::AtMostOnce) {
            return self.partitions.awake().filter_map(|(id, partition)| entry(id, partition, i64::MIN)).collect();
        }
        // The sinks' room goes to the records that have waited longest.
        let mut room: Vec<usize> = self.outboxes.iter().map(Outbox::room_to_commit).collect();
        let mut partitions: Vec<_> = self.partitions.awake().collect();
        partitions.sort_by_cached_key(|(_, partition)| partition.acks.held().next().map(|run| run.id));
        partitions.into_iter().filter_map(|(id, it)| entry(id, it, self.fit(it, &mut room))).collect()
    }

    /// The offset up to which the partition's held records fit in `room`, from which they are then taken.
    fn fit(&self, partition: &Partition<R, T>, room: &mut [usize]) -> i64 {
        let sinks = 0..self.dead_letter_sink();
        for run in partition.acks.held() {
            let offset = run.slice.first_offset();
            if run.tuples.is_none() && self.needs_letter(partition, offset) {
                let Some(left) = room[self.dead_letter_sink()].checked_sub(1) else { return offset };
                room[self.dead_letter_sink()] = left;
            }
            let fitting = |sink: usize| {
                let outbox = &self.outboxes[sink];
                // An idle sink takes a record with more tuples than it has room for, as it could never do better.
                let least = usize::from(outbox.is_idle() && room[sink] > 0 && room[sink] == outbox.room_to_commit());
                run.records_within(sink, room[sink]).max(run.released + least)
            };
            let end = sinks.clone().map(fitting).min().unwrap_or(run.slice.len());
            for sink in sinks.clone() {
                room[sink] = room[sink].saturating_sub(run.tuples_of(sink, run.released..end).len());
            }
            if let Some(&offset) = run.slice.offsets().get(end) {
                return offset;
            }
        }
        partition.next_to_transform()
    }
}
