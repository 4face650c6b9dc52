//! `spout logs`

use clap::Args;

use crate::client::{self, ApiArgs, Client, printable};
use crate::serve::logs::{Line, Page};

/// Print a pipeline's latest log lines, with what its plugins print
#[derive(Args)]
#[command(after_help = "Example:\n  spout logs orders --follow")]
pub(crate) struct LogsCommand {
    /// The pipeline
    name: String,

    /// Go on printing lines as they come
    #[arg(short, long)]
    follow: bool,

    /// Start with only the last N lines
    #[arg(short = 'n', long, value_name = "N")]
    lines: Option<usize>,

    #[command(flatten)]
    api: ApiArgs,
}

impl LogsCommand {
    pub(crate) fn run(self) -> anyhow::Result<()> {
        if self.follow {
            return self.follow(&self.api.one()?);
        }
        self.api.each(|client| {
            self.latest(client)?.lines.iter().for_each(|line| self.api.show(client, line, &text(line)));
            Ok(())
        })
    }

    fn latest(&self, client: &Client) -> anyhow::Result<Page> {
        client.get(&["pipelines", &self.name, "logs"]).queries("limit", self.lines).send()
    }

    fn follow(&self, client: &Client) -> anyhow::Result<()> {
        let print = |line: &Line| if self.api.json { client::print_json(line) } else { client::print(text(line)) };
        let mut page = self.latest(client)?;
        while page.lines.iter().all(print) {
            let after = page.next;
            page = client.get(&["pipelines", &self.name, "logs"]).query("after", after).query("wait", "10s").send()?;
            if let missed @ 1.. = page.lines.first().map_or(0, |line| line.seq.saturating_sub(after + 1)) {
                eprintln!("warning: {missed} lines came too fast, and were dropped");
            }
        }
        Ok(())
    }
}

fn text(line: &Line) -> String {
    printable(&format!("{} {:>5} {}", line.time, line.level.to_uppercase(), line.message))
}
