//! The three guarantees, judged by what has really arrived and what the group has really committed.

use std::collections::BTreeMap;
use std::ops::Range;

use spouthost_core::{Guarantee, Notice};

use super::{Check, Context, Finding};
use crate::simulation::event::{Event, Item, Kind, Lease};
use crate::simulation::kafka::log::RecordId;
use crate::simulation::ledger::{all_tuples, bit};

/// No commit passes a record that has not arrived whole or as a dead letter, unless it was skipped or named.
#[derive(Default)]
pub(super) struct AtLeastOnce {
    /// Whether a member has crashed or a partition was moved, which under at-most-once may lose records unnamed.
    was_disturbed: bool,
}

impl Check for AtLeastOnce {
    #[inline]
    fn judge(&mut self, event: &Event, context @ Context { plan, logs, .. }: Context) -> Finding {
        match *event {
            Event::Sought { .. } | Event::Crashed(_) => self.was_disturbed = true,
            Event::Noticed { notice: Notice::Abandoned { .. }, .. } => {
                ensure!(plan.is(Guarantee::AtMostOnce), "only at-most-once abandons records");
            }
            // A commit may be of a log that has changed since, so records that replace others are judged at the end.
            Event::Landed { ref commits, .. } if !plan.is(Guarantee::AtMostOnce) => {
                for (lease, commit) in commits {
                    for offsets in std::iter::once(0..commit.offset).chain(commit.settled.iter().cloned()) {
                        none_is_lost(lease.partition, offsets, false, context)?;
                    }
                }
            }
            Event::Ended { .. } if !self.was_disturbed || !plan.is(Guarantee::AtMostOnce) => {
                for (partition, log) in logs.iter().enumerate() {
                    let end = log.committed().unwrap_or(0);
                    none_is_lost(partition, 0..end, true, context)?;
                }
            }
            _ => {}
        }
        Ok(())
    }
}

fn none_is_lost(partition: usize, offsets: Range<i64>, is_final: bool, context: Context) -> Finding {
    let (log, fates) = (&context.logs[partition], context.fates);
    for &record in log.within(offsets).iter().filter(|&&record| !fates.is_accounted_for(record, log)) {
        let may_be_passed = if is_final { fates.is_hidden(partition, record, log) } else { log.is_replacement(record) };
        ensure!(may_be_passed, "{record:?} of partition {partition} is lost");
    }
    Ok(())
}

/// A tuple is sent only below a confirmed commit.
#[derive(Default)]
pub(super) struct AtMostOnce {
    committing: BTreeMap<Lease, i64>,
    confirmed: BTreeMap<Lease, i64>,
}

impl Check for AtMostOnce {
    #[inline]
    fn judge(&mut self, event: &Event, Context { plan, .. }: Context) -> Finding {
        match *event {
            _ if !plan.is(Guarantee::AtMostOnce) => {}
            Event::Commit { ref offsets, .. } => self.committing.extend(offsets.iter().copied()),
            Event::CommitAnswered { member, succeeded } => {
                let answered = Vec::from_iter(self.committing.extract_if(.., |lease, _| lease.member == member));
                self.confirmed.extend(answered.into_iter().filter(|_| succeeded));
            }
            Event::Moved { lease, .. } => {
                self.committing.remove(&lease);
                self.confirmed.remove(&lease);
            }
            Event::Truncated { lease, offset } => {
                for commits in [&mut self.committing, &mut self.confirmed] {
                    commits.entry(lease).and_modify(|commit| *commit = offset.min(*commit));
                }
            }
            Event::Sent { item, .. } => {
                ensure!(self.confirmed.get(&item.lease) > Some(&item.offset), "it is uncommitted")
            }
            _ => {}
        }
        Ok(())
    }
}

/// Unless the guarantee is at-least-once, a tuple arrives again only after the group was sent back to its record.
#[derive(Default)]
pub(super) struct NoRepeats {
    arrivals: BTreeMap<(RecordId, usize, Kind), usize>,
}

