//! Replacing plugins while records flow, and keeping tenants apart.

mod compiling;
mod files;
mod no_stage;
mod probation;
mod reload;
mod tenants;
mod versions;
mod watching;

use std::sync::LazyLock;

use spouthost::config::{Overrides, Pipeline as Loaded};
use spouthost::sandbox::{Plugin, PluginSpec};
use spouthost::swap::{Swap, Versions};
use spouthost::transform::Setting;
use spouthost::{Control, Runner, Running};
use spouthost_tests::{Kafka, Pipeline, Topic, plugin};

use crate::support::QUICK_COMMITS;

/// While these are held, no test compiles them again.
static SCRIPTED: LazyLock<Plugin> = LazyLock::new(|| Plugin::read(&plugin("scripted")).unwrap());
static OTHER_BUILD: LazyLock<Plugin> = LazyLock::new(|| Plugin::compile(&other_build()).unwrap());

/// A pipeline in this process, which is stopped when the test ends.
struct Live(Option<Running>);

impl Live {
    fn start(runner: Runner) -> Self {
        Self(Some(runner.start().unwrap()))
    }

    fn stage(&self) -> Versions {
        self.versions().unwrap().remove(0)
    }

    fn finish(mut self) {
        self.stop();
        self.0.take().unwrap().wait().unwrap();
    }
}

impl std::ops::Deref for Live {
    type Target = Control;

    fn deref(&self) -> &Control {
        self.0.as_ref().unwrap().control()
    }
}

impl Drop for Live {
    fn drop(&mut self) {
        if let Some(running) = &self.0 {
            running.control().stop();
        }
    }
}

/// The scripted plugin with an empty custom section added, which gives it another SHA-256.
fn other_build() -> Vec<u8> {
    [std::fs::read(plugin("scripted")).unwrap(), vec![0, 2, 1, b'x']].concat()
}

/// From a new topic to another, through a plugin that marks its tuples as version 1.
fn copying(partitions: i32, keys: &str) -> (Topic, Topic, Pipeline) {
    let (input, output) = (Kafka::shared().topic(partitions), Kafka::shared().topic(partitions));
    let pipeline = Pipeline::reading(&input).transform(plugin("scripted"), &format!("settings.header = 'v=1'\n{keys}"));
    let sink = format!("[[sink]]\ntype = 'kafka'\ntopic = '{output}'\npartition = 'source'\nstreams = ['default']");
    (input, output, pipeline.with(sink).with(QUICK_COMMITS))
}

fn runner(pipeline: &Pipeline) -> Runner {
    LazyLock::force(&SCRIPTED);
    Runner::new(Loaded::load(&pipeline.path(), &Overrides::default()).unwrap())
}

fn spec(settings: &[(&str, &str)]) -> PluginSpec {
    let settings = settings.iter().map(|&(name, text)| (name.to_owned(), Setting::Text(text.to_owned()))).collect();
    PluginSpec { settings, ..PluginSpec::new("new.wasm") }
}

fn version(settings: &[(&str, &str)]) -> Swap {
    Swap::new(OTHER_BUILD.clone(), spec(settings))
}

/// Which version made each of the topic's records.
fn marks(topic: &Topic) -> Vec<String> {
    topic.read().iter().map(|record| record.header_text("v").unwrap_or_default().to_owned()).collect()
}

#[track_caller]
fn assert_refused<T>(result: anyhow::Result<T>, words: &str) {
    let Err(error) = result else { panic!("nothing was refused for {words:?}") };
    assert!(spouthost::Invalid::is_cause_of(&error) && format!("{error:#}").contains(words), "{error:#}");
}
