//! What a built-in sink is told of its pipeline when it starts.

use std::sync::LazyLock;

use anyhow::{Context as _, anyhow};
use spouthost_core::Retry;
use tokio::runtime::{Handle, Runtime};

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

/// The threads for every pipeline's HTTP requests and child processes.
pub(super) fn io_runtime() -> anyhow::Result<&'static Handle> {
    static RUNTIME: LazyLock<std::io::Result<Runtime>> =
        LazyLock::new(|| tokio::runtime::Builder::new_multi_thread().thread_name("spout-io").enable_all().build());
    RUNTIME.as_ref().map(Runtime::handle).map_err(|error| anyhow!("{error}")).context("cannot start threads")
}
