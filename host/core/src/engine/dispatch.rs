//! Tuples are released to the outboxes when the guarantee allows, and sent when their sink can take them.

use std::time::Instant;

use super::Core;
use crate::outbox::{Outbox, Parcel, Until};
use crate::partition::Partition;
use crate::run::{Run, RunId};
use crate::{Action, Guarantee, PartitionId, Records, Sending, Tuples};

impl<R: Records, T: Tuples> Core<R, T> {
    pub(super) fn release(&mut self) {
        for id in self.partitions.ids_where(|partition| self.may_release(partition)) {
            while let Some((run, end)) = self.partitions.get(id).and_then(|partition| self.next_release(partition)) {
                match self.next_rejection(id, run) {
                    Some((record, rejection)) => self.reject_unreleased(id, run, record, &rejection),
                    None => self.release_run(id, run, end),
                }
            }
        }
    }

    pub(super) fn may_release(&self, partition: &Partition<R, T>) -> bool {
        partition.acks.has_held() && self.next_release(partition).is_some()
    }

    /// The first run with records that may be released, and where those end.
    fn next_release(&self, partition: &Partition<R, T>) -> Option<(RunId, usize)> {
        let below = match self.settings.guarantee {
            Guarantee::AtMostOnce => partition.committed?,
            Guarantee::ExactlyOnce if !self.committer.is_open() => return None,
            Guarantee::AtLeastOnce if partition.stored.dropping_from().is_some() => return None,
            Guarantee::AtLeastOnce | Guarantee::ExactlyOnce => i64::MAX,
        };
        let run = partition.acks.held().next()?;
        Some((run.id, run.slice.count_below(below))).filter(|&(_, end)| end > run.released)
    }

    /// Hands the sinks' outboxes the tuples of the run's records below `end`.
    pub(super) fn release_run(&mut self, id: PartitionId, run_id: RunId, end: usize) {
        let sinks = self.dead_letter_sink();
        let Some(partition) = self.partitions.get_mut(id) else { return };
        if !partition.kept.ranges().is_empty() {
            pass_over_kept(partition, run_id, sinks);
        }
        let Some(run) = partition.acks.run(run_id) else { return };
        if run.tuples.is_none() {
            return self.release_given_up(id, run_id, end - 1);
        }
        for (sink, outbox) in self.outboxes[..sinks].iter_mut().enumerate() {
            queue_tuples(outbox, sink, id, run, end, self.now);
        }
        partition.released_to = partition.released_to.max(run.slice.offsets()[end - 1] + 1);
        partition.acks.release(run_id, end);
        self.committer.note_release();
    }

    /// Releases the run's next record, which was given up, so that it sends a dead letter at most.
    pub(super) fn release_given_up(&mut self, id: PartitionId, run_id: RunId, record: usize) {
        let Some(partition) = self.partitions.get_mut(id) else { return };
        let Some(offset) = partition.acks.run(run_id).map(|run| run.slice.offsets()[record]) else { return };
        partition.released_to = partition.released_to.max(offset + 1);
        partition.acks.close(offset);
        partition.acks.release(run_id, record + 1);
        self.committer.note_release();
        self.settle_or_send_letter(id, offset);
    }

    pub(super) fn dispatch(&mut self) {
        for sink in 0..self.outboxes.len() {
            if self.outboxes[sink].batcher.is_some() {
                self.send_batches(sink);
                continue;
            }
            while let Some(parcel) = self.outboxes[sink].next(self.now) {
                if sink == self.dead_letter_sink() {
                    self.send_letter(parcel);
                } else if let Some(sending) = self.start_sending(sink, parcel) {
                    self.note_request(sink);
                    self.actions.push_back(Action::Send(sending));
                }
            }
        }
    }

