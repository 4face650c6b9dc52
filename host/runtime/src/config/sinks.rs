//! What each kind of sink is told.

use std::collections::BTreeMap;
use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use reqwest::Url;
use reqwest::header::HeaderMap;
use spouthost_core::{Batching, Order};

use super::{Database, Encode, Properties, Secret, TableTemplate, TopicTemplate, UrlTemplate};

/// One destination for tuples.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Sink {
    /// The streams that it takes. With none, it takes all.
    pub streams: Option<Vec<String>>,
    /// What it is.
    pub kind: SinkKind,
}

impl Sink {
    /// Whether the tuples of `stream` go here.
    pub fn takes(&self, stream: &str) -> bool {
        self.streams.as_ref().is_none_or(|streams| streams.iter().any(|name| name == stream))
    }
}

/// The kinds of sink.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum SinkKind {
    /// JSON lines on standard output.
    Stdout,
    /// Records in a Kafka topic.
    Kafka(KafkaSink),
    /// A request for each tuple, or for each batch.
    Http(HttpSink),
    /// Rows in a PostgreSQL table.
    Postgres(Box<PostgresSink>),
    /// Child processes that speak Storm's multi-lang protocol.
    Bolt(BoltSink),
    /// Acks at once, and sends nothing.
    Drop,
}

impl SinkKind {
    /// The sink's `type` in a pipeline file.
    pub fn name(&self) -> &'static str {
        match self {
            Self::Stdout => "stdout",
            Self::Kafka(_) => "kafka",
            Self::Http(_) => "http",
            Self::Postgres(_) => "postgres",
            Self::Bolt(_) => "bolt",
            Self::Drop => "drop",
        }
    }

    /// How the core gathers its tuples, if it takes batches.
    pub(crate) fn batching(&self) -> Option<Batching> {
        let (Batch { records, bytes, wait }, is_transaction) = match self {
            Self::Http(http) => (http.batch?, false),
            Self::Postgres(postgres) => (postgres.batch, true),
            _ => return None,
        };
        // Each tuple's size counts the one character after it, which leaves an array's first.
        let bytes = bytes.saturating_sub(1);
        // Constraints tie rows and tables together, so a change may count on any earlier one of its partition.
        Some(Batching { records, bytes, wait, mixes_destinations: is_transaction, is_serial: is_transaction })
    }

    /// Its key that has `{route}`, if one does.
    pub(super) fn key_with_route(&self) -> Option<&'static str> {
        match self {
            Self::Kafka(kafka) if kafka.topic.uses_route() => Some("topic"),
            Self::Http(http) if http.template().is_some_and(|template| template.uses("route")) => Some("url"),
            Self::Postgres(postgres) if postgres.table.uses_route() => Some("table"),
            _ => None,
        }
    }
}

/// Records in a Kafka topic.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct KafkaSink {
    /// The topic of each tuple.
    pub topic: TopicTemplate,
    /// How a tuple's partition is chosen.
    pub partition: Partitioning,
    /// Whether a missing topic is made.
    pub create: bool,
    /// What such a topic is made with.
    pub new_topics: Arc<NewTopics>,
    /// The properties of another cluster. With none, it is the source's.
    pub kafka: Option<Properties>,
    /// The parts of each record that are encoded.
    pub encode: Encode,
}

impl KafkaSink {
    /// Whether it is known to write to the cluster of `source`.
    pub(super) fn is_on(&self, source: &Properties) -> bool {
        self.kafka.as_ref().is_none_or(|own| own.servers().any(|server| source.servers().any(|other| other == server)))
    }
}

/// What a Kafka sink makes a missing topic with.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct NewTopics {
    /// The number of partitions. With none, it is that of the source topic.
    pub partitions: Option<u32>,
    /// The number of replicas. With none, it is the cluster's default.
    pub replication: Option<u32>,
    /// The topic's settings, such as `cleanup.policy`.
    pub config: BTreeMap<String, String>,
}

/// How a tuple's partition is chosen.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Partitioning {
    /// By key, as the Java client does it.
    #[default]
    Key,
    /// The same number as its record's.
    Source,
}

/// How many tuples go to a sink together.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Batch {
    /// The most tuples.
    pub records: usize,
    /// The most bytes, before compression. A larger tuple goes alone.
    pub bytes: usize,
    /// How long a tuple waits for its batch to fill.
    pub wait: Duration,
}

