//! `spout rollback`

use clap::Args;

use crate::client::ApiArgs;

/// Return a pipeline to the revision before its last swap or deploy, or to an earlier one
#[derive(Args)]
#[command(after_help = "Examples:\n  spout rollback orders\n  spout rollback orders --to 3 --dry-run")]
pub(crate) struct RollbackCommand {
    /// The pipeline
    name: String,

    /// The revision to return to, as `spout history` numbers it
    #[arg(long, value_name = "REVISION")]
    to: Option<u64>,

    /// Change nothing: check the rollback, and show what it would change
    #[arg(long)]
    dry_run: bool,

    #[command(flatten)]
    api: ApiArgs,
}

impl RollbackCommand {
    pub(crate) fn run(self) -> anyhow::Result<()> {
        self.api.each(|client| {
            if (self.dry_run || self.to.is_some()) && !client.has_revisions()? {
                return Err(client.too_old_for("--to and --dry-run"));
            }
            let request = client.post(&["pipelines", &self.name, "rollback"]).queries("to", self.to);
            self.api.show_change(client, &request.query("dry_run", self.dry_run).send()?, self.dry_run)
        })
    }
}
