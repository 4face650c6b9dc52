//! `spout run`

use std::net::SocketAddr;

use clap::Args;
use spouthost::config::{Position, listen_address};
use spouthost::kafka::transport_at_start;
use spouthost::sandbox::tune_allocator;
use spouthost::{Control, Runner, Summary};
use spouthost_server::Single;

use crate::pipeline_args::PipelineArgs;
use crate::reload::Reloader;
use crate::signals::Signals;
use crate::{progress, signals};

/// Run one pipeline, until it reaches its end or is stopped
#[derive(Args)]
#[command(after_help = "Examples:
  spout run orders.toml
  spout run orders.toml --from -2h
  spout run -b localhost:9092 -t orders --plugin builtin:redact --set fields=email
  spout run -b localhost:9092 -t orders --jq 'select(.total > 100)'
  spout run -b localhost:9092 -t orders --decode value --schema-registry http://localhost:8081")]
pub(crate) struct RunCommand {
    /// Replay from here, with no group and no commits: earliest, latest, a time, -2h, or offsets as JSON
    #[arg(long, value_name = "POSITION", allow_hyphen_values = true, conflicts_with = "group")]
    from: Option<Position>,

    /// Where the replay ends, exclusively [default: the present end]
    #[arg(long, value_name = "POSITION", allow_hyphen_values = true, requires = "from")]
    to: Option<Position>,

    /// Serve health and metrics here, and the whole API if SPOUT_TOKEN is set. A port alone is on loopback
    #[arg(long, value_name = "ADDRESS", value_parser = listen_address)]
    listen: Option<SocketAddr>,

    #[command(flatten)]
    pipeline: PipelineArgs,
}

impl RunCommand {
    pub(crate) fn run(self) -> anyhow::Result<()> {
        // A container's first process ignores the signals that it does not catch, and loading may take a minute.
        let signals = signals::listen()?;
        let listen = self.listen;
        let (reloader, runner) = Reloader::load(move || {
            let pipeline = self.pipeline.load_pinned()?;
            match &self.from {
                Some(from) => pipeline.replay(from.clone(), self.to.clone()),
                None => Ok(pipeline),
            }
        })?;
        let pipeline = reloader.pipeline();
        tune_allocator(transport_at_start(pipeline.transport, &pipeline.kafka));
        let Some(address) = listen else {
            return run_with(signals, runner, || {}, |control| reloader.watch(control.clone())).map(drop);
        };
        let api = Single::listen(address, reloader.pipeline())?;
        let _entered = api.span().enter();
        run_with(signals, runner.statistics(), api.stopper(), |control| {
            api.started(control);
            reloader.watch(control.clone());
        })
        .map(drop)
    }
}

/// Runs a pipeline in the foreground: signals stop it, and a terminal shows how far it has come.
pub(crate) fn run_to_end(runner: Runner) -> anyhow::Result<Summary> {
    run_with(signals::listen()?, runner, || {}, |_| {})
}

fn run_with(
    signals: Signals,
    runner: Runner,
    stopping: impl FnOnce() + Send + 'static,
    started: impl FnOnce(&Control),
) -> anyhow::Result<Summary> {
    let running = runner.start()?;
    let control = running.control().clone();
    signals.stop_with(move || {
        stopping();
        control.stop();
    })?;
    started(running.control());
    let bar = progress::show(running.control().clone());
    let outcome = running.wait();
    drop(bar);
    let summary @ Summary { counts, data_losses, .. } = outcome?;
    let losses = if data_losses == 0 { String::new() } else { format!("; data was lost {data_losses} times") };
    tracing::info!(
        "done: {} records transformed, {} filtered, {} given up; {} tuples delivered{losses}",
        counts.transformed,
        counts.filtered,
        counts.given_up,
        counts.acked
    );
    Ok(summary)
}