    /// Puts in flight the parcel's first tuples that are wanted and may go, if there are any.
    pub(super) fn start_sending(&mut self, sink: usize, mut parcel: Parcel) -> Option<Sending<T>> {
        let partition = self.partitions.get(parcel.partition);
        let is_held_back = partition.is_some_and(|partition| self.holds_back_tuples(partition));
        let outbox = &mut self.outboxes[sink];
        let run = partition.and_then(|partition| partition.acks.run(parcel.run));
        let found = run.and_then(|run| {
            let wanted = run.first_wanted(sink, parcel.tuples.clone());
            let first = run.open_record_of(sink, wanted.clone().next()?)?;
            Some((run, run.tuples.clone()?, wanted, first))
        });
        let Some((run, tuples, wanted, first)) = found else {
            outbox.finish(&parcel);
            return None;
        };
        let (wanted, awaited) = outbox.first_stretch(wanted, |tuple| run.destination(sink, tuple));
        if wanted.end < parcel.tuples.end {
            outbox.queue(Parcel { tuples: wanted.end..parcel.tuples.end, ..parcel.clone() });
        }
        parcel.tuples = wanted;
        parcel.offset = run.slice.offsets()[first];
        if let Some(until) = is_held_back.then_some(Until::Resumed).or(awaited.map(Until::Open)) {
            outbox.defer(parcel, until);
            return None;
        }
        if outbox.is_bulk() {
            parcel = outbox.pass_lanes(parcel, |tuple| run.key(sink, tuple))?;
        }
        let range = run.indexes(sink, parcel.tuples.clone());
        let alone = parcel.alone;
        let last_offset = run.slice.records.offsets()[tuples.sources(sink)[range.end - 1] as usize];
        let first_id = self.note_sent(sink, parcel, last_offset);
        Some(Sending { sink, tuples, range, first_id, alone })
    }

    /// Gives the parcel's tuples their ids, and returns the first.
    pub(super) fn note_sent(&mut self, sink: usize, parcel: Parcel, last_offset: i64) -> u64 {
        if let Some(partition) = self.partitions.get_mut(parcel.partition) {
            partition.sent_to = partition.sent_to.max(last_offset + 1);
        }
        let first_id = self.serials(parcel.len());
        self.outboxes[sink].note_sent(Parcel { sent_as: first_id, ..parcel });
        first_id
    }

    pub(super) fn note_request(&mut self, sink: usize) {
        self.outboxes[sink].note_request(self.now, self.settings.retry.backoff);
    }
}

/// Settles the run's records that an earlier owner has finished.
fn pass_over_kept<R: Records, T: Tuples>(partition: &mut Partition<R, T>, id: RunId, sinks: usize) {
    let Some(run) = partition.acks.run(id) else { return };
    let done = partition.kept.sift(run, sinks);
    if let Some(&last) = done.last() {
        // They count as sent, or a drain would give them back with the records that wait before them.
        partition.sent_to = partition.sent_to.max(run.slice.offsets()[last] + 1);
        partition.acks.pass_over(id, &done);
    }
}

/// Queues the sink's tuples of the run's unreleased records below `end`.
fn queue_tuples<R: Records, T: Tuples>(
    outbox: &mut Outbox,
    sink: usize,
    id: PartitionId,
    run: &Run<R, T>,
    end: usize,
    now: Instant,
) {
    let range = run.tuples_of(sink, run.released..end);
    let Some(tuples) = run.tuples.as_ref().filter(|_| !range.is_empty()) else { return };
    let offset_of = |tuple: usize| run.slice.records.offsets()[tuples.sources(sink)[tuple] as usize];
    if outbox.is_bulk() {
        let parcel = Parcel::new(id, run.id, range.clone(), offset_of(range.start));
        return outbox.queue(Parcel { alone: run.alone, ..parcel });
    }
    for tuple in range.filter(|&tuple| run.open_record_of(sink, tuple).is_some()) {
        let destination = || tuples.destination(sink, tuple);
        let membership = outbox.batcher.as_ref().map(|it| it.membership(destination, tuples.size(sink, tuple), now));
        let parcel = Parcel { membership, ..Parcel::new(id, run.id, tuple..tuple + 1, offset_of(tuple)) };
        let lane = outbox.lane(id, || tuples.key(sink, tuple));
        if let Some(parcel) = outbox.enter(parcel, lane) {
            outbox.queue(parcel);
        }
    }
}
