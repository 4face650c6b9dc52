//! The JSON of the routes for dead letters.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use serde_json::value::RawValue;
use spouthost::dead_letter::Overview;

/// A pipeline's dead letters.
#[derive(Deserialize, Serialize, JsonSchema)]
pub struct DeadLetters {
    /// The dead-letter topic.
    pub topic: String,
    /// All the letters, grouped by error. A request with `after` gets none.
    pub overview: Option<Overview>,
    /// As many whole letters as were asked for.
    #[schemars(with = "Vec<Letter>")]
    pub letters: Vec<Box<RawValue>>,
    /// What to pass as `after` for more whole letters, if there are any.
    pub next: Option<String>,
    /// Whether the pipeline has state, so that a redrive needs `"state": "empty"`.
    pub has_state: bool,
    /// What a redrive without `skip_superseded` would warn of. A request with `after` gets none.
    pub redrive_warnings: Vec<String>,
}

/// How to run a pipeline's dead letters again.
#[derive(Deserialize, Serialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Redrive {
    /// Passes over the letters whose key has a later record in the source, so that no old row replaces a newer one.
    #[serde(default)]
    pub skip_superseded: bool,
    /// A pipeline with state needs this, as a redrive can neither use nor change that.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub state: Option<RedriveState>,
}

/// The state that a redrive starts with.
#[derive(Clone, Copy, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum RedriveState {
    /// It starts with none, and keeps none.
    Empty,
}

/// A record that was given up, and why.
#[derive(Serialize, JsonSchema)]
struct Letter {
    /// The record's topic.
    topic: String,
    /// The record's partition.
    partition: i32,
    /// The record's offset.
    offset: i64,
    /// The record's timestamp, in Unix milliseconds.
    timestamp: Option<i64>,
    /// The record's key: null, text, or `{"base64": "..."}` for other bytes.
    key: Value,
    /// The record's value, in the same form.
    value: Value,
    /// Each header's name and value.
    headers: Vec<(String, Value)>,
    /// The pipeline's name.
    pipeline: String,
    /// The plugin or sink that failed the record.
    stage: String,
    /// The plugin's SHA-256.
    plugin: Option<String>,
    /// How often the record was tried.
    attempts: u32,
    /// Why the last attempt failed.
    error: String,
    /// An endpoint's or a database's own reason.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "String")]
    explanation: Option<String>,
    /// Whether the letter holds the record's key, value and headers.
    payload: bool,
    /// Whether a redrive has taken the letter.
    redriven: bool,
}
