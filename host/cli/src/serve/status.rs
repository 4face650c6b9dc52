//! Where pipelines stand.

use std::sync::Arc;

use axum::extract::State;
use serde::{Deserialize, Serialize};
use spouthost::Guarantee;
use spouthost::inspection::Inspection;
use spouthost::swap::Versions;

use super::auth::{Caller, Target};
use super::hosted::Hosted;
use super::http::{ApiError, Json, Reply, blocking};
use super::server::Server;

#[derive(Deserialize, Serialize)]
pub(crate) struct Status {
    pub(crate) name: String,
    pub(crate) tenant: Option<String>,
    pub(crate) state: String,
    pub(crate) error: Option<String>,
    pub(crate) restarts: u64,
    pub(crate) group: Option<String>,
    pub(crate) guarantee: Option<String>,
    pub(crate) dead_letter: Option<String>,
    pub(crate) plugins: Vec<Versions>,
    /// Only a pipeline that is running or paused has one.
    pub(crate) live: Option<Inspection>,
}

#[derive(Deserialize, Serialize)]
pub(crate) struct Statuses {
    pub(crate) pipelines: Vec<Status>,
}

pub(super) async fn list(State(server): State<Arc<Server>>, caller: Caller) -> Reply<Statuses> {
    Ok(Json(Statuses { pipelines: gather(server.pipelines(&caller)).await? }))
}

pub(super) async fn show(Target(hosted): Target) -> Reply<Status> {
    Ok(Json(blocking(move || Ok(Status::of(&hosted))).await?))
}

/// Asks the pipelines side by side, as each may wait for Kafka.
pub(super) async fn gather(pipelines: Vec<Arc<Hosted>>) -> Result<Vec<Status>, ApiError> {
    const AT_ONCE: usize = 32;
    let mut statuses = Vec::with_capacity(pipelines.len());
    for some in pipelines.chunks(AT_ONCE) {
        let ask = |hosted: Arc<Hosted>| tokio::task::spawn_blocking(move || Status::of(&hosted));
        for asked in some.iter().cloned().map(ask).collect::<Vec<_>>() {
            statuses.push(asked.await.map_err(anyhow::Error::new)?);
        }
    }
    Ok(statuses)
}

impl Status {
    /// This blocks. A pipeline that ends meanwhile is simply not live.
    fn of(hosted: &Hosted) -> Self {
        let view = hosted.view();
        let (control, pipeline) = (view.control.as_ref(), view.pipeline.as_deref());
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
