//! Answers the questions of the fleet's other servers. They have checked their callers' tokens.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use serde_json::value::RawValue;
use tokio::sync::mpsc::UnboundedReceiver;
use tokio::time::timeout;

use super::asking::{Call, Question, Reply};
use super::settling::Settle;
use crate::api::http::blocking;
use crate::api::{logs, rehearsals, seek, state, status, tap, unstick};
use crate::fleet::{Fleet, IncomingCall};
use crate::server::Server;

/// While an answer takes its time, the caller is told so this often.
const STILL_WORKING: Duration = Duration::from_millis(700);

pub(in crate::api) async fn answer_calls(server: Arc<Server>, mut calls: UnboundedReceiver<IncomingCall>) {
    while let Some((call, fleet)) = calls.recv().await.zip(server.fleet()) {
        tokio::spawn(answer_call(server.clone(), fleet.clone(), Arc::new(call)));
    }
}

async fn answer_call(server: Arc<Server>, fleet: Arc<Fleet>, call: Arc<IncomingCall>) {
    let send = |body| {
        let (fleet, call) = (fleet.clone(), call.clone());
        // A caller that hears nothing says so itself.
        tokio::spawn(blocking(move || fleet.calls.answer(&call, body)));
    };
    let mut answer = pin!(dispatch(server, &call.body));
    loop {
        match timeout(STILL_WORKING, &mut answer).await {
            Ok(body) => return send(Some(body.unwrap_or_else(not_understood))),
            Err(_) => send(None),
        }
    }
}

async fn dispatch(server: Arc<Server>, body: &str) -> Option<String> {
    let Call { name, question } = serde_json::from_str(body).ok()?;
    match name.as_str() {
        Settle::NAME => answer::<Settle>(server, &question).await,
        status::Statuses::NAME => answer::<status::Statuses>(server, &question).await,
        logs::NewLines::NAME => answer::<logs::NewLines>(server, &question).await,
        seek::SeekOwned::NAME => answer::<seek::SeekOwned>(server, &question).await,
        unstick::UnstickOwned::NAME => answer::<unstick::UnstickOwned>(server, &question).await,
        tap::TakeSamples::NAME => answer::<tap::TakeSamples>(server, &question).await,
        state::ReadState::NAME => answer::<state::ReadState>(server, &question).await,
        rehearsals::RehearsePlugin::NAME => answer::<rehearsals::RehearsePlugin>(server, &question).await,
        rehearsals::RehearseRelease::NAME => answer::<rehearsals::RehearseRelease>(server, &question).await,
        _ => None,
    }
}

async fn answer<Q: Question>(server: Arc<Server>, question: &RawValue) -> Option<String> {
    let question: Q = serde_json::from_str(question.get()).ok()?;
    let reply: Reply<_> = question.answer(server).await.map_err(|error| (error.status.as_u16(), error.message));
    serde_json::to_string(&reply).ok()
}

fn not_understood() -> String {
    let reply: Reply<()> = Err((502, "it runs a version of Spout that cannot do this".into()));
    serde_json::to_string(&reply).expect("plain data")
}
