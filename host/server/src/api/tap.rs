//! The route that samples live records. The tap lasts as long as the request, so a client that dies leaves none.

use std::sync::Arc;
use std::time::Duration;

use axum::extract::State;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use spouthost::invalid;
use tokio::time::{Instant, timeout_at};

use super::auth::Target;
use super::bodies::{Action, Samples};
use super::fleet::{Answered, BRIEF_PATIENCE, Question, ask_all, successes};
use super::history;
use super::http::{ApiError, Json, Reply, blocking};
use super::query::{DurationText, Query};
use crate::pipeline_id::PipelineId;
use crate::server::Server;
use crate::tenants::Caller;

/// The most samples in one answer.
pub const MAX_SAMPLES: u32 = 1000;
const DEFAULT_SAMPLES: u32 = 10;
const MAX_TIME: Duration = Duration::from_secs(60);
const DEFAULT_TIME: Duration = Duration::from_secs(1);
/// An answer takes no more samples once it is this large.
const MAX_BYTES: usize = 4 << 20;

#[derive(Deserialize, JsonSchema)]
pub(super) struct TapQuery {
    /// The most records to give.
    #[schemars(range(min = 1, max = MAX_SAMPLES), extend("default" = DEFAULT_SAMPLES))]
    limit: Option<u32>,
    /// How long to wait for them, up to 60s.
    #[serde(rename = "for")]
    #[schemars(extend("default" = format!("{DEFAULT_TIME:?}")))]
    time: Option<DurationText>,
}

/// Has a server sample its own partitions.
#[derive(Clone, Deserialize, Serialize)]
pub(super) struct TakeSamples {
    pipeline: PipelineId,
    limit: u32,
    time: Duration,
}

pub(super) async fn sample(
    State(server): State<Arc<Server>>,
    caller: Caller,
    Target(hosted): Target,
    Query(query): Query<TapQuery>,
) -> Reply<Samples> {
    let limit = query.limit.unwrap_or(DEFAULT_SAMPLES);
    let time = query.time.map_or(DEFAULT_TIME, |DurationText(time)| time);
    if !(1..=MAX_SAMPLES).contains(&limit) || time > MAX_TIME {
        return Err(invalid!("a tap takes a `limit` of 1 to {MAX_SAMPLES} records, `for` up to {MAX_TIME:?}").into());
    }
    let mut answers = ask_all(&server, TakeSamples { pipeline: hosted.id(), limit, time }).await;
    // Samples are never all of the records, so those of some servers will do.
    if answers.iter().any(|answer| answer.result.is_ok()) {
        answers.retain(|answer| answer.result.is_ok());
    }
    let mut samples = Vec::from_iter(successes(answers)?.into_iter().flat_map(|of_one| of_one.into_iter().enumerate()));
    samples.sort_by_key(|(place, _)| *place);
    history::note(&server, &hosted, &caller, Action::Tap, "tapped live records").await;
    Ok(Json(Samples { samples: samples.into_iter().map(|(_, sample)| sample).take(limit as usize).collect() }))
}

impl Question for TakeSamples {
    const NAME: &str = "take-samples";
    const PATIENCE: Duration = BRIEF_PATIENCE;

    type Answer = Vec<Box<RawValue>>;

    async fn answer(self, server: Arc<Server>) -> Result<Self::Answer, ApiError> {
        let Self { pipeline, limit, time } = self;
        let control = server.pipeline(&pipeline)?.control()?;
        let mut tap = blocking(move || control.tap(limit)).await?;

        let deadline = Instant::now() + time;
        let mut samples = Vec::new();
        let mut bytes = 0;
        while samples.len() < limit as usize && bytes < MAX_BYTES {
            match tap.next(Duration::ZERO).map_err(|error| ApiError::conflict(error.to_string()))? {
                Some(line) => {
                    bytes += line.len();
                    samples.push(RawValue::from_string(line).map_err(anyhow::Error::new)?);
                }
                None if Instant::now() >= deadline => break,
                None => _ = timeout_at(deadline, tap.changed()).await,
            }
        }
        Ok(samples)
    }

    /// A short tap waits for all, or the server that is asked would always fill it alone.
    fn has_enough(&self, answers: &[Answered<Self::Answer>]) -> bool {
        let count: usize = answers.iter().flat_map(|answer| &answer.result).map(Vec::len).sum();
        self.time > DEFAULT_TIME && count >= self.limit as usize
    }
}
