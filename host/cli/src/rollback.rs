//! `spout rollback`

use clap::Args;

use crate::client::ApiArgs;

/// Return a pipeline to the version before its last swap or deploy
#[derive(Args)]
#[command(after_help = "Example:\n  spout rollback orders")]
pub(crate) struct RollbackCommand {
    /// The pipeline
    name: String,

    #[command(flatten)]
    api: ApiArgs,
}

impl RollbackCommand {
    pub(crate) fn run(self) -> anyhow::Result<()> {
        self.api.change(|client| client.post(&["pipelines", &self.name, "rollback"]))
    }
}
