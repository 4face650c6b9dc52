//! Rules 1 to 4: when a record is settled, and what follows a verdict.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Instant;

use spouthost_core::{Guarantee, Notice, RetryMode, Verdict};

use super::{Check, Context, Finding};
use crate::simulation::event::{Event, Item, Kind, Lease, MemberId};
use crate::simulation::ledger::{all_tuples, bit};

/// A core never counts a record as settled before it is.
#[derive(Default)]
pub(super) struct Settled;

impl Check for Settled {
    #[inline]
    fn judge(&mut self, event: &Event, Context { plan, ledger, .. }: Context) -> Finding {
        if let Event::Status { lease, status } = event {
            let unsettled = || ledger.accounts[lease].unsettled(plan).take_while(|&offset| offset < status.position);
            ensure!(unsettled().all(|offset| offset >= status.commit_point), "{:?} is unsettled", unsettled().next());
            ensure!(unsettled().count() <= status.in_flight, "{} records are unsettled", unsettled().count());
        }
        Ok(())
    }
}

/// The commit point is the lowest unsettled offset or the position, and is what is committed.
#[derive(Default)]
pub(super) struct CommitPoint;

impl Check for CommitPoint {
    #[inline]
    fn judge(&mut self, event: &Event, Context { plan, ledger, logs, .. }: Context) -> Finding {
        match event {
            Event::Status { lease, status } => {
                let (account, point) = (&ledger.accounts[lease], status.commit_point);
                let log = &logs[lease.partition];
                // Retention can leave a log that starts beyond the run's end.
                let end = log.highest_end().min(plan.end.unwrap_or(i64::MAX)).max(log.highest_start());
                ensure!(point <= status.position && status.position <= end, "the end is {end}");
                let is_held =
                    point == status.next_to_transform || account.given_up.contains(&point) || account.is_kept(point);
                // A filtered record is unsettled until it is released, which may have to wait for a commit.
                let is_unreleased = point >= status.sent_to && all_tuples(plan, lease.partition, point) == 0;
                let is_exact = is_held || is_unreleased || account.unsettled(plan).next() == Some(point);
                ensure!(is_exact || !plan.is(Guarantee::AtLeastOnce), "nothing holds the commit point");
            }
            Event::Commit { offsets, .. } if !plan.is(Guarantee::AtMostOnce) => {
                for (lease, offset) in offsets {
                    let lowest = ledger.accounts[lease].unsettled(plan).next();
                    ensure!(lowest.is_none_or(|lowest| *offset <= lowest), "{lowest:?} is unsettled");
                }
            }
            _ => {}
        }
        Ok(())
    }
}

/// A failure rewinds its partition, which waits out the back-off and starts with the failed record alone.
#[derive(Default)]
pub(super) struct Rewinds {
    /// The failure that the next reconcile must act on.
    failures: BTreeMap<Lease, i64>,
    /// Where the last rewind went, when it may go on, and whether it was for a sink.
    rewinds: BTreeMap<Lease, (i64, Instant, bool)>,
    /// Where the consumer was just sent.
    reads: BTreeMap<Lease, i64>,
    sinks_down: BTreeSet<(MemberId, String)>,
}

impl Check for Rewinds {
    #[inline]
    fn judge(&mut self, event: &Event, Context { plan, ledger, now, .. }: Context) -> Finding {
        let rewinds = plan.is(Guarantee::ExactlyOnce)
            || plan.is(Guarantee::AtLeastOnce) && plan.settings.retry.mode == RetryMode::Rewind;
        match *event {
            Event::Judged { member, id, item: Some(item), ref verdict, .. } if *verdict != Verdict::Ack => {
                let is_up = !self.sinks_down.contains(&(member, item.sink.to_string()));
                if rewinds && is_up && matches!(verdict, Verdict::Fail(_)) && ledger.is_current(member, id) {
                    self.failures.insert(item.lease, item.offset);
                }
                // This may start a rewind of its own, or open the window for probes.
                self.rewinds.remove(&item.lease);
            }
            Event::Noticed { member, lease, ref notice } => self.notice(member, lease, notice, now),
            Event::Moved { lease, .. } | Event::Truncated { lease, .. } | Event::Remedied { lease, .. } => {
                _ = (self.failures.remove(&lease), self.rewinds.remove(&lease))
            }
            Event::Read { lease, from } => _ = self.reads.insert(lease, from),
            Event::ReadingPaused { member, partition } => {
                self.reads.retain(|lease, _| (lease.member, lease.partition) != (member, partition));
            }
            Event::Status { lease, ref status } => {
                let read = self.reads.remove(&lease);
                ensure!(read.is_none_or(|from| from == status.position), "the consumer was sent to {read:?}");
                let failure = self.failures.remove(&lease).filter(|it| !ledger.accounts[&lease].given_up.contains(it));
                ensure!(failure.is_none_or(|offset| status.next_to_transform <= offset), "{failure:?} failed");
            }
            Event::Job { lease, ref offsets, .. } => {
                let Some(&(from, until, was_sent)) = self.rewinds.get(&lease) else { return Ok(()) };
                ensure!(now >= until, "the back-off lasts another {:?}", until - now);
                ensure!(!was_sent || !offsets.contains(&from) || offsets.len() == 1, "{from} failed, and is not alone");
                if offsets[0] >= from {
                    self.rewinds.remove(&lease);
                }
            }
            _ => {}
        }
        Ok(())
    }
}

impl Rewinds {
    fn notice(&mut self, member: MemberId, lease: Option<Lease>, notice: &Notice, now: Instant) {
        match (notice, lease) {
            (&Notice::Retrying { offset, wait, rewinding: true, ref cause, .. }, Some(lease)) => {
                self.rewinds.insert(lease, (offset, now + wait, &*cause.stage != "plugin"));
            }
            (Notice::Retrying { .. } | Notice::Waiting { .. } | Notice::GaveUp { .. }, Some(lease)) => {
                _ = self.rewinds.remove(&lease)
            }
            (Notice::Unavailable { sink, .. }, _) => {
                self.sinks_down.insert((member, sink.to_string()));
                self.failures.retain(|lease, _| lease.member != member);
            }
            (Notice::Available { sink }, _) => _ = self.sinks_down.remove(&(member, sink.to_string())),
            _ => {}
        }
    }
}

/// Ids are never used again, the first verdict wins, and no other changes anything.
#[derive(Default)]
pub(super) struct Verdicts {
    last_ids: BTreeMap<MemberId, u64>,
}

impl Check for Verdicts {
    #[inline]
    fn judge(&mut self, event: &Event, Context { ledger, .. }: Context) -> Finding {
        match *event {
            Event::Sent { id, item: Item { lease, offset, sink, kind, .. }, .. } => {
                ensure!(self.last_ids.insert(lease.member, id) < Some(id), "the id is not new");
                let record = ledger.accounts.get(&lease).and_then(|account| account.records.get(&offset));
                if let (Kind::Tuple(nth), Some(record)) = (kind, record) {
                    ensure!(record.unacked & bit(sink, nth) != 0, "the tuple was acked");
                }
            }
            // A dead letter outlives a rewind, so its first verdict always counts.
            Event::Judged { item: Some(Item { kind: Kind::Letter { .. }, .. }), .. } => {}
            Event::Judged { member, id, moved, .. } => {
                ensure!(!moved || ledger.is_current(member, id), "a late verdict changed a partition");
            }
            _ => {}
        }
        Ok(())
    }
}
