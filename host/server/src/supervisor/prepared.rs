//! A release that is ready to run.

use std::fs::File;
use std::sync::Arc;

use anyhow::{Context, ensure};
use spouthost::Runner;
use spouthost::config::{Pipeline, TenantRules};
use spouthost::sandbox::{Plugin, PluginSpec, Turn};

use crate::release::{Release, stages};
use crate::store::DeploymentDir;
use crate::tenants::Account;

/// A release that the tenant's rules allow, with its plugins compiled.
#[derive(Clone)]
pub(super) struct Prepared {
    pub(super) release: Release,
    pub(super) rules: Arc<TenantRules>,
    pub(super) pipeline: Arc<Pipeline>,
    /// Those of its [`stages`], in order.
    plugins: Vec<Plugin>,
}

impl Prepared {
    pub(super) fn new(release: &Release, name: &str, account: &Account, dir: &DeploymentDir) -> anyhow::Result<Self> {
        let rules = account.rules();
        let pipeline = dir.pipeline(release, name, &rules)?;
        let (mut plugins, mut deployed) = (Vec::new(), Vec::new());
        for spec in stages(&pipeline) {
            // A plugin that was swapped in was an upload of its own.
            let is_swapped = release.swaps.contains_key(&spec.name);
            let plugin = compile(spec, account, if is_swapped { &[] } else { &deployed });
            let plugin = plugin.with_context(|| format!("plugin {}", spec.name))?;
            deployed.extend((!is_swapped).then(|| plugin.clone()));
            plugins.push(plugin);
        }
        Ok(Self { release: release.clone(), rules, pipeline: Arc::new(pipeline), plugins })
    }

    pub(super) fn runner(&self, account: &Account) -> Runner {
        let runner =
            Runner::new(Pipeline::clone(&self.pipeline)).tenant(account.tenant.clone()).hold_stopped().statistics();
        self.plugins().fold(runner, |runner, (spec, plugin)| runner.plugin(&spec.name, plugin.clone()))
    }

    /// What configuring its plugins needs, as their files are then in memory.
    pub(super) fn wait_for_turn(&self) -> Option<Turn> {
        let files = stages(&self.pipeline).flat_map(|spec| &spec.files);
        Turn::wait(0, files.filter_map(|(_, path)| Some(path.metadata().ok()?.len())).sum())
    }

    /// The stages that differ from those of `old`. None, if more differs than swaps can change.
    pub(super) fn swaps_from(&self, old: &Self) -> Option<Vec<(&PluginSpec, &Plugin)>> {
        let is_alike = (self.release.text == old.release.text || self.release.frame()? == old.release.frame()?)
            && stages(&self.pipeline).map(|spec| &spec.name).eq(stages(&old.pipeline).map(|spec| &spec.name));
        let changed = self.plugins().zip(stages(&old.pipeline)).filter(|((new, _), old)| new != old);
        is_alike.then(|| changed.map(|(new, _)| new).collect())
    }

    fn plugins(&self) -> impl Iterator<Item = (&PluginSpec, &Plugin)> {
        stages(&self.pipeline).zip(&self.plugins)
    }
}

fn compile(spec: &PluginSpec, account: &Account, others: &[Plugin]) -> anyhow::Result<Plugin> {
    let wasm = File::open(&spec.path).context("cannot read it from the server's state folder")?;
    let plugin = account.compile(wasm, others)?;
    ensure!(spec.path.ends_with(plugin.sha256()), "it is damaged in the server's state folder: deploy it again");
    Ok(plugin)
}
