//! `spout remove`

use clap::Args;

use crate::client::ApiArgs;

/// Drain a deployed pipeline and delete it. Its group's offsets stay
#[derive(Args)]
#[command(after_help = "Example:\n  spout remove orders")]
pub(crate) struct RemoveCommand {
    /// The pipeline
    name: String,

    #[command(flatten)]
    api: ApiArgs,
}

impl RemoveCommand {
    pub(crate) fn run(self) -> anyhow::Result<()> {
        self.api.change(|client| client.delete(&["pipelines", &self.name]))
    }
}
