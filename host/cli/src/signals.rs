//! The first SIGINT or SIGTERM drains and commits, and the second exits at once. SIGHUP reloads.
//!
//! Catching a signal starts no thread, so that the allocator can be tuned after a file has been read.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::Duration;

use signal_hook::flag::register_conditional_shutdown;
use tokio::runtime::Runtime;
use tokio::signal::unix::{Signal, SignalKind, signal};

use crate::executor;

/// SIGINT and SIGTERM.
pub(crate) struct Signals {
    executor: Runtime,
    interrupts: Signal,
    terminations: Signal,
    exits_at_once: Arc<AtomicBool>,
}

/// SIGHUP, which no longer ends the process once this has been made.
pub(crate) struct Hangups {
    executor: Runtime,
    hangups: Signal,
}

/// Until [`Signals::stop_with`] is called nothing is in flight, so a signal simply exits.
pub(crate) fn listen() -> io::Result<Signals> {
    let exits_at_once = Arc::new(AtomicBool::new(true));
    for kind in [SignalKind::interrupt(), SignalKind::terminate()] {
        register_conditional_shutdown(kind.as_raw_value(), 0, Arc::clone(&exits_at_once))?;
    }
    let executor = executor::new()?;
    let interrupts = catch(SignalKind::interrupt(), &executor)?;
    let terminations = catch(SignalKind::terminate(), &executor)?;
    Ok(Signals { executor, interrupts, terminations, exits_at_once })
}

fn catch(kind: SignalKind, executor: &Runtime) -> io::Result<Signal> {
    let _entered = executor.enter();
    signal(kind)
}

impl Signals {
    /// Sets what the first signal does. `stop` must not block.
    pub(crate) fn stop_with(mut self, stop: impl FnOnce() + Send + 'static) -> io::Result<()> {
        self.exits_at_once.store(false, Ordering::SeqCst);
        thread::Builder::new().name("spout-signals".into()).spawn(move || {
            self.wait();
            tracing::info!("draining and committing; a second signal exits at once");
            stop();
            self.wait();
            tracing::warn!("exiting at once; what is uncommitted will be read again");
            std::process::exit(1);
        })?;
        Ok(())
    }

    fn wait(&mut self) {
        let Self { executor, interrupts, terminations, .. } = self;
        executor.block_on(async { tokio::select!(_ = interrupts.recv() => {}, _ = terminations.recv() => {}) });
    }
}

impl Hangups {
    pub(crate) fn catch() -> io::Result<Self> {
        let executor = executor::new()?;
        Ok(Self { hangups: catch(SignalKind::hangup(), &executor)?, executor })
    }

    /// Whether one has come since the last call, or comes within `time`.
    pub(crate) fn comes_within(&mut self, time: Duration) -> bool {
        self.executor.block_on(async { tokio::time::timeout(time, self.hangups.recv()).await == Ok(Some(())) })
    }

    /// Calls `reload` at each one, for as long as the process lives.
    pub(crate) fn on_each(mut self, reload: impl Fn() + Send + 'static) -> io::Result<()> {
        thread::Builder::new().name("spout-hangups".into()).spawn(move || {
            while self.executor.block_on(self.hangups.recv()).is_some() {
                reload();
            }
        })?;
        Ok(())
    }
}
