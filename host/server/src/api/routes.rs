//! Every route, and who may call it. The router and the OpenAPI document are both made from this table.

use std::sync::{Arc, LazyLock};

use axum::Router;
use axum::handler::Handler;
use axum::http::{Method, StatusCode};
use axum::middleware::from_fn_with_state;
use axum::routing::{MethodFilter, MethodRouter, get, on};
use serde_json::Value;
use spouthost::config::Role;

use super::auth::{self, Access, Gate};
use super::http::{ApiError, Json};
use super::openapi::{Described, OpenApi, Operation};
use super::{
    dead_letters, deployments, files, fleet, health, history, logs, metrics, rehearsals, seek, state, status, steering,
    swaps, tap, unstick,
};
use crate::console;
use crate::server::Server;

static DOCUMENT: LazyLock<Value> = LazyLock::new(document);

struct Route {
    method: Method,
    path: &'static str,
    access: Access,
    handler: MethodRouter<Arc<Server>>,
    /// The name that generated clients give it, which must never change.
    id: &'static str,
    summary: &'static str,
    describe: fn(&mut Operation<'_>),
}

fn table() -> Vec<Route> {
    vec![
        Route::new(Method::GET, "/healthz", health::alive)
            .about("health", "Whether the process answers")
            .access(Access::Open),
        Route::new(Method::GET, "/readyz", health::ready)
            .about("readiness", "Whether the server is ready for work")
            .access(Access::Open),
        Route::new(Method::GET, "/metrics", metrics::scrape)
            .about("metrics", "The caller's metrics, for Prometheus. Open under a `spout run` that has no token")
            .access(Access::Metrics),
        Route::new(Method::GET, "/v1/openapi.json", openapi).about("openapi", "This document").needs(Role::Viewer),
        Route::new(Method::GET, "/v1/whoami", auth::whoami).about("whoami", "Whose the token is").needs(Role::Viewer),
        Route::new(Method::GET, "/v1/fleet", fleet::show).about("fleet", "The fleet's servers").needs(Role::Viewer),
        Route::new(Method::GET, "/v1/files/{sha256}", files::find).about("findFile", "Whether the server has a file"),
        Route::new(Method::PUT, "/v1/files/{sha256}", files::put).about("putFile", "Send a file ahead of a deploy"),
        Route::new(Method::GET, "/v1/pipelines", status::list)
            .about("list", "The caller's pipelines")
            .needs(Role::Viewer),
        Route::new(Method::GET, "/v1/pipelines/{name}", status::show)
            .about("status", "Where a pipeline stands")
            .needs(Role::Viewer),
        Route::new(Method::PUT, "/v1/pipelines/{name}", deployments::deploy)
            .about("deploy", "Deploy a pipeline, and wait until it runs"),
        Route::new(Method::DELETE, "/v1/pipelines/{name}", deployments::remove)
            .about("remove", "Drain a pipeline and delete it"),
        Route::new(Method::POST, "/v1/pipelines/{name}/pause", steering::pause)
            .about("pause", "Start no more records")
            .needs(Role::Operator),
        Route::new(Method::POST, "/v1/pipelines/{name}/resume", steering::resume)
            .about("resume", "Undo a pause")
            .needs(Role::Operator),
        Route::new(Method::POST, "/v1/pipelines/{name}/seek", seek::seek)
            .about("seek", "Move partitions, and commit their new offsets")
            .needs(Role::Operator),
        Route::new(Method::POST, "/v1/pipelines/{name}/swap", swaps::swap)
            .about("swap", "Replace a plugin while records flow"),
        Route::new(Method::POST, "/v1/pipelines/{name}/rehearse", rehearsals::of_plugin)
            .about("rehearse", "Run a plugin beside the live one, and compare them"),
        Route::new(Method::POST, "/v1/pipelines/{name}/rehearse-file", rehearsals::of_file)
            .about("rehearseFile", "Run the stage that an edited pipeline file changes beside the live one"),
        Route::new(Method::POST, "/v1/pipelines/{name}/rollback", deployments::rollback)
            .about("rollback", "Return to the previous revision, or to one that is kept"),
        Route::new(Method::GET, "/v1/pipelines/{name}/file", history::file)
            .about("file", "The deployed pipeline file, with its credentials masked"),
        Route::new(Method::GET, "/v1/pipelines/{name}/history", history::read)
            .about("history", "Who has done what to a pipeline")
            .needs(Role::Viewer),
        Route::new(Method::POST, "/v1/pipelines/{name}/unstick", unstick::unstick)
            .about("unstick", "Retry or give up the record that blocks a partition")
            .needs(Role::Operator),
        Route::new(Method::GET, "/v1/pipelines/{name}/tap", tap::sample)
            .about("tap", "The next records, with their tuples")
            .needs(Role::Operator),
        Route::new(Method::GET, "/v1/pipelines/{name}/dead-letters", dead_letters::list)
            .about("deadLetters", "The records that were given up, grouped by error, or whole")
            .needs(Role::Operator),
        Route::new(Method::POST, "/v1/pipelines/{name}/dead-letters/redrive", dead_letters::redrive)
            .about("redrive", "Run the dead letters through the deployed plugins, and wait until that is done")
            .needs(Role::Operator),
        Route::new(Method::GET, "/v1/pipelines/{name}/state", state::entries)
            .about("state", "What the stages remember")
            .needs(Role::Operator),
        Route::new(Method::GET, "/v1/pipelines/{name}/logs", logs::read)
            .about("logs", "The latest log lines")
            .needs(Role::Viewer),
    ]
}

pub(super) fn router(server: Arc<Server>) -> Router {
    let mut router = Router::new().route("/", get(console::page)).route("/console/{file}", get(console::file));
    let gate = Gate::new(server.clone());
    for Route { path, access, handler, .. } in table() {
        router = router.route(path, handler.route_layer(from_fn_with_state((gate.clone(), path, access), auth::guard)));
    }
    let refuse = |status| move || async move { ApiError::new(status, "there is no such route; see /v1/openapi.json") };
    router
        .fallback(refuse(StatusCode::NOT_FOUND))
        .method_not_allowed_fallback(refuse(StatusCode::METHOD_NOT_ALLOWED))
        .with_state(server)
}

fn document() -> Value {
    let mut document = OpenApi::new();
    for route in table() {
        let mut operation = document.add(route.method.as_str(), route.path, route.id, route.summary);
        (route.describe)(&mut operation);
        route.access.describe(&mut operation);
    }
    document.finish()
}

async fn openapi() -> Json<&'static Value> {
    Json(&DOCUMENT)
}

