//! The clock, and the queue of things that are due to happen.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::time::{Duration, Instant};

use fastrand::Rng;
use spouthost_core::{Job, Verdict};

use super::checks::{Checks, Context};
use super::event::{Event, Lease, MemberId};
use super::group::{Commit, Group};
use super::ledger::Ledger;
use super::log::Log;
use super::member::Member;
use super::plan::Plan;
use super::routes::{Lookups, Route};
use super::sinks::{Outage, Request};
use crate::fakes::Batch;

/// Virtual time in which the group must come to rest once faults have stopped.
const TIME_TO_CONVERGE: Duration = Duration::from_secs(600);

/// More steps than any run needs, which ends a loop in which no time passes.
const MOST_STEPS: usize = 1_000_000;

pub(super) enum Task {
    /// Brings records and faults.
    Tick,
    Join,
    /// The group gives up on a member.
    Expel(MemberId),
    /// A member learns that it was expelled.
    Lose(Lease),
    Assign,
    Fetch(MemberId),
    Transform(Lease, Job<Batch>),
    /// A sink hears whether a route is open.
    LookUp(Route),
    /// A sink that has returned tuples has room for others.
    ReportRoom(MemberId, usize),
    /// A request reaches its sink.
    Arrive(Request),
    Judge {
        member: MemberId,
        sink: usize,
        ids: Range<u64>,
        verdict: Verdict,
    },
    /// A commit reaches the broker.
    Land(Commit),
    AnswerCommit(MemberId, bool),
    /// The operator moves a stopped partition on.
    Unstick(Lease, i64),
}

pub(super) struct World {
    pub(super) plan: Plan,
    pub(super) random: Rng,
    pub(super) now: Instant,
    pub(super) calm_from: Instant,
    pub(super) logs: Vec<Log>,
    pub(super) group: Group,
    pub(super) members: BTreeMap<MemberId, Member>,
    /// For each sink, and last for the dead letters.
    pub(super) outages: Vec<Option<Outage>>,
    pub(super) lookups: Lookups,
    /// The members that have something new to reconcile.
    prompted: BTreeSet<MemberId>,
    tasks: BTreeMap<(Instant, u64), Task>,
    scheduled: u64,
    ledger: Ledger,
    checks: Checks,
    /// When tracing, the start of the run.
    trace: Option<Instant>,
}

impl World {
    pub(super) fn new(plan: Plan, traces: bool) -> Self {
        let now = Instant::now();
        if traces {
            println!("{plan:#?}");
        }
        Self {
            random: Rng::with_seed(!plan.seed),
            now,
            calm_from: now + Duration::from_millis(plan.storm),
            logs: (0..plan.partitions).map(|_| Log::default()).collect(),
            group: Group::new(plan.partitions),
            members: BTreeMap::new(),
            outages: vec![None; plan.sinks.len() + 1],
            lookups: Lookups::new(),
            prompted: BTreeSet::new(),
            tasks: BTreeMap::new(),
            scheduled: 0,
            ledger: Ledger::default(),
            checks: Checks::new(),
            trace: traces.then_some(now),
            plan,
        }
    }

    pub(super) fn run(mut self) {
        (0..self.plan.members).for_each(|_| self.soon(Task::Join));
        self.schedule(self.now, Task::Tick);
        for _ in 0..MOST_STEPS {
            let Some(next) = self.next_time().filter(|&next| next < self.calm_from + TIME_TO_CONVERGE) else { break };
            self.now = next;
            self.step();
        }
        self.emit(Event::Ended { at_rest: self.next_time().is_none() });
    }

    pub(super) fn emit(&mut self, event: Event) {
        if let Some(start) = self.trace {
            println!("{:>7} ms  {event:?}", (self.now - start).as_millis());
        }
        self.checks.judge(&event, Context { plan: &self.plan, logs: &self.logs, ledger: &self.ledger, now: self.now });
        self.ledger.record(&event, &self.plan);
    }

    /// A member that is about to be told something, unless it has crashed.
    pub(super) fn tell(&mut self, id: MemberId) -> Option<&mut Member> {
        self.prompted.insert(id);
        self.members.get_mut(&id)
    }

    pub(super) fn is_calm(&self) -> bool {
        self.now >= self.calm_from
    }

    /// Whether a fault with this rate strikes now.
    pub(super) fn strikes(&mut self, rate: f64) -> bool {
        rate > 0.0 && !self.is_calm() && self.random.f64() < rate
    }

    /// When something that starts now is done. Times are coarse, so that things often coincide.
    pub(super) fn after_latency(&mut self) -> Instant {
        let most = if self.strikes(self.plan.rates.slow) { 700 } else { 4 };
        self.now + Duration::from_millis(self.random.u64(0..most))
    }

    pub(super) fn soon(&mut self, task: Task) {
        let time = self.after_latency();
        self.schedule(time, task);
    }

    pub(super) fn schedule(&mut self, time: Instant, task: Task) {
        self.scheduled += 1;
        self.tasks.insert((time, self.scheduled), task);
    }

    fn next_time(&self) -> Option<Instant> {
        let task = self.tasks.first_key_value().map(|(&(time, _), _)| time);
        self.members.values().filter_map(|member| member.wakes_at).chain(task).min()
    }

    /// Does all that is due, and only then lets members reconcile, so that they often have several things to act on.
    fn step(&mut self) {
        while let Some(due) = self.tasks.first_entry().filter(|first| first.key().0 <= self.now) {
            let task = due.remove();
            self.perform(task);
        }
        for id in Vec::from_iter(self.members.keys().copied()) {
            let is_due = self.members[&id].wakes_at.is_some_and(|time| time <= self.now);
            let prompted = self.prompted.remove(&id) || is_due;
            // A reconcile that the core did not ask for must find nothing to do.
            if prompted || self.members[&id].may_fetch || self.random.u8(..16) == 0 {
                self.turn(id, prompted);
            }
            self.await_records(id);
        }
    }

    fn perform(&mut self, task: Task) {
        match task {
            Task::Tick => self.tick(),
            Task::Join => self.join(),
            Task::Expel(member) => self.expel(member),
            Task::Lose(lease) => self.lose(lease),
            Task::Assign => self.assign(),
            Task::Fetch(member) => self.members.get_mut(&member).into_iter().for_each(|it| it.may_fetch = true),
            Task::Transform(lease, job) => self.transform(lease, job),
            Task::LookUp(route) => self.finish_lookup(route),
            Task::ReportRoom(member, sink) => self.report_room(member, sink),
            Task::Arrive(request) => self.arrive(request),
            Task::Judge { member, sink, ids, verdict } => self.judge(member, sink, ids, &verdict),
            Task::Land(commit) => self.land(commit),
            Task::AnswerCommit(member, succeeded) => self.answer_commit(member, succeeded),
            Task::Unstick(lease, offset) => self.seek(lease, offset),
        }
    }
}
