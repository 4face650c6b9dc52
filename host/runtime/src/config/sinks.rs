//! What each kind of sink is told.

use std::collections::BTreeMap;
use std::fmt;
use std::path::PathBuf;
use std::time::Duration;

use reqwest::Url;
use reqwest::header::HeaderMap;
use spouthost_core::Order;

use super::{Encode, Properties, TopicTemplate};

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
    /// A POST for each tuple.
    Http(HttpSink),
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
            Self::Bolt(_) => "bolt",
            Self::Drop => "drop",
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
    /// Whether a missing topic is made, like its source.
    pub create: bool,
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

/// How a tuple's partition is chosen.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Partitioning {
    /// By key, as the Java client does it.
    #[default]
    Key,
    /// The same number as its record's.
    Source,
}

/// A POST for each tuple.
#[derive(Clone, PartialEq)]
#[non_exhaustive]
pub struct HttpSink {
    /// An http or https URL. Anything but its origin may be a secret.
    pub url: Url,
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

impl fmt::Debug for HttpSink {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("HttpSink").field("origin", &self.url.origin().ascii_serialization()).finish_non_exhaustive()
    }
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
