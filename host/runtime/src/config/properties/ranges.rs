//! Numbers, of which Java takes more than librdkafka does.

use std::ops::RangeInclusive;

use super::translate::Meaning;
use crate::config::spelling::quote;

const INT: i64 = i32::MAX as i64;
const DAY_MS: i64 = 86_400_000;
const HOUR_MS: i64 = 3_600_000;

/// What librdkafka takes, where Java takes more and the nearest number does as well.
const RANGES: [(&str, RangeInclusive<i64>); 23] = [
    ("auto.commit.interval.ms", 0..=DAY_MS),
    ("batch.size", 1..=INT),
    ("connections.max.idle.ms", 0..=INT),
    ("fetch.max.bytes", 0..=INT - 512),
    ("fetch.min.bytes", 1..=100_000_000),
    ("fetch.wait.max.ms", 0..=300_000),
    ("linger.ms", 0..=900_000),
    ("max.in.flight.requests.per.connection", 1..=1_000_000),
    ("max.partition.fetch.bytes", 1..=1_000_000_000),
    ("max.poll.interval.ms", 1..=DAY_MS),
    ("message.max.bytes", 1000..=1_000_000_000),
    ("metadata.max.age.ms", 1..=DAY_MS),
    ("metadata.recovery.rebootstrap.trigger.ms", 0..=INT),
    ("reconnect.backoff.max.ms", 0..=HOUR_MS),
    ("reconnect.backoff.ms", 0..=HOUR_MS),
    ("request.timeout.ms", 1..=900_000),
    ("retry.backoff.max.ms", 1..=300_000),
    ("retry.backoff.ms", 1..=300_000),
    ("sasl.oauthbearer.assertion.claim.exp.seconds", 1..=INT),
    ("socket.connection.setup.timeout.ms", 1000..=INT),
    ("socket.receive.buffer.bytes", 0..=100_000_000),
    ("socket.send.buffer.bytes", 0..=100_000_000),
    ("transaction.timeout.ms", 1000..=INT),
];

/// The nearest that librdkafka takes, if `value` is a number that only Java does.
pub(super) fn nearest(name: &str, value: &str) -> Option<Meaning> {
    let (_, range) = RANGES.iter().find(|(known, _)| *known == name)?;
    let number = value.parse().ok().filter(|number| *number >= 0 && !range.contains(number))?;
    Some(within(name, number, range))
}

/// One codec's level, as librdkafka counts it.
pub(super) fn compression_level(name: &str, value: &str) -> Result<Meaning, String> {
    let (java, ours) = match name {
        "compression.gzip.level" => (-1..=9, -1..=9),
        "compression.lz4.level" => (-1..=17, -1..=12),
        _ => (-131_072..=22, 1..=12),
    };
    let expected = || format!("expected a whole number from {} to {}, not {}", java.start(), java.end(), quote(value));
    match value.parse().ok().filter(|level| java.contains(level)).ok_or_else(expected)? {
        // To Java these mean the codec's default, which for LZ4 is its fast compressor.
        9 if name == "compression.lz4.level" => Ok(Meaning::Unset),
        0 if name == "compression.zstd.level" => Ok(Meaning::Unset),
        level => Ok(within(name, level, &ours)),
    }
}

fn within(name: &str, number: i64, range: &RangeInclusive<i64>) -> Meaning {
    let nearest = number.clamp(*range.start(), *range.end());
    let pair = (name.to_owned(), nearest.to_string());
    if nearest == number {
        return Meaning::Set(vec![pair]);
    }
    Meaning::Nearest(pair, format!("the range here is {} to {}", range.start(), range.end()))
}
