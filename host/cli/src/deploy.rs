//! `spout deploy`

use std::collections::BTreeMap;
use std::path::PathBuf;

use base64::prelude::{BASE64_STANDARD, Engine};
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
        self.api.each(|client| {
            let mut deploy = Deploy { pipeline: text.clone(), files: BTreeMap::new(), stored: BTreeMap::new() };
            if client.has_revisions()? {
                for (path, bytes) in &files {
                    deploy.stored.insert(path.clone(), send_if_missing(client, bytes)?);
                }
            } else if self.dry_run {
                return Err(client.too_old_for("--dry-run"));
            } else {
                deploy.files.extend(files.iter().map(|(path, bytes)| (path.clone(), BASE64_STANDARD.encode(bytes))));
            }
            let request = client.put(&["pipelines", &name]).query("dry_run", self.dry_run).json(&deploy);
            self.api.show_change(client, &request.send()?, self.dry_run)
        })
    }
}

/// Returns the file's SHA-256.
fn send_if_missing(client: &Client, bytes: &[u8]) -> anyhow::Result<String> {
    let sha256 = format!("{:x}", Sha256::digest(bytes));
    let StoredFile { stored } = client.get(&["files", &sha256]).send()?;
    if !stored {
        client.put(&["files", &sha256]).bytes(bytes.to_vec()).send::<StoredFile>()?;
    }
    Ok(sha256)
}
