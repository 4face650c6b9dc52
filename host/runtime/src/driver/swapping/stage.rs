//! One plugin's place in a pipeline, with the version that is live and the one before it.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;
use std::time::SystemTime;

use parking_lot::Mutex;

use crate::driver::survey::SharedProvider;
use crate::sandbox::{InstanceFactory, Meter, Plugin, PluginSpec, WasmProvider};
use crate::swap::{Kind, Reason, Version, Versions, short};
use crate::{Offsets, TopicPartition};

pub(super) struct Stage {
    pub(super) current: Tenure,
    pub(super) previous: Option<Tenure>,
    pub(super) meter: Arc<Meter>,
}

/// One spell of a version being live.
pub(super) struct Tenure {
    pub(super) edition: Edition,
    since_ms: i64,
    first_offsets: Offsets,
}

/// A plugin with its settings and files.
#[derive(Clone)]
pub(super) struct Edition {
    pub(super) spec: Arc<PluginSpec>,
    sha256: String,
    pub(super) code: Code,
}

#[derive(Clone)]
pub(super) enum Code {
    Transformer(InstanceFactory),
    Provider(SharedProvider),
}

impl Stage {
    pub(super) fn new(edition: Edition, meter: Arc<Meter>) -> Self {
        Self { current: Tenure::new(edition), previous: None, meter }
    }

    pub(super) fn name(&self) -> &str {
        &self.current.edition.spec.name
    }

    pub(super) fn kind(&self) -> Kind {
        self.current.edition.factory().map_or(Kind::Provider, |_| Kind::Transformer)
    }

    pub(super) fn succeed(&mut self, edition: Edition, reason: &Reason, is_on_probation: bool) {
        edition.keep_spare(true);
        let previous = std::mem::replace(&mut self.current, Tenure::new(edition));
        previous.edition.keep_spare(is_on_probation);
        let was = short(&previous.edition.sha256);
        match reason {
            Reason::Swap if is_on_probation => tracing::info!("swapped in {self} for {was}, on probation"),
            Reason::Swap => tracing::info!("swapped in {self} for {was}"),
            Reason::Rollback => tracing::info!("rolled back to {self} from {was}"),
            Reason::Probation(why) => tracing::warn!("rolled back to {self}, as {was} failed its probation at {why}"),
        }
        self.previous = Some(previous);
    }

    /// A rewind can take a version to records below its first.
    pub(super) fn note_record(&mut self, partition: &TopicPartition, offset: i64) {
        if self.current.first_offsets.get(partition).is_none_or(|&first| offset < first) {
            self.current.first_offsets.insert(partition.clone(), offset);
            if self.previous.is_some() {
                tracing::info!("{self} starts at {partition} offset {offset}");
            }
        }
    }

    pub(super) fn versions(&self, probation_until_ms: Option<i64>) -> Versions {
        let (current, previous) = (self.current.version(), self.previous.as_ref().map(Tenure::version));
        let (stage, kind, usage) = (self.name().to_owned(), self.kind(), self.meter.usage());
        Versions { stage, kind, current, previous, probation_until_ms, usage }
    }
}

impl fmt::Display for Stage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "plugin {} version {}", self.name().escape_debug(), short(&self.current.edition.sha256))
    }
}

impl Tenure {
    fn new(edition: Edition) -> Self {
        Self { edition, since_ms: unix_millis(), first_offsets: Offsets::new() }
    }

    fn version(&self) -> Version {
        let mut first_offsets = BTreeMap::<_, BTreeMap<_, _>>::new();
        for (TopicPartition { topic, partition }, offset) in &self.first_offsets {
            first_offsets.entry(topic.to_string()).or_default().insert(*partition, *offset);
        }
        Version { sha256: Some(self.edition.sha256.clone()), since_ms: self.since_ms, first_offsets }
    }
}

impl Edition {
    pub(super) fn new(kind: Kind, plugin: &Plugin, spec: PluginSpec, meter: &Arc<Meter>) -> anyhow::Result<Self> {
        let code = match kind {
            Kind::Transformer => Code::Transformer(InstanceFactory::new(plugin, &spec, meter)?),
            Kind::Provider => Code::Provider(Arc::new(Mutex::new(WasmProvider::metered(plugin, &spec, meter)?))),
        };
        Ok(Self { spec: Arc::new(spec), sha256: plugin.sha256().to_owned(), code })
    }

    pub(super) fn factory(&self) -> Option<&InstanceFactory> {
        match &self.code {
            Code::Transformer(factory) => Some(factory),
            Code::Provider(_) => None,
        }
    }

    pub(super) fn keep_spare(&self, wanted: bool) {
        self.factory().inspect(|factory| factory.keep_spare(wanted));
    }
}

pub(super) fn unix_millis() -> i64 {
    SystemTime::UNIX_EPOCH.elapsed().map_or(0, |time| time.as_millis() as i64)
}
