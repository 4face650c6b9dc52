//! One owned partition: its records from the fetch to the commit.

use std::ops::Range;
use std::time::Instant;

use crate::acks::AckRegistry;
use crate::batch::{Records, Slice, Tuples};
use crate::failures::{Cause, FailureRegistry, Letter};
use crate::kept::{Kept, Stored};
use crate::load::Load;
use crate::queue::Queue;
use crate::state::Staging;
use crate::streak::Streak;
use crate::window::Window;
use crate::{Bound, Status};

/// A partition that the consumer has begun to fetch.
#[derive(Clone, Copy, Debug)]
pub struct Assignment {
    /// The first offset to read.
    pub start: i64,
    /// The group's commit, if it has one.
    pub committed: Option<i64>,
    /// The first offset not to read.
    pub end: Option<i64>,
}

/// What the consumer was last told to do with a partition.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Reading {
    /// The consumer fetches from the position.
    Fetching,
    /// The consumer fetches from another offset, so its records are ignored.
    NeedsSeek,
    Paused,
}

/// A record that the partition must not pass.
pub(crate) struct Stop {
    pub(crate) offset: i64,
    pub(crate) cause: Cause,
    pub(crate) announced: bool,
}

/// The deadlines of a partition that is being drained.
#[derive(Clone, Copy)]
pub(crate) struct Leaving {
    /// When work in flight is abandoned, so that there is time left to commit. `None` once it is abandoned.
    pub(crate) abandon_at: Option<Instant>,
    pub(crate) deadline: Instant,
}

pub(crate) struct Partition<R, T> {
    queue: Queue<R>,
    pub(crate) acks: AckRegistry<R, T>,
    pub(crate) failures: FailureRegistry,
    pub(crate) state: Staging,

    /// The next offset to fetch.
    pub(crate) position: i64,
    /// One past the last record fetched. The position may be further on, past a gap.
    fetched_to: i64,
    /// One past the highest record that was handed to the sinks.
    pub(crate) released_to: i64,
    /// One past the highest record in flight of which a sink was sent something.
    pub(crate) sent_to: i64,
    pub(crate) log_end: i64,
    pub(crate) end: Option<i64>,
    pub(crate) committed: Option<i64>,
    /// Where a restart would begin: the last commit, or else the start or the last seek.
    pub(crate) base: i64,
    /// The highest offset that was sent for a commit, which may have landed even if it failed.
    pub(crate) promised: i64,
    /// Counts seeks, as a commit from before one says nothing about what follows it.
    pub(crate) seeks: u64,
    pub(crate) kept: Kept,
    pub(crate) stored: Stored,
    /// The ack registry's count of changes when the last confirmed commit was made.
    pub(crate) committed_changes: u64,
    /// Whether the commit is to be made again, even if it has not moved.
    pub(crate) needs_renewal: bool,

    pub(crate) reading: Reading,
    /// See [`Job::epoch`](crate::Job::epoch).
    pub(crate) epoch: u64,
    /// How many records, from the front of the queue, are with the plugin.
    pub(crate) transforming: usize,
    /// Whether the partition waits its turn for a job.
    pub(crate) is_in_job_queue: bool,
    pub(crate) window: Option<Window>,
    pub(crate) backoff_until: Option<Instant>,
    pub(crate) streak: Option<Streak>,
    /// How many records the rate limit lets the partition start.
    pub(crate) credit: f64,
    pub(crate) paused: bool,
    /// Whether fetching is paused because the partition holds all that it may of the in-flight bound.
    pub(crate) is_over_share: bool,
    pub(crate) stop: Option<Stop>,
    pub(crate) leaving: Option<Leaving>,
}

impl<R: Records, T: Tuples> Partition<R, T> {
    pub(crate) fn new(Assignment { start, committed, end }: Assignment, epoch: u64) -> Self {
        let mut stored = Stored::default();
        stored.confirm(Vec::new());
        Self {
            queue: Queue::new(),
            acks: AckRegistry::new(),
            failures: FailureRegistry::default(),
            state: Staging::default(),
            position: start,
            fetched_to: start,
            released_to: start,
            sent_to: start,
            log_end: start,
            end,
            committed,
            base: start,
            promised: start,
            seeks: 0,
            kept: Kept::default(),
            stored,
            committed_changes: 0,
            needs_renewal: false,
            reading: Reading::Fetching,
            epoch,
            transforming: 0,
            is_in_job_queue: false,
            window: None,
            backoff_until: None,
            streak: None,
            credit: 0.0,
            paused: false,
            is_over_share: false,
            stop: None,
            leaving: None,
        }
    }

