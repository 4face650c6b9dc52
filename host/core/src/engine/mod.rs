//! The state machine that joins the partitions, the sinks and the commits.

mod abandoned;
mod availability;
mod batches;
mod blockers;
mod commit;
mod commit_offsets;
mod compaction;
mod dead_letters;
mod dispatch;
mod intake;
mod outages;
mod ownership;
mod pause;
mod rate;
mod rejections;
mod retry;
mod rewind;
mod shares;
mod state;
mod transform;
mod verdicts;

use std::collections::VecDeque;
use std::ops::Range;
use std::time::Instant;

use self::commit::Committer;
use self::compaction::Compaction;
use crate::outbox::Outbox;
use crate::partition::Partition;
use crate::partitions::{Needs, Partitions};
use crate::settings::later;
use crate::{
    Action, Bound, Counts, Guarantee, Notice, PartitionId, Records, Settings, SinkPolicy, SinkSpec, Status, Tuples,
};

/// The delivery rules for one pipeline.
///
/// The caller goes round one loop:
///
/// 1. It reports what happened, with [`assign`](Self::assign), [`revoke`](Self::revoke) and the `handle_*` methods.
/// 2. It calls [`reconcile`](Self::reconcile).
/// 3. It performs everything that [`poll_action`](Self::poll_action) returns.
/// 4. It fetches as many records as there is [`room`](Self::room) for.
/// 5. With nothing to do, it waits until [`poll_timeout`](Self::poll_timeout) at the latest.
pub struct Core<R, T> {
    settings: Settings,
    partitions: Partitions<R, T>,
    /// An outbox for each sink, and last the dead letters'.
    outboxes: Vec<Outbox>,
    committer: Committer,
    actions: VecDeque<Action<R, T>>,
    counts: Counts,
    /// The planned compactions, in the order in which they are due.
    compactions: VecDeque<Compaction>,
    /// The source of partition ids, epochs, run ids and tuple ids.
    serial: u64,
    /// How many more jobs the plugin's workers can be given.
    free_jobs: usize,
    /// The partitions that wait for a job, in the order in which they asked.
    job_queue: VecDeque<PartitionId>,
    /// Whether the bound is reached, and all partitions are paused but those that must fetch a retry.
    retries_only: bool,
    /// Since when nothing is fetched because one partition has no room.
    out_of_room_since: Option<Instant>,
    is_congested: bool,
    has_state: bool,
    outage_after: usize,
    /// When the destinations that are not open are next looked at.
    next_review: Option<Instant>,
    rate_shared_at: Instant,
    /// The latest time that the caller gave.
    now: Instant,
}

impl<R: Records, T: Tuples> Core<R, T> {
    /// A core with no partitions, which has at most `jobs` [`Job`](crate::Job)s out at a time.
    pub fn new(settings: Settings, sinks: Vec<SinkSpec>, jobs: usize, now: Instant) -> Self {
        let dead_letters = SinkSpec { name: "the dead-letter topic".into(), policy: SinkPolicy::Bulk };
        Self {
            committer: Committer::new(later(now, settings.commit.interval)),
            settings,
            partitions: Partitions::new(),
            outboxes: sinks.into_iter().chain([dead_letters]).map(Outbox::new).collect(),
            actions: VecDeque::new(),
            counts: Counts::default(),
            compactions: VecDeque::new(),
            serial: 0,
            free_jobs: jobs,
            job_queue: VecDeque::new(),
            retries_only: false,
            out_of_room_since: None,
            is_congested: false,
            has_state: false,
            outage_after: crate::OUTAGE_AFTER,
            next_review: None,
            rate_shared_at: now,
            now,
        }
    }

