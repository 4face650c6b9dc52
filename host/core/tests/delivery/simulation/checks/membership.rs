//! What a group and an operator may count on from a member.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use spouthost_core::Guarantee;
use spouthost_core::member::DataLoss;

use super::{Check, Context, Finding};
use crate::simulation::event::{Event, Lease, MemberId, Rebalance};
use crate::simulation::kafka::log::RecordId;
use crate::simulation::plan::Mode;

/// How long an assignment may wait for its partitions' starts.
const TIME_TO_LOOK_UP: Duration = Duration::from_secs(1);

/// Each rebalance is answered once, whole and in time, and a member works only on what it is assigned.
#[derive(Default)]
pub(super) struct Rebalances {
    unanswered: BTreeMap<MemberId, (Rebalance, Instant)>,
    assigned: BTreeSet<(MemberId, usize)>,
}

impl Check for Rebalances {
    #[inline]
    fn judge(&mut self, event: &Event, Context { plan, ledger, now, .. }: Context) -> Finding {
        match *event {
            Event::RebalanceAsked(member, ref rebalance) => {
                let is_revoke = matches!(rebalance, Rebalance::Revoke(_));
                let time = if is_revoke { plan.settings.commit.drain } else { TIME_TO_LOOK_UP };
                self.unanswered.insert(member, (rebalance.clone(), now + time));
            }
            Event::RebalanceAnswered(member, ref answer) => {
                let asked = self.unanswered.remove(&member).map(|(asked, _)| asked);
                ensure!(asked.as_ref() == Some(answer) || !plan.joins_group(), "it was asked for {asked:?}");
                match answer {
                    Rebalance::Assign(partitions) => {
                        let are_new = partitions.iter().all(|&partition| self.assigned.insert((member, partition)));
                        ensure!(are_new, "one of them is assigned already");
                    }
                    Rebalance::Revoke(partitions) => {
                        let mut held = ledger.accounts.keys().filter(|lease| lease.member == member);
                        ensure!(held.all(|lease| !partitions.contains(&lease.partition)), "it still holds one");
                        let were_had = partitions.iter().all(|&partition| self.assigned.remove(&(member, partition)));
                        ensure!(were_had, "one of them is not assigned");
                    }
                }
            }
            Event::ConsumerClosed(member) => {
                self.unanswered.remove(&member);
                self.assigned.retain(|&(other, _)| other != member);
            }
            Event::Assigned { lease: Lease { member, partition, .. }, .. } if plan.joins_group() => {
                let asked = self.unanswered.get(&member);
                let is_offered = matches!(asked, Some((Rebalance::Assign(it), _)) if it.contains(&partition));
                ensure!(is_offered || self.assigned.contains(&(member, partition)), "the group has not offered it");
            }
            Event::Read { lease: Lease { member, partition, .. }, .. } => {
                ensure!(self.assigned.contains(&(member, partition)), "it is not assigned");
                ensure!(!self.unanswered.contains_key(&member), "a rebalance awaits its answer");
            }
            Event::Reconciled { member, sleep, .. } => {
                let Some((asked, deadline)) = self.unanswered.get(&member) else { return Ok(()) };
                ensure!(sleep.is_some_and(|sleep| now + sleep <= *deadline), "it sleeps past the answer to {asked:?}");
            }
            _ => {}
        }
        Ok(())
    }
}

/// A member that is stopped or has failed ends within its drain. Any other ends only when its bounded run is complete.
#[derive(Default)]
pub(super) struct Endings {
    deadlines: BTreeMap<MemberId, Instant>,
    runs: BTreeMap<MemberId, BoundedRun>,
}

struct BoundedRun {
    ends: BTreeMap<usize, i64>,
    /// The partitions whose commits have not been at their ends since it began.
    unfinished: BTreeSet<usize>,
    /// This record and all later ones were written after it began.
    next_record: RecordId,
    /// The partitions that other members have committed since. It cannot tell if they had yet to notice a new log.
    trusted: BTreeSet<usize>,
}

