//! What a broker's answer means for a batch, and what becomes of a record in the end.

use std::sync::Arc;

use kafka_protocol::ResponseError::{self, *};
use kafka_protocol::error::ParseResponseErrorCode;
use kafka_protocol::messages::produce_response::PartitionProduceResponse;

use crate::error::describe;

/// How one try at a batch has ended.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Answer {
    /// It is in the log, from this try or an earlier one.
    Written,
    /// It was not written, for a reason that may pass.
    NotWritten,
    /// There was no answer, or one that leaves open whether it was written.
    Unknown,
    /// Like `Unknown`, and the broker may have closed the connection because of its size.
    Cut,
    /// It was not written, as the broker expects another number or epoch.
    OutOfSequence,
    /// It was not written, and never will be as it is.
    Refused {
        /// What is wrong with it.
        refusal: Refusal,
        /// The records that are at fault, by their index, if the broker names them (KIP-467).
        named: Vec<(usize, Refusal)>,
    },
}

/// What has become of a record.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Outcome {
    /// All in-sync replicas have it.
    Written,
    /// It is itself at fault.
    Refused(Refusal),
    /// It was not written, and neither was any later record of its partition.
    Withdrawn,
    /// It cannot be sent again without a repeat, or without coming after later records.
    Failed {
        /// Whether it may be in the log.
        may_be_written: bool,
    },
}

/// Why a record is not taken.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Refusal {
    /// It is over the topic's `max.message.bytes`.
    OverTopicLimit,
    /// It is over the topic's `segment.bytes`.
    OverSegment,
    /// It is over the producer's own limit, and was not sent.
    OverOwnLimit,
    /// The broker closes the connection on it, as it does past `socket.request.max.bytes`. It may have been written.
    ClosesConnection,
    /// Its timestamp is too far from the broker's time.
    Timestamp,
    /// The topic is compacted, and it has no key.
    NoKey,
    /// The broker's error, in words.
    Other(Arc<str>),
}

impl Refusal {
    pub(super) fn is_about_size(&self) -> bool {
        matches!(self, Self::OverTopicLimit | Self::OverSegment | Self::OverOwnLimit | Self::ClosesConnection)
    }

    /// Records that fail in different ways share one code, so only its sentence tells what is wrong with each.
    ///
    /// The sentence itself is not passed on, as a broker's plugin could quote the record in it.
    fn of(error: ResponseError, sentence: Option<&str>) -> Option<Self> {
        let says = |words| sentence.is_some_and(|sentence| sentence.contains(words));
        Some(match error {
            MessageTooLarge => Self::OverTopicLimit,
            RecordListTooLarge => Self::OverSegment,
            InvalidRecord | InvalidTimestamp | CorruptMessage if says("without key") => Self::NoKey,
            InvalidTimestamp => Self::Timestamp,
            InvalidRecord | CorruptMessage => Self::Other(describe(error).into()),
            _ => return None,
        })
    }
}

impl Answer {
    pub(super) fn of(response: &PartitionProduceResponse) -> Self {
        let Some(error) = response.error_code.err() else { return Self::Written };
        if let Some(refusal) = Refusal::of(error, response.error_message.as_deref()) {
            let named = response.record_errors.iter().filter_map(|record| {
                let refusal = Refusal::of(error, record.batch_index_error_message.as_deref())?;
                Some((usize::try_from(record.batch_index).ok()?, refusal))
            });
            return Self::Refused { refusal, named: named.collect() };
        }
        match error {
            DuplicateSequenceNumber => Self::Written,
            OutOfOrderSequenceNumber | UnknownProducerId | InvalidProducerEpoch => Self::OutOfSequence,
            NotEnoughReplicas | UnknownTopicOrPartition | InvalidTopicException | InvalidRequiredAcks => {
                Self::NotWritten
            }
            TopicAuthorizationFailed | ClusterAuthorizationFailed | UnsupportedCompressionType => Self::NotWritten,
            // Even a broker that says that it is not the leader may have been one, and have written the batch.
            _ => Self::Unknown,
        }
    }
}
