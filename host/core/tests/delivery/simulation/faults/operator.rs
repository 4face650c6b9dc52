//! What the operator does.

use spouthost_core::member::Unsteerable;
use spouthost_core::state::{StateAtSeek, Write};
use spouthost_core::{Offsets, Remedy};

use crate::simulation::event::{Event, Lease, MemberId};
use crate::simulation::plan::{Mode, pick};
use crate::simulation::situations::Situation;
use crate::simulation::state::CLEAR;
use crate::simulation::world::World;

impl World {
    pub(super) fn operate(&mut self) {
        let Some(id) = self.random.choice(self.processes.keys()).copied() else { return self.reset_group() };
        if let Some(lease) = self.random.choice(self.processes[&id].holdings.keys()).copied() {
            self.steer(lease);
        }
        if self.strikes(self.plan.rates.pause / 4.0) {
            let is_paused = self.random.bool();
            self.reach(Situation::PauseOfAll);
            self.set_all_paused(id, is_paused);
        }
        if self.plan.has_state && self.strikes(self.plan.rates.failed_consumer) {
            self.reach(Situation::FailedLocalCopy);
            let now = self.now;
            self.tell(id).unwrap().member.handle_state_failure(now);
            self.take_actions(id);
        }
        if self.strikes(self.plan.rates.stop) {
            self.stop(id);
        } else if self.strikes(self.plan.rates.downtime) {
            self.down_until = self.calm_from.min(self.now + self.plan.storm * self.random.u32(..50) / 100);
            self.member_ids().into_iter().for_each(|id| self.stop(id));
        }
    }

    pub(crate) fn seek(&mut self, lease: Lease, offset: i64) {
        let name = self.plan.names[lease.partition].clone();
        let clears = self.plan.has_state && self.random.u8(..3) == 0;
        let state = if clears { StateAtSeek::Clear(Write::new(0, CLEAR, None)) } else { StateAtSeek::Keep };
        let Some(process) = self.tell(lease.member).filter(|it| it.holdings.contains_key(&lease)) else { return };
        let offset = offset.min(process.member.end_of(&name, 0).unwrap_or(i64::MAX));
        match process.member.seek(&Offsets::from([(name, offset)]), Some(state)) {
            Err(Unsteerable::NotStarted(..)) => return,
            sought => sought.unwrap(),
        }
        if clears {
            self.reach(Situation::ClearedState);
        }
        self.emit(Event::Sought { lease, offset });
        self.take_actions(lease.member);
    }

    /// The operator tries to get one of a member's partitions past its blocker. Returns whether the core agreed.
    pub(crate) fn apply_remedy(&mut self, id: MemberId) -> bool {
        let remedy = pick(&mut self.random, [Remedy::Retry, Remedy::Skip, Remedy::DeadLetter]);
        let process = self.processes.get_mut(&id).unwrap();
        let Some((&lease, &partition)) = self.random.choice(&process.holdings) else { return false };
        let Ok(blocker) = process.core().unstick(partition, remedy, None, self.now) else { return false };
        process.is_prompted = true;
        self.emit(Event::Remedied { lease, offset: blocker.offset, remedy });
        true
    }

    /// A partition that is being drained stays as it is.
    pub(super) fn set_all_paused(&mut self, id: MemberId, is_paused: bool) {
        let process = self.tell(id).unwrap();
        process.member.set_all_paused(is_paused);
        for (lease, _) in process.statuses().into_iter().filter(|(_, status)| !status.leaving) {
            self.emit(Event::Paused(lease, is_paused));
        }
        self.take_actions(id);
    }

    fn steer(&mut self, lease: Lease) {
        if self.strikes(self.plan.rates.seek) {
            let offset = self.random.i64(0..=self.logs[lease.partition].end);
            self.reach(Situation::Seek);
            self.seek(lease, offset);
        }
        if self.strikes(self.plan.rates.pause) {
            let (names, is_paused) = (self.plan.names_of(&[lease.partition]), self.random.bool());
            self.tell(lease.member).unwrap().member.set_paused(&names, is_paused).unwrap();
            self.reach(Situation::PauseOfOne);
            self.emit(Event::Paused(lease, is_paused));
            self.take_actions(lease.member);
        }
        if self.strikes(self.plan.rates.pause) {
            self.tell(lease.member).unwrap().core().request_commit();
        }
    }

    pub(crate) fn stop(&mut self, id: MemberId) {
        let (now, is_abrupt) = (self.now, self.random.u8(..4) == 0);
        let member = &mut self.tell(id).unwrap().member;
        if is_abrupt {
            member.stop_at_once(now);
        } else {
            member.stop(now);
        }
        self.reach(if is_abrupt { Situation::AbruptStop } else { Situation::GracefulStop });
        self.emit(Event::Stopping(id));
        self.take_actions(id);
    }

    /// Kafka takes another client's commit only for a group that has no members.
    fn reset_group(&mut self) {
        let partition = self.random.usize(..self.plan.partitions);
        let is_possible = self.plan.mode != Mode::NoGroup && self.group.is_empty() && self.transactions.is_empty();
        if is_possible && self.logs[partition].exists() && self.strikes(self.plan.rates.foreign_commit) {
            let log = &self.logs[partition];
            let offset = self.random.i64(log.start..=log.end).min(self.plan.end.unwrap_or(i64::MAX));
            let leader_epoch = (offset > log.start && self.random.bool()).then(|| log.epoch_at(offset - 1));
            self.reach(Situation::ForeignCommit);
            self.commit_from_outside(partition, offset, leader_epoch);
        }
    }
}
