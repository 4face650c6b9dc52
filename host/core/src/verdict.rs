//! What a sink can say about a tuple.

use std::sync::Arc;
use std::time::Duration;

/// A sink's answer to one sending of a tuple. The first verdict on an id wins.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Verdict {
    /// Delivered.
    Ack,
    /// The tuple's own failure, which costs its record an attempt.
    Fail(Arc<str>),
    /// No attempt can succeed, so the record is given up at once.
    Reject(Arc<str>),
    /// It failed together with others, and any of them may be the cause. Nobody is charged, and each is tried alone.
    Suspect {
        /// Whether the tuple may have taken effect, in which case at-most-once drops it.
        may_have_arrived: bool,
    },
    /// The sink is down, throttling or restarting. Nobody is charged.
    Unavailable {
        /// Why, for the log.
        reason: Arc<str>,
        /// Whether the tuple may have taken effect, in which case at-most-once drops it.
        may_have_arrived: bool,
        /// The least wait that the sink asks for.
        retry_after: Option<Duration>,
    },
    /// The tuple never left: the sink was told to cancel it, or has handed it back.
    Withdrawn,
}
