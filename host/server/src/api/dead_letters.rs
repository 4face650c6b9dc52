//! The routes that list a pipeline's dead letters, and run them again. Each ends if its caller hangs up.

use std::sync::Arc;

use axum::extract::State;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::value::RawValue;
use spouthost::config::Pipeline;
use spouthost::dead_letter::{self, Overview, Page, Redriven, Scope};
use spouthost::invalid;

use super::auth::Target;
use super::bodies::{Action, DeadLetters, Redrive};
use super::history;
use super::http::{ApiError, Json, Reply, blocking};
use super::openapi::{Operation, Output};
use super::query::Query;
use crate::server::Server;
use crate::supervisor::Command;
use crate::tenants::Caller;

/// The most whole letters in one answer.
pub const MAX_LETTERS: u32 = 1000;

/// A redrive that fell short has this status, so that a client that looks no further does not take it for a success.
const FELL_SHORT: StatusCode = StatusCode::UNPROCESSABLE_ENTITY;

#[derive(Deserialize, JsonSchema)]
pub(super) struct LettersQuery {
    /// The most whole letters to give. A pipeline with `samples = false` gives none.
    #[schemars(range(min = 1, max = MAX_LETTERS))]
    letters: Option<u32>,
    /// Gives the letters that follow an answer with this `next`, or the first if it is empty, and no overview.
    after: Option<String>,
}

pub(super) struct RedriveAnswer(Redriven);

struct CancelOnDrop(Arc<Scope>);

pub(super) async fn list(
    State(server): State<Arc<Server>>,
    caller: Caller,
    Target(hosted): Target,
    Query(query): Query<LettersQuery>,
) -> Reply<DeadLetters> {
    if query.letters.map_or(query.after.is_some(), |limit| !(1..=MAX_LETTERS).contains(&limit)) {
        return Err(invalid!("`letters` is from 1 to {MAX_LETTERS}, and `after` needs it").into());
    }
    let pipeline = match hosted.view().pipeline.filter(|_| hosted.control().is_ok()) {
        Some(running) => running,
        None => hosted.ask(Command::Describe).await?,
    };
    let turn = match hosted.account() {
        Some(account) => account.listings.clone().acquire_owned().await.ok(),
        None => None,
    };
    let scope = Arc::new(Scope::new(hosted.account().map(|account| account.tenant.clone())));
    let _cancel = CancelOnDrop(scope.clone());
    let span = hosted.span.clone();
    let read = move || {
        let _turn = turn;
        span.in_scope(|| read(&pipeline, &scope, &query))
    };
    let found = blocking(read).await?;
    if !found.letters.is_empty() {
        history::note(&server, &hosted, &caller, Action::Read, "read dead letters").await;
    }
    Ok(Json(found))
}

fn read(pipeline: &Pipeline, scope: &Scope, query: &LettersQuery) -> anyhow::Result<DeadLetters> {
    let after = query.after.as_deref();
    let page = query.letters.map(|limit| Page::read(pipeline, scope, after.unwrap_or_default(), limit as usize));
    let (letters, next) = page.transpose()?.map(|page| (page.letters, page.next)).unwrap_or_default();
    let overview = after.is_none().then(|| Overview::read(pipeline, scope)).transpose()?;
    let warning = overview.as_ref().and_then(|_| dead_letter::overwrite_warning(pipeline, scope));
    Ok(DeadLetters {
        topic: dead_letter::topic(pipeline)?.into(),
        overview,
        letters: letters.into_iter().map(RawValue::from_string).collect::<Result<_, _>>()?,
        next,
        has_state: pipeline.changelog().is_some(),
        redrive_warnings: warning.into_iter().collect(),
    })
}

pub(super) async fn redrive(
    Target(hosted): Target,
    caller: Caller,
    Json(Redrive { skip_superseded, state }): Json<Redrive>,
) -> Result<RedriveAnswer, ApiError> {
    let permit = hosted.ask(Command::Redrive).await?;
    let _guard = permit.guard();
    Ok(RedriveAnswer(blocking(move || permit.run(&caller.name(), skip_superseded, state.is_some())).await?))
}

impl IntoResponse for RedriveAnswer {
    fn into_response(self) -> Response {
        (if self.0.error.is_some() { FELL_SHORT } else { StatusCode::OK }, Json(self.0)).into_response()
    }
}

impl Output for RedriveAnswer {
    fn describe(operation: &mut Operation<'_>) {
        operation.answers_json::<Redriven>();
        operation.answers_json_with::<Redriven>(FELL_SHORT.as_u16(), "Not every letter was run, and `error` says why");
    }
}

impl Drop for CancelOnDrop {
    fn drop(&mut self) {
        self.0.cancel();
    }
}