    /// Acts on all that was reported since the last call, and on the time. The actions come from `poll_action`.
    pub fn reconcile(&mut self, now: Instant) {
        self.now = now;
        self.expire_tuples();
        self.review_availability();
        self.renew_commits();
        self.compact_runs();
        loop {
            // Rewinds come first, so that nothing is sent or committed from above a failure.
            self.abandon_slow_drains();
            self.retry_failures();
            self.update_partitions();
            self.pass_given_up();
            self.release();
            self.dispatch();
            self.commit();
            // Each step can make work for an earlier one, and none may be left for a call that might not come.
            if !self.finish_drains() && !self.partitions.any(|it| self.needs_update(it) || self.may_release(it)) {
                break;
            }
        }
        self.share_rate();
        self.start_jobs();
        self.keep_shares();
        self.pause_or_resume_fetching();
        self.note_lack_of_room();
        self.plan_compactions();
        self.trim_retained();
        self.put_idle_partitions_to_sleep();
    }

    /// The next thing to do.
    pub fn poll_action(&mut self) -> Option<Action<R, T>> {
        self.actions.pop_front()
    }

    /// When [`reconcile`](Self::reconcile) is next needed, if nothing was or is reported after the last one.
    pub fn poll_timeout(&self) -> Option<Instant> {
        let sinks = self.outboxes.iter().filter_map(|outbox| outbox.next_deadline(self.now));
        let partitions = self.partitions.awake().flat_map(|(_, partition)| {
            let drain = partition.leaving.map(|leaving| leaving.abandon_at.unwrap_or(leaving.deadline));
            partition.backoff_until.into_iter().chain(drain)
        });
        let others = [
            self.next_commit(),
            self.committer.next_renewal(),
            self.next_rate_tick(),
            self.next_compaction(),
            self.next_availability_review(),
            self.end_of_wait_for_room(),
        ];
        sinks.chain(partitions).chain(others.into_iter().flatten()).min()
    }

    /// The number under which dead letters are sent and get their verdicts.
    pub fn dead_letter_sink(&self) -> usize {
        self.outboxes.len() - 1
    }

    /// Where a partition stands.
    pub fn status(&self, id: PartitionId) -> Option<Status> {
        self.partitions.get(id).map(Partition::status)
    }

    /// A partition's continuous ranges of settled offsets that are not committed yet.
    pub fn settled(&self, id: PartitionId) -> Vec<Range<i64>> {
        self.partitions.get(id).map(Partition::settled).unwrap_or_default()
    }

    /// What is in flight, in the terms of [`Settings::max_in_flight`].
    pub fn in_flight(&self) -> Bound {
        let load = self.partitions.load();
        Bound { records: load.records, bytes: load.input + load.output + load.retained_bytes }
    }

    /// Totals since the start.
    pub fn counts(&self) -> Counts {
        self.counts
    }

    pub(crate) fn settings(&self) -> &Settings {
        &self.settings
    }

    fn put_idle_partitions_to_sleep(&mut self) {
        let needs: Vec<_> = self.partitions.awake().map(|(id, partition)| (id, self.needs(partition))).collect();
        for (id, needs) in needs {
            self.partitions.put_to_sleep(id, needs);
        }
    }

    /// A partition needs attention while it waits for a time, or for something that is not reported about it.
    fn needs(&self, partition: &Partition<R, T>) -> Needs {
        let is_waiting = partition.leaving.is_some() || partition.backoff_until.is_some() || partition.acks.has_held();
        let passes_bound = self.awaits_retry(partition) || transform::is_retrying(partition);
        let is_uncommitted = self.is_uncommitted(partition);
        let is_pinned = partition.kept.pinned_at().is_some();
        if is_waiting
            || passes_bound
            || self.waits_for_pool(partition)
            || is_pinned
            || is_uncommitted && self.awaits_commit(partition)
        {
            Needs::Attention
        } else if is_uncommitted || partition.needs_renewal {
            Needs::Commit
        } else {
            Needs::Nothing
        }
    }

    fn is(&self, guarantee: Guarantee) -> bool {
        self.settings.guarantee == guarantee
    }

    /// Reserves `count` numbers that were never used, and returns the first.
    fn serials(&mut self, count: usize) -> u64 {
        self.serial += count as u64;
        self.serial + 1 - count as u64
    }

    fn notify(&mut self, notice: Notice) {
        self.actions.push_back(Action::Notice(notice));
    }
}
