//! The records and the pipeline. A record's value is its unique number, and for some also a marker for the plugin.

use std::fs;

use spouthost_tests::{Kafka, Pipeline, Record, Topic, plugin, unique};

use crate::avro::Avro;
use crate::history::{Expected, Source};
use crate::plan::Variant;
use crate::table::Tables;

/// The broker stamps each delivery, so that it can be placed before or after a commit.
pub(crate) const DEAD_LETTER_CONFIGS: &[(&str, &str)] =
    &[("message.timestamp.type", "LogAppendTime"), ("max.message.bytes", "500000")];

/// A compacted topic refuses a batch in which a record has no key. The lag keeps every output for the checker.
pub(crate) const OUTPUT_CONFIGS: &[(&str, &str)] = &[
    ("message.timestamp.type", "LogAppendTime"),
    ("max.message.bytes", "500000"),
    ("cleanup.policy", "compact"),
    ("min.compaction.lag.ms", "604800000"),
];

/// Refuses every output, as the plugin pads them, but not a transaction's marker: Kafka never retries one of those,
/// and the transaction would stay open for good.
pub(crate) const REFUSE_OUTPUTS: (&str, &str) = ("max.message.bytes", "110");

/// The word in a value for which the endpoint always fails.
pub(crate) const POISON: &str = "poison";

/// The folder of the local copy, and the file of the plugin with state, beside a pipeline's file.
pub(crate) const COPY: &str = "copy";
const TALLY: &str = "tally.wasm";

pub(crate) const KEYS: u64 = 101;

pub(crate) struct Topics {
    pub(crate) main: Topic,
    pub(crate) minor: Topic,
    pub(crate) output: Topic,
    pub(crate) dead_letters: Topic,
    /// How their values are framed, unless they are plain text.
    pub(crate) avro: Option<Avro>,
    /// Whether the outputs have counts.
    pub(crate) has_state: bool,
    /// They stand in for the output topic, if the records are changes to rows.
    pub(crate) tables: Option<Tables>,
}

impl Topics {
    /// Creates all but the topic for dead letters.
    pub(crate) fn create(kafka: &Kafka, variant: Variant) -> Self {
        let (main, minor) = (kafka.topic_named(unique("main"), 6), kafka.topic_named(unique("minor"), 3));
        Topics {
            output: kafka.topic_with(3, OUTPUT_CONFIGS),
            dead_letters: kafka.missing_topic(unique("dead")),
            avro: (variant == Variant::Avro).then(Avro::register),
            has_state: variant == Variant::State,
            tables: (variant == Variant::Postgres).then(|| Tables::create([main.name(), minor.name()])),
            main,
            minor,
        }
    }

    pub(crate) fn input(&self, source: Source) -> &Topic {
        match source {
            Source::Main => &self.main,
            Source::Minor => &self.minor,
        }
    }

    pub(crate) fn source(&self, name: &str) -> Option<Source> {
        [Source::Main, Source::Minor].into_iter().find(|source| self.input(*source).name() == name)
    }

    /// The number of a record from any of the topics.
    pub(crate) fn id(&self, record: &Record) -> u64 {
        match &self.avro {
            Some(avro) => id(avro.text(record.value.as_deref().expect("a value"))),
            None => id(record.text()),
        }
    }
}

/// With no `side_sink`, the stream `side` goes to the output topic too.
pub(crate) fn pipeline(topics: &Topics, side_sink: Option<String>) -> Pipeline {
    let Topics { main, minor, dead_letters, tables, .. } = topics;
    let pipeline = match tables {
        Some(tables) => Pipeline::new(main.kafka()).with(tables.sink()),
        None => scripted(topics, side_sink),
    };
    pipeline
        .dead_letters(dead_letters)
        .property("session.timeout.ms", 4000)
        .property("heartbeat.interval.ms", 300)
        .property("reconnect.backoff.max.ms", 1000)
        .with(format!("source = {{ topics = ['{main}', '{minor}'], on_data_loss = 'warn' }}"))
        .with(
            "commit = { interval = '100ms', drain = '2s' }
             retry = { attempts = 3, backoff = { first = '10ms', max = '500ms' }, max_in_a_row = 1_000_000 }",
        )
        // The endpoint always answers, so only a frozen member would time a request out.
        .with("retry.timeout = '1h'")
}