/// A request for each tuple, or for each batch.
#[derive(Clone, PartialEq)]
#[non_exhaustive]
pub struct HttpSink {
    /// An http or https URL. Anything but its origin may be a secret. If it has placeholders, this is an example.
    pub url: Url,
    pub(super) template: Option<UrlTemplate>,
    /// The secrets in its URL and headers, which the endpoint may repeat in a refusal.
    pub(crate) secrets: Vec<Secret>,
    /// The method of each request.
    pub method: HttpMethod,
    /// How many tuples a request has. With none, it has one, which is not in a list.
    pub batch: Option<Batch>,
    /// How a batch is written.
    pub format: BatchFormat,
    /// The most requests a second.
    pub rate: Option<f64>,
    /// Whether bodies are compressed.
    pub gzip: bool,
    /// Sent with every request. The values are marked sensitive.
    pub headers: HeaderMap,
    /// What is posted.
    pub body: HttpBody,
    /// What a request's `Idempotency-Key` goes by.
    pub idempotency_key: IdempotencyKey,
    /// The most requests at once.
    pub concurrency: usize,
    /// Which tuples wait for each other.
    pub order: Order,
    /// The statuses that do not have their usual meaning.
    pub statuses: BTreeMap<u16, StatusAction>,
    /// A PEM file of further certificate authorities to trust.
    pub ca: Option<PathBuf>,
}

impl HttpSink {
    /// The template of its URLs, unless the file gave none or a program has set another `url`.
    pub(crate) fn template(&self) -> Option<&UrlTemplate> {
        self.template.as_ref().filter(|template| template.example == self.url)
    }
}

impl fmt::Debug for HttpSink {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("HttpSink").field("origin", &self.url.origin().ascii_serialization()).finish_non_exhaustive()
    }
}

/// The method of an http sink's requests.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
#[allow(missing_docs, reason = "the names are HTTP's own")]
pub enum HttpMethod {
    #[default]
    Post,
    Put,
    Patch,
}

/// How an http sink writes a batch.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum BatchFormat {
    /// One JSON array.
    #[default]
    Array,
    /// A line of JSON for each tuple.
    Lines,
}

/// What an http sink posts.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum HttpBody {
    /// The whole tuple, as JSON.
    #[default]
    Tuple,
    /// The `value` field alone.
    Value,
}

/// What an `Idempotency-Key` goes by.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum IdempotencyKey {
    /// The tuple's record, and its place among that record's tuples.
    #[default]
    Record,
    /// The body too, so that what a mended plugin makes of the same record is a new request.
    Body,
}

/// What an HTTP status means.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum StatusAction {
    /// The tuple is delivered.
    Ack,
    /// The attempt failed.
    Fail,
    /// No attempt can succeed.
    GiveUp,
    /// The endpoint is down, and no record is to blame.
    Unavailable,
}

impl StatusAction {
    /// What a status means unless `statuses` says otherwise.
    pub(crate) fn usual(status: u16) -> Self {
        match status {
            200..=299 => Self::Ack,
            // These speak of the login, the address or the endpoint's load, and not of the record.
            401..=405 | 407 | 421 | 426 | 429 | 502..=504 | 511 => Self::Unavailable,
            // To a receiver that honours `Idempotency-Key`, 409 means that the first request is still running.
            408 | 409 | 423 | 425 | 500..=599 => Self::Fail,
            _ => Self::GiveUp,
        }
    }
}

/// Rows in a PostgreSQL table.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct PostgresSink {
    pub(crate) database: Database,
    pub(crate) table: TableTemplate,
    /// The columns to upsert and delete by. With none, every row is inserted.
    pub key: Vec<String>,
    /// What a member with no column means.
    pub unknown: UnknownMembers,
    /// How many rows a transaction has.
    pub batch: Batch,
    /// The most transactions at once, each on a connection of its own.
    pub concurrency: usize,
}

/// What a member of a value means if the table has no column of its name.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum UnknownMembers {
    /// The record is given up.
    #[default]
    Invalid,
    /// The member is left out.
    Ignore,
}

/// Child processes that speak Storm's multi-lang protocol.
#[derive(Clone, PartialEq)]
#[non_exhaustive]
pub struct BoltSink {
    /// The program and its arguments. Never empty. A program given as a path is absolute.
    pub command: Vec<String>,
    /// The working folder, which is the pipeline file's.
    pub folder: PathBuf,
    /// The most tuples that await a verdict.
    pub concurrency: usize,
    /// Which tuples wait for each other.
    pub order: Order,
    /// Whether the bolt gets tick tuples. `tick = "never"` makes it false.
    pub ticks: bool,
    /// The time between them, if the file gives one.
    pub tick: Option<Duration>,
    /// Handed to the child as the topology's configuration. It may hold secrets.
    pub conf: serde_json::Map<String, serde_json::Value>,
}

impl fmt::Debug for BoltSink {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("BoltSink").field("program", &self.command.first()).finish_non_exhaustive()
    }
}
