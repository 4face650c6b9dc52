//! Records that were given up: how to list them and run them again.

mod later;
mod list;
mod overwrites;
mod redrive;
mod sources;

pub use list::list;
pub use redrive::Redrive;

use crate::config::Pipeline;
use crate::invalid;
pub use crate::model::letter::DeadLetter;

/// The records of a dead-letter topic that were passed over.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct PassedOver {
    /// Letters of other pipelines.
    pub others: u64,
    /// Records that are not dead letters. Each is logged.
    pub unreadable: u64,
    /// Letters without a payload whose source record has left the log. Each is logged.
    pub gone: u64,
    /// Letters whose key has a later record in the source, if a redrive was told to skip those.
    pub superseded: u64,
}

fn topic(pipeline: &Pipeline) -> anyhow::Result<&str> {
    let dead_letter = pipeline.dead_letter.as_ref();
    Ok(&dead_letter.ok_or_else(|| invalid!("pipeline {} has no [dead_letter] table", pipeline.name))?.topic)
}

fn identity(pipeline: &Pipeline) -> &str {
    pipeline.group.as_ref().unwrap_or(&pipeline.name)
}

fn redrive_group(pipeline: &Pipeline) -> String {
    format!("{}.redrive", identity(pipeline))
}
