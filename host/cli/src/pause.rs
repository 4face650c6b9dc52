//! `spout pause`

use clap::Args;

use crate::client::ApiArgs;

/// Stop a pipeline's output. It keeps its partitions
#[derive(Args)]
#[command(after_help = "Example:\n  spout pause orders")]
pub(crate) struct PauseCommand {
    /// The pipeline
    name: String,

    #[command(flatten)]
    api: ApiArgs,
}

impl PauseCommand {
    pub(crate) fn run(self) -> anyhow::Result<()> {
        self.api.change(|client| client.post(&["pipelines", &self.name, "pause"]))
    }
}
