//! Records that were given up: how to list them and run them again.

mod later;
mod list;
mod overview;
mod overwrites;
mod page;
mod redrive;
mod report;
mod scope;
mod sources;

pub use list::{LetterWriter, list};
pub use overview::{Example, Group, Overview};
pub use overwrites::overwrite_warning;
pub use page::Page;
pub use redrive::Redrive;
pub use report::Redriven;
pub use scope::Scope;

use crate::config::Pipeline;
use crate::invalid;
pub use crate::model::letter::DeadLetter;

/// How many records are remembered, to know a second letter for the same one.
const MAX_REMEMBERED: usize = 500_000;
/// About what each of them takes, besides its topic's name.
const REMEMBERED_BYTES: usize = 112;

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

/// `1 record`, `2 records` and so on.
pub fn counted(count: u64, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// The pipeline's dead-letter topic.
pub fn topic(pipeline: &Pipeline) -> anyhow::Result<&str> {
    let dead_letter = pipeline.dead_letter.as_ref();
    Ok(&dead_letter.ok_or_else(|| invalid!("pipeline {} has no [dead_letter] table", pipeline.name))?.topic)
}

fn identity(pipeline: &Pipeline) -> &str {
    pipeline.group.as_ref().unwrap_or(&pipeline.name)
}

fn redrive_group(pipeline: &Pipeline) -> String {
    format!("{}.redrive", identity(pipeline))
}
