//! The keys of a `[[sink]]`, as written.

use std::collections::BTreeMap;
use std::fmt;
use std::path::PathBuf;
use std::time::Duration;

use schemars::{JsonSchema, Schema, json_schema};
use serde::de::value::MapAccessDeserializer;
use serde::{Deserialize, Deserializer, de};
use spouthost_core::Order;
use toml::{Table, Value};

use super::{Encode, Rate, TextOr};
use crate::config::schema::AnyTable;
use crate::config::values::{self, Count, FromValue, Names, Period, Size, Typed, words};
use crate::config::{BatchFormat, HttpBody, HttpMethod, IdempotencyKey, Partitioning, StatusAction, UnknownMembers};

/// The keys of all kinds together, as serde loses the lines inside a tagged enum.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, expecting = "a table with the key `type`")]
#[schemars(description = "", extend("required" = ["type"]))]
pub(in crate::config) struct Sink {
    /// The kind of sink.
    pub(in crate::config) r#type: Option<Typed<SinkType>>,
    /// The streams that it takes. Default: all.
    pub(in crate::config) streams: Option<Typed<Names>>,
    /// For kafka: a name, which may have {topic}, {stream} and {route}.
    pub(in crate::config) topic: Option<String>,
    /// For kafka: how a partition is chosen. Default: "key".
    pub(in crate::config) partition: Option<Typed<Partitioning>>,
    /// For kafka: make a missing topic, like its source or with these settings. Default: false.
    pub(in crate::config) create: Option<Create>,
    /// For kafka: the schemas to write with, such as { value = "source" }.
    pub(in crate::config) encode: Option<TextOr<Encode>>,
    /// For kafka: the client properties of another cluster.
    #[schemars(with = "AnyTable")]
    pub(in crate::config) kafka: Option<Table>,
    /// For kafka: a .properties file for another cluster.
    pub(in crate::config) kafka_config: Option<PathBuf>,
    /// For http: the endpoint, which may have {topic}, {stream}, {route} and {key}. For postgres: the database.
    pub(in crate::config) url: Option<String>,
    /// For http: the method of each request. Default: "POST".
    pub(in crate::config) method: Option<Typed<HttpMethod>>,
    /// For http and postgres: how many tuples go together. Default for http: one at a time.
    pub(in crate::config) batch: Option<Batch>,
    /// For http: the most requests a second.
    pub(in crate::config) rate: Option<Typed<Rate>>,
    /// For http: compress each body. Default: false.
    pub(in crate::config) gzip: Option<Typed<bool>>,
    /// For http: request headers.
    #[schemars(with = "AnyTable")]
    pub(in crate::config) headers: Option<Table>,
    /// For http: the whole tuple, or its value alone. Default: "tuple".
    pub(in crate::config) body: Option<Typed<HttpBody>>,
    /// For http: whether `Idempotency-Key` goes by the record alone, or by the body too. Default: "record".
    pub(in crate::config) idempotency_key: Option<Typed<IdempotencyKey>>,
    /// For http: other meanings of statuses, such as { 404 = "give-up" }.
    pub(in crate::config) statuses: Option<BTreeMap<String, Typed<StatusAction>>>,
    /// For postgres: the password, in place of one in the URL.
    pub(in crate::config) password: Option<String>,
    /// For postgres: TABLE or SCHEMA.TABLE, which may have {topic}, {stream} and {route}.
    pub(in crate::config) table: Option<String>,
    /// For postgres: the columns to upsert and delete by. Default: none, and every row is inserted.
    pub(in crate::config) key: Option<Typed<Names>>,
    /// For postgres: what a member with no column means. Default: "invalid".
    pub(in crate::config) unknown: Option<Typed<UnknownMembers>>,
    /// For http and postgres: a PEM file of certificate authorities to trust.
    pub(in crate::config) ca: Option<PathBuf>,
    /// For http, postgres and bolt: how many await a verdict at once. Default: 16, or 2 for postgres.
    pub(in crate::config) concurrency: Option<Typed<Count<65_536>>>,
    /// For http and bolt: which tuples wait for each other. Default: "key".
    pub(in crate::config) order: Option<Typed<Order>>,
    /// For bolt: the program and its arguments.
    pub(in crate::config) command: Option<Vec<String>>,
    /// For bolt: the time between tick tuples, or "never". Default: "1s".
    pub(in crate::config) tick: Option<Typed<Tick>>,
    /// For bolt: its topology's configuration.
    #[schemars(with = "AnyTable")]
    pub(in crate::config) conf: Option<Table>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(in crate::config) enum SinkType {
    Stdout,
    Kafka,
    Http,
    Postgres,
    Bolt,
    Drop,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, expecting = "a table, such as { records = 100, wait = \"100ms\" }")]
