//! The settled ranges that commits keep never leave a receiver on an older tuple of a key.

use std::collections::{BTreeMap, BTreeSet};

use spouthost_core::{Guarantee, Notice};

use super::{Check, Context, Finding};
use crate::simulation::event::{Event, Item, Kind, Lease, MemberId, Rebalance};
use crate::simulation::kafka::log::{Record, RecordId};
use crate::simulation::plan::Plan;

/// A lease's offer and its number. A zombie can begin its lease after the next owner has.
type Rank = (Option<usize>, usize);

#[derive(Default)]
pub(super) struct KeptRanges {
    /// For a record and a sink, the last lease that sent a tuple.
    senders: BTreeMap<(RecordId, usize), Rank>,
    /// Each member that was offered each partition, in the group's order.
    offers: Vec<(MemberId, usize)>,
    ranks: BTreeMap<Lease, Rank>,
    /// Each partition's last commit was made by this lease.
    committers: BTreeMap<usize, Lease>,
    /// The first lease that sent a tuple of each partition.
    first_senders: BTreeMap<usize, Lease>,
    /// The partitions that more than one lease has sent tuples of.
    shared: BTreeSet<usize>,
    given_up: BTreeSet<RecordId>,
    /// A seek repeats and skips records on purpose.
    sought: BTreeSet<usize>,
}

impl Check for KeptRanges {
    #[inline]
    fn judge(&mut self, event: &Event, Context { plan, logs, ledger, fates, .. }: Context) -> Finding {
        match *event {
            _ if !plan.is(Guarantee::AtLeastOnce) => {}
            Event::RebalanceAsked(member, Rebalance::Assign(ref partitions)) => {
                self.offers.extend(partitions.iter().map(|&partition| (member, partition)));
            }
            Event::Assigned { lease, .. } => {
                let offer = self.offers.iter().rposition(|&offer| offer == (lease.member, lease.partition));
                self.ranks.insert(lease, (offer, lease.number));
            }
            Event::Sought { lease, .. } => _ = self.sought.insert(lease.partition),
            Event::Reset { partition, offset } if offset > logs[partition].start => _ = self.sought.insert(partition),
            Event::Noticed { lease: Some(lease), notice: Notice::GaveUp { offset, .. }, .. } => {
                self.given_up.extend(fates.fetched_at(lease, offset));
            }
            Event::Sent { item: Item { lease, offset, sink, kind: Kind::Tuple(_), record }, .. } => {
                let sender = self.senders.entry((record, sink)).or_default();
                *sender = self.ranks[&lease].max(*sender);
                if *self.first_senders.entry(lease.partition).or_insert(lease) != lease {
                    self.shared.insert(lease.partition);
                }
                // A next owner would skip the record's successors too, and the receiver would end on this one.
                let mut ranges = logs[lease.partition].commit.iter().flat_map(|commit| &commit.settled);
                let is_stored = self.committers.get(&lease.partition) == Some(&lease)
                    && ranges.any(|range| range.contains(&offset));
                let is_inherited = ledger.accounts.get(&lease).is_none_or(|account| account.is_kept(offset));
                ensure!(!is_stored || is_inherited, "the commit says that it is settled");
            }
            Event::Landed { ref commits, .. } => {
                for &(lease @ Lease { partition, .. }, ref commit) in commits {
                    let is_new_committer = self.committers.insert(partition, lease) != Some(lease);
                    let is_news = is_new_committer || logs[partition].committed() != Some(commit.offset);
                    if is_news && self.shared.contains(&partition) && !self.sought.contains(&partition) {
                        let records = logs[partition].within(logs[partition].start..commit.offset);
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
    fn in_order(&self, partition: usize, sink: usize, records: &[Record], plan: &Plan) -> Finding {
        let mut latest = BTreeMap::new();
        for &Record { offset, id } in records.iter().filter(|record| !self.given_up.contains(&record.id)) {
            if let Some((key, &lease)) = plan.key(partition, offset).zip(self.senders.get(&(id, sink))) {
                ensure!(latest.insert(key, lease) <= Some(lease), "{partition}/{offset} was overtaken by its key");
            }
        }
        Ok(())
    }
}
