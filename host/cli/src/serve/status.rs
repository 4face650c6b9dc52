//! Where pipelines stand.

use std::sync::Arc;

use axum::extract::State;
use serde_json::{Value, json};

use super::auth::{Caller, Target};
use super::hosted::Hosted;
use super::http::Json;
use super::server::Server;

pub(super) async fn list(State(server): State<Arc<Server>>, caller: Caller) -> Json<Value> {
    Json(json!({ "pipelines": server.pipelines(&caller).iter().map(|hosted| status(hosted)).collect::<Vec<_>>() }))
}

pub(super) async fn show(Target(hosted): Target) -> Json<Value> {
    Json(status(&hosted))
}

fn status(hosted: &Hosted) -> Value {
    let view = hosted.view();
    json!({
        "name": hosted.name,
        "tenant": hosted.tenant,
        "state": view.phase,
        "error": view.error,
        "restarts": view.restarts,
        "group": view.pipeline.and_then(|pipeline| pipeline.group.clone()),
    })
}
