//! What a pipeline says about a plugin.

use std::path::{Path, PathBuf};
use std::time::Duration;

use super::{OciReference, spelling};
use crate::transform::Setting;

/// The plugins that are in the binary. A pipeline names one as `builtin:NAME`.
pub const BUILTINS: [&str; 9] =
    ["debezium", "dedupe", "filter", "jq", "lookup", "passthrough", "redact", "route", "split"];

const BUILTIN_PREFIX: &str = "builtin:";

/// A plugin's file, settings and limits.
#[derive(Clone, Debug, PartialEq)]
pub struct PluginSpec {
    /// What logs, errors and dead letters call it.
    pub name: String,
    /// Its `.wasm` file, `builtin:NAME`, or `oci://HOST/NAME:TAG`.
    pub path: PathBuf,
    /// Its settings.
    pub settings: Vec<(String, Setting)>,
    /// Files that it is given as further settings, in bytes.
    pub files: Vec<(String, PathBuf)>,
    /// What it may use.
    pub limits: Limits,
}

/// What one instance of a plugin may use. Times are CPU time, so a busy host costs a plugin nothing.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Limits {
    /// Bytes of memory.
    pub memory: usize,
    /// Time for one record.
    pub time: Duration,
    /// Bytes of tuples from one record.
    pub output: usize,
    /// Time to start an instance and configure it.
    pub configure: Duration,
}

impl PluginSpec {
    /// The plugin at `path`, named after the file's stem, the built-in or the end of the repository's name.
    ///
    /// It has no settings, and the default limits.
    pub fn new(path: impl Into<PathBuf>) -> Self {
        let path = path.into();
        let name = match (builtin_name(&path), OciReference::parse(&path)) {
            (Some(name), _) => name.into(),
            (_, Ok(Some(reference))) => reference.stage_name().into(),
            _ => path.file_stem().unwrap_or_default().to_string_lossy().into(),
        };
        Self { name, path, settings: Vec::new(), files: Vec::new(), limits: Limits::default() }
    }

    /// A stage that runs the jq `program` on each value.
    pub fn jq(program: &str) -> Self {
        let mut spec = Self::new("builtin:jq");
        spec.settings.push(("jq.value".into(), Setting::Text(program.into())));
        spec
    }

    /// The NAME of `builtin:NAME`, which need not be one of [`BUILTINS`]. A plugin in a file has none.
    pub fn builtin(&self) -> Option<&str> {
        builtin_name(&self.path)
    }

    /// Where it is in an OCI registry, if it comes from one.
    pub fn oci(&self) -> Option<OciReference> {
        OciReference::parse(&self.path).ok()?
    }

    /// Whether `path` is a file's, as the plugin is neither built in nor in a registry.
    pub fn is_file(&self) -> bool {
        self.builtin().is_none() && self.oci().is_none()
    }

    /// The plugin that a user means by `path`, whatever its letter case. An unknown built-in or a bad reference is refused.
    pub fn named(path: &Path) -> Result<Self, String> {
        if let Some(reference) = OciReference::parse(path)? {
            return Ok(Self::new(reference.to_string()));
        }
        let text = path.to_str().unwrap_or_default().trim().to_lowercase();
        let Some(name) = text.strip_prefix(BUILTIN_PREFIX).map(str::trim) else { return Ok(Self::new(path)) };
        if BUILTINS.contains(&name) {
            return Ok(Self::new(format!("{BUILTIN_PREFIX}{name}")));
        }
        let near = spelling::nearest(name, BUILTINS);
        let hint = near.map(|near| format!("; did you mean `{BUILTIN_PREFIX}{near}`?")).unwrap_or_default();
        Err(format!("no plugin called {} is built in, only {}{hint}", spelling::quote(name), BUILTINS.join(", ")))
    }

    /// How errors name the plugin.
    pub(crate) fn describe(&self) -> String {
        match self.builtin() {
            // Several stages may share a built-in plugin.
            Some(builtin) if builtin != self.name => format!("plugin {:?} of stage {:?}", self.path, self.name),
            _ => format!("plugin {:?}", self.path),
        }
    }
}

fn builtin_name(path: &Path) -> Option<&str> {
    path.to_str()?.strip_prefix(BUILTIN_PREFIX)
}

impl Default for Limits {
    fn default() -> Self {
        Self { memory: 128 << 20, time: Duration::from_secs(1), output: 16 << 20, configure: Duration::from_secs(10) }
    }
}
