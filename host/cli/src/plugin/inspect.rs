//! `spout plugin inspect`

use std::collections::BTreeSet;
use std::fmt;
use std::path::PathBuf;

use bytesize::ByteSize;
use clap::Args;
use serde::Serialize;
use spouthost::invalid;
use spouthost::sandbox::WasmTransformer;
use spouthost::transform::Transformer;

use crate::output::print;
use crate::stage_args;

const PACKAGE: &str = "spout:plugin";

/// Show what a plugin is: its kind, streams, imports, size and SHA-256
#[derive(Args)]
#[command(after_help = "Example:\n  spout plugin inspect builtin:redact --set fields=email")]
pub(super) struct InspectCommand {
    /// The plugin's file, builtin:NAME or oci://HOST/NAME:TAG
    #[arg(value_name = "X.wasm")]
    plugin: PathBuf,

    /// Print one JSON object
    #[arg(long)]
    json: bool,

    /// One of the plugin's settings, as text; may be repeated
    #[arg(long = "set", value_name = "NAME=VALUE")]
    settings: Vec<String>,

    /// A file that the plugin gets as a setting; may be repeated
    #[arg(long = "file", value_name = "NAME=PATH")]
    files: Vec<String>,
}

#[derive(Serialize)]
struct PluginReport {
    kind: &'static str,
    wit: String,
    size: u64,
    sha256: String,
    packed: bool,
    streams: Vec<DeclaredStream>,
    /// Why the streams are not known.
    configure_error: Option<String>,
    imports: Vec<String>,
}

#[derive(Serialize)]
struct DeclaredStream {
    name: String,
    fields: Vec<String>,
}

impl InspectCommand {
    pub(super) fn run(self) -> anyhow::Result<()> {
        let report = self.report()?;
        print(if self.json { serde_json::to_string(&report)? } else { report.to_string() })
    }

    fn report(&self) -> anyhow::Result<PluginReport> {
        let mut spec = stage_args::plugin(&self.plugin)?;
        self.settings.iter().try_for_each(|pair| stage_args::add_setting(&mut spec, pair))?;
        self.files.iter().try_for_each(|pair| stage_args::add_file(&mut spec, pair))?;
        let plugin = super::read(&spec.path)?;
        let exports = plugin.exports();
        let version = exports.iter().find_map(|name| name.strip_prefix(PACKAGE)?.split_once('@')).map(|(_, it)| it);
        let version = version.ok_or_else(|| invalid!("{:?} exports nothing of the package {PACKAGE}", self.plugin))?;
        let mut report = PluginReport {
            kind: match (plugin.is_transformer(), plugin.is_provider()) {
                (true, true) => "transformer and provider",
                (true, false) => "transformer",
                (false, true) => "provider",
                (false, false) => "unknown to this version of Spout",
            },
            wit: format!("{PACKAGE}@{version}"),
            size: plugin.size(),
            sha256: plugin.sha256().into(),
            packed: exports.iter().any(|name| name.starts_with("spout:plugin/packed-transformer@")),
            streams: Vec::new(),
            configure_error: None,
            imports: plugin.imports(),
        };
        match plugin.is_transformer().then(|| WasmTransformer::new(&plugin, &spec)) {
            Some(Ok(transformer)) => {
                report.packed = transformer.is_packed();
                for stream in transformer.streams().iter() {
                    report
                        .streams
                        .push(DeclaredStream { name: stream.name().into(), fields: stream.fields().to_vec() });
                }
            }
            Some(Err(error)) => report.configure_error = Some(error.root_cause().to_string()),
            None => {}
        }
        Ok(report)
    }
}

impl fmt::Display for PluginReport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "kind     {}\nwit      {}", self.kind, self.wit)?;
        writeln!(f, "size     {}\nsha256   {}", ByteSize(self.size), self.sha256)?;
        writeln!(f, "packed   {}", if self.packed { "yes" } else { "no" })?;
        for DeclaredStream { name, fields } in &self.streams {
            writeln!(f, "stream   {name} ({})", fields.join(", "))?;
        }
        if let Some(error) = &self.configure_error {
            writeln!(f, "streams  unknown until it is configured, as with --set: {error}")?;
        }
        // The usual toolchains import dozens of interfaces, from a few packages.
        let packages: BTreeSet<_> = self.imports.iter().map(|name| package(name)).collect();
        let packages = Vec::from_iter(packages).join(", ");
        write!(f, "imports  {}", if packages.is_empty() { "nothing" } else { &packages })
    }
}

/// `wasi:io@0.2.0`, for `wasi:io/poll@0.2.0`.
fn package(interface: &str) -> String {
    match (interface.split_once('/'), interface.split_once('@')) {
        (Some((package, _)), Some((_, version))) => format!("{package}@{version}"),
        _ => interface.into(),
    }
}
