//! The keys of `[[transform]]`, as written.

use std::collections::BTreeMap;
use std::path::PathBuf;

use schemars::JsonSchema;
use serde::Deserialize;
use toml::Table;

use super::TextOr;
use crate::config::schema::AnyTable;
use crate::config::values::{Count, Period, Size, Typed, words};
use crate::config::{Decode, StatusAction};

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, expecting = "a table with the key `plugin`, `jq` or `lookup`")]
#[schemars(extend("oneOf" = [{ "required": ["plugin"] }, { "required": ["jq"] }, { "required": ["lookup"] }]))]
pub(in crate::config) struct Transform {
    /// A WebAssembly component's file, a built-in one such as "builtin:redact", or "oci://HOST/NAME:TAG".
    pub(in crate::config) plugin: Option<PathBuf>,
    /// A jq program for the value, or a table of programs, in place of a plugin.
    pub(in crate::config) jq: Option<TextOr<Jq>>,
    /// Adds what a topic or a URL has for each record, in place of a plugin.
    #[schemars(with = "Option<Lookup>")]
    pub(in crate::config) lookup: Option<Table>,
    /// Names this stage in errors, and its state. Default: the plugin file's stem, or "jq", "jq-2", "lookup" and so on.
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
#[serde(default, deny_unknown_fields)]
#[schemars(extend("required" = ["into"]))]
pub(in crate::config) struct Lookup {
    /// A topic whose last value for each key is a row.
    pub(in crate::config) topic: Option<String>,
    /// A URL, in which {by} stands for what is looked for.
    pub(in crate::config) url: Option<String>,
    /// The field whose value is looked for. Default: the record's key.
    by: Option<String>,
    /// The field that gets what is found.
    pub(in crate::config) into: Option<String>,
    /// What becomes of a record for which nothing is found. Default: "null".
    missing: Option<Typed<Missing>>,
    /// For a topic: the parts that the schema registry turns into JSON: "value", "key" or both.
    pub(in crate::config) decode: Option<Typed<Decode>>,
    /// For a URL: "POST" sends the record's value. Default: "GET".
    pub(in crate::config) method: Option<Typed<Method>>,
    /// For a URL: request headers.
    #[schemars(with = "AnyTable")]
    pub(in crate::config) headers: Option<Table>,
    /// For a URL: a PEM file of certificate authorities to trust.
    pub(in crate::config) ca: Option<PathBuf>,
    /// For a URL: requests at once. Default: 16.
    pub(in crate::config) concurrency: Option<Typed<Count<4096>>>,
    /// For a URL: how long an answer may take. Default: "10s".
    pub(in crate::config) timeout: Option<Typed<Period>>,
    /// For a URL: other meanings of statuses, such as { 500 = "unavailable" }.
    pub(in crate::config) statuses: Option<BTreeMap<String, Typed<StatusAction>>>,
    /// For a URL: how long an answer, or a miss, is kept. Default: not at all.
    pub(in crate::config) cache: Option<Typed<Period>>,
}

#[derive(Clone, Copy, PartialEq)]
pub(in crate::config) enum Method {
    Get,
    Post,
}

#[derive(Clone, Copy)]
struct Missing;

words!(Method { "get" => Method::Get, "post" => Method::Post });
words!(Missing { "null" => Missing, "drop" => Missing, "retry" => Missing, "invalid" => Missing });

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
