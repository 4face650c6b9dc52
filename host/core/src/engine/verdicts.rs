//! What each verdict of a sink does to its tuple and its record.

use std::ops::Range;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::Core;
use crate::failures::{Cause, Failure, Replay};
use crate::health::Blame;
use crate::outbox::{Parcel, Until};
use crate::settings::later;
use crate::{Action, Guarantee, Notice, Records, RetryMode, SinkPolicy, Tuples, Verdict};

impl<R: Records, T: Tuples> Core<R, T> {
    /// Notes that a tuple has really left, which starts its timeout.
    pub fn handle_taken(&mut self, sink: usize, id: u64, now: Instant) {
        let outbox = &mut self.outboxes[sink];
        if matches!(outbox.policy, SinkPolicy::Single { times_out: true, .. }) {
            outbox.in_flight.set_timeout(id, later(now, self.settings.retry.timeout));
        }
    }

    /// Takes one verdict on each of `ids`. A late, repeated or unknown one changes nothing.
    pub fn handle_verdict(&mut self, sink: usize, mut ids: Range<u64>, verdict: &Verdict, now: Instant) {
        self.now = now;
        while let Some(parcels) = self.take_batch(sink, &ids) {
            self.judge_batch(sink, parcels, verdict);
        }
        while let Some(parcel) = self.outboxes[sink].in_flight.decide(&mut ids) {
            self.judge_parcel(sink, parcel, verdict);
        }
    }

    /// Takes a verdict with the sink's own words for it, which may quote the record and so reach no [`Notice`].
    pub fn handle_explained(&mut self, sink: usize, id: u64, verdict: &Verdict, explanation: Arc<str>, now: Instant) {
        let record = self.outboxes[sink].in_flight.record_of(id);
        let is_alone = self.request_with(sink, id) == (id..id + 1);
        self.handle_verdict(sink, id..id + 1, verdict, now);
        let Some((partition, offset)) = record else { return };
        let health = &mut self.outboxes[sink].health;
        if health.is_down() {
            health.explanation = Some(explanation);
        } else if is_alone && let Some(partition) = self.partitions.get_mut(partition) {
            partition.failures.explain(offset, explanation);
        }
    }

    /// The ids that get their verdict together with `id`.
    fn request_with(&self, sink: usize, id: u64) -> Range<u64> {
        self.batch_with(sink, id).unwrap_or(id..id + 1)
    }

    /// Fails the tuples that have had no verdict within their timeout.
    pub(super) fn expire_tuples(&mut self) {
        for sink in 0..self.outboxes.len() {
            while let Some(id) = self.outboxes[sink].in_flight.timed_out(self.now) {
                let silence = Verdict::Fail(format!("no answer within {:?}", self.settings.retry.timeout).into());
                self.actions.push_back(Action::Cancel { sink, ids: self.request_with(sink, id) });
                self.handle_verdict(sink, id..id + 1, &silence, self.now);
            }
        }
    }

    pub(super) fn judge_parcel(&mut self, sink: usize, mut parcel: Parcel, verdict: &Verdict) {
        if let Verdict::Unavailable { reason, may_have_arrived, retry_after } = verdict {
            let blame = self.blame(sink, &mut parcel, *may_have_arrived, *retry_after);
            if blame != Blame::Sink {
                return self.single_out(sink, parcel, blame, reason, retry_after.unwrap_or_default());
            }
        }
        self.judge_sink(sink, &parcel, verdict);
        if sink == self.dead_letter_sink() {
            self.judge_letter(parcel, verdict);
        } else if *verdict == Verdict::Ack {
            self.ack(sink, &parcel);
        } else {
            for tuple in 0..parcel.len() {
                self.judge_tuple(sink, parcel.part(tuple..tuple + 1), verdict);
            }
        }
    }

