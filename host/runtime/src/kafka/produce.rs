//! The Produce port: a batch of records goes in, and verdicts on them come out.
//!
//! The sinks that write to one cluster share a producer, and know it only by this trait.

use std::ops::Range;
use std::sync::Arc;
use std::time::Instant;

use parking_lot::Mutex;
use spouthost_core::{Availability, Verdict};
pub(crate) use spouthost_wire::batch::Outgoing;
pub(crate) use spouthost_wire::produce::{Contents, Copies, Envelope, Scratch, TopicHandle};

use super::Statistics;
use crate::config::NewTopics;

/// How to make a missing topic.
#[derive(Clone, Copy)]
pub(crate) struct Create<'a> {
    pub(crate) settings: &'a Arc<NewTopics>,
    /// The source topic whose number of partitions it gets, unless the settings have one.
    pub(crate) like: &'a str,
}

/// Writes records to one cluster. No method blocks, and whatever needs a [`poll`](Self::poll) wakes the driver.
pub(crate) trait Produce: Send {
    /// Whether `topic` can take a record now, for `partition` if one is named. A topic gets ready only in a poll.
    ///
    /// With `create`, a missing topic is made.
    fn find(&mut self, topic: &str, partition: Option<i32>, create: Option<Create<'_>>) -> Found;

    /// Sends a batch to topics that were found since the lock was taken. Each partition gets its records in order.
    ///
    /// The envelopes' ids must rise.
    fn send(&mut self, sink: usize, envelopes: Vec<Envelope>, contents: Arc<dyn Contents>);

    /// Hands `receive` the verdicts that have come, as a sink's number, tuple ids and their outcome.
    fn poll(&mut self, now: Instant, receive: &mut dyn FnMut(usize, Range<u64>, &Outcome)) -> anyhow::Result<()>;

    /// When to poll even if nothing has woken the driver. An idle producer has no deadline.
    fn deadline(&self) -> Option<Instant>;

    /// Some of what `sink` has sent is no longer wanted. If that stalls, it comes back with all else that is unsent.
    fn cancel(&mut self, sink: usize);

    /// Whether the producer takes no records until all that it holds have come back, in any order.
    fn is_draining(&self) -> bool;

    /// Whether more records would only wait, though nothing is held up. The driver is woken when that ends.
    fn is_congested(&self) -> bool {
        false
    }

    /// Why records of `sink` have long been waiting for a verdict, if they have.
    fn stall(&self, sink: usize) -> Option<Arc<str>>;

    /// Whether a topic has refused a record lately, so that [`foresee_refusal`](Self::foresee_refusal) may know more.
    ///
    /// Only a transaction is worth the trouble, as a refusal aborts it.
    fn has_met_refusals(&self) -> bool {
        false
    }

    /// Why `topic` would refuse the record, if that is known without sending it.
    fn foresee_refusal(&mut self, _topic: &str, _record: Outgoing<'_, '_>) -> Option<Arc<str>> {
        None
    }

    /// Whether it keeps a copy of each record until its verdict.
    fn copies_records(&self) -> bool;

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
