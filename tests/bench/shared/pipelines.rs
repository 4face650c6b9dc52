//! The pipelines that are timed, and the command that runs one.

use std::path::Path;
use std::process::Command;

use spouthost_tests::{Pipeline, Spout, Topic, plugin};

use super::workload::{Job, Workload};

/// A pipeline from `input`, with the workload's properties.
pub(crate) fn reading(workload: &Workload, input: &Topic) -> Pipeline {
    workload.properties().into_iter().fold(Pipeline::reading(input), |it, (name, value)| it.property(name, value))
}

/// Adds the example plugin that does the job.
pub(crate) fn with_plugin(job: Job, pipeline: Pipeline) -> Pipeline {
    match job {
        Job::Copy => pipeline.transform(plugin("passthrough"), ""),
        Job::Redact => redacting(&plugin("redact"), pipeline),
    }
}

/// Adds this build of the example plugin `redact`.
pub(crate) fn redacting(build: &Path, pipeline: Pipeline) -> Pipeline {
    pipeline.transform(build, "settings = { fields = 'email' }")
}

/// Adds the plugin that fails where a record's marker says so. A retry waits 1 ms.
pub(crate) fn scripted(pipeline: Pipeline) -> Pipeline {
    pipeline.transform(plugin("scripted"), "").with("retry.backoff = { first = '1ms', max = '1ms' }")
}

/// `spout run`, with the pipeline's plugins already in the cache of compiled code.
pub(crate) fn run_command(pipeline: &Pipeline) -> Command {
    run_command_of(&Spout::binary(), pipeline)
}

/// Like [`run_command`], for any binary of Spout.
pub(crate) fn run_command_of(binary: &Path, pipeline: &Pipeline) -> Command {
    let check = Spout::command_of(binary).arg("check").arg(pipeline.path()).output().expect("spout runs");
    assert!(check.status.success(), "{}", String::from_utf8_lossy(&check.stderr));
    let mut command = Spout::command_of(binary);
    command.arg("run").arg(pipeline.path());
    command
}
