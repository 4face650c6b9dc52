//! The routes that swap, rehearse and roll back plugins.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use axum::body::Body;
use axum::extract::State;
use spouthost::invalid;
use spouthost::swap::{Rehearsal, Swap};

use super::auth::Target;
use super::bodies::Changed;
use super::deployments;
use super::http::{ApiError, Json, Params, Reply, blocking};
use crate::server::Server;
use crate::supervisor::{Candidate, Command, Hosted};
use crate::tenants;

const DEFAULT_REHEARSAL: Duration = Duration::from_secs(30);

pub(super) async fn swap(
    State(server): State<Arc<Server>>,
    Target(hosted): Target,
    params: Params,
    body: Body,
) -> Reply<Changed> {
    deployments::require_uploaded(&hosted)?;
    let candidate = receive_candidate(&server, &hosted, &params, body).await?;
    let sha256 = Some(candidate.plugin.sha256().to_owned());
    let (change, stage) = hosted.ask(|reply| Command::Swap(candidate, reply)).await?;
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
    let control = hosted.control()?;
    let rehearse = move || {
        let _entered = hosted.span.enter();
        control.rehearse(candidate.into_swap(&control)?, time)
    };
    Ok(Json(blocking(rehearse).await?))
}

pub(super) async fn rollback(Target(hosted): Target) -> Reply<Changed> {
    deployments::require_uploaded(&hosted)?;
    let change = hosted.ask(Command::Rollback).await?;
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
    let stage = params.get("stage").map(String::from);
    let probation = params.duration("probation")?;
    if probation.is_some_and(|time| time.is_zero() || time > Swap::LONGEST_PROBATION) {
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
