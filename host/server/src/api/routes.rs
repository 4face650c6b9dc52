//! Every route, and who may call it.

use std::sync::Arc;

use axum::Router;
use axum::handler::Handler;
use axum::http::{Method, StatusCode, header};
use axum::middleware::from_fn_with_state;
use axum::response::IntoResponse;
use axum::routing::{MethodFilter, MethodRouter, on};

use super::auth::Access;
use super::http::ApiError;
use super::{auth, deployments, health, logs, metrics, status, steering, swaps, tap, unstick};
use crate::console;
use crate::server::Server;

const OPENAPI: &str = include_str!("openapi.json");

struct Route {
    method: Method,
    path: &'static str,
    access: Access,
    handler: MethodRouter<Arc<Server>>,
}

fn table() -> Vec<Route> {
    vec![
        route(Method::GET, "/", Access::Open, console::page),
        route(Method::GET, "/console/{file}", Access::Open, console::file),
        route(Method::GET, "/healthz", Access::Open, health::alive),
        route(Method::GET, "/readyz", Access::Open, health::ready),
        route(Method::GET, "/metrics", Access::Metrics, metrics::scrape),
        route(Method::GET, "/v1/openapi.json", Access::Token, openapi),
        route(Method::GET, "/v1/whoami", Access::Token, auth::whoami),
        route(Method::GET, "/v1/pipelines", Access::Token, status::list),
        route(Method::GET, "/v1/pipelines/{name}", Access::Token, status::show),
        route(Method::PUT, "/v1/pipelines/{name}", Access::Token, deployments::deploy),
        route(Method::DELETE, "/v1/pipelines/{name}", Access::Token, deployments::remove),
        route(Method::POST, "/v1/pipelines/{name}/pause", Access::Token, steering::pause),
        route(Method::POST, "/v1/pipelines/{name}/resume", Access::Token, steering::resume),
        route(Method::POST, "/v1/pipelines/{name}/seek", Access::Token, steering::seek),
        route(Method::POST, "/v1/pipelines/{name}/swap", Access::Token, swaps::swap),
        route(Method::POST, "/v1/pipelines/{name}/rehearse", Access::Token, swaps::rehearse),
        route(Method::POST, "/v1/pipelines/{name}/rollback", Access::Token, swaps::rollback),
        route(Method::GET, "/v1/pipelines/{name}/logs", Access::Token, logs::read),
        route(Method::POST, "/v1/pipelines/{name}/unstick", Access::Token, unstick::unstick),
        route(Method::GET, "/v1/pipelines/{name}/tap", Access::Token, tap::sample),
    ]
}

pub(super) fn router(server: Arc<Server>) -> Router {
    let mut router = Router::new();
    for Route { method, path, access, handler } in table() {
        tracing::trace!("route {method} {path}");
        router = router.route(path, handler.route_layer(from_fn_with_state((server.clone(), access), auth::guard)));
    }
    let refuse = |status| move || async move { ApiError::new(status, "there is no such route; see /v1/openapi.json") };
    router
        .fallback(refuse(StatusCode::NOT_FOUND))
        .method_not_allowed_fallback(refuse(StatusCode::METHOD_NOT_ALLOWED))
        .with_state(server)
}

fn route<T: 'static>(
    method: Method,
    path: &'static str,
    access: Access,
    handler: impl Handler<T, Arc<Server>>,
) -> Route {
    let filter = MethodFilter::try_from(method.clone()).expect("a standard method");
    Route { method, path, access, handler: on(filter, handler) }
}

async fn openapi() -> impl IntoResponse {
    ([(header::CONTENT_TYPE, "application/json")], OPENAPI)
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    /// The end-to-end tests take their routes from the document, so this is what makes them miss none.
    #[test]
    fn the_openapi_document_has_every_route_and_says_which_are_open() {
        let document: serde_json::Value = serde_json::from_str(OPENAPI).unwrap();
        let mut documented = BTreeSet::new();
        for (path, item) in document["paths"].as_object().unwrap() {
            for (method, operation) in item.as_object().unwrap().iter().filter(|(key, _)| *key != "parameters") {
                let is_open = operation["security"].as_array().is_some_and(Vec::is_empty);
                documented.insert((method.to_uppercase(), path.as_str(), is_open));
            }
        }
        let is_console_file = |route: &Route| {
            route.access == Access::Open && !route.path.starts_with("/v1") && document["paths"][route.path].is_null()
        };
        let routes = table().into_iter().filter(|route| !is_console_file(route));
        let routes: BTreeSet<_> =
            routes.map(|route| (route.method.to_string(), route.path, route.access == Access::Open)).collect();
        assert_eq!(routes, documented);
        let open: Vec<_> = routes.iter().filter(|(.., is_open)| *is_open).map(|(_, path, _)| *path).collect();
        assert_eq!(open, ["/healthz", "/readyz"]);
    }
}
