//! Samples of live records, with the tuples made from them.

use std::time::{Duration, Instant};

use schemars::JsonSchema;
use serde::Serialize;

use super::broadcast::{Broadcast, Sample, Subscriber};
use super::outcome::{HeaderPairs, JsonText, Outcome};
use crate::invalid;
use crate::model::RateLimit;

const MAX_PER_SECOND: u32 = 1000;
const SECOND: Duration = Duration::from_secs(1);

/// A subscription to a pipeline's records, which ends when it is dropped. A slow reader misses some.
pub struct Tap {
    subscriber: Subscriber,
    /// The batch that is being shown, with the index of its next record.
    batch: Option<(Sample, usize)>,
    interval: Duration,
    limit: RateLimit,
}

/// A live record, with what the stages made of it.
#[derive(Serialize, JsonSchema)]
pub struct TappedRecord {
    /// The record's topic.
    topic: String,
    /// The record's partition.
    partition: i32,
    /// The record's offset.
    offset: i64,
    /// The record's timestamp, in Unix milliseconds.
    timestamp: Option<i64>,
    /// The record's key: null, text, or `{"base64": "..."}` for other bytes.
    #[schemars(with = "serde_json::Value")]
    key: JsonText,
    /// The record's value, in the same form.
    #[schemars(with = "serde_json::Value")]
    value: JsonText,
    /// Each header's name and value.
    #[schemars(with = "HeaderPairs")]
    headers: JsonText,
    #[serde(flatten)]
    outcome: Outcome,
}

impl Tap {
    pub(crate) fn new(broadcast: &Broadcast, per_second: u32) -> anyhow::Result<Self> {
        if !(1..=MAX_PER_SECOND).contains(&per_second) {
            return Err(invalid!("a tap takes 1 to {MAX_PER_SECOND} records a second"));
        }
        Ok(Self {
            subscriber: broadcast.subscribe_tap()?,
            batch: None,
            interval: SECOND / per_second,
            limit: RateLimit::new(SECOND),
        })
    }

    /// The next sample, as a line of JSON with no line break, or `None` if none comes in time.
    ///
    /// It has the record's `topic`, `partition`, `offset`, `timestamp`, `key`, `value` and `headers`, its `tuples`, and
    /// `error` if it was refused. This fails once the pipeline has ended.
    pub fn next(&mut self, timeout: Duration) -> anyhow::Result<Option<String>> {
        let deadline = Instant::now() + timeout.min(Duration::from_secs(u32::MAX.into()));
        loop {
            let now = Instant::now();
            let is_allowed = self.limit.allows(self.interval, now);
            if let Some((sample, index)) = self.batch.take().filter(|_| is_allowed) {
                let line = serde_json::to_string(&TappedRecord::of(&sample, index))?;
                self.batch = (index + 1 < sample.range.end).then_some((sample, index + 1));
                self.limit.charge(self.interval, now);
                return Ok(Some(line));
            }
            let Some(sample) = self.subscriber.next(deadline)? else { return Ok(None) };
            let first = sample.range.start;
            self.batch = Some((sample, first));
            if now >= deadline && !is_allowed {
                return Ok(None);
            }
        }
    }

    /// Waits until [`next`](Self::next) may have news: more records have come, or the pipeline has ended.
    #[doc(hidden)]
    pub async fn changed(&mut self) {
        self.subscriber.changed().await;
    }
}

impl TappedRecord {
    fn of(sample: &Sample, index: usize) -> Self {
        let tuples = sample.tuples.all();
        let record = tuples.records().get(index);
        let refusal = sample.refusal.as_ref().filter(|_| index + 1 == sample.range.end);
        Self {
            topic: record.topic.to_owned(),
            partition: record.partition,
            offset: record.offset,
            timestamp: record.timestamp,
            key: JsonText::of_value(record.key.into()),
            value: JsonText::of_value(record.value.into()),
            headers: JsonText::of_headers(record.headers),
            outcome: Outcome::of(tuples, index, refusal),
        }
    }
}