    /// The offset that is never read: the end, or a record that stopped the partition.
    pub(crate) fn limit(&self) -> i64 {
        let stop = self.stop.as_ref().map(|stop| stop.offset);
        self.end.into_iter().chain(stop).min().unwrap_or(i64::MAX)
    }

    /// The lowest offset that has not been through the plugin.
    pub(crate) fn next_to_transform(&self) -> i64 {
        self.queue.front().map_or(self.position, Slice::first_offset)
    }

    /// The lowest offset that has not been handed to the sinks since it was fetched.
    pub(crate) fn next_to_release(&self) -> i64 {
        self.acks.lowest_held().unwrap_or_else(|| self.next_to_transform())
    }

    /// The lowest fetched offset that is not settled, or the position if there is none.
    pub(crate) fn commit_point(&self) -> i64 {
        let lowest = self.acks.lowest_unsettled().unwrap_or_else(|| self.next_to_transform());
        self.failures.lowest_unconfirmed().map_or(lowest, |letter| letter.min(lowest))
    }

    pub(crate) fn queued(&self) -> Load {
        self.queue.load()
    }

    pub(crate) fn load(&self) -> Load {
        let writes = Load { output: self.state.writes().bytes(), ..Load::default() };
        self.queue.load().plus(self.acks.load()).plus(writes)
    }

    pub(crate) fn front(&self) -> Option<&Slice<R>> {
        self.queue.front()
    }

    /// Takes in at most `most` new records, and notes if that leaves the consumer ahead of the position.
    pub(crate) fn fetch(&mut self, records: R, most: usize) {
        let all = Slice { range: 0..records.offsets().len(), records, follows: self.fetched_to };
        let first = all.count_below(self.position);
        let wanted = all.count_below(self.limit());
        let end = wanted.min(first.saturating_add(most));
        let passes_limit = wanted < all.len();
        if first < end {
            self.position = all.offsets()[end - 1] + 1;
            self.fetched_to = self.position;
            self.queue.push_back(Slice { range: first..end, ..all });
        }
        if end < wanted {
            self.reading = Reading::NeedsSeek;
        } else if passes_limit {
            self.advance_to(self.limit());
        }
    }

    /// Whether the next record to fetch was given up. Even a paused partition reads that, to write its dead letter.
    pub(crate) fn awaits_given_up(&self) -> bool {
        self.front().is_none() && self.failures.letter(self.position) == Some(Letter::Unsent)
    }

    /// Takes in the [given-up record](Self::awaits_given_up) that is next, and no other.
    pub(crate) fn fetch_given_up(&mut self, records: R) {
        if let Some(&next) = records.offsets().iter().find(|&&offset| offset >= self.position) {
            self.advance_to(next);
        }
        self.fetch(records, usize::from(self.awaits_given_up()));
    }

    /// Moves the position over offsets that hold no record.
    pub(crate) fn advance_to(&mut self, offset: i64) {
        self.position = self.position.max(offset.min(self.limit()));
    }

    /// Takes `count` records, which the first slice must have, off the queue.
    pub(crate) fn dequeue(&mut self, count: usize) -> Slice<R> {
        let taken = self.queue.take_front(count);
        if let Some(window) = self.window.as_mut().filter(|window| taken.first_offset() >= window.from) {
            window.start(count);
        }
        taken
    }

    /// Gives back the end of the queue, to be fetched again, until the rest is within `limit`. One record stays.
    pub(crate) fn shed(&mut self, limit: Bound) {
        let is_over =
            |queued: Load| queued.records > 1 && (queued.records > limit.records || queued.input > limit.bytes);
        while is_over(self.queued())
            && let Some(last) = self.queue.pop_back()
        {
            let staying = last.len() / 2;
            self.position = last.offsets()[staying];
            self.fetched_to = last.span_of(self.position).map_or(self.position, |span| span.start);
            self.mark_for_seek();
            if staying > 0 {
                self.queue.push_back(last.prefix(staying));
            }
        }
    }

    /// Whether the partition waits for a record that has been failing for long.
    pub(crate) fn is_stuck(&self) -> bool {
        let is_unsettled = |offset| offset >= self.next_to_transform() || !self.acks.is_settled(offset);
        self.streak.is_some_and(|streak| streak.is_stuck && is_unsettled(streak.offset))
    }

    /// Forgets what went wrong with settled records, once over `most` records have a history.
    pub(crate) fn sweep_histories(&mut self, most: usize) {
        let transformed_to = self.next_to_transform();
        self.failures.sweep(most, |offset| offset < transformed_to && self.acks.is_settled(offset));
    }

