//! Rules 7 and 8, and what sinks and plugins may count on.

use std::collections::{BTreeMap, BTreeSet};

use spouthost_core::{Guarantee, Notice, Order, Refusal, Remedy, SinkPolicy, Verdict};

use super::{Check, Context, Finding};
use crate::fakes::RECORD_BYTES;
use crate::simulation::event::{Event, Item, Kind, Lease, MemberId};
use crate::simulation::ledger::{Ledger, bit};
use crate::simulation::plan::{MOST_TUPLES, Plan};

/// Records, bytes, jobs and each sink's tuples stay within their bounds.
#[derive(Default)]
pub(super) struct Bounds {
    jobs: BTreeMap<MemberId, usize>,
    /// Each sink's last sending, if it was to be alone.
    alone: BTreeMap<(MemberId, usize), bool>,
}

impl Check for Bounds {
    #[inline]
    fn judge(&mut self, event: &Event, Context { plan, ledger, .. }: Context) -> Finding {
        match *event {
            Event::Job { lease, .. } => {
                let jobs = self.jobs.entry(lease.member).or_default();
                *jobs += 1;
                ensure!(*jobs <= plan.jobs, "{jobs} jobs are out");
            }
            Event::Transformed { lease, .. } => *self.jobs.entry(lease.member).or_default() -= 1,
            Event::Sent { item: Item { lease, sink, .. }, alone, .. } => {
                let others = in_flight(ledger, lease.member, sink).count();
                let most = match plan.sinks.get(sink) {
                    _ if self.alone.insert((lease.member, sink), alone) == Some(true) || alone => 1,
                    Some(&SinkPolicy::Single { concurrency, .. }) if plan.batching(sink).is_none() => concurrency,
                    _ => usize::MAX,
                };
                let room = plan.sink_room.filter(|_| sink < plan.sinks.len()).unwrap_or(usize::MAX);
                ensure!(others < most.min(room), "the sink has {others} in flight");
            }
            Event::Reconciled { in_flight, .. } => {
                // A partition's retry and one record below it pass the bound, and so does what comes of started jobs.
                let bound = plan.settings.max_in_flight;
                let job = plan.batch.min(bound.records) * plan.sinks.len() * MOST_TUPLES;
                let excess = (1 + 2 * plan.partitions + (plan.jobs + plan.partitions) * job) * RECORD_BYTES;
                // Each of those records also makes a write, which may list all the records of its key.
                let excess = if plan.has_state { excess * 8 } else { excess };
                ensure!(in_flight.records <= bound.records + 2 * plan.partitions, "the bound is {bound:?}");
                ensure!(in_flight.bytes <= bound.bytes + excess, "the bound is {bound:?}");
            }
            _ => {}
        }
        Ok(())
    }
}

/// Only a record's own failures count against it, and it is given up when they reach the limit.
#[derive(Default)]
pub(super) struct Attempts {
    failures: BTreeMap<(Lease, i64), u32>,
    /// Records for which one failure is enough.
    hopeless: BTreeSet<(Lease, i64)>,
    /// Records that the operator has had tried again, which may be beyond the limit.
    retried: BTreeSet<(Lease, i64)>,
    sinks: BTreeMap<(MemberId, usize), SinkFailures>,
}

#[derive(Default)]
struct SinkFailures {
    records: BTreeSet<(Lease, i64)>,
    /// How many of them it first failed after its last ack.
    in_a_row: usize,
    last_acked: u64,
    /// The first sending of each tuple that it has answered by saying that it is unavailable.
    turned_away: BTreeMap<Item, u64>,
}

