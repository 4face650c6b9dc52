//! Says that a sink is being waited for, often enough to be seen and no more.

use std::sync::Arc;
use std::time::{Duration, Instant};

use crate::produce::{Destination, Found};

const REMINDER: Duration = Duration::from_secs(30);

pub(crate) struct Outage {
    sink: String,
    reason: Option<Arc<str>>,
    logged_at: Option<Instant>,
}

impl Outage {
    pub(crate) fn new(sink: &str) -> Self {
        Self { sink: sink.into(), reason: None, logged_at: None }
    }

    pub(crate) fn reason(&self) -> Option<Arc<str>> {
        self.reason.clone()
    }

    pub(crate) fn note(&mut self, reason: &str) {
        if self.reason.as_deref() != Some(reason) {
            self.reason = Some(reason.into());
        }
        if self.logged_at.is_none_or(|time| time.elapsed() >= REMINDER) {
            self.logged_at = Some(Instant::now());
            tracing::warn!("{} is unavailable, and is waited for: {reason}", self.sink);
        }
    }

    pub(crate) fn end(&mut self) {
        self.reason = None;
        if self.logged_at.take().is_some() {
            tracing::info!("{} is available again", self.sink);
        }
    }

    /// The destination of a topic that nothing can be sent without.
    pub(crate) fn check(&mut self, found: Found) -> Option<Destination> {
        match found {
            Found::Ready(destination) => return Some(destination),
            Found::Pending => {}
            Found::Missing(reason) | Found::Unavailable(reason) => self.note(&reason),
        }
        None
    }
}
