//! The Produce port: a batch of records goes in, and verdicts on them come out.
//!
//! The sinks that write to one cluster share a producer, and know it only by this trait.

use std::ops::Range;
use std::sync::Arc;
use std::time::Instant;

use parking_lot::Mutex;
use spouthost_core::{Availability, Verdict};

use super::Statistics;
use crate::batch::Header;

/// Writes records to one cluster. No method blocks, and whatever needs a [`poll`](Self::poll) wakes the driver.
pub(crate) trait Produce: Send {
    /// Whether `topic` can take a record now, for `partition` if one is named. A topic gets ready only in a poll.
    ///
    /// With `create_like`, a missing topic is made with as many partitions as that source topic.
    fn find(&mut self, topic: &str, partition: Option<i32>, create_like: Option<&str>) -> Found;

    /// Sends a batch to topics that were found since the lock was taken. Each partition gets its records in order.
    fn send(&mut self, sink: usize, envelopes: &[Envelope], contents: &mut dyn Contents);

    /// Hands `receive` the verdicts that have come, as a sink's number, tuple ids and their outcome.
    fn poll(&mut self, now: Instant, receive: &mut dyn FnMut(usize, Range<u64>, &Outcome)) -> anyhow::Result<()>;

    /// When to poll even if nothing has woken the driver. An idle producer has no deadline.
    fn deadline(&self) -> Option<Instant>;

    /// Some of what `sink` has sent is no longer wanted. If that stalls, it comes back with all else that is unsent.
    fn cancel(&mut self, sink: usize);

    /// Whether the producer takes no records until all that it holds have come back, in any order.
    fn is_draining(&self) -> bool;

    /// Why records of `sink` have long been waiting for a verdict, if they have.
    fn stall(&self, sink: usize) -> Option<Arc<str>>;

    /// Whether a topic has refused a record lately, so that [`foresee_refusal`](Self::foresee_refusal) may know more.
    fn has_met_refusals(&self) -> bool;

    /// Why `topic` would refuse the record, if that is known without sending it.
    fn foresee_refusal(&mut self, topic: &str, record: Outgoing<'_, '_>) -> Option<Arc<str>>;

    fn statistics(&self) -> Option<Statistics>;
}

/// A producer that several sinks hold. It is locked for a batch at a time, by the driver's thread alone.
pub(crate) type SharedProducer = Arc<Mutex<dyn Produce>>;

/// What is known of a topic.
pub(crate) enum Found {
    Ready(TopicHandle),
    /// The cluster is being asked. This has its last refusal, if it is being asked again.
    Pending(Option<Arc<str>>),
    /// The cluster says that the topic is not there, cannot be made, or may not be written.
    Refused(Arc<str>),
    /// The cluster cannot be asked, or cannot tell yet.
    Unavailable(Arc<str>),
}

impl Found {
    pub(crate) fn availability(self) -> Availability {
        match self {
            Self::Ready(_) => Availability::Open,
            Self::Pending(None) => Availability::Pending,
            Self::Pending(Some(reason)) | Self::Refused(reason) | Self::Unavailable(reason) => {
                Availability::Closed(reason)
            }
        }
    }
}

/// A producer's number for a topic that exists.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct TopicHandle(pub(super) usize);

/// Where one record of a batch goes, and the tuple id that gets its verdict.
#[derive(Clone, Copy)]
pub(crate) struct Envelope {
    pub(crate) id: u64,
    pub(crate) topic: TopicHandle,
    /// With none, the key decides.
    pub(crate) partition: Option<i32>,
}

/// The records of a batch, by their ids. The producer reads them in place, in any order and as often as it likes.
pub(crate) trait Contents {
    fn key(&mut self, id: u64) -> Option<&[u8]>;

    fn read(&mut self, id: u64, reader: &mut dyn FnMut(Outgoing<'_, '_>));
}

/// A record to write.
pub(crate) struct Outgoing<'a, 'h> {
    pub(crate) key: Option<&'a [u8]>,
    pub(crate) value: Option<&'a [u8]>,
    pub(crate) timestamp: Option<i64>,
    pub(crate) headers: &'a mut dyn Iterator<Item = Header<'h>>,
}

/// What became of records that were sent.
pub(crate) struct Outcome {
    pub(crate) verdict: Verdict,
    /// What is wrong with a record that is itself at fault.
    pub(crate) flaw: Option<Flaw>,
}

impl From<Verdict> for Outcome {
    fn from(verdict: Verdict) -> Self {
        Self { verdict, flaw: None }
    }
}

/// Why a topic does not take a record.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Flaw {
    Size,
    Timestamp,
    /// Most often, a compacted topic wants a key.
    Other,
}