impl Check for Endings {
    #[inline]
    fn judge(&mut self, event: &Event, context @ Context { plan, logs, fates, now, .. }: Context) -> Finding {
        match *event {
            Event::Started { member, ends: Some(ref ends) } => {
                let unfinished = ends.keys().copied().filter(|it| logs[*it].committed() < Some(ends[it])).collect();
                let (ends, next_record) = (ends.clone(), fates.count());
                self.runs.insert(member, BoundedRun { ends, unfinished, next_record, trusted: BTreeSet::new() });
            }
            Event::Landed { ref commits, .. } => {
                for (lease, commit) in commits {
                    self.note_commit(lease.partition, commit.offset);
                    for (_, run) in self.runs.iter_mut().filter(|(member, _)| **member != lease.member) {
                        run.trusted.insert(lease.partition);
                    }
                }
            }
            Event::Reset { partition, offset } => self.note_commit(partition, offset),
            // A run does not wait for offsets that its log has lost.
            Event::Deleted { partition } | Event::Elected { partition, lost: 1.. } => {
                self.note_commit(partition, i64::MAX);
            }
            // Its end means nothing in a new topic, of which it reads none.
            Event::LossReported { member, loss: DataLoss::Recreated { ref topic, .. }, .. } => {
                if let Some(run) = self.runs.get_mut(&member) {
                    run.ends.retain(|&partition, _| plan.names[partition].topic != *topic);
                }
            }
            Event::Stopping(member) => _ = self.deadlines.entry(member).or_insert(now + plan.settings.commit.drain),
            Event::Reconciled { member, sleep, has_ended: false, .. } => {
                let Some(&deadline) = self.deadlines.get(&member) else { return Ok(()) };
                ensure!(sleep.is_some_and(|sleep| now + sleep <= deadline), "it sleeps past the end of its drain");
            }
            Event::Crashed(member) => _ = self.runs.remove(&member),
            Event::Exited(member) => match self.runs.remove(&member) {
                _ if self.deadlines.contains_key(&member) => {}
                Some(run) => run.ensure_complete(context)?,
                None => return Err("it has no end, and was not stopped".into()),
            },
            Event::Ended { .. } => ensure!(self.runs.is_empty(), "the runs of {:?} never end", self.runs.keys()),
            _ => {}
        }
        Ok(())
    }
}

impl Endings {
    fn note_commit(&mut self, partition: usize, offset: i64) {
        for run in self.runs.values_mut().filter(|run| run.ends.get(&partition) <= Some(&offset)) {
            run.unfinished.remove(&partition);
        }
    }
}

impl BoundedRun {
    fn ensure_complete(&self, Context { plan, logs, fates, .. }: Context) -> Finding {
        for (&partition, &end) in &self.ends {
            ensure!(!self.unfinished.contains(&partition), "partition {partition} is not committed to {end}");
            let log = &logs[partition];
            for &record in log.within(0..end).iter().filter(|record| record.id < self.next_record) {
                let is_done = fates.is_accounted_for(record, log)
                    || fates.is_hidden(partition, record, log)
                    || self.trusted.contains(&partition) && log.is_replacement(record);
                // Under at-most-once another member may have committed it, and be sending it still.
                ensure!(is_done || plan.is(Guarantee::AtMostOnce), "{partition}/{} is not done", record.offset);
            }
        }
        Ok(())
    }
}

/// Under `assign`, a commit does not expire for want of its owner's trying to make it again.
#[derive(Default)]
pub(super) struct Renewals {
    /// When each lease began, or its last commit was answered. `None` while a commit is in flight.
    idle_since: BTreeMap<Lease, Option<Instant>>,
    /// When each member's commit in flight was made.
    in_flight: BTreeMap<MemberId, Instant>,
}

impl Check for Renewals {
    #[inline]
    fn judge(&mut self, event: &Event, Context { plan, ledger, now, .. }: Context) -> Finding {
        let Some(renewal) = plan.commit_renewal().filter(|_| plan.mode == Mode::Assign) else { return Ok(()) };
        match *event {
            Event::Assigned { lease, .. } => _ = self.idle_since.insert(lease, Some(now)),
            Event::Commit { member, ref offsets } => {
                self.in_flight.insert(member, now);
                self.idle_since.extend(offsets.iter().map(|&(lease, _)| (lease, None)));
            }
            Event::CommitAnswered { member, .. } => {
                // A member's other partitions had to wait for this commit.
                let waited = self.in_flight.remove(&member).map_or(Duration::ZERO, |made_at| now - made_at);
                for (_, since) in self.idle_since.iter_mut().filter(|(lease, _)| lease.member == member) {
                    *since = Some(since.map_or(now, |since| since + waited));
                }
            }
            Event::Expired { partition } => {
                let longest = renewal + plan.settings.commit.interval + plan.settings.commit.retry_backoff;
                for lease in ledger.accounts.keys().filter(|lease| lease.partition == partition) {
                    let is_busy = self.in_flight.contains_key(&lease.member);
                    let is_overdue = self.idle_since[lease].is_some_and(|since| since + longest < now);
                    ensure!(is_busy || !is_overdue, "{lease:?} has not renewed it");
                }
            }
            _ => {}
        }
        Ok(())
    }
}
