//! Each pipeline's latest log lines: all that is logged inside its span, from whichever thread.

use std::collections::{BTreeMap, VecDeque};
use std::fmt::{self, Write};
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tokio::sync::Notify;
use tracing::field::Field;
use tracing::{Event, Span, Subscriber};
use tracing_subscriber::filter::LevelFilter;
use tracing_subscriber::layer::Context;
use tracing_subscriber::registry::LookupSpan;
use tracing_subscriber::{Layer, Registry};

use crate::unique;

const MAX_LINES: usize = 1000;
const MAX_BYTES: usize = 256 << 10;
/// A longer line is cut, and ends with `…`.
const MAX_LINE_BYTES: usize = 4 << 10;
/// How long a log that is about to end waits for its follower to fetch the last lines.
const FOLLOWER_WAIT: Duration = Duration::from_secs(2);

/// One pipeline's latest lines.
pub(crate) struct Log {
    /// Tells this log from those that the pipeline has had before, or has on other servers, which count from 1 too.
    pub(crate) id: String,
    buffer: Mutex<Buffer>,
    written: Notify,
    followed: Condvar,
}

/// The lines of one pipeline's logs on all servers, in the order in which this server has fetched them.
#[derive(Default)]
pub(crate) struct MergedLog {
    pub(crate) log: Log,
    /// The last line that was fetched of each of those logs, by its id. It is locked while more are fetched.
    pub(crate) fetched: tokio::sync::Mutex<BTreeMap<String, u64>>,
}

#[derive(Default)]
struct Buffer {
    lines: VecDeque<LogLine>,
    bytes: usize,
    last: u64,
    follower: Option<Follower>,
}

/// The last caller that offered to wait for lines.
#[derive(Clone, Copy)]
struct Follower {
    has_read: u64,
    /// A follower that has not asked again by this time has gone.
    expected_by: Instant,
}

/// One line of a pipeline's log.
#[derive(Clone, Deserialize, Serialize, JsonSchema)]
pub struct LogLine {
    /// Counts up from 1, so a gap shows that lines were dropped.
    pub seq: u64,
    /// When the line was logged, in RFC 3339.
    #[schemars(extend("format" = "date-time"))]
    pub time: String,
    /// `info`, `warn` or `error`.
    pub level: String,
    /// The text, which may be a plugin's own.
    pub message: String,
    /// In a fleet, the server that logged it.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "String")]
    pub server: Option<String>,
}

/// Some lines of a pipeline's log.
#[derive(Deserialize, Serialize, JsonSchema)]
pub struct LogPage {
    /// The lines, with the oldest first.
    pub lines: Vec<LogLine>,
    /// What to pass as `after`, to go on from here.
    pub next: u64,
    /// What to pass as `log` beside it.
    // An older server sends none.
    #[schemars(with = "String")]
    pub log: Option<String>,
}

/// Hands events to the logs of their pipelines, whatever `RUST_LOG` says.
pub fn layer<S: Subscriber + for<'a> LookupSpan<'a>>() -> impl Layer<S> {
    LogLayer.with_filter(LevelFilter::INFO)
}

impl Default for Log {
    fn default() -> Self {
        Self { id: unique::id(), buffer: Mutex::default(), written: Notify::new(), followed: Condvar::new() }
    }
}

impl Log {
    /// A span for the pipeline. What is logged inside it is added to this log.
    pub(crate) fn span(self: &Arc<Self>, tenant: Option<&str>, name: &str) -> Span {
        // At this level no filter turns it off.
        let span = tracing::error_span!(parent: None, "pipeline", tenant, pipeline = name);
        span.with_subscriber(|(id, subscriber)| {
            let span = subscriber.downcast_ref::<Registry>()?.span(id)?;
            span.extensions_mut().replace(self.clone())
        });
        span
    }

