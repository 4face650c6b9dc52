//! The route that samples live records. The tap lasts as long as the request, so a client that dies leaves none.

use std::time::Duration;

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::value::RawValue;
use spouthost::invalid;
use tokio::time::{Instant, timeout_at};

use super::auth::Target;
use super::bodies::Samples;
use super::http::{ApiError, Json, Reply, blocking};
use super::query::{DurationText, Query};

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

pub(super) async fn sample(Target(hosted): Target, Query(query): Query<TapQuery>) -> Reply<Samples> {
    let limit = query.limit.unwrap_or(DEFAULT_SAMPLES);
    let time = query.time.map_or(DEFAULT_TIME, |DurationText(time)| time);
    if !(1..=MAX_SAMPLES).contains(&limit) || time > MAX_TIME {
        return Err(invalid!("a tap takes a `limit` of 1 to {MAX_SAMPLES} records, `for` up to {MAX_TIME:?}").into());
    }
    let control = hosted.control()?;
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
    Ok(Json(Samples { samples }))
}
