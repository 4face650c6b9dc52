//! `spout resume`

use clap::Args;

use crate::client::ApiArgs;

/// Resume a paused pipeline
#[derive(Args)]
#[command(after_help = "Example:\n  spout resume orders")]
pub(crate) struct ResumeCommand {
    /// The pipeline
    name: String,

    #[command(flatten)]
    api: ApiArgs,
}

impl ResumeCommand {
    pub(crate) fn run(self) -> anyhow::Result<()> {
        self.api.change(|client| client.post(&["pipelines", &self.name, "resume"]))
    }
}
