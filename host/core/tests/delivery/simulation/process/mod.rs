//! One process: a real member, and the caller's loop around it, which decides nothing.

mod actions;
mod life;

use std::collections::BTreeMap;
use std::time::Instant;

use spouthost_core::cluster::Descriptions;
use spouthost_core::member::{GroupEvent, Member};
use spouthost_core::{PartitionId, Status, TopicList};

use super::event::{Event, Item, Lease, MemberId};
use super::kafka::consumer::Consumer;
use super::kafka::transactions::Producer;
use super::sinks::Pending;
use super::state::LocalCopy;
use super::world::{Task, World};
use crate::fakes::{Batch, Core, Output};

/// A member that asks for more reconciles than this, with no time between them, is taken to spin.
const MOST_ROUNDS: usize = 20;

pub(super) struct Process {
    pub(super) member: Member<Batch, Output>,
    pub(super) consumer: Consumer,
    pub(super) producer: Producer,
    pub(super) copy: LocalCopy,
    /// The leases that it holds, each with the core's name for it.
    pub(super) holdings: BTreeMap<Lease, PartitionId>,
    /// Every lease that it ever had.
    leases: BTreeMap<PartitionId, Lease>,
    life: life::Life,

    pub(super) wakes_at: Option<Instant>,
    /// Whether the member was told something since it last reconciled.
    pub(super) is_prompted: bool,
    is_refreshing: bool,
    awaits_records: bool,
    pub(super) may_fetch: bool,

    /// What awaits a verdict, by id.
    pub(super) pending: BTreeMap<u64, Pending>,
    /// The tuples so far of the batch that it is being handed.
    pub(super) gathered: Vec<Item>,
    /// For each sink, when the last request will have arrived.
    pub(super) busy_until: Vec<Instant>,
    /// For each sink, whether the core has concluded from failures that it is down.
    pub(super) presumed_down: Vec<bool>,
    /// For each sink, whether the core takes it to be down for any reason.
    pub(super) is_waited_for: Vec<bool>,
}

impl Process {
    pub(super) fn core(&mut self) -> &mut Core {
        self.member.core_mut()
    }

    pub(super) fn statuses(&self) -> Vec<(Lease, Status)> {
        self.holdings.iter().map(|(&lease, &id)| (lease, self.member.core().status(id).unwrap())).collect()
    }

    pub(super) fn lease_on(&self, partition: usize) -> Lease {
        let lease = self.holdings.keys().find(|lease| lease.partition == partition);
        *lease.unwrap_or_else(|| panic!("the member acts on partition {partition}, which it does not own"))
    }
}

impl World {
    pub(super) fn process(&mut self, id: MemberId) -> &mut Process {
        self.processes.get_mut(&id).unwrap()
    }

    /// A process whose member is about to be told something, unless it has ended.
    pub(super) fn tell(&mut self, id: MemberId) -> Option<&mut Process> {
        let process = self.processes.get_mut(&id)?;
        process.is_prompted = true;
        Some(process)
    }

    pub(super) fn tell_group_event(&mut self, id: MemberId, event: GroupEvent) {
        let now = self.now;
        let Some(process) = self.tell(id) else { return };
        process.member.handle_group(event, now);
        self.take_actions(id);
    }

    /// The caller's loop, which reconciles no more often than it must.
    pub(super) fn turn(&mut self, id: MemberId) {
        let (now, process) = (self.now, &self.processes[&id]);
        let is_due = process.is_prompted || process.wakes_at.is_some_and(|time| time <= now);
        // A reconcile that the member did not ask for must find nothing to do.
        if is_due || process.may_fetch || self.random.u8(..16) == 0 {
            self.reconcile(id);
            if self.strikes(self.plan.rates.remedy) && self.apply_remedy(id) {
                self.reconcile(id);
            }
            if std::mem::take(&mut self.process(id).may_fetch) {
                self.process(id).awaits_records = false;
                (0..self.random.usize(1..4)).for_each(|_| self.fetch(id));
                self.tell(id);
                self.reconcile(id);
            }
            if self.processes[&id].member.has_ended() {
                return self.exit(id);
            }
        }
        self.await_records(id);
    }

    /// The member's periodic look at the cluster.
    pub(super) fn refresh(&mut self, id: MemberId) {
        if !std::mem::replace(&mut self.process(id).is_refreshing, true) {
            let time = self.after_stall();
            self.schedule(time, Task::FinishRefresh(id, self.topics(), self.describe(|_| true)));
        }
    }

    pub(super) fn finish_refresh(&mut self, id: MemberId, topics: TopicList, described: &Descriptions) {
        if !self.processes.contains_key(&id) {
            return;
        }
        // A refresh must not be what wakes the member for other work.
        self.reconcile(id);
        let process = self.tell(id).unwrap();
        process.is_refreshing = false;
        process.member.handle_topics(topics);
        process.member.handle_descriptions(described);
        self.take_actions(id);
    }

    fn await_records(&mut self, id: MemberId) {
        let process = self.processes.get_mut(&id).unwrap();
        if !process.awaits_records
            && process.consumer.fetchable(&self.logs).next().is_some()
            && process.member.room().records > 0
        {
            process.awaits_records = true;
            self.soon(Task::Fetch(id));
        }
    }

    fn reconcile(&mut self, id: MemberId) {
        let (now, process) = (self.now, self.process(id));
        let prompted = std::mem::take(&mut process.is_prompted) || process.wakes_at.is_some_and(|time| time <= now);
        let mut actions = 0;
        for _ in 0..MOST_ROUNDS {
            let Process { member, wakes_at, .. } = self.process(id);
            member.reconcile(now);
            *wakes_at = member.poll_timeout();
            let is_due = wakes_at.is_some_and(|time| time <= now);
            let is_ending = member.is_ending();
            let taken = self.take_actions(id);
            actions += taken;
            // A member may ask for another round at once, but not after one in which it did nothing.
            if !is_due || taken == 0 && !is_ending {
                break;
            }
        }
        let process = &self.processes[&id];
        let sleep = process.wakes_at.map(|time| time - now);
        let in_flight = process.member.core().in_flight();
        let has_ended = process.member.has_ended();
        for (lease, status) in self.processes[&id].statuses() {
            // Time alone can make a drain overdue.
            if self.statuses[lease.number].replace(status.clone()).as_ref() != Some(&status) || status.leaving {
                self.emit(Event::Status { lease, status });
            }
        }
        self.emit(Event::Reconciled { member: id, prompted, actions, in_flight, sleep, has_ended });
    }
}
