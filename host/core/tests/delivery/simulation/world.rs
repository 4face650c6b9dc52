//! The clock, and the queue of things that are due to happen.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::ops::Range;
use std::sync::Arc;
use std::time::{Duration, Instant};

use fastrand::Rng;
use spouthost_core::cluster::{CommitError, Descriptions};
use spouthost_core::member::{Answer, GroupEvent, Question, QuestionId};
use spouthost_core::state::Writes;
use spouthost_core::{Job, Status, TopicList, Verdict};

use super::checks::{Checks, Context};
use super::event::{Event, Lease, MemberId};
use super::fates::Fates;
use super::kafka::commits::CommitRequest;
use super::kafka::group::{Group, Session};
use super::kafka::log::{Log, Record, RecordId};
use super::kafka::transactions::{Step, Transaction};
use super::ledger::Ledger;
use super::plan::{Plan, pick};
use super::process::Process;
use super::routes::{Lookups, Route};
use super::sinks::{Outage, Request};
use super::situations::{Reached, Situation};
use super::state::Table;
use crate::fakes::Batch;

/// Virtual time in which the group must come to rest once faults have stopped.
const TIME_TO_CONVERGE: Duration = Duration::from_secs(600);

/// More steps than any run needs, which ends a loop in which no time passes.
const MOST_STEPS: usize = 1_000_000;

/// A member that asks to be woken after this long is at rest.
pub(super) const NEVER: Duration = Duration::from_secs(365 * 24 * 3600);

const LONGEST_STALL: Duration = Duration::from_millis(2500);

/// How often members look at the cluster after the storm.
const REFRESH: Duration = Duration::from_secs(2);

pub(super) enum Task {
    /// Brings records and faults.
    Tick,
    Start {
        follows_failure: bool,
    },
    /// Every member looks at the cluster.
    Refresh,
    FinishRefresh(MemberId, TopicList, Descriptions),
    /// The group sees that its topics have changed.
    Rebalance,
    Coordinate,
    /// The group gives up on a member.
    Expel(Session),
    LearnOfExpulsion(MemberId, Session),
    ReplaceConsumer(MemberId),
    /// A question reaches the cluster.
    Ask(MemberId, QuestionId, Question),
    Answer(MemberId, QuestionId, Result<Answer, String>),
    Fetch(MemberId),
    Transform(Lease, Job<Batch>, Option<Arc<Writes>>),
    /// A local copy of the state does what it was asked first.
    LocalWork(MemberId),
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
    Land(CommitRequest),
    AnswerCommit {
        member: MemberId,
        consumer: usize,
        error: Option<CommitError>,
    },
    /// The next step of a member's transaction with this number.
    Transaction(MemberId, u64, Step),
    /// The operator moves a stopped partition on.
    Unstick(Lease, i64),
}

pub(super) struct World {
    pub(super) plan: Plan,
    pub(super) random: Rng,
    pub(super) now: Instant,
    pub(super) calm_from: Instant,

    pub(super) logs: Vec<Log>,
    /// The partitions of each topic that was ever made. A topic's id is its place here.
    pub(super) topics_made: Vec<Range<usize>>,
    pub(super) next_record: RecordId,
    pub(super) group: Group,
    /// The transactions that the broker has been asked to commit, and has not finished.
    pub(super) transactions: BTreeMap<MemberId, Transaction>,
    /// The committed state, by partition.
    pub(super) changelog: BTreeMap<usize, Table>,

    pub(super) processes: BTreeMap<MemberId, Process>,
    /// No process starts before this time.
    pub(super) down_until: Instant,
    /// How many processes there have been.
    pub(super) starts: usize,
    /// For each lease that there has been, its last status, unless something has happened to it since.
    pub(super) statuses: Vec<Option<Status>>,
    /// What each [`Batch`] holds, by the number that it has in place of a partition's.
    pub(super) batches: Vec<(Lease, Vec<Record>)>,
    /// For each sink, and last for the dead letters.
    pub(super) outages: Vec<Option<Outage>>,
    pub(super) lookups: Lookups,

