//! SIGINT and SIGTERM: the first drains and commits, and the second exits at once.

use std::sync::mpsc::{self, Sender};

use tokio::signal::unix::{SignalKind, signal};

type Stop = Box<dyn FnOnce() + Send>;

pub(crate) struct Signals(Sender<Stop>);

/// Until [`Signals::stop_with`] is called nothing is in flight, so a signal simply exits.
pub(crate) fn listen() -> anyhow::Result<Signals> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_io().build()?;
    let (mut interrupt, mut terminate) = runtime.block_on(async {
        std::io::Result::Ok((signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?))
    })?;
    let (sender, stops) = mpsc::channel::<Stop>();
    std::thread::spawn(move || {
        let mut wait =
            || runtime.block_on(async { tokio::select!(_ = interrupt.recv() => {}, _ = terminate.recv() => {}) });
        wait();
        let Ok(stop) = stops.try_recv() else { std::process::exit(0) };
        tracing::info!("draining and committing; a second signal exits at once");
        stop();
        wait();
        tracing::warn!("exiting at once; what is uncommitted will be read again");
        std::process::exit(1);
    });
    Ok(Signals(sender))
}

impl Signals {
    /// What the first signal does. It must not block.
    pub(crate) fn stop_with(self, stop: impl FnOnce() + Send + 'static) {
        let _ = self.0.send(Box::new(stop));
    }
}
