//! The keys of a pipeline file, as written.

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde::Deserialize;
use spouthost_core::{CommitMode, GiveUp, Guarantee, Order, RetryMode};
use toml::{Table, Value};

use super::spelling::quote;
use super::values::{self, Count, FromValue, Names, Size, Typed, Wait, words};
use super::{HttpBody, OnDataLoss, OnNoMatch, Partitioning, Position, StatusAction};

const BILLION: u32 = 1_000_000_000;

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "a table")]
pub(super) struct File {
    pub(super) name: Option<String>,
    pub(super) guarantee: Option<Typed<Guarantee>>,
    pub(super) samples: Option<bool>,
    pub(super) kafka_config: Option<PathBuf>,
    pub(super) kafka: Table,
    pub(super) source: Source,
    pub(super) transform: Vec<Transform>,
    pub(super) sink: Vec<Sink>,
    pub(super) retry: Retry,
    pub(super) dead_letter: Option<DeadLetter>,
    pub(super) commit: Commit,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "one table, [source]")]
pub(super) struct Source {
    pub(super) topics: Option<Typed<Names>>,
    pub(super) pattern: Option<String>,
    pub(super) exclude: Option<String>,
    pub(super) provider: Option<Transform>,
    pub(super) assign: Option<Table>,
    pub(super) refresh: Option<Typed<Wait<10>>>,
    pub(super) start: Option<Typed<Position>>,
    pub(super) end: Option<Typed<Position>>,
    pub(super) on_no_match: Option<Typed<OnNoMatch>>,
    pub(super) on_data_loss: Option<Typed<OnDataLoss>>,
    pub(super) rate: Option<Typed<Rate>>,
    pub(super) max_in_flight: InFlight,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "a table, such as { records = 100000, bytes = \"64MiB\" }")]
pub(super) struct InFlight {
    pub(super) records: Option<Typed<Count<BILLION>>>,
    pub(super) bytes: Option<Typed<Size>>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "a table with the key `plugin`")]
pub(super) struct Transform {
    pub(super) plugin: Option<PathBuf>,
    pub(super) name: Option<String>,
    pub(super) settings: Table,
    pub(super) files: BTreeMap<String, PathBuf>,
    pub(super) workers: Option<Typed<Count<1024>>>,
    pub(super) limits: Limits,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "a table, such as { memory = \"128MiB\", time = \"1s\" }")]
pub(super) struct Limits {
    pub(super) memory: Option<Typed<Size>>,
    pub(super) time: Option<Typed<Wait>>,
    pub(super) output: Option<Typed<Size>>,
    pub(super) configure: Option<Typed<Wait>>,
}

/// The keys of all kinds together, as serde loses the lines inside a tagged enum.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "a table with the key `type`")]
pub(super) struct Sink {
    pub(super) r#type: Option<Typed<SinkType>>,
    pub(super) streams: Option<Typed<Names>>,
    pub(super) topic: Option<String>,
    pub(super) partition: Option<Typed<Partitioning>>,
    pub(super) create: Option<Typed<bool>>,
    pub(super) kafka: Option<Table>,
    pub(super) kafka_config: Option<PathBuf>,
    pub(super) url: Option<String>,
    pub(super) headers: Option<Table>,
    pub(super) body: Option<Typed<HttpBody>>,
    pub(super) statuses: Option<BTreeMap<String, Typed<StatusAction>>>,
    pub(super) ca: Option<PathBuf>,
    pub(super) concurrency: Option<Typed<Count<65_536>>>,
    pub(super) order: Option<Typed<Order>>,
    pub(super) command: Option<Vec<String>>,
    pub(super) tick: Option<Typed<Wait>>,
    pub(super) conf: Option<Table>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum SinkType {
    Stdout,
    Kafka,
    Http,
    Bolt,
    Drop,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "one table, [retry]")]
pub(super) struct Retry {
    pub(super) mode: Option<Typed<RetryMode>>,
    pub(super) attempts: Option<Typed<Attempts>>,
    pub(super) backoff: Backoff,
    pub(super) timeout: Option<Typed<Wait>>,
    pub(super) give_up: Option<Typed<GiveUp>>,
    pub(super) max_in_a_row: Option<Typed<Count<{ u32::MAX }>>>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "a table, such as { first = \"100ms\", max = \"10s\" }")]
pub(super) struct Backoff {
    pub(super) first: Option<Typed<Wait>>,
    pub(super) max: Option<Typed<Wait>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "one table, [dead_letter], with the key `topic`")]
pub(super) struct DeadLetter {
    pub(super) topic: Option<String>,
    pub(super) payload: Option<Typed<bool>>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "one table, [commit]")]
pub(super) struct Commit {
    pub(super) interval: Option<Typed<Wait<0>>>,
    pub(super) mode: Option<Typed<CommitMode>>,
    pub(super) drain: Option<Typed<Wait>>,
}

/// Where a key belongs that is often put under the wrong heading.
pub(super) fn home_of(key: &str) -> Option<&'static str> {
    Some(match key {
        "name" | "guarantee" | "kafka_config" => "at the top of the file, before any [table]",
        "topics" | "pattern" | "assign" | "start" | "end" | "rate" | "max_in_flight" => "under [source]",
        "plugin" | "settings" | "limits" | "workers" => "under [[transform]]",
        "attempts" | "backoff" | "timeout" | "give_up" => "under [retry]",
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
words!(SinkType {
    "stdout" => SinkType::Stdout,
    "kafka" => SinkType::Kafka,
    "http" => SinkType::Http,
    "bolt" => SinkType::Bolt,
    "drop" => SinkType::Drop,
});
words!(StatusAction {
    "ack" => StatusAction::Ack,
    "fail" => StatusAction::Fail,
    "give-up" => StatusAction::GiveUp,
    "unavailable" => StatusAction::Unavailable,
});
words!(OnDataLoss { "fail" => OnDataLoss::Fail, "warn" => OnDataLoss::Warn });
words!(Partitioning { "key" => Partitioning::Key, "source" => Partitioning::Source });
words!(HttpBody { "tuple" => HttpBody::Tuple, "value" => HttpBody::Value });
words!(Order { "key" => Order::Key, "partition" => Order::Partition, "none" => Order::None });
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

/// Records a second.
#[derive(Clone, Copy)]
pub(super) struct Rate(pub(super) f64);

impl FromValue for Rate {
    fn from_value(value: &Value) -> Result<Self, String> {
        let text = values::scalar(value)?;
        let rate = text.parse().ok().filter(|rate| (0.001..=f64::from(BILLION)).contains(rate));
        rate.map(Self)
            .ok_or_else(|| format!("expected records a second, from 0.001 to {BILLION}, not {}", quote(&text)))
    }
}
