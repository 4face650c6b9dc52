//! `/healthz` and `/readyz`. Anybody may ask, so they name no topic and no error.

use std::sync::Arc;

use axum::extract::State;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};

use super::openapi::{Operation, Output};
use super::status;
use crate::server::Server;
use crate::tenants::Caller;

pub(super) enum Readiness {
    Ready,
    NotReady,
    Stalled,
}

pub(super) async fn alive() -> &'static str {
    "ok\n"
}

/// Under `spout serve` no pipeline affects readiness, or one tenant could take the server away from all.
pub(super) async fn ready(State(server): State<Arc<Server>>) -> Readiness {
    if !server.is_ready() {
        return Readiness::NotReady;
    }
    if !server.is_single() {
        return Readiness::Ready;
    }
    let only = status::gather(server.pipelines(&Caller::admin())).await.ok().and_then(|mut all| all.pop());
    match only.and_then(|status| status.live) {
        None => Readiness::NotReady,
        Some(live) if live.stalled.is_some() => Readiness::Stalled,
        Some(_) => Readiness::Ready,
    }
}

impl IntoResponse for Readiness {
    fn into_response(self) -> Response {
        let answer = match self {
            Self::Ready => (StatusCode::OK, "ready\n"),
            Self::NotReady => (StatusCode::SERVICE_UNAVAILABLE, "not ready\n"),
            Self::Stalled => (StatusCode::SERVICE_UNAVAILABLE, "stalled\n"),
        };
        answer.into_response()
    }
}

impl Output for Readiness {
    fn describe(operation: &mut Operation<'_>) {
        operation.answers_text(200, "Ready");
        operation.answers_text(503, "Not ready");
    }
}
