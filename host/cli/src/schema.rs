//! `spout schema`

use clap::Args;
use spouthost::config::Pipeline;

use crate::output::print;

/// Print the JSON Schema of a pipeline file, for an editor to complete and check its keys
#[derive(Args)]
#[command(after_help = "Example:\n  spout schema > pipeline.schema.json")]
pub(crate) struct SchemaCommand;

impl SchemaCommand {
    pub(crate) fn run(self) -> anyhow::Result<()> {
        print(Pipeline::json_schema())
    }
}
