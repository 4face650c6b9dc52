//! A sink that takes batches gives one verdict on each. Nobody is charged for it until a tuple stands alone.

use std::collections::BTreeSet;
use std::ops::Range;
use std::time::Duration;

use super::Core;
use crate::outbox::{Batcher, Parcel, Seat, Until};
use crate::partition::Partition;
use crate::settings::later;
use crate::{Action, Batching, Guarantee, Notice, Records, Sending, Tuples, Verdict};

/// A batch that may have arrived is sent again whole this often before it is split, so that its receiver knows it.
const WHOLE_RETRIES: u8 = 2;

impl<R: Records, T: Tuples> Core<R, T> {
    /// Makes a sink with the policy [`Single`](crate::SinkPolicy::Single) take batches. It must have no tuples yet.
    ///
    /// A batch comes as consecutive [`Action::Send`]s. A verdict on any of its ids is the verdict on all.
    pub fn set_sink_batching(&mut self, sink: usize, batching: Batching) {
        self.outboxes[sink].batcher = Some(Batcher::new(batching));
    }

    /// The ids of the batch that holds `id`, while that awaits its verdict.
    pub fn batch_with(&self, sink: usize, id: u64) -> Option<Range<u64>> {
        self.outboxes[sink].batcher.as_ref()?.ids_with(id)
    }

    /// Makes later batches smaller than the one that holds `id`. This precedes the verdict on it.
    pub fn handle_too_large(&mut self, sink: usize, id: u64) {
        if let Some(batcher) = &mut self.outboxes[sink].batcher {
            batcher.shrink(id);
        }
    }

    pub(super) fn send_batches(&mut self, sink: usize) {
        // No more tuples come for a drain, at the end of a run, or while a window waits for those that are out.
        let is_draining = self.partitions.any(|partition| partition.leaving.is_some());
        let is_last = |it: &Partition<R, T>| it.window.is_some() || it.next_to_release() >= it.limit();
        while let Some(seats) =
            self.outboxes[sink].next_batch(self.now, |id| is_draining || self.partitions.get(id).is_none_or(is_last))
        {
            self.send_batch(sink, seats);
        }
    }

    fn send_batch(&mut self, sink: usize, seats: Vec<Seat>) {
        let (mut has_gone, mut sendings) = (Vec::with_capacity(seats.len()), Vec::<Sending<T>>::new());
        let (mut bytes, mut partitions, mut last_run) = (0, BTreeSet::new(), None);
        for seat in seats {
            let parcel = self.outboxes[sink].take_seat(seat, &has_gone);
            let sent = parcel.and_then(|it| Some((it.partition, it.run, it.bytes(), self.start_sending(sink, it)?)));
            has_gone.push(sent.is_some());
            let Some((partition, run, size, next)) = sent else { continue };
            bytes += size;
            match sendings.last_mut() {
                Some(last) if last_run == Some(run) && last.range.end == next.range.start => last.range.end += 1,
                _ => {
                    last_run = Some(run);
                    partitions.insert(partition);
                    sendings.push(next);
                }
            }
        }
        if let (Some(first), Some(batcher)) = (sendings.first(), &mut self.outboxes[sink].batcher) {
            batcher.note_sent(first.first_id..self.serial + 1, bytes, partitions);
            self.note_request(sink);
            self.actions.extend(sendings.into_iter().map(Action::Send));
        }
    }

    /// Takes out of flight the parcels of a batch that holds one of `ids`.
    pub(super) fn take_batch(&mut self, sink: usize, ids: &Range<u64>) -> Option<Vec<Parcel>> {
        let outbox = &mut self.outboxes[sink];
        let mut ids = outbox.batcher.as_mut()?.take(ids)?;
        Some(std::iter::from_fn(|| outbox.in_flight.decide(&mut ids)).collect())
    }

    pub(super) fn judge_batch(&mut self, sink: usize, mut parcels: Vec<Parcel>, verdict: &Verdict) {
        if let (Verdict::Ack, Some(batcher)) = (verdict, &mut self.outboxes[sink].batcher) {
            batcher.note_ack();
        } else {
            regroup(&mut parcels, verdict);
        }
        match (&parcels[..], verdict) {
            ([.., last], Verdict::Ack) => {
                self.judge_sink(sink, last, verdict);
                parcels.iter().for_each(|parcel| self.ack(sink, parcel));
            }
            ([] | [_], _) | (_, Verdict::Withdrawn) => {
                parcels.into_iter().for_each(|parcel| self.judge_parcel(sink, parcel, verdict));
            }
            ([first, ..], _) => {
                let wait = self.judge_sink_by_batch(sink, first, verdict);
                parcels.into_iter().for_each(|parcel| self.resend_in_group(sink, parcel, verdict, wait));
            }
        }
    }

