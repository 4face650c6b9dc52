//! The contenders. To add one, add a variant, and say what its job is and how it starts.

use std::fmt;
use std::path::PathBuf;
use std::process::Command;

use clap::ValueEnum;
use spouthost_tests::{Pipeline, Topic, root};

use crate::shared::pipelines::{run_command, with_plugin};
use crate::shared::workload::Job;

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
pub(crate) enum Tuning {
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

    /// The name that tables and charts show beside the job.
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

    /// Fetches and compiles a peer. The other contenders need no build.
    pub(crate) fn build(self) {
        if let Some(peer) = self.peer() {
            let status = Command::new(peers().join("build")).arg(peer).status().expect("the peers' build script");
            assert!(status.success(), "{peer} does not build");
        }
    }

    /// Returns the command that does the job as a new group until it is killed, and the pipeline that holds its files.
    pub(crate) fn prepare(self, tuning: Tuning, input: &Topic, output: &Topic) -> (Command, Pipeline) {
        let mut pipeline = Pipeline::reading(input).writing(output);
        if self == Self::SpoutCopyExactlyOnce {
            pipeline = pipeline.with("guarantee = 'exactly-once'");
        }
        if self.is_spout() {
            let pipeline = with_plugin(self.job(), pipeline);
            return (run_command(&pipeline), pipeline);
        }
        let arguments = [input.kafka().servers(), pipeline.name(), input.name(), output.name()];
        let command = match self.peer() {
            Some(peer) => self.java(peer, tuning, &pipeline, arguments),
            None => {
                let mut command = Command::new(std::env::current_exe().expect("this program's path"));
                command.arg("bare-loop").args(arguments);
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

    fn java(self, peer: &str, tuning: Tuning, pipeline: &Pipeline, arguments: [&str; 4]) -> Command {
        let mut java = Command::new("java");
        java.current_dir(peers().join(peer))
            .args(["-Xmx2g", "-XX:-UsePerfData", "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn"])
            .arg(format!("-Djava.io.tmpdir={}", pipeline.folder().display()))
            .args(["-cp", "classes:libs/*", "Peer"])
            .args(arguments)
            .arg(if self.job() == Job::Redact { "redact" } else { "copy" })
            .arg(match tuning {
                Tuning::Rate => "20",
                Tuning::Latency => "5",
            });
        java
    }
}

impl fmt::Display for Contender {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.to_possible_value().expect("no variant is skipped").get_name())
    }
}

fn peers() -> PathBuf {
    root().join("tests/bench/compare/peers")
}
