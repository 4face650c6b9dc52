//! A pipeline as plain data: every default applied, every path resolved and every key checked against the others.

use std::collections::BTreeSet;
use std::time::Duration;

use spouthost_core::{Guarantee, Settings};

use super::{
    Decode, Lookup, OnNoMatch, PluginSpec, Position, Properties, SchemaRegistry, Sink, SinkKind, State, TopicFilter,
    Transport,
};
use crate::transform::Deserializer;
use crate::{TopicPartition, invalid};

/// Everything that one pipeline is told.
///
/// Its fields may be changed. Starting it refuses what could not work, as reading its file does.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Pipeline {
    /// Names the pipeline in logs and dead letters.
    pub name: String,
    /// The source cluster's client properties. `group.id` is never among them: see `group`.
    pub kafka: Properties,
    /// Which client fetches and produces.
    pub transport: Transport,
    /// The consumer group. With none, nothing is committed.
    pub group: Option<String>,
    /// The registry that `decode` and `encode` ask.
    pub schema_registry: Option<SchemaRegistry>,
    /// What is read.
    pub source: Source,
    /// The plugins that records pass through. With none, the default transformer runs.
    pub transforms: Vec<PluginSpec>,
    /// Where the stages keep what they remember. With none, they cannot.
    pub state: Option<State>,
    /// The number of plugin threads. With none, it follows the load.
    pub workers: Option<usize>,
    /// Types the default transformer's `key` field.
    pub key_deserializer: Deserializer,
    /// Types the default transformer's `value` field.
    pub value_deserializer: Deserializer,
    /// Where tuples go. Never empty: a pipeline that declares none has stdout.
    pub sinks: Vec<Sink>,
    /// Whether `sinks` were declared, and are not just the default.
    pub declares_sinks: bool,
    /// The guarantee, retries, commits and bounds.
    pub settings: Settings,
    /// How many different records an http or bolt sink must fail in a row to be taken to be down.
    pub outage_after: usize,
    /// Where records go that are given up.
    pub dead_letter: Option<DeadLetter>,
    /// The most records in one batch.
    pub max_poll_records: Option<usize>,
    /// Whether taps and rehearsals may show its records.
    pub samples: bool,
    /// What was accepted but will not do what its author may expect.
    pub warnings: Vec<String>,
}

/// What a pipeline reads.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Source {
    /// The topics to read.
    pub topics: Topics,
    /// How often new topics and partitions are looked for.
    pub refresh: Duration,
    /// Where to start when nothing is committed. With none (`auto.offset.reset=none`), that is an error.
    pub start: Option<Position>,
    /// Where to stop, exclusively.
    pub end: Option<Position>,
    /// How the file writes `start` and `end`, if they are times. A diff needs that for a time such as `-2h`.
    pub(super) start_time_text: Option<String>,
    pub(super) end_time_text: Option<String>,
    /// What a start time past a partition's last record means.
    pub on_no_match: OnNoMatch,
    /// What happens when the log no longer holds the next offset.
    pub on_data_loss: OnDataLoss,
    /// The parts of each record that are decoded.
    pub decode: Decode,
}

/// One way of choosing topics.
#[derive(Clone, Debug)]
pub enum Topics {
    /// These topics, shared through the group.
    Names(Vec<String>),
    /// The topics that match, shared through the group.
    Pattern(TopicFilter),
    /// The topics that match a plugin's pattern, shared through the group.
    Provider(PluginSpec),
    /// Exactly these partitions.
    Assign(BTreeSet<TopicPartition>),
}

/// What happens when the log no longer holds the next offset.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum OnDataLoss {
    /// Stop, naming what is missing.
    #[default]
    Fail,
    /// Log it, and go on from the earliest record.
    Warn,
}

/// Where records go that are given up.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct DeadLetter {
    /// A topic on the source's cluster.
    pub topic: String,
    /// Whether a dead letter holds the record's key and value.
    pub payload: bool,
}