    /// Decides what the verdict on several tuples says of their sink, and returns how long they wait by themselves.
    fn judge_sink_by_batch(&mut self, sink: usize, first: &Parcel, verdict: &Verdict) -> Duration {
        let failures = first.membership.map_or(0, |it| it.failures);
        let may_resend = self.is(Guarantee::AtLeastOnce);
        let health = &mut self.outboxes[sink].health;
        match verdict {
            Verdict::Unavailable { may_have_arrived: true, retry_after: None, .. }
                if may_resend && failures == 1 && health.spend_retry_budget() =>
            {
                self.announce_retry(sink, first, verdict, Duration::ZERO);
            }
            Verdict::Unavailable { .. } => {
                health.blame_sink();
                self.judge_sink(sink, first, verdict);
            }
            // Any number of batches in a row can each hold a bad record, so their failures show no outage.
            Verdict::Fail(_) => health.end_lapsed_outage(),
            _ => health.end_declared_outage(),
        }
        self.announce_recovery(sink);
        if !matches!(verdict, Verdict::Fail(_)) || !may_resend || failures > WHOLE_RETRIES {
            return Duration::ZERO;
        }
        let wait = self.settings.retry.backoff.after(failures.into());
        self.announce_retry(sink, first, verdict, wait);
        wait
    }

    fn announce_retry(&mut self, sink: usize, first: &Parcel, verdict: &Verdict, wait: Duration) {
        let (Verdict::Fail(reason) | Verdict::Unavailable { reason, .. }) = verdict else { return };
        let Some(offset) = self.open_offset(sink, first) else { return };
        let (partition, cause) = (first.partition, self.cause(sink, &format!("its batch failed: {reason}").into()));
        let attempts = self.partitions[partition].failures.attempts(offset);
        self.notify(Notice::Retrying { partition, offset, attempts, wait, rewinding: false, cause });
    }

    fn resend_in_group(&mut self, sink: usize, parcel: Parcel, verdict: &Verdict, wait: Duration) {
        if self.open_offset(sink, &parcel).is_none() {
            self.outboxes[sink].finish(&parcel);
        } else if self.is(Guarantee::AtMostOnce) && may_have_arrived(verdict) {
            self.judge_tuple(sink, parcel, verdict);
        } else if wait.is_zero() {
            self.outboxes[sink].queue(parcel);
        } else {
            self.outboxes[sink].defer(parcel, Until::Time(later(self.now, wait)));
        }
    }
}

/// Keeps the tuples of a batch that was not acked together, or halves them if one of them may be the cause.
fn regroup(parcels: &mut [Parcel], verdict: &Verdict) {
    let Some(first) = parcels.first() else { return };
    // A sink that asks for a pause speaks of itself.
    let is_failure = may_have_arrived(verdict) && !matches!(verdict, Verdict::Unavailable { retry_after: Some(_), .. });
    let failures = first.membership.map_or(0, |it| it.failures).saturating_add(is_failure.into());
    let is_refused = matches!(verdict, Verdict::Reject(_) | Verdict::Suspect { .. });
    let size =
        if is_refused || is_failure && failures > WHOLE_RETRIES { parcels.len().div_ceil(2) } else { parcels.len() };
    for group in parcels.chunks_mut(size) {
        let id = group[0].sent_as;
        for membership in group.iter_mut().filter_map(|parcel| parcel.membership.as_mut()) {
            (membership.group, membership.failures) = (Some(id), failures);
        }
    }
}

fn may_have_arrived(verdict: &Verdict) -> bool {
    match *verdict {
        Verdict::Suspect { may_have_arrived } | Verdict::Unavailable { may_have_arrived, .. } => may_have_arrived,
        Verdict::Ack | Verdict::Fail(_) => true,
        Verdict::Reject(_) | Verdict::Withdrawn => false,
    }
}
