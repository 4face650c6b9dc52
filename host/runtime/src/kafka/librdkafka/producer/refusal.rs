//! What the codes of a refused write mean, and which setting cures each.

use std::sync::Arc;

use rdkafka::error::RDKafkaErrorCode;
use spouthost_core::Verdict;

use crate::kafka::librdkafka::ffi::{Code, Delivered, Shipment, known};
use crate::kafka::produce::{Flaw, Outcome};

const TOO_LARGE: &str = "raise the topic's `max.message.bytes`, or set the producer's `compression.type`";
pub(in crate::kafka) const OVER_OWN_LIMIT: &str =
    "it is too large for the producer: raise `max.request.size` (or `message.max.bytes`)";
pub(in crate::kafka) const OVER_SEGMENT: &str = "raise the topic's `segment.bytes`";
pub(in crate::kafka) const UNEXPLAINED: &str = "the broker's log says why";
const NEEDS_KEY: &str = "a compacted topic (`cleanup.policy`) cannot accept a record without a key";
const OUT_OF_RANGE: &str = "its timestamp is out of the range that the topic's `message.timestamp.before.max.ms` and \
                            `message.timestamp.after.max.ms` allow";

/// Whom a code is about.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum CodeScope {
    /// One or more of the batch's records.
    Record(Flaw),
    /// Another record of the batch.
    Neighbour,
    /// The topic or partition is gone, or may not be written.
    Topic,
    /// The client has failed, or was told to let go of what it held.
    Client,
    Cluster,
}

impl CodeScope {
    pub(super) fn of(code: Code) -> Self {
        use RDKafkaErrorCode::*;
        match known(code) {
            MessageSizeTooLarge | MessageBatchTooLarge => Self::Record(Flaw::Size),
            InvalidTimestamp => Self::Record(Flaw::Timestamp),
            InvalidRecord | InvalidMessage | InvalidMessageSize => Self::Record(Flaw::Other),
            InvalidDifferentRecord => Self::Neighbour,
            UnknownTopic | UnknownPartition | UnknownTopicOrPartition | UnknownTopicId => Self::Topic,
            TopicAuthorizationFailed | InvalidTopic => Self::Topic,
            PurgeQueue | Fatal | State => Self::Client,
            _ => Self::Cluster,
        }
    }
}

/// Which records of a refused batch are at fault.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Culprits {
    Unknown,
    /// All but those with the code for a neighbour.
    ByCode,
    /// All but those with this remark.
    ByRemark(usize),
}

impl Culprits {
    /// Where the broker names only one record, librdkafka gives its code to all. The others then share one remark.
    pub(super) fn among(records: &[Delivered]) -> Self {
        match records {
            [_] => Self::ByCode,
            _ if records.iter().any(|record| CodeScope::of(record.code) == CodeScope::Neighbour) => Self::ByCode,
            [first, rest @ ..] if rest.iter().all(|record| record.remark == first.remark) => Self::Unknown,
            [a, b, c, ..] if a.remark == b.remark || a.remark == c.remark => Self::ByRemark(a.remark),
            [_, b, c, ..] if b.remark == c.remark => Self::ByRemark(b.remark),
            [_, _, _, ..] => Self::ByCode,
            _ => Self::Unknown,
        }
    }

    pub(super) fn blame(self, record: &Delivered) -> CodeScope {
        match CodeScope::of(record.code) {
            CodeScope::Record(_) if self == Self::ByRemark(record.remark) => CodeScope::Neighbour,
            blame => blame,
        }
    }
}

/// Write implies Describe, so it cures the lack of either.
pub(in crate::kafka) fn forbidden(topic: &str) -> Arc<str> {
    format!("Topic authorization failed; grant Write on Topic {topic}").into()
}

/// The outcome for a record that is known to be at fault. The reason is the same for all that fail alike.
pub(super) fn rejection(shipment: &Shipment, record: &Delivered) -> Outcome {
    // Where the broker names several records, only their batch has the telling code.
    let code = known(shipment.code);
    let flaw = if let CodeScope::Record(flaw) = CodeScope::of(shipment.code) { flaw } else { Flaw::Other };
    let cause = match flaw {
        Flaw::Size if shipment.partition < 0 => {
            return Outcome { verdict: Verdict::Reject(OVER_OWN_LIMIT.into()), flaw: Some(flaw) };
        }
        Flaw::Size if code == RDKafkaErrorCode::MessageBatchTooLarge => OVER_SEGMENT.into(),
        Flaw::Size => TOO_LARGE.into(),
        Flaw::Timestamp if record.code != shipment.code && !record.has_key => format!("{OUT_OF_RANGE}, or {NEEDS_KEY}"),
        Flaw::Timestamp => OUT_OF_RANGE.into(),
        Flaw::Other if !record.has_key => NEEDS_KEY.into(),
        Flaw::Other => UNEXPLAINED.into(),
    };
    Outcome { verdict: Verdict::Reject(refused(&shipment.topic, code, &cause)), flaw: Some(flaw) }
}

/// The reason that the broker's refusal would have had, for a record that was not sent.
pub(in crate::kafka) fn foreseen_rejection(topic: &str, flaw: Flaw) -> Arc<str> {
    match flaw {
        Flaw::Size => refused(topic, RDKafkaErrorCode::MessageSizeTooLarge, TOO_LARGE),
        Flaw::Timestamp => refused(topic, RDKafkaErrorCode::InvalidTimestamp, OUT_OF_RANGE),
        Flaw::Other => refused(topic, RDKafkaErrorCode::InvalidRecord, NEEDS_KEY),
    }
}

pub(in crate::kafka) fn refused(topic: &str, code: impl std::fmt::Display, cause: &str) -> Arc<str> {
    format!("Kafka refused it for topic {topic}: {code}: {cause}").into()
}

#[cfg(test)]
mod tests {
    use rdkafka::types::RDKafkaRespErr;

    use super::*;

    #[test]
    fn a_record_is_blamed_only_where_the_broker_has_named_it() {
        let code = RDKafkaRespErr::RD_KAFKA_RESP_ERR_INVALID_RECORD as Code;
        let among = |remarks: &[usize]| {
            Culprits::among(&Vec::from_iter(remarks.iter().map(|&remark| Delivered {
                code,
                remark,
                ..Delivered::default()
            })))
        };
        for one_named in [&[1, 7, 7][..], &[7, 1, 7], &[7, 7, 1], &[7, 7, 7, 0]] {
            assert_eq!(among(one_named), Culprits::ByRemark(7));
        }
        assert_eq!([among(&[0]), among(&[1, 2, 3])], [Culprits::ByCode; 2]);
        assert_eq!([among(&[0, 0, 0]), among(&[7, 7, 7]), among(&[1, 7])], [Culprits::Unknown; 3]);
    }
}
