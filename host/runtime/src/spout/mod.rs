//! [`Spout`] hands tuples to its caller, who acks or fails them at any time.

mod builder;
mod handoff;

use std::fmt;
use std::num::ParseIntError;
use std::pin::Pin;
use std::str::FromStr;
use std::sync::{Arc, OnceLock};
use std::task::{Context, Poll};
use std::time::Duration;

use anyhow::{anyhow, ensure};
use parking_lot::Mutex;
use spouthost_core::Verdict;

pub use self::builder::SpoutBuilder;
use self::handoff::Handoff;
use crate::batch::{Stream, Tuple};
use crate::config::Position;
use crate::model::printable;
use crate::sink::{Delivery, Report, Reporter};
use crate::{Control, Offsets, Running, Summary, TopicPartition};

/// Reads Kafka through a transformer, hands out the tuples, and commits an offset once all before it is acked.
///
/// A thread of its own polls and commits, so a slow caller stays in its group. Every method takes `&self`: share it
/// between threads or tasks with an [`Arc`].
///
/// ```no_run
/// use std::time::Duration;
///
/// use spouthost::config::Properties;
/// use spouthost::{DefaultConsumerFactory, Next, Spout};
///
/// let properties = Properties::from_pairs([("bootstrap.servers", "localhost:9092"), ("group.id", "billing")])?;
/// let spout = Spout::builder(DefaultConsumerFactory::new(properties)).topics(["orders"]).build()?;
/// loop {
///     match spout.next_tuple(Duration::from_secs(1))? {
///         Next::Tuple(emitted) => {
///             println!("{:?}", emitted.tuple().value());
///             spout.ack(emitted.id());
///         }
///         Next::Idle => {}
///         Next::Ended => break,
///     }
/// }
/// spout.close()?;
/// # anyhow::Ok(())
/// ```
pub struct Spout {
    handoff: Arc<Handoff>,
    reporter: Arc<OnceLock<Reporter>>,
    control: Control,
    streams: Arc<[Stream]>,
    /// Whether tuples await verdicts. Under at-most-once a tuple is done with when it is taken.
    tracks: bool,
    running: Mutex<Option<Running>>,
    outcome: OnceLock<Result<Summary, String>>,
}

/// What [`Spout::next_tuple`] found.
#[derive(Debug)]
pub enum Next {
    /// A tuple, to be acked or failed.
    Tuple(EmittedTuple),
    /// Nothing came in time.
    Idle,
    /// The run has reached its end, or was closed.
    Ended,
}

/// One sending of a tuple. It keeps its whole batch in memory, so keep only the [`id`](Self::id) for long.
pub struct EmittedTuple {
    id: Option<TupleId>,
    delivery: Delivery,
}

/// Names one sending of a tuple, and is never used again by its [`Spout`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct TupleId(u64);

/// The tuples of a [`Spout`], as an asynchronous stream. It ends with the run, after its error if it failed.
pub struct TupleStream<'a> {
    spout: &'a Spout,
    ended: bool,
}

impl Spout {
    /// The next tuple, waiting for at most `timeout`. An error means that the run has failed, and is over.
    pub fn next_tuple(&self, timeout: Duration) -> anyhow::Result<Next> {
        match self.handoff.take(timeout) {
            Poll::Ready(Some(delivery)) => Ok(Next::Tuple(self.emit(delivery))),
            Poll::Ready(None) => self.outcome().map(|_| Next::Ended),
            Poll::Pending => Ok(Next::Idle),
        }
    }