    tasks: BTreeMap<(Instant, u64), Task>,
    scheduled: u64,
    /// Whether anything has happened since the last [`Task::Refresh`].
    is_stirred: bool,
    ledger: Ledger,
    fates: Fates,
    reached: Reached,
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
            calm_from: now + plan.storm,
            logs: (0..plan.partitions).map(|_| Log::default()).collect(),
            group: Group::new(plan.partitions),
            topics_made: Vec::new(),
            next_record: 0,
            transactions: BTreeMap::new(),
            changelog: BTreeMap::new(),
            processes: BTreeMap::new(),
            down_until: now,
            starts: 0,
            statuses: Vec::new(),
            batches: Vec::new(),
            outages: vec![None; plan.sinks.len() + 1],
            lookups: Lookups::new(),
            tasks: BTreeMap::new(),
            scheduled: 0,
            is_stirred: false,
            ledger: Ledger::default(),
            fates: Fates::default(),
            reached: Reached::default(),
            checks: Checks::new(),
            trace: traces.then_some(now),
            plan,
        }
    }

    /// Panics if a check fails, and otherwise returns the situations that the run has reached.
    pub(super) fn run(mut self) -> BTreeSet<Situation> {
        for partition in 0..self.plan.partitions {
            if !self.logs[partition].exists() {
                self.create_topic(self.plan.topic_of(partition));
            }
            let count = pick(&mut self.random, [0, 0, 2, 10]);
            self.produce(partition, count);
        }
        (0..self.plan.members).for_each(|_| self.soon(Task::Start { follows_failure: false }));
        self.schedule(self.now, Task::Tick);
        for _ in 0..MOST_STEPS {
            let Some(next) = self.next_time().filter(|&next| next < self.calm_from + TIME_TO_CONVERGE) else { break };
            self.now = next;
            self.step();
        }
        self.emit(Event::Ended { at_rest: self.is_at_rest() });
        self.reached.situations
    }

    pub(super) fn emit(&mut self, event: Event) {
        self.trace(format_args!("{event:?}"));
        self.is_stirred |= !matches!(event, Event::Status { .. } | Event::Reconciled { .. });
        if let Some(lease) = event.lease() {
            self.statuses[lease.number] = None;
        }
        let Self { plan, logs, ledger, fates, now, .. } = self;
        let context = Context { plan, logs, ledger, fates, now: *now };
        self.checks.judge(&event, context);
        self.reached.observe(&event, context);
        self.ledger.record(&event, &self.plan);
        self.fates.record(&event, &self.plan, &self.logs);
    }

    pub(super) fn trace(&self, line: fmt::Arguments) {
        if let Some(start) = self.trace {
            println!("{:>7} ms  {line}", (self.now - start).as_millis());
        }
    }

    pub(super) fn reach(&mut self, situation: Situation) {
        self.reached.situations.insert(situation);
    }

    pub(super) fn member_ids(&self) -> Vec<MemberId> {
        self.processes.keys().copied().collect()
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

    /// Likewise, for what can also outlast a drain or a timeout.
    pub(super) fn after_stall(&mut self) -> Instant {
        if self.strikes(self.plan.rates.stall) {
            return self.now + LONGEST_STALL * self.random.u32(..100) / 100;
        }
        self.after_latency()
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
        self.processes.values().filter_map(|process| process.wakes_at).chain(task).min()
    }

    fn is_at_rest(&self) -> bool {
        self.next_time().is_none_or(|next| next > self.now + NEVER / 2)
    }

    /// Does all that is due, and only then lets members reconcile, so that they often have several things to act on.
    fn step(&mut self) {
        while let Some(due) = self.tasks.first_entry().filter(|first| first.key().0 <= self.now) {
            let task = due.remove();
            self.perform(task);
        }
        self.member_ids().into_iter().for_each(|id| self.turn(id));
    }

    /// Members look at the cluster for ever, so the run is over once a look has led to nothing.
    fn refresh_all(&mut self) {
        if self.plan.end.is_some() && self.now > self.calm_from + REFRESH {
            self.restart_outdated_runs();
        }
        let may_be_outdated = self.now < self.calm_from + LONGEST_STALL + REFRESH;
        if std::mem::take(&mut self.is_stirred) || may_be_outdated || !self.is_at_rest() {
            self.member_ids().into_iter().for_each(|id| self.refresh(id));
            self.schedule(self.now + REFRESH, Task::Refresh);
        }
    }

    fn perform(&mut self, task: Task) {
        match task {
            Task::Tick => self.tick(),
            Task::Start { follows_failure } => self.start_process(follows_failure),
            Task::Refresh => self.refresh_all(),
            Task::FinishRefresh(member, topics, described) => self.finish_refresh(member, topics, &described),
            Task::Rebalance => self.rebalance(),
            Task::Coordinate => self.coordinate(),
            Task::Expel(session) => self.expel(session),
            Task::LearnOfExpulsion(member, session) => self.learn_of_expulsion(member, session),
            Task::ReplaceConsumer(member) => self.tell_group_event(member, GroupEvent::ConsumerReplaced),
            Task::Ask(member, id, question) => self.consider(member, id, question),
            Task::Answer(member, id, answer) => self.answer(member, id, answer),
            Task::Fetch(member) => _ = self.processes.entry(member).and_modify(|process| process.may_fetch = true),
            Task::Transform(lease, job, staged) => self.transform(lease, job, staged),
            Task::LocalWork(member) => self.do_local_work(member),
            Task::LookUp(route) => self.finish_lookup(route),
            Task::ReportRoom(member, sink) => self.report_room(member, sink),
            Task::Arrive(request) => self.arrive(request),
            Task::Judge { member, sink, ids, verdict } => self.judge(member, sink, ids, &verdict),
            Task::Land(commit) => self.land(commit),
            Task::AnswerCommit { member, consumer, error } => self.answer_commit(member, consumer, error),
            Task::Transaction(member, number, step) => self.step_transaction(member, number, step),
            Task::Unstick(lease, offset) => self.seek(lease, offset),
        }
    }
}
