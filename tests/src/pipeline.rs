//! Pipeline files.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{Arc, OnceLock};

use tempfile::TempDir;
use toml::{Table, Value};

use crate::{Group, Kafka, Spout, Topic, unique};

/// A pipeline file in a folder of its own, with a unique name, which is also its group's id.
pub struct Pipeline {
    kafka: Kafka,
    name: String,
    folder: Arc<TempDir>,
    settings: Table,
    group: OnceLock<Group>,
}

impl Pipeline {
    /// A pipeline with brokers and nothing else.
    pub fn new(kafka: &Kafka) -> Pipeline {
        let folder = Arc::new(TempDir::with_prefix("spout-").expect("a temporary folder"));
        let name = unique("pipeline");
        Pipeline { kafka: kafka.clone(), name, folder, settings: Table::new(), group: OnceLock::new() }
            .property("bootstrap.servers", kafka.servers())
    }

    /// A pipeline from `topic` to stdout.
    pub fn reading(topic: &Topic) -> Pipeline {
        Pipeline::new(topic.kafka()).with(format!("source.topics = ['{topic}']"))
    }

    /// Merges in more TOML, such as `"retry.attempts = 3"`. Each `[[sink]]` and `[[transform]]` is added to the others.
    #[track_caller]
    pub fn with(mut self, toml: impl AsRef<str>) -> Pipeline {
        merge(&mut self.settings, toml.as_ref().parse().expect("valid TOML"));
        fs::write(self.path(), self.settings.to_string()).expect("a pipeline file");
        self
    }

    /// Sets a client property under `[kafka]`.
    pub fn property(self, name: &str, value: impl ToString) -> Pipeline {
        self.with(format!("kafka.'{name}' = {}", Value::from(value.to_string())))
    }

    /// Makes a classic group notice joins within half a second, and deaths within six.
    pub fn quick_rebalances(self) -> Pipeline {
        self.property("session.timeout.ms", 6000).property("heartbeat.interval.ms", 300)
    }

    /// Adds a plugin. `keys` is the rest of its `[[transform]]` table, such as `"settings = { fields = 'email' }"`.
    #[track_caller]
    pub fn transform(self, plugin: impl AsRef<Path>, keys: &str) -> Pipeline {
        self.with(format!("[[transform]]\nplugin = '{}'\n{keys}", plugin.as_ref().display()))
    }

    /// Adds a Kafka sink.
    pub fn writing(self, topic: &Topic) -> Pipeline {
        self.with(format!("[[sink]]\ntype = 'kafka'\ntopic = '{topic}'"))
    }

    /// Sets the dead-letter topic.
    pub fn dead_letters(self, topic: &Topic) -> Pipeline {
        self.with(format!("dead_letter.topic = '{topic}'"))
    }

    /// Sets `transport`, whatever `SPOUT_TRANSPORT` says.
    pub fn transport(self, name: &str) -> Pipeline {
        self.with(format!("transport = '{name}'"))
    }

    /// Makes the run end at the present end of the log.
    pub fn bounded(self) -> Pipeline {
        self.with("source.end = 'latest'")
    }

    /// Its name.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The folder that paths in the file are relative to.
    pub fn folder(&self) -> &Path {
        self.folder.path()
    }

    /// The file.
    pub fn path(&self) -> PathBuf {
        self.folder().join(format!("{}.toml", self.name))
    }

    /// The group that has its name.
    pub fn group(&self) -> &Group {
        self.group.get_or_init(|| self.kafka.group(&self.name))
    }

    /// `spout run FILE`, to add to and hand to [`Spout::spawn`].
    pub fn command(&self) -> Command {
        let mut command = Spout::command();
        command.arg("run").arg(self.path());
        command
    }

    /// Starts `spout run FILE`.
    pub fn start(&self) -> Spout {
        Spout::spawn(&mut self.command()).keeping(&self.folder)
    }

    /// Starts `spout run FILE` with nobody reading its stdout: see [`Spout::spawn_blocked`].
    pub fn start_blocked(&self) -> Spout {
        Spout::spawn_blocked(&mut self.command()).keeping(&self.folder)
    }

    /// Runs `spout run FILE` until it exits.
    #[track_caller]
    pub fn run(&self) -> Spout {
        let spout = self.start();
        spout.wait();
        spout
    }
}

fn merge(into: &mut Table, from: Table) {
    for (key, value) in from {
        match (into.get_mut(&key), value) {
            (Some(Value::Table(old)), Value::Table(new)) => merge(old, new),
            (Some(Value::Array(old)), Value::Array(new)) if new.first().is_some_and(Value::is_table) => old.extend(new),
            (_, value) => {
                into.insert(key, value);
            }
        }
    }
}