impl Route {
    /// A route that needs the highest role, unless its row says that less will do.
    fn new<H, T: 'static, Arguments>(method: Method, path: &'static str, handler: H) -> Self
    where
        H: Handler<T, Arc<Server>> + Described<Arguments>,
    {
        let handler = on(MethodFilter::try_from(method.clone()).expect("a standard method"), handler);
        Self {
            method,
            path,
            access: Access::Token(Role::Deployer),
            handler,
            id: "",
            summary: "",
            describe: H::describe,
        }
    }

    fn about(self, id: &'static str, summary: &'static str) -> Self {
        Self { id, summary, ..self }
    }

    fn needs(self, role: Role) -> Self {
        self.access(Access::Token(role))
    }

    fn access(self, access: Access) -> Self {
        Self { access, ..self }
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;
    use std::{env, fs};

    use super::*;
    use crate::api::openapi::typescript;

    #[test]
    fn only_the_health_checks_are_open() {
        let open = table().into_iter().filter(|route| route.access == Access::Open);
        assert_eq!(open.map(|route| route.path).collect::<Vec<_>>(), ["/healthz", "/readyz"]);
    }

    #[test]
    fn a_viewer_may_call_no_route_that_changes_anything() {
        let mut changing = table().into_iter().filter(|route| !route.method.is_safe());
        assert!(changing.all(|route| matches!(route.access, Access::Token(role) if role > Role::Viewer)));
    }

    #[test]
    fn each_route_has_an_id_of_its_own_and_no_description_links_to_rust() {
        let ids: BTreeSet<_> = table().iter().map(|route| route.id).filter(|id| !id.is_empty()).collect();
        assert_eq!(ids.len(), table().len());
        assert!(!document().to_string().contains("[`"), "give that item a `#[schemars(description = ...)]`");
    }

    #[test]
    fn the_console_types_are_those_of_the_document() {
        let path = concat!(env!("CARGO_MANIFEST_DIR"), "/src/console/types.d.ts");
        let expected = typescript::declarations(&document());
        if env::var_os("SPOUT_REGENERATE").is_some() {
            fs::write(path, &expected).unwrap();
        }
        assert!(
            fs::read_to_string(path).unwrap() == expected,
            "{path} is stale: run `SPOUT_REGENERATE=1 cargo test --release --lib console_types`"
        );
    }
}
