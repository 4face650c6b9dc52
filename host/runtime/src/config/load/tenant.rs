//! What a tenant's pipeline may say.
//!
//! The file is screened before it is loaded, as loading opens files and hands properties to librdkafka, some of which
//! act as soon as they are set.

use std::io;
use std::ops::RangeInclusive;
use std::time::Duration;

use bytesize::ByteSize;

use super::{Loader, Origin, Overrides};
use crate::config::document::Document;
use crate::config::file::{self, File, SinkType};
use crate::config::secrets::SecretSource;
use crate::config::values::{self, Period, Size, Typed};
use crate::config::{Pipeline, Properties, TenantRules, Variables, properties, text};
use crate::invalid;

const MIB: u32 = 1 << 20;

const NO_OWN_REGISTRY: &str = "the server supplies the schema registry and its settings: take this out";

/// The numbers that a tenant may tune. The lower bounds keep its clients from spinning.
const TUNING: [(&str, RangeInclusive<u32>); 21] = [
    ("auto.commit.interval.ms", 0..=86_400_000),
    ("batch.num.messages", 1..=1_000_000),
    ("batch.size", 1..=16 * MIB),
    ("fetch.error.backoff.ms", 50..=60_000),
    ("fetch.max.bytes", 1024..=64 * MIB),
    ("fetch.min.bytes", 1..=16 * MIB),
    ("fetch.wait.max.ms", 10..=10_000),
    ("heartbeat.interval.ms", 100..=60_000),
    ("linger.ms", 0..=10_000),
    ("max.partition.fetch.bytes", 1024..=16 * MIB),
    ("max.poll.interval.ms", 3000..=3_600_000),
    ("max.poll.records", 1..=1_000_000),
    ("message.max.bytes", 1000..=64 * MIB),
    ("metadata.max.age.ms", 1000..=86_400_000),
    ("queued.max.messages.kbytes", 1..=65_536),
    ("queued.min.messages", 1..=100_000),
    ("request.timeout.ms", 1000..=300_000),
    ("retry.backoff.ms", 50..=60_000),
    ("session.timeout.ms", 1000..=300_000),
    ("socket.timeout.ms", 1000..=300_000),
    ("transaction.timeout.ms", 1000..=60_000),
];

/// What the Kafka client fetches ahead of the pipeline, with the bytes in each unit. No budget sees librdkafka's, so
/// each is held to a quarter of the tenant's, and is a sixteenth by default.
const PREFETCH: [(&str, usize); 2] = [("fetch.max.bytes", 1), ("queued.max.messages.kbytes", 1 << 10)];
const USUAL_PREFETCH: usize = 16 << 20;

/// An idle consumer asks again after this long, and a server has many. A record is still fetched as soon as it comes.
const IDLE_FETCH_MILLIS: &str = "1000";

/// The choices that a tenant may make. The last two change nothing, and are in most files written for other clients.
const CHOICES: [&str; 10] = [
    "auto.offset.reset",
    "compression.type",
    "group.protocol",
    "isolation.level",
    "key.deserializer",
    "partition.assignment.strategy",
    "partitioner",
    "value.deserializer",
    "acks",
    "enable.auto.commit",
];

/// The names that a tenant may choose, behind its prefix. With another's, it would take over that one's offsets,
/// transactions or quota.
const IDS: [&str; 3] = ["client.id", "group.id", "transactional.id"];

/// Threads, the brokers' time and the time to shut down are shared, and no budget counts them.
const MAX_WORKERS: u32 = 16;
const MIN_REFRESH: Duration = Duration::from_secs(1);
const MAX_DRAIN: Duration = Duration::from_secs(60);

/// Gives the contents of a file that came with a tenant's pipeline, by its path as the text writes it.
pub type ReadUpload<'a> = &'a mut dyn FnMut(&str) -> io::Result<Vec<u8>>;

/// What a tenant's pipeline gets from the server, in place of what its text may not name.
pub(super) struct Hosted<'a> {
    pub(super) rules: &'a TenantRules,
    pub(super) read_upload: ReadUpload<'a>,
}

impl Pipeline {
    /// Reads the text of a tenant's pipeline, called `name`, and holds it to `rules`.
    ///
    /// This opens no file and reads no variable. The paths of plugins and their files are left as written, and the
    /// caller must decide what they mean. Topics that only patterns, providers and templates give are not checked here.
    #[doc(hidden)]
    pub fn parse_for_tenant(text: &str, name: &str, rules: &TenantRules) -> anyhow::Result<Self> {
        Self::parse_stored(text, name, rules, &mut |_| Err(io::Error::other("it is not among the uploaded files")))
    }

