//! `spout deploy`

use std::collections::BTreeMap;
use std::path::PathBuf;

use base64::prelude::{BASE64_STANDARD, Engine};
use clap::Args;
use serde::Serialize;
use spouthost::config::Bundle;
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

#[derive(Serialize)]
struct Upload {
    /// The text of the pipeline file.
    pipeline: String,
    /// In Base64, by the paths that the text writes.
    files: BTreeMap<String, String>,
}

impl DeployCommand {
    pub(crate) fn run(self) -> anyhow::Result<()> {
        let Bundle { name, text, files, .. } = Bundle::read(&self.file)?;
        check_name(&name)?;
        let files = files.into_iter().map(|(path, bytes)| (path, BASE64_STANDARD.encode(bytes))).collect();
        let upload = Upload { pipeline: text, files };
        self.api.change(|client| client.put(&["pipelines", &name]).json(&upload))
    }
}
