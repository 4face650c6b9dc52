//! Who runs. To add one, add a variant, and say what its job is and how it starts.

use std::fmt;
use std::process::Command;

use clap::ValueEnum;
use spouthost_tests::{Pipeline, Spout, Topic, plugin};

use crate::workload::Job;

#[derive(Clone, Copy, ValueEnum)]
pub(crate) enum Contender {
    /// A bare rdkafka loop that tracks no acks.
    BareCopy,
    /// Spout with the pass-through plugin.
    SpoutCopy,
    /// The same, exactly once.
    SpoutCopyExactlyOnce,
    /// Spout with the redact plugin.
    SpoutRedact,
}

impl Contender {
    pub(crate) fn job(self) -> Job {
        match self {
            Self::BareCopy | Self::SpoutCopy | Self::SpoutCopyExactlyOnce => Job::Copy,
            Self::SpoutRedact => Job::Redact,
        }
    }

    /// One process that does the job as a new group until it is killed, and the folder of files that it needs.
    pub(crate) fn prepare(self, input: &Topic, output: &Topic) -> (Command, Pipeline) {
        let pipeline = Pipeline::reading(input).writing(output);
        match self {
            Self::BareCopy => {
                let mut command = Command::new(std::env::current_exe().expect("this program's path"));
                command.args(["bare-loop", input.kafka().servers(), pipeline.name(), input.name(), output.name()]);
                (command, pipeline)
            }
            Self::SpoutCopy => spout(pipeline.transform(plugin("passthrough"), "")),
            Self::SpoutCopyExactlyOnce => {
                spout(pipeline.transform(plugin("passthrough"), "").with("guarantee = 'exactly-once'"))
            }
            Self::SpoutRedact => spout(pipeline.transform(plugin("redact"), "settings = { fields = 'email' }")),
        }
    }
}

impl fmt::Display for Contender {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.to_possible_value().expect("no variant is skipped").get_name())
    }
}

fn spout(pipeline: Pipeline) -> (Command, Pipeline) {
    // This compiles the plugin into the cache, where any run but the very first finds it.
    Spout::spawn(Spout::command().arg("check").arg(pipeline.path())).succeeds();
    (pipeline.command(), pipeline)
}