impl Check for Attempts {
    #[inline]
    fn judge(&mut self, event: &Event, Context { plan, .. }: Context) -> Finding {
        let most = plan.settings.retry.attempts.unwrap_or(u32::MAX);
        match *event {
            Event::Transformed {
                lease,
                refused: Some((offset, refusal @ (Refusal::Invalid | Refusal::Retry))),
                ..
            } => {
                self.fail((lease, offset), refusal == Refusal::Invalid);
            }
            Event::Judged { member, id, item: Some(item @ Item { lease, offset, sink, .. }), ref verdict, .. } => {
                match *verdict {
                    Verdict::Ack => {
                        let failures = self.sinks.entry((member, sink)).or_default();
                        (failures.in_a_row, failures.last_acked) = (0, failures.last_acked.max(id));
                    }
                    Verdict::Fail(_) if !plan.is(Guarantee::AtMostOnce) => {
                        let failures = self.sinks.entry((member, sink)).or_default();
                        failures.in_a_row += usize::from(failures.records.insert((lease, offset)));
                        if failures.in_a_row < 20 || plan.is_bulk(sink) {
                            self.fail((lease, offset), false);
                        }
                    }
                    Verdict::Reject(_) | Verdict::Fail(_) => self.fail((lease, offset), true),
                    Verdict::Suspect { may_have_arrived } | Verdict::Unavailable { may_have_arrived, .. }
                        if may_have_arrived && plan.is(Guarantee::AtMostOnce) =>
                    {
                        self.fail((lease, offset), true);
                    }
                    // Only trouble that comes back to a tuple, after a later one was acked, may be its own.
                    Verdict::Unavailable { may_have_arrived: true, .. } if !plan.is_bulk(sink) => {
                        let failures = self.sinks.entry((member, sink)).or_default();
                        let first = *failures.turned_away.entry(item).or_insert(id);
                        if first < id && first < failures.last_acked {
                            self.fail((lease, offset), false);
                        }
                    }
                    _ => {}
                }
            }
            Event::RejectionForeseen { lease, offset } => self.fail((lease, offset), true),
            Event::Remedied { lease, offset, remedy: Remedy::Retry } => _ = self.retried.insert((lease, offset)),
            Event::Remedied { lease, offset, .. } => self.fail((lease, offset), true),
            Event::Noticed { lease: Some(lease), ref notice, .. } => {
                let failures = |offset| self.failures.get(&(lease, offset)).copied().unwrap_or(0);
                let is_spent = |offset| failures(offset) >= most || self.hopeless.contains(&(lease, offset));
                match *notice {
                    Notice::Retrying { offset, attempts, wait, ref cause, .. } => {
                        ensure!(attempts <= failures(offset), "it failed {} times", failures(offset));
                        // Neither an operator's retry nor the search of a refused batch is an attempt.
                        let is_search = &*cause.message == "its batch was refused";
                        let is_free = wait.is_zero() && (is_search || self.retried.contains(&(lease, offset)));
                        ensure!(attempts < most || is_free, "it has had its attempts");
                    }
                    Notice::GaveUp { offset, .. } | Notice::Stopped { offset, .. } => {
                        ensure!(is_spent(offset), "it failed only {} times", failures(offset));
                    }
                    _ => {}
                }
            }
            _ => {}
        }
        Ok(())
    }
}

impl Attempts {
    fn fail(&mut self, record: (Lease, i64), is_hopeless: bool) {
        *self.failures.entry(record).or_default() += 1;
        self.hopeless.extend(is_hopeless.then_some(record));
    }
}

/// A tuple goes only when the earlier ones of its key are acked, given up or in its batch. At a bulk sink, it is enough
/// that those of its route are sent.
#[derive(Default)]
pub(super) struct KeyOrder;

