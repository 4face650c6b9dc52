//! Each pipeline's latest log lines: all that is logged inside its span, from whichever thread.

use std::collections::VecDeque;
use std::fmt::{self, Write};
use std::hash::{BuildHasher, RandomState};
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

const MAX_LINES: usize = 1000;
const MAX_BYTES: usize = 256 << 10;
/// A longer line is cut, and ends with `…`.
const MAX_LINE_BYTES: usize = 4 << 10;
/// How long a log that is about to end waits for its follower to fetch the last lines.
const LAST_CALL: Duration = Duration::from_secs(2);

pub(crate) struct Log {
    /// Tells it from the pipeline's other logs, on this server before a restart or on another, which count from 1 too.
    pub(crate) id: String,
    kept: Mutex<Kept>,
    written: Notify,
    followed: Condvar,
}

#[derive(Default)]
struct Kept {
    lines: VecDeque<LogLine>,
    bytes: usize,
    last: u64,
    follower: Option<Follower>,
}

/// The last caller that offered to wait for lines.
#[derive(Clone, Copy)]
struct Follower {
    has_read: u64,
    /// If it has not asked again by then, it has gone.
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
    Keeper.with_filter(LevelFilter::INFO)
}

impl Default for Log {
    fn default() -> Self {
        let (kept, written, followed) = Default::default();
        Self { id: format!("{:016x}", RandomState::new().hash_one(Instant::now())), kept, written, followed }
    }
}

impl Log {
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
        let is_behind = |kept: &mut Kept| {
            kept.follower.is_some_and(|follower| follower.has_read < kept.last && Instant::now() < follower.expected_by)
        };
        self.followed.wait_while_for(&mut self.kept.lock(), is_behind, LAST_CALL);
    }

    /// Ends every wait for a line.
    pub(crate) fn wake_followers(&self) {
        self.written.notify_waiters();
    }

    pub(crate) async fn wait_for_lines(&self, after: u64, wait: Duration) {
        let written = self.written.notified();
        self.kept.lock().follower = Some(Follower { has_read: after, expected_by: Instant::now() + wait + LAST_CALL });
        self.followed.notify_all();
        if self.kept.lock().last == after {
            let _ = tokio::time::timeout(wait, written).await;
        }
    }

    /// The last `limit` lines past `after`. A number past the last line is of another log, and gets them all.
    pub(crate) fn page(&self, after: u64, limit: usize) -> LogPage {
        let kept = self.kept.lock();
        let new = kept.last.checked_sub(after).map_or(usize::MAX, |count| count as usize);
        let skipped = kept.lines.len().saturating_sub(new.min(limit));
        LogPage {
            lines: kept.lines.iter().skip(skipped).cloned().collect(),
            next: kept.last,
            log: Some(self.id.clone()),
        }
    }

    fn push(&self, level: String, mut message: String) {
        if message.len() > MAX_LINE_BYTES {
            message.truncate(message.floor_char_boundary(MAX_LINE_BYTES - '…'.len_utf8()));
            message.push('…');
        }
        message.shrink_to_fit();
        let (time, mut kept) = (format!("{:.3}", jiff::Timestamp::now()), self.kept.lock());
        kept.last += 1;
        kept.bytes += message.len();
        let seq = kept.last;
        kept.lines.push_back(LogLine { seq, time, level, message });
        while kept.lines.len() > MAX_LINES || kept.bytes > MAX_BYTES {
            kept.bytes -= kept.lines.pop_front().map_or(0, |line| line.message.len());
        }
        self.written.notify_waiters();
    }
}

struct Keeper;

impl<S: Subscriber + for<'a> LookupSpan<'a>> Layer<S> for Keeper {
    fn on_event(&self, event: &Event<'_>, context: Context<'_, S>) {
        let mut spans = context.event_scope(event).into_iter().flatten();
        let Some(log) = spans.find_map(|span| span.extensions().get::<Arc<Log>>().cloned()) else { return };
        let (mut message, mut fields) = (String::new(), String::new());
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
