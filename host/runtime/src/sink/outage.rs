//! Says that a sink is being waited for, often enough to be seen and no more.

use std::sync::Arc;
use std::time::{Duration, Instant};

/// The least time between two lines with the same reason, and with different ones.
const REMINDER: Duration = Duration::from_secs(30);
const NEWS: Duration = Duration::from_secs(5);

pub(crate) struct Outage {
    sink: String,
    reason: Option<Arc<str>>,
    logged: Option<Arc<str>>,
    logged_at: Option<Instant>,
}

impl Outage {
    pub(crate) fn new(sink: &str) -> Self {
        Self { sink: sink.into(), reason: None, logged: None, logged_at: None }
    }

    pub(crate) fn reason(&self) -> Option<Arc<str>> {
        self.reason.clone()
    }

    /// Takes what stands in the sink's way at this moment, if anything does.
    pub(crate) fn update(&mut self, reason: Option<Arc<str>>) {
        match &reason {
            Some(reason) if self.logged_at.is_none_or(|time| time.elapsed() >= self.pause_before(reason)) => {
                tracing::warn!("{} is unavailable, and is waited for: {reason}", self.sink);
                (self.logged, self.logged_at) = (Some(reason.clone()), Some(Instant::now()));
            }
            None if self.logged_at.take().is_some() => tracing::info!("{} is available again", self.sink),
            _ => {}
        }
        self.reason = reason;
    }

    fn pause_before(&self, reason: &Arc<str>) -> Duration {
        if self.logged.as_ref() == Some(reason) { REMINDER } else { NEWS }
    }
}
