//! The routes that take plugins and other files one by one, and the reading of every upload.

use std::sync::Arc;

use axum::extract::{Path, State};
use spouthost::invalid;
use tokio::sync::OwnedSemaphorePermit;

use super::bodies::{Deploy, StoredFile};
use super::http::{ApiError, FileBytes, Json, MAX_UPLOAD_BYTES, Reply, Unread, blocking};
use super::{changes, upload};
use crate::server::Server;
use crate::spool::Spool;
use crate::store::check_sha256;
use crate::tenants::{Account, Caller};
use crate::upload::Upload;

pub(super) async fn find(
    State(server): State<Arc<Server>>,
    caller: Caller,
    Path(sha256): Path<String>,
) -> Reply<StoredFile> {
    let (account, storage) = (changes::uploader(&server, &caller)?, server.storage()?.clone());
    check_sha256(&sha256)?;
    Ok(Json(StoredFile { stored: blocking(move || Ok(storage.has_file(&account.name, &sha256))).await? }))
}

pub(super) async fn put(
    State(server): State<Arc<Server>>,
    caller: Caller,
    Path(sha256): Path<String>,
    body: Unread<FileBytes>,
) -> Reply<StoredFile> {
    let (account, storage) = (changes::uploader(&server, &caller)?, server.storage()?.clone());
    check_sha256(&sha256)?;
    let (mut file, permit) = receive(&server, Some(&account), body).await?;
    blocking(move || storage.put_file(&account.name, &sha256, file.whole()?).map(|()| drop(permit))).await?;
    Ok(Json(StoredFile { stored: true }))
}

/// Reads a body, once its tenant has a permit for it. The caller keeps the permit for as long as the bytes.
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

/// Like [`receive`], for a pipeline's text with its files, whether they come with it or came before.
pub(super) async fn receive_upload(
    server: &Server,
    account: &Arc<Account>,
    body: Unread<Deploy>,
) -> Result<(Upload, Option<OwnedSemaphorePermit>), ApiError> {
    let (body, permit) = receive(server, Some(account), body).await?;
    let (spool, storage, tenant) = (server.spool(), server.storage()?.clone(), account.name.clone());
    blocking(move || {
        let (mut upload, stored) = upload::read(body, spool)?;
        if !stored.is_empty() {
            // The files may have been sent to another server a moment ago.
            storage.catch_up()?;
        }
        for (path, sha256) in stored {
            let file = storage.file(&tenant, &sha256)?;
            let file = file.ok_or_else(|| invalid!("the server does not have the file {path:?}: send it again"))?;
            upload.add_stored(path, file)?;
        }
        Ok((upload, permit))
    })
    .await
}
