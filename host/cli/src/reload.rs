//! `spout run` swaps a plugin when one of its files changes, and reads the pipeline file again on SIGHUP.

use std::sync::mpsc::{self, Receiver};
use std::time::Duration;

use anyhow::Context;
use spouthost::config::{Pipeline, Position, Topics};
use spouthost::sandbox::{Plugin, PluginSpec};
use spouthost::swap::Swap;
use spouthost::{Control, Invalid, Runner};
use spouthost_server::compile;
use spouthost_server::poller::{Poller, Stamps};

use crate::signals;

const POLL: Duration = Duration::from_millis(250);

/// Files count as written once they have stayed the same for this long.
const QUIET_TIME: Duration = Duration::from_secs(1);

pub(crate) struct Reloader {
    load: Box<dyn Fn() -> anyhow::Result<Pipeline> + Send>,
    /// As it was started.
    pipeline: Pipeline,
    stages: Vec<Watched>,
    hangups: Receiver<()>,
}

struct Watched {
    /// What the pipeline file says.
    wanted: PluginSpec,
    /// Whether that is what runs.
    is_live: bool,
    /// Watches the plugin and its files.
    poller: Poller,
}

impl Reloader {
    /// Loads the pipeline, and notes how its files are before the runner reads them.
    pub(crate) fn load(load: impl Fn() -> anyhow::Result<Pipeline> + Send + 'static) -> anyhow::Result<(Self, Runner)> {
        let (sender, hangups) = mpsc::channel();
        signals::on_hangup(move || _ = sender.send(()))?;
        let pipeline = load()?;
        let (stages, runner) = (specs(&pipeline).map(Watched::new).collect(), Runner::new(pipeline.clone()));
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
                if self.hangups.recv_timeout(POLL).is_ok() {
                    self.read_again();
                } else {
                    self.stages.iter_mut().for_each(|stage| stage.poll(&control));
                }
            }
        });
    }

    fn read_again(&mut self) {
        let new = match (self.load)() {
            Ok(new) => new,
            Err(error) => return tracing::error!("cannot reload, so the pipeline runs on as it is: {error:#}"),
        };
        let changes = need_restart(&self.pipeline, &new);
        if !changes.is_empty() {
            tracing::warn!("these changes need a restart: {}", changes.join(", "));
        }
        if has_same_stages(&self.pipeline, &new) {
            self.stages.iter_mut().zip(specs(&new)).for_each(|(stage, spec)| stage.want(spec));
        }
        let count = self.stages.iter().filter(|stage| !stage.is_live).count();
        tracing::info!("read the pipeline again; plugins to swap: {count}");
    }
}

impl Watched {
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
                // What is not the files' fault is tried again.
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
    Stamps::of(spec.files.iter().map(|(_, path)| path).chain([&spec.path]))
}

fn specs(pipeline: &Pipeline) -> impl Iterator<Item = &PluginSpec> {
    pipeline.transforms.iter().chain(provider(pipeline))
}

fn provider(pipeline: &Pipeline) -> Option<&PluginSpec> {
    if let Topics::Provider(spec) = &pipeline.source.topics { Some(spec) } else { None }
}

/// A stage is named after its file unless it has a `name`, so another name in the same place is still that stage.
fn has_same_stages(old: &Pipeline, new: &Pipeline) -> bool {
    let has_moved = |(place, spec): (usize, &PluginSpec)| {
        old.transforms.iter().position(|other| other.name == spec.name).is_some_and(|was| was != place)
    };
    old.transforms.len() == new.transforms.len()
        && provider(old).is_some() == provider(new).is_some()
        && !new.transforms.iter().enumerate().any(has_moved)
}

/// The parts of the file that differ, but for what a swap can change.
fn need_restart(old: &Pipeline, new: &Pipeline) -> Vec<&'static str> {
    let same_topics = match (&old.source.topics, &new.source.topics) {
        (Topics::Names(old), Topics::Names(new)) => old == new,
        (Topics::Pattern(old), Topics::Pattern(new)) => old.pattern() == new.pattern(),
        (Topics::Assign(old), Topics::Assign(new)) => old == new,
        (old, new) => matches!((old, new), (Topics::Provider(_), Topics::Provider(_))),
    };
    let source = |Pipeline { source, settings, .. }: &Pipeline| {
        (source.refresh, source.on_no_match, source.on_data_loss, settings.rate, settings.max_in_flight)
    };
    let client = |it: &Pipeline| (it.group.clone(), it.key_deserializer, it.value_deserializer, it.max_poll_records);
    // A time such as `-2h` is another each time that it is read.
    let same_place = |old: &Option<Position>, new: &Option<Position>| {
        old == new || matches!((old, new), (Some(Position::Timestamp(_)), Some(Position::Timestamp(_))))
    };
    let same_range = same_place(&old.source.start, &new.source.start) && same_place(&old.source.end, &new.source.end);
    let parts = [
        ("`name`", old.name == new.name),
        ("`guarantee`", old.settings.guarantee == new.settings.guarantee),
        ("`samples`", old.samples == new.samples),
        ("[kafka]", old.kafka == new.kafka && client(old) == client(new)),
        ("[source]", same_topics && same_range && source(old) == source(new)),
        ("the list of plugins", has_same_stages(old, new)),
        ("`workers`", old.workers == new.workers),
        ("[[sink]]", old.sinks == new.sinks),
        ("[retry]", old.settings.retry == new.settings.retry && old.outage_after == new.outage_after),
        ("[dead_letter]", old.dead_letter == new.dead_letter),
        ("[commit]", old.settings.commit == new.settings.commit),
    ];
    parts.into_iter().filter_map(|(part, is_same)| (!is_same).then_some(part)).collect()
}
