//! The keys of a pipeline file, as written. Their comments are the descriptions in its JSON Schema.

mod schemas;
mod sinks;
mod stages;
mod text_or;

use std::path::PathBuf;

use schemars::JsonSchema;
use serde::Deserialize;
use spouthost_core::{CommitMode, GiveUp, Guarantee, RetryMode};
use toml::{Table, Value};

pub(super) use self::schemas::{Encode, Encoding, Registry, SchemaChoice};
pub(super) use self::sinks::{Batch, Create, Sink, SinkType};
pub(super) use self::stages::{Jq, Limits, Lookup, Method, Transform};
pub(super) use self::text_or::TextOr;
use super::position::WrittenPosition;
use super::schema::AnyTable;
use super::spelling::quote;
use super::values::{self, Count, FromValue, Names, Period, Size, Typed, words};
use super::{Decode, OnDataLoss, OnNoMatch, Transport};

const BILLION: u32 = 1_000_000_000;

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, expecting = "a table")]
#[schemars(title = "Spout pipeline", extend("required" = ["source"]))]
pub(super) struct File {
    /// Names the pipeline in logs and dead letters, and is the default group. Default: the file's stem.
    pub(super) name: Option<String>,
    /// How often a record may be delivered. Default: "at-least-once".
    pub(super) guarantee: Option<Typed<Guarantee>>,
    /// Whether a tap or a rehearsal may show records. Default: true.
    pub(super) samples: Option<bool>,
    /// Which client fetches and produces. Default: "auto".
    pub(super) transport: Option<Typed<Transport>>,
    /// A .properties file of client properties, which `[kafka]` overrides.
    pub(super) kafka_config: Option<PathBuf>,
    /// Client properties, in librdkafka's or the Java client's spelling.
    #[schemars(with = "AnyTable")]
    pub(super) kafka: Table,
    /// The schema registry that `decode` and `encode` ask. It overrides the same in `[kafka]`.
    pub(super) schema_registry: Option<Registry>,
    /// What to read. Give exactly one of topics, pattern, provider and assign.
    pub(super) source: Source,
    /// The stages that each record passes through, in order.
    pub(super) transform: Vec<Transform>,
    /// Lets the stages remember, through a compacted topic.
    pub(super) state: Option<State>,
    /// Where tuples go. Default: stdout.
    pub(super) sink: Vec<Sink>,
    /// What happens when a record fails.
    pub(super) retry: Retry,
    /// Where the records that are given up go.
    pub(super) dead_letter: Option<DeadLetter>,
    /// How offsets are committed.
    pub(super) commit: Commit,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, expecting = "one table, [source]")]
pub(super) struct Source {
    /// The names of the topics.
    pub(super) topics: Option<Typed<Names>>,
    /// A regular expression that matches a whole name.
    pub(super) pattern: Option<String>,
    /// A regular expression for the names that the pattern leaves out.
    pub(super) exclude: Option<String>,
    /// A plugin that returns the pattern.
    pub(super) provider: Option<Transform>,
    /// Exact partitions, such as `{ orders = [0, 2] }`.
    #[schemars(with = "AnyTable")]
    pub(super) assign: Option<Table>,
    /// How often new topics and partitions are looked for. Default: "10s".
    pub(super) refresh: Option<Typed<Period<10>>>,
    /// The position to start from, unless an offset is committed. Default: "earliest".
    pub(super) start: Option<Typed<WrittenPosition>>,
    /// The position to stop at.
    pub(super) end: Option<Typed<WrittenPosition>>,
    /// What a start time past a partition's last record means.
    pub(super) on_no_match: Option<Typed<OnNoMatch>>,
    /// What to do when the log no longer holds the next offset. Default: "fail".
    pub(super) on_data_loss: Option<Typed<OnDataLoss>>,
    /// The parts that the schema registry turns into JSON: "value", "key" or both.
    pub(super) decode: Option<Typed<Decode>>,
    /// Records a second, over all partitions.
    pub(super) rate: Option<Typed<Rate>>,
    /// How much may be fetched and not yet settled.
    pub(super) max_in_flight: InFlight,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, expecting = "a table, such as { records = 100000, bytes = \"64MiB\" }")]
pub(super) struct InFlight {
    /// The most records. Default: 100000.
    pub(super) records: Option<Typed<Count<BILLION>>>,
    /// The most bytes. Default: "64MiB".
    pub(super) bytes: Option<Typed<Size>>,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, expecting = "one table, [retry]")]
