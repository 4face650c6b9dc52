//! The route that reads a pipeline's log.

use std::time::Duration;

use schemars::JsonSchema;
use serde::Deserialize;

use super::auth::Target;
use super::bodies::LogPage;
use super::http::Json;
use super::query::{DurationText, Query};

const MAX_WAIT: Duration = Duration::from_secs(60);

#[derive(Deserialize, JsonSchema)]
pub(super) struct LogQuery {
    /// Gives only the lines with a higher `seq`.
    after: Option<u64>,
    /// The log that `after` counts in. If the pipeline has another log by now, all of that one is given.
    log: Option<String>,
    /// Gives only the last so many lines.
    limit: Option<usize>,
    /// How long to wait for a line, up to 60s.
    wait: Option<DurationText>,
}

pub(super) async fn read(Target(hosted): Target, Query(query): Query<LogQuery>) -> Json<LogPage> {
    let log = &hosted.log;
    let is_same_log = query.log.is_none_or(|id| id == log.id);
    let after = if is_same_log { query.after.unwrap_or(0) } else { 0 };
    if let Some(DurationText(wait)) = query.wait {
        log.wait_for_lines(after, wait.min(MAX_WAIT)).await;
    }
    Json(log.page(after, query.limit.unwrap_or(usize::MAX)))
}
