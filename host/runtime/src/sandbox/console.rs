//! What a plugin prints: it goes to the log, a line at a time and rate-limited.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use bytes::Bytes;
use wasmtime_wasi::cli::{IsTerminal, StdoutStream};
use wasmtime_wasi::p2::{OutputStream, Pollable, StreamResult};

use crate::transform::printable;

/// A plugin may log this many lines at once, and then one in every `LINE_INTERVAL`.
const BURST: u32 = 200;
const LINE_INTERVAL: Duration = Duration::from_millis(50);

/// The rest of a longer line is dropped.
const MAX_LINE: usize = 1000;

/// How many lines are kept to explain a crash.
const LAST_WORDS: usize = 24;

/// The log of one plugin, which all of its instances share.
pub(super) struct Log {
    plugin: String,
    span: tracing::Span,
    allowance: Mutex<Allowance>,
}

struct Allowance {
    /// When the lines logged so far will have been paid for.
    paid_until: Instant,
    dropped: u64,
}

impl Log {
    /// Lines are logged inside the current span, whichever thread the plugin runs on.
    pub(super) fn new(plugin: &str) -> Self {
        let allowance = Mutex::new(Allowance { paid_until: Instant::now(), dropped: 0 });
        Self { plugin: printable(plugin), span: tracing::Span::current(), allowance }
    }

    /// Says what the host did about the plugin. A plugin can cause many of these, so they share its allowance.
    pub(super) fn warn(&self, message: std::fmt::Arguments<'_>) {
        if self.admit() {
            tracing::warn!(parent: &self.span, plugin = self.plugin, "{message}");
        }
    }

    fn print(&self, line: &str) {
        if self.admit() {
            tracing::info!(parent: &self.span, plugin = self.plugin, "{}", printable(line));
        }
    }

    fn admit(&self) -> bool {
        let (now, mut allowance) = (Instant::now(), lock(&self.allowance));
        if allowance.paid_until >= now + LINE_INTERVAL * BURST {
            allowance.dropped += 1;
            if allowance.dropped.is_power_of_two() && allowance.dropped.trailing_zeros().is_multiple_of(4) {
                let dropped = allowance.dropped;
                tracing::warn!(parent: &self.span, plugin = self.plugin, dropped, "the plugin logs too fast");
            }
            return false;
        }
        allowance.paid_until = allowance.paid_until.max(now) + LINE_INTERVAL;
        true
    }
}

/// The stdout or stderr of one instance. Writing to it never waits and never fails.
#[derive(Clone)]
pub(super) struct Console(Arc<Mutex<Lines>>);

struct Lines {
    log: Arc<Log>,
    unfinished: Vec<u8>,
    last: VecDeque<String>,
}

impl Console {
    pub(super) fn new(log: &Arc<Log>) -> Self {
        Self(Arc::new(Mutex::new(Lines { log: Arc::clone(log), unfinished: Vec::new(), last: VecDeque::new() })))
    }

    /// Ends a call: logs any unfinished line, and returns the last lines of that call.
    pub(super) fn finish(&self) -> Vec<String> {
        let mut lines = lock(&self.0);
        lines.end_line();
        lines.last.drain(..).collect()
    }
}

impl Lines {
    fn end_line(&mut self) {
        if self.unfinished.is_empty() {
            return;
        }
        let line = String::from_utf8_lossy(self.unfinished.trim_ascii_end()).into_owned();
        self.unfinished.clear();
        self.log.print(&line);
        if self.last.len() == LAST_WORDS {
            self.last.pop_front();
        }
        self.last.push_back(line);
    }
}

impl OutputStream for Console {
    fn write(&mut self, bytes: Bytes) -> StreamResult<()> {
        let mut lines = lock(&self.0);
        for piece in bytes.split_inclusive(|&byte| byte == b'\n') {
            let text = piece.strip_suffix(b"\n");
            let (part, room) = (text.unwrap_or(piece), MAX_LINE - lines.unfinished.len());
            lines.unfinished.extend_from_slice(&part[..part.len().min(room)]);
            if text.is_some() {
                lines.end_line();
            }
        }
        Ok(())
    }

    fn flush(&mut self) -> StreamResult<()> {
        Ok(())
    }

    fn check_write(&mut self) -> StreamResult<usize> {
        Ok(64 << 10)
    }
}

#[wasmtime_wasi::async_trait]
impl Pollable for Console {
    async fn ready(&mut self) {}
}

impl IsTerminal for Console {
    fn is_terminal(&self) -> bool {
        false
    }
}

impl StdoutStream for Console {
    fn p2_stream(&self) -> Box<dyn OutputStream> {
        Box::new(self.clone())
    }

    /// Only WASI 0.3 would ask for this, and it is not linked.
    fn async_stream(&self) -> Box<dyn tokio::io::AsyncWrite + Send + Sync> {
        Box::new(tokio::io::sink())
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
