//! One configured version of a transformer plugin, which any thread can make transformers from.

use std::sync::Arc;

use anyhow::Context;

use super::instance::Instance;
use super::instance_config::InstanceConfig;
use super::meter::Meter;
use super::spare::Spares;
use super::{Limits, Plugin, PluginSpec, WasmTransformer};
use crate::transform::Stage;
use crate::transform::context::LookupStage;

#[derive(Clone)]
pub(crate) struct InstanceFactory {
    pub(crate) stage: Arc<Stage>,
    pub(super) spares: Arc<Spares>,
}

impl InstanceFactory {
    /// Reads the files of `spec`, and configures a first instance.
    pub(crate) fn new(plugin: &Plugin, spec: &PluginSpec, meter: &Arc<Meter>) -> anyhow::Result<Self> {
        let spares = plugin
            .require("record-transformer", "transformer")
            .and_then(|()| Spares::new(InstanceConfig::new(plugin, spec, meter)?))
            .with_context(|| spec.describe())?;
        Ok(Self { stage: Arc::new(Stage::new(&spec.name, Some(plugin.version(spec)))), spares: Arc::new(spares) })
    }

    /// The same version, with instances and a log of its own, counted by another meter.
    pub(crate) fn apart(&self, meter: &Arc<Meter>) -> anyhow::Result<Self> {
        let spares = Spares::new(self.spares.config.apart(&self.stage.name, meter)).with_context(|| self.describe())?;
        Ok(Self { stage: Arc::clone(&self.stage), spares: Arc::new(spares) })
    }

    /// A transformer that takes an instance when it is given its first record.
    pub(crate) fn lazy(&self) -> WasmTransformer {
        WasmTransformer::from_factory(self.clone(), None)
    }

    /// A transformer that has its instance.
    pub(crate) fn ready(&self) -> anyhow::Result<WasmTransformer> {
        Ok(WasmTransformer::from_factory(self.clone(), Some(self.instance()?)))
    }

    /// What it looks in, if it is a lookup.
    pub(crate) fn lookup(&self) -> Option<&Arc<LookupStage>> {
        self.spares.config.lookup.as_ref().map(|(stage, _)| stage)
    }

    pub(crate) fn limits(&self) -> Limits {
        self.spares.config.limits
    }

    /// Sets whether to keep a spare instance. A version that is not in use needs none.
    pub(crate) fn keep_spare(&self, wanted: bool) {
        self.spares.keep(wanted);
    }

    pub(super) fn instance(&self) -> anyhow::Result<Instance> {
        self.spares.take().with_context(|| self.describe())
    }

    fn describe(&self) -> String {
        format!("plugin {:?}", self.stage.name)
    }
}