    /// The same tuples as [`next_tuple`](Self::next_tuple), for tokio or any other executor.
    ///
    /// ```no_run
    /// # async fn bill(spout: spouthost::Spout) -> anyhow::Result<()> {
    /// let mut tuples = spout.tuples();
    /// while let Some(emitted) = tuples.next().await {
    ///     spout.ack(emitted?.id());
    /// }
    /// # Ok(())
    /// # }
    /// ```
    pub fn tuples(&self) -> TupleStream<'_> {
        TupleStream { spout: self, ended: false }
    }

    /// The tuple is done. A late, repeated or missing id changes nothing.
    pub fn ack(&self, id: impl Into<Option<TupleId>>) {
        self.judge(id.into(), Verdict::Ack);
    }

    /// The tuple has failed, which costs its record an attempt. `reason` goes into the log and the dead letter.
    pub fn fail(&self, id: impl Into<Option<TupleId>>, reason: &str) {
        self.judge(id.into(), Verdict::Fail(printable(reason).into()));
    }

    /// The streams that the transformer declared.
    pub fn streams(&self) -> &[Stream] {
        &self.streams
    }

    /// The partitions that this member reads now.
    pub fn assignment(&self) -> anyhow::Result<Vec<TopicPartition>> {
        Ok(self.control.status()?.partitions.into_keys().collect())
    }

    /// Goes on from `position` on these assigned partitions, and returns the offsets that this means.
    ///
    /// Tuples from before it are no longer handed out, and their acks no longer count.
    pub fn seek(&self, partitions: &[TopicPartition], position: &Position) -> anyhow::Result<Offsets> {
        self.control.seek(partitions, position)
    }

    /// Hands out no more tuples of these assigned partitions, but for those that at-most-once has already committed.
    pub fn pause(&self, partitions: &[TopicPartition]) -> anyhow::Result<()> {
        self.control.pause(partitions)
    }

    /// Undoes [`pause`](Self::pause).
    pub fn resume(&self, partitions: &[TopicPartition]) -> anyhow::Result<()> {
        self.control.resume(partitions)
    }

    /// The offset from which an assigned partition's next tuples are made.
    pub fn position(&self, partition: &TopicPartition) -> anyhow::Result<i64> {
        let status = self.control.status()?.partitions.remove(partition);
        let status = status.ok_or_else(|| anyhow!("{partition} is not assigned to this member"))?;
        Ok(self.handoff.lowest_offset(partition).unwrap_or(status.sent_to.max(status.commit_point)))
    }

    /// The group's committed offset for any partition, as the broker has it.
    pub fn committed(&self, partition: &TopicPartition) -> anyhow::Result<Option<i64>> {
        ensure!(crate::is_legal_topic(&partition.topic), "{partition} has an illegal name");
        Ok(self.control.committed(std::slice::from_ref(partition))?.remove(partition))
    }

    /// Commits what has been acked so far, waits for that, and returns the offsets.
    pub fn commit_sync(&self) -> anyhow::Result<Offsets> {
        self.control.commit_sync()
    }

    /// Commits what has been acked so far. The result goes to [`SpoutBuilder::on_commit`].
    pub fn commit_async(&self) {
        self.control.commit_async();
    }

    /// The pipeline's status, and [`Control::stop`], which unlike [`close`](Self::close) waits for acks.
    pub fn control(&self) -> &Control {
        &self.control
    }

    /// Commits what has been acked so far, and leaves the group. Dropping a `Spout` does the same.
    pub fn close(&self) -> anyhow::Result<Summary> {
        self.control.abandon();
        ensure!(!self.control.is_driver_thread(), "a callback cannot wait for the pipeline that is calling it");
        self.outcome()
    }

    fn emit(&self, delivery: Delivery) -> EmittedTuple {
        let id = delivery.first_id;
        self.report(if self.tracks { Report::Taken(id) } else { Report::Verdict(delivery.ids(), Verdict::Ack) });
        EmittedTuple { id: self.tracks.then_some(TupleId(id)), delivery }
    }

    fn judge(&self, id: Option<TupleId>, verdict: Verdict) {
        if let Some(TupleId(id)) = id {
            self.report(Report::Verdict(id..id.saturating_add(1), verdict));
        }
    }

    fn report(&self, report: Report) {
        if let Some(reporter) = self.reporter.get() {
            reporter.report(report);
        }
    }

    /// Waits for the run to end.
    fn outcome(&self) -> anyhow::Result<Summary> {
        let wait = || self.running.lock().take().map_or(Err(anyhow!("the pipeline has ended")), Running::wait);
        self.outcome.get_or_init(|| wait().map_err(|error| format!("{error:#}"))).clone().map_err(anyhow::Error::msg)
    }
}

impl Drop for Spout {
    fn drop(&mut self) {
        if self.outcome.get().is_none()
            && let Err(error) = self.close()
        {
            tracing::warn!("{error:#}");
        }
    }
}

impl EmittedTuple {
    /// The id to ack or fail. Under at-most-once a tuple has none.
    pub fn id(&self) -> Option<TupleId> {
        self.id
    }

    /// The tuple's stream, values, headers and source record.
    pub fn tuple(&self) -> Tuple<'_> {
        self.delivery.routed.get(self.delivery.sink, self.delivery.range.start)
    }
}

/// Leaves the payload out.
impl fmt::Debug for EmittedTuple {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let record = self.tuple().record();
        write!(
            f,
            "tuple {:?} of topic {} partition {} offset {}",
            self.id, record.topic, record.partition, record.offset
        )
    }
}

impl fmt::Display for TupleId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl FromStr for TupleId {
    type Err = ParseIntError;

    fn from_str(text: &str) -> Result<Self, ParseIntError> {
        text.parse().map(Self)
    }
}

impl TupleStream<'_> {
    /// The next tuple. It is safe to cancel.
    pub async fn next(&mut self) -> Option<anyhow::Result<EmittedTuple>> {
        std::future::poll_fn(|context| futures_core::Stream::poll_next(Pin::new(&mut *self), context)).await
    }
}

impl futures_core::Stream for TupleStream<'_> {
    type Item = anyhow::Result<EmittedTuple>;

    fn poll_next(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        self.spout.handoff.poll_take(context.waker()).map(|taken| match taken {
            Some(delivery) => Some(Ok(self.spout.emit(delivery))),
            // The sinks are the last thing that the pipeline's thread closes, so this hardly waits.
            None => self.spout.outcome().err().filter(|_| !std::mem::replace(&mut self.ended, true)).map(Err),
        })
    }
}
