//! Who is calling, and which pipeline they mean.

use std::sync::Arc;

use axum::extract::{FromRequestParts, Path, Request, State};
use axum::http::request::Parts;
use axum::http::{HeaderMap, StatusCode, header};
use axum::middleware::Next;
use axum::response::Response;
use serde_json::{Value, json};
use spouthost::config::Token;
use spouthost::invalid;

use super::account::Account;
use super::hosted::Hosted;
use super::http::{ApiError, Json, Params};
use super::routes::Access;
use super::server::Server;

/// The owner of a request's token.
#[derive(Clone)]
pub(crate) struct Caller {
    is_admin: bool,
    /// With none, it is an admin who named no tenant, and sees all.
    tenant: Option<String>,
}

/// The pipeline that a request's path names. It is one that the caller sees.
pub(crate) struct Target(pub(crate) Arc<Hosted>);

impl Caller {
    pub(crate) fn admin() -> Self {
        Self { is_admin: true, tenant: None }
    }

    pub(super) fn tenant(name: &str) -> Self {
        Self { is_admin: false, tenant: Some(name.into()) }
    }

    pub(crate) fn sees(&self, hosted: &Hosted) -> bool {
        self.tenant.is_none() || self.tenant == hosted.tenant
    }

    pub(super) fn acts_for(&self, tenant: &str) -> bool {
        self.tenant.as_ref().is_none_or(|own| own == tenant)
    }

    /// The one tenant that it acts for.
    pub(super) fn account(&self, server: &Server) -> Result<Arc<Account>, ApiError> {
        match &server.accounts(self)[..] {
            [account] => Ok(account.clone()),
            _ => Err(invalid!("say which tenant this is for, with --tenant or ?tenant=").into()),
        }
    }

    fn naming(self, tenant: Option<&str>, server: &Server) -> Result<Self, ApiError> {
        let Some(tenant) = tenant else { return Ok(self) };
        if !self.acts_for(tenant) {
            return Err(ApiError::new(StatusCode::FORBIDDEN, "only the admin's token can act for another tenant"));
        }
        let caller = Self { tenant: Some(tenant.into()), ..self };
        if server.accounts(&caller).is_empty() {
            return Err(ApiError::new(StatusCode::NOT_FOUND, format!("there is no tenant {tenant:?}")));
        }
        Ok(caller)
    }
}

/// Stands before every route, and reads nothing of the body.
pub(super) async fn guard(
    State((server, access)): State<(Arc<Server>, Access)>,
    params: Params,
    mut request: Request,
    next: Next,
) -> Result<Response, ApiError> {
    let caller = match access {
        Access::Open => return Ok(next.run(request).await),
        Access::Metrics if !server.takes_tokens() => Caller::admin(),
        Access::Metrics | Access::Token => {
            identify(&server, request.headers())?.naming(params.get("tenant"), &server)?
        }
    };
    if server.is_stopping() && !request.method().is_safe() {
        return Err(ApiError::stopping());
    }
    let busy = |_| ApiError::new(StatusCode::TOO_MANY_REQUESTS, "this tenant has too many requests under way");
    let account = caller.account(&server).ok().filter(|_| !caller.is_admin);
    let _turn = account.map(|account| account.requests.clone().try_acquire_owned().map_err(busy)).transpose()?;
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

pub(super) async fn whoami(State(server): State<Arc<Server>>, caller: Caller) -> Json<Value> {
    let tenants: Vec<_> = server.accounts(&caller).iter().map(|account| account.name.clone()).collect();
    let mode = if server.is_single() { "run" } else { "serve" };
    Json(json!({ "mode": mode, "admin": caller.is_admin, "tenants": tenants }))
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
