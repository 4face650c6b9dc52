//! The JSON of requests and answers, which handlers and the `spout` command share.
#![allow(missing_docs)]

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use spouthost::inspection::{Blocker, Inspection};
use spouthost::swap::Versions;

pub use crate::log::{LogLine, LogPage};
pub use crate::supervisor::ChangeKind;

/// The answer to a request that changes a pipeline.
#[derive(Deserialize, Serialize)]
pub struct Changed {
    pub name: String,
    pub tenant: Option<String>,
    pub change: ChangeKind,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub stage: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sha256: Option<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub warnings: Vec<String>,
}

#[derive(Deserialize, Serialize)]
pub struct PipelineStatus {
    pub name: String,
    pub tenant: Option<String>,
    pub state: String,
    pub error: Option<String>,
    pub restarts: u64,
    pub group: Option<String>,
    pub guarantee: Option<String>,
    pub dead_letter: Option<String>,
    pub plugins: Vec<Versions>,
    /// Only a pipeline that is running or paused has one.
    pub live: Option<Inspection>,
}

#[derive(Deserialize, Serialize)]
pub struct PipelineList {
    pub pipelines: Vec<PipelineStatus>,
}

#[derive(Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub struct Seek {
    pub position: String,
    pub topic: Option<String>,
    pub partition: Option<i32>,
}

#[derive(Deserialize, Serialize)]
pub struct Sought {
    pub offsets: BTreeMap<String, BTreeMap<i32, i64>>,
}

#[derive(Deserialize, Serialize)]
pub struct Samples {
    pub samples: Vec<Box<RawValue>>,
}

#[derive(Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub struct Unstick {
    pub topic: String,
    pub partition: i32,
    pub remedy: Remedy,
    /// If it is given, no other record is touched.
    pub offset: Option<i64>,
}

#[derive(Clone, Copy, Deserialize, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Remedy {
    Retry,
    Skip,
    DeadLetter,
}

#[derive(Deserialize, Serialize)]
pub struct Unstuck {
    /// The record as it was.
    #[serde(flatten)]
    pub blocker: Blocker,
    /// Whether it is given up for good: any dead letter is confirmed, and the commit has passed it.
    #[serde(default)]
    pub committed: bool,
    #[serde(default)]
    pub paused: bool,
}