impl Check for NoRepeats {
    #[inline]
    fn judge(&mut self, event: &Event, Context { plan, fates, .. }: Context) -> Finding {
        if let Event::Arrived(Item { record, sink, kind, .. }) = *event
            && (plan.is(Guarantee::ExactlyOnce) || plan.is(Guarantee::AtMostOnce) && matches!(kind, Kind::Tuple(_)))
        {
            let arrivals = self.arrivals.entry((record, sink, kind)).or_default();
            *arrivals += 1;
            ensure!(*arrivals <= 1 + fates.replays(record), "it has arrived before");
        }
        Ok(())
    }
}

/// A transaction holds, once and in order, all the tuples or else the dead letter of records that it commits.
#[derive(Default)]
pub(super) struct ExactlyOnce {
    /// Where each lease's next transaction may begin.
    starts: BTreeMap<Lease, i64>,
    /// Likewise, for the commit in flight.
    committing: BTreeMap<Lease, i64>,
    /// The lowest move of each lease since that commit was made.
    moves: BTreeMap<Lease, i64>,
}

impl Check for ExactlyOnce {
    #[inline]
    fn judge(&mut self, event: &Event, context @ Context { plan, .. }: Context) -> Finding {
        match event {
            _ if !plan.is(Guarantee::ExactlyOnce) => {}
            Event::Assigned { lease, start, .. } => _ = self.starts.insert(*lease, *start),
            Event::Moved { lease, offset } => {
                self.starts.insert(*lease, *offset);
                self.moves.insert(*lease, *offset);
            }
            Event::Truncated { lease, offset } => {
                self.starts.entry(*lease).and_modify(|start| *start = *offset.min(start));
                self.moves.entry(*lease).and_modify(|start| *start = *offset.min(start)).or_insert(*offset);
            }
            // The last transaction's commits are gone, so its member may take it for aborted.
            Event::Deleted { partition } if plan.deletes_commits => {
                for (lease, start) in self.committing.iter().filter(|(lease, _)| lease.partition == *partition) {
                    self.starts.entry(*lease).and_modify(|next| *next = *start.min(next));
                }
            }
            Event::Commit { offsets, .. } => {
                for (lease, _) in offsets {
                    self.committing.insert(*lease, self.starts[lease]);
                    self.moves.remove(lease);
                }
            }
            Event::Landed { commits, items } => {
                let stray = items.iter().find(|item| commits.iter().all(|&(lease, _)| lease != item.lease));
                ensure!(stray.is_none(), "{stray:?} is of no partition that is committed");
                commits.iter().try_for_each(|(lease, commit)| self.land(*lease, commit.offset, items, context))?;
            }
            _ => {}
        }
        Ok(())
    }
}

impl ExactlyOnce {
    fn land(&mut self, lease: Lease, end: i64, items: &[Item], Context { plan, .. }: Context) -> Finding {
        let start = self.committing[&lease];
        self.starts.insert(lease, self.moves.get(&lease).map_or(end, |&moved| moved.min(end)));
        let mut items = Vec::from_iter(items.iter().filter(|item| item.lease == lease));
        let destination = |item: &Item| (item.sink, plan.route(lease.partition, item.offset, item.sink));
        items.sort_by_key(|item| destination(item));
        let tuples = items.iter().filter(|item| item.sink < plan.sinks.len());
        ensure!(tuples.is_sorted_by_key(|item| (destination(item), item.offset, item.kind)), "tuples are out of order");
        items.sort();
        for record in items.chunk_by(|one, other| one.offset == other.offset) {
            let offset = record[0].offset;
            ensure!((start..end).contains(&offset), "{offset} is outside {start}..{end}");
            let bits = record.iter().map(|it| if let Kind::Tuple(nth) = it.kind { bit(it.sink, nth) } else { 0 });
            let all = all_tuples(plan, lease.partition, offset);
            let is_whole = record.len() == all.count_ones() as usize && bits.fold(0, |set, bit| set | bit) == all;
            ensure!(is_whole || matches!(record, [Item { kind: Kind::Letter { .. }, .. }]), "it holds {record:?}");
        }
        Ok(())
    }
}
