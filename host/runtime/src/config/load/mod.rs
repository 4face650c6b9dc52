//! From a file or flags to a [`Pipeline`].

mod access;
mod encode;
mod fleet;
mod host;
mod registry;
mod settings;
mod sinks;
mod source;
mod stages;
mod tenant;
mod upload;

use std::path::{Path, PathBuf};
use std::time::Duration;

use spouthost_core::Guarantee;
use toml::Table;

pub(super) use self::encode::format_of;
pub(super) use self::sinks::header;
use self::tenant::Hosted;
pub use self::tenant::ReadUpload;
use super::document::Document;
use super::file::{self, File};
use super::secrets::SecretSource;
use super::spelling::quote;
use super::validate::{Problem, Replaced};
use super::values::{self, Names, Typed, or};
use super::{DeadLetter, Pipeline, Properties, State, Transport, Variables, filter, oci, properties, text};
use crate::invalid;
use crate::transform::TopicPattern;

/// How long a dead member's open transaction holds readers up.
const TRANSACTION_TIMEOUT: Duration = Duration::from_secs(10);

/// What the command line says, which beats the file.
#[derive(Clone, Debug, Default)]
pub struct Overrides {
    /// Client properties for the source's cluster.
    pub kafka: Properties,
    /// The consumer group.
    pub group: Option<String>,
}

/// Where the text of a pipeline came from.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Origin {
    /// How messages name the text.
    pub label: String,
    /// The pipeline's name, unless the text gives one.
    pub name: String,
    /// What its paths are relative to.
    pub folder: PathBuf,
    /// What `${VAR}` means.
    pub variables: Variables,
}

impl Origin {
    /// The file at `path`, which is not read.
    pub fn file(path: &Path) -> Self {
        Self {
            label: text::label(path),
            name: stem(path),
            folder: text::folder_of(path),
            variables: Variables::default(),
        }
    }
}

/// A pipeline to stdout that is given by flags alone.
#[derive(Clone, Debug, Default)]
pub struct Flags {
    /// The topics to read, unless there is a `pattern`.
    pub topics: Vec<String>,
    /// The topics to read, unless there are `topics`.
    pub pattern: Option<TopicPattern>,
    /// The transformer.
    pub plugin: Option<PathBuf>,
    /// The transformer's settings, as text.
    pub settings: Vec<(String, String)>,
}

impl Pipeline {
    /// Reads a pipeline file. It opens no plugin and no connection.
    pub fn load(path: &Path, overrides: &Overrides) -> anyhow::Result<Self> {
        Self::parse(&text::read(path).map_err(crate::Invalid)?, &Origin::file(path), overrides)
    }

    /// Reads the text of a pipeline file. It opens only files of properties, schemas and a registry's certificates.
    pub fn parse(text: &str, origin: &Origin, overrides: &Overrides) -> anyhow::Result<Self> {
        let text = text::decode(text.as_bytes()).map_err(|why| invalid!("cannot read {}: {why}", origin.label))?;
        let secrets = (origin.variables == Variables::Environment).then_some(SecretSource::Environment);
        let (document, file) = Document::parse_with_secrets(&origin.label, &text, origin.variables, secrets)?;
        Loader::new(document, origin).pipeline(file, overrides, true)
    }

    /// A pipeline with no file. It has a group only if `overrides.group` names one.
    #[doc(hidden)]
    pub fn from_flags(flags: &Flags, overrides: &Overrides) -> anyhow::Result<Self> {
        let mut file = File::default();
        file.source.topics = (!flags.topics.is_empty()).then(|| Typed(Names(flags.topics.clone())));
        file.source.pattern = flags.pattern.as_ref().map(|pattern| pattern.include.clone());
        file.source.exclude = flags.pattern.as_ref().and_then(|pattern| pattern.exclude.clone());
        if flags.plugin.is_some() || !flags.settings.is_empty() {
            let settings = flags.settings.iter().map(|(name, text)| (name.clone(), text.as_str().into())).collect();
            file.transform.push(file::Transform { plugin: flags.plugin.clone(), settings, ..Default::default() });
        }
        let origin = Origin::file(Path::new("spout"));
        Loader::new(Document::default(), &origin).pipeline(file, overrides, false)
    }
}

