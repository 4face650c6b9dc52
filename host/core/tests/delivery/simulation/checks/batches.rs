//! Batches keep to their sink's limits.

use std::collections::BTreeMap;

use spouthost_core::SinkPolicy;

use super::{Check, Context, Finding};
use crate::fakes::size_at;
use crate::simulation::event::{Event, Item, MemberId};

#[derive(Default)]
pub(super) struct Batches {
    /// The batches that each sink of each member has in flight, by their first id.
    in_flight: BTreeMap<(MemberId, usize), BTreeMap<u64, Vec<Item>>>,
}

impl Check for Batches {
    #[inline]
    fn judge(&mut self, event: &Event, Context { plan, .. }: Context) -> Finding {
        match *event {
            Event::Sent { item: item @ Item { lease, sink, .. }, request, .. } => {
                let (Some(limits), Some(&SinkPolicy::Single { concurrency, .. })) =
                    (plan.batching(sink), plan.sinks.get(sink))
                else {
                    return Ok(());
                };
                let batches = self.in_flight.entry((lease.member, sink)).or_default();
                batches.entry(request).or_default().push(item);
                let batch = &batches[&request];
                let bytes: usize = batch.iter().map(|it| size_at(it.offset)).sum();
                let route = |it: &Item| plan.route(it.lease.partition, it.offset, sink);
                let mut others = batches.range(..request).flat_map(|(_, items)| items);
                ensure!(!limits.is_serial || others.all(|it| it.lease != lease), "its partition is in another batch");
                ensure!(batches.len() <= concurrency, "{} batches are in flight", batches.len());
                ensure!(batch.len() <= limits.records, "its batch has {} tuples", batch.len());
                ensure!(bytes <= limits.bytes || batch.len() == 1, "its batch has {bytes} bytes");
                ensure!(limits.mixes_destinations || route(&item) == route(&batch[0]), "its batch has two routes");
            }
            Event::Judged { member, id, item: Some(item), .. } => {
                self.in_flight.entry((member, item.sink)).or_default().remove(&id);
            }
            _ => {}
        }
        Ok(())
    }
}
