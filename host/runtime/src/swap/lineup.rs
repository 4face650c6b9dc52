//! The transformers that records pass through, each in one version.

use std::sync::Arc;

use parking_lot::Mutex;

use crate::batch::Stream;
use crate::sandbox::{InstanceFactory, WasmTransformer};
use crate::transform::{Chain, Stage, Transformer};

#[derive(Clone)]
pub(crate) enum Lineup {
    /// One that is no plugin, and so cannot be swapped.
    Native(Arc<Mutex<Box<dyn Transformer>>>, Arc<Stage>),
    /// At least one.
    Plugins(Vec<InstanceFactory>),
}

impl Lineup {
    pub(crate) fn native(transformer: Box<dyn Transformer>) -> Self {
        let stage = transformer.stage();
        Self::Native(Arc::new(Mutex::new(transformer)), stage)
    }

    /// The same, with another version of one stage.
    pub(crate) fn with(&self, stage: usize, factory: &InstanceFactory) -> Self {
        let mut lineup = self.clone();
        if let Self::Plugins(factories) = &mut lineup {
            factories[stage] = factory.clone();
        }
        lineup
    }

    /// A transformer that has seen no record, and takes its instances when it needs them.
    pub(crate) fn lazy(&self) -> anyhow::Result<Box<dyn Transformer>> {
        self.build(|factory| Ok(factory.lazy()))
    }

    /// One that has its instances.
    pub(crate) fn ready(&self) -> anyhow::Result<Box<dyn Transformer>> {
        self.build(InstanceFactory::ready)
    }

    /// Fails if the stages do not fit together.
    pub(crate) fn streams(&self) -> anyhow::Result<Arc<[Stream]>> {
        match self {
            Self::Native(transformer, _) => Ok(transformer.lock().streams()),
            Self::Plugins(_) => Ok(self.lazy()?.streams()),
        }
    }

    /// The stages' names.
    pub(crate) fn name(&self) -> String {
        match self {
            Self::Native(_, stage) => stage.name.clone(),
            Self::Plugins(factories) => {
                factories.iter().map(|factory| &*factory.stage.name).collect::<Vec<_>>().join(", ")
            }
        }
    }

    /// The SHA-256 of the stage whose tuples go to the sinks.
    pub(crate) fn last_version(&self) -> Option<&str> {
        match self {
            Self::Native(_, stage) => stage.sha256.as_deref(),
            Self::Plugins(factories) => factories.last()?.stage.sha256.as_deref(),
        }
    }

    fn build(
        &self,
        make: impl Fn(&InstanceFactory) -> anyhow::Result<WasmTransformer>,
    ) -> anyhow::Result<Box<dyn Transformer>> {
        let factories = match self {
            Self::Native(transformer, _) => return transformer.lock().fresh(),
            Self::Plugins(factories) => factories,
        };
        let stages = factories.iter().map(|factory| Ok(Box::new(make(factory)?) as Box<dyn Transformer>));
        match <[_; 1]>::try_from(stages.collect::<anyhow::Result<Vec<_>>>()?) {
            Ok([only]) => Ok(only),
            Err(stages) => {
                let output = factories.iter().map(|factory| factory.limits().output).max().unwrap_or_default();
                Ok(Box::new(Chain::new(stages)?.output_limit(output)))
            }
        }
    }
}