    /// Gives whoever follows the log a moment to fetch its last lines. This blocks.
    pub(crate) fn wait_for_follower(&self) {
        let is_behind = |buffer: &mut Buffer| {
            buffer
                .follower
                .is_some_and(|follower| follower.has_read < buffer.last && Instant::now() < follower.expected_by)
        };
        self.followed.wait_while_for(&mut self.buffer.lock(), is_behind, FOLLOWER_WAIT);
    }

    /// Ends every wait for a line.
    pub(crate) fn wake_followers(&self) {
        self.written.notify_waiters();
    }

    /// Waits for a line past `after`, for `wait` at most.
    pub(crate) async fn wait_for_lines(&self, after: u64, wait: Duration) {
        let written = self.written.notified();
        self.buffer.lock().follower =
            Some(Follower { has_read: after, expected_by: Instant::now() + wait + FOLLOWER_WAIT });
        self.followed.notify_all();
        if self.buffer.lock().last == after {
            let _ = tokio::time::timeout(wait, written).await;
        }
    }

    /// The last `limit` lines past `after`. A number past the last line is of another log, and gets them all.
    pub(crate) fn page(&self, after: u64, limit: usize) -> LogPage {
        let buffer = self.buffer.lock();
        let new = buffer.last.checked_sub(after).map_or(usize::MAX, |count| count as usize);
        let skipped = buffer.lines.len().saturating_sub(new.min(limit));
        LogPage {
            lines: buffer.lines.iter().skip(skipped).cloned().collect(),
            next: buffer.last,
            log: Some(self.id.clone()),
        }
    }

    fn push(&self, level: String, mut message: String) {
        if message.len() > MAX_LINE_BYTES {
            message.truncate(message.floor_char_boundary(MAX_LINE_BYTES - '…'.len_utf8()));
            message.push('…');
        }
        message.shrink_to_fit();
        let time = format!("{:.3}", jiff::Timestamp::now());
        self.append(LogLine { seq: 0, time, level, message, server: None });
    }

    /// Adds a line, under the next number.
    pub(crate) fn append(&self, line: LogLine) {
        let mut buffer = self.buffer.lock();
        buffer.last += 1;
        buffer.bytes += line.message.len();
        let seq = buffer.last;
        buffer.lines.push_back(LogLine { seq, ..line });
        while buffer.lines.len() > MAX_LINES || buffer.bytes > MAX_BYTES {
            buffer.bytes -= buffer.lines.pop_front().map_or(0, |line| line.message.len());
        }
        self.written.notify_waiters();
    }
}

struct LogLayer;

impl<S: Subscriber + for<'a> LookupSpan<'a>> Layer<S> for LogLayer {
    fn on_event(&self, event: &Event<'_>, context: Context<'_, S>) {
        let mut spans = context.event_scope(event).into_iter().flatten();
        let Some(log) = spans.find_map(|span| span.extensions().get::<Arc<Log>>().cloned()) else { return };
        let mut message = String::new();
        let mut fields = String::new();
        event.record(&mut |field: &Field, value: &dyn fmt::Debug| {
            let _ = match field.name() {
                "message" => write!(message, "{value:?}"),
                name => write!(fields, " {name}={value:?}"),
            };
        });
        log.push(event.metadata().level().as_str().to_lowercase(), message + &fields);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_flood_leaves_the_latest_lines_within_both_bounds() {
        let log = Log::default();
        let numbers = |after, limit| log.page(after, limit).lines.iter().map(|line| line.seq).collect::<Vec<_>>();
        (0..3000).for_each(|_| log.push("info".into(), "short".into()));
        assert_eq!(numbers(0, usize::MAX), Vec::from_iter(2001..=3000));
        assert_eq!((numbers(2998, 10), numbers(0, 1), numbers(3000, 10)), (vec![2999, 3000], vec![3000], vec![]));
        assert_eq!(numbers(9000, 2), [2999, 3000]);

        (0..1000).for_each(|_| log.push("info".into(), "€".repeat(10_000)));
        assert_eq!(numbers(0, usize::MAX).len(), MAX_BYTES / MAX_LINE_BYTES);
    }
}
