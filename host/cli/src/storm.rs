//! `spout storm`

use std::io::{self, Write};

use clap::Args;
use spouthost::multilang::{Remote, ShellSpout};
use tracing::{Level, Metadata};
use tracing_subscriber::fmt::MakeWriter;

use crate::pipeline_args::PipelineArgs;
use crate::{logging, signals};

/// Be a spout inside an Apache Storm topology, which starts this as a ShellSpout
#[derive(Args)]
#[command(after_help = "Example, as the ShellSpout's command:\n  spout storm orders.toml")]
pub(crate) struct StormCommand {
    #[command(flatten)]
    pipeline: PipelineArgs,
}

impl StormCommand {
    pub(crate) fn run(self) -> anyhow::Result<()> {
        let spout = ShellSpout::default();
        let remote = spout.remote();
        // Storm adds the time and the level.
        let log = tracing_subscriber::fmt().with_ansi(false).without_time().with_level(false).with_target(false);
        log.with_env_filter(logging::filter()).with_writer(WorkerLog(remote.clone())).init();
        signals::listen()?.stop_with(move || remote.stop())?;
        spout.serve(self.pipeline.load()?)
    }
}

/// The log of the Storm worker.
struct WorkerLog(Remote);

struct Line<'a>(&'a Remote, Level);

impl<'a> MakeWriter<'a> for WorkerLog {
    type Writer = Line<'a>;

    fn make_writer(&'a self) -> Line<'a> {
        Line(&self.0, Level::INFO)
    }

    fn make_writer_for(&'a self, event: &Metadata<'_>) -> Line<'a> {
        Line(&self.0, *event.level())
    }
}

impl Write for Line<'_> {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        self.0.log(self.1, String::from_utf8_lossy(line.trim_ascii()).into_owned());
        Ok(line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