fn scripted(Topics { main, output, avro, has_state, .. }: &Topics, side_sink: Option<String>) -> Pipeline {
    let encode = if avro.is_some() { "encode.value = 'source'" } else { "" };
    let sinks = match side_sink {
        Some(side) => format!("streams = ['default']\n{side}\nstreams = ['side']"),
        None => String::new(),
    };
    let mut pipeline = Pipeline::new(main.kafka());
    if *has_state {
        put_tally(&pipeline);
        pipeline = pipeline.transform(TALLY, "settings.dedupe = true").with(format!("state.folder = '{COPY}'"));
    }
    pipeline
        .transform(plugin("scripted"), "settings = { inflate = 64, side = 'side' }")
        .with(format!("[[sink]]\ntype = 'kafka'\ntopic = '{output}'\n{encode}\n{sinks}"))
        .with(avro.as_ref().map(Avro::settings).unwrap_or_default())
}

pub(crate) fn put_tally(pipeline: &Pipeline) {
    let draft = pipeline.folder().join("draft");
    fs::copy(plugin("tally"), &draft).and_then(|_| fs::rename(draft, pipeline.folder().join(TALLY))).expect("a plugin");
}

/// What a record does on its way.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Kind {
    Plain,
    /// It goes to the endpoint, if there is one.
    Side,
    Filtered,
    Invalid,
    FailsOnce,
    FailsAlways,
    /// The output topic refuses it, and its whole batch. As Avro it has a byte too many, and cannot be decoded.
    TooLarge,
    /// It has no key, so the compacted output topic refuses it, and its whole batch.
    Keyless,
    /// The endpoint fails it each time, in a way that looks like an outage.
    Poison,
    /// With state, it is a duplicate of the record with this id.
    Repeat(u64),
    /// With state, the plugin traps after it has counted the record.
    Traps,
}

impl Kind {
    /// The mix when no fault adds to it.
    pub(crate) fn usual(id: u64) -> Kind {
        match id {
            _ if id % 499 == 7 => Kind::Invalid,
            _ if id % 4999 == 11 => Kind::FailsOnce,
            _ if id % 9973 == 13 => Kind::FailsAlways,
            // A short run needs a few as well.
            _ if id % 99_991 == 19 || id < 20_000 && id % 3001 == 1500 => Kind::TooLarge,
            _ if id % 53 == 17 => Kind::Filtered,
            _ if id % 41 == 5 => Kind::Side,
            _ => Kind::Plain,
        }
    }

    /// Whether its write stands. It does unless a stage refuses the record.
    pub(crate) fn is_counted(self) -> bool {
        !matches!(self, Kind::Invalid | Kind::FailsAlways | Kind::Traps)
    }

    pub(crate) fn expected(self) -> Expected {
        match self {
            Kind::Plain | Kind::Side | Kind::FailsOnce => Expected::Output,
            Kind::Filtered | Kind::Repeat(_) => Expected::Filtered,
            Kind::Invalid | Kind::FailsAlways | Kind::TooLarge | Kind::Keyless | Kind::Poison | Kind::Traps => {
                Expected::DeadLetter
            }
        }
    }

    pub(crate) fn key(self, id: u64) -> Option<u64> {
        (self != Kind::Keyless).then_some(id % KEYS)
    }

    pub(crate) fn record(self, id: u64, avro: Option<&Avro>) -> Record {
        let text = match self {
            Kind::Plain | Kind::Keyless => id.to_string(),
            Kind::Side => format!("{id} !side"),
            Kind::Filtered => format!("{id} !filter"),
            Kind::Invalid => format!("{id} !invalid"),
            Kind::FailsOnce => format!("{id} !retry:2"),
            Kind::FailsAlways => format!("{id} !retry"),
            Kind::TooLarge => format!("{id} !inflate:600000"),
            Kind::Poison => format!("{id} !side {POISON}"),
            Kind::Repeat(original) => format!("{id} again:{original}"),
            Kind::Traps => format!("{id} ^trap"),
        };
        let value = match avro {
            Some(avro) if self == Kind::TooLarge => [avro.frame(&text), vec![b' ']].concat(),
            Some(avro) => avro.frame(&text),
            None => text.into(),
        };
        Record { key: self.key(id).map(|key| key.to_string().into()), ..Record::new(value) }
    }
}

/// Whether the endpoint fails the record's first request. Only a sink's failure rewinds past tuples that are in flight.
pub(crate) fn rewinds(id: u64) -> bool {
    // A short run needs a few as well.
    id % if id < 20_000 { 41 * 31 } else { 41 * 499 } == 5
}

/// The count that the plugin with state has added to a value.
pub(crate) fn count(value: &[u8]) -> Option<u64> {
    str::from_utf8(value).ok()?.rsplit_once('#')?.1.trim().parse().ok()
}

pub(crate) fn id(value: &str) -> u64 {
    value
        .trim_start_matches('"')
        .split(' ')
        .next()
        .and_then(|word| word.parse().ok())
        .expect("a value that starts with a number")
}
