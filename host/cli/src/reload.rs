//! `spout run` swaps a plugin when one of its files changes, and reads the pipeline file again on SIGHUP.

use std::time::Duration;

use anyhow::Context;
use spouthost::config::{Diff, OnlyStage, Pipeline};
use spouthost::sandbox::{Plugin, PluginSpec};
use spouthost::swap::Swap;
use spouthost::{Control, Invalid, Runner};
use spouthost_server::compile;
use spouthost_server::poller::{Poller, Stamps};

use crate::signals::Hangups;

const POLL: Duration = Duration::from_millis(250);

/// Files count as written once they have stayed the same for this long.
const QUIET_TIME: Duration = Duration::from_secs(1);

pub(crate) struct Reloader {
    load: Box<dyn Fn() -> anyhow::Result<Pipeline> + Send>,
    /// The pipeline as it was started, but for an only stage that has come or gone since.
    pipeline: Pipeline,
    stages: Vec<WatchedPlugin>,
    hangups: Hangups,
}

struct WatchedPlugin {
    /// What the pipeline file says.
    wanted: PluginSpec,
    /// Whether `wanted` is what runs.
    is_live: bool,
    /// Watches the plugin and its files.
    poller: Poller,
}

impl Reloader {
    /// Loads the pipeline, and notes how its files are before the runner reads them.
    pub(crate) fn load(load: impl Fn() -> anyhow::Result<Pipeline> + Send + 'static) -> anyhow::Result<(Self, Runner)> {
        let hangups = Hangups::catch()?;
        let pipeline = load()?;
        let stages = pipeline.plugins().map(WatchedPlugin::new).collect();
        let runner = Runner::new(pipeline.clone());
        Ok((Self { load: Box::new(load), pipeline, stages, hangups }, runner))
    }

    /// The pipeline as it was started.
    pub(crate) fn pipeline(&self) -> &Pipeline {
        &self.pipeline
    }

    /// Watches for as long as the process lives.
    pub(crate) fn watch(mut self, control: Control) {
        let span = tracing::Span::current();
        std::thread::spawn(move || {
            let _entered = span.enter();
            loop {
                if self.hangups.comes_within(POLL) {
                    self.read_again(&control);
                } else {
                    for stage in &mut self.stages {
                        stage.poll(&control);
                    }
                }
            }
        });
    }

    fn read_again(&mut self, control: &Control) {
        let loaded = (self.load)().and_then(|new| Ok(self.pipeline.check_state_survives(&new).map(|()| new)?));
        let new = match loaded {
            Ok(new) => new,
            Err(error) => return tracing::error!("cannot reload, so the pipeline runs on as it is: {error:#}"),
        };
        let diff = Diff::between(&self.pipeline, &new);
        if !diff.needs_restart.is_empty() {
            tracing::warn!("these changes need a restart: {}", diff.needs_restart.join(", "));
        }
        // An only stage that goes is in none of the pairs.
        let unpaired = usize::from(diff.only_stage == Some(OnlyStage::Removed));
        for (stage, (_, spec)) in self.stages.iter_mut().skip(unpaired).zip(diff.plugins) {
            stage.want(spec);
        }
        match diff.only_stage {
            Some(OnlyStage::Added(spec)) => self.add_stage(spec.clone()),
            Some(OnlyStage::Removed) => self.remove_stage(control),
            None => {}
        }
        let count = self.stages.iter().filter(|stage| !stage.is_live).count();
        tracing::info!("read the pipeline again; plugins to swap: {count}");
    }

    fn add_stage(&mut self, spec: PluginSpec) {
        let mut stage = WatchedPlugin::new(&spec);
        stage.is_live = false;
        stage.want(&spec);
        self.stages.insert(0, stage);
        self.pipeline.transforms.push(spec);
    }

    fn remove_stage(&mut self, control: &Control) {
        if let Err(error) = control.remove_stage() {
            return tracing::error!("cannot take the stage out, so it runs on: {error:#}");
        }
        self.stages.remove(0);
        self.pipeline.transforms.clear();
    }
}

impl WatchedPlugin {
    fn new(spec: &PluginSpec) -> Self {
        let mut poller = Poller::new(stamps(spec), QUIET_TIME);
        poller.mark_handled();
        Self { wanted: spec.clone(), is_live: true, poller }
    }

    fn want(&mut self, spec: &PluginSpec) {
        let wanted = PluginSpec { name: self.wanted.name.clone(), ..spec.clone() };
        if wanted != self.wanted || !self.is_live {
            self.poller.watch(stamps(&wanted));
            self.poller.mark_changed();
            self.wanted = wanted;
            self.is_live = false;
        }
    }

    fn poll(&mut self, control: &Control) {
        if !self.poller.poll() {
            return;
        }
        let outcome = self.swap(control);
        self.is_live = outcome.is_ok();
        match outcome {
            Ok(()) => self.poller.mark_handled(),
            // The files are being written again, which the next poll sees.
            Err(_) if !self.poller.seen().are_current() => {}
            Err(error) => {
                let name = self.wanted.name.escape_debug();
                tracing::error!("cannot swap plugin {name}, so the old version runs on: {error:#}");
                // An error that is not the files' fault may pass, so the swap is tried again.
                if Invalid::is_cause_of(&error) {
                    self.poller.mark_handled();
                } else {
                    self.poller.retry_after(QUIET_TIME);
                }
            }
        }
    }

    fn swap(&self, control: &Control) -> anyhow::Result<()> {
        let plugin = Plugin::read_with(&self.wanted.path, &compile::compiler()?);
        let plugin = plugin.with_context(|| format!("plugin {:?}", self.wanted.path))?;
        let swap = Swap::new(plugin, self.wanted.clone()).stage(&self.wanted.name);
        // A write may have begun while the files were being read.
        let stamps = self.poller.seen().clone();
        control.swap(swap.only_if(move || stamps.are_current())).map(drop)
    }
}

fn stamps(spec: &PluginSpec) -> Stamps {
    let wasm = spec.is_file().then_some(&spec.path);
    Stamps::of(spec.files.iter().map(|(_, path)| path).chain(wasm))
}
