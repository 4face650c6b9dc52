//! What a built-in sink is told of its pipeline when it starts.

use std::sync::Arc;

use spouthost_core::Retry;

use super::Reporter;
use crate::batch::Stream;
use crate::tenant::{Descriptors, Tenant};

pub(super) struct Context<'a> {
    pub(super) pipeline: &'a str,
    /// Sets this pipeline's idempotency keys apart from others': its group, or else its name. A redrive keeps it.
    pub(super) identity: &'a str,
    /// The streams that go to this sink.
    pub(super) streams: &'a [Stream],
    pub(super) retry: &'a Retry,
    pub(super) reporter: Reporter,
}

/// How many of the `wanted` connections a sink may have, and their share of its tenant's file descriptors.
pub(super) fn reserve_connections(wanted: usize, tenant: Option<&Arc<Tenant>>) -> (usize, Option<Descriptors>) {
    let descriptors = tenant.map(|tenant| tenant.reserve_for_services(wanted));
    let granted = descriptors.as_ref().map_or(wanted, Descriptors::count);
    if granted < wanted {
        tracing::warn!(
            "a sink's `concurrency` is {granted}, not {wanted}, as its tenant has no more file descriptors for it: see \
             `descriptors` in the host file"
        );
    }
    (granted, descriptors)
}
