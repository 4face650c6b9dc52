//! `[[sink]]`.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use reqwest::header::{HeaderMap, HeaderName, HeaderValue};
use spouthost_core::Order;
use toml::Table;

use super::Loader;
use crate::config::file::{self, SinkType};
use crate::config::values::{self, Count, Period, Size, or};
use crate::config::{
    Batch, BatchFormat, BoltSink, Database, HttpBody, HttpMethod, HttpSink, IdempotencyKey, KafkaSink, NewTopics,
    Partitioning, PostgresSink, Properties, Sink, SinkKind, StatusAction, TableTemplate, TopicTemplate, UnknownMembers,
    UrlTemplate, filter,
};

const MAX_SINKS: usize = 64;
const MAX_HEADERS: usize = 256;
const DEFAULT_CONCURRENCY: u32 = 16;
/// The database has one batch to work on while the next is formed.
const POSTGRES_CONCURRENCY: u32 = 2;
const HTTP_BATCH: Batch = Batch { records: 100, bytes: 1 << 20, wait: Duration::from_millis(100) };
const POSTGRES_BATCH: Batch = Batch { records: 5000, bytes: 4 << 20, wait: Duration::from_millis(10) };

impl Loader<'_> {
    pub(super) fn sinks(&mut self, sinks: &[file::Sink]) -> anyhow::Result<Vec<Sink>> {
        if sinks.is_empty() {
            return Ok(vec![Sink { streams: None, kind: SinkKind::Stdout }]);
        }
        if sinks.len() > MAX_SINKS {
            return Err(self
                .document
                .error(&format!("sink[{MAX_SINKS}]"), format!("a pipeline has at most {MAX_SINKS} sinks")));
        }
        sinks.iter().enumerate().map(|(index, sink)| self.sink(&format!("sink[{index}]"), sink)).collect()
    }

    fn sink(&mut self, key: &str, sink: &file::Sink) -> anyhow::Result<Sink> {
        let missing = "`type` is missing; use one of `stdout`, `kafka`, `http`, `postgres`, `bolt`, `drop`";
        let kind = sink.r#type.ok_or_else(|| self.document.error(key, missing))?.0;
        if let Some((name, owner)) = foreign_key(sink, kind) {
            return Err(self.document.error(&format!("{key}.{name}"), format!("only {owner} sink has this key")));
        }
        let kind = match kind {
            SinkType::Stdout => SinkKind::Stdout,
            SinkType::Kafka => SinkKind::Kafka(self.kafka_sink(key, sink)?),
            SinkType::Http => SinkKind::Http(self.http_sink(key, sink)?),
            SinkType::Postgres => SinkKind::Postgres(self.postgres_sink(key, sink)?.into()),
            SinkType::Bolt => SinkKind::Bolt(self.bolt_sink(key, sink)?),
            SinkType::Drop => SinkKind::Drop,
        };
        Ok(Sink { streams: sink.streams.clone().map(|names| names.0.0), kind })
    }

    fn kafka_sink(&mut self, key: &str, sink: &file::Sink) -> anyhow::Result<KafkaSink> {
        let topic_key = format!("{key}.topic");
        let topic = self.required(&topic_key, sink.topic.as_ref())?;
        let topic: TopicTemplate = topic.parse().map_err(|why| self.document.error(&topic_key, why))?;
        topic.fixed().map(filter::topic_name).transpose().map_err(|why| self.document.error(&topic_key, why))?;
        let mut kafka = None;
        if sink.kafka.is_some() || sink.kafka_config.is_some() {
            let table = sink.kafka.clone().unwrap_or_default();
            let mut own =
                self.properties(&format!("{key}."), sink.kafka_config.as_deref(), &table, &Properties::new())?;
            self.drop_transactions(&format!("{key}.kafka"), &mut own);
            kafka = Some(own);
        }
        let encode = sink.encode.as_ref().map(|encode| self.encode(&format!("{key}.encode"), encode)).transpose()?;
        Ok(KafkaSink {
            topic,
            partition: or(sink.partition, Partitioning::default()),
            create: !matches!(sink.create, None | Some(file::Create::Flag(values::Typed(false)))),
            new_topics: Arc::new(self.new_topics(key, sink.create.as_ref())?),
            kafka,
            encode: encode.unwrap_or_default(),
        })
    }

    fn new_topics(&self, key: &str, create: Option<&file::Create>) -> anyhow::Result<NewTopics> {
        let Some(file::Create::With(given)) = create else { return Ok(NewTopics::default()) };
        let setting = |(name, value): (String, &toml::Value)| match values::comma_separated(value) {
            Ok(text) if !(name.clone() + &text).contains(char::is_control) => Ok((name.trim().to_lowercase(), text)),
            Ok(_) => Err(self.document.error(&format!("{key}.create.config"), "a setting has a control character")),
            Err(why) => Err(self.document.error(&format!("{key}.create.config.{name}"), why)),
        };
        Ok(NewTopics {
            partitions: given.partitions.map(|count| count.0.0),
            replication: given.replication.map(|count| count.0.0),
            config: values::flatten(&given.config).map(setting).collect::<anyhow::Result<_>>()?,
        })
    }

    fn http_sink(&self, key: &str, sink: &file::Sink) -> anyhow::Result<HttpSink> {
        let url_key = format!("{key}.url");
        let template =
            UrlTemplate::parse(self.required(&url_key, sink.url.as_ref())?, &["topic", "stream", "route", "key"]);
        let template = template.map_err(|why| self.document.error(&url_key, why))?;
        Ok(HttpSink {
            url: template.example.clone(),
            template: Some(template).filter(|template| !template.is_fixed()),
            secrets: self.document.secrets_in(key),
            method: or(sink.method, HttpMethod::default()),
            batch: sink.batch.as_ref().map(|given| batch(given, HTTP_BATCH)),
            format: or(sink.batch.as_ref().and_then(|given| given.format), BatchFormat::default()),
            rate: sink.rate.map(|rate| rate.0.0),
            gzip: or(sink.gzip, false),
            headers: self.headers(&format!("{key}.headers"), sink.headers.as_ref().unwrap_or(&Table::new()))?,
            body: or(sink.body, HttpBody::default()),
            idempotency_key: or(sink.idempotency_key, IdempotencyKey::default()),
            concurrency: or(sink.concurrency, Count(DEFAULT_CONCURRENCY)).0 as usize,
            order: or(sink.order, Order::default()),
            statuses: self.statuses(key, sink)?,
            ca: sink.ca.as_ref().map(|path| self.path(&format!("{key}.ca"), path)).transpose()?,
        })
    }

    fn headers(&self, key: &str, table: &Table) -> anyhow::Result<HeaderMap> {
        if table.len() > MAX_HEADERS {
            return Err(self.document.error(key, format!("a sink has at most {MAX_HEADERS} headers")));
        }
        let mut headers = HeaderMap::new();
        for (name, value) in table {
            let (name, value) =
                header(name, value).map_err(|why| self.document.error(&format!("{key}.{name}"), why))?;
            headers.append(name, value);
        }
        Ok(headers)
    }

    fn statuses(&self, key: &str, sink: &file::Sink) -> anyhow::Result<BTreeMap<u16, StatusAction>> {
        let mut statuses = BTreeMap::new();
        for (status, action) in sink.statuses.iter().flatten() {
            let number = values::whole_number(status, 200..=999);
            let number = number.map_err(|why| self.document.error(&format!("{key}.statuses.{status}"), why))?;
            statuses.insert(number as u16, action.0);
        }
        Ok(statuses)
    }

    fn postgres_sink(&self, key: &str, sink: &file::Sink) -> anyhow::Result<PostgresSink> {
        let (url_key, table_key) = (format!("{key}.url"), format!("{key}.table"));
        let ca = sink.ca.as_ref().map(|path| self.path(&format!("{key}.ca"), path)).transpose()?;
        let database = Database::parse(self.required(&url_key, sink.url.as_ref())?, &self.origin.folder, ca);
        let mut database = database.map_err(|why| self.document.error(&url_key, why))?;
        if let Some(password) = &sink.password {
            database.client.password(password);
        }
        let table = TableTemplate::parse(self.required(&table_key, sink.table.as_ref())?);
        Ok(PostgresSink {
            database,
            table: table.map_err(|why| self.document.error(&table_key, why))?,
            key: sink.key.clone().map_or(Vec::new(), |names| names.0.0),
            unknown: or(sink.unknown, UnknownMembers::default()),
            batch: sink.batch.as_ref().map_or(POSTGRES_BATCH, |given| batch(given, POSTGRES_BATCH)),
            concurrency: or(sink.concurrency, Count(POSTGRES_CONCURRENCY)).0 as usize,
        })
    }

    fn bolt_sink(&self, key: &str, sink: &file::Sink) -> anyhow::Result<BoltSink> {
        let command_key = format!("{key}.command");
        let mut command = self.required(&command_key, sink.command.clone())?;
        let Some(program) = command.first_mut().filter(|program| !program.trim().is_empty()) else {
            return Err(self.document.error(&command_key, "name a program, as in [\"python3\", \"bolt.py\"]"));
        };
        if program.contains('/') {
            *program = self.path(&command_key, Path::new(program))?.to_string_lossy().into_owned();
        }
        let conf = sink.conf.iter().flat_map(values::flatten).map(|(name, value)| Ok((name, values::json(value)?)));
        Ok(BoltSink {
            command,
            folder: self.origin.folder.clone(),
            concurrency: or(sink.concurrency, Count(DEFAULT_CONCURRENCY)).0 as usize,
            order: or(sink.order, Order::default()),
            ticks: sink.tick.is_none_or(|tick| tick.0.0.is_some()),
            tick: sink.tick.and_then(|tick| tick.0.0),
            conf: conf
                .collect::<Result<_, String>>()
                .map_err(|why| self.document.error(&format!("{key}.conf"), why))?,
        })
    }
}