    /// The offsets that a record in flight stands for: its own, and the gap before it.
    pub(crate) fn span_of(&self, offset: i64) -> Range<i64> {
        let in_run = self.acks.find(offset).and_then(|(run, _)| run.span_of(offset));
        in_run.or_else(|| self.queue.front()?.span_of(offset)).unwrap_or(offset..offset + 1)
    }

    /// Forgets the queue, and the records at and above `offset`, so that they are fetched again under a new epoch.
    pub(crate) fn discard_from(&mut self, offset: i64, epoch: u64) {
        let offset = offset.min(self.next_to_transform());
        if offset < self.fetched_to {
            self.fetched_to = self.span_of(offset).start;
        }
        self.acks.take_from(offset);
        self.queue = Queue::new();
        self.position = offset;
        self.mark_for_seek();
        self.begin_epoch(offset, epoch);
    }

    /// Puts the records at and above `offset` back in the queue, under a new epoch. All must be in memory.
    pub(crate) fn requeue_from(&mut self, offset: i64, epoch: u64) {
        let offset = offset.min(self.next_to_transform());
        for slice in self.acks.take_from(offset).into_iter().rev() {
            self.queue.push_front(slice);
        }
        self.begin_epoch(offset, epoch);
    }

    fn begin_epoch(&mut self, offset: i64, epoch: u64) {
        self.epoch = epoch;
        self.transforming = 0;
        self.state.drop_from(offset);
        self.sent_to = self.sent_to.min(offset);
        if let Some(window) = &mut self.window {
            window.restart();
        }
    }

    /// Drops the kept ranges, so that the records from `offset` on are sent again whatever any commit says of them.
    pub(crate) fn drop_ranges_from(&mut self, offset: i64) {
        self.kept = Kept::default();
        self.stored.note_rewind(offset);
    }

    /// Starts afresh at `offset`. Whatever was in flight must be discarded first.
    pub(crate) fn restart_at(&mut self, offset: i64) {
        self.position = offset;
        self.fetched_to = offset;
        self.released_to = offset;
        self.sent_to = offset;
        self.promised = offset;
        self.base = offset;
    }

    /// Forgets all that was known of the records at and above `offset`. Those in flight must be discarded first.
    pub(crate) fn forget_from(&mut self, offset: i64) {
        self.drop_ranges_from(offset);
        self.failures.forget_from(offset);
        self.stop.take_if(|stop| stop.offset >= offset);
        self.window.take_if(|window| window.from >= offset);
        self.streak.take_if(|streak| streak.offset >= offset);
        self.committed = None;
        for mark in [&mut self.released_to, &mut self.promised, &mut self.base] {
            *mark = offset.min(*mark);
        }
    }

    /// Counts records from the front of the queue against the rate, unless an earlier owner has finished them.
    pub(crate) fn spend_credit(&mut self, records: f64) {
        if self.kept.range_of(self.next_to_transform()).is_none() {
            self.credit -= records;
        }
    }

    /// Has the consumer sent to the position. A paused partition is sent there when it resumes.
    pub(crate) fn mark_for_seek(&mut self) {
        if self.reading == Reading::Fetching {
            self.reading = Reading::NeedsSeek;
        }
    }

    pub(crate) fn status(&self) -> Status {
        Status {
            position: self.position,
            next_to_transform: self.next_to_transform(),
            commit_point: self.commit_point(),
            sent_to: self.sent_to,
            committed: self.committed,
            in_flight: self.load().records,
            leaving: self.leaving.is_some(),
            paused: self.paused,
        }
    }

    /// The continuous ranges of offsets, from the base on, that need no more work.
    pub(crate) fn settled(&self) -> Vec<Range<i64>> {
        let mut ranges = Vec::new();
        let mut start = self.base;
        let mut holes: Vec<_> = self.acks.unsettled().chain(self.failures.unconfirmed()).collect();
        holes.sort();
        let end = self.next_to_transform();
        for unsettled in holes.into_iter().take_while(|&offset| offset < end).chain([end]) {
            if start < unsettled {
                ranges.push(start..unsettled);
            }
            start = start.max(unsettled.saturating_add(1));
        }
        ranges
    }

    /// The settled ranges that a commit keeps above its offset.
    pub(crate) fn ranges_to_keep(&self) -> Vec<Range<i64>> {
        if self.kept.pinned_at().is_some() {
            return self.kept.ranges().to_vec();
        }
        let offset = self.commit_point();
        let end = self.stored.dropping_from().unwrap_or(i64::MAX);
        let above = self.settled().into_iter().filter(|range| range.start > offset);
        above.map(|range| range.start..range.end.min(end)).filter(|range| !range.is_empty()).collect()
    }
}
