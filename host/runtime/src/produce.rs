//! The seam between the sinks that write to Kafka and the producer that they share.

use std::sync::Arc;

use parking_lot::Mutex;
use spouthost_core::Verdict;

use crate::batch::Header;

/// Writes records to one cluster. Its verdicts go straight to the driver.
pub(crate) trait Producer: Send {
    /// Whether `topic` can take a record now, for `partition` if one is named. It never blocks.
    ///
    /// With `create_like`, a missing topic is made with as many partitions as that source topic.
    fn find(&mut self, topic: &str, partition: Option<i32>, create_like: Option<&str>) -> Found;

    /// Whether it waits for all its records to come back, to go on with a new client. No topic is ready until then.
    fn is_retiring(&self) -> bool;

    /// A number that is equal for the records that will share a partition of `to`.
    fn lane(&self, to: Destination, key: Option<&[u8]>, partition: Option<i32>) -> i32;

    /// Sends a record to a topic that was found since the lock was taken. Tuple `id` of `sink` gets the verdict.
    fn send(
        &mut self,
        to: Destination,
        record: &Outgoing<'_>,
        headers: &mut dyn Iterator<Item = Header<'_>>,
        sink: usize,
        id: u64,
    );

    /// Why records of `sink` have long been waiting for a verdict, if they have.
    fn stall(&self, sink: usize) -> Option<Arc<str>>;

    /// Some of what `sink` has sent is no longer wanted. If that stalls, it comes back with all else that is unsent.
    fn cancel(&mut self, sink: usize);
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

/// A producer that several sinks hold. It is locked for a batch at a time, by the driver's thread alone.
pub(crate) type Shared = Arc<Mutex<dyn Producer>>;

/// What is known of a topic.
pub(crate) enum Found {
    Ready(Destination),
    /// The cluster is being asked. This has its last refusal, if it is being asked again.
    Pending(Option<Arc<str>>),
    /// The cluster says that it is not there, cannot be made, or may not be written.
    Refused(Arc<str>),
    /// The cluster cannot be asked, or cannot tell yet.
    Unavailable(Arc<str>),
}

impl Found {
    /// Why the topic takes no records, if that is known.
    pub(crate) fn obstacle(self) -> Option<Arc<str>> {
        match self {
            Self::Ready(_) => None,
            Self::Pending(last) => last,
            Self::Refused(reason) | Self::Unavailable(reason) => Some(reason),
        }
    }
}

/// A topic that exists.
#[derive(Clone, Copy)]
pub(crate) struct Destination {
    pub(crate) handle: usize,
    pub(crate) partitions: i32,
}

/// A record to write.
pub(crate) struct Outgoing<'a> {
    pub(crate) key: Option<&'a [u8]>,
    pub(crate) value: Option<&'a [u8]>,
    /// With none, the key decides.
    pub(crate) partition: Option<i32>,
    pub(crate) timestamp: Option<i64>,
}
