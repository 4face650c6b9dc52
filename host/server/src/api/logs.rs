//! The route that reads a pipeline's log.

use std::time::Duration;

use super::auth::Target;
use super::bodies::LogPage;
use super::http::{Json, Params, Reply};

const MAX_WAIT: Duration = Duration::from_secs(60);

pub(super) async fn read(Target(hosted): Target, params: Params) -> Reply<LogPage> {
    let log = &hosted.log;
    let limit = params.parse("limit")?.unwrap_or(usize::MAX);
    let is_same_log = params.get("log").is_none_or(|id| id == log.id);
    let after = params.parse("after")?.filter(|_| is_same_log).unwrap_or(0);
    if let Some(wait) = params.duration("wait")? {
        log.wait_for_lines(after, wait.min(MAX_WAIT)).await;
    }
    Ok(Json(log.page(after, limit)))
}