impl Check for KeyOrder {
    #[inline]
    fn judge(&mut self, event: &Event, Context { plan, ledger, .. }: Context) -> Finding {
        let Event::Sent { item: item @ Item { lease, offset, sink, kind: Kind::Tuple(nth), .. }, request, .. } = *event
        else {
            return Ok(());
        };
        let Some(lane) = lane_of(plan, item) else { return Ok(()) };
        let (account, is_bulk) = (&ledger.accounts[&lease], plan.is_bulk(sink));
        let is_owed = |offset: &i64| !account.given_up.contains(offset) && !account.is_kept(*offset);
        let in_batch = |other| {
            let items = ledger.in_flight.range((lease.member, request)..(lease.member + 1, 0)).map(|(_, (it, _))| it);
            items.filter(|it| (it.lease, it.offset) == (lease, other)).fold(0, |bits, it| match it.kind {
                Kind::Tuple(nth) => bits | bit(sink, nth),
                Kind::Letter { .. } => bits,
            })
        };
        for (&other, record) in account.records.range(..=offset).filter(|(it, _)| is_owed(it)) {
            let earlier = bit(sink, if other == offset { nth } else { MOST_TUPLES }) - bit(sink, 0);
            let is_due = earlier & !in_batch(other) & if is_bulk { record.unsent } else { record.unacked } != 0;
            let has_other_route = plan.route(lease.partition, other, sink) != plan.route(lease.partition, offset, sink);
            let is_due = is_due && !(is_bulk && has_other_route);
            ensure!(!is_due || lane_of(plan, Item { offset: other, ..item }) != Some(lane), "it overtakes {other}");
        }
        let mut before = ledger.in_flight.range((lease.member, 0)..(lease.member, request)).map(|(_, &(it, _))| it);
        let rival = before.find(|&it| it.sink == sink && it.lease == lease && lane_of(plan, it) == Some(lane));
        ensure!(is_bulk || rival.is_none(), "it races {rival:?}");
        Ok(())
    }
}

/// A paused partition starts no record, and sends no tuple that at-most-once has not committed.
#[derive(Default)]
pub(super) struct Pauses {
    paused: BTreeSet<Lease>,
}

impl Check for Pauses {
    #[inline]
    fn judge(&mut self, event: &Event, Context { plan, .. }: Context) -> Finding {
        match *event {
            Event::Paused(lease, true) => _ = self.paused.insert(lease),
            Event::Paused(lease, false) => _ = self.paused.remove(&lease),
            Event::Job { lease, .. } => ensure!(!self.paused.contains(&lease), "it is paused"),
            Event::Sent { item: Item { lease, kind: Kind::Tuple(_), .. }, .. } if !plan.is(Guarantee::AtMostOnce) => {
                ensure!(!self.paused.contains(&lease), "it is paused");
            }
            _ => {}
        }
        Ok(())
    }
}

/// A plugin instance, which serves one epoch of a partition, sees each record once and in order.
#[derive(Default)]
pub(super) struct Instances {
    last_seen: BTreeMap<(Lease, u64), i64>,
}

impl Check for Instances {
    #[inline]
    fn judge(&mut self, event: &Event, _: Context) -> Finding {
        if let Event::Transformed { lease, epoch, ref done, refused } = *event {
            for offset in done.iter().copied().chain(refused.map(|(offset, _)| offset)) {
                ensure!(self.last_seen.insert((lease, epoch), offset) < Some(offset), "it has seen {offset}");
            }
        }
        Ok(())
    }
}

fn in_flight(ledger: &Ledger, member: MemberId, sink: usize) -> impl Iterator<Item = Item> {
    let items = ledger.in_flight.range((member, 0)..(member + 1, 0)).map(|(_, &(item, _))| item);
    items.filter(move |item| item.sink == sink)
}

/// Which of its partition's tuples an item keeps its order with.
fn lane_of(plan: &Plan, item: Item) -> Option<u64> {
    lane_at(plan, item.lease, item.offset, item.sink)
}

pub(super) fn lane_at(plan: &Plan, lease: Lease, offset: i64, sink: usize) -> Option<u64> {
    match plan.sinks[sink] {
        SinkPolicy::Bulk | SinkPolicy::Single { order: Order::Key, .. } => plan.key(lease.partition, offset),
        SinkPolicy::Single { order: Order::Partition, .. } => Some(0),
        SinkPolicy::Single { order: Order::None, .. } => None,
    }
}
