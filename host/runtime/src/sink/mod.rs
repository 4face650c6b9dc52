//! Where tuples go, and the trait [`Sink`] for a destination of your own.
//!
//! A sink carries tuples and gives verdicts. Order, concurrency, retries, back-off, outages and dead letters are the
//! pipeline's, so they are the same for every sink.

mod bolt;
mod context;
mod dead_letters;
mod delivery;
mod drop;
mod encoded;
mod encoder;
mod fields;
mod guarded;
mod http;
mod item;
mod kafka;
mod postgres;
mod queue;
mod report;
mod routed;
mod sinks;
mod stdout;
#[cfg(test)]
mod testing;
mod trial;

use std::ops::Range;

pub use spouthost_core::SinkPolicy;

use self::context::Context;
pub use self::delivery::Delivery;
pub(crate) use self::encoded::Encoded;
pub(crate) use self::encoder::SinkEncoder;
pub(crate) use self::guarded::Guarded;
pub(crate) use self::kafka::{Cut, Sources};
pub(crate) use self::report::{Report, Reporter};
pub(crate) use self::routed::{Coded, Routed};
pub(crate) use self::sinks::{OwnSink, SinkSetup, Sinks};
pub(crate) use self::stdout::write_lines;
#[doc(hidden)]
pub use self::trial::SinkTrial;
use crate::{Order, TopicPartition};

/// A destination for tuples. [`Runner::sink`](crate::Runner::sink) runs a pipeline into one.
///
/// ```no_run
/// use std::sync::mpsc;
///
/// use spouthost::Runner;
/// use spouthost::config::{Overrides, Pipeline};
/// use spouthost::sink::{Delivery, Sink};
///
/// struct Invoices(mpsc::Sender<Delivery>);
///
/// impl Sink for Invoices {
///     fn send(&mut self, delivery: Delivery) {
///         self.0.send(delivery).expect("the thread outlives the sink");
///     }
/// }
///
/// # fn store(_: &str) -> std::io::Result<()> { Ok(()) }
/// let (sender, deliveries) = mpsc::channel::<Delivery>();
/// std::thread::spawn(move || {
///     for delivery in deliveries {
///         match delivery.tuples().try_for_each(|tuple| store(&tuple.to_json())) {
///             Ok(()) => delivery.ack(),
///             Err(error) => delivery.unavailable(&error.to_string(), None),
///         }
///     }
/// });
/// let pipeline = Pipeline::load("orders.toml".as_ref(), &Overrides::default())?;
/// Runner::new(pipeline).sink(Invoices(sender)).start()?.wait()?;
/// # anyhow::Ok(())
/// ```
///
/// # Threads
///
/// Every method is called on the pipeline's thread, which also polls Kafka, so none may block. Hand each [`Delivery`]
/// to a thread or task of your own, and give its verdict from there. The sink is dropped when the run ends.
///
/// A panic in a method ends the run with an error. What was not acked is read again by the next run, except under
/// at-most-once.
///
/// # Verdicts
///
/// Each delivery is owed one verdict, in any order. Only the first counts, and a tuple that is sent again comes in a
/// new delivery. Under at-least-once, no offset is committed before its tuples are acked or its record is given up.
///
/// Silence for `retry.timeout` is a failure, if the [`policy`](Self::policy) says that tuples time out. Otherwise a
/// delivery that is dropped with no verdict holds up its partition's commit for ever.
pub trait Sink: Send + 'static {
    /// Starts sending these tuples.
    fn send(&mut self, delivery: Delivery);

    /// How the sink takes its tuples. This is asked once.
    ///
    /// By default each delivery is one tuple, 16 may await their verdicts, those of one key wait for each other, and
    /// they time out. A [`SinkPolicy::Bulk`] sink gets many tuples at a time, and must itself keep their order.
    fn policy(&self) -> SinkPolicy {
        SinkPolicy::Single { concurrency: 16, order: Order::Key, times_out: true }
    }

    /// Pushes out what [`send`](Self::send) has buffered. This follows each round of sends, and is no timer.
    fn flush(&mut self) {}

    /// How many more tuples fit in the sink's own queue. This is asked again after each of its reports.
    #[doc(hidden)]
    fn room(&mut self) -> usize {
        usize::MAX
    }

    /// These ids were rewound, revoked or timed out. A sink that still holds one unsent may withdraw it.
    #[doc(hidden)]
    fn cancel(&mut self, _ids: Range<u64>) {}

    /// A partition is paused or revoked, or is read again. A sink with a long queue may withdraw its tuples.
    #[doc(hidden)]
    fn set_wanted(&mut self, _partition: &TopicPartition, _wanted: bool) {}
}
