//! Telling a sink's outage, which costs nobody an attempt, from a record's own failure.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use crate::settings::later;
use crate::{Backoff, PartitionId};

/// By default, a sink that fails this many different records, with no ack between, is taken to be down.
pub const OUTAGE_AFTER: usize = 20;

/// A sink that said it was unavailable, and has not said so again for this many probes, is believed when it fails
/// a record. Otherwise a bad record with nothing behind it would be taken for the outage for ever.
const PROBES_THAT_MEAN_BACK: u32 = 3;

/// At a sink that often turns tuples away and then takes them, one is blamed only when it has been overtaken this often.
const OVERTAKINGS_THAT_BLAME: u32 = 10;

/// Each ack earns this much of the retry budget, and a retry at once costs ten times that. So a sink that turns
/// away more than about one tuple in ten, or more than five in a row, is taken to be down.
const EARNED_BY_ACK: u32 = 1;
const COST_OF_RETRY: u32 = 10;
const MAX_RETRY_BUDGET: u32 = 5 * COST_OF_RETRY;

/// The records that have failed since the sink's last ack, with the attempts that this has cost each.
pub(crate) type FailedRecords = BTreeMap<(PartitionId, i64), u32>;

/// The evidence on whether one tuple is the reason why a sink keeps turning it away as if it were unavailable.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Suspicion {
    /// The tuple's last sending. An ack of any later one overtakes it.
    sent_as: u64,
    /// The sink's count of recoveries then.
    recoveries: u64,
    overtakings: u32,
    /// Whether it has been overtaken since any other tuple last got over the same trouble.
    is_singled_out: bool,
    /// Whether it was the only suspect last time too.
    was_suspected: bool,
}

/// Whose fault it is that a sink has turned a tuple away as if it were unavailable.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Blame {
    Sink,
    /// Nobody's: the sink takes nearly all tuples, so this one is sent again at once.
    Chance,
    /// It looks like the tuple's, but an outage may just have begun. The next try will tell.
    Undecided,
    Tuple,
}

#[derive(Default)]
struct Outage {
    probes: u32,
    /// How many probes had been sent when the sink last said that it was unavailable.
    declared_at: u32,
    /// Whether it was inferred from failures, in which case only an ack ends it.
    inferred: bool,
}

#[derive(Default)]
pub(crate) struct Health {
    outage: Option<Outage>,
    /// What was last given as the reason for an outage.
    pub(crate) reason: Option<Arc<str>>,
    /// The sink's own words for that.
    pub(crate) explanation: Option<Arc<str>>,
    /// An ack of something sent earlier ends an outage, but not the wait that the sink asked for.
    quiet_until: Option<Instant>,
    next_probe: Option<Instant>,
    acks: u64,
    /// The latest sending that was acked.
    last_acked: u64,
    /// Acks of tuples that the sink had turned away before. They show that the trouble was not those tuples'.
    recoveries: u64,
    /// Whether, since the last ack, the sink has turned away a tuple that nothing has overtaken.
    is_to_blame: bool,
    retry_budget: u32,
    failed: FailedRecords,
}

impl Health {
    pub(crate) fn is_down(&self) -> bool {
        self.outage.is_some()
    }

    /// While the sink is down, how many probes it was sent.
    pub(crate) fn probes(&self) -> Option<u32> {
        self.outage.as_ref().map(|outage| outage.probes)
    }

    pub(crate) fn acks(&self) -> u64 {
        self.acks
    }

    /// The time before which nothing may be sent.
    pub(crate) fn not_before(&self) -> Option<Instant> {
        self.quiet_until.max(self.next_probe)
    }

    /// Lets the next probe go at once.
    pub(crate) fn hurry(&mut self) {
        self.quiet_until = None;
        self.next_probe = None;
    }

    pub(crate) fn ack(&mut self, sent_as: u64, was_turned_away: bool) {
        self.acks += 1;
        self.last_acked = self.last_acked.max(sent_as);
        self.recoveries += u64::from(was_turned_away);
        self.is_to_blame = false;
        self.retry_budget = MAX_RETRY_BUDGET.min(self.retry_budget + EARNED_BY_ACK);
        self.failed.clear();
        self.end_outage();
    }

    /// Returns whether the sink has acked enough for a tuple that it turned away to be sent again at once.
    pub(crate) fn spend_retry_budget(&mut self) -> bool {
        let Some(left) = self.retry_budget.checked_sub(COST_OF_RETRY) else { return false };
        self.retry_budget = left;
        true
    }

