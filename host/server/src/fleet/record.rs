//! What the fleet's topic holds, once it is unsealed: JSON, under these keys.
//!
//! ```text
//! fleet                      the fleet's id, which also shows whether a server has the right secret
//! pipeline/TENANT/NAME       its revisions, or that it was removed
//! paused/TENANT/NAME         whether it is paused
//! failed/TENANT/NAME         the revision that has failed its probation
//! finished/TENANT/NAME       the revision whose bounded run has reached its end
//! history/TENANT/NAME/ID     one entry of its history
//! file/TENANT/SHA256         where the file's chunks are
//! ```

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::seal::SecretId;
use crate::history::HistoryEntry;
use crate::pipeline_id::PipelineId;
use crate::release::Revisions;
use crate::unique;

pub(super) const FLEET: &str = "fleet";
pub(super) const PIPELINES: &str = "pipeline/";
pub(super) const HISTORIES: &str = "history/";
pub(super) const FILES: &str = "file/";

/// One value of a key.
#[derive(Clone, Debug)]
pub(super) struct Record {
    pub(super) version: Version,
    pub(super) value: Arc<Value>,
    /// It is written again as it came, so that what only a later Spout knows stays in it.
    pub(super) json: Arc<[u8]>,
}

/// Of a key's records, the one with the highest version counts, wherever it is in the topic.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize, Serialize)]
pub(super) struct Version {
    /// One more than that of the last record that its writer had read.
    pub(super) count: u64,
    /// Decides between two records that were written at the same moment.
    id: String,
}

#[derive(Deserialize, Serialize)]
struct RecordJson<V> {
    version: Version,
    value: V,
}

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "kebab-case")]
pub(super) enum Value {
    Fleet {
        id: String,
    },
    Pipeline(PipelineRecord),
    Paused(bool),
    Failed {
        revision_id: String,
        why: String,
    },
    Finished {
        revision_id: String,
    },
    History(HistoryEntry),
    File(FileRecord),
    /// A later Spout wrote it.
    #[serde(skip)]
    Unknown,
}

/// All that the fleet has of a pipeline, but for its files. One that was removed keeps no revision.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
pub(crate) struct PipelineRecord {
    pub(crate) revisions: Revisions,
    /// The probation of the current revision.
    pub(crate) probation: Option<Probation>,
    /// The file that it comes from, in its tenant's watched folder.
    pub(crate) file: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize)]
pub(crate) struct Probation {
    pub(crate) millis: u64,
    /// When it ends on the server that made the swap, in Unix milliseconds.
    pub(crate) until_ms: i64,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize)]
pub(super) struct FileRecord {
    pub(super) bytes: u64,
    /// Each of its chunks is at this offset of the files' topic, or later.
    pub(super) offset: i64,
    /// The secret that the chunks are sealed with.
    pub(super) secret: SecretId,
    pub(super) written_ms: i64,
}

impl Record {
    pub(super) fn new(count: u64, value: Value) -> Self {
        let version = Version { count, id: unique::id() };
        let json = serde_json::to_vec(&RecordJson { version: version.clone(), value: &value }).expect("plain data");
        Self { version, value: value.into(), json: json.into() }
    }

    pub(super) fn parse(json: Vec<u8>) -> Option<Self> {
        let RecordJson::<serde_json::Value> { version, value } = serde_json::from_slice(&json).ok()?;
        Some(Self { version, value: serde_json::from_value(value).unwrap_or(Value::Unknown).into(), json: json.into() })
    }
}

pub(super) fn pipeline_key(id: &PipelineId) -> String {
    format!("{PIPELINES}{id}")
}

pub(super) fn paused_key(id: &PipelineId) -> String {
    format!("paused/{id}")
}

pub(super) fn failed_key(id: &PipelineId) -> String {
    format!("failed/{id}")
}

pub(super) fn finished_key(id: &PipelineId) -> String {
    format!("finished/{id}")
}

/// With an empty `entry`, this is what the keys of all its entries start with.
pub(super) fn history_key(id: &PipelineId, entry: &str) -> String {
    format!("{HISTORIES}{id}/{entry}")
}

pub(super) fn file_key(tenant: &str, sha256: &str) -> String {
    format!("{FILES}{tenant}/{sha256}")
}

/// The two names that follow a key's kind: a tenant, and a pipeline or a SHA-256.
pub(super) fn names_in(key: &str) -> Option<(&str, &str)> {
    let mut parts = key.split('/').skip(1);
    parts.next().zip(parts.next())
}
