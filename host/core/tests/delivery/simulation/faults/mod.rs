//! What producers, brokers, the network and the operator do while the storm lasts.

mod brokers;
mod operator;

use std::time::Duration;

use super::event::Event;
use super::kafka::log::Record;
use super::plan::pick;
use super::sinks::Outage;
use super::world::{NEVER, Task, World};

impl World {
    pub(super) fn tick(&mut self) {
        let partition = self.random.usize(..self.plan.partitions);
        let count = pick(&mut self.random, [0, 1, 1, 1, 3, self.plan.burst]);
        self.produce(partition, count);
        if self.is_calm() {
            return self.end_storm();
        }
        self.disturb_brokers();
        self.disturb_sinks();
        self.disturb_group();
        self.operate();
        self.schedule(self.calm_from.min(self.now + self.plan.tick()), Task::Tick);
    }

    /// Uses up offsets, with records or with something that readers never see.
    pub(crate) fn produce(&mut self, partition: usize, count: i64) {
        for _ in 0..count {
            let log = &mut self.logs[partition];
            if !log.exists() {
                return;
            }
            let record = Record { offset: log.end, id: self.next_record };
            log.end += 1;
            if self.random.f64() >= self.plan.rates.gap {
                log.records.push(record);
                self.next_record += 1;
                self.emit(Event::Produced { partition, record });
            }
        }
    }

    fn end_storm(&mut self) {
        self.mend_brokers();
        for id in self.member_ids() {
            self.set_all_paused(id, false);
            // Commits no longer expire, and a member that renews them would never come to rest.
            self.process(id).core().set_commit_renewal(NEVER);
        }
        self.schedule(self.now, Task::Refresh);
    }

    fn disturb_sinks(&mut self) {
        if self.strikes(self.plan.rates.outage) {
            let until = self.calm_from.min(self.now + Duration::from_millis(self.random.u64(..1500)));
            let sink = self.random.usize(..self.outages.len());
            self.outages[sink] = Some(Outage { until, is_declared: self.random.bool() });
        }
    }

    fn disturb_group(&mut self) {
        let Some((&id, process)) = self.random.choice(&self.processes) else { return };
        let (session, has_consumer) = (process.consumer.session, process.member.has_consumer());
        if self.strikes(self.plan.rates.refresh) {
            self.refresh(id);
        }
        if self.strikes(self.plan.rates.rebalance) {
            self.rejoin_early(id);
            self.rebalance();
        } else if let Some(session) = session.filter(|_| self.strikes(self.plan.rates.expulsion)) {
            self.expel(session);
        } else if self.strikes(self.plan.rates.crash) {
            self.crash(id);
        } else if has_consumer && self.strikes(self.plan.rates.failed_consumer) {
            self.break_consumer(id);
        }
    }
}
