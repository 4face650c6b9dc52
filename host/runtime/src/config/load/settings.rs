//! `guarantee`, `[retry]`, `[commit]` and the bounds, as the delivery rules take them.

use std::time::Duration;

use spouthost_core::{Backoff, Bound, Commits, GiveUp, Guarantee, Retry, RetryMode, Settings};

use super::Loader;
use crate::config::file::{self, Attempts, File};
use crate::config::values::{Period, Size, or};
use crate::config::{Properties, Sink, SinkKind};

/// Readers see nothing of a transaction until it commits.
const TRANSACTION_INTERVAL: Duration = Duration::from_millis(100);

/// Writes to state wait in flight for their commit, and the local copy takes many at once far faster than a few.
const IN_FLIGHT_WITH_STATE: usize = 256 << 20;

impl Loader<'_> {
    pub(super) fn settings(&mut self, file: &File, kafka: &Properties, sinks: &[Sink]) -> anyhow::Result<Settings> {
        let guarantee = or(file.guarantee, Guarantee::default());
        let bound = &file.source.max_in_flight;
        let default = Bound::default();
        let bytes = if file.state.is_some() { IN_FLIGHT_WITH_STATE } else { default.bytes };
        Ok(Settings {
            guarantee,
            retry: self.retry(file, sinks)?,
            commit: commits(&file.commit, guarantee, kafka),
            max_in_flight: Bound {
                records: bound.records.map_or(default.records, |count| count.0.0 as usize),
                bytes: or(bound.bytes, Size(bytes)).0,
            },
            rate: file.source.rate.map(|rate| rate.0.0),
        })
    }

    fn retry(&mut self, file: &File, sinks: &[Sink]) -> anyhow::Result<Retry> {
        let retry = &file.retry;
        let default = Retry::default();
        let has_service = sinks.iter().any(|sink| matches!(sink.kind, SinkKind::Http(_) | SinkKind::Postgres(_)));
        Ok(Retry {
            mode: or(retry.mode, if has_service { RetryMode::Record } else { default.mode }),
            attempts: or(retry.attempts, Attempts(default.attempts)).0,
            backoff: self.backoff(&retry.backoff)?,
            timeout: or(retry.timeout, Period(default.timeout)).0,
            give_up: self.give_up(file),
            max_in_a_row: retry.max_in_a_row.map_or(default.max_in_a_row, |count| count.0.0.into()),
        })
    }

    /// If only one of `first` and `max` is given, the default of the other moves so that `first` is not the longer.
    fn backoff(&self, backoff: &file::Backoff) -> anyhow::Result<Backoff> {
        let default = Backoff::default();
        let max = backoff.max.map(|max| max.0.0);
        let first = or(backoff.first, Period(default.first.min(max.unwrap_or(default.max)))).0;
        let max = max.unwrap_or(default.max.max(first));
        if first > max {
            return Err(self.document.error("retry.backoff", "`first` is longer than `max`"));
        }
        Ok(Backoff { first, max })
    }

    fn give_up(&mut self, file: &File) -> GiveUp {
        let has_topic = file.dead_letter.is_some();
        let give_up = or(file.retry.give_up, if has_topic { GiveUp::DeadLetter } else { GiveUp::default() });
        if has_topic && give_up != GiveUp::DeadLetter {
            self.warn("retry.give_up", "only `spout unstick` uses [dead_letter], as this is not \"dead-letter\"");
        }
        give_up
    }
}

fn commits(commit: &file::Commit, guarantee: Guarantee, kafka: &Properties) -> Commits {
    let default = Commits::default();
    let interval = match guarantee {
        Guarantee::ExactlyOnce => TRANSACTION_INTERVAL,
        _ => kafka.millis("auto.commit.interval.ms").unwrap_or(default.interval),
    };
    Commits {
        interval: or(commit.interval, Period(interval)).0,
        mode: or(commit.mode, default.mode),
        drain: or(commit.drain, Period(default.drain)).0,
        retry_backoff: kafka.millis("retry.backoff.ms").unwrap_or(default.retry_backoff),
    }
}