    /// Like [`parse_for_tenant`](Self::parse_for_tenant), for a text that came with schema files.
    #[doc(hidden)]
    pub fn parse_stored(text: &str, name: &str, rules: &TenantRules, read: ReadUpload<'_>) -> anyhow::Result<Self> {
        Self::parse_within(text, name, rules, read, |_, _| Ok(()))
    }

    /// `check` sees the file before anything is made from it.
    pub(super) fn parse_within(
        text: &str,
        name: &str,
        rules: &TenantRules,
        read_upload: ReadUpload<'_>,
        check: impl FnOnce(&Document<'_>, &File) -> anyhow::Result<()>,
    ) -> anyhow::Result<Self> {
        let label = format!("pipeline {name}");
        let origin = Origin { label, name: name.into(), folder: "".into(), variables: Variables::Literal };
        let text = text::decode(text.as_bytes()).map_err(|why| invalid!("cannot read {}: {why}", origin.label))?;
        let secrets = Some(SecretSource::Tenant(&rules.secrets));
        let (document, mut file) = Document::parse_with_secrets(&origin.label, &text, origin.variables, secrets)?;
        check(&document, &file)?;
        let mut loader = Loader::new(document, &origin);
        loader.tenant = Some(Hosted { rules, read_upload });
        let kafka = loader.screen(&mut file, rules)?;
        let mut pipeline = loader.pipeline(file, &Overrides { kafka, group: None }, true)?;
        loader.confine(&mut pipeline, rules)?;
        Ok(pipeline)
    }
}

impl Loader<'_> {
    /// Returns the properties that the pipeline runs with.
    fn screen(&self, file: &mut File, rules: &TenantRules) -> anyhow::Result<Properties> {
        if file.kafka_config.is_some() {
            return Err(self
                .document
                .error("kafka_config", "the server supplies brokers and credentials: take it out"));
        }
        if file.schema_registry.is_some() {
            return Err(self.document.error("schema_registry", NO_OWN_REGISTRY));
        }
        if file.state.as_ref().is_some_and(|state| state.folder.is_some()) {
            return Err(self.document.error("state.folder", "the server chooses the folder: take this out"));
        }
        if file.sink.is_empty() {
            return Err(self
                .document
                .error("sink", "a server has no stdout: add a [[sink]] of type kafka, http, postgres or drop"));
        }
        for (index, sink) in file.sink.iter().enumerate() {
            self.screen_sink(&format!("sink[{index}]"), sink)?;
        }
        for (index, transform) in file.transform.iter_mut().enumerate() {
            self.screen_plugin(&format!("transform[{index}]"), transform, rules)?;
        }
        if let Some(provider) = &mut file.source.provider {
            self.screen_plugin("source.provider", provider, rules)?;
        }
        for (name, value) in values::flatten(&file.kafka) {
            check_property(&name, value, rules).map_err(|why| self.document.error(&format!("kafka.{name}"), why))?;
        }
        let mut kafka = rules.kafka.clone();
        let mut own = self.read_properties("", None, &file.kafka)?;
        // The group gets its prefix later, as its default is the pipeline's name.
        for name in IDS.into_iter().filter(|name| *name != "group.id") {
            if let Some(id) = own.remove(name) {
                own.set(name, format!("{}.{id}", rules.name))?;
            }
        }
        kafka.merge(&own);
        if kafka.get("fetch.wait.max.ms").is_none() {
            kafka.set("fetch.wait.max.ms", IDLE_FETCH_MILLIS)?;
        }
        for (name, unit) in PREFETCH {
            if kafka.get(name).is_none() && rules.memory / 16 < USUAL_PREFETCH {
                kafka.set(name, (rules.memory / 16 / unit).max(1).to_string())?;
            }
        }
        Ok(kafka)
    }

