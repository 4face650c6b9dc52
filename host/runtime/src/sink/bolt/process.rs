//! Runs a bolt, carries its [`Session`]'s bytes, and starts it again when it dies or hangs.

use std::ops::Range;
use std::path::PathBuf;
use std::sync::mpsc as blocking;
use std::time::{Duration, Instant};

use spouthost_core::{Retry, Verdict};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::process::{ChildStdin, ChildStdout};
use tokio::sync::mpsc;
use tokio::time::{Interval, MissedTickBehavior, interval, sleep};

use super::child::Child;
use super::message::{self, TICK_SECONDS};
use super::session::Session;
use crate::batch::Stream;
use crate::config;
use crate::model::frames::{Frames, MAX_FRAME};
use crate::sink::queue::Queue;
use crate::sink::{Context, Delivery, Report, Reporter, stdout};

/// The least time that a bolt is given to set itself up.
const START_TIME: Duration = Duration::from_secs(60);

const SECOND: Duration = Duration::from_secs(1);

pub(super) enum BoltRequest {
    Send(Delivery),
    Cancel(Range<u64>),
    Stop,
}

pub(super) struct BoltProcess {
    command: Vec<String>,
    dir: PathBuf,
    conf: serde_json::Map<String, serde_json::Value>,
    /// The time between ticks, unless there are none.
    tick: Option<Duration>,
    expects_ticks: bool,
    /// The streams that the bolt is told of in its handshake.
    streams: Vec<Stream>,
    retry: Retry,
    reporter: Reporter,
    inbox: mpsc::UnboundedReceiver<BoltRequest>,
    waiting: Queue,
    /// Runs that have ended since the last ack.
    deaths: u32,
}

/// Why a run of the bolt ended.
enum End {
    /// Its output closed.
    Exited,
    /// It is of no more use, for this reason.
    Broken(String),
    /// A swapped plugin has other fields, which only a handshake can tell it.
    Outdated,
    Stop,
}

type StartReply = blocking::Sender<Result<(), String>>;

impl BoltProcess {
    pub(super) fn new(
        config: &config::BoltSink,
        context: &Context<'_>,
        inbox: mpsc::UnboundedReceiver<BoltRequest>,
    ) -> Self {
        let asked = config
            .conf
            .get(TICK_SECONDS)
            .and_then(|seconds| seconds.as_u64())
            .filter(|seconds| (1..1 << 32).contains(seconds));
        let asked = config.tick.or(asked.map(Duration::from_secs));
        let tick = config.ticks.then(|| asked.unwrap_or(SECOND));
        Self {
            command: config.command.clone(),
            dir: config.folder.clone(),
            conf: message::conf(&config.conf, context.pipeline, context.retry.timeout, tick),
            tick,
            expects_ticks: asked.is_some(),
            streams: context.streams.to_vec(),
            retry: context.retry.clone(),
            reporter: context.reporter.clone(),
            inbox,
            waiting: Queue::default(),
            deaths: 0,
        }
    }

    /// Tells `started` how the first start went, and ends if it went badly.
    pub(super) async fn run(mut self, started: StartReply) {
        let mut first = Some(&started);
        while let Some((how, was_ready)) = self.run_once(&mut first).await {
            if let Some(started) = first {
                let _ = started.send(Err(how));
                return;
            }
            self.deaths = self.deaths.saturating_add(1);
            let wait = self.retry.backoff.after(self.deaths);
            tracing::warn!("the bolt {how}; starting it again in {wait:?}");
            if !was_ready {
                self.refuse_waiting(&how);
            }
            if self.back_off(wait).await.is_some() {
                return;
            }
        }
    }

    /// How the run ended and whether the bolt was ever ready, or `None` to stop.
    async fn run_once(&mut self, first: &mut Option<&StartReply>) -> Option<(String, bool)> {
        let (mut child, stdin, mut stdout) = match Child::spawn(&self.command, &self.dir) {
            Ok(spawned) => spawned,
            Err(error) => return Some((format!("cannot be started: {error}"), false)),
        };
        let mut handshake = Vec::new();
        message::write_handshake(&self.conf, &self.streams, child.pid_dir(), &mut handshake);
        let mut session = Session::new(handshake, self.retry.timeout);
        session.expects_ticks = self.expects_ticks;
        let how = match self.converse(&mut session, &mut child, stdin, &mut stdout, first).await {
            End::Broken(how) => how,
            End::Exited => child.finish(stdout).await,
            End::Outdated => {
                child.finish(stdout).await;
                "was stopped, as its input has new fields".to_owned()
            }
            End::Stop => {
                child.finish(stdout).await;
                return None;
            }
        };
        let how = session.end(&how);
        self.publish(&mut session).await.is_none().then_some((how, session.is_ready()))
    }