impl Pipeline {
    /// Refuses to show the records of a pipeline that forbids it.
    pub(crate) fn require_samples(&self) -> anyhow::Result<()> {
        if self.samples {
            Ok(())
        } else {
            Err(invalid!("the pipeline forbids showing its records (`samples = false`)"))
        }
    }

    /// The same pipeline over a range of the log, with no group and no commits. `to` defaults to the present end.
    pub fn replay(mut self, from: Position, to: Option<Position>) -> anyhow::Result<Self> {
        self.require_empty_state("a replay")?;
        let to = to.unwrap_or(Position::Latest);
        to.check_as_end(Some(&from)).map_err(crate::Invalid)?;
        self.source.start = Some(from);
        self.source.end = Some(to);
        self.source.on_no_match = OnNoMatch::Latest;
        self.group = None;
        for name in ["group.instance.id", "transactional.id", "transaction.timeout.ms"] {
            self.kafka.remove(name);
        }
        if self.settings.guarantee == Guarantee::ExactlyOnce {
            self.settings.guarantee = Guarantee::AtLeastOnce;
            self.warnings.push("a replay commits nothing, so it runs at-least-once, not exactly-once".into());
        }
        Ok(self)
    }

    /// The transformers, and then the topic provider.
    #[doc(hidden)]
    pub fn plugins(&self) -> impl Iterator<Item = &PluginSpec> {
        let provider = if let Topics::Provider(spec) = &self.source.topics { Some(spec) } else { None };
        self.transforms.iter().chain(provider)
    }

    /// Like [`plugins`](Self::plugins), to change them.
    #[doc(hidden)]
    pub fn plugins_mut(&mut self) -> impl Iterator<Item = &mut PluginSpec> {
        let provider = if let Topics::Provider(spec) = &mut self.source.topics { Some(spec) } else { None };
        self.transforms.iter_mut().chain(provider)
    }

    /// Whether anything is decoded or encoded.
    pub fn uses_registry(&self) -> bool {
        let decodes_table =
            |stage| matches!(Lookup::of_stage(stage), Some(Lookup::Topic { decode, .. }) if decode.any());
        self.source.decode.any()
            || self.transforms.iter().any(decodes_table)
            || self.sinks.iter().any(|sink| matches!(&sink.kind, SinkKind::Kafka(sink) if sink.encode.any()))
    }

    /// Whether `topic`, on the source's cluster, takes this pipeline's output, dead letters or state, and so is not read.
    pub fn writes_to(&self, topic: &str) -> bool {
        self.sends_to(topic) || self.changelog().is_some_and(|changelog| changelog == topic)
    }

    pub(super) fn sends_to(&self, topic: &str) -> bool {
        self.dead_letter.as_ref().is_some_and(|dead| dead.topic == topic)
            || self.sinks.iter().any(|sink| self.sink_writes_to(sink, topic))
    }

    pub(super) fn sink_writes_to(&self, sink: &Sink, topic: &str) -> bool {
        let SinkKind::Kafka(sink) = &sink.kind else { return false };
        sink.is_on(&self.kafka)
            && !sink.topic.is_open()
            && sink.topic.could_produce_from(topic, |source| self.source.topics.could_include(source))
    }
}

impl Topics {
    /// The topics that are named outright, each once. Patterns and providers name none.
    pub fn named(&self) -> Vec<&str> {
        let mut names: Vec<&str> = match self {
            Self::Names(names) => return names.iter().map(String::as_str).collect(),
            Self::Assign(partitions) => partitions.iter().map(|partition| &*partition.topic).collect(),
            Self::Pattern(_) | Self::Provider(_) => Vec::new(),
        };
        names.dedup();
        names
    }

    fn could_include(&self, topic: &str) -> bool {
        match self {
            Self::Names(names) => names.iter().any(|name| name == topic),
            Self::Assign(partitions) => partitions.iter().any(|partition| &*partition.topic == topic),
            Self::Pattern(filter) => filter.matches(topic),
            Self::Provider(_) => true,
        }
    }
}
