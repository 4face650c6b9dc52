//! Threads for the work that a pipeline's own threads must not wait for.

use std::sync::LazyLock;
use std::time::Duration;

use anyhow::{Context, anyhow};
use rustix::time::{ClockId, clock_gettime};
use tokio::runtime::{Handle, Runtime};

/// Drops `value` on a thread of its own. If no thread can be started, it is dropped here.
pub(crate) fn drop_in_background(value: impl Send + 'static) {
    let _ = std::thread::Builder::new().name("spout-close".into()).spawn(move || drop(value));
}

/// The threads for every pipeline's HTTP requests and child processes.
pub(crate) fn io_runtime() -> anyhow::Result<&'static Handle> {
    static RUNTIME: LazyLock<std::io::Result<Runtime>> = LazyLock::new(|| runtime("spout-io"));
    handle(&RUNTIME)
}

/// The threads that fetch, decode, encode and send every pipeline's batches. Compression must not hold up HTTP.
pub(crate) fn wire_runtime() -> anyhow::Result<&'static Handle> {
    static RUNTIME: LazyLock<std::io::Result<Runtime>> = LazyLock::new(|| runtime("spout-wire"));
    handle(&RUNTIME)
}

/// The CPU time that this thread has used.
pub(crate) fn cpu_time() -> Duration {
    clock_gettime(ClockId::ThreadCPUTime).try_into().unwrap_or_default()
}

/// A thread for each core.
fn runtime(name: &str) -> std::io::Result<Runtime> {
    tokio::runtime::Builder::new_multi_thread().thread_name(name).enable_all().build()
}

fn handle(runtime: &std::io::Result<Runtime>) -> anyhow::Result<&Handle> {
    runtime.as_ref().map(Runtime::handle).map_err(|error| anyhow!("{error}")).context("cannot start threads")
}
