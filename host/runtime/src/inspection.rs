//! All that an operator can ask of a running pipeline, as [`Control::inspect`](crate::Control::inspect) answers it.
//!
//! These types are also the JSON of the HTTP API, so fields are added and never changed.

use std::collections::BTreeMap;
use std::ops::Range;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// A pipeline at one moment.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
#[schemars(rename = "Live")]
#[non_exhaustive]
pub struct Inspection {
    /// Why it has work and has not got on with it for `retry.timeout`, if that is so.
    pub stalled: Option<String>,
    /// What has kept it from reading or committing for two seconds or more, if that is so.
    pub trouble: Option<String>,
    /// Says so if its last records were all given up.
    pub failing: Option<String>,
    /// The sum of the partitions' lags, while it is known which partitions it has and where their logs end.
    pub lag: Option<u64>,
    /// What counts against `max_in_flight`.
    pub in_flight: Load,
    /// That bound.
    pub max_in_flight: Load,
    /// Totals since the start.
    pub totals: Totals,
    /// The partitions that this member reads.
    pub partitions: Vec<Partition>,
    /// How many partitions its topics have, whichever member reads them.
    pub all_partitions: u64,
    /// The sinks, and last the dead-letter topic if there is one.
    pub sinks: Vec<Sink>,
    /// librdkafka's last statistics, if [`Runner::statistics`](crate::Runner::statistics) turned them on.
    #[schemars(description = "librdkafka's last statistics.")]
    pub clients: Vec<Client>,
    /// The pipeline's state, if it has any.
    pub state: Option<State>,
    /// Its `lookup` stages.
    pub lookups: Vec<Lookup>,
}

/// Where a pipeline's state is kept.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
#[schemars(rename = "StateStorage")]
#[non_exhaustive]
pub struct State {
    /// The changelog, unless the state is not kept.
    pub changelog: Option<String>,
    /// What this member's local copy takes on the disk.
    pub disk_bytes: u64,
}

/// One partition's state, in the local copy.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
#[non_exhaustive]
pub struct PartitionState {
    /// The keys of all stages, with those that have expired and are not swept yet.
    pub keys: u64,
    /// The size of those keys and their values.
    pub bytes: u64,
    /// Whether the partition waits for its state.
    pub restoring: bool,
    /// The offsets of the changelog that it has left to read, once that is known.
    pub restore_lag: Option<u64>,
}

/// What a `lookup` stage looks in.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
#[non_exhaustive]
pub struct Lookup {
    /// The stage's name.
    pub stage: String,
    /// Its topic, or its URL's origin.
    pub source: String,
    /// Why the source cannot answer, while that is so.
    pub trouble: Option<String>,
    /// Whether records wait for a topic to be read to its end.
    pub loading: bool,
    /// The offsets that are left of that, once that is known.
    pub load_lag: Option<u64>,
    /// A topic's rows.
    pub rows: Option<u64>,
    /// The requests that were sent to a URL.
    pub requests: u64,
    /// The lookups that its cache answered.
    pub cache_hits: u64,
}

/// Some of what a pipeline remembers, as this member has committed it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
#[non_exhaustive]
pub struct StateEntries {
    /// By partition, stage and key.
    pub entries: Vec<StateEntry>,
    /// Whether more entries match.
    pub more: bool,
    /// How many of this member's partitions match.
    pub partitions: u64,
    /// How many of those were left out, as they are being restored.
    pub restoring: u64,
}

/// One key of one stage's state.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct StateEntry {
    /// The source topic that it belongs to.
    pub topic: String,
    /// The source partition that it belongs to.
    pub partition: i32,
    /// The stage that set it.
    pub stage: String,
    /// Text, or `{"base64": "..."}` for other bytes.
    pub key: serde_json::Value,
    /// In the same form.
    pub value: serde_json::Value,
    /// The record timestamp from which it counts as deleted, in Unix milliseconds.
    pub expires_ms: Option<i64>,
}

/// An amount of records.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Load {
    /// How many.
    pub records: u64,
    /// Their size.
    pub bytes: u64,
}

