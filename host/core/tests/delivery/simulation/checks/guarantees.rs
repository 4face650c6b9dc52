//! The three guarantees, judged by what has really arrived and what the group has really committed.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use spouthost_core::{GiveUp, Guarantee, Notice, Remedy};

use super::{Check, Context, Finding};
use crate::simulation::event::{Event, Item, Kind, Lease};
use crate::simulation::ledger::{all_tuples, bit};

/// A partition and an offset.
type Place = (usize, i64);

/// No commit passes a record that has not arrived whole or as a dead letter, unless it was skipped or named.
#[derive(Default)]
pub(super) struct AtLeastOnce {
    arrived: BTreeMap<Place, u16>,
    excused: BTreeSet<Place>,
    /// Whether a member has crashed or a partition was moved, which under at-most-once may lose records unnamed.
    was_disturbed: bool,
}

impl Check for AtLeastOnce {
    fn judge(&mut self, event: &Event, context @ Context { plan, logs, .. }: Context) -> Finding {
        match *event {
            Event::Arrived(Item { lease, offset, sink, kind }) => match kind {
                Kind::Tuple(nth) => *self.arrived.entry((lease.partition, offset)).or_default() |= bit(sink, nth),
                Kind::Letter { .. } => _ = self.excused.insert((lease.partition, offset)),
            },
            Event::Noticed { lease: Some(lease), notice: Notice::GaveUp { offset, .. }, .. }
                if plan.settings.retry.give_up != GiveUp::DeadLetter =>
            {
                self.excused.insert((lease.partition, offset));
            }
            Event::Sought { lease: Lease { partition, .. }, offset } => {
                self.excused.extend((0..offset).map(|offset| (partition, offset)));
                self.was_disturbed = true;
            }
            Event::Remedied { lease, offset, remedy: Remedy::Skip } => {
                self.excused.insert((lease.partition, offset));
            }
            Event::Crashed => self.was_disturbed = true,
            Event::Noticed { lease: Some(lease), notice: Notice::Abandoned { ref offsets, .. }, .. } => {
                ensure!(plan.is(Guarantee::AtMostOnce), "only at-most-once abandons records");
                self.excused.extend(offsets.iter().cloned().flatten().map(|offset| (lease.partition, offset)));
            }
            Event::Landed { ref offsets, ref ranges, .. } if !plan.is(Guarantee::AtMostOnce) => {
                for (&(lease, offset), ranges) in offsets.iter().zip(ranges) {
                    self.all_below((lease.partition, offset), context)?;
                    ranges.iter().try_for_each(|range| self.all_within(lease.partition, range.clone(), context))?;
                }
            }
            Event::Ended { .. } if !self.was_disturbed => {
                let mut commits = logs.iter().map(|log| log.committed.unwrap_or(0)).enumerate();
                commits.try_for_each(|place| self.all_below(place, context))?;
            }
            _ => {}
        }
        Ok(())
    }
}

impl AtLeastOnce {
    fn all_below(&self, (partition, end): Place, context @ Context { plan, logs, .. }: Context) -> Finding {
        let start = if plan.is(Guarantee::AtMostOnce) { 0 } else { logs[partition].committed.unwrap_or(0) };
        self.all_within(partition, start..end, context)
    }

    fn all_within(&self, partition: usize, offsets: Range<i64>, Context { plan, logs, .. }: Context) -> Finding {
        for &offset in logs[partition].within(offsets) {
            let arrived = self.arrived.get(&(partition, offset)).copied().unwrap_or(0);
            let is_whole = arrived == all_tuples(plan, partition, offset);
            ensure!(is_whole || self.excused.contains(&(partition, offset)), "{partition}/{offset} is lost");
        }
        Ok(())
    }
}

/// A tuple is sent only below a confirmed commit, and arrives again only after a seek back to it.
#[derive(Default)]
pub(super) struct AtMostOnce {
    committing: BTreeMap<Lease, i64>,
    confirmed: BTreeMap<Lease, i64>,
    arrivals: BTreeMap<(Place, usize, Kind), usize>,
    seeks: Vec<Place>,
}

impl Check for AtMostOnce {
    fn judge(&mut self, event: &Event, Context { plan, .. }: Context) -> Finding {
        match *event {
            _ if !plan.is(Guarantee::AtMostOnce) => {}
            Event::Commit { ref offsets, .. } => self.committing.extend(offsets.iter().copied()),
            Event::CommitAnswered { member, succeeded } => {
                let answered = Vec::from_iter(self.committing.extract_if(.., |lease, _| lease.member == member));
                self.confirmed.extend(answered.into_iter().filter(|_| succeeded));
            }
            Event::Sought { lease, offset } => {
                self.committing.remove(&lease);
                self.confirmed.remove(&lease);
                self.seeks.push((lease.partition, offset));
            }
            Event::Sent { item, .. } => {
                ensure!(self.confirmed.get(&item.lease) > Some(&item.offset), "it is uncommitted")
            }
            Event::Arrived(Item { lease, offset, sink, kind: kind @ Kind::Tuple(_) }) => {
                let seeks = self.seeks.iter().filter(|&&(partition, to)| partition == lease.partition && to <= offset);
                let arrivals = self.arrivals.entry(((lease.partition, offset), sink, kind)).or_default();
                *arrivals += 1;
                ensure!(*arrivals <= 1 + seeks.count(), "it has arrived before");
            }
            _ => {}
        }
        Ok(())
    }
}

/// A transaction holds, once and in order, all the tuples or else the dead letter of records that it commits.
#[derive(Default)]
pub(super) struct ExactlyOnce {
    /// The lowest seek that a lease's commits have not yet gone on from.
    seeks: BTreeMap<Lease, i64>,
    /// Likewise, for the commit in flight.
    committing: BTreeMap<Lease, i64>,
}

impl Check for ExactlyOnce {
    fn judge(&mut self, event: &Event, context @ Context { plan, .. }: Context) -> Finding {
        match event {
            _ if !plan.is(Guarantee::ExactlyOnce) => {}
            Event::Sought { lease, offset } => {
                self.seeks.insert(*lease, *offset);
            }
            Event::Commit { offsets, .. } => {
                self.committing.extend(offsets.iter().filter_map(|(lease, _)| self.seeks.remove_entry(lease)));
            }
            Event::Landed { offsets, items, .. } => {
                let stray = items.iter().find(|item| offsets.iter().all(|&(lease, _)| lease != item.lease));
                ensure!(stray.is_none(), "{stray:?} is of no partition that is committed");
                offsets.iter().try_for_each(|&(lease, end)| self.land(lease, end, items, context))?;
            }
            _ => {}
        }
        Ok(())
    }
}

impl ExactlyOnce {
    fn land(&mut self, lease: Lease, end: i64, items: &[Item], Context { plan, logs, .. }: Context) -> Finding {
        let start = self.committing.remove(&lease).or(logs[lease.partition].committed).unwrap_or(0);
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
