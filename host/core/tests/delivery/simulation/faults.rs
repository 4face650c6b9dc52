//! What producers, brokers, the network and the operator do while the storm lasts.

use std::time::Duration;

use spouthost_core::Remedy;

use super::event::{Event, Lease, MemberId};
use super::plan::pick;
use super::sinks::Outage;
use super::world::{Task, World};

const TICKS: u64 = 30;

impl World {
    pub(super) fn tick(&mut self) {
        self.produce();
        if self.is_calm() {
            return self.leases().into_iter().for_each(|lease| self.set_paused(lease, false));
        }
        self.disturb_logs();
        self.disturb_sinks();
        self.disturb_group();
        self.disturb_lease();
        self.schedule(self.now + Duration::from_millis(self.plan.storm / TICKS), Task::Tick);
    }

    pub(super) fn seek(&mut self, lease: Lease, offset: i64) {
        let offset = offset.min(self.plan.end.unwrap_or(i64::MAX));
        if let Some((core, id)) = self.tell_about(lease) {
            core.seek(id, offset);
            self.emit(Event::Sought { lease, offset });
        }
    }

    /// The operator tries to get one of a member's partitions past its blocker. Returns whether the core agreed.
    pub(super) fn apply_remedy(&mut self, id: MemberId) -> bool {
        let remedy = pick(&mut self.random, [Remedy::Retry, Remedy::Skip, Remedy::DeadLetter]);
        let member = self.members.get_mut(&id).unwrap();
        let Some((&lease, holding)) = self.random.choice(&member.holdings) else { return false };
        let Ok(blocker) = member.core.unstick(holding.id, remedy, None, self.now) else { return false };
        self.emit(Event::Remedied { lease, offset: blocker.offset, remedy });
        true
    }

    fn produce(&mut self) {
        let log = &mut self.logs[self.random.usize(..self.plan.partitions)];
        for _ in 0..pick(&mut self.random, [0, 1, 1, 3, 3, 25]) {
            log.append(self.random.f64() >= self.plan.rates.gap);
        }
    }

    fn disturb_logs(&mut self) {
        let (compacts, deletes) = (self.strikes(self.plan.rates.compaction), self.strikes(self.plan.rates.retention));
        let log = &mut self.logs[self.random.usize(..self.plan.partitions)];
        if compacts {
            log.records.retain(|_| self.random.u8(..8) > 0);
        }
        if deletes {
            log.delete_below(self.random.i64(log.start..=log.end));
        }
    }

    fn disturb_sinks(&mut self) {
        if self.strikes(self.plan.rates.outage) {
            let until = self.calm_from.min(self.now + Duration::from_millis(self.random.u64(..1500)));
            let sink = self.random.usize(..self.outages.len());
            self.outages[sink] = Some(Outage { until, is_declared: self.random.bool() });
        }
    }

    fn disturb_group(&mut self) {
        let Some(&member) = self.random.choice(self.members.keys()) else { return };
        if self.strikes(self.plan.rates.rebalance) {
            self.rebalance();
        } else if self.strikes(self.plan.rates.expulsion) {
            self.expel(member);
        } else if self.strikes(self.plan.rates.crash) {
            self.crash(member);
        } else if self.strikes(self.plan.rates.consumer_reset)
            && let Some(member) = self.tell(member)
        {
            member.core.handle_consumer_reset();
            member.holdings.values_mut().for_each(|holding| holding.cursor = Some(0));
        }
    }

    fn disturb_lease(&mut self) {
        let leases = self.leases();
        let Some(lease) = self.random.choice(leases) else { return };
        if self.strikes(self.plan.rates.seek) {
            let offset = self.random.i64(0..=self.logs[lease.partition].end);
            self.seek(lease, offset);
        }
        if self.strikes(self.plan.rates.pause) {
            let paused = self.random.bool();
            self.set_paused(lease, paused);
        }
        if self.strikes(self.plan.rates.pause)
            && let Some((core, _)) = self.tell_about(lease)
        {
            core.request_commit();
        }
    }

    fn set_paused(&mut self, lease: Lease, paused: bool) {
        if let Some((core, id)) = self.tell_about(lease) {
            core.set_paused(id, paused);
            self.emit(Event::Paused(lease, paused));
        }
    }

    /// All that members believe they hold.
    fn leases(&self) -> Vec<Lease> {
        self.members.values().flat_map(|member| member.holdings.keys().copied()).collect()
    }
}
