//! The routes that pause and resume.

use std::sync::Arc;

use axum::extract::State;

use super::auth::Target;
use super::bodies::{ChangeKind, Changed};
use super::changes::Terms;
use super::http::{Json, Reply};
use crate::server::Server;
use crate::supervisor::{Applied, Command, Hosted};
use crate::tenants::Caller;

pub(super) async fn pause(State(server): State<Arc<Server>>, caller: Caller, Target(hosted): Target) -> Reply<Changed> {
    set_paused(&server, &caller, &hosted, true).await
}

pub(super) async fn resume(
    State(server): State<Arc<Server>>,
    caller: Caller,
    Target(hosted): Target,
) -> Reply<Changed> {
    set_paused(&server, &caller, &hosted, false).await
}

async fn set_paused(server: &Arc<Server>, caller: &Caller, hosted: &Arc<Hosted>, paused: bool) -> Reply<Changed> {
    let terms = Terms::default();
    hosted.ask(|reply| Command::SetPaused(paused, terms.request(caller), reply)).await?;
    let kind = if paused { ChangeKind::Paused } else { ChangeKind::Resumed };
    Ok(Json(terms.answer(server, hosted, Applied::plain(kind)).await?))
}
