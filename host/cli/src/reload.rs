//! `spout run` swaps a plugin when one of its files changes, and reads the pipeline file again on SIGHUP.
//!
//! Files are polled. That sees a write, a rename and a switched symlink alike, on any file system.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::time::Duration;

use anyhow::Context;
use spouthost::config::{Pipeline, Position, Topics};
use spouthost::sandbox::{Plugin, PluginSpec};
use spouthost::swap::Swap;
use spouthost::{Control, Invalid, Runner};
use tokio::runtime::Runtime;
use tokio::signal::unix::{Signal, SignalKind, signal};

const POLL: Duration = Duration::from_millis(250);

/// Files count as written once they have stayed the same for this many polls.
const QUIET_POLLS: u32 = 4;

pub(crate) struct Reloader {
    load: Box<dyn Fn() -> anyhow::Result<Pipeline> + Send>,
    /// As it was started.
    pipeline: Pipeline,
    stages: Vec<Watched>,
    runtime: Runtime,
    hangups: Signal,
}

struct Watched {
    /// What the pipeline file says.
    wanted: PluginSpec,
    /// Whether that is what runs.
    is_live: bool,
    /// The files as they were when a swap was last tried.
    tried: Option<Stamps>,
    /// The files at the last poll, and for how many polls they have been so.
    seen: (Stamps, u32),
}

/// One for the plugin and for each of its files, unless that is missing.
#[derive(Clone, PartialEq)]
struct Stamps(Vec<Option<Stamp>>);

/// A file's device, inode, size and times, one of which any change to it changes.
type Stamp = (u64, u64, u64, [i64; 4]);

impl Reloader {
    /// Loads the pipeline, and notes how its files are before the runner reads them.
    pub(crate) fn load(load: impl Fn() -> anyhow::Result<Pipeline> + Send + 'static) -> anyhow::Result<(Self, Runner)> {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let hangups = runtime.block_on(async { signal(SignalKind::hangup()) })?;
        let pipeline = load()?;
        let (stages, runner) = (specs(&pipeline).map(Watched::new).collect(), Runner::new(pipeline.clone()));
        Ok((Self { load: Box::new(load), pipeline, stages, runtime, hangups }, runner))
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
                if self.runtime.block_on(async { tokio::time::timeout(POLL, self.hangups.recv()).await }).is_ok() {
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
        let stamps = Stamps::of(spec);
        Self { wanted: spec.clone(), is_live: true, tried: Some(stamps.clone()), seen: (stamps, 0) }
    }

    fn want(&mut self, spec: &PluginSpec) {
        let wanted = PluginSpec { name: self.wanted.name.clone(), ..spec.clone() };
        if wanted != self.wanted || !self.is_live {
            (self.wanted, self.is_live, self.tried) = (wanted, false, None);
        }
    }

    fn poll(&mut self, control: &Control) {
        let stamps = Stamps::of(&self.wanted);
        let quiet = if stamps == self.seen.0 { self.seen.1.saturating_add(1) } else { 0 };
        self.seen = (stamps.clone(), quiet);
        if quiet < QUIET_POLLS || self.tried.as_ref() == Some(&stamps) {
            return;
        }
        let outcome = self.swap(control, &stamps);
        self.is_live = outcome.is_ok();
        match outcome {
            Ok(()) => {}
            Err(_) if Stamps::of(&self.wanted) != stamps => return,
            Err(error) => {
                let name = self.wanted.name.escape_debug();
                tracing::error!("cannot swap plugin {name}, so the old version runs on: {error:#}");
                // What is not the files' fault is tried again.
                if !Invalid::is_cause_of(&error) {
                    return self.seen.1 = 0;
                }
            }
        }
        self.tried = Some(stamps);
    }

    fn swap(&self, control: &Control, stamps: &Stamps) -> anyhow::Result<()> {
        let plugin = Plugin::read_with(&self.wanted.path, &crate::compile::compiler()?);
        let plugin = plugin.with_context(|| format!("plugin {:?}", self.wanted.path))?;
        let (spec, stamps) = (self.wanted.clone(), stamps.clone());
        let swap = Swap::new(plugin, spec.clone()).stage(&spec.name);
        // A write may have begun while the files were being read.
        control.swap(swap.only_if(move || Stamps::of(&spec) == stamps)).map(drop)
    }
}

impl Stamps {
    fn of(spec: &PluginSpec) -> Self {
        let paths = [&spec.path].into_iter().chain(spec.files.iter().map(|(_, path)| path));
        let stamp = |file: fs::Metadata| {
            (file.dev(), file.ino(), file.size(), [file.mtime(), file.mtime_nsec(), file.ctime(), file.ctime_nsec()])
        };
        Self(paths.map(|path| fs::metadata(path).ok().map(stamp)).collect())
    }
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
