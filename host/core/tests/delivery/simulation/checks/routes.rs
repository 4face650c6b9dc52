//! A destination that is not open holds up only its own tuples.

use std::collections::BTreeSet;

use spouthost_core::Guarantee;

use super::conduct::lane_at;
use super::{Check, Context, Finding};
use crate::simulation::event::{Event, Lease, MemberId};
use crate::simulation::ledger::bit;
use crate::simulation::plan::{MOST_TUPLES, Plan};
use crate::simulation::routes::MISSING;

/// Under at-least-once, an idle sink with one closed route has been sent all that it could take.
#[derive(Default)]
pub(super) struct OtherRoutesFlow {
    /// The sinks to judge at their member's next reconcile.
    due: BTreeSet<(MemberId, usize)>,
}

impl Check for OtherRoutesFlow {
    #[inline]
    fn judge(&mut self, event: &Event, context @ Context { plan, ledger, .. }: Context) -> Finding {
        match *event {
            Event::OnlyOneRouteIsClosed { member, sink }
                if plan.is(Guarantee::AtLeastOnce) && never_waits(plan, sink) =>
            {
                self.due.insert((member, sink));
            }
            Event::Reconciled { member, actions, .. } => {
                let is_idle = actions == 0 && ledger.in_flight.keys().all(|&(other, _)| other != member);
                let sinks = Vec::from_iter(self.due.extract_if(.., |&(other, _)| other == member));
                for (_, sink) in sinks.into_iter().filter(|_| is_idle) {
                    let mut leases = ledger.accounts.keys().filter(|lease| lease.member == member);
                    leases.try_for_each(|&lease| all_are_sent(lease, sink, context))?;
                }
            }
            _ => {}
        }
        Ok(())
    }
}

/// Whether the sink is sent a tuple as soon as it is idle.
fn never_waits(plan: &Plan, sink: usize) -> bool {
    plan.batching(sink).is_none_or(|batching| batching.wait.is_zero() && plan.sink_rate.is_none())
}

fn all_are_sent(lease: Lease, sink: usize, Context { plan, ledger, .. }: Context) -> Finding {
    let account = &ledger.accounts[&lease];
    let tuples = bit(sink, MOST_TUPLES) - bit(sink, 0);
    // A tuple that has failed holds up its key, whatever the route. With batches, so does one that waits for its route.
    let mut failed_keys = BTreeSet::new();
    for (&offset, record) in &account.records {
        let key = lane_at(plan, lease, offset, sink);
        let is_missing = plan.route(lease.partition, offset, sink) == MISSING;
        if record.unacked & !record.unsent & tuples != 0 || is_missing && !plan.is_bulk(sink) {
            failed_keys.extend(key);
        }
        let is_owed = record.is_transformed && !account.given_up.contains(&offset) && !account.is_kept(offset);
        let may_wait = is_missing || key.is_some_and(|it| failed_keys.contains(&it));
        ensure!(!is_owed || may_wait || record.unsent & tuples == 0, "offset {offset} of {lease:?} is held up");
    }
    Ok(())
}
