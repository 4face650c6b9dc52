//! The list of stages that records pass through, each native or a plugin.

use std::sync::Arc;

use parking_lot::Mutex;

use crate::batch::Stream;
use crate::sandbox::{InstanceFactory, Meter, WasmTransformer};
use crate::transform::context::LookupStage;
use crate::transform::{Chain, Stage, Transformer};

/// One or more stages in order, each in one version. Any thread can make a transformer of the whole list.
#[derive(Clone)]
pub(super) struct Stages(Vec<StageFactory>);

/// Makes the instances of one stage.
#[derive(Clone)]
pub(super) enum StageFactory {
    /// Code of the host or of the library's user. Its instances are fresh copies of `original`.
    Native {
        stage: Arc<Stage>,
        original: Arc<Mutex<Box<dyn Transformer>>>,
    },
    Wasm(InstanceFactory),
}

impl Stages {
    pub(super) fn new(factories: Vec<StageFactory>) -> Self {
        Self(factories)
    }

    pub(super) fn count(&self) -> usize {
        self.0.len()
    }

    /// The same list, with `version` as the stage at `place`.
    pub(super) fn with(&self, place: usize, version: &StageFactory) -> Self {
        let mut stages = self.clone();
        stages.0[place] = version.clone();
        stages
    }

    /// The same list, in which each plugin has instances and a log of its own, and is counted by a new meter.
    ///
    /// The stage at `place` is not copied: `version` takes its place.
    pub(super) fn isolated_with(
        &self,
        place: usize,
        version: &StageFactory,
        new_meter: impl Fn() -> Arc<Meter>,
    ) -> anyhow::Result<Self> {
        let mut stages = self.with(place, version);
        for (index, factory) in stages.0.iter_mut().enumerate() {
            if index != place {
                *factory = factory.apart(&new_meter())?;
            }
        }
        Ok(stages)
    }

    /// A transformer that has seen no record. Each plugin takes an instance when it gets its first record.
    pub(super) fn lazy(&self) -> anyhow::Result<Box<dyn Transformer>> {
        self.build(|plugin| Ok(plugin.lazy()))
    }

    /// A transformer that has seen no record, and has all its instances.
    pub(super) fn ready(&self) -> anyhow::Result<Box<dyn Transformer>> {
        self.build(InstanceFactory::ready)
    }

    /// The streams that reach the sinks. This fails if the stages do not fit together.
    pub(super) fn streams(&self) -> anyhow::Result<Arc<[Stream]>> {
        match &self.0[..] {
            [StageFactory::Native { original, .. }] => Ok(original.lock().streams()),
            _ => Ok(self.lazy()?.streams()),
        }
    }

    /// The stages' names, for messages.
    pub(super) fn names(&self) -> String {
        let names: Vec<_> = self.0.iter().map(|factory| factory.stage().name.as_str()).collect();
        names.join(", ")
    }

    pub(super) fn has(&self, name: &str) -> bool {
        self.0.iter().any(|factory| factory.stage().name == name)
    }

    pub(super) fn lookups(&self) -> impl Iterator<Item = &Arc<LookupStage>> {
        self.0.iter().filter_map(|factory| match factory {
            StageFactory::Native { .. } => None,
            StageFactory::Wasm(plugin) => plugin.lookup(),
        })
    }

    pub(super) fn last_sha256(&self) -> Option<&str> {
        self.0.last()?.stage().sha256.as_deref()
    }

    fn build(
        &self,
        start: impl Fn(&InstanceFactory) -> anyhow::Result<WasmTransformer>,
    ) -> anyhow::Result<Box<dyn Transformer>> {
        let mut transformers = Vec::with_capacity(self.0.len());
        for factory in &self.0 {
            transformers.push(match factory {
                StageFactory::Native { original, .. } => original.lock().fresh()?,
                StageFactory::Wasm(plugin) => Box::new(start(plugin)?),
            });
        }
        if transformers.len() == 1 {
            return Ok(transformers.remove(0));
        }
        let chain = Chain::new(transformers)?;
        Ok(Box::new(match self.0.iter().filter_map(StageFactory::output_limit).max() {
            Some(bytes) => chain.output_limit(bytes),
            None => chain,
        }))
    }
}

impl StageFactory {
    pub(super) fn native(transformer: Box<dyn Transformer>) -> Self {
        Self::Native { stage: transformer.stage(), original: Arc::new(Mutex::new(transformer)) }
    }

    /// The same stage. A plugin has instances and a log of its own, and is counted by `meter`.
    pub(super) fn apart(&self, meter: &Arc<Meter>) -> anyhow::Result<Self> {
        match self {
            Self::Native { .. } => Ok(self.clone()),
            Self::Wasm(plugin) => plugin.apart(meter).map(Self::Wasm),
        }
    }

    pub(super) fn stage(&self) -> &Stage {
        match self {
            Self::Native { stage, .. } => stage,
            Self::Wasm(plugin) => &plugin.stage,
        }
    }

    fn output_limit(&self) -> Option<usize> {
        match self {
            Self::Native { .. } => None,
            Self::Wasm(plugin) => Some(plugin.limits().output),
        }
    }
}
