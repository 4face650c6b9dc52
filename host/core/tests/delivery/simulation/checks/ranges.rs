//! The settled ranges that commits keep never leave a receiver on an older tuple of a key.

use std::collections::{BTreeMap, BTreeSet};

use spouthost_core::{Guarantee, Notice};

use super::{Check, Context, Finding};
use crate::simulation::event::{Event, Item, Kind, Lease};
use crate::simulation::plan::Plan;

#[derive(Default)]
pub(super) struct KeptRanges {
    /// For a partition, a sink and an offset, the last lease that sent a tuple.
    senders: BTreeMap<(usize, usize, i64), usize>,
    /// Each partition's last commit was made by this lease.
    committers: BTreeMap<usize, Lease>,
    given_up: BTreeSet<(usize, i64)>,
    /// A seek repeats and skips records on purpose.
    sought: BTreeSet<usize>,
}

impl Check for KeptRanges {
    fn judge(&mut self, event: &Event, Context { plan, logs, ledger, .. }: Context) -> Finding {
        match *event {
            _ if !plan.is(Guarantee::AtLeastOnce) => {}
            Event::Sought { lease, .. } => _ = self.sought.insert(lease.partition),
            Event::Noticed { lease: Some(lease), notice: Notice::GaveUp { offset, .. }, .. } => {
                self.given_up.insert((lease.partition, offset));
            }
            Event::Sent { item: Item { lease, offset, sink, kind: Kind::Tuple(_) }, .. } => {
                let sender = self.senders.entry((lease.partition, sink, offset)).or_default();
                *sender = lease.number.max(*sender);
                // A next owner would skip the record's successors too, and the receiver would end on this one.
                let is_stored = self.committers.get(&lease.partition) == Some(&lease)
                    && logs[lease.partition].ranges.iter().any(|range| range.contains(&offset));
                let is_inherited = ledger.accounts.get(&lease).is_none_or(|account| account.is_kept(offset));
                ensure!(!is_stored || is_inherited, "the commit says that it is settled");
            }
            Event::Landed { ref offsets, .. } => {
                for &(lease @ Lease { partition, .. }, end) in offsets {
                    self.committers.insert(partition, lease);
                    if !self.sought.contains(&partition) {
                        let records = logs[partition].within(0..end);
                        (0..plan.sinks.len()).try_for_each(|sink| self.in_order(partition, sink, records, plan))?;
                    }
                }
            }
            _ => {}
        }
        Ok(())
    }
}

impl KeptRanges {
    /// Of the committed records of a key, none was last sent by an earlier lease than one before it was.
    fn in_order(&self, partition: usize, sink: usize, records: &[i64], plan: &Plan) -> Finding {
        let mut latest = BTreeMap::new();
        for &offset in records.iter().filter(|&&offset| !self.given_up.contains(&(partition, offset))) {
            if let Some((key, &lease)) = plan.key(partition, offset).zip(self.senders.get(&(partition, sink, offset))) {
                ensure!(latest.insert(key, lease) <= Some(lease), "{partition}/{offset} was overtaken by its key");
            }
        }
        Ok(())
    }
}
