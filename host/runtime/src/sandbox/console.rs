//! What a plugin prints: it goes to the log, a line at a time and rate-limited.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::{Duration, Instant};

use bytes::Bytes;
use parking_lot::Mutex;
use wasmtime_wasi::cli::{IsTerminal, StdoutStream};
use wasmtime_wasi::p2::{OutputStream, Pollable, StreamResult};

use crate::model::{LogThrottle, printable};

/// A plugin may log this many lines at once, and then one in every `LINE_INTERVAL`.
const BURST: u32 = 200;
const LINE_INTERVAL: Duration = Duration::from_millis(50);

/// The rest of a longer line is dropped.
const MAX_LINE: usize = 1000;

/// How many lines are kept to explain a crash.
const LAST_LINES: usize = 24;

/// The log of one plugin, which all of its instances share.
pub(super) struct PluginLog {
    plugin: String,
    span: tracing::Span,
    throttle: Mutex<LogThrottle>,
}

impl PluginLog {
    /// Lines are logged inside the current span, whichever thread the plugin runs on.
    pub(super) fn new(plugin: &str) -> Self {
        let throttle = Mutex::new(LogThrottle::new(BURST, LINE_INTERVAL));
        Self { plugin: printable(plugin), span: tracing::Span::current(), throttle }
    }

    /// Says what the host did about the plugin. A plugin can cause many of these, so they share its throttle.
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
        let mut throttle = self.throttle.lock();
        if throttle.admit(Instant::now()) {
            return true;
        }
        // This warning comes at each power of 16, so that it cannot flood the log itself.
        let dropped = throttle.left_out();
        if dropped.is_power_of_two() && dropped.trailing_zeros().is_multiple_of(4) {
            tracing::warn!(parent: &self.span, plugin = self.plugin, dropped, "the plugin logs too fast");
        }
        false
    }
}

/// The stdout or stderr of one instance. Writing to it never waits and never fails.
#[derive(Clone)]
pub(super) struct Console(Arc<Mutex<Lines>>);

struct Lines {
    log: Arc<PluginLog>,
    unfinished: Vec<u8>,
    last: VecDeque<String>,
}

impl Console {
    pub(super) fn new(log: &Arc<PluginLog>) -> Self {
        Self(Arc::new(Mutex::new(Lines { log: Arc::clone(log), unfinished: Vec::new(), last: VecDeque::new() })))
    }

    /// Ends a call: logs any unfinished line, and returns the last lines of that call.
    pub(super) fn finish(&self) -> Vec<String> {
        let mut lines = self.0.lock();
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
        if self.last.len() == LAST_LINES {
            self.last.pop_front();
        }
        self.last.push_back(line);
    }
}

impl OutputStream for Console {
    fn write(&mut self, bytes: Bytes) -> StreamResult<()> {
        let mut lines = self.0.lock();
        for piece in bytes.split_inclusive(|&byte| byte == b'\n') {
            let text = piece.strip_suffix(b"\n");
            let part = text.unwrap_or(piece);
            let room = MAX_LINE - lines.unfinished.len();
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
