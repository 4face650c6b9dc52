//! What a built-in sink is told of its pipeline when it starts.

use spouthost_core::Retry;

use super::Reporter;
use crate::batch::Stream;

pub(super) struct Context<'a> {
    pub(super) pipeline: &'a str,
    /// Sets this pipeline's idempotency keys apart from others': its group, or else its name. A redrive keeps it.
    pub(super) identity: &'a str,
    /// The streams that go to this sink.
    pub(super) streams: &'a [Stream],
    pub(super) retry: &'a Retry,
    pub(super) reporter: Reporter,
}
