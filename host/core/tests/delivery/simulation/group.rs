//! The coordinator: who owns which partition, and whose commits and transactions count.

use std::ops::Range;

use spouthost_core::{Assignment, Guarantee};

use super::event::{Event, Item, Lease, MemberId};
use super::member::{Holding, Member};
use super::world::{Task, World};

pub(super) struct Group {
    /// Each partition's owner. A member that was expelled may not know yet.
    owners: Vec<Option<Lease>>,
    /// Each partition's next owner.
    targets: Vec<Option<MemberId>>,
    /// Whether an eager rebalance waits for every partition to be given up.
    is_gathering: bool,
    leases: usize,
    joins: usize,
}

pub(super) struct Commit {
    pub(super) member: MemberId,
    pub(super) offsets: Vec<(Lease, i64)>,
    pub(super) ranges: Vec<Vec<Range<i64>>>,
    /// What the transaction holds.
    pub(super) items: Vec<Item>,
}

impl Group {
    pub(super) fn new(partitions: usize) -> Self {
        Self {
            owners: vec![None; partitions],
            targets: vec![None; partitions],
            is_gathering: false,
            leases: 0,
            joins: 0,
        }
    }
}

impl World {
    pub(super) fn join(&mut self) {
        self.members.insert(self.group.joins, Member::new(&self.plan, self.now));
        self.group.joins += 1;
        self.rebalance();
    }

    pub(super) fn crash(&mut self, id: MemberId) {
        let member = self.members.remove(&id).unwrap();
        self.emit(Event::Crashed);
        member.holdings.into_keys().for_each(|lease| self.emit(Event::Lost(lease)));
        self.soon(Task::Expel(id));
        self.soon(Task::Join);
    }

    /// The member's partitions move on at once, while it goes on working as a zombie.
    pub(super) fn expel(&mut self, id: MemberId) {
        for partition in 0..self.plan.partitions {
            if let Some(lease) = self.group.owners[partition].take_if(|lease| lease.member == id) {
                self.soon(Task::Lose(lease));
            }
        }
        self.rebalance();
    }

    pub(super) fn lose(&mut self, lease: Lease) {
        if let Some((core, id)) = self.tell_about(lease) {
            core.lose(id);
            self.emit(Event::Lost(lease));
            self.let_go(lease);
        }
    }

    pub(super) fn let_go(&mut self, lease: Lease) {
        self.members.get_mut(&lease.member).unwrap().holdings.remove(&lease);
        self.group.owners[lease.partition].take_if(|owner| *owner == lease);
        self.soon(Task::Assign);
    }

    pub(super) fn rebalance(&mut self) {
        self.group.is_gathering = self.plan.eager;
        for partition in 0..self.plan.partitions {
            let (target, now) = (self.random.choice(self.members.keys()).copied(), self.now);
            let abandons = self.random.u8(..10) == 0;
            self.group.targets[partition] = target;
            if let Some(lease) = self.group.owners[partition].filter(|it| self.plan.eager || Some(it.member) != target)
                && let Some((core, id)) = self.tell_about(lease)
            {
                if abandons {
                    core.abandon(id, now)
                } else {
                    core.revoke(id, now)
                }
                self.emit(Event::Revoked(lease));
            }
        }
        self.soon(Task::Assign);
    }

    pub(super) fn assign(&mut self) {
        self.group.is_gathering &= self.group.owners.iter().any(Option::is_some);
        for partition in 0..self.plan.partitions {
            if let Some(member) = self.group.targets[partition]
                && self.group.owners[partition].is_none()
                && !self.group.is_gathering
            {
                self.grant(Lease { number: self.group.leases, member, partition });
            }
        }
    }

    fn grant(&mut self, lease: Lease) {
        let (committed, end) = (self.logs[lease.partition].committed, self.plan.end);
        let (start, kept) = (committed.unwrap_or(0), self.logs[lease.partition].ranges.clone());
        // A member gives up what it lost before it takes on more.
        let holdings = self.members.get(&lease.member).into_iter().flat_map(|member| member.holdings.keys());
        let is_zombie = holdings.into_iter().any(|&held| self.group.owners[held.partition] != Some(held));
        let Some(member) = self.tell(lease.member).filter(|_| !is_zombie) else { return };
        let id = member.core.assign(Assignment { start, committed, end });
        member.core.keep_settled(id, kept.clone());
        member.holdings.insert(lease, Holding { id, cursor: Some(start) });
        self.group.owners[lease.partition] = Some(lease);
        self.group.leases += 1;
        self.emit(Event::Assigned { lease, start, kept });
    }

    /// A commit is fenced whole if any of its partitions has moved on.
    pub(super) fn land(&mut self, Commit { member, offsets, mut ranges, items }: Commit) {
        let is_fenced = offsets.iter().any(|&(lease, _)| self.group.owners[lease.partition] != Some(lease));
        let fails = is_fenced || self.strikes(self.plan.rates.failed_commit);
        // A plain commit may land although its answer is lost. A transaction's outcome is always found out.
        let lands_anyway = !is_fenced && !self.plan.is(Guarantee::ExactlyOnce) && self.random.bool();
        if !fails || lands_anyway {
            items.iter().for_each(|&item| self.emit(Event::Arrived(item)));
            // A broker may have room for only some of the ranges.
            ranges.iter_mut().for_each(|ranges| ranges.retain(|_| self.random.u8(..8) > 0));
            self.emit(Event::Landed { offsets: offsets.clone(), ranges: ranges.clone(), items });
            for ((lease, offset), ranges) in offsets.into_iter().zip(ranges) {
                let log = &mut self.logs[lease.partition];
                (log.committed, log.ranges) = (Some(offset), ranges);
            }
        }
        self.soon(Task::AnswerCommit(member, !fails));
    }

    pub(super) fn answer_commit(&mut self, id: MemberId, succeeded: bool) {
        let now = self.now;
        if let Some(member) = self.tell(id) {
            member.core.handle_commit(succeeded, now);
            self.emit(Event::CommitAnswered { member: id, succeeded });
        }
    }
}
