//! Who is calling, and which pipeline they mean.

use std::net::SocketAddr;
use std::sync::Arc;

use axum::extract::{FromRequestParts, Path, Request, State};
use axum::http::request::Parts;
use axum::http::{HeaderMap, StatusCode, header};
use axum::middleware::Next;
use axum::response::Response;
use schemars::JsonSchema;
use serde::Deserialize;
use spouthost::config::{Role, Token};
use spouthost::invalid;

use super::bodies::{Identity, Mode};
use super::connections::Place;
use super::http::{ApiError, Json};
use super::openapi::{HandlerArgument, Operation};
use super::query::Query;
use super::refusals::RefusalLog;
use crate::error::Error;
use crate::server::Server;
use crate::supervisor::Hosted;
use crate::tenants::Caller;

/// Who may call a route.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Access {
    /// Anybody.
    Open,
    /// Any token, but open under a `spout run` that has none.
    Metrics,
    /// A tenant's token of at least this role, for its own pipelines, or the admin's.
    Token(Role),
}

/// What all routes' guards share.
pub(super) struct Gate {
    server: Arc<Server>,
    /// Anybody can cause these, so they have a log of their own, and cannot crowd out the others.
    unknown: Arc<RefusalLog>,
    forbidden: Arc<RefusalLog>,
}

/// The address that a request's connection comes from.
#[derive(Clone, Copy)]
pub(super) struct Peer(pub(super) SocketAddr);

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
        match self {
            Self::Open => return operation.needs_no_token(),
            Self::Metrics => operation.needs_role(Role::Viewer),
            Self::Token(role) => operation.needs_role(role),
        }
        operation.takes_query::<TenantQuery>();
        operation.may_fail();
    }
}

impl Gate {
    pub(super) fn new(server: Arc<Server>) -> Arc<Self> {
        let unknown = RefusalLog::new("with a missing or wrong token");
        Arc::new(Self { server, unknown, forbidden: RefusalLog::new("that their tokens may not make") })
    }

    /// The caller of `request`, if its role is at least `needed`, and it may act for the `tenant` that it names.
    fn admit(&self, request: &Request, route: &str, needed: Role, tenant: Option<&str>) -> Result<Caller, ApiError> {
        let caller = identify(&self.server, request.headers()).map_err(|why| {
            self.unknown.note(format_args!("refused {}: {why}", describe(request, route)));
            ApiError::new(StatusCode::UNAUTHORIZED, why)
        })?;
        let (name, role) = (caller.name(), caller.role);
        let forbid = |why: &str| {
            let owner = caller.own_tenant().unwrap_or_default();
            self.forbidden
                .note(format_args!("refused {} by tenant {owner}'s `{name}`: {why}", describe(request, route)));
            ApiError::new(StatusCode::FORBIDDEN, why)
        };
        let acting = tenant.map_or(Some(caller.clone()), |tenant| caller.clone().acting_for(tenant));
        let acting = acting.ok_or_else(|| forbid("only the admin's token can act for another tenant"))?;
        if role < needed {
            return Err(forbid(&format!(
                "this needs a token with the role {needed}, and `{name}` has the role {role}"
            )));
        }
        match tenant.filter(|_| self.server.accounts(&acting).is_empty()) {
            Some(tenant) => Err(ApiError::new(StatusCode::NOT_FOUND, format!("there is no tenant {tenant:?}"))),
            None => Ok(acting),
        }
    }
}

/// Runs before every route's handler, and reads nothing of the body.
pub(super) async fn guard(
    State((gate, route, access)): State<(Arc<Gate>, &'static str, Access)>,
    Query(query): Query<TenantQuery>,
    mut request: Request,
    next: Next,
) -> Result<Response, ApiError> {
    let server = &gate.server;
    let caller = match access {
        Access::Open => return Ok(next.run(request).await),
        _ if server.is_joining() => {
            return Err(Error::Unavailable("the server has yet to join its fleet; its log says why".into()).into());
        }
        Access::Metrics if !server.takes_tokens() => Caller::admin(),
        Access::Metrics => gate.admit(&request, route, Role::Viewer, query.tenant.as_deref())?,
        Access::Token(needed) => gate.admit(&request, route, needed, query.tenant.as_deref())?,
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

fn identify(server: &Server, headers: &HeaderMap) -> Result<Caller, &'static str> {
    if !server.takes_tokens() {
        return Err("only health and metrics are served, as `spout run` was started with no SPOUT_TOKEN");
    }
    let shown = headers.get(header::AUTHORIZATION).and_then(|value| value.to_str().ok()?.split_once(' '));
    let Some((_, token)) = shown.filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer")) else {
        return Err("a token is needed: set SPOUT_TOKEN, pass --token, or send `Authorization: Bearer TOKEN`");
    };
    Token::new(token).ok().and_then(|token| server.identify(&token)).ok_or("the token is wrong")
}

/// A request for the log. It names the route and not the URL, into which a caller may have put a token.
fn describe(request: &Request, route: &str) -> String {
    let peer = request.extensions().get().map(|Peer(address)| format!(" from {address}")).unwrap_or_default();
    format!("{} {route}{peer}", request.method())
}

pub(super) async fn whoami(State(server): State<Arc<Server>>, caller: Caller) -> Json<Identity> {
    let tenants: Vec<_> = server.accounts(&caller).iter().map(|account| account.name.clone()).collect();
    let mode = if server.is_single() { Mode::Run } else { Mode::Serve };
    Json(Identity { mode, admin: caller.is_admin, name: caller.name(), role: caller.role, tenants })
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
            (None, _) => Err(ApiError::no_pipeline(&name)),
            _ => Err(ApiError::several_pipelines(&name)),
        }
    }
}

impl HandlerArgument for Caller {}

impl HandlerArgument for Target {}
