//! Everything that other threads can tell the driver, and the mailbox through which they do.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use anyhow::anyhow;
use crossbeam_channel::{Receiver, Sender};
use spouthost_core::member::{Answer, QuestionId};

use super::Status;
use super::discovery::Discovered;
use super::log_ends::EndsLookup;
use crate::inspection::{Blocker, Inspection};
use crate::kafka::{Consumer, Lookup, OffsetReader, Statistics, Waker};
use crate::model::Reply;
use crate::state::{LocalCopy, OnSeek, StateEvent};
use crate::{Offsets, Remedy, TopicPartition, sink, stages};

pub(super) enum Event {
    /// A Kafka client has queued something.
    Wake,
    Stages(stages::StageEvent),
    Sink(usize, sink::Report),
    State(StateEvent),
    /// A lookup's table can answer, and could not before.
    TableReady,
    /// The cluster's answer to one of the member's questions.
    Answer(QuestionId, anyhow::Result<Answer>),
    Discovered(Discovered),
    /// Where the logs end, for the lag.
    LogEnds(anyhow::Result<Offsets>),
    ConsumerCreated(anyhow::Result<Box<Consumer>>),
    /// Work on another thread could not be started, or has panicked.
    Failed(anyhow::Error),
    Request(Request),
}

/// What a [`Control`](super::Control) asks for.
pub(super) enum Request {
    Stop,
    /// Ends the run without waiting for verdicts, as the library's caller wants no more tuples.
    Close,
    Status(Reply<Status>),
    Seek(Offsets, Option<OnSeek>, Reply<()>),
    SetPaused(Vec<TopicPartition>, bool, Reply<()>),
    SetAllPaused(bool, Reply<()>),
    IsPaused(Reply<bool>),
    Commit,
    /// The reply comes when the commit has succeeded, or its time is up.
    CommitAndWait(Reply<Offsets>),
    Unstick {
        partition: TopicPartition,
        remedy: Remedy,
        offset: Option<i64>,
        reply: Reply<Blocker>,
    },
    /// Looks up the ends of the logs, unless they are fresh.
    LookUpEnds(Reply<Option<EndsLookup>>),
    /// The clients' statistics come unparsed, so that the caller's thread does that work.
    Inspect(Reply<(Inspection, Vec<(String, Statistics)>)>),
    /// The local copy, which the caller reads on its own thread.
    State(Reply<Arc<LocalCopy>>),
    /// The clients with which the caller can ask Kafka on its own thread. Only a pipeline with a group has a `Lookup`.
    Lookups(Reply<(Arc<OffsetReader>, Option<Lookup>)>),
}

/// Sends events to one driver. Once its run has ended, they are dropped.
#[derive(Clone)]
pub(super) struct Mailbox(Sender<Event>);

impl Mailbox {
    pub(super) fn new() -> (Self, Receiver<Event>) {
        let (sender, inbox) = crossbeam_channel::unbounded();
        (Self(sender), inbox)
    }

    pub(super) fn send(&self, event: Event) {
        let _ = self.0.send(event);
    }

    /// Sends a request, and waits for its answer.
    pub(super) fn ask<T>(&self, request: impl FnOnce(Reply<T>) -> Request) -> anyhow::Result<T> {
        Reply::wait(|reply| self.send(Event::Request(request(reply))))
    }

    pub(super) fn waker(&self) -> Waker {
        self.waker_with(|| Event::Wake)
    }

    pub(super) fn waker_with(&self, event: fn() -> Event) -> Waker {
        let mailbox = self.clone();
        Arc::new(move || mailbox.send(event()))
    }

    pub(super) fn state_events(&self) -> Box<dyn Fn(StateEvent) + Send + Sync> {
        let mailbox = self.clone();
        Box::new(move |event| mailbox.send(Event::State(event)))
    }

    pub(super) fn stage_events(&self) -> stages::EventSender {
        let mailbox = self.clone();
        stages::EventSender::new(move |event| mailbox.send(Event::Stages(event)))
    }

    pub(super) fn sink_reports(&self) -> Arc<dyn Fn(usize, sink::Report) + Send + Sync> {
        let mailbox = self.clone();
        Arc::new(move |sink, report| mailbox.send(Event::Sink(sink, report)))
    }

    /// Does `work` on a thread of its own, and sends the event that it returns.
    ///
    /// A pool would let one pipeline's unanswered lookups hold up another's.
    pub(super) fn spawn_blocking(&self, work: impl FnOnce() -> Event + Send + 'static) {
        let mailbox = self.clone();
        let span = tracing::Span::current();
        let spawned = std::thread::Builder::new().name("spout-lookup".into()).spawn(move || {
            let event = catch_unwind(AssertUnwindSafe(|| span.in_scope(work)));
            mailbox.send(event.unwrap_or_else(|_| Event::Failed(anyhow!("one of the pipeline's threads panicked"))));
        });
        if let Err(error) = spawned {
            self.send(Event::Failed(anyhow!(error).context("cannot start a thread")));
        }
    }
}
