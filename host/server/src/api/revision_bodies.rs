//! The JSON about revisions, histories and the fleet. [`bodies`](super::bodies) has it with the rest.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::fleet::ServerState;
use crate::history::HistoryEntry;

/// The servers that share their deployments with this one.
#[derive(Deserialize, Serialize, JsonSchema)]
pub struct FleetStatus {
    /// It is the same on all servers of one fleet. There is none if this server is in no fleet.
    pub id: Option<String>,
    /// They are sorted by name. There are none if this server is in no fleet.
    pub servers: Vec<FleetServer>,
    /// Why this server may be missing the fleet's changes, and what it says of the others may be old.
    pub trouble: Option<String>,
}

/// One server of a fleet.
#[derive(Deserialize, Serialize, JsonSchema)]
pub struct FleetServer {
    /// What it is called.
    pub name: String,
    /// The version of Spout that it runs.
    pub version: String,
    /// Whether it is there.
    pub state: ServerState,
    /// Whether it is the one that answers.
    pub is_this: bool,
}

/// Where a pipeline stands on one server of a fleet.
#[derive(Deserialize, Serialize, JsonSchema)]
pub struct ServerStatus {
    /// The server's name.
    pub name: String,
    /// One of a pipeline's states, or `unknown` if the server has not said.
    pub state: String,
    /// The revision that it runs, or is trying to run.
    pub revision: Option<u64>,
    /// The last thing that went wrong there, or why its state is unknown.
    pub error: Option<String>,
    /// The lag of its own partitions.
    pub lag: Option<u64>,
    /// How many partitions it reads.
    pub partitions: u64,
}

/// A live server that has not taken on a change.
#[derive(Deserialize, Serialize, JsonSchema)]
pub struct Behind {
    /// The server's name.
    pub server: String,
    /// Why not.
    pub why: String,
}

/// What was done to a pipeline.
#[derive(Deserialize, Serialize, JsonSchema)]
#[schemars(rename = "PipelineHistory")]
pub struct History {
    /// The oldest comes first.
    pub entries: Vec<HistoryEntry>,
    /// The revisions that a rollback can reach, with the current one last.
    pub kept: Vec<u64>,
}

/// One revision of a pipeline, with its credentials masked.
#[derive(Deserialize, Serialize, JsonSchema)]
pub struct DeployedFile {
    /// Its number.
    pub revision: u64,
    /// The text of the pipeline file.
    pub pipeline: String,
    /// The SHA-256 of each file that the text names, by its path. A deploy takes this as `stored`.
    pub files: BTreeMap<String, String>,
    /// What swaps have put in since the text was deployed, by stage.
    pub swaps: BTreeMap<String, SwappedStage>,
}

/// What swaps have made of a stage.
#[derive(Deserialize, Serialize, JsonSchema)]
pub struct SwappedStage {
    /// The SHA-256 of its plugin, or `builtin:NAME`.
    pub plugin: String,
    /// The settings that stand in place of the text's.
    pub settings: BTreeMap<String, String>,
}

/// Whether the server has one of the tenant's files.
#[derive(Deserialize, Serialize, JsonSchema)]
pub struct StoredFile {
    /// If so, a deploy may name the file in `stored`.
    pub stored: bool,
}
