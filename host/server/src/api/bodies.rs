//! The JSON of requests and answers, which handlers and the `spout` command share.
//!
//! The OpenAPI document is made from these types and their comments, and the console's types from the document.
//! Fields are added, and never changed.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use spouthost::OnSeek;
use spouthost::config::Role;
use spouthost::inspection::{Blocker, Inspection};
use spouthost::swap::{TappedRecord, Versions};

pub use super::dead_letter_bodies::{DeadLetters, Redrive, RedriveState};
pub use super::revision_bodies::*;
pub use crate::fleet::ServerState;
pub use crate::history::{Action, HistoryEntry};
pub use crate::log::{LogLine, LogPage};
pub use crate::supervisor::ChangeKind;
use crate::supervisor::Phase;

/// The answer to a request that was refused, or that failed.
#[derive(Deserialize, Serialize, JsonSchema)]
pub struct Failure {
    /// What went wrong, for people to read.
    pub error: String,
}

/// The owner of a token.
#[derive(Serialize, JsonSchema)]
pub struct Identity {
    /// The command that serves this API.
    pub mode: Mode,
    /// Whether the token is the admin's.
    pub admin: bool,
    /// The token's name in the host file: `admin` for `admin_token`, and `token` for a tenant's `token`.
    pub name: String,
    /// What the token may do.
    pub role: Role,
    /// The tenants that the caller acts for.
    pub tenants: Vec<String>,
}

/// The command that serves the API.
#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Mode {
    /// `spout serve`, which has tenants.
    Serve,
    /// `spout run --listen`, which has one pipeline.
    Run,
}

/// A pipeline to deploy.
#[derive(Serialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Deploy {
    /// The text of the pipeline file. The server fills in no variable.
    pub pipeline: String,
    /// The plugins and their files, in Base64, by the paths that the text writes.
    #[serde(default)]
    #[schemars(extend("additionalProperties" = { "type": "string", "contentEncoding": "base64" }))]
    pub files: BTreeMap<String, String>,
    /// Further files, which the server has already: the SHA-256 of each, by its path.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub stored: BTreeMap<String, String>,
}

/// The answer to a request that changes a pipeline.
#[derive(Deserialize, Serialize, JsonSchema)]
pub struct Changed {
    /// The pipeline's name.
    pub name: String,
    /// The pipeline's tenant. Under `spout run` there is none.
    pub tenant: Option<String>,
    /// What the request did, or in a dry run would do.
    pub change: ChangeKind,
    /// The revision that is current after a deploy, a swap or a rollback.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "u64")]
    pub revision: Option<u64>,
    /// How that differs from the one before, as a unified diff with credentials masked.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "String")]
    pub difference: Option<String>,
    /// That revision's plugins from OCI registries, with their digests. A swap lists only those that swaps put in.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub pinned: Vec<String>,
    /// In a fleet, the servers that have taken the change on.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub servers: Vec<String>,
    /// The live servers that have not. The change stands, and they go on trying.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub behind: Vec<Behind>,
    /// The stage that a swap replaced.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "String")]
    pub stage: Option<String>,
    /// The SHA-256 of the plugin that was swapped in, and of any jq programs.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "String")]
    pub sha256: Option<String>,
    /// What the caller may not expect, such as that the pipeline stays paused.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub warnings: Vec<String>,
}

/// Where a pipeline stands.
#[derive(Deserialize, Serialize, JsonSchema)]
#[schemars(rename = "Status")]
pub struct PipelineStatus {
    /// The pipeline's name.
    pub name: String,
    /// The pipeline's tenant. Under `spout run` there is none.
    pub tenant: Option<String>,
    /// Whether the pipeline runs.
    // It is text, so that the command can show a state that only a later server knows.
    #[schemars(with = "Phase")]
    pub state: String,
    /// The last thing that went wrong since the pipeline was deployed.
    pub error: Option<String>,
    /// How often the pipeline was restarted after a failure.
    pub restarts: u64,
    /// The revision that it is to run. Under `spout run` there is none.
    pub revision: Option<u64>,
    /// The revision that a plain rollback returns to.
    pub previous_revision: Option<u64>,
    /// Whether it is paused, or will be once it runs.
    #[serde(default)]
    pub paused: bool,
    /// Whether it comes from a watched folder, so that it takes no deploy, swap, rollback or removal.
    #[serde(default)]
    pub watched: bool,
    /// Whether its records may be shown, once it has run.
    pub samples: Option<bool>,
    /// In a fleet, where it stands on each server that is not silent.
    #[serde(default)]
    pub servers: Vec<ServerStatus>,
    /// The consumer group.
    pub group: Option<String>,
    /// `at-most-once`, `at-least-once` or `exactly-once`.
    pub guarantee: Option<String>,
    /// The dead-letter topic.
    pub dead_letter: Option<String>,
    /// The versions of each stage, while the pipeline runs.
    pub plugins: Vec<Versions>,
    /// The details of a pipeline that is running or paused. In a fleet, those of all its servers together.
    pub live: Option<Inspection>,
}

/// The pipelines that the caller sees.
#[derive(Deserialize, Serialize, JsonSchema)]
pub struct PipelineList {
    /// They are sorted by tenant and name.
    pub pipelines: Vec<PipelineStatus>,
}

/// Where to move a pipeline's partitions.
#[derive(Clone, Deserialize, Serialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Seek {
    /// `earliest`, `latest`, a time, `-2h`, or offsets as JSON.
    pub position: String,
    /// Moves only this topic's partitions.
    pub topic: Option<String>,
    /// Moves only the partitions with this number.
    pub partition: Option<i32>,
    /// What becomes of their state. A pipeline that has any needs this to go back.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub state: Option<OnSeek>,
}

/// Where a seek has left the partitions.
#[derive(Deserialize, Serialize, JsonSchema)]
pub struct Sought {
    /// The next offset to read, by topic and partition.
    pub offsets: BTreeMap<String, BTreeMap<i32, i64>>,
    /// What the caller may not expect, such as that some partitions had no server.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub warnings: Vec<String>,
}

/// What a tap saw.
#[derive(Deserialize, Serialize, JsonSchema)]
pub struct Samples {
    /// Live records, with their tuples.
    #[schemars(with = "Vec<TappedRecord>")]
    pub samples: Vec<Box<RawValue>>,
}

/// What to do with the record that blocks a partition.
#[derive(Clone, Deserialize, Serialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Unstick {
    /// The record's topic.
    pub topic: String,
    /// The record's partition.
    pub partition: i32,
    /// What to do.
    pub remedy: Remedy,
    /// If an offset is given, no other record is touched.
    pub offset: Option<i64>,
}

/// A way past a record that has failed.
#[derive(Clone, Copy, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Remedy {
    /// Try the record again at once.
    Retry,
    /// Give the record up. A sink that has already been sent it may still deliver it.
    Skip,
    /// Give the record up, and write it to the dead-letter topic.
    DeadLetter,
}

/// The record as it was before the remedy, and how far the remedy has come.
#[derive(Deserialize, Serialize, JsonSchema)]
pub struct Unstuck {
    /// The record.
    #[serde(flatten)]
    pub blocker: Blocker,
    /// Whether the record is given up for good: any dead letter is confirmed, and the commit has passed it.
    #[serde(default)]
    pub committed: bool,
    /// Whether the pipeline is paused, so that a retry waits for it to be resumed.
    #[serde(default)]
    pub paused: bool,
}
