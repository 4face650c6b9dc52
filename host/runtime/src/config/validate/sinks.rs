//! The numbers of a sink with which nothing would move, or a request could not be made.

use std::time::Duration;

use super::{Problem, refuse};
use crate::config::{Batch, Pipeline, SinkKind};

const MAX_KEY_COLUMNS: usize = 32;
const MAX_BATCH_BYTES: usize = 256 << 20;
const MAX_BATCH_WAIT: Duration = Duration::from_secs(3600);

impl Pipeline {
    pub(super) fn check_sinks(&self) -> Result<(), Problem> {
        for (index, sink) in self.sinks.iter().enumerate() {
            if let Some((key, why)) = mistake(&sink.kind) {
                return refuse(format!("sink[{index}].{key}"), why);
            }
        }
        Ok(())
    }
}

fn mistake(sink: &SinkKind) -> Option<(&'static str, &'static str)> {
    let (concurrency, batch) = match sink {
        SinkKind::Http(http) if http.rate.is_some_and(|rate| !rate.is_finite() || rate <= 0.0) => {
            return Some(("rate", "this must be above zero"));
        }
        SinkKind::Http(http) if http.gzip && http.headers.contains_key("content-encoding") => {
            return Some(("headers", "`gzip` sets `Content-Encoding`: take the header out"));
        }
        SinkKind::Postgres(postgres) if postgres.key.len() > MAX_KEY_COLUMNS => {
            return Some(("key", "an index of PostgreSQL has 32 columns at most"));
        }
        SinkKind::Http(http) => (http.concurrency, http.batch),
        SinkKind::Postgres(postgres) => (postgres.concurrency, Some(postgres.batch)),
        SinkKind::Bolt(bolt) => (bolt.concurrency, None),
        SinkKind::Stdout | SinkKind::Kafka(_) | SinkKind::Drop => return None,
    };
    match batch {
        _ if concurrency == 0 => Some(("concurrency", "this must be at least 1")),
        Some(Batch { records: 0, .. }) => Some(("batch.records", "this must be at least 1")),
        Some(Batch { bytes, .. }) if bytes > MAX_BATCH_BYTES => Some(("batch.bytes", "a batch has 256MiB at most")),
        Some(Batch { wait, .. }) if wait > MAX_BATCH_WAIT => Some(("batch.wait", "a batch waits an hour at most")),
        _ => None,
    }
}
