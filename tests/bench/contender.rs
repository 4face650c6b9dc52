//! Who runs. To add one, add a variant, and say what its job is and how it starts.

use std::fmt;
use std::path::PathBuf;
use std::process::Command;

use clap::ValueEnum;
use spouthost_tests::{Pipeline, Spout, Topic, plugin, root};

use crate::workload::Job;

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub(crate) enum Contender {
    /// Spout with the redact plugin.
    SpoutRedact,
    /// Flink, redacting with Jackson.
    FlinkRedact,
    /// Kafka Streams, redacting with Jackson.
    StreamsRedact,
    /// Spout with the pass-through plugin.
    SpoutCopy,
    /// The same, exactly once.
    SpoutCopyExactlyOnce,
    /// A bare rdkafka loop that tracks no acks.
    BareCopy,
    /// Flink, copying.
    FlinkCopy,
    /// Kafka Streams, copying.
    StreamsCopy,
}

/// What the peers are tuned for. Spout always has its defaults.
#[derive(Clone, Copy)]
pub(crate) enum Aim {
    Rate,
    Latency,
}

impl Contender {
    pub(crate) fn job(self) -> Job {
        match self {
            Self::SpoutRedact | Self::FlinkRedact | Self::StreamsRedact => Job::Redact,
            _ => Job::Copy,
        }
    }

    /// What tables and charts call it, beside its job.
    pub(crate) fn title(self) -> &'static str {
        match self {
            Self::SpoutRedact | Self::SpoutCopy => "Spout",
            Self::SpoutCopyExactlyOnce => "Spout, exactly once",
            Self::BareCopy => "Bare rdkafka loop",
            Self::FlinkRedact | Self::FlinkCopy => "Flink",
            Self::StreamsRedact | Self::StreamsCopy => "Kafka Streams",
        }
    }

    pub(crate) fn is_spout(self) -> bool {
        matches!(self, Self::SpoutRedact | Self::SpoutCopy | Self::SpoutCopyExactlyOnce)
    }

    /// Fetches and compiles it, if it is a peer.
    pub(crate) fn build(self) {
        if let Some(peer) = self.peer() {
            let status = Command::new(peers().join("build")).arg(peer).status().expect("the peers' build script");
            assert!(status.success(), "{peer} does not build");
        }
    }

    /// One process that does the job as a new group until it is killed, and the folder of files that it needs.
    pub(crate) fn prepare(self, aim: Aim, input: &Topic, output: &Topic) -> (Command, Pipeline) {
        let mut pipeline = Pipeline::reading(input).writing(output);
        if self == Self::SpoutCopyExactlyOnce {
            pipeline = pipeline.with("guarantee = 'exactly-once'");
        }
        if self.is_spout() {
            let pipeline = doing(self.job(), pipeline);
            return (spout(&pipeline), pipeline);
        }
        let ends = [input.kafka().servers(), pipeline.name(), input.name(), output.name()];
        let command = match self.peer() {
            Some(peer) => self.java(peer, aim, &pipeline, ends),
            None => {
                let mut command = Command::new(std::env::current_exe().expect("this program's path"));
                command.arg("bare-loop").args(ends);
                command
            }
        };
        (command, pipeline)
    }

    fn peer(self) -> Option<&'static str> {
        match self {
            Self::FlinkRedact | Self::FlinkCopy => Some("flink"),
            Self::StreamsRedact | Self::StreamsCopy => Some("streams"),
            _ => None,
        }
    }

    fn java(self, peer: &str, aim: Aim, pipeline: &Pipeline, ends: [&str; 4]) -> Command {
        let mut java = Command::new("java");
        java.current_dir(peers().join(peer))
            .args(["-Xmx2g", "-XX:-UsePerfData", "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn"])
            .arg(format!("-Djava.io.tmpdir={}", pipeline.folder().display()))
            .args(["-cp", "classes:libs/*", "Peer"])
            .args(ends)
            .arg(if self.job() == Job::Redact { "redact" } else { "copy" })
            .arg(match aim {
                Aim::Rate => "20",
                Aim::Latency => "5",
            });
        java
    }
}

impl fmt::Display for Contender {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.to_possible_value().expect("no variant is skipped").get_name())
    }
}

/// Adds the example plugin that does the job.
pub(crate) fn doing(job: Job, pipeline: Pipeline) -> Pipeline {
    match job {
        Job::Copy => pipeline.transform(plugin("passthrough"), ""),
        Job::Redact => pipeline.transform(plugin("redact"), "settings = { fields = 'email' }"),
    }
}

/// `spout run`, with the plugin already in the cache of compiled code.
pub(crate) fn spout(pipeline: &Pipeline) -> Command {
    let check = Spout::command().arg("check").arg(pipeline.path()).output().expect("spout runs");
    assert!(check.status.success(), "{}", String::from_utf8_lossy(&check.stderr));
    pipeline.command()
}

fn peers() -> PathBuf {
    root().join("tests/bench/peers")
}