    pub(super) fn ack(&mut self, sink: usize, parcel: &Parcel) {
        self.outboxes[sink].finish(parcel);
        self.counts.acked += parcel.len() as u64;
        let Some(partition) = self.partitions.get_mut(parcel.partition) else { return };
        #[cfg(feature = "sabotage")]
        crate::sabotage::ignore_epoch(partition, parcel.run, parcel.offset);
        let changes = partition.acks.changes();
        partition.acks.ack(parcel.run, sink, parcel.tuples.clone());
        if partition.acks.changes() != changes {
            self.counts.given_up_in_a_row = 0;
        }
    }

    /// Applies anything but an ack to one tuple.
    pub(super) fn judge_tuple(&mut self, sink: usize, mut parcel: Parcel, verdict: &Verdict) {
        let Some(offset) = self.open_offset(sink, &parcel) else { return self.outboxes[sink].finish(&parcel) };
        parcel.offset = offset;
        let at_most_once = self.is(Guarantee::AtMostOnce);
        // A bulk sink gives back the end of its queue, so nothing has overtaken what it withdraws.
        let keeps_order = self.is(Guarantee::AtLeastOnce) && self.outboxes[sink].is_bulk();
        match verdict {
            Verdict::Ack => unreachable!("acks are applied in bulk"),
            Verdict::Reject(reason) => self.reject(sink, &parcel, reason),
            Verdict::Fail(reason) if at_most_once => self.reject(sink, &parcel, reason),
            Verdict::Suspect { may_have_arrived: true } | Verdict::Unavailable { may_have_arrived: true, .. }
                if at_most_once =>
            {
                self.reject(sink, &parcel, &"it may have arrived, so at-most-once does not send it again".into());
            }
            Verdict::Fail(reason) => self.fail(sink, parcel, reason),
            Verdict::Suspect { .. } => self.resend_uncharged(sink, parcel, Replay::Isolated),
            Verdict::Unavailable { .. } if parcel.suspicion.is_some() => self.resend_with_probes(sink, parcel),
            Verdict::Unavailable { .. } => self.resend_uncharged(sink, parcel, Replay::Windowed),
            Verdict::Withdrawn if at_most_once || keeps_order => self.outboxes[sink].queue(parcel),
            Verdict::Withdrawn => self.request_rewind(sink, &parcel, Duration::ZERO, Replay::AtOnce, None),
        }
    }

    /// The offset of the record of the parcel's first tuple, if that still awaits verdicts.
    pub(super) fn open_offset(&self, sink: usize, parcel: &Parcel) -> Option<i64> {
        let run = self.partitions.get(parcel.partition)?.acks.run(parcel.run)?;
        Some(run.slice.offsets()[run.open_record_of(sink, parcel.tuples.start)?])
    }

    /// Whether a sink's failure is answered by a rewind.
    pub(super) fn rewinds(&self) -> bool {
        match self.settings.guarantee {
            Guarantee::AtMostOnce => false,
            Guarantee::AtLeastOnce => self.settings.retry.mode == RetryMode::Rewind,
            Guarantee::ExactlyOnce => true,
        }
    }

    /// Sends the tuple again at no cost to its record.
    fn resend_uncharged(&mut self, sink: usize, parcel: Parcel, replay: Replay) {
        // Later tuples have overtaken this one at a bulk sink, and only a replay puts them in order again.
        if self.is(Guarantee::ExactlyOnce) || self.outboxes[sink].is_bulk() && self.rewinds() {
            let cause = (replay == Replay::Isolated).then(|| self.cause(sink, &"its batch was refused".into()));
            self.request_rewind(sink, &parcel, Duration::ZERO, replay, cause);
        } else if replay == Replay::Isolated {
            self.outboxes[sink].queue_suspect(parcel);
        } else {
            self.outboxes[sink].queue(parcel);
        }
    }

