//! `spout status`

mod report;
mod state;

use clap::Args;
use spouthost_server::api::bodies::{PipelineList, PipelineStatus};

use crate::client::ApiArgs;

/// List pipelines, or show where one stands and why it is stuck
#[derive(Args)]
#[command(after_help = "Examples:
  spout status
  spout status orders
  spout status orders --json")]
pub(crate) struct StatusCommand {
    /// The pipeline [default: list all]
    name: Option<String>,

    #[command(flatten)]
    api: ApiArgs,
}

impl StatusCommand {
    pub(crate) fn run(self) -> anyhow::Result<()> {
        self.api.each(|client| {
            match &self.name {
                Some(name) => {
                    let status: PipelineStatus = client.get(&["pipelines", name]).send()?;
                    self.api.show(client, &status, &report::one(&status));
                }
                None => {
                    let all: PipelineList = client.get(&["pipelines"]).send()?;
                    self.api.show(client, &all, &report::list(&all.pipelines));
                }
            }
            Ok(())
        })
    }
}
