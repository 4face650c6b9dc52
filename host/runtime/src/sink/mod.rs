//! Where tuples go.
//!
//! A sink only carries tuples and reports verdicts. Order, concurrency, timeouts, retries, back-off and outages are
//! the core's, so they are the same for every sink and are checked by its simulation.

mod bolt;
mod dead_letters;
mod delivery;
mod drop;
mod http;
mod kafka;
mod outage;
mod queue;
mod stdout;
#[cfg(test)]
mod testing;

use std::ops::Range;
use std::sync::Arc;

use spouthost_core::{Retry, SinkPolicy, Verdict};
use tokio::runtime::Handle;

pub(crate) use self::dead_letters::DeadLetterSink;
pub(crate) use self::delivery::{Delivery, Routed};
pub(crate) use self::kafka::KafkaSink;
pub(crate) use self::stdout::write_lines;
use crate::TopicPartition;
use crate::batch::Stream;
use crate::config::SinkKind;

/// A destination for tuples. Every method runs on the driver's thread and must not block.
pub(crate) trait Sink: Send {
    /// How the core hands tuples to this sink.
    fn policy(&self) -> SinkPolicy;

    /// How many more tuples it can take right now, within its policy.
    fn room(&mut self) -> usize {
        usize::MAX
    }

    /// Why it is unavailable, while it is.
    fn obstacle(&self) -> Option<Arc<str>> {
        None
    }

    /// Under at-most-once, shows it tuples before they are committed.
    fn expect(&mut self, _tuples: &Routed) {}

    /// Whether it could take the tuples that it was told to expect, as far as it can know.
    fn is_ready(&self) -> bool {
        true
    }

    /// Starts sending. Each id of `delivery` is owed a verdict, unless the sink's policy lets it time out.
    fn send(&mut self, delivery: Delivery);

    /// The core no longer wants these ids: their record was rewound, revoked or timed out.
    ///
    /// A sink that still holds one unsent drops it and reports [`Verdict::Withdrawn`].
    fn cancel(&mut self, _ids: Range<u64>) {}

    /// A partition is paused or revoked, or is read again. A sink with a long queue may withdraw its tuples.
    fn set_wanted(&mut self, _partition: &TopicPartition, _wanted: bool) {}

    /// Called after every round of sends, and at least ten times a second: push out what is buffered.
    fn flush(&mut self) {}
}

/// Starts any sink but a [`KafkaSink`], which needs a producer. For a bolt, this blocks until its process is ready.
pub(crate) fn start(kind: &SinkKind, context: Context<'_>) -> anyhow::Result<Box<dyn Sink>> {
    Ok(match kind {
        SinkKind::Stdout => Box::new(stdout::StdoutSink::start(context.reporter)?),
        SinkKind::Http(config) => Box::new(http::HttpSink::start(config, context)?),
        SinkKind::Bolt(config) => Box::new(bolt::BoltSink::start(config, context)?),
        SinkKind::Drop => Box::new(drop::DropSink(context.reporter)),
        SinkKind::Kafka(_) => anyhow::bail!("a Kafka sink needs a producer"),
    })
}

/// What a sink is told of its pipeline when it starts.
pub(crate) struct Context<'a> {
    pub(crate) pipeline: &'a str,
    /// Sets this pipeline's idempotency keys apart from others': its group, or else its name. A redrive keeps it.
    pub(crate) identity: &'a str,
    /// The streams that go to this sink.
    pub(crate) streams: &'a [Stream],
    pub(crate) retry: &'a Retry,
    /// Has threads of its own, with I/O and time enabled.
    pub(crate) runtime: &'a Handle,
    pub(crate) reporter: Reporter,
}

/// What a sink tells the driver.
#[derive(Debug)]
pub(crate) enum Report {
    /// The tuple has really left, which starts its timeout.
    Taken(u64),
    /// One verdict on each of these ids.
    Verdict(Range<u64>, Verdict),
    /// A verdict on one id, with the receiver's own words for it. They may quote the record, so they are never logged.
    Explained(u64, Verdict, Arc<str>),
    /// Nobody reads this sink's output any more, so the run ends quietly.
    Closed,
    /// The sink can never work again, so the run fails.
    Broken(anyhow::Error),
}

/// A sink's way back to the driver, from any thread.
#[derive(Clone)]
pub(crate) struct Reporter(Arc<dyn Fn(Report) + Send + Sync>);

impl Reporter {
    pub(crate) fn new(receive: impl Fn(Report) + Send + Sync + 'static) -> Self {
        Self(Arc::new(receive))
    }

    pub(crate) fn report(&self, report: Report) {
        (self.0)(report);
    }

    pub(crate) fn verdict(&self, id: u64, verdict: Verdict) {
        self.report(Report::Verdict(id..id + 1, verdict));
    }
}
