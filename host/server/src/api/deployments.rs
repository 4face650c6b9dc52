//! The routes that deploy and remove pipelines.

use std::sync::Arc;

use axum::extract::{Path, State};
use tokio::sync::OwnedSemaphorePermit;

use super::auth::Target;
use super::bodies::{ChangeKind, Changed, Deploy};
use super::http::{ApiError, Json, MAX_UPLOAD_BYTES, Reply, Unread, blocking};
use super::upload;
use crate::server::Server;
use crate::spool::Spool;
use crate::supervisor::{Command, Hosted, Phase};
use crate::tenants::{Account, Caller};

impl Changed {
    /// The answer has a warning if the caller may think that records flow, and none do.
    pub(super) fn new(hosted: &Hosted, change: ChangeKind) -> Self {
        let name = hosted.name.clone();
        let view = hosted.view();
        let warning = match (change, view.phase) {
            (ChangeKind::Removed | ChangeKind::Paused, _) | (_, Phase::Starting | Phase::Running) => None,
            (_, Phase::Paused) => Some(format!("pipeline {name} stays paused until `spout resume`")),
            (ChangeKind::Resumed, _) | (_, Phase::Restarting) => Some(view.describe(&name)),
            _ => None,
        };
        Self {
            name,
            tenant: hosted.tenant.clone(),
            change,
            stage: None,
            sha256: None,
            warnings: warning.into_iter().collect(),
        }
    }
}

pub(super) async fn deploy(
    State(server): State<Arc<Server>>,
    caller: Caller,
    Path(name): Path<String>,
    body: Unread<Deploy>,
) -> Reply<Changed> {
    if server.is_single() {
        return Err(ApiError::conflict("`spout run` runs its own file only; `spout serve` takes deployments"));
    }
    let account = server.account(&caller)?;
    if account.rules().pipelines.is_some() {
        return Err(from_folder(&account));
    }
    server.check_room(&account, &name)?;
    let (body, permit) = receive(&server, Some(&account), body).await?;
    let spool = server.spool();
    let (upload, permit) = blocking(move || Ok((upload::read(body, spool)?, permit))).await?;
    let hosted = server.find_or_add(&account, &name)?;
    let deploying = hosted.ask(|reply| Command::Deploy { upload, permit, reply });
    let mut changed = Changed::new(&hosted, deploying.await?);
    changed.warnings.extend(hosted.view().pipeline.iter().flat_map(|pipeline| pipeline.warnings.clone()));
    Ok(Json(changed))
}

pub(super) async fn remove(Target(hosted): Target) -> Reply<Changed> {
    require_uploaded(&hosted)?;
    let failure = hosted.ask(Command::Remove).await?;
    Ok(Json(Changed { warnings: failure.into_iter().collect(), ..Changed::new(&hosted, ChangeKind::Removed) }))
}

/// Reads an upload, once its tenant has a permit for it. The caller keeps the permit for as long as the bytes.
pub(super) async fn receive<T>(
    server: &Server,
    account: Option<&Arc<Account>>,
    body: Unread<T>,
) -> Result<(Spool, Option<OwnedSemaphorePermit>), ApiError> {
    body.check_length(MAX_UPLOAD_BYTES)?;
    let uploads = account.map_or(&server.uploads, |account| &account.uploads);
    let permit = uploads.clone().acquire_owned().await.ok();
    Ok((body.spool(MAX_UPLOAD_BYTES, server.spool()).await?, permit))
}

/// Refuses to change what a watched folder would change back.
pub(super) fn require_uploaded(hosted: &Hosted) -> Result<(), ApiError> {
    match hosted.account() {
        Some(account) if account.rules().pipelines.is_some() && hosted.view().file.is_some() => {
            Err(from_folder(account))
        }
        _ => Ok(()),
    }
}

fn from_folder(account: &Account) -> ApiError {
    ApiError::conflict(format!(
        "tenant {}'s pipelines come from a watched folder: change the files there",
        account.name
    ))
}
