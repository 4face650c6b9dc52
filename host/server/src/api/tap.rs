//! The route that samples live records. The tap lasts as long as the request, so a client that dies leaves none.

use std::time::{Duration, Instant};

use serde_json::value::RawValue;
use spouthost::invalid;

use super::auth::Target;
use super::bodies::Samples;
use super::http::{ApiError, Json, Params, Reply, blocking};

/// The most samples in one answer.
pub const MAX_SAMPLES: u32 = 1000;
const MAX_TIME: Duration = Duration::from_secs(60);
/// An answer takes no more samples once it is this large.
const MAX_BYTES: usize = 4 << 20;
const POLL: Duration = Duration::from_millis(20);

pub(super) async fn sample(Target(hosted): Target, params: Params) -> Reply<Samples> {
    let (limit, time) =
        (params.parse("limit")?.unwrap_or(10), params.duration("for")?.unwrap_or(Duration::from_secs(1)));
    if !(1..=MAX_SAMPLES).contains(&limit) || time > MAX_TIME {
        return Err(invalid!("a tap takes a `limit` of 1 to {MAX_SAMPLES} records, `for` up to {MAX_TIME:?}").into());
    }
    let control = hosted.control()?;
    let mut tap = blocking(move || control.tap(limit)).await?;
    let (deadline, mut samples, mut bytes) = (Instant::now() + time, Vec::new(), 0);
    while samples.len() < limit as usize && bytes < MAX_BYTES {
        match tap.next(Duration::ZERO).map_err(|error| ApiError::conflict(error.to_string()))? {
            Some(line) => {
                bytes += line.len();
                samples.push(RawValue::from_string(line).map_err(anyhow::Error::new)?);
            }
            None if Instant::now() >= deadline => break,
            None => tokio::time::sleep(POLL).await,
        }
    }
    Ok(Json(Samples { samples }))
}
