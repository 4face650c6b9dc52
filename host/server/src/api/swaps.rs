//! The routes that swap, rehearse and roll back plugins.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use axum::extract::State;
use schemars::JsonSchema;
use serde::Deserialize;
use spouthost::invalid;
use spouthost::swap::{Rehearsal, Swap};

use super::auth::Target;
use super::bodies::Changed;
use super::deployments;
use super::http::{ApiError, Json, Reply, Unread, Wasm, blocking};
use super::query::{DurationText, Query};
use crate::server::Server;
use crate::supervisor::{Candidate, Command, Hosted};
use crate::tenants;

const DEFAULT_REHEARSAL: Duration = Duration::from_secs(30);

#[derive(Deserialize, JsonSchema)]
pub(super) struct CandidateQuery {
    /// The stage to replace, if there are several.
    stage: Option<String>,
    /// NAME=VALUE, in place of the live setting of that name.
    #[serde(default)]
    set: Vec<String>,
}

#[derive(Deserialize, JsonSchema)]
pub(super) struct SwapQuery {
    /// For this long, such as 1m, a failure of the new plugin rolls the swap back.
    probation: Option<DurationText>,
}

#[derive(Deserialize, JsonSchema)]
pub(super) struct RehearsalQuery {
    /// How long to compare the plugins. The answer comes afterwards.
    #[serde(rename = "for")]
    #[schemars(extend("default" = format!("{DEFAULT_REHEARSAL:?}")))]
    time: Option<DurationText>,
}

pub(super) async fn swap(
    State(server): State<Arc<Server>>,
    Target(hosted): Target,
    Query(query): Query<CandidateQuery>,
    Query(SwapQuery { probation }): Query<SwapQuery>,
    body: Unread<Wasm>,
) -> Reply<Changed> {
    deployments::require_uploaded(&hosted)?;
    let probation = probation.map(|DurationText(time)| time);
    let candidate = receive_candidate(&server, &hosted, query, probation, body).await?;
    let sha256 = Some(candidate.plugin.sha256().to_owned());
    let (change, stage) = hosted.ask(|reply| Command::Swap(candidate, reply)).await?;
    Ok(Json(Changed { stage: Some(stage), sha256, ..Changed::new(&hosted, change) }))
}

pub(super) async fn rehearse(
    State(server): State<Arc<Server>>,
    Target(hosted): Target,
    Query(query): Query<CandidateQuery>,
    Query(RehearsalQuery { time }): Query<RehearsalQuery>,
    body: Unread<Wasm>,
) -> Reply<Rehearsal> {
    let time = time.map_or(DEFAULT_REHEARSAL, |DurationText(time)| time);
    let candidate = receive_candidate(&server, &hosted, query, None, body).await?;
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
    CandidateQuery { stage, set }: CandidateQuery,
    probation: Option<Duration>,
    body: Unread<Wasm>,
) -> Result<Candidate, ApiError> {
    let setting = |pair: &String| {
        let (name, value) = pair.split_once('=').ok_or_else(|| invalid!("a setting is written as NAME=VALUE"))?;
        Ok((name.trim().to_owned(), value.to_owned()))
    };
    let settings = set.iter().map(setting).collect::<anyhow::Result<_>>()?;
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
