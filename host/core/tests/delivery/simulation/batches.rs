//! A sink that takes batches. It gives each one verdict, which is that of its worst tuple.

use spouthost_core::{Sending, Verdict};

use super::event::{Item, MemberId};
use super::sinks::may_have_arrived;
use super::situations::Situation;
use super::world::{Task, World};
use crate::fakes::Output;

impl World {
    /// Sends the batch once this sending has completed it, or returns it if one of its routes is not open.
    pub(super) fn gather(&mut self, member: MemberId, sending: &Sending<Output>) {
        let (sink, items) = (sending.sink, self.items_of(sending));
        let process = self.process(member);
        process.gathered.extend(items);
        let ids = process.core().batch_with(sink, sending.first_id).unwrap();
        if sending.first_id + (sending.range.len() as u64) < ids.end {
            return;
        }
        let items = std::mem::take(&mut process.gathered);
        assert_eq!(items.len() as u64, ids.end - ids.start, "a batch's sendings are consecutive");
        if self.are_open(member, &items) {
            return self.send(member, sink, ids.start, items, false);
        }
        self.reach(Situation::ReturnedBatch);
        self.process(member).core().handle_returned(sink, ids);
        self.schedule(self.now, Task::ReportRoom(member, sink));
    }

    pub(super) fn fate_of_batch(&mut self, member: MemberId, first_id: u64, items: &[Item]) -> Verdict {
        if items.len() > 1
            && self.strikes(self.plan.rates.withdrawal)
            && let Some(process) = self.tell(member)
        {
            process.core().handle_too_large(items[0].sink, first_id);
            self.reach(Situation::OversizedBatch);
            return Verdict::Reject("too large".into());
        }
        let refusal = items.iter().find_map(|&item| self.refusal(item));
        if refusal.is_some() && items.len() > 1 {
            self.reach(Situation::SpoiltBatch);
        }
        refusal.unwrap_or_else(|| self.fate(items[0]))
    }
}

/// What the verdict on a batch of several tuples says of one of them.
pub(super) fn for_each_tuple(verdict: &Verdict) -> Verdict {
    match verdict {
        Verdict::Ack | Verdict::Withdrawn => verdict.clone(),
        _ => Verdict::Suspect { may_have_arrived: may_have_arrived(verdict) },
    }
}
