//! Threads for the work that a pipeline's own threads must not wait for.

use std::sync::LazyLock;

use anyhow::{Context, anyhow};
use tokio::runtime::{Handle, Runtime};

/// Drops `value` on a thread of its own. If no thread can be started, it is dropped here.
pub(crate) fn drop_in_background(value: impl Send + 'static) {
    let _ = std::thread::Builder::new().name("spout-close".into()).spawn(move || drop(value));
}

/// The threads for every pipeline's HTTP requests and child processes.
pub(crate) fn io_runtime() -> anyhow::Result<&'static Handle> {
    static RUNTIME: LazyLock<std::io::Result<Runtime>> =
        LazyLock::new(|| tokio::runtime::Builder::new_multi_thread().thread_name("spout-io").enable_all().build());
    RUNTIME.as_ref().map(Runtime::handle).map_err(|error| anyhow!("{error}")).context("cannot start threads")
}
