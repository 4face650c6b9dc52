//! `spout deploy`

use std::path::PathBuf;

use base64::prelude::{BASE64_STANDARD, Engine};
use clap::Args;
use spouthost::config::Bundle;
use spouthost_server::api::bodies::Deploy;
use spouthost_server::check_name;

use crate::client::ApiArgs;

/// Upload a pipeline with its plugins, and wait until it runs
#[derive(Args)]
#[command(after_help = "Example:\n  spout deploy orders.toml --server https://spout.example.com:7070")]
pub(crate) struct DeployCommand {
    /// The pipeline file. Its ${VARIABLES} are filled in here
    file: PathBuf,

    #[command(flatten)]
    api: ApiArgs,
}

impl DeployCommand {
    pub(crate) fn run(self) -> anyhow::Result<()> {
        let Bundle { name, text, files, .. } = Bundle::read(&self.file)?;
        check_name(&name)?;
        let files = files.into_iter().map(|(path, bytes)| (path, BASE64_STANDARD.encode(bytes))).collect();
        let deploy = Deploy { pipeline: text, files };
        self.api.change(|client| client.put(&["pipelines", &name]).json(&deploy))
    }
}
