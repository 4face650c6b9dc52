//! What a pipeline's sinks would refuse, as far as that is known with no connection.

use super::fields::{key_of, value_of};
use super::item::{Item, ItemEncoder};
use super::kafka::Router;
use super::sinks::name_of;
use super::{http, postgres};
use crate::batch::{Tuple, Tuples};
use crate::config::{self, SinkKind};
use crate::registry::{FileSchema, Part};

/// What `spout plugin test` holds its tuples against.
#[doc(hidden)]
#[derive(Default)]
pub struct SinkTrial(Vec<TrialSink>);

struct TrialSink {
    name: String,
    config: config::Sink,
    check: Check,
}

enum Check {
    Records { router: Box<Router>, key: Option<FileSchema>, value: Option<FileSchema> },
    Requests(Box<config::HttpSink>),
    Items(Box<dyn ItemEncoder>),
    Nothing,
}

impl SinkTrial {
    /// Fails if a sink's schema file cannot be used.
    pub fn new(sinks: &[config::Sink]) -> anyhow::Result<Self> {
        let start = |(index, config): (usize, &config::Sink)| {
            Ok(TrialSink { name: name_of(sinks, index), config: config.clone(), check: Check::new(&config.kind)? })
        };
        sinks.iter().enumerate().map(start).collect::<anyhow::Result<_>>().map(Self)
    }

    /// The first sink that would refuse one of `tuples`, and its reason.
    pub fn refusal(&mut self, tuples: &Tuples) -> Option<(String, String)> {
        self.0.iter_mut().find_map(|TrialSink { name, config, check }| {
            let mut taken = tuples.iter().filter(|tuple| config.takes(tuple.stream().name()));
            Some((name.clone(), taken.find_map(|tuple| check.run(&tuple, tuples.is_verbatim()).err())?))
        })
    }
}

impl Check {
    fn new(kind: &SinkKind) -> anyhow::Result<Self> {
        Ok(match kind {
            SinkKind::Kafka(kafka) => Self::Records {
                router: Router::new(kafka, None).into(),
                key: FileSchema::of(Part::Key, kafka.encode.key.as_ref())?,
                value: FileSchema::of(Part::Value, kafka.encode.value.as_ref())?,
            },
            SinkKind::Http(config) if config.batch.is_some() => Self::Items(Box::new(http::Elements::new(config))),
            SinkKind::Http(config) => Self::Requests(config::HttpSink::clone(config).into()),
            SinkKind::Postgres(config) => Self::Items(Box::new(postgres::Rows::new(config))),
            SinkKind::Stdout | SinkKind::Bolt(_) | SinkKind::Drop => Self::Nothing,
        })
    }

    fn run(&mut self, tuple: &Tuple<'_>, verbatim: bool) -> Result<(), String> {
        match self {
            Self::Records { router, key, value } => {
                router.check(tuple)?;
                let (mut key_text, mut value_text) = (Vec::new(), Vec::new());
                let key = key.as_ref().zip(key_of(tuple, verbatim, &mut key_text));
                let value = value.as_ref().zip(value_of(tuple, verbatim, &mut value_text));
                key.into_iter().chain(value).try_for_each(|(schema, json)| schema.check(json))
            }
            Self::Requests(config) => http::check(config, tuple),
            Self::Items(encoder) => encoder.encode(tuple, &mut Item::default()),
            Self::Nothing => Ok(()),
        }
    }
}
