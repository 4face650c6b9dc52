//! What each verdict of a sink does to its tuple, its record and the sink's health.

use std::ops::Range;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::Core;
use crate::failures::{Cause, Failure, Replay};
use crate::outbox::Parcel;
use crate::settings::later;
use crate::{Action, Guarantee, Notice, Records, RetryMode, SinkPolicy, Tuples, Verdict};

impl<R: Records, T: Tuples> Core<R, T> {
    /// A sink that fails this many different records in a row is taken to be down, unless it is a bulk sink.
    pub fn set_outage_after(&mut self, records: usize) {
        self.outage_after = records;
    }

    /// The tuple has really left, which starts its timeout.
    pub fn handle_taken(&mut self, sink: usize, id: u64, now: Instant) {
        let outbox = &mut self.outboxes[sink];
        if matches!(outbox.policy, SinkPolicy::Single { times_out: true, .. }) {
            outbox.in_flight.set_timeout(id, later(now, self.settings.retry.timeout));
        }
    }

    /// Takes one verdict on each of `ids`. A late, repeated or unknown one changes nothing.
    pub fn handle_verdict(&mut self, sink: usize, mut ids: Range<u64>, verdict: &Verdict, now: Instant) {
        self.now = now;
        while let Some(parcel) = self.outboxes[sink].in_flight.decide(&mut ids) {
            self.judge_sink(sink, &parcel, verdict);
            if sink == self.dead_letter_sink() {
                self.judge_letter(parcel, verdict);
            } else if *verdict == Verdict::Ack {
                self.ack(sink, &parcel);
            } else {
                (0..parcel.len()).for_each(|tuple| self.judge_tuple(sink, parcel.part(tuple..tuple + 1), verdict));
            }
        }
    }

    /// Silence counts as a failure.
    pub(super) fn expire_tuples(&mut self) {
        for sink in 0..self.outboxes.len() {
            while let Some(id) = self.outboxes[sink].in_flight.timed_out(self.now) {
                let silence = Verdict::Fail(format!("no answer within {:?}", self.settings.retry.timeout).into());
                self.actions.push_back(Action::Cancel { sink, ids: id..id + 1 });
                self.handle_verdict(sink, id..id + 1, &silence, self.now);
            }
        }
    }

    /// Even a verdict on a record that was rewound since tells how the sink is.
    fn judge_sink(&mut self, sink: usize, parcel: &Parcel, verdict: &Verdict) {
        let (outbox, backoff) = (&mut self.outboxes[sink], self.settings.retry.backoff.first);
        let is_back = match verdict {
            Verdict::Ack => outbox.health.ack(),
            Verdict::Fail(_) | Verdict::Reject(_) => outbox.health.end_lapsed_outage(),
            _ => false,
        };
        if is_back {
            let sink = outbox.name.clone();
            self.notify(Notice::Available { sink });
        }
        match verdict {
            Verdict::Unavailable { reason, retry_after, .. } => {
                self.report_outage(sink, reason.clone());
                self.outboxes[sink].health.declare_outage(self.now, retry_after.unwrap_or_default().max(backoff));
            }
            // A bulk sink knows an outage from a bad record, so only the others need guessing.
            Verdict::Fail(reason) if !self.outboxes[sink].is_bulk() => self.count_failure(sink, parcel, reason),
            _ => {}
        }
    }

    fn count_failure(&mut self, sink: usize, parcel: &Parcel, reason: &Arc<str>) {
        let health = &mut self.outboxes[sink].health;
        // A record that fails again after the sink has acked another says nothing about the sink.
        let history = self.partitions.get(parcel.partition).and_then(|it| it.failures.history(parcel.offset));
        let says_nothing = history.is_some_and(|history| history.is_singled_out(sink, health.acks()));
        let casualties =
            if says_nothing { None } else { health.fail(parcel.partition, parcel.offset, self.outage_after) };
        let Some(casualties) = casualties else {
            if health.is_down() {
                self.report_outage(sink, reason.clone());
            }
            return;
        };
        for ((id, offset), charged) in casualties {
            if let Some(partition) = self.partitions.get_mut(id) {
                partition.failures.refund(offset, charged);
            }
        }
        let most = self.outage_after;
        let reason =
            format!("it failed {most} different records in a row (`retry.outage_after`), the last with: {reason}");
        self.report_outage(sink, reason.into());
        self.outboxes[sink].health.infer_outage(self.now, self.settings.retry.backoff.first);
    }

    /// What was in flight when the outage began is no news.
    fn report_outage(&mut self, sink: usize, reason: Arc<str>) {
        let outbox = &mut self.outboxes[sink];
        outbox.health.reason = Some(reason.clone());
        if outbox.health.probes() != Some(0) {
            let sink = outbox.name.clone();
            self.notify(Notice::Unavailable { sink, reason });
        }
    }

