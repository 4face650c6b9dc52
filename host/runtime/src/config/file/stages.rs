//! The keys of `[[transform]]`, as written.

use std::collections::BTreeMap;
use std::path::PathBuf;

use schemars::JsonSchema;
use serde::Deserialize;
use toml::Table;

use super::TextOr;
use crate::config::schema::AnyTable;
use crate::config::values::{Count, Period, Size, Typed};

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, expecting = "a table with the key `plugin` or `jq`")]
#[schemars(extend("oneOf" = [{ "required": ["plugin"] }, { "required": ["jq"] }]))]
pub(in crate::config) struct Transform {
    /// A WebAssembly component, or a built-in one such as "builtin:redact".
    pub(in crate::config) plugin: Option<PathBuf>,
    /// A jq program for the value, or a table of programs, in place of a plugin.
    pub(in crate::config) jq: Option<TextOr<Jq>>,
    /// Names this stage in errors. Default: the plugin file's stem, or "jq", "jq-2" and so on.
    pub(in crate::config) name: Option<String>,
    /// What the plugin is configured with.
    #[schemars(with = "AnyTable")]
    pub(in crate::config) settings: Table,
    /// Names and paths of files that the plugin gets as further settings.
    pub(in crate::config) files: BTreeMap<String, PathBuf>,
    /// Plugin threads. Default: up to one a core.
    pub(in crate::config) workers: Option<Typed<Count<1024>>>,
    /// What the plugin may use.
    pub(in crate::config) limits: Limits,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(in crate::config) struct Jq {
    /// Runs on each value, and each of its outputs is a record. Default: ".".
    pub(in crate::config) value: Option<String>,
    /// Runs on each output, and gives its key.
    pub(in crate::config) key: Option<String>,
    /// Runs on each output, and gives its route.
    pub(in crate::config) route: Option<String>,
    /// Runs on each output, and gives headers to merge into the record's.
    pub(in crate::config) headers: Option<String>,
    /// Whether a value that is a string is written without its quotes. Default: false.
    pub(in crate::config) raw: Option<Typed<bool>>,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, expecting = "a table, such as { memory = \"128MiB\", time = \"1s\" }")]
pub(in crate::config) struct Limits {
    /// The memory of one instance. Default: "128MiB".
    pub(in crate::config) memory: Option<Typed<Size>>,
    /// CPU time for one record. Default: "1s".
    pub(in crate::config) time: Option<Typed<Period>>,
    /// The output for one record. Default: "16MiB".
    pub(in crate::config) output: Option<Typed<Size>>,
    /// CPU time to start and configure an instance. Default: "10s".
    pub(in crate::config) configure: Option<Typed<Period>>,
}
