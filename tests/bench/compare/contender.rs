//! The contenders. To add one, add a variant, and say what its job is and how it starts.

use std::fmt;
use std::process::Command;

use clap::ValueEnum;
use spouthost_tests::{Pipeline, Topic};

use super::peer::{Peer, Tuning};
use crate::shared::pipelines::{reading, run_command, with_plugin};
use crate::shared::workload::{Job, Workload};

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub(crate) enum Contender {
    /// Spout with the redact plugin.
    SpoutRedact,
    /// The same into a `drop` sink, which spares the broker its writes.
    SpoutRedactDrop,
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

impl Contender {
    pub(crate) fn job(self) -> Job {
        match self {
            Self::SpoutRedact | Self::SpoutRedactDrop | Self::FlinkRedact | Self::StreamsRedact => Job::Redact,
            _ => Job::Copy,
        }
    }

    /// The name that tables and charts show beside the job.
    pub(crate) fn title(self) -> &'static str {
        match self {
            Self::SpoutRedact | Self::SpoutCopy => "Spout",
            Self::SpoutRedactDrop => "Spout, into drop",
            Self::SpoutCopyExactlyOnce => "Spout, exactly once",
            Self::BareCopy => "Bare rdkafka loop",
            Self::FlinkRedact | Self::FlinkCopy => "Flink",
            Self::StreamsRedact | Self::StreamsCopy => "Kafka Streams",
        }
    }

    pub(crate) fn is_spout(self) -> bool {
        matches!(self, Self::SpoutRedact | Self::SpoutRedactDrop | Self::SpoutCopy | Self::SpoutCopyExactlyOnce)
    }

    /// Fetches and compiles a peer. The other contenders need no build.
    pub(crate) fn build(self) {
        if let Some(peer) = self.peer() {
            peer.build();
        }
    }

    /// Returns the command that does the job as a new group until it is killed, and the pipeline that holds its files.
    pub(crate) fn prepare(
        self,
        tuning: Tuning,
        workload: &Workload,
        input: &Topic,
        output: &Topic,
    ) -> (Command, Pipeline) {
        let pipeline = reading(workload, input);
        let pipeline = match self {
            // Its progress is seen by its commits alone.
            Self::SpoutRedactDrop => pipeline.with("commit.interval = '25ms'\n[[sink]]\ntype = 'drop'"),
            Self::SpoutCopyExactlyOnce => pipeline.writing(output).with("guarantee = 'exactly-once'"),
            _ => pipeline.writing(output),
        };
        if self.is_spout() {
            let pipeline = with_plugin(self.job(), pipeline);
            return (run_command(&pipeline), pipeline);
        }
        let command = match self.peer() {
            Some(peer) => {
                let mut command = peer.command(self.job(), tuning, &pipeline, input, output);
                let properties = workload.properties().into_iter().map(|(name, value)| format!("{name}={value}\n"));
                command.env("PEER_PROPERTIES", String::from_iter(properties));
                command
            }
            None => {
                let mut command = Command::new(std::env::current_exe().expect("this program's path"));
                command.arg("bare-loop").args([input.kafka().servers(), pipeline.name(), input.name(), output.name()]);
                command
            }
        };
        (command, pipeline)
    }

    fn peer(self) -> Option<Peer> {
        match self {
            Self::FlinkRedact | Self::FlinkCopy => Some(Peer::Flink),
            Self::StreamsRedact | Self::StreamsCopy => Some(Peer::Streams),
            _ => None,
        }
    }
}

impl fmt::Display for Contender {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.to_possible_value().expect("no variant is skipped").get_name())
    }
}
