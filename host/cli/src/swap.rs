//! `spout swap`

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::time::Duration;

use clap::Args;
use spouthost::config::duration;
use spouthost::swap::Rehearsal;
use spouthost::{escape_invisible, invalid};
use spouthost_server::api::MAX_UPLOAD_BYTES;

use crate::client::{ApiArgs, Client, Request};
use crate::stage_args;

/// Replace a running pipeline's stage, give it its first, or try a new one beside it
#[derive(Args)]
#[command(after_help = "Examples:
  spout swap orders redact.wasm --rehearse 30s
  spout swap orders redact.wasm --probation 1m
  spout swap orders builtin:redact --set fields=email,phone
  spout swap orders --jq 'del(.card)'")]
pub(crate) struct SwapCommand {
    /// The pipeline
    name: String,

    /// The new transformer or topic provider: a file, or builtin:NAME
    #[arg(value_name = "X.wasm", required_unless_present = "jq")]
    plugin: Option<PathBuf>,

    /// In place of a plugin: a jq program to run on each value
    #[arg(long, value_name = "PROGRAM", allow_hyphen_values = true, conflicts_with = "plugin")]
    jq: Option<String>,

    /// Which plugin to replace, if there are several. In a pipeline with no stage, the new stage's name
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

/// A plugin, as it is sent to the server.
struct Upload {
    /// The name of its file, or `builtin:NAME`.
    name: String,
    /// It is empty for a built-in plugin, which the server has.
    wasm: Vec<u8>,
}

impl SwapCommand {
    pub(crate) fn run(self) -> anyhow::Result<()> {
        let plugin = self.plugin.as_deref().map(Upload::read).transpose()?;
        let plugin = plugin.as_ref();
        let Some(time) = self.rehearse else {
            return self
                .api
                .change(|client| self.upload(client, "swap", plugin).queries("probation", self.probation.map(millis)));
        };
        self.api.each(|client| {
            let report: Rehearsal =
                self.upload(client, "rehearse", plugin).query("for", millis(time)).lasting(time).send()?;
            let lines: Vec<_> = report.to_string().lines().map(escape_invisible).collect();
            self.api.show(client, &report, &lines.join("\n"));
            Ok(())
        })
    }

    fn upload<'a>(&self, client: &'a Client, action: &str, plugin: Option<&Upload>) -> Request<'a> {
        let wasm = plugin.map(|plugin| plugin.wasm.clone()).unwrap_or_default();
        let request = client.post(&["pipelines", &self.name, action]).bytes(wasm);
        let request = request.queries("plugin", plugin.map(|plugin| &plugin.name)).queries("jq", &self.jq);
        request.queries("stage", &self.stage).queries("set", &self.settings)
    }
}

impl Upload {
    fn read(path: &Path) -> anyhow::Result<Self> {
        let spec = stage_args::plugin(path)?;
        let mut wasm = Vec::new();
        if spec.builtin().is_none() {
            File::open(path)
                .and_then(|file| file.take(MAX_UPLOAD_BYTES as u64 + 1).read_to_end(&mut wasm))
                .map_err(|error| invalid!("cannot read {path:?}: {error}"))?;
        }
        Ok(Self { name: spec.path.file_name().unwrap_or_default().to_string_lossy().into(), wasm })
    }
}

fn millis(time: Duration) -> String {
    format!("{}ms", time.as_millis())
}
