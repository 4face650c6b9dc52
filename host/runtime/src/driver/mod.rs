//! The thread that joins a pipeline's parts: Kafka, the core's [`Member`], the stages and the sinks.
//!
//! The driver makes no delivery decision. It turns events into the member's inputs, performs the member's actions, and
//! sleeps until the next event or deadline. Whatever can block runs on another thread, and comes back as an [`Event`].

mod bounds;
mod commit_waiters;
mod control;
mod diagnosis;
mod discovery;
mod event;
mod hooks;
mod inspect;
mod log_ends;
mod messages;
mod offline;
mod perform;
mod receive;
mod run_result;
mod runner;
mod setup;
mod share;
mod stats;
mod swaps;
mod topic_finder;
mod warning_log;

use std::sync::Arc;
use std::time::{Duration, Instant};

use crossbeam_channel::Receiver;
use spouthost_core::member::Fetched;

use self::commit_waiters::CommitWaiters;
pub use self::control::{Control, Status};
use self::diagnosis::Diagnosis;
use self::discovery::TopicDiscovery;
use self::event::{Event, Mailbox};
use self::hooks::Hooks;
pub use self::hooks::Rebalance;
use self::run_result::RunResult;
pub use self::run_result::Summary;
pub use self::runner::{Runner, Running};
use self::share::Share;
pub(crate) use self::share::client_descriptors;
use self::stats::Stats;
use self::warning_log::WarningLog;
use crate::Bound;
use crate::config::Pipeline;
use crate::kafka::SourceClients;
use crate::sink::{Routed, Sinks};
use crate::stages::{Batch, StageRunner};
use crate::state::StateKeeping;

/// What one turn takes on, at most, before it looks at everything else again.
const EVENTS_A_TURN: usize = 4096;
const RECORDS_A_TURN: usize = 4096;

/// The longest wait for the group to hear that this member has left. If it does not hear, the session times out.
const TIME_TO_LEAVE: Duration = Duration::from_secs(3);

/// What leaving gets when the drain has used up all its time.
const LEAST_TIME_TO_LEAVE: Duration = Duration::from_millis(250);

type Core = spouthost_core::Core<Batch, Routed>;
type Member = spouthost_core::member::Member<Batch, Routed>;

struct Driver {
    pipeline: Arc<Pipeline>,
    member: Member,
    source: SourceClients,
    discovery: TopicDiscovery,
    stages: StageRunner,
    sinks: Sinks,
    state: Option<StateKeeping>,
    /// A pipeline that has no tenant has none.
    share: Option<Share>,
    commit_waiters: CommitWaiters,
    stats: Stats,
    log: WarningLog,
    hooks: Hooks,
    result: RunResult,
    mailbox: Mailbox,
}

impl Driver {
    /// Each turn goes once round: `kafka -> core -> stages -> sinks -> core -> kafka`.
    fn run(mut self, inbox: Receiver<Event>) -> anyhow::Result<Summary> {
        loop {
            for event in inbox.try_iter().take(inbox.len().min(EVENTS_A_TURN)) {
                self.receive(event);
            }
            let now = Instant::now();
            self.run_timers(now);
            self.reconcile(now);
            if self.member.has_ended() {
                return self.close();
            }
            self.watch(now);
            let has_fetched = self.share.as_ref().is_none_or(|share| share.paid_at <= now) && self.fetch();
            if let Some(share) = &mut self.share {
                share.pay(has_fetched);
            }
            if !has_fetched && let Ok(event) = inbox.recv_deadline(self.deadline(now)) {
                self.receive(event);
            }
        }
    }

    /// Lets each part do what is due by the clock.
    fn run_timers(&mut self, now: Instant) {
        self.stages.tick(now, self.member.partitions().len());
        self.log.flush_if_due(now);
        if let Some(share) = &mut self.share {
            share.limit(self.member.core_mut(), self.pipeline.settings.max_in_flight.bytes, now);
        }
        if !self.member.is_ending() && self.discovery.refresh_if_due(&self.source, now) && self.member.may_fetch() {
            let restarted = self.source.fetch().restart_silent();
            self.fail_on_error(restarted);
        }
    }

    /// Takes note of how long things have waited, and logs a stall.
    fn watch(&mut self, now: Instant) {
        if self.stats.sample_if_due(&self.member, now) && !self.member.is_ending() {
            self.stats.note_trouble(self.diagnosis(now).source_trouble().is_some(), now);
            self.log.note_stall(self.diagnosis(now).stall(), now);
        }
    }

    /// When the turn after the one that began at `now` is due, if no event comes first.
    fn deadline(&self, now: Instant) -> Instant {
        let deadlines = [
            self.member.poll_timeout(),
            self.member.has_consumer().then(|| now + self.source.group().poll_interval()),
            self.discovery.deadline().filter(|_| !self.member.is_ending()),
            self.stages.deadline(),
            self.sinks.deadline(),
            self.share.as_ref().and_then(|share| share.deadline(now)),
            self.commit_waiters.deadline(),
            self.log.deadline(),
        ];
        deadlines.into_iter().flatten().fold(self.stats.deadline(), Instant::min)
    }

    /// Hands the member what has been fetched, as far as it has room. Returns whether there was anything.
    fn fetch(&mut self) -> bool {
        let mut room = self.member.room();
        room.records = room.records.min(RECORDS_A_TURN);
        let mut has_fetched = false;
        while room.records > 0 && room.bytes > 0 && self.member.may_fetch() {
            let records = room.records.min(self.pipeline.max_poll_records.unwrap_or(usize::MAX));
            let (partition, fetched) = match self.source.next(Bound { records, ..room }) {
                Ok(Some(next)) => next,
                Ok(None) => break,
                Err(error) => {
                    self.fail(error);
                    return true;
                }
            };
            if let Fetched::Records { records, .. } = &fetched {
                room.records -= records.len();
                room.bytes = room.bytes.saturating_sub(records.bytes(0..records.len()));
            }
            self.member.handle_fetched(&partition, fetched.map(|records| Batch(Arc::new(records))));
            has_fetched = true;
        }
        has_fetched
    }

    fn diagnosis(&self, now: Instant) -> Diagnosis<'_> {
        let Self { pipeline, member, source, discovery, stages, state, stats, .. } = self;
        let state = state.as_ref().map(|state| &**state.copy());
        Diagnosis { pipeline, member, group: source.group(), discovery, stages, state, stats, now }
    }

    /// Drains, commits and ends. The run's result is the first such error.
    fn fail(&mut self, error: anyhow::Error) {
        self.result.fail(error);
        self.member.stop(Instant::now());
    }

    fn fail_on_error(&mut self, result: anyhow::Result<()>) {
        if let Err(error) = result {
            self.fail(error);
        }
    }

    fn close(mut self) -> anyhow::Result<Summary> {
        let now = Instant::now();
        let deadline = self.member.ending_deadline().unwrap_or(now);
        self.log.flush();
        self.source.close(deadline.clamp(now + LEAST_TIME_TO_LEAVE, now + TIME_TO_LEAVE));
        self.sinks.close();
        drop(self.state);
        self.result.finish(&self.member)
    }
}
