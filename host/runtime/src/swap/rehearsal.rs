//! The report of a rehearsal.

use std::fmt;

use bytesize::ByteSize;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::outcome::ShownOutcome;
use super::short;
use crate::model::printable;

/// How a candidate did beside the live version, on the same records.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Rehearsal {
    /// The stage that it would replace.
    pub stage: String,
    /// The records that were compared: `same`, `changed`, `failing` and `fixed` together.
    pub records: u64,
    /// Both versions made the same tuples, or both refused the record.
    pub same: u64,
    /// They made different tuples.
    pub changed: u64,
    /// Only the candidate refused the record.
    pub failing: u64,
    /// Only the live version refused it.
    pub fixed: u64,
    /// Records that went by while the rehearsal was busy.
    pub missed: u64,
    /// What the live version cost.
    pub live: Cost,
    /// What the candidate cost.
    pub candidate: Cost,
    /// The first few differences of each kind, unless the pipeline forbids samples.
    pub samples: Vec<Difference>,
}

/// What one version used in a rehearsal.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Cost {
    /// The SHA-256 of its `.wasm` file and any jq programs, in hexadecimal. There is none for no stage.
    pub sha256: Option<String>,
    /// Its CPU time for each record, on average.
    pub micros_per_record: f64,
    /// The most bytes that an instance had between calls.
    pub memory: usize,
}

/// A record that the two versions treat differently.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Difference {
    /// The record's topic.
    pub topic: String,
    /// Its partition.
    pub partition: i32,
    /// Its offset.
    pub offset: i64,
    /// What the live version made: `tuples`, and `error` if it refused the record. If that is too large to show, there is
    /// only `omitted_bytes`.
    #[schemars(with = "ShownOutcome")]
    pub live: serde_json::Value,
    /// What the candidate made, in the same form.
    #[schemars(with = "ShownOutcome")]
    pub candidate: serde_json::Value,
}

impl fmt::Display for Rehearsal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { stage, records, same, changed, failing, fixed, missed, .. } = self;
        if *records == 0 {
            return write!(f, "{}: no record was compared, and {missed} went by", printable(stage));
        }
        write!(f, "{}: {records} records: {same} same, {changed} changed, {failing} failing", printable(stage))?;
        write!(f, ", {fixed} fixed ({missed} more went by)")?;
        write!(f, "\n  live       {}\n  candidate  {}", self.live, self.candidate)?;
        for Difference { topic, partition, offset, live, candidate } in &self.samples {
            write!(f, "\n\ntopic {} partition {partition} offset {offset}", printable(topic))?;
            let [live, candidate] = [live, candidate].map(|outcome| printable(&outcome.to_string()));
            write!(f, "\n  live       {live}\n  candidate  {candidate}")?;
        }
        Ok(())
    }
}

impl fmt::Display for Cost {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let version = printable(self.sha256.as_deref().map_or("no stage", short));
        write!(f, "{version:12}  {:.2} µs a record, {}", self.micros_per_record, ByteSize(self.memory as u64))
    }
}
