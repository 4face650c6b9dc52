//! A transformer that is a plugin.

use std::ops::Range;
use std::sync::Arc;

use anyhow::Context as _;

use super::factory::InstanceFactory;
use super::fault::{Fault, NoRoom};
use super::instance::Instance;
use super::meter::Meter;
use super::pace::Pace;
use super::services::Borrower;
use super::{Plugin, PluginSpec};
use crate::batch::{Answer, Builder, Emitter, Record, Records, Stream};
use crate::model::cpu_time;
use crate::tenant::Priority;
use crate::transform::{Context, Refusal, Stage, TransformError, Transformed, Transformer, transform_alone};

/// A [`Transformer`] that runs a plugin of the world `transformer` or `fast-transformer`.
///
/// A trap, a limit or a malformed result discards the instance and is charged to no record, until one record fails
/// alone on a fresh instance: that one is invalid. A record that comes again also gets a fresh instance.
pub struct WasmTransformer {
    factory: InstanceFactory,
    instance: Option<Instance>,
    pace: Pace,
    /// Whether the last call was told that its lookup is unavailable.
    has_met_outage: bool,
}

impl WasmTransformer {
    /// Reads, compiles and configures the plugin.
    pub fn load(spec: &PluginSpec) -> anyhow::Result<Self> {
        Self::new(&Plugin::read(&spec.path).with_context(|| spec.describe())?, spec)
    }

    /// Configures a plugin that is already compiled, in place of the file that `spec` names.
    pub fn new(plugin: &Plugin, spec: &PluginSpec) -> anyhow::Result<Self> {
        Ok(InstanceFactory::new(plugin, spec, &Meter::new(None, Priority::Live))?.lazy())
    }

    /// Whether records reach the plugin a batch at a time, through `transform-batch`.
    pub fn is_packed(&self) -> bool {
        self.factory.spares.is_packed
    }

    pub(super) fn from_factory(factory: InstanceFactory, instance: Option<Instance>) -> Self {
        Self { pace: Pace::new(factory.spares.config.limits), factory, instance, has_met_outage: false }
    }

    /// Makes one call. `None` means that it faulted, and that another call will find out more.
    fn call(
        &mut self,
        records: &Arc<Records>,
        range: Range<usize>,
        attempt: u32,
        context: &mut Context,
    ) -> anyhow::Result<Option<Answer>> {
        self.has_met_outage = false;
        let usable = self.instance.take().filter(|instance| instance.can_take(records, range.start));
        let refuse = |this: &Self, index, error| Some(Builder::new(records, index, this.streams()).finish(Some(error)));
        let mut instance = match usable.map_or_else(|| self.factory.instance(), Ok) {
            Err(error) if error.is::<NoRoom>() => {
                return Ok(refuse(self, range.start, TransformError::Hold(error.root_cause().to_string())));
            }
            instance => instance?,
        };
        let was_fresh = instance.is_fresh();
        let is_packed = instance.is_packed();
        let sent = if is_packed { self.pace.next(records, range) } else { range };
        let started = cpu_time();
        let (stage, limit) = (&self.factory.stage.name, self.factory.limits().output);
        instance.services().lend(
            context,
            Borrower { stage, lookup: self.factory.lookup(), limit },
            records,
            sent.clone(),
        );
        let answer = instance.transform(records, sent.clone(), attempt);
        let waited = instance.services().take_back(context, answer.as_ref().map_or(0, |answer| answer.done));
        let fault = match answer {
            Ok(answer) => {
                self.pace.succeeded(sent.len(), &answer, cpu_time().saturating_sub(started));
                if let Some((_, concurrency)) = self.factory.spares.config.lookup {
                    self.pace.waited(answer.seen(), waited.time, concurrency);
                    self.has_met_outage = waited.has_met_outage;
                }
                match &instance.fault {
                    Some(fault) => {
                        self.factory.spares.config.meter.note_trap();
                        self.report(records, sent.start + answer.done, fault);
                    }
                    None => self.instance = Some(instance),
                }
                return Ok(Some(answer));
            }
            Err(fault) => fault,
        };
        self.factory.spares.config.meter.note_trap();
        let suspects = if is_packed { sent } else { sent.start..sent.start + 1 };
        if was_fresh && suspects.len() == 1 {
            let error = if fault.holds_record() { TransformError::Hold } else { TransformError::Invalid };
            return Ok(refuse(self, suspects.start, error(format!("the plugin {fault}"))));
        }
        if self.pace.faulted(records, suspects.clone()) {
            self.report(records, suspects.start, &fault);
        }
        Ok(None)
    }

    fn report(&self, records: &Records, index: usize, fault: &Fault) {
        let partition = records.partition();
        let offset = records.offsets()[index];
        let log = &self.factory.spares.config.log;
        log.warn(format_args!("a fresh instance takes over {partition} at offset {offset}: the plugin {fault}"));
    }
}

impl Transformer for WasmTransformer {
    /// Runs a batch of one, for a caller that wraps the plugin. The record is held if no instance can be started.
    fn transform(&mut self, record: Record<'_>, out: &mut Emitter<'_>) -> Result<(), TransformError> {
        transform_alone(self, record, out)
    }

    fn fresh(&self) -> anyhow::Result<Box<dyn Transformer>> {
        let copy = match self.factory.ready() {
            // This copy holds its records until there is room for an instance.
            Err(error) if error.is::<NoRoom>() => self.factory.lazy(),
            ready => ready?,
        };
        Ok(Box::new(Self { pace: self.pace.clone(), ..copy }))
    }

    fn streams(&self) -> Arc<[Stream]> {
        Arc::clone(&self.factory.spares.streams)
    }

    fn stage(&self) -> Arc<Stage> {
        Arc::clone(&self.factory.stage)
    }

    fn transform_batch(
        &mut self,
        records: &Arc<Records>,
        range: Range<usize>,
        attempt: u32,
    ) -> anyhow::Result<Transformed> {
        self.transform_in(records, range, attempt, &mut Context::default())
    }

    fn transform_in(
        &mut self,
        records: &Arc<Records>,
        range: Range<usize>,
        attempt: u32,
        context: &mut Context,
    ) -> anyhow::Result<Transformed> {
        let mut answer = range.is_empty().then(|| Builder::new(records, range.start, self.streams()).finish(None));
        let meter = Arc::clone(&self.factory.spares.config.meter);
        let mut transformed = loop {
            match answer {
                Some(answer) => break Transformed::new(answer, self),
                None => answer = meter.time(|| self.call(records, range.clone(), attempt, context))?,
            }
        };
        if let Some(refusal) = transformed.refusal.as_mut().filter(|_| self.has_met_outage)
            && let TransformError::Hold(reason) = &refusal.error
        {
            *refusal = Refusal::outage(format!("the source of stage `{}`", self.factory.stage.name), reason);
        }
        Ok(transformed)
    }
}