    fn screen_sink(&self, key: &str, sink: &file::Sink) -> anyhow::Result<()> {
        let has_header =
            |wanted| sink.headers.iter().flatten().any(|(name, _)| name.trim().eq_ignore_ascii_case(wanted));
        let refusals = [
            (
                "type",
                matches!(sink.r#type, Some(Typed(SinkType::Bolt | SinkType::Stdout))),
                "a tenant's sinks are of type kafka, http, postgres or drop",
            ),
            ("kafka", sink.kafka.is_some(), "a tenant writes to the server's cluster only"),
            ("kafka_config", sink.kafka_config.is_some(), "a tenant writes to the server's cluster only"),
            ("ca", sink.ca.is_some(), "a tenant's sinks trust the server's authorities only"),
            ("headers", has_header("host"), "a tenant may not set `Host`, which would name another site than the URL"),
        ];
        match refusals.into_iter().find(|(_, applies, _)| *applies) {
            Some((name, _, why)) => Err(self.document.error(&format!("{key}.{name}"), why)),
            None => Ok(()),
        }
    }

    /// A limit that is not given is the default or the tenant's, whichever is lower.
    fn screen_plugin(&self, key: &str, plugin: &mut file::Transform, rules: &TenantRules) -> anyhow::Result<()> {
        let refuse = |name: &str, most: String| {
            Err(self
                .document
                .error(&format!("{key}.{name}"), format!("tenant {} may ask for {most} at most", rules.name)))
        };
        if plugin.workers.is_some_and(|workers| workers.0.0 > MAX_WORKERS) {
            return refuse("workers", MAX_WORKERS.to_string());
        }
        let asked = self.limits(key, &plugin.limits)?;
        let most = rules.limits;
        let file::Limits { memory, output, time, configure } = &mut plugin.limits;
        for (name, given, asked, most) in
            [("limits.memory", memory, asked.memory, most.memory), ("limits.output", output, asked.output, most.output)]
        {
            if given.get_or_insert(Typed(Size(asked.min(most)))).0.0 > most {
                return refuse(name, ByteSize(most as u64).to_string());
            }
        }
        for (name, given, asked, most) in [
            ("limits.time", time, asked.time, most.time),
            ("limits.configure", configure, asked.configure, most.configure),
        ] {
            if given.get_or_insert(Typed(Period(asked.min(most)))).0.0 > most {
                return refuse(name, format!("{most:?}"));
            }
        }
        Ok(())
    }

    fn confine(&self, pipeline: &mut Pipeline, rules: &TenantRules) -> anyhow::Result<()> {
        let refuse = |key: &str, why: String| Err(self.document.error(key, format!("tenant {} {why}", rules.name)));
        if pipeline.name != self.origin.name {
            return Err(self.document.error("name", "this is not the name that the pipeline is deployed under"));
        }
        pipeline.group = pipeline.group.take().map(|group| format!("{}.{group}", rules.name));
        rules.topics().admit(&rules.name, pipeline).map_err(|problem| self.locate(problem))?;
        for (index, sink) in pipeline.sinks.iter().enumerate() {
            if let Some((name, why)) = rules.objection(&sink.kind) {
                return refuse(&format!("sink[{index}].{name}"), why);
            }
        }
        if pipeline.settings.commit.drain > MAX_DRAIN {
            return refuse("commit.drain", format!("may ask for {MAX_DRAIN:?} at most"));
        }
        if pipeline.source.refresh < MIN_REFRESH {
            pipeline.source.refresh = MIN_REFRESH;
            let message = format!("a server looks for topics every {MIN_REFRESH:?} at most");
            pipeline.warnings.push(self.document.describe("source.refresh", message));
        }
        Ok(())
    }
}

fn check_property(name: &str, value: &toml::Value, rules: &TenantRules) -> Result<(), String> {
    let name = properties::canonical(name);
    if let Some((_, range)) = TUNING.iter().find(|(tunable, _)| *tunable == name) {
        let share = PREFETCH.iter().find(|(prefetch, _)| *prefetch == name).map(|(_, unit)| rules.memory / 4 / unit);
        let most = share.and_then(|share| u32::try_from(share).ok()).unwrap_or(u32::MAX).min(*range.end());
        return values::whole_number(&values::scalar(value)?, *range.start()..=most).map(drop);
    }
    if CHOICES.contains(&name.as_str()) || IDS.contains(&name.as_str()) {
        return Ok(());
    }
    if properties::is_about_registry(&name) {
        return Err(NO_OWN_REGISTRY.into());
    }
    // So that one file serves for `spout run` too.
    if name == "bootstrap.servers" {
        let own = values::scalar(value).ok().and_then(|text| Properties::from_pairs([(&name, text)]).ok());
        let is_same = own.is_some_and(|own| own.servers().eq(rules.kafka.servers()));
        return if is_same { Ok(()) } else { Err("the server supplies the brokers: take this out".into()) };
    }
    Err("a tenant may not set this property: only timeouts, fetch and batch sizes, and the like".into())
}
