//! The routes that run a plugin, or an edited pipeline file, beside the live one.

use std::sync::Arc;
use std::time::Duration;

use axum::extract::State;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use spouthost::swap::{Cost, Rehearsal};

use super::auth::Target;
use super::bodies::{Action, Deploy};
use super::fleet::{Answered, Question, ask_all, ask_all_with, successes};
use super::http::{ApiError, Json, Reply, Unread, Wasm, blocking};
use super::query::{DurationText, Query};
use super::swaps::{self, CandidateQuery};
use super::{files, history};
use crate::pipeline_id::PipelineId;
use crate::release::Release;
use crate::server::Server;
use crate::supervisor::{Candidate, CandidateFile, Command, Hosted};
use crate::tenants::Caller;

const DEFAULT_TIME: Duration = Duration::from_secs(30);

#[derive(Deserialize, JsonSchema)]
pub(super) struct RehearsalQuery {
    /// How long to compare the plugins. The answer comes afterwards.
    #[serde(rename = "for")]
    #[schemars(extend("default" = format!("{DEFAULT_TIME:?}")))]
    time: Option<DurationText>,
}

/// Has another server rehearse a plugin on its own partitions.
#[derive(Clone, Deserialize, Serialize)]
pub(super) struct RehearsePlugin {
    pipeline: PipelineId,
    query: CandidateQuery,
    /// The plugin among the tenant's files, unless it is built in.
    sha256: Option<String>,
    time: Duration,
}

/// Has a server rehearse the one stage in which a release differs from what runs.
#[derive(Clone, Deserialize, Serialize)]
pub(super) struct RehearseRelease {
    pipeline: PipelineId,
    release: Release,
    time: Duration,
}

pub(super) async fn of_plugin(
    State(server): State<Arc<Server>>,
    caller: Caller,
    Target(hosted): Target,
    Query(query): Query<CandidateQuery>,
    Query(time): Query<RehearsalQuery>,
    body: Unread<Wasm>,
) -> Reply<Rehearsal> {
    let time = time.duration();
    let candidate = swaps::receive_candidate(&server, &hosted, query.clone(), None, body).await?;
    let (candidate, sha256) = share(&server, &hosted, candidate).await?;
    let question = RehearsePlugin { pipeline: hosted.id(), query, sha256, time };
    let answers = ask_all_with(&server, &question, rehearse(hosted.clone(), candidate, time)).await;
    report(&server, &hosted, &caller, answers).await
}

pub(super) async fn of_file(
    State(server): State<Arc<Server>>,
    caller: Caller,
    Target(hosted): Target,
    Query(time): Query<RehearsalQuery>,
    body: Unread<Deploy>,
) -> Reply<Rehearsal> {
    let account = hosted.account().ok_or_else(|| ApiError::conflict("`spout run` rehearses only plugins"))?;
    let (upload, _permit) = files::receive_upload(&server, account, body).await?;
    let release = hosted.ask(|reply| Command::StageUpload(upload, reply)).await?;
    let answers = ask_all(&server, RehearseRelease { pipeline: hosted.id(), release, time: time.duration() }).await;
    report(&server, &hosted, &caller, answers).await
}

/// Gives the fleet an uploaded candidate's file, and returns its SHA-256.
async fn share(
    server: &Server,
    hosted: &Hosted,
    mut candidate: Candidate,
) -> Result<(Candidate, Option<String>), ApiError> {
    let (storage, tenant) = (server.fleet().and(server.storage().ok()).cloned(), hosted.id().tenant);
    blocking(move || {
        let (Some(storage), CandidateFile::Uploaded(spool)) = (storage, &mut candidate.file) else {
            return Ok((candidate, None));
        };
        let sha256 = candidate.plugin.sha256().to_owned();
        storage.put_file(&tenant, &sha256, spool.whole()?)?;
        Ok((candidate, Some(sha256)))
    })
    .await
}

async fn rehearse(hosted: Arc<Hosted>, candidate: Candidate, time: Duration) -> Result<Rehearsal, ApiError> {
    let control = hosted.control()?;
    blocking(move || {
        let _entered = hosted.span.enter();
        let limits = hosted.account().map(|account| account.rules().limits);
        control.rehearse(candidate.into_swap(&control, limits)?, time)
    })
    .await
}

async fn report(
    server: &Server,
    hosted: &Hosted,
    caller: &Caller,
    answers: Vec<Answered<Rehearsal>>,
) -> Reply<Rehearsal> {
    let report = successes(answers)?.into_iter().reduce(add).unwrap_or_default();
    let Rehearsal { stage, records, changed, failing, candidate, .. } = &report;
    let version = candidate.sha256.as_deref().unwrap_or_default();
    let summary =
        format!("rehearsed {version:.12} as {stage}: {records} records, {changed} changed, {failing} failing");
    history::note(server, hosted, caller, Action::Rehearse, &summary).await;
    Ok(Json(report))
}

fn add(mut sum: Rehearsal, other: Rehearsal) -> Rehearsal {
    let share = other.records as f64 / (sum.records + other.records).max(1) as f64;
    let add_cost = |sum: &mut Cost, other: Cost| {
        sum.micros_per_record += (other.micros_per_record - sum.micros_per_record) * share;
        sum.memory = sum.memory.max(other.memory);
    };
    add_cost(&mut sum.live, other.live);
    add_cost(&mut sum.candidate, other.candidate);
    sum.records += other.records;
    sum.same += other.same;
    sum.changed += other.changed;
    sum.failing += other.failing;
    sum.fixed += other.fixed;
    sum.missed += other.missed;
    sum.samples.extend(other.samples);
    sum
}

impl RehearsalQuery {
    fn duration(&self) -> Duration {
        self.time.map_or(DEFAULT_TIME, |DurationText(time)| time)
    }
}

impl Question for RehearsePlugin {
    const NAME: &str = "rehearse-plugin";

    type Answer = Rehearsal;

    async fn answer(self, server: Arc<Server>) -> Result<Rehearsal, ApiError> {
        let (hosted, storage, mut spool) =
            (server.pipeline(&self.pipeline)?, server.storage()?.clone(), server.spool());
        let account = hosted.account().cloned();
        let candidate = blocking(move || {
            if let Some(sha256) = &self.sha256 {
                storage.catch_up()?;
                spool.append_all(storage.require_file(&self.pipeline.tenant, sha256)?)?;
            }
            self.query.compile(account.as_deref(), spool)
        });
        rehearse(hosted, candidate.await?, self.time).await
    }
}

impl Question for RehearseRelease {
    const NAME: &str = "rehearse-release";

    type Answer = Rehearsal;

    async fn answer(self, server: Arc<Server>) -> Result<Rehearsal, ApiError> {
        let hosted = server.pipeline(&self.pipeline)?;
        let swap = hosted.ask(|reply| Command::SwapFor(self.release, reply)).await?;
        let control = hosted.control()?;
        blocking(move || hosted.span.in_scope(|| control.rehearse(swap, self.time))).await
    }
}