    fn ack(&mut self, sink: usize, parcel: &Parcel) {
        self.outboxes[sink].finish(parcel);
        self.counts.acked += parcel.len() as u64;
        let Some(partition) = self.partitions.get_mut(parcel.partition) else { return };
        #[cfg(feature = "sabotage")]
        crate::sabotage::ignore_epoch(partition, parcel);
        partition.acks.ack(parcel.run, sink, parcel.tuples.clone());
    }

    /// Applies anything but an ack to one tuple.
    fn judge_tuple(&mut self, sink: usize, mut parcel: Parcel, verdict: &Verdict) {
        let run = self.partitions.get(parcel.partition).and_then(|it| it.acks.run(parcel.run));
        let offset = run.and_then(|run| Some(run.slice.offsets()[run.open_record_of(sink, parcel.tuples.start)?]));
        let Some(offset) = offset else { return self.outboxes[sink].finish(&parcel) };
        parcel.offset = offset;
        let at_most_once = self.is(Guarantee::AtMostOnce);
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
            Verdict::Suspect { .. } => self.excuse(sink, Parcel { alone: true, ..parcel }, Replay::Isolated),
            Verdict::Unavailable { .. } => self.excuse(sink, parcel, Replay::Windowed),
            Verdict::Withdrawn if at_most_once => self.outboxes[sink].queue(parcel),
            Verdict::Withdrawn => self.rewind_to(sink, &parcel, Duration::ZERO, Replay::AtOnce, None),
        }
    }

    /// Whether a sink's failure is answered by reading the partition again.
    pub(super) fn rewinds(&self) -> bool {
        match self.settings.guarantee {
            Guarantee::AtMostOnce => false,
            Guarantee::AtLeastOnce => self.settings.retry.mode == RetryMode::Rewind,
            Guarantee::ExactlyOnce => true,
        }
    }

    /// Sends the tuple again at no cost to its record.
    fn excuse(&mut self, sink: usize, parcel: Parcel, replay: Replay) {
        // Later tuples have overtaken this one at a bulk sink, and only a replay puts them in order again.
        if self.is(Guarantee::ExactlyOnce) || self.outboxes[sink].is_bulk() && self.rewinds() {
            let cause = (replay == Replay::Isolated).then(|| self.cause(sink, &"its batch was refused".into()));
            self.rewind_to(sink, &parcel, Duration::ZERO, replay, cause);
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
        let (cause, outbox) = (self.cause(sink, reason), &self.outboxes[sink]);
        let Some(partition) = self.partitions.get_mut(parcel.partition) else { return };
        partition.failures.note(parcel.offset, &cause).fail_at(sink, outbox.health.acks());
        if outbox.health.is_down() && !outbox.is_bulk() {
            // Later records must get through to serve as probes.
            partition.window.iter_mut().for_each(|window| window.double());
            return self.excuse(sink, parcel, Replay::Windowed);
        }
        let attempts = self.charge(sink, &parcel, &cause);
        let wait = self.settings.retry.backoff.after(attempts);
        if self.settings.retry.attempts.is_some_and(|most| attempts >= most) {
            self.outboxes[sink].finish(&parcel);
            self.give_up(parcel.partition, parcel.offset, cause);
        } else if self.rewinds() {
            self.rewind_to(sink, &parcel, wait, Replay::Windowed, Some(cause));
        } else {
            let Parcel { partition, offset, .. } = parcel;
            self.notify(Notice::Retrying { partition, offset, attempts, wait, rewinding: false, cause });
            self.retry_tuple(sink, parcel, wait);
        }
    }

    /// Costs the record an attempt, unless another of its tuples already failed this one. Returns its total.
    fn charge(&mut self, sink: usize, parcel: &Parcel, cause: &Cause) -> u32 {
        let Some(partition) = self.partitions.get_mut(parcel.partition) else { return 0 };
        let history = partition.failures.note(parcel.offset, cause);
        if parcel.sent_as > history.charged_at {
            history.charged_at = self.serial;
            history.attempts = history.attempts.saturating_add(1);
            self.outboxes[sink].health.charge(parcel.partition, parcel.offset);
            self.counts.failed += 1;
        }
        history.attempts
    }

    /// The tuple alone is sent again, and its key waits behind it.
    fn retry_tuple(&mut self, sink: usize, parcel: Parcel, wait: Duration) {
        let run = self.partitions.get(parcel.partition).and_then(|it| it.acks.run(parcel.run));
        let outbox = &mut self.outboxes[sink];
        let lane = outbox.lane(parcel.partition, || run?.key(sink, parcel.tuples.start));
        if let Some(parcel) = outbox.enter(parcel, lane) {
            outbox.queue_at(parcel, later(self.now, wait));
        }
    }

    fn rewind_to(&mut self, sink: usize, parcel: &Parcel, wait: Duration, replay: Replay, cause: Option<Cause>) {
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
