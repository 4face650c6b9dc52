//! One process: a real core, and the caller's loop around it.

use std::collections::BTreeMap;
use std::time::Instant;

use spouthost_core::{Action, Bound, Notice, PartitionId, SinkSpec, Status};

use super::event::{Event, Item, Lease, MemberId};
use super::group::Commit;
use super::plan::Plan;
use super::sinks::Pending;
use super::world::{Task, World};
use crate::fakes::{Batch, Core, Output, RECORD_BYTES};

pub(super) struct Member {
    pub(super) core: Core,
    pub(super) holdings: BTreeMap<Lease, Holding>,
    /// Every lease that it ever had, by the core's name for it.
    leases: BTreeMap<PartitionId, Lease>,
    pub(super) wakes_at: Option<Instant>,
    awaits_records: bool,
    pub(super) may_fetch: bool,
    /// What awaits a verdict, by id.
    pub(super) pending: BTreeMap<u64, Pending>,
    /// For each sink, when the last request will have arrived.
    pub(super) busy_until: Vec<Instant>,
    /// For each sink, whether the core has concluded from failures that it is down.
    pub(super) presumed_down: Vec<bool>,
    /// For each sink, whether the core takes it to be down for any reason.
    pub(super) is_waited_for: Vec<bool>,
    /// The open transaction's number, and what it holds.
    pub(super) transaction: (u64, Vec<Item>),
}

pub(super) struct Holding {
    pub(super) id: PartitionId,
    /// Where the consumer fetches, unless it is paused.
    pub(super) cursor: Option<i64>,
}

impl Member {
    pub(super) fn new(plan: &Plan, now: Instant) -> Self {
        let sinks = plan.sinks.iter().enumerate();
        let sinks = sinks.map(|(number, &policy)| SinkSpec { name: number.to_string().into(), policy }).collect();
        let mut core = Core::new(plan.settings.clone(), sinks, plan.jobs, now);
        (0..plan.sinks.len()).for_each(|sink| core.set_sink_room(sink, plan.sink_room.unwrap_or(usize::MAX)));
        Self {
            core,
            holdings: BTreeMap::new(),
            leases: BTreeMap::new(),
            wakes_at: None,
            awaits_records: false,
            may_fetch: false,
            pending: BTreeMap::new(),
            busy_until: vec![now; plan.sinks.len() + 1],
            presumed_down: vec![false; plan.sinks.len() + 1],
            is_waited_for: vec![false; plan.sinks.len() + 1],
            transaction: (0, Vec::new()),
        }
    }

    pub(super) fn statuses(&self) -> Vec<(Lease, Status)> {
        self.holdings.iter().map(|(&lease, holding)| (lease, self.core.status(holding.id).unwrap())).collect()
    }

    pub(super) fn lease(&self, number: usize) -> Lease {
        *self.leases.values().find(|lease| lease.number == number).unwrap()
    }

    fn end_transaction(&mut self) -> Vec<Item> {
        self.transaction.0 += 1;
        std::mem::take(&mut self.transaction.1)
    }
}

impl World {
    /// The core that holds a lease, which is about to be told something, and its name for the lease.
    pub(super) fn tell_about(&mut self, lease: Lease) -> Option<(&mut Core, PartitionId)> {
        let member = self.tell(lease.member)?;
        Some((&mut member.core, member.holdings.get(&lease)?.id))
    }

    /// The caller's loop, which reconciles no more often than it must.
    pub(super) fn turn(&mut self, id: MemberId, prompted: bool) {
        self.reconcile(id, prompted);
        if self.strikes(self.plan.rates.remedy) && self.apply_remedy(id) {
            self.reconcile(id, true);
        }
        if std::mem::take(&mut self.member(id).may_fetch) {
            self.member(id).awaits_records = false;
            (0..self.random.usize(1..4)).for_each(|_| self.fetch(id));
            self.reconcile(id, true);
        }
    }

    pub(super) fn await_records(&mut self, id: MemberId) {
        if !self.members[&id].awaits_records && !self.fetchable(id).is_empty() {
            self.member(id).awaits_records = true;
            self.soon(Task::Fetch(id));
        }
    }

    pub(super) fn member(&mut self, id: MemberId) -> &mut Member {
        self.members.get_mut(&id).unwrap()
    }

    fn reconcile(&mut self, id: MemberId, prompted: bool) {
        let (now, member) = (self.now, self.member(id));
        member.leases.extend(member.holdings.iter().map(|(&lease, holding)| (holding.id, lease)));
        member.core.reconcile(now);
        member.wakes_at = member.core.poll_timeout();
        let (in_flight, sleep) = (member.core.in_flight(), member.wakes_at.map(|time| time - now));
        let mut actions = 0;
        while let Some(action) = self.member(id).core.poll_action() {
            self.act(id, action);
            actions += 1;
        }
        self.members[&id].statuses().into_iter().for_each(|(lease, status)| self.emit(Event::Status { lease, status }));
        self.emit(Event::Reconciled { member: id, prompted, actions, in_flight, sleep });
    }