struct Loader<'a> {
    document: Document<'a>,
    origin: &'a Origin,
    /// It is set if the pipeline is a tenant's.
    tenant: Option<Hosted<'a>>,
    /// What the schema files that were read so far hold.
    schema_bytes: usize,
    warnings: Vec<String>,
}

impl<'a> Loader<'a> {
    fn new(document: Document<'a>, origin: &'a Origin) -> Self {
        Self { document, origin, tenant: None, schema_bytes: 0, warnings: Vec::new() }
    }

    fn pipeline(&mut self, file: File, overrides: &Overrides, has_file: bool) -> anyhow::Result<Pipeline> {
        let name = self.name("name", file.name.as_deref().unwrap_or(&self.origin.name))?;
        let mut over = self.registry_table("schema_registry", file.schema_registry.as_ref())?;
        over.merge(&overrides.kafka);
        let mut kafka = self.properties("", file.kafka_config.as_deref(), &file.kafka, &over)?;
        let mut source = self.source(&file.source, &kafka)?;
        source.decode = overrides.kafka.decode.unwrap_or(source.decode);
        let group = match (overrides.group.clone(), kafka.remove("group.id")) {
            (Some(group), _) => Some(properties::group_name(&group).map_err(crate::Invalid)?),
            (None, Some(group)) if has_file => Some(group),
            (None, Some(_)) => {
                // Properties that were written for another program must not move its offsets.
                self.warnings.push("`group.id` is ignored without a pipeline file: name the group with -g".into());
                None
            }
            (None, None) => (has_file && file.source.assign.is_none()).then(|| name.clone()),
        };
        let sinks = self.sinks(&file.sink)?;
        let mut pipeline = Pipeline {
            settings: self.settings(&file, &kafka, &sinks)?,
            outage_after: file.retry.outage_after.map_or(spouthost_core::OUTAGE_AFTER, |count| count.0.0 as usize),
            samples: file.samples.unwrap_or(true),
            transport: self.transport(file.transport)?,
            transforms: self.transforms(&file.transform)?,
            state: file.state.as_ref().map(|state| self.state(state)).transpose()?,
            workers: file
                .transform
                .iter()
                .filter_map(|transform| transform.workers)
                .map(|count| count.0.0 as usize)
                .max(),
            key_deserializer: kafka.key_deserializer(),
            value_deserializer: kafka.value_deserializer(),
            max_poll_records: kafka.max_poll_records(),
            dead_letter: file.dead_letter.as_ref().map(|dead| self.dead_letter(dead)).transpose()?,
            declares_sinks: !file.sink.is_empty(),
            schema_registry: None,
            warnings: Vec::new(),
            name,
            kafka,
            group,
            source,
            sinks,
        };
        self.fit_properties(&mut pipeline)?;
        self.fit_registry(&mut pipeline, file.schema_registry.is_some())?;
        pipeline.validate(Replaced::default()).map_err(|problem| self.locate(problem))?;
        pipeline.warnings = std::mem::take(&mut self.warnings);
        Ok(pipeline)
    }

    /// A tenant's pipeline gets the server's transport, as its budget depends on that.
    fn transport(&mut self, given: Option<Typed<Transport>>) -> anyhow::Result<Transport> {
        let given = given.map(|Typed(given)| given);
        let Some(servers) = self.tenant.as_ref().map(|tenant| tenant.rules.transport) else {
            return Ok(Transport::chosen(given)?);
        };
        if given.is_some_and(|given| given != servers) {
            self.warn("transport", "`transport` is ignored: the host file chooses it");
        }
        Ok(servers)
    }

    /// Takes out the properties that this pipeline has no use for, and adds those that its guarantee needs.
    fn fit_properties(&mut self, pipeline: &mut Pipeline) -> anyhow::Result<()> {
        if pipeline.group.is_none() {
            pipeline.kafka.remove("group.instance.id");
        }
        if pipeline.settings.guarantee == Guarantee::ExactlyOnce || pipeline.state.is_some() {
            let timeout = pipeline.kafka.millis("transaction.timeout.ms").unwrap_or(TRANSACTION_TIMEOUT);
            pipeline.kafka.set("transaction.timeout.ms", timeout.as_millis().to_string())?;
        } else {
            self.drop_transactions("kafka", &mut pipeline.kafka);
        }
        Ok(())
    }

