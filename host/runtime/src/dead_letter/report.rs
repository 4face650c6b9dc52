//! What a redrive did.
//!
//! This is also the JSON of the HTTP API, so fields are added and never changed.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{PassedOver, counted};
use crate::Counts;

/// What a redrive did.
#[derive(Clone, Debug, Deserialize, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct Redriven {
    /// Why not every letter was delivered, filtered or passed over as asked. Only a redrive that succeeded has none.
    pub error: Option<String>,
    /// The tuples that sinks took.
    pub delivered: u64,
    /// The records that failed again, and so have new letters.
    pub failed: u64,
    /// The letters with no payload whose records have left the source topic.
    pub gone: u64,
    /// The letters that `skip_superseded` passed over.
    pub superseded: u64,
    /// The letters of other pipelines in the same topic, which were left out.
    pub others: u64,
    /// The topic's records that are not dead letters.
    pub unreadable: u64,
    /// What the caller may not expect, such as that an old record may have replaced a newer one.
    pub warnings: Vec<String>,
}

impl Redriven {
    /// A redrive that was stopped, for the reason `why`, before it had run any letter.
    pub fn cancelled(why: &str) -> Self {
        Self::new(Counts::default(), PassedOver::default(), Vec::new(), Some(why))
    }

    pub(super) fn new(counts: Counts, passed: PassedOver, warnings: Vec<String>, stopped_as: Option<&str>) -> Self {
        let PassedOver { others, unreadable, gone, superseded } = passed;
        let shortfalls = [
            (counts.given_up, "failed again, and can be redriven again (`spout dead-letters list` says why)"),
            (gone, "had left the source topic"),
        ];
        let shortfalls = shortfalls.into_iter().filter(|&(count, _)| count > 0);
        let shortfalls = shortfalls.map(|(count, what)| format!("{} {what}", counted(count, "record")));
        let stop = stopped_as.map(|why| format!("the redrive was ended early, as {why}: run it again to carry on"));
        let error = stop.into_iter().chain(shortfalls).reduce(|all, next| format!("{all}; {next}"));
        Self { error, delivered: counts.acked, failed: counts.given_up, gone, superseded, others, unreadable, warnings }
    }
}
