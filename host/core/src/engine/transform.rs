//! Records go to the plugin, and come back as runs in the ack registry.

use super::Core;
use crate::failures::{Cause, Failure, Replay};
use crate::partition::Partition;
use crate::run::Run;
use crate::{Action, Job, PartitionId, Records, Refusal, Transformed, Tuples};

impl<R: Records, T: Tuples> Core<R, T> {
    /// Takes the answer to an [`Action::Transform`]. Every job must be answered, once.
    pub fn handle_transformed(&mut self, transformed: Transformed<T>) {
        let Transformed { partition: id, epoch, done, tuples, refusal } = transformed;
        self.free_jobs += 1;
        let Some(partition) = self.partitions.get_mut(id).filter(|it| it.epoch == epoch) else { return };
        let given = std::mem::take(&mut partition.transforming);
        let seen = done + usize::from(refusal.is_some());
        assert!(seen <= given, "the plugin answered for {seen} of {given} records");
        partition.spend_credit(-((given - seen) as f64));
        let offset = partition.next_to_transform();
        let is_given_up = partition.failures.runs_for_writes(offset);
        if done > 0 {
            self.register(id, done, (!is_given_up).then_some(tuples));
        }
        if let Some((refusal, cause)) = refusal {
            self.refuse(id, refusal, cause);
        }
    }

    /// Moves records from the queue to the ack registry.
    fn register(&mut self, id: PartitionId, count: usize, tuples: Option<T>) {
        let run_id = self.serials(1);
        let sinks = self.dead_letter_sink();
        let partition = &mut self.partitions[id];
        let alone = partition.window.is_some_and(|window| window.is_isolated());
        let run = Run::new(run_id, partition.dequeue(count), tuples, sinks, alone);
        if run.tuples.is_some() {
            let filtered = run.filtered();
            self.counts.transformed += count as u64;
            self.counts.filtered += filtered as u64;
            if filtered > 0 {
                self.counts.given_up_in_a_row = 0;
            }
        }
        partition.acks.register(run);
    }

    /// The plugin declined the record at the front of the queue.
    fn refuse(&mut self, id: PartitionId, refusal: Refusal, cause: Cause) {
        let epoch = self.serials(1);
        let retry = &self.settings.retry;
        let partition = &mut self.partitions[id];
        let offset = partition.next_to_transform();
        let history = partition.failures.note(offset, &cause);
        history.refusal = Some(refusal);
        match refusal {
            Refusal::Hold => {}
            Refusal::Unavailable => history.outages = history.outages.saturating_add(1),
            Refusal::Retry | Refusal::Invalid => {
                history.attempts = history.attempts.saturating_add(1);
                self.counts.failed += 1;
            }
        }
        let attempts = history.attempts;
        let wait = match refusal {
            Refusal::Hold => retry.backoff.max,
            Refusal::Unavailable => retry.backoff.after(history.outages),
            Refusal::Retry if retry.attempts.is_none_or(|most| attempts < most) => retry.backoff.after(attempts),
            // It is given up already, and now leaves no writes either.
            Refusal::Retry | Refusal::Invalid if history.runs_for_writes => return history.runs_for_writes = false,
            Refusal::Retry | Refusal::Invalid => return self.give_up(id, offset, cause),
        };
        // The instance has seen this record, and must not see it again.
        partition.epoch = epoch;
        // Nothing of this record or of a later one has been sent, so there is nothing to rewind.
        partition.failures.fail(Failure { offset, wait, replay: Replay::InPlace, cause: Some(cause) });
    }

    /// Takes given-up records off the front of the queues, as the plugin does not see them again.
    pub(super) fn pass_given_up(&mut self) {
        let has_given_up = |it: &Partition<R, T>| {
            let offset = it.next_to_transform();
            let needs_no_job = it.failures.letter(offset).is_some() && !it.failures.runs_for_writes(offset);
            needs_no_job && may_start(it) && allowed_by_window(it) > 0
        };
        for id in self.partitions.ids_where(has_given_up) {
            while has_given_up(&self.partitions[id]) {
                self.register(id, 1, None);
            }
        }
    }

    pub(super) fn start_jobs(&mut self) {
        for (id, partition) in self.partitions.awake_mut().filter(|(_, it)| !it.is_in_job_queue && may_start(it)) {
            partition.is_in_job_queue = true;
            self.job_queue.push_back(id);
        }
        if self.committer.holds_up_work(&self.settings) {
            return;
        }
        if self.partitions.load().output >= self.half_of_bytes() {
            for id in self.partitions.ids_where(is_retrying) {
                self.start_job(id);
            }
            return;
        }
        let shares = self.output_shares();
        while self.free_jobs > 0
            && let Some(id) = self.job_queue.pop_front()
        {
            // The partition may have gone while it waited.
            let Some(partition) = self.partitions.get_mut(id) else { continue };
            partition.is_in_job_queue = false;
            if shares.room(partition.load().output) > 0 {
                self.start_job(id);
            }
        }
    }

    fn job_size(&self, partition: &Partition<R, T>) -> usize {
        let Some(front) = partition.front().filter(|_| may_start(partition) && !partition.paused) else { return 0 };
        // A record with a history starts a job, which is how it is told its attempt, or is passed over.
        let next_with_history = partition.failures.next_with_history(front.first_offset());
        let count = allowed_by_window(partition).min(front.count_below(next_with_history.unwrap_or(i64::MAX)));
        match partition.kept.range_of(front.first_offset()) {
            _ if partition.failures.runs_for_writes(front.first_offset()) => count.min(1),
            _ if self.settings.rate.is_none() => count,
            Some(kept) => count.min(front.count_below(kept.end)),
            None => count.min(partition.credit as usize),
        }
    }

    fn start_job(&mut self, id: PartitionId) {
        let count = self.job_size(&self.partitions[id]);
        if count == 0 || self.free_jobs == 0 {
            return;
        }
        let partition = &mut self.partitions[id];
        let slice = partition.front().expect("a job's records are queued").prefix(count);
        let attempt = partition.failures.attempts(slice.first_offset()).saturating_add(1);
        partition.transforming = count;
        partition.spend_credit(count as f64);
        self.free_jobs -= 1;
        let job = Job { partition: id, epoch: partition.epoch, records: slice.records, range: slice.range, attempt };
        self.actions.push_back(Action::Transform(job));
    }
}

fn may_start<R: Records, T: Tuples>(partition: &Partition<R, T>) -> bool {
    let is_free = partition.transforming == 0 && partition.backoff_until.is_none();
    partition.front().is_some() && is_free && partition.state.is_ready()
}

/// How many records of the queue's first slice the window lets through.
fn allowed_by_window<R: Records, T: Tuples>(partition: &Partition<R, T>) -> usize {
    let Some(front) = partition.front() else { return 0 };
    match partition.window {
        None => front.len(),
        Some(window) if front.first_offset() < window.from => front.count_below(window.from),
        Some(window) => front.len().min(window.remaining()),
    }
}

/// Whether the partition's next record is its only work, and a retry. That runs even at the bound.
pub(super) fn is_retrying<R: Records, T: Tuples>(partition: &Partition<R, T>) -> bool {
    let offset = partition.next_to_transform();
    let is_retry = || partition.failures.history(offset).is_some() || partition.window.is_some();
    may_start(partition) && partition.acks.is_empty() && is_retry()
}
