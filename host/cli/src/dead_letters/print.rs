//! What both forms of the command say.

use std::io::{self, Write};

use anyhow::bail;
use spouthost::dead_letter::{Overview, Redriven, counted};
use spouthost::escape_invisible;

use crate::output;

pub(super) fn overview(overview: &Overview) -> anyhow::Result<()> {
    writeln!(io::stdout(), "{overview}")?;
    others(overview.others);
    Ok(())
}

/// Fails unless the redrive did all that was asked.
pub(super) fn redriven(redriven: &Redriven, skip_superseded: bool, json: bool) -> anyhow::Result<()> {
    others(redriven.others);
    if skip_superseded {
        tracing::info!("passed over {} whose key has a later record", counted(redriven.superseded, "dead letter"));
    }
    if json {
        output::offer(serde_json::json!(redriven));
    }
    match &redriven.error {
        Some(error) => bail!(escape_invisible(error)),
        None => Ok(()),
    }
}

pub(super) fn others(count: u64) {
    if count > 0 {
        tracing::info!("left out {} of other pipelines", counted(count, "dead letter"));
    }
}
