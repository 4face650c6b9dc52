//! What each verdict says of its sink: whether that is down, or the trouble is one tuple's.

use std::sync::Arc;
use std::time::Duration;

use super::Core;
use crate::health::Blame;
use crate::outbox::{Parcel, Until};
use crate::settings::later;
use crate::{Guarantee, Records, Tuples, Verdict};

impl<R: Records, T: Tuples> Core<R, T> {
    /// A sink that fails this many different records in a row is taken to be down, unless it is a bulk sink.
    pub fn set_outage_after(&mut self, records: usize) {
        self.outage_after = records;
    }

    /// Decides whose trouble it is that a sink has turned a tuple away as if it were unavailable.
    pub(super) fn blame(
        &mut self,
        sink: usize,
        parcel: &mut Parcel,
        may_have_arrived: bool,
        retry_after: Option<Duration>,
    ) -> Blame {
        // A tuple that never reached the sink cannot have upset it, and at-most-once does not try any other again.
        let may_be_own = may_have_arrived && self.is(Guarantee::AtLeastOnce) && !self.outboxes[sink].is_bulk();
        let health = &mut self.outboxes[sink].health;
        if !may_be_own {
            return health.blame_sink();
        }
        let is_first_time = parcel.suspicion.is_none();
        let blame = health.blame(&mut parcel.suspicion, parcel.sent_as);
        if is_first_time && retry_after.is_none() && health.spend_retry_budget() { Blame::Chance } else { blame }
    }

    /// Lets a tuple wait alone for its next try, while the sink goes on. It keeps its place, as after an outage.
    pub(super) fn single_out(&mut self, sink: usize, parcel: Parcel, blame: Blame, reason: &str, least_wait: Duration) {
        if self.open_offset(sink, &parcel).is_none() {
            return self.outboxes[sink].finish(&parcel);
        }
        if blame == Blame::Chance {
            let attempts = self.partitions.get(parcel.partition).map_or(0, |it| it.failures.attempts(parcel.offset));
            let cause = self.cause(sink, &reason.into());
            return self.retry_tuple(sink, parcel, attempts, Duration::ZERO, cause);
        }
        if blame == Blame::Undecided {
            let until = later(self.now, self.settings.retry.backoff.after(2).max(least_wait));
            return self.outboxes[sink].defer(parcel, Until::Time(until));
        }
        self.outboxes[sink].health.end_outage();
        self.announce_recovery(sink);
        let cause = self.cause(sink, &format!("{reason}, while other records succeeded").into());
        if let Some((attempts, wait)) = self.spend_attempt(sink, &parcel, &cause) {
            self.retry_tuple(sink, parcel, attempts, wait.max(least_wait), cause);
        }
    }

    /// Even a verdict on a record that was rewound since tells how the sink is.
    pub(super) fn judge_sink(&mut self, sink: usize, parcel: &Parcel, verdict: &Verdict) {
        let backoff = self.settings.retry.backoff.first;
        let health = &mut self.outboxes[sink].health;
        match verdict {
            Verdict::Ack => health.ack(parcel.sent_as, parcel.suspicion.is_some()),
            Verdict::Fail(_) | Verdict::Reject(_) => health.end_lapsed_outage(),
            _ => {}
        }
        self.announce_recovery(sink);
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
        let failed = if says_nothing { None } else { health.fail(parcel.partition, parcel.offset, self.outage_after) };
        let Some(failed) = failed else {
            if health.is_down() {
                self.report_outage(sink, reason.clone());
            }
            return;
        };
        for ((id, offset), charged) in failed {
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

    /// Notes the reason for an outage, and announces it unless the verdict is on a tuple that was sent before it.
    fn report_outage(&mut self, sink: usize, reason: Arc<str>) {
        let health = &mut self.outboxes[sink].health;
        health.reason = Some(reason.clone());
        health.explanation = None;
        if health.probes() != Some(0) {
            self.announce_outage(sink, reason);
        }
    }
}
