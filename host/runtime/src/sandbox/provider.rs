//! A topic provider that is a plugin.

use std::sync::Arc;

use anyhow::Context;

use super::bindings::pattern_provider::{Guest, GuestIndices};
use super::cell::Cell;
use super::meter::Meter;
use super::recipe::Recipe;
use super::{Plugin, PluginSpec};
use crate::invalid;
use crate::model::printable;
use crate::tenant::Priority;
use crate::transform::{PatternProvider, TopicPattern};

/// A [`PatternProvider`] that runs a plugin of the world `topic-provider`. Each call has one record's limits.
pub struct WasmProvider {
    name: String,
    recipe: Recipe,
    instance: Option<(Cell, Guest)>,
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
            let recipe = Recipe::new(plugin, spec, meter)?;
            anyhow::Ok(Self { name: spec.describe(), instance: Some(instantiate(&recipe)?), recipe })
        };
        meter.time(start).with_context(|| spec.describe())
    }

    fn ask(&mut self, topics: &[String]) -> anyhow::Result<TopicPattern> {
        let (mut cell, guest) = self.instance.take().map_or_else(|| instantiate(&self.recipe), Ok)?;
        let topics: Vec<&str> = topics.iter().map(String::as_str).collect();
        let answer = cell.call(|store| guest.call_create(store, &self.recipe.settings(), &topics));
        let answer = answer.inspect_err(|_| self.recipe.meter.note_trap()).map_err(|fault| invalid!("it {fault}"))?;
        self.instance = Some((cell, guest));
        let pattern = answer.map_err(|message| invalid!("{}", printable(&message)))?;
        Ok(TopicPattern { include: pattern.include, exclude: pattern.exclude })
    }
}

impl PatternProvider for WasmProvider {
    fn pattern(&mut self, topics: &[String]) -> anyhow::Result<TopicPattern> {
        Arc::clone(&self.recipe.meter).time(|| self.ask(topics)).with_context(|| self.name.clone())
    }
}

fn instantiate(recipe: &Recipe) -> anyhow::Result<(Cell, Guest)> {
    let (mut cell, linked) = (recipe.cell(), recipe.plugin.linked());
    let instance = cell.instantiate(&recipe.plugin).map_err(|fault| fault.at_start("as it started"))?;
    let guest = cell.bind(|store| GuestIndices::new(linked)?.load(store, &instance))?;
    Ok((cell, guest))
}
