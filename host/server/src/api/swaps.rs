//! The routes that swap, rehearse and roll back plugins.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use axum::body::Body;
use axum::extract::State;
use spouthost::invalid;
use spouthost::swap::Rehearsal;

use super::auth::Target;
use super::bodies::{ChangeKind, Changed};
use super::deployments;
use super::http::{ApiError, Json, Params, Reply, blocking};
use crate::server::Server;
use crate::supervisor::{Candidate, Hosted};
use crate::tenants;

const DEFAULT_REHEARSAL: Duration = Duration::from_secs(30);
const MAX_PROBATION: Duration = Duration::from_secs(7 * 24 * 3600);

pub(super) async fn swap(
    State(server): State<Arc<Server>>,
    Target(hosted): Target,
    params: Params,
    body: Body,
) -> Reply<Changed> {
    deployments::require_uploaded(&hosted)?;
    let candidate = receive_candidate(&server, &hosted, &params, body).await?;
    let sha256 = Some(candidate.plugin.sha256().to_owned());
    let (change, stage) = if hosted.account().is_some() {
        hosted.ask(move |supervisor| supervisor.swap(candidate)).await?
    } else {
        let (control, span) = (hosted.control()?, hosted.span.clone());
        let versions = blocking(move || span.in_scope(|| control.swap(candidate.into_swap(&control)?))).await?;
        (ChangeKind::Swapped, versions.stage)
    };
    Ok(Json(Changed { stage: Some(stage), sha256, ..Changed::new(&hosted, change) }))
}

pub(super) async fn rehearse(
    State(server): State<Arc<Server>>,
    Target(hosted): Target,
    params: Params,
    body: Body,
) -> Reply<Rehearsal> {
    let time = params.duration("for")?.unwrap_or(DEFAULT_REHEARSAL);
    let candidate = receive_candidate(&server, &hosted, &params, body).await?;
    let (control, span) = (hosted.control()?, hosted.span.clone());
    Ok(Json(blocking(move || span.in_scope(|| control.rehearse(candidate.into_swap(&control)?, time))).await?))
}

pub(super) async fn rollback(Target(hosted): Target) -> Reply<Changed> {
    deployments::require_uploaded(&hosted)?;
    let change = if hosted.account().is_some() {
        hosted.ask(|supervisor| supervisor.rollback()).await?
    } else {
        let (control, span) = (hosted.control()?, hosted.span.clone());
        blocking(move || span.in_scope(|| control.rollback(None))).await.map(|_| ChangeKind::Swapped)?
    };
    Ok(Json(Changed::new(&hosted, change)))
}

async fn receive_candidate(
    server: &Server,
    hosted: &Hosted,
    params: &Params,
    body: Body,
) -> Result<Candidate, ApiError> {
    let setting = |pair: &str| {
        let (name, value) = pair.split_once('=').ok_or_else(|| invalid!("a setting is written as NAME=VALUE"))?;
        Ok((name.trim().to_owned(), value.to_owned()))
    };
    let settings = params.all("set").map(setting).collect::<anyhow::Result<_>>()?;
    let (stage, probation) = (params.get("stage").map(String::from), params.duration("probation")?);
    if probation.is_some_and(|time| time.is_zero() || time > MAX_PROBATION) {
        return Err(invalid!("a probation lasts from 1ms to a week").into());
    }
    let account = hosted.account().cloned();
    let (mut wasm, _permit) = deployments::receive(server, account.as_ref(), body).await?;
    blocking(move || {
        let plugin = match account {
            Some(account) => account.compile(wasm.whole()?, &[]),
            None => tenants::compile(wasm.whole()?, &[]),
        };
        Ok(Candidate {
            plugin: plugin.context("the new plugin is refused")?,
            wasm,
            stage,
            settings,
            probation,
            _permit,
        })
    })
    .await
}
