//! `spout swap`

use std::fs::File;
use std::io::Read;
use std::path::PathBuf;
use std::time::Duration;

use clap::Args;
use spouthost::config::duration;
use spouthost::swap::Rehearsal;
use spouthost::{escape_invisible, invalid};
use spouthost_server::api::MAX_UPLOAD_BYTES;

use crate::client::{ApiArgs, Client, Request};

/// Replace a running pipeline's plugin, or try a new one beside it
#[derive(Args)]
#[command(after_help = "Examples:
  spout swap orders redact.wasm --rehearse 30s
  spout swap orders redact.wasm --probation 1m
  spout swap orders redact.wasm --set fields=email,phone")]
pub(crate) struct SwapCommand {
    /// The pipeline
    name: String,

    /// The new transformer or topic provider
    #[arg(value_name = "X.wasm")]
    plugin: PathBuf,

    /// Which plugin to replace, if there are several
    #[arg(long, value_name = "NAME")]
    stage: Option<String>,

    /// Change one of the stage's settings, and keep the others; may be repeated
    #[arg(long = "set", value_name = "NAME=VALUE")]
    settings: Vec<String>,

    /// Change nothing: run the new plugin beside the live one for this long, and compare them
    #[arg(long, value_name = "DURATION", value_parser = duration, conflicts_with = "probation")]
    rehearse: Option<Duration>,

    /// For this long, roll back if the new plugin would give up a record that the old one handles
    #[arg(long, value_name = "DURATION", value_parser = duration)]
    probation: Option<Duration>,

    #[command(flatten)]
    api: ApiArgs,
}

impl SwapCommand {
    pub(crate) fn run(self) -> anyhow::Result<()> {
        let mut wasm = Vec::new();
        File::open(&self.plugin)
            .and_then(|file| file.take(MAX_UPLOAD_BYTES as u64 + 1).read_to_end(&mut wasm))
            .map_err(|error| invalid!("cannot read {:?}: {error}", self.plugin))?;
        let Some(time) = self.rehearse else {
            return self
                .api
                .change(|client| self.upload(client, "swap", &wasm).queries("probation", self.probation.map(millis)));
        };
        self.api.each(|client| {
            let report: Rehearsal =
                self.upload(client, "rehearse", &wasm).query("for", millis(time)).lasting(time).send()?;
            let lines: Vec<_> = report.to_string().lines().map(escape_invisible).collect();
            self.api.show(client, &report, &lines.join("\n"));
            Ok(())
        })
    }

    fn upload<'a>(&self, client: &'a Client, action: &str, wasm: &[u8]) -> Request<'a> {
        let request = client.post(&["pipelines", &self.name, action]).bytes(wasm.into());
        request.queries("stage", &self.stage).queries("set", &self.settings)
    }
}

fn millis(time: Duration) -> String {
    format!("{}ms", time.as_millis())
}
