//! Rules 5, 6 and 9, and the timeouts that a caller sleeps by.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use spouthost_core::{Bound, Guarantee, Notice, Remedy};

use super::{Check, Context, Finding};
use crate::simulation::event::{Event, Lease, MemberId};
use crate::simulation::ledger::all_tuples;
use crate::simulation::plan::Mode;

/// Only owned partitions are committed, one commit at a time, and only a seek or data loss makes a commit fall.
#[derive(Default)]
pub(super) struct Commits {
    in_flight: BTreeSet<MemberId>,
    floors: BTreeMap<Lease, i64>,
}

impl Check for Commits {
    #[inline]
    fn judge(&mut self, event: &Event, Context { plan, ledger, .. }: Context) -> Finding {
        match *event {
            Event::Assigned { lease, start: offset, .. } | Event::Moved { lease, offset } => {
                self.floors.insert(lease, offset);
            }
            Event::Truncated { lease, offset } => _ = self.floors.entry(lease).and_modify(|it| *it = offset.min(*it)),
            Event::Commit { member, ref offsets } => {
                ensure!(self.in_flight.insert(member), "a commit is in flight");
                for &(lease, offset) in offsets {
                    ensure!(ledger.accounts.contains_key(&lease), "{lease:?} is over");
                    ensure!(offset >= self.floors[&lease], "{lease:?} was at {}", self.floors[&lease]);
                    // A plain commit may land even if it fails.
                    if !plan.is(Guarantee::ExactlyOnce) {
                        self.floors.insert(lease, offset);
                    }
                }
            }
            Event::Status { lease, ref status } => {
                self.floors.entry(lease).and_modify(|floor| *floor = status.committed.unwrap_or(0).max(*floor));
            }
            Event::Abort(member) => ensure!(self.in_flight.insert(member), "a commit is in flight"),
            Event::CommitAnswered { member, .. } => _ = self.in_flight.remove(&member),
            _ => {}
        }
        Ok(())
    }
}

/// A revoked partition starts nothing, and is let go by its deadline. It goes sooner only when it is committed.
#[derive(Default)]
pub(super) struct Drains {
    deadlines: BTreeMap<Lease, Instant>,
    /// Records whose letters the operator has asked for. The ledger does not wait for those, and they can be refused.
    letters: BTreeSet<(Lease, i64)>,
}

impl Check for Drains {
    #[inline]
    fn judge(&mut self, event: &Event, Context { plan, ledger, now, .. }: Context) -> Finding {
        match event {
            Event::Revoked(lease) => _ = self.deadlines.entry(*lease).or_insert(now + plan.settings.commit.drain),
            Event::Remedied { lease, offset, remedy: Remedy::DeadLetter } => _ = self.letters.insert((*lease, *offset)),
            Event::Read { lease, .. } | Event::Job { lease, .. } => {
                ensure!(!self.deadlines.contains_key(lease), "it is revoked");
            }
            Event::Status { lease, .. } => {
                ensure!(self.deadlines.get(lease).is_none_or(|&deadline| now < deadline), "its drain is overdue");
            }
            Event::Released { lease, uncommitted } => {
                let Some(&deadline) = self.deadlines.get(lease) else { return Err("it was not revoked".into()) };
                let account = &ledger.accounts[lease];
                let lowest = account.unsettled(plan).next().unwrap_or(i64::MAX);
                let was_acked =
                    |it: &i64| !account.given_up.contains(it) && all_tuples(plan, lease.partition, *it) != 0;
                let done = account.records.range(..lowest).rfind(|(offset, _)| was_acked(offset));
                // A commit stays where it is until the ranges that it came with have been read.
                let is_held = !account.kept.is_empty() || self.letters.contains(&(*lease, uncommitted.start));
                let is_committed = is_held || done.is_none_or(|(&it, _)| it < uncommitted.start);
                ensure!(is_committed || now == deadline || !plan.is(Guarantee::AtLeastOnce), "more was settled");
            }
            _ => {}
        }
        Ok(())
    }
}

/// Once faults stop, the commits reach the end of the log, and all comes to rest with nothing in flight.
#[derive(Default)]
pub(super) struct Convergence {
    in_flight: BTreeMap<MemberId, Bound>,
    /// A stop that the next status must bear out.
    stops: BTreeMap<Lease, i64>,
    /// The partitions whose commits have expired, and were not made again. Members stop renewing once all is calm.
    expired: BTreeSet<usize>,
}

impl Check for Convergence {
    #[inline]
    fn judge(&mut self, event: &Event, Context { plan, ledger, logs, .. }: Context) -> Finding {
        match *event {
            Event::Noticed { lease: Some(lease), notice: Notice::Stopped { offset, .. }, .. } => {
                self.stops.insert(lease, offset);
            }
            Event::Status { lease, ref status } => {
                let stop = self.stops.remove(&lease);
                ensure!(stop.is_none_or(|offset| status.commit_point == offset), "it stopped at {stop:?}");
            }
            Event::Reconciled { member, in_flight, .. } => _ = self.in_flight.insert(member, in_flight),
            Event::Expired { partition } => _ = self.expired.insert(partition),
            Event::Landed { ref commits, .. } => {
                self.expired.retain(|&partition| commits.iter().all(|(lease, _)| lease.partition != partition));
            }
            Event::Ended { at_rest } => {
                ensure!(at_rest, "it never came to rest");
                for (partition, log) in logs.iter().enumerate().filter(|(_, log)| log.exists()) {
                    let end = log.end.min(plan.end.unwrap_or(i64::MAX));
                    let committed = log.committed();
                    let is_at_end = (Some(end)..=Some(end.max(log.highest_start()))).contains(&committed);
                    // With no group, a member that remembers offset 0 of an empty log has nothing new to commit.
                    let needs_none = self.expired.contains(&partition) || plan.mode == Mode::NoGroup && end == 0;
                    ensure!(
                        is_at_end || committed.is_none() && needs_none,
                        "partition {partition} is at {committed:?} of {end}"
                    );
                }
                for Lease { member, .. } in ledger.accounts.keys() {
                    ensure!(self.in_flight[member] == Bound { records: 0, bytes: 0 }, "member {member} is not empty");
                }
            }
            _ => {}
        }
        Ok(())
    }
}

/// A caller that sleeps until the timeout misses nothing, and does get to sleep.
#[derive(Default)]
pub(super) struct Wakeups;

impl Check for Wakeups {
    #[inline]
    fn judge(&mut self, event: &Event, _: Context) -> Finding {
        if let Event::Reconciled { prompted, actions, sleep, .. } = *event {
            ensure!(prompted || actions == 0, "there was work that the member had not asked to be woken for");
            ensure!(sleep != Some(Duration::ZERO), "the caller would spin");
        }
        Ok(())
    }
}
