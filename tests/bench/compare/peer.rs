//! The Java programs in `peers`, which do a job as Spout's rivals.

use std::path::PathBuf;
use std::process::Command;

use spouthost_tests::{Pipeline, Topic, root};

use crate::shared::workload::Job;

#[derive(Clone, Copy)]
pub(super) enum Peer {
    Flink,
    Streams,
}

/// What the peers are tuned for. Spout always has its defaults.
#[derive(Clone, Copy)]
pub(crate) enum Tuning {
    Rate,
    Latency,
}

impl Peer {
    /// Fetches and compiles it, unless that is done.
    pub(super) fn build(self) {
        let status = Command::new(peers().join("build")).arg(self.name()).status().expect("the peers' build script");
        assert!(status.success(), "{} does not build", self.name());
    }

    /// The command that does the job until it is killed. `pipeline` lends its name to the group, and its folder.
    pub(super) fn command(self, job: Job, tuning: Tuning, pipeline: &Pipeline, from: &Topic, to: &Topic) -> Command {
        let mut java = self.java("Peer", pipeline, from, to);
        java.arg(if job == Job::Redact { "redact" } else { "copy" }).arg(match tuning {
            Tuning::Rate => "20",
            Tuning::Latency => "5",
        });
        java
    }

    /// Like [`command`](Self::command), for Kafka Streams' dedupe. Its store is in the pipeline's folder, under `copy`.
    pub(super) fn dedupe(pipeline: &Pipeline, from: &Topic, to: &Topic) -> Command {
        let mut java = Self::Streams.java("Dedupe", pipeline, from, to);
        java.args(["copy", "20"]);
        java
    }

    fn java(self, class: &str, pipeline: &Pipeline, from: &Topic, to: &Topic) -> Command {
        let mut java = Command::new("java");
        java.current_dir(peers().join(self.name()))
            .args(["-Xmx2g", "-XX:-UsePerfData", "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn"])
            .arg(format!("-Djava.io.tmpdir={}", pipeline.folder().display()))
            .args(["-cp", "classes:libs/*", class])
            .args([from.kafka().servers(), pipeline.name(), from.name(), to.name()]);
        java
    }

    fn name(self) -> &'static str {
        match self {
            Self::Flink => "flink",
            Self::Streams => "streams",
        }
    }
}

fn peers() -> PathBuf {
    root().join("tests/bench/compare/peers")
}
