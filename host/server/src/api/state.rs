//! The route that shows what a pipeline remembers.

use std::sync::Arc;

use axum::extract::State;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use spouthost::StateQuery;
use spouthost::inspection::StateEntries;

use super::auth::Target;
use super::bodies::Action;
use super::fleet::{Question, ask_all, successes};
use super::history;
use super::http::{ApiError, Json, Reply, blocking};
use super::query::Query;
use crate::pipeline_id::PipelineId;
use crate::server::Server;
use crate::tenants::Caller;

const DEFAULT_LIMIT: u32 = 100;

#[derive(Clone, Deserialize, Serialize, JsonSchema)]
pub(super) struct EntriesQuery {
    /// Only this stage's entries.
    stage: Option<String>,
    /// Only those of this source topic.
    topic: Option<String>,
    /// Only those of the partitions with this number.
    partition: Option<u32>,
    /// Only those with this key.
    key: Option<String>,
    /// Only those whose keys start with this.
    prefix: Option<String>,
    /// The most entries to give.
    #[schemars(range(min = 1, max = StateQuery::MAX_LIMIT), extend("default" = DEFAULT_LIMIT))]
    limit: Option<u32>,
}

/// Asks a server what its own partitions remember.
#[derive(Clone, Deserialize, Serialize)]
pub(super) struct ReadState {
    pipeline: PipelineId,
    query: EntriesQuery,
}

pub(super) async fn entries(
    State(server): State<Arc<Server>>,
    caller: Caller,
    Target(hosted): Target,
    Query(query): Query<EntriesQuery>,
) -> Reply<StateEntries> {
    let limit = query.limit.unwrap_or(DEFAULT_LIMIT) as usize;
    let mut all = StateEntries::default();
    for found in successes(ask_all(&server, ReadState { pipeline: hosted.id(), query }).await)? {
        all.entries.extend(found.entries);
        all.more |= found.more;
        all.partitions += found.partitions;
        all.restoring += found.restoring;
    }
    all.entries.sort_by(|a, b| (&a.topic, a.partition).cmp(&(&b.topic, b.partition)));
    all.more |= all.entries.len() > limit;
    all.entries.truncate(limit);
    history::note(&server, &hosted, &caller, Action::Read, "read the state").await;
    Ok(Json(all))
}

impl Question for ReadState {
    const NAME: &str = "read-state";

    type Answer = StateEntries;

    async fn answer(self, server: Arc<Server>) -> Result<StateEntries, ApiError> {
        let (asked, mut query) = (self.query, StateQuery::default());
        (query.stage, query.topic) = (asked.stage, asked.topic);
        query.partition = asked.partition.map(|number| number.try_into().unwrap_or(i32::MAX));
        query.key = asked.key.map(String::into_bytes);
        query.prefix = asked.prefix.unwrap_or_default().into_bytes();
        query.limit = asked.limit.map(|limit| limit as usize);
        let control = server.pipeline(&self.pipeline)?.control()?;
        blocking(move || control.state(&query)).await
    }
}
