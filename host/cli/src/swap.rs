//! `spout swap`

use std::fs::File;
use std::io::Read;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::Context;
use clap::Args;
use spouthost::config::duration;
use spouthost::sandbox::{PluginSpec, pull};
use spouthost::swap::Rehearsal;
use spouthost::{escape_invisible, invalid};
use spouthost_server::api::MAX_UPLOAD_BYTES;
use spouthost_server::api::bodies::PipelineStatus;

use crate::client::{ApiArgs, Client, Request};
use crate::stage_args;

/// Replace a running pipeline's stage, give it its first, or try a new one beside it
#[derive(Args)]
#[command(after_help = "Examples:
  spout swap orders redact.wasm --rehearse 30s
  spout swap orders redact.wasm --probation 1m
  spout swap orders builtin:redact --set fields=email,phone
  spout swap orders oci://registry.example.com/acme/redact:1.2.0
  spout swap orders --jq 'del(.card)'")]
pub(crate) struct SwapCommand {
    /// The pipeline
    name: String,

    /// The new transformer or topic provider: a file, builtin:NAME or oci://HOST/NAME:TAG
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
    /// The name of its file, `builtin:NAME`, or a reference for the server to pull.
    name: String,
    /// It is empty if the server has or pulls the plugin.
    wasm: Vec<u8>,
}

impl SwapCommand {
    pub(crate) fn run(self) -> anyhow::Result<()> {
        let spec = self.plugin.as_deref().map(stage_args::plugin).transpose()?;
        let plugin = spec.as_ref().map(Upload::read).transpose()?;
        self.api.each(|client| {
            let pulled = spec.as_ref().map(|spec| self.pull_for(client, spec)).transpose()?.flatten();
            let plugin = pulled.as_ref().or(plugin.as_ref());
            let Some(time) = self.rehearse else {
                let request = self.upload(client, "swap", plugin).queries("probation", self.probation.map(millis));
                return self.api.show_change(client, &request.send()?, false);
            };
            let report: Rehearsal =
                self.upload(client, "rehearse", plugin).query("for", millis(time)).lasting(time).send()?;
            let lines: Vec<_> = report.to_string().lines().map(escape_invisible).collect();
            self.api.show(client, &report, &lines.join("\n"));
            Ok(())
        })
    }

    /// Pulls a plugin here if it is for `spout run`, which has no tenants, and so no list of registries.
    fn pull_for(&self, client: &Client, spec: &PluginSpec) -> anyhow::Result<Option<Upload>> {
        let Some(reference) = spec.oci() else { return Ok(None) };
        if client.get(&["pipelines", &self.name]).send::<PipelineStatus>()?.tenant.is_some() {
            return Ok(None);
        }
        let (_, wasm) = pull(&reference).with_context(|| format!("plugin {:?}", spec.path))?;
        Ok(Some(Upload { name: format!("{}.wasm", spec.name), wasm }))
    }

    fn upload<'a>(&self, client: &'a Client, action: &str, plugin: Option<&Upload>) -> Request<'a> {
        let wasm = plugin.map(|plugin| plugin.wasm.clone()).unwrap_or_default();
        let request = client.post(&["pipelines", &self.name, action]).bytes(wasm);
        let request = request.queries("plugin", plugin.map(|plugin| &plugin.name)).queries("jq", &self.jq);
        request.queries("stage", &self.stage).queries("set", &self.settings)
    }
}

impl Upload {
    fn read(spec: &PluginSpec) -> anyhow::Result<Self> {
        let (path, mut wasm) = (&spec.path, Vec::new());
        if !spec.is_file() {
            return Ok(Self { name: path.display().to_string(), wasm });
        }
        File::open(path)
            .and_then(|file| file.take(MAX_UPLOAD_BYTES as u64 + 1).read_to_end(&mut wasm))
            .map_err(|error| invalid!("cannot read {path:?}: {error}"))?;
        Ok(Self { name: path.file_name().unwrap_or_default().to_string_lossy().into(), wasm })
    }
}

fn millis(time: Duration) -> String {
    format!("{}ms", time.as_millis())
}
