//! A transformer that is a plugin.

use std::ops::Range;
use std::sync::Arc;

use anyhow::Context;

use super::clock::cpu_time;
use super::fault::Fault;
use super::instance::Instance;
use super::pace::Pace;
use super::recipe::Recipe;
use super::spare::Spares;
use super::{Plugin, PluginSpec};
use crate::batch::{Answer, Builder, Emitter, Record, Records, Stream};
use crate::transform::{Stage, TransformError, Transformed, Transformer, transform_alone};

/// A [`Transformer`] that runs a plugin of the world `transformer` or `fast-transformer`.
///
/// A trap, a limit or a malformed result discards the instance and is charged to no record, until one record fails
/// alone on a fresh instance: that one is invalid. A record that comes again also gets a fresh instance.
pub struct WasmTransformer {
    stage: Arc<Stage>,
    spares: Arc<Spares>,
    instance: Option<Instance>,
    pace: Pace,
}

impl WasmTransformer {
    /// Reads, compiles and configures the plugin.
    pub fn load(spec: &PluginSpec) -> anyhow::Result<Self> {
        Self::new(&Plugin::read(&spec.path).with_context(|| spec.describe())?, spec)
    }

    /// Configures a plugin that is already compiled, in place of the file that `spec` names.
    pub fn new(plugin: &Plugin, spec: &PluginSpec) -> anyhow::Result<Self> {
        let spares = plugin
            .require("record-transformer", "transformer")
            .and_then(|()| Spares::new(Recipe::new(plugin, spec)?))
            .with_context(|| spec.describe())?;
        let stage = Arc::new(Stage::new(&spec.name, Some(plugin.sha256().to_owned())));
        Ok(Self { stage, spares: Arc::new(spares), instance: None, pace: Pace::new(spec.limits) })
    }

    /// Whether records reach the plugin a batch at a time, through `transform-batch`.
    pub fn is_packed(&self) -> bool {
        self.spares.is_packed
    }

    fn fresh_instance(&self) -> anyhow::Result<Instance> {
        self.spares.take().with_context(|| format!("plugin {:?}", self.stage.name))
    }

    /// Makes one call. `None` means that it faulted, and that another call will find out more.
    fn call(&mut self, records: &Arc<Records>, range: Range<usize>, attempt: u32) -> anyhow::Result<Option<Answer>> {
        let usable = self.instance.take().filter(|instance| instance.can_take(records, range.start));
        let mut instance = usable.map_or_else(|| self.fresh_instance(), Ok)?;
        let (was_fresh, is_packed) = (instance.is_fresh(), instance.is_packed());
        let sent = if is_packed { self.pace.next(records, range) } else { range };
        let started = cpu_time();
        let fault = match instance.transform(records, sent.clone(), attempt) {
            Ok(answer) => {
                self.pace.succeeded(sent.len(), &answer, cpu_time().saturating_sub(started));
                match &instance.fault {
                    Some(fault) => self.report(records, sent.start + answer.done, fault),
                    None => self.instance = Some(instance),
                }
                return Ok(Some(answer));
            }
            Err(fault) => fault,
        };
        let suspects = if is_packed { sent } else { sent.start..sent.start + 1 };
        if was_fresh && suspects.len() == 1 {
            let error = TransformError::Invalid(format!("the plugin {fault}"));
            return Ok(Some(Builder::new(records, suspects.start, self.streams()).finish(Some(error))));
        }
        if self.pace.faulted(records, suspects.clone()) {
            self.report(records, suspects.start, &fault);
        }
        Ok(None)
    }

    fn report(&self, records: &Records, index: usize, fault: &Fault) {
        let (log, partition, offset) = (&self.spares.recipe.log, records.partition(), records.offsets()[index]);
        log.warn(format_args!("a fresh instance takes over {partition} at offset {offset}: the plugin {fault}"));
    }
}

impl Transformer for WasmTransformer {
    /// A batch of one, for a caller that wraps the plugin. It holds the record if the plugin can no longer start.
    fn transform(&mut self, record: Record<'_>, out: &mut Emitter<'_>) -> Result<(), TransformError> {
        transform_alone(self, record, out)
    }

    fn fresh(&self) -> anyhow::Result<Box<dyn Transformer>> {
        let (stage, spares) = (Arc::clone(&self.stage), Arc::clone(&self.spares));
        Ok(Box::new(Self { stage, spares, instance: Some(self.fresh_instance()?), pace: self.pace.clone() }))
    }

    fn streams(&self) -> Arc<[Stream]> {
        Arc::clone(&self.spares.streams)
    }

    fn stage(&self) -> Arc<Stage> {
        Arc::clone(&self.stage)
    }

    fn transform_batch(
        &mut self,
        records: &Arc<Records>,
        range: Range<usize>,
        attempt: u32,
    ) -> anyhow::Result<Transformed> {
        let mut answer = range.is_empty().then(|| Builder::new(records, range.start, self.streams()).finish(None));
        loop {
            match answer {
                Some(answer) => return Ok(Transformed::new(answer, self)),
                None => answer = self.call(records, range.clone(), attempt)?,
            }
        }
    }
}
