//! What a pipeline says about a plugin.

use std::path::PathBuf;
use std::time::Duration;

use crate::transform::Setting;

/// A plugin's file, settings and limits.
#[derive(Clone, Debug, PartialEq)]
pub struct PluginSpec {
    /// What logs, errors and dead letters call it.
    pub name: String,
    /// Its `.wasm` file.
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
    /// The plugin at `path`, named after the file's stem, with no settings and the default limits.
    pub fn new(path: impl Into<PathBuf>) -> Self {
        let path = path.into();
        let name = path.file_stem().unwrap_or_default().to_string_lossy().into_owned();
        Self { name, path, settings: Vec::new(), files: Vec::new(), limits: Limits::default() }
    }

    /// How errors name the plugin.
    pub(crate) fn describe(&self) -> String {
        format!("plugin {:?}", self.path)
    }
}

impl Default for Limits {
    fn default() -> Self {
        Self { memory: 128 << 20, time: Duration::from_secs(1), output: 16 << 20, configure: Duration::from_secs(10) }
    }
}
