//! Each pipeline's latest log lines: all that is logged inside its span, from whichever thread.

use std::collections::VecDeque;
use std::fmt::{self, Write};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use serde::{Deserialize, Serialize};
use tokio::sync::Notify;
use tracing::field::Field;
use tracing::{Event, Span, Subscriber};
use tracing_subscriber::filter::LevelFilter;
use tracing_subscriber::layer::Context;
use tracing_subscriber::registry::LookupSpan;
use tracing_subscriber::{Layer, Registry};

use super::auth::Target;
use super::http::{Json, Params, Reply};
use super::lock;

const MAX_LINES: usize = 1000;
const MAX_BYTES: usize = 256 << 10;
/// The rest of a longer line is dropped.
const MAX_LINE_BYTES: usize = 4 << 10;
const MAX_WAIT: Duration = Duration::from_secs(60);

#[derive(Default)]
pub(super) struct Log {
    kept: Mutex<Kept>,
    written: Notify,
}

#[derive(Default)]
struct Kept {
    lines: VecDeque<Line>,
    bytes: usize,
    last: u64,
}

#[derive(Clone, Deserialize, Serialize)]
pub(crate) struct Line {
    /// Counts up from 1, so a gap shows that lines were dropped.
    pub(crate) seq: u64,
    pub(crate) time: String,
    pub(crate) level: String,
    pub(crate) message: String,
}

#[derive(Deserialize, Serialize)]
pub(crate) struct Page {
    pub(crate) lines: Vec<Line>,
    /// What to pass as `after`, to go on from here.
    pub(crate) next: u64,
}

/// Hands events to the logs of their pipelines, whatever `RUST_LOG` says.
pub(crate) fn layer<S: Subscriber + for<'a> LookupSpan<'a>>() -> impl Layer<S> {
    Keeper.with_filter(LevelFilter::INFO)
}

pub(super) async fn read(Target(hosted): Target, params: Params) -> Reply<Page> {
    let (after, limit) = (params.parse("after")?.unwrap_or(0), params.parse("limit")?.unwrap_or(MAX_LINES));
    let wait = params.duration("wait")?.unwrap_or_default().min(MAX_WAIT);
    let written = hosted.log.written.notified();
    if lock(&hosted.log.kept).last == after {
        let _ = tokio::time::timeout(wait, written).await;
    }
    Ok(Json(hosted.log.page(after, limit)))
}

impl Log {
    pub(super) fn span(self: &Arc<Self>, tenant: Option<&str>, name: &str) -> Span {
        // At this level no filter turns it off.
        let span = tracing::error_span!(parent: None, "pipeline", tenant, pipeline = name);
        span.with_subscriber(|(id, subscriber)| {
            let span = subscriber.downcast_ref::<Registry>()?.span(id)?;
            span.extensions_mut().replace(self.clone())
        });
        span
    }

    /// The last `limit` lines past `after`. A number from before the server's restart gets them all.
    fn page(&self, after: u64, limit: usize) -> Page {
        let kept = lock(&self.kept);
        let new = kept.last.checked_sub(after).map_or(usize::MAX, |count| count as usize);
        let skipped = kept.lines.len().saturating_sub(new.min(limit));
        Page { lines: kept.lines.iter().skip(skipped).cloned().collect(), next: kept.last }
    }

    fn push(&self, level: String, mut message: String) {
        message.truncate(message.floor_char_boundary(MAX_LINE_BYTES));
        message.shrink_to_fit();
        let (time, mut kept) = (format!("{:.3}", jiff::Timestamp::now()), lock(&self.kept));
        kept.last += 1;
        kept.bytes += message.len();
        let seq = kept.last;
        kept.lines.push_back(Line { seq, time, level, message });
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
