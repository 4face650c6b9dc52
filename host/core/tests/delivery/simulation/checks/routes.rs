//! A destination that is not open holds up only its own tuples.

use std::collections::BTreeSet;

use spouthost_core::Guarantee;

use super::{Check, Context, Finding};
use crate::simulation::event::{Event, Lease, MemberId};
use crate::simulation::ledger::bit;
use crate::simulation::plan::MOST_TUPLES;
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
            Event::OnlyOneRouteIsClosed { member, sink } if plan.is(Guarantee::AtLeastOnce) => {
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

fn all_are_sent(lease: Lease, sink: usize, Context { plan, ledger, .. }: Context) -> Finding {
    let account = &ledger.accounts[&lease];
    let tuples = bit(sink, MOST_TUPLES) - bit(sink, 0);
    // A tuple that has failed holds up its key, whatever the route.
    let mut failed_keys = BTreeSet::new();
    for (&offset, record) in &account.records {
        let key = plan.key(lease.partition, offset);
        if record.unacked & !record.unsent & tuples != 0 {
            failed_keys.extend(key);
        }
        let is_owed = record.is_transformed && !account.given_up.contains(&offset) && !account.is_kept(offset);
        let may_wait =
            plan.route(lease.partition, offset, sink) == MISSING || key.is_some_and(|it| failed_keys.contains(&it));
        ensure!(!is_owed || may_wait || record.unsent & tuples == 0, "offset {offset} of {lease:?} is held up");
    }
    Ok(())
}
