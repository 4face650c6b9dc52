//! The versions of one plugin: the one that is live, and the one before it.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;
use std::time::SystemTime;

use parking_lot::Mutex;

use crate::sandbox::{InstanceFactory, Meter, Plugin, PluginSpec, WasmProvider};
use crate::swap::{Kind, Reason, Version, Versions, short};
use crate::transform::SharedProvider;
use crate::{Offsets, TopicPartition};

/// A plugin with its settings and files, configured.
#[derive(Clone)]
pub(super) struct PluginVersion {
    pub(super) spec: Arc<PluginSpec>,
    sha256: String,
    pub(super) code: Implementation,
}

#[derive(Clone)]
pub(super) enum Implementation {
    Transformer(InstanceFactory),
    Provider(SharedProvider),
}

/// A transformer or topic provider that can be swapped. It keeps its name and its meter through all its versions.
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
            Kind::Transformer => Implementation::Transformer(InstanceFactory::new(plugin, &spec, meter)?),
            Kind::Provider => {
                Implementation::Provider(Arc::new(Mutex::new(WasmProvider::metered(plugin, &spec, meter)?)))
            }
        };
        Ok(Self { spec: Arc::new(spec), sha256: plugin.sha256().to_owned(), code })
    }

    pub(super) fn kind(&self) -> Kind {
        match self.code {
            Implementation::Transformer(_) => Kind::Transformer,
            Implementation::Provider(_) => Kind::Provider,
        }
    }

    /// Says whether to keep a spare instance, which only a version that may be given records needs.
    pub(super) fn keep_spare(&self, wanted: bool) {
        if let Implementation::Transformer(factory) = &self.code {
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

    /// Makes `version` the current one, and the current one the previous.
    pub(super) fn replace(&mut self, version: PluginVersion, reason: &Reason, is_on_probation: bool) {
        version.keep_spare(true);
        let previous = std::mem::replace(&mut self.current, LiveVersion::new(version));
        previous.version.keep_spare(is_on_probation);
        let was = short(&previous.version.sha256);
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
        write!(f, "plugin {} version {}", self.name().escape_debug(), short(&self.current().sha256))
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
        Version { sha256: Some(self.version.sha256.clone()), since_ms: self.since_ms, first_offsets }
    }
}

pub(super) fn unix_millis() -> i64 {
    SystemTime::UNIX_EPOCH.elapsed().map_or(0, |time| time.as_millis() as i64)
}
