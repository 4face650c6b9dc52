//! The routes that tell what was done to a pipeline, and what is deployed.

use std::sync::Arc;

use axum::extract::{Path, State};
use schemars::JsonSchema;
use serde::Deserialize;
use spouthost::invalid;

use super::auth::Target;
use super::bodies::{Action, DeployedFile, History, HistoryEntry, SwappedStage};
use super::http::{ApiError, Json, Reply, blocking};
use super::query::Query;
use crate::pipeline_id::PipelineId;
use crate::release::{Release, Replacement};
use crate::server::Server;
use crate::store::check_name;
use crate::supervisor::Hosted;
use crate::tenants::Caller;

#[derive(Deserialize, JsonSchema)]
pub(super) struct FileQuery {
    /// A revision that is kept, in place of the current one.
    revision: Option<u64>,
}

/// A history outlives its pipeline, so this takes no [`Target`].
pub(super) async fn read(
    State(server): State<Arc<Server>>,
    caller: Caller,
    Path(name): Path<String>,
) -> Reply<History> {
    let storage = server.storage()?.clone();
    check_name(&name).map_err(|_| ApiError::no_pipeline(&name))?;
    let ids = Vec::from_iter(server.accounts(&caller).iter().map(|account| PipelineId::new(&account.name, &name)));
    let mut found = blocking(move || {
        // Another server may have added an entry a moment ago. In an outage, what is known will do.
        storage.fleet.iter().filter(|fleet| fleet.trouble().is_none()).for_each(|fleet| drop(fleet.catch_up()));
        let read = |id: PipelineId| {
            let (entries, hosted) = (storage.history(&id)?, server.pipeline(&id).ok());
            let deployment = hosted.as_ref().and_then(|hosted| hosted.view().deployment);
            let kept = deployment.iter().flat_map(|it| it.revisions.kept()).map(|revision| revision.number).collect();
            Ok((hosted.is_some() || !entries.is_empty()).then_some(History { entries, kept }))
        };
        ids.into_iter().map(read).filter_map(Result::transpose).collect::<anyhow::Result<Vec<_>>>()
    })
    .await?;
    match (found.pop(), found.is_empty()) {
        (Some(history), true) => Ok(Json(history)),
        (None, _) => Err(ApiError::no_pipeline(&name)),
        _ => Err(ApiError::several_pipelines(&name)),
    }
}

pub(super) async fn file(
    State(server): State<Arc<Server>>,
    Target(hosted): Target,
    Query(query): Query<FileQuery>,
) -> Reply<DeployedFile> {
    let (storage, view) = (server.storage()?.clone(), hosted.view());
    let deployment = view.deployment.clone().ok_or_else(|| ApiError::conflict(view.describe(&hosted.name)))?;
    let read = move || {
        let current = deployment.revisions.current().ok_or_else(|| invalid!("nothing is deployed"))?;
        let revision = query.revision.map_or(Ok(current), |number| deployment.revisions.require(number))?;
        let older = (revision != current).then(|| storage.release(&hosted.id().tenant, revision)).transpose()?;
        let Release { text, files, swaps } = older.as_ref().unwrap_or(&deployment.current).masked();
        let swaps = swaps
            .into_iter()
            .map(|(stage, Replacement { plugin, settings, .. })| (stage, SwappedStage { plugin, settings }));
        Ok(DeployedFile { revision: revision.number, pipeline: text.to_string(), files, swaps: swaps.collect() })
    };
    Ok(Json(blocking(read).await?))
}

/// Notes in the pipeline's history what `caller` has done. `spout run` keeps none.
pub(super) async fn note(server: &Server, hosted: &Hosted, caller: &Caller, action: Action, summary: &str) {
    if let Ok(storage) = server.storage().cloned() {
        let (id, entry) = (hosted.id(), HistoryEntry::new(&caller.name(), action, summary));
        let _ = tokio::task::spawn_blocking(move || storage.add_to_history(&id, entry)).await;
    }
}