/// Totals since the start. A record that is read again counts again.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
#[non_exhaustive]
pub struct Totals {
    /// Records that the plugins transformed or filtered, or that were given up there.
    pub records_in: u64,
    /// Tuples that sinks acked.
    pub tuples_out: u64,
    /// Records that made no tuple.
    pub filtered: u64,
    /// Failed attempts.
    pub failed: u64,
    /// Records that were skipped or dead-lettered.
    pub given_up: u64,
    /// Those of them since a record was last delivered or filtered.
    pub given_up_in_a_row: u64,
    /// Records that at-most-once committed, and let go of before they were known to be delivered.
    pub abandoned: u64,
    /// Commits and transactions that failed.
    pub failed_commits: u64,
    /// How often the log did not hold what was to be read next.
    pub data_losses: u64,
    /// How often partitions were assigned.
    pub assignments: u64,
    /// How often partitions were revoked.
    pub revocations: u64,
    /// How often partitions were lost without a drain.
    pub lost_assignments: u64,
}

/// One partition.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
#[non_exhaustive]
pub struct Partition {
    /// Its topic.
    pub topic: String,
    /// Its number.
    pub partition: i32,
    /// The last commit that was confirmed.
    pub committed: Option<i64>,
    /// The lowest fetched offset that is not settled, or the position.
    pub commit_point: i64,
    /// The next offset to fetch.
    pub position: i64,
    /// Where the log ends, while Kafka says.
    pub end: Option<i64>,
    /// The offsets from the commit to the end. With no commit, from the commit point.
    pub lag: Option<u64>,
    /// Records that are fetched and not settled.
    pub in_flight: u64,
    /// The lowest 64 ranges of offsets that are settled and not committed.
    pub settled: Vec<Range<i64>>,
    /// Commits that were confirmed since it was assigned.
    pub commits: u64,
    /// Whether it is paused.
    pub paused: bool,
    /// Whether it is being drained.
    pub leaving: bool,
    /// Whether it is stopped, or has had work and has not got on for `retry.timeout`.
    pub stalled: bool,
    /// The record that its commit waits for.
    pub blocker: Option<Blocker>,
    /// Its state, if the pipeline has any.
    pub state: Option<PartitionState>,
    /// In a fleet, the server that reads it.
    pub server: Option<String>,
}

/// The record that a partition's commit waits for.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Blocker {
    /// Its offset.
    pub offset: i64,
    /// What it waits for.
    pub waits_for: Wait,
    /// The sink that it waits for.
    pub sink: Option<String>,
    /// Those two in words, as the end of a sentence that starts with the record.
    pub summary: String,
    /// For how long the partition has not got on, to the second.
    pub waited_seconds: u64,
    /// Its attempts that failed.
    pub attempts: u32,
    /// The plugin or sink that gave `error`.
    pub stage: Option<String>,
    /// What last went wrong. With nothing, the record is simply on its way.
    pub error: Option<String>,
    /// The sink's own words for that. They may quote the record, so a pipeline with `samples = false` has none.
    pub explanation: Option<String>,
    /// How long it is until the record is next tried, or its sink probed.
    pub retry_in_seconds: Option<f64>,
    /// Offsets above it that are settled, and cannot be committed before it.
    pub settled_behind: u64,
}

/// What a record waits for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Wait {
    /// To be fetched again, or to go through the plugin.
    Plugin,
    /// Its next attempt.
    BackOff,
    /// A plugin that does not hold it.
    Hold,
    /// An operator, as it has stopped its partition.
    Operator,
    /// The commit that must come before it is sent.
    Commit,
    /// Its turn at a sink.
    Room,
    /// A sink's verdict.
    Verdict,
    /// The end of a sink's outage.
    Outage,
    /// The confirmation of its dead letter.
    DeadLetter,
    /// The end of a pause.
    Paused,
    /// Something that a later version knows.
    #[serde(other)]
    Unknown,
}

/// One sink.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
#[non_exhaustive]
pub struct Sink {
    /// Its name.
    pub name: String,
    /// Why it is unavailable, while it is.
    pub outage: Option<String>,
    /// The last refusal that it explained in its own words, unless the pipeline has `samples = false`.
    pub last_refusal: Option<String>,
    /// Tuples that await its verdict.
    pub in_flight: u64,
    /// Tuples that wait to be sent to it.
    pub waiting: u64,
}

/// One of librdkafka's clients.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
#[non_exhaustive]
pub struct Client {
    /// `consumer`, `producer`, `producer-2` and so on.
    pub name: String,
    /// What a consumer has fetched ahead, or a producer has not had confirmed.
    pub queued: Load,
    /// Each broker that it has sent a request, by host and port.
    pub brokers: BTreeMap<String, Broker>,
}

/// A client's connection to one broker.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
#[non_exhaustive]
pub struct Broker {
    /// The mean round trip of the latest requests. A fetch's includes its wait for records.
    pub round_trip_seconds: Option<f64>,
    /// Requests that are not sent, or not answered.
    pub requests: u64,
}
