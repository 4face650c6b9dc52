//! The route that reads a pipeline's log.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use axum::extract::State;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tokio::time::{Instant, sleep_until};

use super::auth::Target;
use super::bodies::{LogLine, LogPage};
use super::fleet::{Answered, BRIEF_PATIENCE, Question, ask_all};
use super::http::{ApiError, Json};
use super::query::{DurationText, Query};
use crate::pipeline_id::PipelineId;
use crate::server::Server;
use crate::supervisor::Hosted;

const MAX_WAIT: Duration = Duration::from_secs(60);
/// How often the servers of a fleet are asked for lines, while a caller waits for one.
const FETCH_INTERVAL: Duration = Duration::from_millis(500);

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

/// Asks a server for the lines of its own log that have not been fetched.
#[derive(Clone, Deserialize, Serialize)]
pub(super) struct NewLines {
    pipeline: PipelineId,
    /// The last line that was fetched of each log, by its id.
    fetched: BTreeMap<String, u64>,
}

pub(super) async fn read(
    State(server): State<Arc<Server>>,
    Target(hosted): Target,
    Query(query): Query<LogQuery>,
) -> Json<LogPage> {
    let log = if server.fleet().is_some() { &hosted.merged_log.log } else { &*hosted.log };
    let is_same_log = query.log.is_none_or(|id| id == log.id);
    let after = if is_same_log { query.after.unwrap_or(0) } else { 0 };
    let wait = query.wait.map(|DurationText(wait)| wait.min(MAX_WAIT));
    if server.fleet().is_some() {
        let deadline = Instant::now() + wait.unwrap_or_default();
        fetch_lines(&server, &hosted).await;
        while log.page(after, 0).next == after && Instant::now() < deadline && server.pipeline(&hosted.id()).is_ok() {
            sleep_until(deadline.min(Instant::now() + FETCH_INTERVAL)).await;
            fetch_lines(&server, &hosted).await;
        }
    } else if let Some(wait) = wait {
        log.wait_for_lines(after, wait).await;
    }
    Json(log.page(after, query.limit.unwrap_or(usize::MAX)))
}

/// Adds every server's new lines to the merged log. Those of a server that does not answer come when it does.
async fn fetch_lines(server: &Arc<Server>, hosted: &Hosted) {
    let mut fetched = hosted.merged_log.fetched.lock().await;
    let mut lines = Vec::new();
    for Answered { server, result } in
        ask_all(server, NewLines { pipeline: hosted.id(), fetched: fetched.clone() }).await
    {
        let Ok(page) = result else { continue };
        fetched.extend(page.log.map(|id| (id, page.next)));
        lines.extend(page.lines.into_iter().map(|line| LogLine { server: server.clone(), ..line }));
    }
    lines.sort_by(|a, b| a.time.cmp(&b.time));
    lines.into_iter().for_each(|line| hosted.merged_log.log.append(line));
}

impl Question for NewLines {
    const NAME: &str = "new-lines";
    const PATIENCE: Duration = BRIEF_PATIENCE;

    type Answer = LogPage;

    async fn answer(self, server: Arc<Server>) -> Result<LogPage, ApiError> {
        let log = server.pipeline(&self.pipeline)?.log.clone();
        Ok(log.page(self.fetched.get(&log.id).copied().unwrap_or(0), usize::MAX))
    }
}
