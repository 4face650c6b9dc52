//! Samples of live records, with the tuples made from them.

use std::time::{Duration, Instant};

use super::broadcast::{Broadcast, Sample, Subscriber};
use super::outcome::{self, write_member};
use crate::batch::Value;
use crate::invalid;
use crate::model::{RateLimit, json};

const MAX_PER_SECOND: u32 = 1000;
const SECOND: Duration = Duration::from_secs(1);

/// A subscription to a pipeline's records, which ends when it is dropped. It misses the records that it is too slow for.
pub struct Tap {
    subscriber: Subscriber,
    /// The batch that is being shown, with the index of its next record.
    batch: Option<(Sample, usize)>,
    interval: Duration,
    limit: RateLimit,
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
                let line = describe(&sample, index);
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
}

fn describe(sample: &Sample, index: usize) -> String {
    let tuples = sample.tuples.all();
    let record = tuples.records().get(index);
    let mut line = vec![b'{'];
    json::write_coordinates(&record, &mut line);
    write_member("timestamp", record.timestamp.map_or(Value::Null, Value::Integer), &mut line);
    write_member("key", record.key.into(), &mut line);
    write_member("value", record.value.into(), &mut line);
    line.extend_from_slice(br#","headers":"#);
    json::write_headers(record.headers, &mut line);
    line.push(b',');
    outcome::write(tuples, index, sample.refusal.as_ref().filter(|_| index + 1 == sample.range.end), &mut line);
    line.push(b'}');
    String::from_utf8_lossy(&line).into_owned()
}
