//! Who is calling, and which pipeline they mean.

use std::sync::Arc;

use axum::extract::{FromRequestParts, Path, Request, State};
use axum::http::request::Parts;
use axum::http::{HeaderMap, StatusCode, header};
use axum::middleware::Next;
use axum::response::Response;
use schemars::JsonSchema;
use serde::Deserialize;
use spouthost::config::Token;
use spouthost::invalid;

use super::bodies::{Identity, Mode};
use super::connections::Place;
use super::http::{ApiError, Json};
use super::openapi::{HandlerArgument, Operation};
use super::query::Query;
use crate::error::Error;
use crate::server::Server;
use crate::supervisor::Hosted;
use crate::tenants::Caller;

/// Who may call a route.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Access {
    /// Anybody.
    Open,
    /// Like `Token`, but open under a `spout run` that has none.
    Metrics,
    /// A tenant, for its own pipelines, or the admin.
    Token,
}

/// The pipeline that a request's path names. It is one that the caller sees.
pub(super) struct Target(pub(super) Arc<Hosted>);

#[derive(Deserialize, JsonSchema)]
pub(super) struct TenantQuery {
    /// The tenant that the admin acts for.
    tenant: Option<String>,
}

impl Access {
    /// Adds what [`guard`] reads and answers.
    pub(super) fn describe(self, operation: &mut Operation<'_>) {
        if self == Self::Open {
            operation.needs_no_token();
        } else {
            operation.takes_query::<TenantQuery>();
            operation.may_fail();
        }
    }
}

/// Runs before every route's handler, and reads nothing of the body.
pub(super) async fn guard(
    State((server, access)): State<(Arc<Server>, Access)>,
    Query(query): Query<TenantQuery>,
    mut request: Request,
    next: Next,
) -> Result<Response, ApiError> {
    let caller = match access {
        Access::Open => return Ok(next.run(request).await),
        Access::Metrics if !server.takes_tokens() => Caller::admin(),
        Access::Metrics | Access::Token => {
            let caller = identify(&server, request.headers())?;
            match &query.tenant {
                Some(tenant) => act_for(tenant, caller, &server)?,
                None => caller,
            }
        }
    };
    let _busy = request.extensions_mut().remove::<Place>().map(|place| place.begin_request(&caller));
    if server.is_stopping() && !request.method().is_safe() {
        return Err(Error::stopping().into());
    }
    let busy = |_| ApiError::new(StatusCode::TOO_MANY_REQUESTS, "this tenant has too many requests under way");
    let account = server.account(&caller).ok().filter(|_| !caller.is_admin);
    let _permit = account.map(|account| account.requests.clone().try_acquire_owned().map_err(busy)).transpose()?;
    request.extensions_mut().insert(caller);
    Ok(next.run(request).await)
}

fn identify(server: &Server, headers: &HeaderMap) -> Result<Caller, ApiError> {
    let refuse = |why: &str| ApiError::new(StatusCode::UNAUTHORIZED, why);
    if !server.takes_tokens() {
        return Err(refuse("only health and metrics are served, as `spout run` was started with no SPOUT_TOKEN"));
    }
    let shown = headers.get(header::AUTHORIZATION).and_then(|value| value.to_str().ok()?.split_once(' '));
    let Some((_, token)) = shown.filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer")) else {
        return Err(refuse("a token is needed: set SPOUT_TOKEN, pass --token, or send `Authorization: Bearer TOKEN`"));
    };
    Token::new(token).ok().and_then(|token| server.identify(&token)).ok_or_else(|| refuse("the token is wrong"))
}

fn act_for(tenant: &str, caller: Caller, server: &Server) -> Result<Caller, ApiError> {
    let Some(caller) = caller.acting_for(tenant) else {
        return Err(ApiError::new(StatusCode::FORBIDDEN, "only the admin's token can act for another tenant"));
    };
    if server.accounts(&caller).is_empty() {
        return Err(ApiError::new(StatusCode::NOT_FOUND, format!("there is no tenant {tenant:?}")));
    }
    Ok(caller)
}

pub(super) async fn whoami(State(server): State<Arc<Server>>, caller: Caller) -> Json<Identity> {
    let tenants: Vec<_> = server.accounts(&caller).iter().map(|account| account.name.clone()).collect();
    let mode = if server.is_single() { Mode::Run } else { Mode::Serve };
    Json(Identity { mode, admin: caller.is_admin, tenants })
}

impl<S: Sync> FromRequestParts<S> for Caller {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self, ApiError> {
        parts.extensions.get().cloned().ok_or_else(|| ApiError::new(StatusCode::UNAUTHORIZED, "a token is needed"))
    }
}

impl FromRequestParts<Arc<Server>> for Target {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, server: &Arc<Server>) -> Result<Self, ApiError> {
        let caller = Caller::from_request_parts(parts, server).await?;
        let name = Path::<String>::from_request_parts(parts, server).await;
        let Path(name) = name.map_err(|_| invalid!("a pipeline's name is UTF-8"))?;
        let mut found = server.pipelines(&caller).into_iter().filter(|hosted| hosted.name == name);
        match (found.next(), found.next()) {
            (Some(hosted), None) => Ok(Self(hosted)),
            (None, _) => Err(ApiError::new(StatusCode::NOT_FOUND, format!("there is no pipeline {name:?}"))),
            _ => Err(invalid!("several tenants have a pipeline {name:?}: say which, with --tenant or ?tenant=").into()),
        }
    }
}

impl HandlerArgument for Caller {}

impl HandlerArgument for Target {}