    fn reject(&mut self, sink: usize, parcel: &Parcel, reason: &Arc<str>) {
        let cause = self.cause(sink, reason);
        self.outboxes[sink].finish(parcel);
        self.charge(sink, parcel, &cause);
        self.give_up(parcel.partition, parcel.offset, cause);
    }

    fn fail(&mut self, sink: usize, parcel: Parcel, reason: &Arc<str>) {
        let cause = self.cause(sink, reason);
        let outbox = &self.outboxes[sink];
        self.partitions[parcel.partition].failures.note(parcel.offset, &cause).fail_at(sink, outbox.health.acks());
        if outbox.health.is_down() && !outbox.is_bulk() {
            return self.resend_with_probes(sink, parcel);
        }
        match self.spend_attempt(sink, &parcel, &cause) {
            Some((_, wait)) if self.rewinds() => {
                self.request_rewind(sink, &parcel, wait, Replay::Windowed, Some(cause))
            }
            Some((attempts, wait)) => self.retry_tuple(sink, parcel, attempts, wait, cause),
            None => {}
        }
    }

    /// Sends the tuple again at no cost, and lets later records through as probes, as it may be what upsets the sink.
    fn resend_with_probes(&mut self, sink: usize, parcel: Parcel) {
        if let Some(window) = &mut self.partitions[parcel.partition].window {
            window.double();
        }
        self.resend_uncharged(sink, parcel, Replay::Windowed);
    }

    /// Charges the record, and gives it up if that was its last attempt. Otherwise returns its total and its back-off.
    pub(super) fn spend_attempt(&mut self, sink: usize, parcel: &Parcel, cause: &Cause) -> Option<(u32, Duration)> {
        let attempts = self.charge(sink, parcel, cause);
        if self.settings.retry.attempts.is_none_or(|most| attempts < most) {
            return Some((attempts, self.settings.retry.backoff.after(attempts)));
        }
        self.outboxes[sink].finish(parcel);
        self.give_up(parcel.partition, parcel.offset, cause.clone());
        None
    }

    /// Costs the record an attempt, unless another of its tuples already failed this one. Returns its total.
    fn charge(&mut self, sink: usize, parcel: &Parcel, cause: &Cause) -> u32 {
        let history = self.partitions[parcel.partition].failures.note(parcel.offset, cause);
        if parcel.sent_as > history.charged_at {
            history.charged_at = self.serial;
            history.attempts = history.attempts.saturating_add(1);
            self.outboxes[sink].health.charge(parcel.partition, parcel.offset);
            self.counts.failed += 1;
        }
        history.attempts
    }

    /// Sends only this tuple again, after `wait`. Its key waits behind it.
    pub(super) fn retry_tuple(&mut self, sink: usize, parcel: Parcel, attempts: u32, wait: Duration, cause: Cause) {
        let Parcel { partition, offset, .. } = parcel;
        self.notify(Notice::Retrying { partition, offset, attempts, wait, rewinding: false, cause });
        let run = self.partitions.get(parcel.partition).and_then(|it| it.acks.run(parcel.run));
        let outbox = &mut self.outboxes[sink];
        let lane = outbox.lane(parcel.partition, || run?.key(sink, parcel.tuples.start));
        if let Some(parcel) = outbox.enter(parcel, lane) {
            outbox.defer(parcel, Until::Time(later(self.now, wait)));
        }
    }

    fn request_rewind(&mut self, sink: usize, parcel: &Parcel, wait: Duration, replay: Replay, cause: Option<Cause>) {
        self.outboxes[sink].finish(parcel);
        if let Some(partition) = self.partitions.get_mut(parcel.partition) {
            partition.acks.close(parcel.offset);
            partition.failures.fail(Failure { offset: parcel.offset, wait, replay, cause });
        }
        self.doom_transaction();
    }

    pub(super) fn cause(&self, sink: usize, message: &Arc<str>) -> Cause {
        Cause { stage: self.outboxes[sink].name.clone(), version: None, message: message.clone() }
    }
}
