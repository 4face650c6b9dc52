//! `spout deploy`

use std::collections::BTreeMap;
use std::path::PathBuf;

use clap::Args;
use sha2::{Digest, Sha256};
use spouthost::config::Bundle;
use spouthost_server::api::bodies::{Deploy, StoredFile};
use spouthost_server::check_name;

use crate::client::{ApiArgs, Client};

/// Upload a pipeline with its plugins, and wait until it runs
#[derive(Args)]
#[command(after_help = "Examples:
  spout deploy orders.toml --server https://spout.example.com:7070
  spout deploy orders.toml --dry-run")]
pub(crate) struct DeployCommand {
    /// The pipeline file. Its ${VARIABLES} are filled in here
    file: PathBuf,

    /// Change nothing: have the server check the pipeline, and show how it differs from what runs
    #[arg(long)]
    dry_run: bool,

    #[command(flatten)]
    api: ApiArgs,
}

impl DeployCommand {
    pub(crate) fn run(self) -> anyhow::Result<()> {
        let Bundle { name, text, files, .. } = Bundle::read(&self.file)?;
        check_name(&name)?;
        let stored = files.iter().map(|(path, bytes)| (path.clone(), format!("{:x}", Sha256::digest(bytes)))).collect();
        let deploy = Deploy { pipeline: text, files: BTreeMap::new(), stored };
        self.api.each(|client| {
            for (path, sha256) in &deploy.stored {
                send_if_missing(client, sha256, &files[path])?;
            }
            let request = client.put(&["pipelines", &name]).query("dry_run", self.dry_run).json(&deploy);
            self.api.show_change(client, &request.send()?, self.dry_run)
        })
    }
}

fn send_if_missing(client: &Client, sha256: &str, bytes: &[u8]) -> anyhow::Result<()> {
    let StoredFile { stored } = client.get(&["files", sha256]).send()?;
    if !stored {
        client.put(&["files", sha256]).bytes(bytes.to_vec()).send::<StoredFile>()?;
    }
    Ok(())
}