    fn fetchable(&self, id: MemberId) -> Vec<(Lease, i64)> {
        let member = &self.members[&id];
        let cursors = member.holdings.iter().filter_map(|(&lease, holding)| Some((lease, holding.cursor?)));
        cursors
            .filter(|&(lease, cursor)| cursor < self.logs[lease.partition].end && member.core.room().records > 0)
            .collect()
    }

    fn fetch(&mut self, id: MemberId) {
        let fetchable = self.fetchable(id);
        let Some((lease, cursor)) = self.random.choice(fetchable) else { return };
        let (log, Member { core, holdings, .. }) = (&self.logs[lease.partition], self.members.get_mut(&id).unwrap());
        let (holding, Bound { records, bytes }) = (holdings.get_mut(&lease).unwrap(), core.room());
        let most = self.random.usize(1..=self.plan.batch).min(records).min(bytes.div_ceil(RECORD_BYTES));
        let mut offsets = Vec::from_iter(log.within(cursor..log.end).iter().copied().take(most));
        core.handle_log_end(holding.id, log.end);
        if cursor < log.start {
            holding.cursor = None;
            return core.handle_log_start(holding.id, log.start);
        }
        let Some(&last) = offsets.last() else {
            holding.cursor = Some(log.end);
            return core.handle_position(holding.id, log.end);
        };
        holding.cursor = Some(last + 1);
        let position = |core: &Core| core.status(holding.id).unwrap().position;
        let before = position(core);
        core.handle_records(holding.id, Batch { partition: lease.number, offsets: offsets[..].into() });
        offsets.retain(|offset| (before..position(core)).contains(offset));
        self.emit(Event::Fetched { lease, offsets });
    }

    fn act(&mut self, id: MemberId, action: Action<Batch, Output>) {
        let member = self.members.get_mut(&id).unwrap();
        match action {
            Action::Read { partition, from } => {
                let lease = member.leases[&partition];
                member.holdings.get_mut(&lease).unwrap().cursor = Some(from);
                self.emit(Event::Read { lease, from });
            }
            Action::Pause(partition) => member.holdings.get_mut(&member.leases[&partition]).unwrap().cursor = None,
            Action::Transform(job) => {
                let lease = member.leases[&job.partition];
                self.emit(Event::Job {
                    lease,
                    epoch: job.epoch,
                    offsets: job.records.offsets[job.range.clone()].into(),
                });
                self.soon(Task::Transform(lease, job));
            }
            Action::Send(sending) => self.route_tuples(id, &sending),
            Action::DeadLetter(letter) => self.send_letter(id, &letter),
            Action::Cancel { ids, .. } => ids.for_each(|sending| self.cancel(id, sending)),
            Action::Commit(offsets) => {
                let ranges = offsets.iter().map(|&(it, _)| member.core.commit_ranges(it).to_vec()).collect();
                let offsets = Vec::from_iter(offsets.iter().map(|&(it, offset)| (member.leases[&it], offset)));
                let commit = Commit { member: id, offsets: offsets.clone(), ranges, items: member.end_transaction() };
                self.emit(Event::Commit { member: id, offsets });
                self.soon(Task::Land(commit));
            }
            Action::Abort => {
                member.end_transaction();
                self.emit(Event::Abort(id));
                self.soon(Task::AnswerCommit(id, false));
            }
            Action::Released { partition, uncommitted } => {
                let lease = member.leases[&partition];
                self.emit(Event::Released { lease, uncommitted });
                self.let_go(lease);
            }
            Action::Notice(notice) => self.notice(id, notice),
        }
    }

    fn notice(&mut self, id: MemberId, notice: Notice) {
        let member = self.member(id);
        let lease = match &notice {
            Notice::Retrying { partition, .. }
            | Notice::GaveUp { partition, .. }
            | Notice::Abandoned { partition, .. }
            | Notice::Stopped { partition, .. } => Some(member.leases[partition]),
            Notice::Unavailable { sink, .. } | Notice::Available { sink } => {
                let sink = sink.parse().unwrap_or(member.core.dead_letter_sink());
                member.presumed_down[sink] = matches!(&notice, Notice::Unavailable { reason, .. }
                    if member.presumed_down[sink] || reason.contains("different records"));
                member.is_waited_for[sink] = matches!(notice, Notice::Unavailable { .. });
                None
            }
        };
        if let (Notice::Stopped { offset, .. }, Some(lease)) = (&notice, lease) {
            self.soon(Task::Unstick(lease, offset + 1));
        }
        self.emit(Event::Noticed { member: id, lease, notice });
    }
}
