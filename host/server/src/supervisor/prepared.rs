//! A release that is ready to run.

use std::fs::File;
use std::io::Cursor;
use std::sync::Arc;

use anyhow::{Context, ensure};
use spouthost::Runner;
use spouthost::config::{Pipeline, TenantRules};
use spouthost::sandbox::{Plugin, PluginSpec, Turn, builtin_wasm};
use spouthost::swap::Swap;

use crate::release::Release;
use crate::store::DeploymentDir;
use crate::tenants::Account;

/// A release that the tenant's rules allow, with its plugins compiled.
#[derive(Clone)]
pub(super) struct Prepared {
    pub(super) release: Release,
    pub(super) rules: Arc<TenantRules>,
    pub(super) pipeline: Arc<Pipeline>,
    /// The code of [`Pipeline::plugins`], in order.
    plugins: Vec<Plugin>,
}

impl Prepared {
    pub(super) fn new(release: &Release, name: &str, account: &Account, dir: &DeploymentDir) -> anyhow::Result<Self> {
        let rules = account.rules();
        let pipeline = dir.pipeline(release, name, &rules)?;
        let mut plugins = Vec::new();
        let mut deployed = Vec::new();
        for spec in pipeline.plugins() {
            // The plugins of one upload share a limit, and one that was swapped in was an upload of its own.
            let is_deployed = !release.swaps.contains_key(&spec.name) && spec.builtin().is_none();
            let plugin = compile(spec, account, if is_deployed { &deployed } else { &[] });
            let plugin = plugin.with_context(|| format!("plugin {}", spec.name))?;
            if is_deployed {
                deployed.push(plugin.clone());
            }
            plugins.push(plugin);
        }
        Ok(Self { release: release.clone(), rules, pipeline: Arc::new(pipeline), plugins })
    }

    pub(super) fn runner(&self, account: &Account) -> Runner {
        self.with_plugins(Runner::new(Pipeline::clone(&self.pipeline)).hold_stopped().statistics(), account)
    }

    /// Gives `runner` the compiled plugins, and holds it to the tenant's rules and budget.
    pub(super) fn with_plugins(&self, runner: Runner, account: &Account) -> Runner {
        let runner = runner.tenant(account.tenant.clone());
        self.plugins().fold(runner, |runner, (spec, plugin)| runner.plugin(&spec.name, plugin.clone()))
    }

    /// Waits for a turn to configure its plugins, whose files are then in memory.
    pub(super) fn wait_for_turn(&self) -> Option<Turn> {
        let files = self.pipeline.plugins().flat_map(|spec| &spec.files);
        Turn::wait(0, files.filter_map(|(_, path)| Some(path.metadata().ok()?.len())).sum())
    }

    /// A swap to the compiled plugin of `spec`, which is one of its pipeline's.
    pub(super) fn swap(&self, spec: &PluginSpec) -> anyhow::Result<Swap> {
        let (_, plugin) =
            self.plugins().find(|(own, _)| std::ptr::eq(*own, spec)).context("the release has no such plugin")?;
        Ok(Swap::new(plugin.clone(), spec.clone()).stage(&spec.name))
    }

    fn plugins(&self) -> impl Iterator<Item = (&PluginSpec, &Plugin)> {
        self.pipeline.plugins().zip(&self.plugins)
    }
}

fn compile(spec: &PluginSpec, account: &Account, others: &[Plugin]) -> anyhow::Result<Plugin> {
    if let Some(name) = spec.builtin() {
        return account.compile(Cursor::new(builtin_wasm(name)?), others);
    }
    let wasm = File::open(&spec.path).context("cannot read it from the server's state folder")?;
    let plugin = account.compile(wasm, others)?;
    ensure!(spec.path.ends_with(plugin.sha256()), "it is damaged in the server's state folder: deploy it again");
    Ok(plugin)
}