    async fn converse(
        &mut self,
        session: &mut Session,
        child: &mut Child,
        mut stdin: ChildStdin,
        stdout: &mut ChildStdout,
        first: &mut Option<&StartReply>,
    ) -> End {
        let mut frames = Frames::new(MAX_FRAME);
        let mut buffer = vec![0; 64 << 10];
        let born = Instant::now();
        let mut exited = false;
        let mut heartbeats = every(SECOND);
        let mut ticks = every(self.tick.unwrap_or(SECOND));
        loop {
            let end = tokio::select! {
                request = self.inbox.recv() => self.accept(request),
                read = stdout.read(&mut buffer) => match read {
                    Ok(length @ 1..) => receive(session, &mut frames, &buffer[..length]).err(),
                    _ => Some(End::Exited),
                },
                written = stdin.write(&session.input), if !session.input.is_empty() => {
                    // A bolt that no longer reads is found out by its exit or its silence.
                    session.input.drain(..written.unwrap_or(session.input.len()));
                    None
                }
                // What it wrote before it exited is still to be read.
                _ = child.wait(), if !exited => {
                    exited = true;
                    None
                }
                _ = heartbeats.tick() => self.check_health(session, born),
                _ = ticks.tick(), if self.tick.is_some() && session.is_ready() => {
                    session.tick(ticks.period(), Instant::now());
                    None
                }
            };
            if let Some(started) = first.take_if(|_| session.is_ready()) {
                let _ = started.send(Ok(()));
            }
            if let Some(end) = self.publish(session).await.or(end).or_else(|| self.hand_over(session, exited)) {
                return end;
            }
        }
    }

    fn accept(&mut self, request: Option<BoltRequest>) -> Option<End> {
        match request {
            Some(BoltRequest::Send(delivery)) => self.waiting.push(delivery),
            Some(BoltRequest::Cancel(ids)) => {
                self.waiting.withdraw(&ids);
            }
            Some(BoltRequest::Stop) | None => return Some(End::Stop),
        }
        None
    }

    fn check_health(&self, session: &mut Session, born: Instant) -> Option<End> {
        let now = Instant::now();
        let start_time = START_TIME.max(self.retry.timeout);
        if !session.is_ready() && now - born > start_time {
            return Some(End::Broken(format!("did not answer the multi-lang handshake in {start_time:?}")));
        }
        if session.is_hung(now) {
            return Some(End::Broken(format!("hung for {:?}", self.retry.timeout)));
        }
        if session.is_ready() {
            session.heartbeat(now);
        }
        None
    }

    fn hand_over(&mut self, session: &mut Session, exited: bool) -> Option<End> {
        while session.is_ready()
            && !exited
            && let Some(next) = self.waiting.front()
        {
            if next.tuples().any(|tuple| !self.streams.contains(tuple.stream())) {
                let streams = next.routed.all().streams();
                return session.is_idle().then(|| {
                    self.streams = streams.to_vec();
                    End::Outdated
                });
            }
            let delivery = self.waiting.pop(1)?;
            self.reporter.report(Report::Taken(delivery.first_id));
            session.send(delivery, Instant::now());
        }
        None
    }

    /// Writes what the bolt emitted, and only then reports the verdicts that came with or after it.
    async fn publish(&mut self, session: &mut Session) -> Option<End> {
        if !session.emitted.is_empty() {
            let lines = std::mem::take(&mut session.emitted);
            let since = Instant::now();
            let written = tokio::task::spawn_blocking(move || stdout::write_lines(&lines)).await;
            if let Err(error) = written.unwrap_or_else(|error| Err(error.into())) {
                self.reporter.report(stdout::failure(error));
                return Some(End::Stop);
            }
            session.excuse(since.elapsed());
        }
        for (id, verdict) in session.verdicts.drain(..) {
            if verdict == Verdict::Ack {
                self.deaths = 0;
            }
            self.reporter.verdict(id, verdict);
        }
        None
    }

    /// Tuples wait quietly through a restart, but one that fails is an outage.
    fn refuse_waiting(&mut self, how: &str) {
        let reason = format!("the bolt {how}").into();
        let verdict = Verdict::Unavailable { reason, may_have_arrived: false, retry_after: None };
        while let Some(delivery) = self.waiting.pop(usize::MAX) {
            delivery.judge(verdict.clone());
        }
    }

    async fn back_off(&mut self, wait: Duration) -> Option<End> {
        let mut over = std::pin::pin!(sleep(wait));
        loop {
            tokio::select! {
                () = &mut over => return None,
                request = self.inbox.recv() => if let Some(end) = self.accept(request) { return Some(end) },
            }
        }
    }
}

fn every(period: Duration) -> Interval {
    let mut timer = interval(period.max(Duration::from_millis(1)));
    timer.set_missed_tick_behavior(MissedTickBehavior::Delay);
    timer.reset();
    timer
}

fn receive(session: &mut Session, frames: &mut Frames, bytes: &[u8]) -> Result<(), End> {
    frames.feed(bytes);
    while let Some(frame) = frames.take().map_err(|error| End::Broken(format!("cannot be understood: {error}")))? {
        session.receive(&frame, Instant::now()).map_err(|error| End::Broken(error.to_string()))?;
    }
    Ok(())
}
