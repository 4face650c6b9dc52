//! `spout check`

use clap::Args;
use spouthost::Runner;
use spouthost::config::{Pipeline, SinkKind};
use spouthost::sandbox::WasmTransformer;
use spouthost::transform::Transformer;

use crate::output;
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
        let pipeline = self.pipeline.load_pinned()?;
        let streams = Runner::new(pipeline.clone()).check()?;
        warn_of_bypasses(&pipeline)?;
        let mut report = format!("pipeline {} is valid\n", pipeline.name);
        for stream in streams.iter() {
            let sinks = pipeline.sinks.iter().filter(|sink| sink.takes(stream.name()));
            let sinks: Vec<_> = sinks.map(|sink| sink.kind.name()).collect();
            report +=
                &format!("  stream {} ({}) goes to {}\n", stream.name(), stream.fields().join(", "), sinks.join(", "));
        }
        // A reader that has gone away changes nothing about the file.
        output::offer(report.trim_end());
        Ok(())
    }
}

/// Only `default` goes on to the next stage, which is easy to miss when that stage is meant to mask every record.
fn warn_of_bypasses(pipeline: &Pipeline) -> anyhow::Result<()> {
    let is_delivered =
        |stream: &str| pipeline.sinks.iter().any(|sink| sink.takes(stream) && sink.kind != SinkKind::Drop);
    let mut stages = &pipeline.transforms[..];
    while let [stage, later @ ..] = stages
        && !later.is_empty()
    {
        let bypassed = later.iter().map(|stage| format!("`{}`", stage.name)).collect::<Vec<_>>().join(", ");
        for stream in WasmTransformer::load(stage)?.streams().iter() {
            if stream.name() != "default" && is_delivered(stream.name()) {
                tracing::warn!(
                    "stream `{}` of stage `{}` goes straight to its sinks, and bypasses {bypassed}: \
                     only `default` passes through later stages, so put first any stage that every record needs",
                    stream.name(),
                    stage.name,
                );
            }
        }
        stages = later;
    }
    Ok(())
}
