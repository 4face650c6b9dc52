//! The routes that give pipelines' statuses.

mod merge;

use std::sync::Arc;
use std::time::Duration;

use axum::extract::State;
use serde::{Deserialize, Serialize};
use spouthost::Guarantee;

use super::auth::Target;
use super::bodies::{PipelineList, PipelineStatus};
use super::fleet::{BRIEF_PATIENCE, Question, ask_all, successes};
use super::http::{ApiError, Json, Reply};
use crate::pipeline_id::PipelineId;
use crate::server::Server;
use crate::supervisor::{Hosted, Phase};
use crate::tenants::Caller;

/// Asks a server how these pipelines stand there. It leaves out those that it does not have.
#[derive(Clone, Deserialize, Serialize)]
pub(super) struct Statuses {
    pipelines: Vec<PipelineId>,
}

impl Question for Statuses {
    const NAME: &str = "statuses";
    const PATIENCE: Duration = BRIEF_PATIENCE;

    type Answer = Vec<PipelineStatus>;

    async fn answer(self, server: Arc<Server>) -> Result<Self::Answer, ApiError> {
        gather(self.pipelines.iter().filter_map(|id| server.pipeline(id).ok()).collect()).await
    }
}

pub(super) async fn list(State(server): State<Arc<Server>>, caller: Caller) -> Reply<PipelineList> {
    let statuses = everywhere(&server, server.pipelines(&caller).iter().map(|hosted| hosted.id()).collect()).await?;
    Ok(Json(PipelineList { pipelines: statuses.into_iter().map(|status| status.shown_to(&caller)).collect() }))
}

pub(super) async fn show(
    State(server): State<Arc<Server>>,
    Target(hosted): Target,
    caller: Caller,
) -> Reply<PipelineStatus> {
    let status = everywhere(&server, vec![hosted.id()]).await?.pop();
    Ok(Json(status.ok_or_else(|| ApiError::no_pipeline(&hosted.name))?.shown_to(&caller)))
}

/// Each pipeline's status, which in a fleet is that of all its servers together.
async fn everywhere(server: &Arc<Server>, pipelines: Vec<PipelineId>) -> Result<Vec<PipelineStatus>, ApiError> {
    // This is read first, so that no server seems to lag behind a change that came after its answer.
    let desired = server
        .fleet()
        .map(|fleet| Vec::from_iter(pipelines.iter().map(|id| (fleet.desired(id).unwrap_or_default(), id.clone()))));
    let answers = ask_all(server, Statuses { pipelines }).await;
    match desired {
        Some(desired) => {
            Ok(merge::all(desired, answers, &server.fleet().map(|it| it.calls.silent()).unwrap_or_default()))
        }
        None => Ok(successes(answers)?.into_iter().flatten().collect()),
    }
}

/// Asks this server's pipelines side by side, as each may wait for Kafka.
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
        let deployment = view.deployment.as_deref();
        Self {
            name: hosted.name.clone(),
            tenant: hosted.tenant.clone(),
            state: view.phase.name().into(),
            restarts: view.restarts,
            revision: deployment.and_then(|it| Some(it.revisions.current()?.number)),
            previous_revision: deployment.and_then(|it| Some(it.revisions.previous()?.number)),
            paused: deployment.map_or(view.phase == Phase::Paused, |it| it.paused),
            watched: hosted.is_watched(),
            samples: pipeline.map(|pipeline| pipeline.samples),
            group: pipeline.and_then(|pipeline| pipeline.group.clone()),
            guarantee: pipeline.map(|pipeline| spelling(pipeline.settings.guarantee).into()),
            dead_letter: pipeline.and_then(|pipeline| Some(pipeline.dead_letter.as_ref()?.topic.clone())),
            plugins: control.and_then(|control| control.versions().ok()).unwrap_or_default(),
            live: control.and_then(|control| control.inspect().ok()),
            servers: Vec::new(),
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
