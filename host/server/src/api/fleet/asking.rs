//! Puts one question to every server. With no fleet, that is this server alone.

use std::collections::BTreeMap;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use axum::http::StatusCode;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use tokio::sync::oneshot;
use tokio::time::{Instant, sleep};

use crate::api::http::ApiError;
use crate::fleet::{Fleet, SILENT_AFTER, ServerState};
use crate::server::Server;

/// How often a caller looks whether a server that it waits for has gone.
const TICK: Duration = Duration::from_millis(200);

/// The patience for what people watch, which one frozen server should not hold up.
pub(in crate::api) const BRIEF_PATIENCE: Duration = Duration::from_millis(2500);

/// What each server answers for its own part. A new one is listed in `answering`.
pub(in crate::api) trait Question: Clone + Serialize + DeserializeOwned + Send + Sync + 'static {
    /// What the question is called between servers, which must never change.
    const NAME: &str;
    /// For how long a server may show no sign of answering. By default, that is until it would no longer act.
    const PATIENCE: Duration = SILENT_AFTER;

    type Answer: Serialize + DeserializeOwned + Send;

    fn answer(self, server: Arc<Server>) -> impl Future<Output = Result<Self::Answer, ApiError>> + Send;

    /// Whether these answers will do, so that the other servers need not be waited for.
    fn has_enough(&self, _answers: &[Answered<Self::Answer>]) -> bool {
        false
    }
}

/// What one server said, or why it said nothing.
pub(in crate::api) struct Answered<T> {
    /// There is none without a fleet.
    pub(in crate::api) server: Option<String>,
    pub(in crate::api) result: Result<T, ApiError>,
}

/// A question on its way to the other servers.
#[derive(Deserialize, Serialize)]
pub(super) struct Call {
    pub(super) name: String,
    pub(super) question: Box<RawValue>,
}

/// An answer on its way back. A refusal has its status and its message.
pub(super) type Reply<T> = Result<T, (u16, String)>;

pub(in crate::api) async fn ask_all<Q: Question>(server: &Arc<Server>, question: Q) -> Vec<Answered<Q::Answer>> {
    ask_all_with(server, &question, question.clone().answer(server.clone())).await
}

/// Like [`ask_all`], with `own` as this server's answer. The answers are in the order of the servers' names.
pub(in crate::api) async fn ask_all_with<Q: Question>(
    server: &Server,
    question: &Q,
    own: impl Future<Output = Result<Q::Answer, ApiError>>,
) -> Vec<Answered<Q::Answer>> {
    let Some(fleet) = server.fleet() else { return vec![Answered { server: None, result: own.await }] };
    let mut answers = ask_fleet(fleet, question, own).await;
    answers.sort_by(|a, b| a.server.cmp(&b.server));
    answers
}

async fn ask_fleet<Q: Question>(
    fleet: &Fleet,
    question: &Q,
    own: impl Future<Output = Result<Q::Answer, ApiError>>,
) -> Vec<Answered<Q::Answer>> {
    let peers = Vec::from_iter(fleet.calls.peers().into_iter().filter(|peer| peer.state != ServerState::Silent));
    let body = serde_json::value::to_raw_value(question).map(|question| Call { name: Q::NAME.into(), question });
    let (mut call, send) =
        fleet.calls.call(&peers, body.and_then(|call| serde_json::to_string(&call)).expect("plain data"));
    let (sent, mut failure) = oneshot::channel();
    if !peers.is_empty() {
        tokio::task::spawn_blocking(move || send().map_err(|error| sent.send(format!("{error:#}"))));
    }
    let mut why_silent = "it does not answer".to_owned();
    // Each server that has yet to answer, with when it last showed a sign of that.
    let mut waiting = BTreeMap::from_iter(peers.into_iter().map(|peer| (peer.instance, (peer.name, Instant::now()))));
    let (mut own, mut has_own) = (pin!(own), false);
    let mut answers = Vec::new();
    while !(has_own && waiting.is_empty() || question.has_enough(&answers)) {
        tokio::select! {
            biased;
            result = &mut own, if !has_own => {
                has_own = true;
                answers.push(Answered { server: Some(fleet.name().into()), result });
            }
            Some((instance, body)) = call.answers.recv() => match body {
                Some(body) => answers.extend(waiting.remove(&instance).map(|(name, _)| Answered::parse(name, &body))),
                None => waiting.get_mut(&instance).into_iter().for_each(|(_, heard_at)| *heard_at = Instant::now()),
            },
            () = sleep(TICK) => {
                why_silent = failure.try_recv().map_or(why_silent, |why| format!("it cannot be asked: {why}"));
                // A server that has stopped, or has started again, has nothing to say.
                let known = fleet.calls.peers();
                waiting.retain(|instance, _| known.iter().any(|peer| peer.instance == *instance));
                for (_, (name, _)) in waiting.extract_if(.., |_, (_, heard_at)| heard_at.elapsed() > Q::PATIENCE) {
                    let result = Err(ApiError::new(StatusCode::GATEWAY_TIMEOUT, &why_silent));
                    answers.push(Answered { server: Some(name), result });
                }
            }
        }
    }
    answers
}

impl<T: DeserializeOwned> Answered<T> {
    fn parse(server: String, body: &str) -> Self {
        let reply: Reply<T> =
            serde_json::from_str(body).unwrap_or(Err((502, "its answer is of another version of Spout".into())));
        let refusal =
            |(status, why)| ApiError::new(StatusCode::from_u16(status).unwrap_or(StatusCode::BAD_GATEWAY), why);
        Self { server: Some(server), result: reply.map_err(refusal) }
    }
}

impl<T> Answered<T> {
    /// The answer, or an error that names its server.
    pub(in crate::api) fn named(self) -> Result<T, ApiError> {
        self.result.map_err(|error| match self.server {
            Some(server) => ApiError::new(error.status, format!("server {server}: {}", error.message)),
            None => error,
        })
    }
}

/// Every answer, or the first failure. A server on which the pipeline does not run has no part in it, unless none runs it.
pub(in crate::api) fn successes<T>(answers: Vec<Answered<T>>) -> Result<Vec<T>, ApiError> {
    let runs_somewhere = answers.iter().any(|answer| answer.result.is_ok());
    let has_no_part =
        |answer: &Answered<T>| answer.result.as_ref().is_err_and(|error| error.status == StatusCode::CONFLICT);
    answers.into_iter().filter(|answer| !(runs_somewhere && has_no_part(answer))).map(Answered::named).collect()
}
