//! The thread that joins the consumer, the core, the plugin's workers and the sinks.
//!
//! It never blocks, so it always polls. Whatever takes time runs elsewhere, and comes back as a [`Message`].

mod committer;
mod control;
mod ending;
mod hooks;
mod inspect;
mod journal;
mod known_log;
mod lookups;
mod loss;
mod membership;
mod offline;
mod owned;
mod reports;
mod runner;
mod span;
mod starts;
mod survey;
mod swaps;
mod trouble;
mod vitals;

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::anyhow;
use crossbeam_channel::Receiver;
use spouthost_core::{Action, PartitionId, Remedy, Wait};

use self::committer::Committer;
pub use self::control::{Control, Status};
use self::ending::Ending;
pub use self::ending::Summary;
use self::hooks::Hooks;
pub use self::hooks::Rebalance;
use self::journal::Journal;
use self::lookups::Lookups;
use self::loss::Losses;
use self::membership::Membership;
use self::owned::Owned;
pub use self::runner::{Runner, Running};
pub use self::span::Progress;
use self::span::Span;
use self::survey::Survey;
use self::vitals::Vitals;
use crate::config::Pipeline;
use crate::kafka::{Consumer, Fetched, OffsetReader};
use crate::sink::{Report, Routed, Sinks};
use crate::stages::{self, Batch, Effect, StageRunner};
use crate::tenant::Buffers;
use crate::{Offsets, TopicPartition};

/// The longest sleep, which is how often sinks and timers are looked at when nothing happens.
const TICK: Duration = Duration::from_millis(100);
/// The same for a tenant's pipeline with nothing to do, as a server has many of those.
const IDLE_TICK: Duration = Duration::from_secs(1);

/// What one turn takes on, at most, before it looks at everything else again.
const MESSAGES_A_TURN: usize = 4096;
const RECORDS_A_TURN: usize = 4096;

type Core = spouthost_core::Core<Batch, Routed>;

pub(crate) struct Driver {
    pipeline: Arc<Pipeline>,
    core: Core,
    consumer: Consumer,
    reader: Arc<OffsetReader>,
    owned: Owned,
    membership: Membership,
    lookups: Lookups,
    losses: Losses,
    survey: Survey,
    span: Span,
    stages: StageRunner,
    /// Its part in its tenant's budget.
    buffers: Option<Buffers>,
    /// Whether every partition is paused, those that are assigned later included.
    is_paused: bool,
    sinks: Sinks,
    committer: Committer,
    hooks: Hooks,
    journal: Journal,
    vitals: Vitals,
    /// Whether a partition that stops is held for an operator, and does not end the run.
    holds_stopped: bool,
    ending: Option<Ending>,
    data_losses: u64,
    control: Control,
    inbox: Receiver<Message>,
}

/// What other threads tell the driver.
enum Message {
    /// One of librdkafka's queues has something.
    Wake,
    Stages(stages::Event),
    Sink(usize, Report),
    Call(Box<dyn FnOnce(&mut Driver) + Send>),
}

impl Driver {
    fn run(mut self) -> anyhow::Result<Summary> {
        loop {
            let fetched = self.turn().unwrap_or_else(|error| {
                self.fail(error);
                false
            });
            if self.has_ended() {
                return self.close();
            }
            if !fetched {
                self.sleep();
            }
        }
    }

    /// Goes once round: `kafka -> core -> sandbox -> sink -> core -> kafka`. Returns whether there may be more to fetch.
    fn turn(&mut self) -> anyhow::Result<bool> {
        for _ in 0..self.inbox.len().min(MESSAGES_A_TURN) {
            let message = self.inbox.recv()?;
            self.receive(message);
        }
        let now = Instant::now();
        let polled = self.sinks.poll(&mut self.core, now);
        let served = self.serve_group(now).and_then(|()| self.poll_transaction());
        self.start_lookups(now);
        // Even after an error the core must go on, as it is what ends the drain.
        self.step(now).and(polled).and(served)?;
        self.tend(now)?;
        self.fetch()
    }

    fn sleep(&mut self) {
        let is_idle = self.core.in_flight().records == 0 && self.committer.is_idle() && self.ending.is_none();
        let tick = Instant::now() + if is_idle && self.buffers.is_some() { IDLE_TICK } else { TICK };
        let deadline = [self.core.poll_timeout(), self.stages.deadline(), self.sinks.deadline()]
            .into_iter()
            .flatten()
            .fold(tick, Instant::min);
        if let Ok(message) = self.inbox.recv_deadline(deadline) {
            self.receive(message);
        }
    }

    fn receive(&mut self, message: Message) {
        match message {
            Message::Wake => {}
            Message::Stages(event) => {
                if let Some(effect) = self.stages.handle(event, Instant::now()) {
                    self.carry_out(effect);
                }
            }
            Message::Sink(sink, report) => self.take_report(sink, report),
            Message::Call(call) => call(self),
        }
    }

    fn carry_out(&mut self, effect: Effect) {
        match effect {
            Effect::Transformed(transformed) => {
                self.sinks.preview(&mut self.core, &transformed.tuples);
                self.core.handle_transformed(transformed);
            }
            Effect::Failed(error) => self.fail(error),
            Effect::RetryHeld => self.retry_held(),
            Effect::Swapped { swapped, provider } => {
                if let Some(provider) = provider {
                    self.survey.replace_provider(provider);
                }
                (self.hooks.on_swap)(&swapped);
            }
        }
    }

