//! The first SIGINT or SIGTERM drains and commits, and the second exits at once. SIGHUP reloads.

use std::sync::mpsc::{self, Sender};
use std::thread;

use tokio::runtime::Runtime;
use tokio::signal::unix::{Signal, SignalKind, signal};

use crate::executor;

type OnStop = Box<dyn FnOnce() + Send>;

pub(crate) struct Signals(Sender<OnStop>);

/// Until [`Signals::stop_with`] is called nothing is in flight, so a signal simply exits.
pub(crate) fn listen() -> anyhow::Result<Signals> {
    let executor = executor::new()?;
    let mut interrupts = catch(SignalKind::interrupt(), &executor)?;
    let mut terminations = catch(SignalKind::terminate(), &executor)?;
    let (sender, stops) = mpsc::channel::<OnStop>();
    thread::Builder::new().name("spout-signals".into()).spawn(move || {
        let mut wait =
            || executor.block_on(async { tokio::select!(_ = interrupts.recv() => {}, _ = terminations.recv() => {}) });
        wait();
        let Ok(stop) = stops.try_recv() else { std::process::exit(0) };
        tracing::info!("draining and committing; a second signal exits at once");
        stop();
        wait();
        tracing::warn!("exiting at once; what is uncommitted will be read again");
        std::process::exit(1);
    })?;
    Ok(Signals(sender))
}

/// Calls `reload` at each SIGHUP, for as long as the process lives.
pub(crate) fn on_hangup(reload: impl Fn() + Send + 'static) -> anyhow::Result<()> {
    let executor = executor::new()?;
    let mut hangups = catch(SignalKind::hangup(), &executor)?;
    thread::Builder::new().name("spout-hangups".into()).spawn(move || {
        while executor.block_on(hangups.recv()).is_some() {
            reload();
        }
    })?;
    Ok(())
}

fn catch(kind: SignalKind, executor: &Runtime) -> std::io::Result<Signal> {
    let _entered = executor.enter();
    signal(kind)
}

impl Signals {
    /// Sets what the first signal does. `stop` must not block.
    pub(crate) fn stop_with(self, stop: impl FnOnce() + Send + 'static) {
        let _ = self.0.send(Box::new(stop));
    }
}
