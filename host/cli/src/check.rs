//! `spout check`

use std::io::{Write, stdout};

use clap::Args;
use spouthost::Runner;

use crate::pipeline_args::PipelineArgs;

/// Validate a pipeline and load its plugins, with no broker
#[derive(Args)]
#[command(after_help = "Example:\n  spout check orders.toml")]
pub(crate) struct CheckCommand {
    #[command(flatten)]
    pipeline: PipelineArgs,
}

impl CheckCommand {
    pub(crate) fn run(self) -> anyhow::Result<()> {
        let pipeline = self.pipeline.load()?;
        let streams = Runner::new(pipeline.clone()).check()?;
        let mut report = format!("pipeline {} is valid\n", pipeline.name);
        for stream in streams.iter() {
            let sinks = pipeline.sinks.iter().filter(|sink| sink.takes(stream.name()));
            let sinks: Vec<_> = sinks.map(|sink| sink.kind.name()).collect();
            report +=
                &format!("  stream {} ({}) goes to {}\n", stream.name(), stream.fields().join(", "), sinks.join(", "));
        }
        // A reader that has gone away changes nothing about the file.
        let _ = stdout().write_all(report.as_bytes());
        Ok(())
    }
}
