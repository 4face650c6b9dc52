//! The routes that deploy and remove pipelines.

use std::collections::BTreeMap;
use std::sync::Arc;

use axum::body::{Body, Bytes};
use axum::extract::{Path, State};
use base64::prelude::{BASE64_STANDARD, Engine};
use serde::{Deserialize, Serialize};
use spouthost::invalid;
use tokio::sync::OwnedSemaphorePermit;

use super::account::Account;
use super::auth::{Caller, Target};
use super::hosted::Hosted;
use super::http::{self, ApiError, Json, MAX_UPLOAD_BYTES, Reply, blocking};
use super::server::Server;

#[derive(Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Upload {
    /// The text of the pipeline file.
    pub(crate) pipeline: String,
    /// In Base64, by the paths that the text writes.
    #[serde(default)]
    pub(crate) files: BTreeMap<String, String>,
}

/// The answer to a request that changes a pipeline.
#[derive(Deserialize, Serialize)]
pub(crate) struct Changed {
    pub(crate) name: String,
    pub(crate) tenant: Option<String>,
    pub(crate) change: Change,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) stage: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) sha256: Option<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) warnings: Vec<String>,
}

#[derive(Clone, Copy, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Change {
    Started,
    Restarted,
    Swapped,
    Unchanged,
    Removed,
    Paused,
    Resumed,
}

impl Changed {
    pub(super) fn new(hosted: &Hosted, change: Change) -> Self {
        let (name, tenant) = (hosted.name.clone(), hosted.tenant.clone());
        Self { name, tenant, change, stage: None, sha256: None, warnings: Vec::new() }
    }
}

pub(super) async fn deploy(
    State(server): State<Arc<Server>>,
    caller: Caller,
    Path(name): Path<String>,
    body: Body,
) -> Reply<Changed> {
    if server.is_single() {
        return Err(ApiError::conflict("`spout run` runs its own file only; `spout serve` takes deployments"));
    }
    let account = caller.account(&server)?;
    if account.rules().pipelines.is_some() {
        return Err(from_folder(&account));
    }
    let (body, turn) = receive(Some(&account), body).await?;
    let (text, files) = blocking(move || {
        let Upload { pipeline, files } = http::parse_json(&body)?;
        let decode = |(path, text): (String, String)| match BASE64_STANDARD.decode(text) {
            Ok(bytes) => Ok((path, bytes)),
            Err(_) => Err(invalid!("the file {path:?} is not in Base64")),
        };
        Ok((pipeline, files.into_iter().map(decode).collect::<anyhow::Result<_>>()?))
    })
    .await?;
    let hosted = server.find_or_add(&account, &name)?;
    let deploying = hosted.ask(move |supervisor| {
        let _turn = turn;
        supervisor.deploy(text, &files, None)
    });
    let changed = Changed::new(&hosted, deploying.await?);
    let warnings = hosted.view().pipeline.map(|pipeline| pipeline.warnings.clone()).unwrap_or_default();
    Ok(Json(Changed { warnings, ..changed }))
}

pub(super) async fn remove(Target(hosted): Target) -> Reply<Changed> {
    if hosted.account().is_none() {
        return Err(ApiError::conflict("`spout run` runs its pipeline until it gets SIGTERM or SIGINT"));
    }
    require_uploaded(&hosted)?;
    hosted.ask(|supervisor| supervisor.remove()).await?;
    Ok(Json(Changed::new(&hosted, Change::Removed)))
}

/// Reads an upload, when it is the tenant's turn. The turn should last for as long as the bytes do.
pub(super) async fn receive(
    account: Option<&Arc<Account>>,
    body: Body,
) -> Result<(Bytes, Option<OwnedSemaphorePermit>), ApiError> {
    http::check_length(&body, MAX_UPLOAD_BYTES)?;
    let turn = match account {
        Some(account) => account.uploads.clone().acquire_owned().await.ok(),
        None => None,
    };
    Ok((http::read_body(body, MAX_UPLOAD_BYTES).await?, turn))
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
