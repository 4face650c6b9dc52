//! The versions of one plugin: the one that is live, and the one before it.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;
use std::time::SystemTime;

use parking_lot::Mutex;

use super::list::StageFactory;
use crate::config::Pipeline;
use crate::sandbox::{InstanceFactory, Meter, Plugin, PluginSpec, WasmProvider};
use crate::swap::{Kind, Reason, Version, Versions, short};
use crate::transform::{DefaultTransformer, Deserializer, SharedProvider};
use crate::{Offsets, TopicPartition};

/// What the log calls the version of a pipeline with no stage.
const DEFAULT: &str = "the default transformer";

/// A plugin with its settings and files, configured. In a pipeline with no stage, the default transformer is one too.
#[derive(Clone)]
pub(super) struct PluginVersion {
    pub(super) spec: Arc<PluginSpec>,
    /// The default transformer has none.
    sha256: Option<String>,
    pub(super) code: Implementation,
}

#[derive(Clone)]
pub(super) enum Implementation {
    Transformer(StageFactory),
    Provider(SharedProvider),
}

/// A transformer or topic provider that can be swapped. It keeps its name from one plugin to the next, and its meter.
pub(super) struct VersionedPlugin {
    current: LiveVersion,
    previous: Option<LiveVersion>,
    pub(super) meter: Arc<Meter>,
}

/// A version, with the time and the offsets at which it went live.
struct LiveVersion {
    version: PluginVersion,
    since_ms: i64,
    first_offsets: Offsets,
}

impl PluginVersion {
    pub(super) fn new(kind: Kind, plugin: &Plugin, spec: PluginSpec, meter: &Arc<Meter>) -> anyhow::Result<Self> {
        let code = match kind {
            Kind::Transformer => {
                Implementation::Transformer(StageFactory::Wasm(InstanceFactory::new(plugin, &spec, meter)?))
            }
            Kind::Provider => {
                Implementation::Provider(Arc::new(Mutex::new(WasmProvider::metered(plugin, &spec, meter)?)))
            }
        };
        Ok(Self { sha256: Some(plugin.version(&spec)), spec: Arc::new(spec), code })
    }

    /// What runs while `pipeline` has no stage.
    pub(super) fn default_of(pipeline: &Pipeline) -> Self {
        let decode = pipeline.source.decode;
        let key = if decode.key { Deserializer::Json } else { pipeline.key_deserializer };
        let value = if decode.value { Deserializer::Json } else { pipeline.value_deserializer };
        let default = DefaultTransformer::new(key, value);
        let factory = StageFactory::native(Box::new(default));
        let spec = Arc::new(PluginSpec::new(&factory.stage().name));
        Self { spec, sha256: None, code: Implementation::Transformer(factory) }
    }

    pub(super) fn is_default(&self) -> bool {
        self.sha256.is_none()
    }

    pub(super) fn kind(&self) -> Kind {
        match self.code {
            Implementation::Transformer(_) => Kind::Transformer,
            Implementation::Provider(_) => Kind::Provider,
        }
    }

    /// Says whether to keep a spare instance, which only a version that may be given records needs.
    pub(super) fn keep_spare(&self, wanted: bool) {
        if let Implementation::Transformer(StageFactory::Wasm(factory)) = &self.code {
            factory.keep_spare(wanted);
        }
    }
}

impl VersionedPlugin {
    pub(super) fn new(version: PluginVersion, meter: Arc<Meter>) -> Self {
        Self { current: LiveVersion::new(version), previous: None, meter }
    }

    pub(super) fn name(&self) -> &str {
        &self.current().spec.name
    }

    pub(super) fn kind(&self) -> Kind {
        self.current().kind()
    }

    pub(super) fn current(&self) -> &PluginVersion {
        &self.current.version
    }

    pub(super) fn previous(&self) -> Option<&PluginVersion> {
        self.previous.as_ref().map(|previous| &previous.version)
    }

    /// Whether this only keeps the place for a plugin, in a pipeline that has never had a stage.
    pub(super) fn is_unused(&self) -> bool {
        self.current().is_default() && self.previous.is_none()
    }

    /// Makes `version` the current one, and the current one the previous.
    pub(super) fn replace(&mut self, version: PluginVersion, reason: &Reason, is_on_probation: bool) {
        version.keep_spare(true);
        let previous = std::mem::replace(&mut self.current, LiveVersion::new(version));
        previous.version.keep_spare(is_on_probation);
        let was = previous.version.sha256.as_deref().map_or(DEFAULT, short);
        match reason {
            Reason::Swap if is_on_probation => tracing::info!("swapped in {self} for {was}, on probation"),
            Reason::Swap => tracing::info!("swapped in {self} for {was}"),
            Reason::Rollback => tracing::info!("rolled back to {self} from {was}"),
            Reason::Probation(why) => tracing::warn!("rolled back to {self}, as {was} failed its probation at {why}"),
        }
        self.previous = Some(previous);
    }

    /// Notes the lowest offset that the current version is given. A rewind can lower it.
    pub(super) fn note_record(&mut self, partition: &TopicPartition, offset: i64) {
        if self.current.first_offsets.get(partition).is_none_or(|&first| offset < first) {
            self.current.first_offsets.insert(partition.clone(), offset);
            if self.previous.is_some() {
                tracing::info!("{self} starts at {partition} offset {offset}");
            }
        }
    }

    pub(super) fn describe(&self, probation_until_ms: Option<i64>) -> Versions {
        Versions {
            stage: self.name().to_owned(),
            kind: self.kind(),
            current: self.current.describe(),
            previous: self.previous.as_ref().map(LiveVersion::describe),
            probation_until_ms,
            usage: self.meter.usage(),
        }
    }
}

impl fmt::Display for VersionedPlugin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.current().sha256 {
            Some(sha256) => write!(f, "plugin {} version {}", self.name().escape_debug(), short(sha256)),
            None => f.write_str(DEFAULT),
        }
    }
}

impl LiveVersion {
    fn new(version: PluginVersion) -> Self {
        Self { version, since_ms: unix_millis(), first_offsets: Offsets::new() }
    }

    fn describe(&self) -> Version {
        let mut first_offsets = BTreeMap::<_, BTreeMap<_, _>>::new();
        for (TopicPartition { topic, partition }, offset) in &self.first_offsets {
            first_offsets.entry(topic.to_string()).or_default().insert(*partition, *offset);
        }
        Version { sha256: self.version.sha256.clone(), since_ms: self.since_ms, first_offsets }
    }
}

pub(super) fn unix_millis() -> i64 {
    SystemTime::UNIX_EPOCH.elapsed().map_or(0, |time| time.as_millis() as i64)
}
