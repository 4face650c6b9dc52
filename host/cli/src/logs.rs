//! `spout logs`

use std::thread;
use std::time::Duration;

use anyhow::bail;
use clap::Args;
use spouthost::{Invalid, escape_invisible};
use spouthost_server::api::bodies::{LogLine, LogPage};

use crate::client::{ApiArgs, Client};
use crate::output;

const RETRY: Duration = Duration::from_millis(250);

/// Print a pipeline's latest log lines, with what its plugins print
#[derive(Args)]
#[command(after_help = "Example:\n  spout logs orders --follow")]
pub(crate) struct LogsCommand {
    /// The pipeline
    name: String,

    /// Go on printing lines as they come, also over a restart of the server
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
            for line in self.latest(client)?.lines {
                self.api.show(client, &line, &text(&line));
            }
            Ok(())
        })
    }

    fn latest(&self, client: &Client) -> anyhow::Result<LogPage> {
        client.get(&["pipelines", &self.name, "logs"]).queries("limit", self.lines).send()
    }

    fn follow(&self, client: &Client) -> anyhow::Result<()> {
        let print = |line: &LogLine| {
            output::offer(if self.api.json { serde_json::json!(line).to_string() } else { text(line) })
        };
        let mut page = self.latest(client)?;
        while page.lines.iter().all(print) {
            let next = self.page_after(&page, client)?;
            let is_new_log = next.log != page.log || next.next < page.next;
            if is_new_log {
                eprintln!("warning: the log has begun again, so the last lines of the one before may be missing");
            }
            let expected = if is_new_log { 1 } else { page.next + 1 };
            if let missed @ 1.. = next.lines.first().map_or(0, |line| line.seq.saturating_sub(expected)) {
                eprintln!("warning: {missed} lines came too fast, and were dropped");
            }
            page = next;
        }
        Ok(())
    }

    /// Fetches the lines that follow `page`. It waits for a server that is away.
    fn page_after(&self, page: &LogPage, client: &Client) -> anyhow::Result<LogPage> {
        let mut has_warned = false;
        loop {
            let request = client.get(&["pipelines", &self.name, "logs"]).query("wait", "10s");
            match request.query("after", page.next).queries("log", &page.log).send() {
                Ok(next) => return Ok(next),
                Err(error) if Invalid::is_cause_of(&error) => bail!("the log has ended: {error:#}"),
                Err(error) if !has_warned => eprintln!("warning: waiting for the server: {error:#}"),
                Err(_) => {}
            }
            has_warned = true;
            thread::sleep(RETRY);
        }
    }
}

fn text(line: &LogLine) -> String {
    let server = line.server.as_ref().map(|name| format!("[{name}] ")).unwrap_or_default();
    escape_invisible(&format!("{} {:>5} {server}{}", line.time, line.level.to_uppercase(), line.message))
}
