//! One version of a pipeline: as it is stored, and made ready to run.

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::{Context, ensure};
use serde::{Deserialize, Serialize};
use spouthost::config::{Pipeline, TenantRules, Topics};
use spouthost::sandbox::{Plugin, PluginSpec};
use spouthost::transform::Setting;
use spouthost::{Invalid, Runner, invalid};

use super::account::Account;
use super::store::Shelf;

#[derive(Clone, PartialEq, Deserialize, Serialize)]
pub(super) struct Release {
    /// The pipeline file, with its variables filled in.
    pub(super) text: String,
    /// The SHA-256 of what each path in the text stands for.
    pub(super) files: BTreeMap<String, String>,
    /// What `spout swap` has changed since, by stage.
    pub(super) swaps: BTreeMap<String, Replacement>,
}

#[derive(Clone, Default, PartialEq, Deserialize, Serialize)]
pub(super) struct Replacement {
    pub(super) sha256: String,
    pub(super) settings: BTreeMap<String, String>,
}

/// A release that the tenant's rules allow, with its plugins compiled.
#[derive(Clone)]
pub(super) struct Prepared {
    pub(super) release: Release,
    pub(super) rules: Arc<TenantRules>,
    pub(super) pipeline: Arc<Pipeline>,
    /// Those of its [`stages`], in order.
    plugins: Vec<Plugin>,
}

impl Release {
    pub(super) fn digests(&self) -> impl Iterator<Item = &str> {
        self.files.values().chain(self.swaps.values().map(|swap| &swap.sha256)).map(String::as_str)
    }

    pub(super) fn prepare(&self, name: &str, account: &Account, shelf: &Shelf) -> anyhow::Result<Prepared> {
        let rules = account.rules();
        let pipeline = self.pipeline(name, &rules, shelf)?;
        let compile = |spec: &PluginSpec| {
            let wasm = std::fs::read(&spec.path).context("cannot read it from the server's state folder")?;
            let plugin = account.compile(&wasm)?;
            ensure!(
                spec.path.ends_with(plugin.sha256()),
                "it is damaged in the server's state folder: deploy it again"
            );
            Ok(plugin)
        };
        let plugins = stages(&pipeline).map(|spec| compile(spec).with_context(|| format!("plugin {}", spec.name)));
        let plugins = plugins.collect::<anyhow::Result<_>>()?;
        Ok(Prepared { release: self.clone(), rules, pipeline: Arc::new(pipeline), plugins })
    }

    /// Every path in the text is only looked up among the files that came with it, so none is a path of the server.
    pub(super) fn pipeline(&self, name: &str, rules: &TenantRules, shelf: &Shelf) -> anyhow::Result<Pipeline> {
        let mut pipeline = Pipeline::parse_for_tenant(&self.text, name, rules)?;
        for spec in stages_mut(&mut pipeline) {
            for path in spec.files.iter_mut().map(|(_, path)| path).chain([&mut spec.path]) {
                let sha256 = self.files.get(&*path.to_string_lossy());
                *path = shelf.path(sha256.ok_or_else(|| invalid!("{path:?} is not among the uploaded files"))?);
            }
            if let Some(swap) = self.swaps.get(&spec.name) {
                spec.path = shelf.path(&swap.sha256);
                override_settings(spec, &swap.settings)?;
            }
        }
        Ok(pipeline)
    }

    /// Puts the tenant's own names for files in place of the server's.
    pub(super) fn reword(&self, error: anyhow::Error, shelf: &Shelf) -> anyhow::Error {
        let swapped = self.swaps.iter().map(|(stage, swap)| (stage, &swap.sha256));
        let message = swapped.chain(&self.files).fold(format!("{error:#}"), |message, (name, sha256)| {
            message.replace(&*shelf.path(sha256).to_string_lossy(), &name.escape_debug().to_string())
        });
        if Invalid::is_cause_of(&error) { Invalid(message).into() } else { anyhow::Error::msg(message) }
    }

    /// All that the text says, but for what a swap can change.
    fn frame(&self) -> Option<toml::Table> {
        let mut file: toml::Table = self.text.parse().ok()?;
        let strip = |plugin: &mut toml::Value| {
            let swappable = ["plugin", "settings", "files"];
            plugin.as_table_mut().into_iter().for_each(|table| table.retain(|key, _| !swappable.contains(&key)));
        };
        file.get_mut("transform").and_then(toml::Value::as_array_mut).into_iter().flatten().for_each(strip);
        file.get_mut("source").and_then(|source| source.get_mut("provider")).into_iter().for_each(strip);
        Some(file)
    }
}

impl Prepared {
    pub(super) fn runner(&self, account: &Account) -> Runner {
        let runner =
            Runner::new(Pipeline::clone(&self.pipeline)).tenant(account.tenant.clone()).hold_stopped().statistics();
        self.plugins().fold(runner, |runner, (spec, plugin)| runner.plugin(&spec.name, plugin.clone()))
    }

    /// The stages that differ from those of `old`. None, if more differs than swaps can change.
    pub(super) fn swaps_from(&self, old: &Self) -> Option<Vec<(&PluginSpec, &Plugin)>> {
        let is_alike = self.release.frame()? == old.release.frame()?
            && stages(&self.pipeline).map(|spec| &spec.name).eq(stages(&old.pipeline).map(|spec| &spec.name));
        let changed = self.plugins().zip(stages(&old.pipeline)).filter(|((new, _), old)| new != old);
        is_alike.then(|| changed.map(|(new, _)| new).collect())
    }

    fn plugins(&self) -> impl Iterator<Item = (&PluginSpec, &Plugin)> {
        stages(&self.pipeline).zip(&self.plugins)
    }
}

/// The transformers, and then the topic provider.
pub(super) fn stages(pipeline: &Pipeline) -> impl Iterator<Item = &PluginSpec> {
    let provider = if let Topics::Provider(spec) = &pipeline.source.topics { Some(spec) } else { None };
    pipeline.transforms.iter().chain(provider)
}

fn stages_mut(pipeline: &mut Pipeline) -> impl Iterator<Item = &mut PluginSpec> {
    let provider = if let Topics::Provider(spec) = &mut pipeline.source.topics { Some(spec) } else { None };
    pipeline.transforms.iter_mut().chain(provider)
}

/// Each takes the place of the setting or file of its name.
pub(super) fn override_settings(spec: &mut PluginSpec, settings: &BTreeMap<String, String>) -> anyhow::Result<()> {
    if settings.keys().any(|name| name.starts_with("spout.")) {
        return Err(invalid!("settings whose names start with `spout.` are the host's"));
    }
    spec.files.retain(|(name, _)| !settings.contains_key(name));
    spec.settings.retain(|(name, _)| !settings.contains_key(name));
    spec.settings.extend(settings.iter().map(|(name, text)| (name.clone(), Setting::Text(text.clone()))));
    Ok(())
}