pub(in crate::config) struct Batch {
    /// The most tuples. Default: 100, or 5000 for postgres.
    pub(in crate::config) records: Option<Typed<Count<100_000>>>,
    /// The most bytes, before compression. Default: "1MiB", or "4MiB" for postgres.
    pub(in crate::config) bytes: Option<Typed<Size>>,
    /// How long a tuple waits for its batch to fill. Default: "100ms", or "10ms" for postgres.
    pub(in crate::config) wait: Option<Typed<Period<0>>>,
    /// For http: a JSON array, or a line of JSON for each tuple. Default: "array".
    pub(in crate::config) format: Option<Typed<BatchFormat>>,
}

#[derive(JsonSchema)]
#[schemars(untagged, description = "")]
pub(in crate::config) enum Create {
    Flag(Typed<bool>),
    With(NewTopics),
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(in crate::config) struct NewTopics {
    /// The number of partitions. Default: that of the source topic.
    pub(in crate::config) partitions: Option<Typed<Count<100_000>>>,
    /// The number of replicas. Default: the cluster's.
    pub(in crate::config) replication: Option<Typed<Count<100>>>,
    /// The topic's settings, such as { "cleanup.policy" = "compact" }.
    #[schemars(with = "AnyTable")]
    pub(in crate::config) config: Table,
}

/// Serde's own untagged enums would lose the line and the cause of an error inside the table.
impl<'de> Deserialize<'de> for Create {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(CreateVisitor)
    }
}

struct CreateVisitor;

impl<'de> de::Visitor<'de> for CreateVisitor {
    type Value = Create;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("true, false, or a table such as { partitions = 12 }")
    }

    fn visit_bool<E: de::Error>(self, flag: bool) -> Result<Create, E> {
        Ok(Create::Flag(Typed(flag)))
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<Create, E> {
        self.visit_bool(bool::from_value(&text.into()).map_err(E::custom)?)
    }

    fn visit_map<A: de::MapAccess<'de>>(self, table: A) -> Result<Create, A::Error> {
        NewTopics::deserialize(MapAccessDeserializer::new(table)).map(Create::With)
    }
}

words!(SinkType {
    "stdout" => SinkType::Stdout,
    "kafka" => SinkType::Kafka,
    "http" => SinkType::Http,
    "postgres" => SinkType::Postgres,
    "bolt" => SinkType::Bolt,
    "drop" => SinkType::Drop,
});
words!(StatusAction {
    "ack" => StatusAction::Ack,
    "fail" => StatusAction::Fail,
    "give-up" => StatusAction::GiveUp,
    "unavailable" => StatusAction::Unavailable,
});
words!(Partitioning { "key" => Partitioning::Key, "source" => Partitioning::Source });
words!(HttpBody { "tuple" => HttpBody::Tuple, "value" => HttpBody::Value });
words!(HttpMethod { "POST" => HttpMethod::Post, "PUT" => HttpMethod::Put, "PATCH" => HttpMethod::Patch });
words!(BatchFormat { "array" => BatchFormat::Array, "lines" => BatchFormat::Lines });
words!(IdempotencyKey { "record" => IdempotencyKey::Record, "body" => IdempotencyKey::Body });
words!(UnknownMembers { "invalid" => UnknownMembers::Invalid, "ignore" => UnknownMembers::Ignore });
words!(Order { "key" => Order::Key, "partition" => Order::Partition, "none" => Order::None });

/// The time between ticks, or none for "never".
#[derive(Clone, Copy)]
pub(in crate::config) struct Tick(pub(in crate::config) Option<Duration>);

impl FromValue for Tick {
    fn from_value(value: &Value) -> Result<Self, String> {
        if values::scalar(value)?.eq_ignore_ascii_case("never") {
            return Ok(Self(None));
        }
        let wait = <Period>::from_value(value);
        wait.map(|wait| Self(Some(wait.0))).map_err(|why| format!("{why}; \"never\" is allowed too"))
    }

    fn schema() -> Schema {
        json_schema!({ "type": "string", "examples": ["1s", "never"] })
    }
}
