//! The time limit: a ticker interrupts running plugins, and each is judged by its thread's CPU time.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread::{self, Thread};
use std::time::Duration;

/// How far past its limit a plugin may run.
const TICK: Duration = Duration::from_millis(10);

/// Lets other threads go before this one, and before those that it starts. Only Linux has a priority for each thread.
pub(crate) fn lower_priority(steps: i32) {
    if cfg!(target_os = "linux") {
        rustix::process::nice(steps).ok();
    }
}

/// A thread that ticks while any plugin runs, and otherwise sleeps.
pub(super) struct Ticker {
    running: Arc<AtomicUsize>,
    thread: Thread,
}

/// Keeps the ticker going until it is dropped.
pub(super) struct Ticking<'a>(&'a AtomicUsize);

impl Ticker {
    /// Starts a thread that lasts as long as the process.
    pub(super) fn start(tick: impl Fn() + Send + 'static) -> std::io::Result<Self> {
        let running = Arc::new(AtomicUsize::new(0));
        let watched = Arc::clone(&running);
        let thread = thread::Builder::new().name("spout-ticker".into()).spawn(move || {
            loop {
                if watched.load(Ordering::SeqCst) == 0 {
                    thread::park();
                }
                thread::sleep(TICK);
                tick();
            }
        })?;
        Ok(Self { running, thread: thread.thread().clone() })
    }

    pub(super) fn run(&self) -> Ticking<'_> {
        if self.running.fetch_add(1, Ordering::SeqCst) == 0 {
            self.thread.unpark();
        }
        Ticking(&self.running)
    }
}

impl Drop for Ticking<'_> {
    fn drop(&mut self) {
        self.0.fetch_sub(1, Ordering::SeqCst);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_ticks_only_while_a_plugin_runs() {
        let (sender, ticks) = crossbeam_channel::unbounded();
        let ticker = Ticker::start(move || sender.send(()).unwrap_or_default()).unwrap();
        for _ in 0..2 {
            let ticking = ticker.run();
            (0..3).for_each(|_| ticks.recv_timeout(Duration::from_secs(60)).unwrap());
            drop(ticking);
            ticks.try_iter().for_each(drop);
            let late = std::iter::from_fn(|| ticks.recv_timeout(10 * TICK).ok()).take(5).count();
            assert!(late < 5, "the ticker goes on with nothing to interrupt");
        }
    }
}
