//! The route that shows the fleet, and the means by which any server answers for all of it.

mod answering;
mod asking;
mod settling;

use std::sync::Arc;

use axum::extract::State;

pub(super) use self::answering::answer_calls;
pub(super) use self::asking::{Answered, BRIEF_PATIENCE, Question, ask_all, ask_all_with, successes};
pub(super) use self::settling::settle;
use super::bodies::{FleetServer, FleetStatus};
use super::http::Json;
use crate::fleet::Heartbeat;
use crate::server::Server;

pub(super) async fn show(State(server): State<Arc<Server>>) -> Json<FleetStatus> {
    let Some(fleet) = server.fleet() else { return Json(FleetStatus { id: None, servers: Vec::new(), trouble: None }) };
    let describe = |Heartbeat { name, version, state, .. }, is_this| FleetServer { name, version, state, is_this };
    let mut servers = Vec::from_iter(fleet.calls.peers().into_iter().map(|peer| describe(peer, false)));
    servers.push(describe(fleet.calls.own_heartbeat(), true));
    servers.sort_by(|a, b| a.name.cmp(&b.name));
    Json(FleetStatus { id: fleet.id(), servers, trouble: fleet.trouble() })
}
