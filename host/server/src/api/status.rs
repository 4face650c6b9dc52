//! The routes that give pipelines' statuses.

use std::sync::Arc;

use axum::extract::State;
use spouthost::Guarantee;

use super::auth::Target;
use super::bodies::{PipelineList, PipelineStatus};
use super::http::{ApiError, Json, Reply, blocking};
use crate::server::Server;
use crate::supervisor::Hosted;
use crate::tenants::Caller;

pub(super) async fn list(State(server): State<Arc<Server>>, caller: Caller) -> Reply<PipelineList> {
    let statuses = gather(server.pipelines(&caller)).await?;
    Ok(Json(PipelineList { pipelines: statuses.into_iter().map(|status| status.shown_to(&caller)).collect() }))
}

pub(super) async fn show(Target(hosted): Target, caller: Caller) -> Reply<PipelineStatus> {
    Ok(Json(blocking(move || Ok(PipelineStatus::of(&hosted))).await?.shown_to(&caller)))
}

/// Asks the pipelines side by side, as each may wait for Kafka.
pub(super) async fn gather(pipelines: Vec<Arc<Hosted>>) -> Result<Vec<PipelineStatus>, ApiError> {
    const AT_ONCE: usize = 32;
    let mut statuses = Vec::with_capacity(pipelines.len());
    for some in pipelines.chunks(AT_ONCE) {
        let ask = |hosted: Arc<Hosted>| tokio::task::spawn_blocking(move || PipelineStatus::of(&hosted));
        for asked in some.iter().cloned().map(ask).collect::<Vec<_>>() {
            statuses.push(asked.await.map_err(anyhow::Error::new)?);
        }
    }
    Ok(statuses)
}

impl PipelineStatus {
    /// Asks the pipeline, which blocks. A pipeline that ends meanwhile has no `live`.
    fn of(hosted: &Hosted) -> Self {
        let view = hosted.view();
        let control = view.control.as_ref();
        let pipeline = view.pipeline.as_deref();
        Self {
            name: hosted.name.clone(),
            tenant: hosted.tenant.clone(),
            state: view.phase.name().into(),
            restarts: view.restarts,
            group: pipeline.and_then(|pipeline| pipeline.group.clone()),
            guarantee: pipeline.map(|pipeline| spelling(pipeline.settings.guarantee).into()),
            dead_letter: pipeline.and_then(|pipeline| Some(pipeline.dead_letter.as_ref()?.topic.clone())),
            plugins: control.and_then(|control| control.versions().ok()).unwrap_or_default(),
            live: control.and_then(|control| control.inspect().ok()),
            error: view.error,
        }
    }
}

fn spelling(guarantee: Guarantee) -> &'static str {
    match guarantee {
        Guarantee::AtMostOnce => "at-most-once",
        Guarantee::AtLeastOnce => "at-least-once",
        Guarantee::ExactlyOnce => "exactly-once",
    }
}
