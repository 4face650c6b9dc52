//! Async calls, for commands that block.

use tokio::runtime::{Builder, Runtime};

/// A Tokio runtime that has no threads of its own, and so works only inside `block_on`.
pub(crate) fn new() -> std::io::Result<Runtime> {
    Builder::new_current_thread().enable_all().build()
}
