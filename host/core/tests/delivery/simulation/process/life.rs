//! A process starts, and ends by itself or by a crash. Then it is started again.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use spouthost_core::member::{CommitMethod, Member, MemberConfig, RunBounds};
use spouthost_core::{Offsets, SinkSpec, TopicPartition};

use super::Process;
use crate::fakes::{Batch, Core, Output};
use crate::simulation::event::{Event, MemberId};
use crate::simulation::kafka::consumer::Consumer;
use crate::simulation::kafka::transactions::Producer;
use crate::simulation::plan::Mode;
use crate::simulation::situations::Situation;
use crate::simulation::world::{Task, World};

pub(super) struct Life {
    started_in_storm: bool,
    pub(super) has_failed: bool,
    /// Whether it has crashed, met data loss or been moved while it ended, so that a bounded run must be made again.
    pub(super) is_cut_short: bool,
    /// How many of the logs' cuts came before it, or are truncations that it has met.
    pub(super) known_cuts: usize,
}

impl World {
    /// After a failure the operator starts the process with settings that let it go on.
    pub(crate) fn start_process(&mut self, follows_failure: bool) {
        if self.now < self.down_until {
            return self.schedule(self.down_until, Task::Start { follows_failure });
        }
        // A bounded run cannot find its end while a partition has no leader.
        if self.plan.end.is_some() && self.logs.iter().any(|log| log.trouble.is_some()) {
            return self.schedule(self.now + self.plan.tick(), Task::Start { follows_failure });
        }
        let (id, now, topics) = (self.starts, self.now, self.topics());
        self.starts += 1;
        let bounds = self.resolve_bounds(id, &Vec::from_iter(topics.values().flatten().cloned()));
        let mut member = Member::new(self.member_config(follows_failure), self.new_core(), bounds, now);
        member.handle_topics(topics);
        member.handle_descriptions(&self.describe(|_| true));
        let started_in_storm = now <= self.calm_from;
        let life = Life { started_in_storm, has_failed: false, is_cut_short: false, known_cuts: self.cuts() };
        self.processes.insert(id, Process::new(member, life, self.plan.sinks.len() + 1, now));
        self.take_actions(id);
    }

    pub(crate) fn exit(&mut self, id: MemberId) {
        self.emit(Event::Exited(id));
        self.end_process(id);
    }

    pub(crate) fn crash(&mut self, id: MemberId) {
        self.reach(Situation::Crash);
        self.emit(Event::Crashed(id));
        self.process(id).life.is_cut_short = true;
        self.end_process(id);
    }

    /// A known limit: a bounded run waits for its end, even if a log has lost that without the run's having read it.
    ///
    /// In a group it may then also wait for another member, whose ends are of the other log.
    pub(crate) fn restart_outdated_runs(&mut self) {
        for id in self.member_ids() {
            let life = &self.processes[&id].life;
            let may_wait_for_others = self.plan.members > 1 && self.cuts() > 0;
            if life.known_cuts < self.cuts() || may_wait_for_others && life.started_in_storm {
                self.stop(id);
            }
        }
    }

    fn cuts(&self) -> usize {
        self.logs.iter().map(|log| log.cuts.len()).sum()
    }

    fn end_process(&mut self, id: MemberId) {
        self.close_consumer(id);
        let Process { holdings, life, .. } = self.processes.remove(&id).unwrap();
        holdings.into_keys().for_each(|lease| self.emit(Event::Lost(lease)));
        if life.started_in_storm || life.has_failed || life.is_cut_short {
            // A bounded run may end as soon as it starts.
            let pause = if self.plan.end.is_some() { 3 * self.plan.tick() } else { Duration::ZERO };
            let time = self.after_latency() + pause;
            self.schedule(time, Task::Start { follows_failure: life.has_failed });
        }
    }

    fn member_config(&mut self, is_lenient: bool) -> MemberConfig {
        let plan = &self.plan;
        let commit_method = match plan.mode {
            Mode::NoGroup => CommitMethod::Memory,
            _ if plan.has_transactions() => {
                CommitMethod::Transaction { timeout: plan.transaction_timeout, first_mark: self.random.u64(..) }
            }
            _ => CommitMethod::Group,
        };
        MemberConfig {
            joins_group: plan.joins_group(),
            commit_method,
            needs_commit: plan.needs_commit && !is_lenient,
            stops_at_data_loss: plan.stops_at_data_loss && !is_lenient,
            holds_stopped: plan.holds_stopped || is_lenient,
            has_state: plan.has_state,
        }
    }

    fn new_core(&self) -> Core {
        let plan = &self.plan;
        let sinks = plan.sinks.iter().enumerate();
        let sinks = sinks.map(|(number, &policy)| SinkSpec { name: number.to_string().into(), policy }).collect();
        let mut core = Core::new(plan.settings.clone(), sinks, plan.jobs, self.now);
        (0..plan.sinks.len()).for_each(|sink| core.set_sink_room(sink, plan.sink_room.unwrap_or(usize::MAX)));
        for sink in (0..plan.sinks.len()).filter(|&sink| !plan.is_bulk(sink)) {
            plan.batching(sink).into_iter().for_each(|batching| core.set_sink_batching(sink, batching));
            plan.sink_rate.into_iter().for_each(|rate| core.set_sink_rate(sink, rate));
        }
        if let Some(interval) = plan.commit_renewal().filter(|_| !self.is_calm()) {
            core.set_commit_renewal(interval);
        }
        core
    }

    /// Looks up what the runtime does before it makes its member. That blocks, so it takes no time here.
    fn resolve_bounds(&mut self, member: MemberId, names: &[TopicPartition]) -> RunBounds {
        self.make_first_commits(names);
        let offsets = |pick: &dyn Fn(usize) -> i64| -> Offsets {
            names.iter().map(|name| (name.clone(), pick(self.plan.number_of(name)))).collect()
        };
        let ends = self.plan.end.map(|end| offsets(&|partition| self.logs[partition].end.min(end)));
        let commits = self.commits_of(names);
        let mut bounds = RunBounds::new(&commits, offsets(&|partition| self.logs[partition].start), ends.clone());
        let logs = self.logs_of(bounds.finished().iter().map(|name| (name, None))).unwrap();
        bounds.check_finished(&commits, &self.describe(|_| true), &logs);
        let ends = ends.map(|ends| ends.iter().map(|(name, &end)| (self.plan.number_of(name), end)).collect());
        self.emit(Event::Started { member, ends });
        bounds
    }

    /// A group with no commits gets the start as its first, unless it has members. With no group every run does.
    fn make_first_commits(&mut self, names: &[TopicPartition]) {
        if self.plan.mode == Mode::NoGroup {
            self.logs.iter_mut().for_each(|log| log.commit = None);
        } else if !self.group.is_empty() || !self.commits_of(names).is_empty() || self.random.bool() {
            return;
        }
        for partition in self.plan.numbers_of(names) {
            self.commit_from_outside(partition, self.logs[partition].start, None);
        }
    }
}

impl Process {
    fn new(member: Member<Batch, Output>, life: Life, sinks: usize, now: Instant) -> Self {
        Self {
            member,
            consumer: Consumer::default(),
            producer: Producer::default(),
            copy: Default::default(),
            holdings: BTreeMap::new(),
            leases: BTreeMap::new(),
            life,
            wakes_at: None,
            is_prompted: true,
            is_refreshing: false,
            awaits_records: false,
            may_fetch: false,
            pending: BTreeMap::new(),
            gathered: Vec::new(),
            busy_until: vec![now; sinks],
            presumed_down: vec![false; sinks],
            is_waited_for: vec![false; sinks],
        }
    }
}
