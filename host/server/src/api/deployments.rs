//! The routes that deploy, roll back and remove pipelines.

use std::sync::Arc;

use axum::extract::{Path, State};
use schemars::JsonSchema;
use serde::Deserialize;

use super::auth::Target;
use super::bodies::{ChangeKind, Changed, Deploy};
use super::changes::{self, Terms};
use super::files;
use super::http::{Json, Reply, Unread};
use super::query::Query;
use crate::server::Server;
use crate::supervisor::{Applied, Command};
use crate::tenants::Caller;

#[derive(Deserialize, JsonSchema)]
pub(super) struct RollbackQuery {
    /// The revision to return to, in place of the previous one.
    to: Option<u64>,
}

pub(super) async fn deploy(
    State(server): State<Arc<Server>>,
    caller: Caller,
    Path(name): Path<String>,
    Query(terms): Query<Terms>,
    body: Unread<Deploy>,
) -> Reply<Changed> {
    let account = changes::uploader(&server, &caller)?;
    server.check_room(&account, &name)?;
    let (upload, permit) = files::receive_upload(&server, &account, body).await?;
    let hosted = server.find_or_add(&account, &name)?;
    let request = terms.request(&caller);
    let mut applied = hosted.ask(|reply| Command::Deploy { upload, permit, request, reply }).await?;
    let warnings = std::mem::take(&mut applied.warnings);
    let mut changed = terms.answer(&server, &hosted, applied).await?;
    changed.warnings.extend(warnings);
    Ok(Json(changed))
}

pub(super) async fn rollback(
    State(server): State<Arc<Server>>,
    caller: Caller,
    Target(hosted): Target,
    Query(RollbackQuery { to }): Query<RollbackQuery>,
    Query(terms): Query<Terms>,
) -> Reply<Changed> {
    changes::require_uploaded(&hosted)?;
    let applied = hosted.ask(|reply| Command::Rollback(to, terms.request(&caller), reply)).await?;
    Ok(Json(terms.answer(&server, &hosted, applied).await?))
}

pub(super) async fn remove(
    State(server): State<Arc<Server>>,
    caller: Caller,
    Target(hosted): Target,
    Query(terms): Query<Terms>,
) -> Reply<Changed> {
    changes::require_uploaded(&hosted)?;
    let request = terms.real_request(&caller)?;
    let failure = hosted.ask(|reply| Command::Remove(request, reply)).await?;
    let mut changed = terms.answer(&server, &hosted, Applied::plain(ChangeKind::Removed)).await?;
    changed.warnings.extend(failure);
    Ok(Json(changed))
}