pub(super) struct Retry {
    /// Read the partition again, or send only the failed tuple again. Default: "rewind", or "record" with http or postgres.
    pub(super) mode: Option<Typed<RetryMode>>,
    /// How often a record is tried, the first time included, or "forever". Default: 10.
    pub(super) attempts: Option<Typed<Attempts>>,
    /// The wait between attempts, which doubles.
    pub(super) backoff: Backoff,
    /// How long an http, postgres or bolt sink may stay silent about a tuple. Default: "30s".
    pub(super) timeout: Option<Typed<Period>>,
    /// What happens to a record that is out of attempts. Default: "stop", or "dead-letter" with `[dead_letter]`.
    pub(super) give_up: Option<Typed<GiveUp>>,
    /// More records given up in a row on one partition stop it. Default: 1000.
    pub(super) max_in_a_row: Option<Typed<Count<{ u32::MAX }>>>,
    /// An http or bolt sink that fails this many different records in a row is taken to be down. Default: 20.
    pub(super) outage_after: Option<Typed<Count<1_000_000>>>,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, expecting = "a table, such as { first = \"100ms\", max = \"10s\" }")]
pub(super) struct Backoff {
    /// The first wait. Default: "100ms".
    pub(super) first: Option<Typed<Period>>,
    /// The longest wait. Default: "10s".
    pub(super) max: Option<Typed<Period>>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, expecting = "one table, [dead_letter], with the key `topic`")]
#[schemars(extend("required" = ["topic"]))]
pub(super) struct DeadLetter {
    /// A topic on the source's cluster.
    pub(super) topic: Option<String>,
    /// Whether a letter has the key and value. Default: true.
    pub(super) payload: Option<Typed<bool>>,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, expecting = "one table, [state]")]
pub(super) struct State {
    /// The changelog, which is made if it is missing. Default: GROUP.state.
    pub(super) topic: Option<String>,
    /// The folder of the local copy. Default: beside the cache.
    pub(super) folder: Option<PathBuf>,
    /// What one stage may hold for one partition. Default: "4GiB".
    pub(super) max_bytes: Option<Typed<Size>>,
    /// Former stages whose state is to be deleted.
    pub(super) forget: Option<Typed<Names>>,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, expecting = "one table, [commit]")]
pub(super) struct Commit {
    /// The time between commits. Default: "1s", or "100ms" under exactly-once.
    pub(super) interval: Option<Typed<Period<0>>>,
    /// Whether each commit is waited for. Default: "async".
    pub(super) mode: Option<Typed<CommitMode>>,
    /// How long a rebalance or a shutdown waits for work in flight. Default: "20s".
    pub(super) drain: Option<Typed<Period>>,
}

/// Where a key belongs that is often put under the wrong heading.
pub(super) fn home_of(key: &str) -> Option<&'static str> {
    Some(match key {
        "name" | "guarantee" | "samples" | "kafka_config" => "at the top of the file, before any [table]",
        "topics" | "pattern" | "assign" | "start" | "end" | "rate" | "max_in_flight" | "decode" => "under [source]",
        "plugin" | "jq" | "lookup" | "settings" | "limits" | "workers" => "under [[transform]]",
        "encode" => "under a [[sink]] of type kafka",
        "batch" => "under a [[sink]] of type http or postgres",
        "attempts" | "backoff" | "timeout" | "give_up" | "outage_after" => "under [retry]",
        "bootstrap" | "group" => "under [kafka]",
        _ if super::properties::is_known(key) => "under [kafka]",
        _ => return None,
    })
}

words!(Guarantee {
    "at-most-once" => Guarantee::AtMostOnce,
    "at-least-once" => Guarantee::AtLeastOnce,
    "exactly-once" => Guarantee::ExactlyOnce,
});
words!(OnDataLoss { "fail" => OnDataLoss::Fail, "warn" => OnDataLoss::Warn });
words!(RetryMode { "rewind" => RetryMode::Rewind, "record" => RetryMode::Record });
words!(GiveUp { "stop" => GiveUp::Stop, "skip" => GiveUp::Skip, "dead-letter" => GiveUp::DeadLetter });
words!(CommitMode { "async" => CommitMode::Async, "sync" => CommitMode::Sync });

/// A count, or none for "forever".
#[derive(Clone, Copy)]
pub(super) struct Attempts(pub(super) Option<u32>);

impl FromValue for Attempts {
    fn from_value(value: &Value) -> Result<Self, String> {
        let text = values::scalar(value)?;
        if text.eq_ignore_ascii_case("forever") {
            return Ok(Self(None));
        }
        let count = values::whole_number(&text, 1..=BILLION);
        count.map(|count| Self(Some(count))).map_err(|why| format!("{why}; \"forever\" is allowed too"))
    }
}

/// A number of records or requests a second.
#[derive(Clone, Copy)]
pub(super) struct Rate(pub(super) f64);

impl FromValue for Rate {
    fn from_value(value: &Value) -> Result<Self, String> {
        let text = values::scalar(value)?;
        let rate = text.parse().ok().filter(|rate| (0.001..=f64::from(BILLION)).contains(rate));
        rate.map(Self)
            .ok_or_else(|| format!("expected a number for each second, from 0.001 to {BILLION}, not {}", quote(&text)))
    }
}
