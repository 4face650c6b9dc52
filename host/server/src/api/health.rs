//! `/healthz` and `/readyz`. Anybody may ask, so they name no topic and no error.

use std::sync::Arc;

use axum::extract::State;
use axum::http::StatusCode;

use super::status;
use crate::server::Server;
use crate::tenants::Caller;

pub(super) async fn alive() -> &'static str {
    "ok\n"
}

/// Under `spout serve` no pipeline has a say, or one tenant could take the server away from all.
pub(super) async fn ready(State(server): State<Arc<Server>>) -> (StatusCode, &'static str) {
    let not_ready = (StatusCode::SERVICE_UNAVAILABLE, "not ready\n");
    if !server.is_ready() {
        return not_ready;
    }
    if server.is_single() {
        let only = status::gather(server.pipelines(&Caller::admin())).await.ok().and_then(|mut all| all.pop());
        match only.and_then(|status| status.live) {
            None => return not_ready,
            Some(live) if live.stalled.is_some() => return (StatusCode::SERVICE_UNAVAILABLE, "stalled\n"),
            Some(_) => {}
        }
    }
    (StatusCode::OK, "ready\n")
}
