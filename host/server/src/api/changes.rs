//! What the routes that change a pipeline share: the caller's terms, and the answer.

use std::sync::Arc;

use schemars::JsonSchema;
use serde::Deserialize;

use super::bodies::{ChangeKind, Changed};
use super::fleet::settle;
use super::http::ApiError;
use super::query::Flag;
use crate::server::Server;
use crate::supervisor::{Applied, ChangeRequest, Hosted, Phase};
use crate::tenants::{Account, Caller};

#[derive(Default, Deserialize, JsonSchema)]
pub(super) struct Terms {
    /// Changes nothing: checks the change, and says what it would do.
    dry_run: Option<Flag>,
    /// Refuses the change unless this is still the current revision.
    if_revision: Option<u64>,
}

impl Terms {
    pub(super) fn request(&self, caller: &Caller) -> ChangeRequest {
        ChangeRequest { who: caller.name(), is_dry_run: self.is_dry_run(), if_revision: self.if_revision }
    }

    /// Refuses a dry run where there is none, as to ignore it would make the change.
    pub(super) fn real_request(&self, caller: &Caller) -> Result<ChangeRequest, ApiError> {
        if self.is_dry_run() {
            return Err(spouthost::invalid!("only a deploy and a rollback have a dry run").into());
        }
        Ok(self.request(caller))
    }

    /// The answer to a change. In a fleet it comes once every live server has followed, or has failed to.
    pub(super) async fn answer(
        &self,
        server: &Arc<Server>,
        hosted: &Hosted,
        applied: Applied,
    ) -> Result<Changed, ApiError> {
        let mut changed = Changed {
            name: hosted.name.clone(),
            tenant: hosted.tenant.clone(),
            change: applied.kind,
            revision: applied.revision.as_ref().map(|revision| revision.number),
            difference: Some(applied.difference).filter(|text| !text.is_empty()),
            pinned: applied.pinned,
            stage: None,
            sha256: None,
            servers: Vec::new(),
            behind: Vec::new(),
            warnings: Vec::new(),
        };
        if !self.is_dry_run() {
            changed.warnings.extend(why_nothing_flows(hosted, applied.kind));
            settle(server, hosted.id(), applied.revision, &mut changed).await?;
        }
        Ok(changed)
    }

    fn is_dry_run(&self) -> bool {
        self.dry_run.is_some_and(|Flag(is_set)| is_set)
    }
}

/// A warning, if the caller may think that records flow, and none do.
fn why_nothing_flows(hosted: &Hosted, change: ChangeKind) -> Option<String> {
    let (name, view) = (&hosted.name, hosted.view());
    match (change, view.phase) {
        (ChangeKind::Removed | ChangeKind::Paused, _) | (_, Phase::Starting | Phase::Running) => None,
        (_, Phase::Paused) => Some(format!("pipeline {name} stays paused until `spout resume`")),
        (ChangeKind::Resumed, _) | (_, Phase::Restarting) => Some(view.describe(name)),
        _ => None,
    }
}

/// Refuses to change what a watched folder would change back.
pub(super) fn require_uploaded(hosted: &Hosted) -> Result<(), ApiError> {
    hosted.account().filter(|_| hosted.is_watched()).map_or(Ok(()), |account| Err(from_folder(account)))
}

/// The tenant for which `caller` may upload.
pub(super) fn uploader(server: &Server, caller: &Caller) -> Result<Arc<Account>, ApiError> {
    server.storage()?;
    let account = server.account(caller)?;
    if account.rules().pipelines.is_some() { Err(from_folder(&account)) } else { Ok(account) }
}

fn from_folder(account: &Account) -> ApiError {
    ApiError::conflict(format!(
        "tenant {}'s pipelines come from a watched folder: change the files there",
        account.name
    ))
}
