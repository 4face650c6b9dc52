//! A child process that speaks Storm's multi-lang protocol.

mod child;
mod message;
mod process;
mod session;

use std::ops::Range;
use std::sync::mpsc as blocking;

use anyhow::bail;
use spouthost_core::SinkPolicy;
use tokio::sync::mpsc;

use self::process::{BoltProcess, BoltRequest};
use super::{Context, Delivery, Sink};
use crate::model::io_runtime;
use crate::{config, invalid};

/// The driver's handle on a [`BoltProcess`].
pub(super) struct BoltSink {
    requests: mpsc::UnboundedSender<BoltRequest>,
    /// The task sends one message, on how the first start went, and closes this when it ends.
    life: blocking::Receiver<Result<(), String>>,
    policy: SinkPolicy,
}

impl BoltSink {
    /// Blocks until the bolt is ready for tuples.
    pub(super) fn start(config: &config::BoltSink, context: Context<'_>) -> anyhow::Result<Self> {
        let (requests, inbox) = mpsc::unbounded_channel();
        let (started, life) = blocking::channel();
        io_runtime()?.spawn(BoltProcess::new(config, &context, inbox).run(started));
        // The sink times tuples out itself, as only it can tell a tuple that hangs the bolt from those behind it.
        let policy = SinkPolicy::Single { concurrency: config.concurrency, order: config.order, times_out: false };
        match life.recv() {
            Ok(Ok(())) => Ok(Self { requests, life, policy }),
            Ok(Err(how)) => Err(invalid!("the bolt {:?} {how}", config.command.first().map_or("", String::as_str))),
            Err(_) => bail!("the bolt was stopped as it started"),
        }
    }

    fn request(&self, request: BoltRequest) {
        // A task that has ended has already reported why.
        let _ = self.requests.send(request);
    }
}

impl Sink for BoltSink {
    fn policy(&self) -> SinkPolicy {
        self.policy
    }

    fn send(&mut self, delivery: Delivery) {
        self.request(BoltRequest::Send(delivery));
    }

    fn cancel(&mut self, ids: Range<u64>) {
        self.request(BoltRequest::Cancel(ids));
    }
}

impl Drop for BoltSink {
    /// Lets the bolt exit by itself.
    fn drop(&mut self) {
        self.request(BoltRequest::Stop);
        let _ = self.life.recv_timeout(child::GRACE * 2);
    }
}