    fn drop_transactions(&mut self, table: &str, kafka: &mut Properties) {
        for name in ["transactional.id", "transaction.timeout.ms"] {
            if kafka.remove(name).is_some() {
                let message =
                    format!("`{name}` is ignored unless the guarantee is \"exactly-once\", or there is [state]");
                self.warn(&format!("{table}.{name}"), &message);
            }
        }
    }

    /// The properties of one cluster: its `kafka_config` file, then its `kafka` table, then `overrides`.
    fn properties(
        &mut self,
        parent: &str,
        config: Option<&Path>,
        table: &Table,
        overrides: &Properties,
    ) -> anyhow::Result<Properties> {
        let mut properties = self.read_properties(parent, config, table)?;
        properties.merge(overrides);
        properties.check().map_err(|why| self.document.error(&format!("{parent}kafka"), why))?;
        self.warnings.extend_from_slice(properties.warnings());
        Ok(properties)
    }

    fn read_properties(&self, parent: &str, config: Option<&Path>, table: &Table) -> anyhow::Result<Properties> {
        let mut properties = Properties::new();
        if let Some(config) = config {
            let key = format!("{parent}kafka_config");
            properties = Properties::load(&self.path(&key, config)?).map_err(|why| self.document.error(&key, why))?;
        }
        for (name, value) in values::flatten(table) {
            values::comma_separated(value)
                .and_then(|text| properties.add(&name, &text, &self.origin.folder))
                .map_err(|why| self.document.error(&format!("{parent}kafka.{name}"), why))?;
        }
        Ok(properties)
    }

    fn dead_letter(&self, dead: &file::DeadLetter) -> anyhow::Result<DeadLetter> {
        let topic = self.required("dead_letter.topic", dead.topic.as_ref())?;
        let topic = filter::topic_name(topic).map_err(|why| self.document.error("dead_letter.topic", why))?;
        Ok(DeadLetter { topic, payload: or(dead.payload, true) })
    }

    fn state(&self, given: &file::State) -> anyhow::Result<State> {
        let topic = given.topic.as_deref().map(filter::topic_name).transpose();
        let default = State::default();
        Ok(State {
            topic: topic.map_err(|why| self.document.error("state.topic", why))?,
            folder: given.folder.as_ref().map(|folder| self.path("state.folder", folder)).transpose()?,
            max_bytes: given.max_bytes.map_or(default.max_bytes, |size| size.0.0 as u64),
            forget: given.forget.clone().map_or(Vec::new(), |names| names.0.0),
            ..default
        })
    }

    fn required<T>(&self, key: &str, value: Option<T>) -> anyhow::Result<T> {
        let name = key.rsplit('.').next().unwrap_or(key);
        value.ok_or_else(|| self.document.error(key, format!("`{name}` is missing")))
    }

    /// The name of a pipeline or a stage, which ends up in logs, headers and group ids.
    fn name(&self, key: &str, name: &str) -> anyhow::Result<String> {
        let name = name.trim();
        if name.is_empty() || name.len() > 200 || name.contains(char::is_control) {
            let message =
                format!("{} will not do as a name: use 1 to 200 bytes, with no control character", quote(name));
            return Err(self.document.error(key, message));
        }
        Ok(name.into())
    }

    fn path(&self, key: &str, path: &Path) -> anyhow::Result<PathBuf> {
        let path = path.to_str().map_or(path, |text| Path::new(text.trim()));
        if path.as_os_str().is_empty() {
            return Err(self.document.error(key, "the path is empty"));
        }
        oci::require_file(path).map_err(|why| self.document.error(key, why))?;
        Ok(self.origin.folder.join(path))
    }

    /// The error for `problem`, with the file's name and the line of its key.
    fn locate(&self, problem: Problem) -> anyhow::Error {
        self.document.error(&problem.key, problem.message)
    }

    fn warn(&mut self, key: &str, message: &str) {
        self.warnings.push(self.document.describe(key, message));
    }
}

fn stem(path: &Path) -> String {
    path.file_stem().unwrap_or_default().to_string_lossy().into_owned()
}