    /// Judges a tuple that the sink has turned away as if it were unavailable.
    ///
    /// The first time, the sink is to blame. After that the tuple is, if tuples that were sent later have been acked,
    /// unless other tuples are turned away too with nothing overtaking them, or get through on a later try.
    pub(crate) fn blame(&mut self, suspicion: &mut Option<Suspicion>, sent_as: u64) -> Blame {
        let Some(suspicion) = suspicion else {
            let recoveries = self.recoveries;
            *suspicion =
                Some(Suspicion { sent_as, recoveries, overtakings: 0, is_singled_out: false, was_suspected: false });
            self.is_to_blame |= self.last_acked < sent_as;
            return Blame::Sink;
        };
        let is_overtaken = self.last_acked > suspicion.sent_as;
        let others_recovered = self.recoveries > suspicion.recoveries;
        suspicion.overtakings = suspicion.overtakings.saturating_add(is_overtaken.into());
        suspicion.is_singled_out = (suspicion.is_singled_out || is_overtaken) && !others_recovered;
        suspicion.sent_as = sent_as;
        suspicion.recoveries = self.recoveries;
        self.is_to_blame |= !suspicion.is_singled_out && suspicion.overtakings < OVERTAKINGS_THAT_BLAME;
        let is_suspected = !self.is_to_blame && self.outage.as_ref().is_none_or(|outage| !outage.inferred);
        let was_suspected = std::mem::replace(&mut suspicion.was_suspected, is_suspected);
        match (was_suspected, is_suspected) {
            (_, false) => Blame::Sink,
            (false, true) => Blame::Undecided,
            (true, true) => Blame::Tuple,
        }
    }

    /// The sink is unavailable for a reason that no tuple can have caused.
    pub(crate) fn blame_sink(&mut self) -> Blame {
        self.is_to_blame = true;
        Blame::Sink
    }

    /// Notes a failure. If `most` records have now failed in a row, the sink is down, and they are returned.
    pub(crate) fn fail(&mut self, partition: PartitionId, offset: i64, most: usize) -> Option<FailedRecords> {
        self.failed.entry((partition, offset)).or_default();
        (self.failed.len() >= most).then(|| std::mem::take(&mut self.failed))
    }

    pub(crate) fn charge(&mut self, partition: PartitionId, offset: i64) {
        if let Some(charged) = self.failed.get_mut(&(partition, offset)) {
            *charged = charged.saturating_add(1);
        }
    }

    /// The sink says that it is unavailable.
    pub(crate) fn declare_outage(&mut self, now: Instant, wait: Duration) {
        let outage = self.wait_out(now, wait);
        outage.declared_at = outage.probes;
    }

    /// The sink has failed too many records for them to be the cause.
    pub(crate) fn infer_outage(&mut self, now: Instant, wait: Duration) {
        self.wait_out(now, wait).inferred = true;
    }

    /// Ends an outage that the sink has stopped speaking of.
    pub(crate) fn end_lapsed_outage(&mut self) {
        let has_lapsed = |it: &Outage| !it.inferred && it.probes - it.declared_at >= PROBES_THAT_MEAN_BACK;
        if self.outage.as_ref().is_some_and(has_lapsed) {
            self.end_outage();
        }
    }

    /// Ends an outage that the sink has declared, as it has now looked at a batch.
    pub(crate) fn end_declared_outage(&mut self) {
        if self.outage.as_ref().is_some_and(|outage| !outage.inferred) {
            self.end_outage();
        }
    }

    /// Notes a sending, which is a probe if the sink is down.
    pub(crate) fn note_sent(&mut self, now: Instant, backoff: Backoff) {
        if let Some(outage) = &mut self.outage {
            outage.probes = outage.probes.saturating_add(1);
            self.next_probe = Some(later(now, backoff.after(outage.probes.saturating_add(1))));
        }
    }

    fn wait_out(&mut self, now: Instant, wait: Duration) -> &mut Outage {
        self.quiet_until = self.quiet_until.max(Some(later(now, wait)));
        self.retry_budget = 0;
        self.outage.get_or_insert_default()
    }

    pub(crate) fn end_outage(&mut self) {
        self.next_probe = None;
        self.outage = None;
    }
}
