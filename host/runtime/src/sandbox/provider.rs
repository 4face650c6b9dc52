//! A topic provider that is a plugin.

use std::sync::Arc;

use anyhow::Context;

use super::bindings::pattern_provider::{Guest, GuestIndices};
use super::instance_config::InstanceConfig;
use super::meter::Meter;
use super::store::LimitedStore;
use super::{Plugin, PluginSpec};
use crate::invalid;
use crate::model::printable;
use crate::tenant::Priority;
use crate::transform::{PatternProvider, TopicPattern};

/// A [`PatternProvider`] that runs a plugin of the world `topic-provider`. Each call has one record's limits.
pub struct WasmProvider {
    name: String,
    config: InstanceConfig,
    instance: Option<(LimitedStore, Guest)>,
}

impl WasmProvider {
    /// Reads, compiles and instantiates the plugin. It is first given its settings when it is asked for a pattern.
    pub fn load(spec: &PluginSpec) -> anyhow::Result<Self> {
        Self::new(&Plugin::read(&spec.path).with_context(|| spec.describe())?, spec)
    }

    /// Instantiates a plugin that is already compiled, in place of the file that `spec` names.
    pub fn new(plugin: &Plugin, spec: &PluginSpec) -> anyhow::Result<Self> {
        Self::metered(plugin, spec, &Meter::new(None, Priority::Live))
    }

    pub(crate) fn metered(plugin: &Plugin, spec: &PluginSpec, meter: &Arc<Meter>) -> anyhow::Result<Self> {
        let start = || {
            plugin.require("pattern-provider", "topic provider")?;
            let config = InstanceConfig::new(plugin, spec, meter)?;
            anyhow::Ok(Self { name: spec.describe(), instance: Some(instantiate(&config)?), config })
        };
        meter.time(start).with_context(|| spec.describe())
    }

    fn ask(&mut self, topics: &[String]) -> anyhow::Result<TopicPattern> {
        let (mut store, guest) = self.instance.take().map_or_else(|| instantiate(&self.config), Ok)?;
        let topics: Vec<&str> = topics.iter().map(String::as_str).collect();
        let answer = store.call(|store| guest.call_create(store, &self.config.settings(), &topics));
        let answer = match answer {
            Ok(answer) => answer,
            Err(fault) => {
                self.config.meter.note_trap();
                return Err(invalid!("it {fault}"));
            }
        };
        self.instance = Some((store, guest));
        let pattern = answer.map_err(|message| invalid!("{}", printable(&message)))?;
        Ok(TopicPattern { include: pattern.include, exclude: pattern.exclude })
    }
}

impl PatternProvider for WasmProvider {
    fn pattern(&mut self, topics: &[String]) -> anyhow::Result<TopicPattern> {
        Arc::clone(&self.config.meter).time(|| self.ask(topics)).with_context(|| self.name.clone())
    }
}

fn instantiate(config: &InstanceConfig) -> anyhow::Result<(LimitedStore, Guest)> {
    let mut store = config.new_store();
    let linked = config.plugin.linked();
    let instance = store.instantiate(&config.plugin).map_err(|fault| fault.at_start("as it started"))?;
    let guest = store.bind(|store| GuestIndices::new(linked)?.load(store, &instance))?;
    Ok((store, guest))
}