fn batch(given: &file::Batch, default: Batch) -> Batch {
    Batch {
        records: given.records.map_or(default.records, |count| count.0.0 as usize),
        bytes: or(given.bytes, Size(default.bytes)).0,
        wait: or(given.wait, Period(default.wait)).0,
    }
}

/// A key that is given but belongs to another kind of sink, and that kind.
fn foreign_key(sink: &file::Sink, kind: SinkType) -> Option<(&'static str, &'static str)> {
    let kafka = ("a kafka", kind == SinkType::Kafka);
    let http = ("an http", kind == SinkType::Http);
    let bolt = ("a bolt", kind == SinkType::Bolt);
    let postgres = ("a postgres", kind == SinkType::Postgres);
    let with_url = ("an http or postgres", http.1 || postgres.1);
    let keys = [
        ("topic", sink.topic.is_some(), kafka),
        ("partition", sink.partition.is_some(), kafka),
        ("create", sink.create.is_some(), kafka),
        ("encode", sink.encode.is_some(), kafka),
        ("kafka", sink.kafka.is_some(), kafka),
        ("kafka_config", sink.kafka_config.is_some(), kafka),
        ("url", sink.url.is_some(), with_url),
        ("batch", sink.batch.is_some(), with_url),
        ("ca", sink.ca.is_some(), with_url),
        ("batch.format", sink.batch.as_ref().is_some_and(|batch| batch.format.is_some()), http),
        ("method", sink.method.is_some(), http),
        ("rate", sink.rate.is_some(), http),
        ("gzip", sink.gzip.is_some(), http),
        ("headers", sink.headers.is_some(), http),
        ("body", sink.body.is_some(), http),
        ("idempotency_key", sink.idempotency_key.is_some(), http),
        ("statuses", sink.statuses.is_some(), http),
        ("password", sink.password.is_some(), postgres),
        ("table", sink.table.is_some(), postgres),
        ("key", sink.key.is_some(), postgres),
        ("unknown", sink.unknown.is_some(), postgres),
        ("concurrency", sink.concurrency.is_some(), ("an http, postgres or bolt", with_url.1 || bolt.1)),
        ("order", sink.order.is_some(), ("an http or bolt", http.1 || bolt.1)),
        ("command", sink.command.is_some(), bolt),
        ("tick", sink.tick.is_some(), bolt),
        ("conf", sink.conf.is_some(), bolt),
    ];
    keys.into_iter().find(|(_, given, (_, fits))| *given && !fits).map(|(name, _, (owner, _))| (name, owner))
}

pub(in crate::config) fn header(name: &str, value: &toml::Value) -> Result<(HeaderName, HeaderValue), String> {
    let name = HeaderName::try_from(name.trim()).map_err(|_| "this is not a legal header name")?;
    if matches!(name.as_str(), "content-length" | "transfer-encoding" | "idempotency-key") {
        return Err("Spout sets this header for each request".into());
    }
    let mut value = HeaderValue::try_from(values::scalar(value)?).map_err(|_| "the value has a control character")?;
    value.set_sensitive(true);
    Ok((name, value))
}
