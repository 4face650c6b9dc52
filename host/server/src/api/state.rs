//! The route that shows what a pipeline remembers.

use schemars::JsonSchema;
use serde::Deserialize;
use spouthost::StateQuery;
use spouthost::inspection::StateEntries;

use super::auth::Target;
use super::http::{Json, Reply, blocking};
use super::query::Query;

#[derive(Deserialize, JsonSchema)]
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
    #[schemars(range(min = 1, max = StateQuery::MAX_LIMIT), extend("default" = 100))]
    limit: Option<u32>,
}

pub(super) async fn entries(Target(hosted): Target, Query(asked): Query<EntriesQuery>) -> Reply<StateEntries> {
    let mut query = StateQuery::default();
    (query.stage, query.topic) = (asked.stage, asked.topic);
    query.partition = asked.partition.map(|number| number.try_into().unwrap_or(i32::MAX));
    query.key = asked.key.map(String::into_bytes);
    query.prefix = asked.prefix.unwrap_or_default().into_bytes();
    query.limit = asked.limit.map(|limit| limit as usize);
    let control = hosted.control()?;
    Ok(Json(blocking(move || control.state(&query)).await?))
}
