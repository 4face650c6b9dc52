//! `spout history`

use clap::Args;
use spouthost::escape_invisible;
use spouthost_server::api::bodies::{DeployedFile, History, HistoryEntry};

use crate::client::{ApiArgs, Client};

/// Show who has changed, tapped or unstuck a pipeline, and what each change was
#[derive(Args)]
#[command(after_help = "Examples:
  spout history orders
  spout history orders --file
  spout history orders --file 3 > orders.toml")]
pub(crate) struct HistoryCommand {
    /// The pipeline, which may have been removed
    name: String,

    /// Show only the last N entries
    #[arg(short = 'n', long, value_name = "N")]
    entries: Option<usize>,

    /// Print the pipeline file of this revision, or of the current one, with its credentials masked
    #[arg(long, value_name = "REVISION", conflicts_with = "entries")]
    file: Option<Option<u64>>,

    #[command(flatten)]
    api: ApiArgs,
}

impl HistoryCommand {
    pub(crate) fn run(self) -> anyhow::Result<()> {
        self.api.each(|client| match self.file {
            Some(revision) => self.show_file(client, revision),
            None => self.show_entries(client),
        })
    }

    fn show_entries(&self, client: &Client) -> anyhow::Result<()> {
        let mut history: History = client.get(&["pipelines", &self.name, "history"]).send()?;
        history.entries.drain(..history.entries.len().saturating_sub(self.entries.unwrap_or(usize::MAX)));
        let mut lines = Vec::from_iter(history.entries.iter().flat_map(describe));
        if let Some((current, earlier)) = history.kept.split_last() {
            let earlier = Vec::from_iter(earlier.iter().map(u64::to_string)).join(", ");
            let reach = if earlier.is_empty() { earlier } else { format!("; `spout rollback --to` reaches {earlier}") };
            lines.push(format!("revision {current} is current{reach}"));
        }
        self.api.show(client, &history, &lines.join("\n"));
        Ok(())
    }

    fn show_file(&self, client: &Client, revision: Option<u64>) -> anyhow::Result<()> {
        let file: DeployedFile = client.get(&["pipelines", &self.name, "file"]).queries("revision", revision).send()?;
        for stage in file.swaps.keys() {
            eprintln!("warning: stage {} was swapped since, which the file does not show", escape_invisible(stage));
        }
        self.api.show(client, &file, file.pipeline.trim_end());
        Ok(())
    }
}

fn describe(entry: &HistoryEntry) -> Vec<String> {
    let HistoryEntry { time, who, summary, .. } = entry;
    let revision = entry.revision.map(|number| format!("revision {number}: ")).unwrap_or_default();
    let server = entry.server.as_ref().map(|name| format!(" on {name}")).unwrap_or_default();
    let difference = entry.difference.iter().flat_map(|text| text.lines()).map(|line| format!("    {line}"));
    let pinned = entry.pinned.iter().map(|reference| format!("    pinned {reference}"));
    let lines =
        [format!("{time}  {revision}{summary}  (by {who}{server})")].into_iter().chain(pinned).chain(difference);
    lines.map(|line| escape_invisible(&line)).collect()
}