    /// Lets a new version try the records that the old one held or stopped at.
    fn retry_held(&mut self) {
        if self.ending.is_some() {
            return;
        }
        for (_, id) in self.owned.iter() {
            if self.core.blocker(id).is_some_and(|blocker| matches!(blocker.wait, Wait::Hold | Wait::Stopped)) {
                // A record that cannot be tried again stays as it is.
                let _ = self.core.unstick(id, Remedy::Retry, None, Instant::now());
            }
        }
    }

    /// Lets the core decide, and does what it says.
    fn step(&mut self, now: Instant) -> anyhow::Result<()> {
        self.core.reconcile(now);
        let (mut pauses, mut reads) = (Vec::new(), Offsets::new());
        while let Some(action) = self.core.poll_action() {
            match action {
                Action::Read { partition, from } => match self.owned.name(partition) {
                    // The core says it again when the log has been checked.
                    Some(name) if self.lookups.contains(name) => pauses.push(name.clone()),
                    name => reads.extend(name.map(|name| (name.clone(), from))),
                },
                Action::Pause(partition) => pauses.extend(self.owned.name(partition).cloned()),
                Action::Transform(job) => self.stages.submit(self.owned.slot(job.partition), job),
                Action::Send(sending) => self.sinks.send(&mut self.core, sending),
                Action::DeadLetter(letter) => {
                    self.sinks.send_letter(&letter, letter.records.0.get(letter.index), self.stages.last_sha256());
                }
                Action::Cancel { sink, ids } => self.sinks.cancel(sink, ids),
                Action::Commit(offsets) => self.commit(&offsets),
                Action::Abort => self.committer.abort(),
                Action::Released { partition, uncommitted } => self.released(partition, uncommitted),
                Action::Notice(notice) => self.notice(notice),
            }
        }
        self.owned.forget_former();
        self.sinks.flush();
        self.steer(&pauses, &reads)?;
        self.finish_revoke()
    }

    fn steer(&mut self, pauses: &[TopicPartition], reads: &Offsets) -> anyhow::Result<()> {
        // Nothing is fetched during a rebalance, and afterwards the core says it all again.
        if !self.membership.is_steady() {
            return Ok(());
        }
        if !pauses.is_empty() {
            self.consumer.pause(pauses)?;
        }
        if reads.is_empty() { Ok(()) } else { self.consumer.read_from(reads) }
    }

    /// What goes by the clock.
    fn tend(&mut self, now: Instant) -> anyhow::Result<()> {
        self.stages.tick(now, self.owned.len());
        if let Some(buffers) = &mut self.buffers {
            let affordable = buffers.update(self.core.in_flight().bytes);
            self.core.set_max_bytes(affordable.min(self.pipeline.settings.max_in_flight.bytes));
        }
        self.committer.answer_waiters(&self.span.commits, now);
        self.journal.catch_up(now);
        self.take_pulse(now);
        if self.ending.is_none() {
            self.watch_ends(now);
            self.survey_if_due(now)?;
        }
        Ok(())
    }

    /// Hands the core what has been fetched, as far as it has room.
    fn fetch(&mut self) -> anyhow::Result<bool> {
        if self.ending.is_some() || !self.membership.is_steady() {
            return Ok(false);
        }
        let (mut room, mut fetched_any) = (self.core.room(), false);
        room.records = room.records.min(RECORDS_A_TURN);
        while room.records > 0 && room.bytes > 0 {
            let records = room.records.min(self.pipeline.max_poll_records.unwrap_or(usize::MAX));
            let Some(fetched) = self.consumer.fetch(crate::Bound { records, ..room }) else { break };
            if let Fetched::Records(records, _) = &fetched {
                room.records -= records.len();
                room.bytes = room.bytes.saturating_sub(records.bytes(0..records.len()));
            }
            fetched_any = true;
            self.take(fetched)?;
        }
        Ok(fetched_any)
    }

    fn take(&mut self, fetched: Fetched) -> anyhow::Result<()> {
        let Some(id) = self.owned.id(fetched.partition()) else { return Ok(()) };
        if self.lookups.contains(fetched.partition()) {
            return Ok(());
        }
        if !self.admit(id, &fetched) {
            return self.check_log(fetched.partition(), false);
        }
        match fetched {
            Fetched::Records(records, _) => {
                if let Some(end) = self.pipeline.settings.rate.and_then(|_| self.consumer.log_end(records.partition()))
                {
                    self.core.handle_log_end(id, end);
                }
                self.core.handle_records(id, Batch(Arc::new(records)));
            }
            Fetched::End(_, offset) => self.core.handle_position(id, offset),
            Fetched::OutOfRange(partition, _) => return self.check_log(&partition, true),
            Fetched::Trouble(partition, reason) => self.journal.warn(format_args!("{partition}: {reason}")),
            Fetched::Unreadable(_, reason) => {
                let position = self.core.status(id).map_or(0, |status| status.position);
                return Err(anyhow!("cannot read the records at {}: {reason}", self.owned.place(id, position)));
            }
        }
        Ok(())
    }

    /// Whether what was fetched is of the log that has been read so far.
    fn admit(&mut self, id: PartitionId, fetched: &Fetched) -> bool {
        let (epoch, end) = match fetched {
            Fetched::Records(records, epoch) => (*epoch, records.offsets().last().map_or(0, |last| last + 1)),
            Fetched::End(partition, end) => (self.consumer.epoch_before(partition, *end), *end),
            Fetched::OutOfRange(..) | Fetched::Unreadable(..) | Fetched::Trouble(..) => return true,
        };
        let topic_id = self.consumer.topic_id(&fetched.partition().topic);
        self.owned.log_mut(id).is_some_and(|log| log.admit(topic_id, epoch, end))
    }
}
