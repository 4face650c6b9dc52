//! The settings of topics that have refused a record, by which the next such record is refused without being sent.
//!
//! A refusal by the broker costs a whole batch, or a transaction. Only a record that the broker is sure to refuse is
//! refused here: in doubt, it is sent.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::{Duration, Instant};

use crate::kafka::produce::{Flaw, Outgoing};

/// While a topic is written, its limits are looked up again once they are this old.
const REFRESH_AFTER: Duration = Duration::from_secs(2);

/// Older limits are not applied, as the settings may have changed.
const VALID_FOR: Duration = Duration::from_secs(5);

/// A topic that has refused nothing for this long is not looked up any more.
const FORGET_AFTER: Duration = Duration::from_secs(600);

/// How far the broker's clock may be from this host's, in milliseconds.
const CLOCK_SKEW: i64 = 15 * 60 * 1000;

/// The header of a record batch, which counts against `max.message.bytes`.
const BATCH_HEADER: usize = 61;

/// What a topic's settings forbid. The default forbids nothing.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) struct TopicLimits {
    needs_key: bool,
    max_bytes: Option<usize>,
    /// How far a timestamp may be before and after the broker's time, in milliseconds.
    max_before: Option<i64>,
    max_after: Option<i64>,
}

impl TopicLimits {
    /// The size of a record that the producer compresses is not known before it is sent, so then there is no limit.
    pub(super) fn new(settings: &BTreeMap<String, String>, is_compressed: bool) -> Self {
        let setting = |name: &str| settings.get(name).map(String::as_str);
        let checks_timestamps = setting("message.timestamp.type") == Some("CreateTime");
        let max_distance = |name: &str| {
            let millis = setting(name).or(setting("message.timestamp.difference.max.ms"));
            millis.filter(|_| checks_timestamps)?.parse().ok()
        };
        Self {
            needs_key: setting("cleanup.policy").is_some_and(|policy| policy.contains("compact")),
            max_bytes: setting("max.message.bytes").filter(|_| !is_compressed).and_then(|bytes| bytes.parse().ok()),
            max_before: max_distance("message.timestamp.before.max.ms"),
            max_after: max_distance("message.timestamp.after.max.ms"),
        }
    }

    /// Why the broker is sure to refuse the record, if it is. `now` is in milliseconds since 1970.
    pub(super) fn flaw(&self, record: Outgoing<'_, '_>, now: i64) -> Option<Flaw> {
        let length = |bytes: Option<&[u8]>| bytes.map_or(0, <[u8]>::len);
        let headers: usize = record.headers.map(|(name, value)| name.len() + length(value)).sum();
        let bytes = BATCH_HEADER + length(record.key) + length(record.value) + headers;
        // A record with no timestamp, or with 0, gets the time of its writing.
        let age = record.timestamp.filter(|&time| time > 0).map_or(0, |time| now - time);
        let exceeds =
            |distance: i64, limit: Option<i64>| limit.is_some_and(|it| distance > it.saturating_add(CLOCK_SKEW));
        if self.max_bytes.is_some_and(|most| bytes > most) {
            Some(Flaw::Size)
        } else if self.needs_key && record.key.is_none() {
            Some(Flaw::Other)
        } else if exceeds(age, self.max_before) || exceeds(-age, self.max_after) {
            Some(Flaw::Timestamp)
        } else {
            None
        }
    }
}

/// The topics that have refused a record lately.
#[derive(Default)]
pub(super) struct RefusingTopics(HashMap<Arc<str>, RefusingTopic>);

struct RefusingTopic {
    refused_at: Instant,
    /// Its limits, and when they were read.
    limits: Option<(TopicLimits, Instant)>,
}

impl RefusingTopics {
    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(super) fn contains(&self, topic: &str) -> bool {
        self.0.contains_key(topic)
    }

    pub(super) fn note_refusal(&mut self, topic: &str, now: Instant) {
        self.0.entry(topic.into()).or_insert(RefusingTopic { refused_at: now, limits: None }).refused_at = now;
    }

    pub(super) fn set_limits(&mut self, topic: &str, limits: TopicLimits, now: Instant) {
        if let Some(topic) = self.0.get_mut(topic) {
            topic.limits = Some((limits, now));
        }
    }

    pub(super) fn limits(&self, topic: &str, now: Instant) -> Option<TopicLimits> {
        let (limits, read_at) = self.0.get(topic)?.limits?;
        (now < read_at + VALID_FOR).then_some(limits)
    }

    pub(super) fn needs_lookup(&self, topic: &str, now: Instant) -> bool {
        self.0.get(topic).is_some_and(|topic| topic.limits.is_none_or(|(_, read_at)| read_at + REFRESH_AFTER <= now))
    }

    pub(super) fn forget_old(&mut self, now: Instant) {
        self.0.retain(|_, topic| now < topic.refused_at + FORGET_AFTER);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const NOW: i64 = 1_800_000_000_000;

    fn limits(settings: &[(&str, &str)], is_compressed: bool) -> TopicLimits {
        TopicLimits::new(&settings.iter().map(|&(name, value)| (name.into(), value.into())).collect(), is_compressed)
    }

    fn flaw(limits: TopicLimits, bytes: usize, timestamp: i64) -> Option<Flaw> {
        let value = vec![0; bytes];
        let headers = &mut std::iter::empty();
        limits.flaw(Outgoing { key: None, value: Some(&value), timestamp: Some(timestamp), headers }, NOW)
    }

    #[test]
    fn only_a_record_that_is_not_compressed_is_refused_for_its_size() {
        let size = [("max.message.bytes", "1000")];
        assert_eq!([939, 940].map(|bytes| flaw(limits(&size, false), bytes, NOW)), [None, Some(Flaw::Size)]);
        assert_eq!(flaw(limits(&size, true), 5000, NOW), None);
    }

    #[test]
    fn only_a_timestamp_that_no_skew_of_clocks_explains_is_refused() {
        let with_type = |kind| {
            let before = ("message.timestamp.before.max.ms", "9223372036854775807");
            limits(&[("message.timestamp.type", kind), before, ("message.timestamp.after.max.ms", "1000")], false)
        };
        let flaws = [0, 1, NOW + CLOCK_SKEW, i64::MAX].map(|time| flaw(with_type("CreateTime"), 0, time));
        assert_eq!(flaws, [None, None, None, Some(Flaw::Timestamp)]);
        assert_eq!(flaw(with_type("LogAppendTime"), 0, i64::MAX), None);
    }

    #[test]
    fn limits_expire_unless_they_are_read_again() {
        let (mut topics, start) = (RefusingTopics::default(), Instant::now());
        topics.note_refusal("orders", start);
        topics.set_limits("orders", TopicLimits::default(), start);
        let known =
            |after| (topics.limits("orders", start + after).is_some(), topics.needs_lookup("orders", start + after));
        assert_eq!([Duration::ZERO, REFRESH_AFTER, VALID_FOR].map(known), [(true, false), (true, true), (false, true)]);
    }
}
