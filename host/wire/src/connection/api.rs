//! The requests that are made, the versions of each that are spoken, and the shapes of their answers.
//!
//! These versions are in Kafka 2.8 and later.

use std::ops::RangeInclusive;

use kafka_protocol::messages::*;
use kafka_protocol::protocol::Request;

use super::shape::Field::{self, *};

pub(crate) trait Api: Request {
    const NAME: &'static str;
    const SPOKEN: RangeInclusive<i16>;

    /// The largest answer, unless the settings give a lower limit.
    const MAX_ANSWER_BYTES: usize = 1 << 20;

    /// The answer's fields, as far as the last one that has a length.
    fn shape(version: i16) -> &'static [Field];

    /// How long the broker wants the client to send nothing, in milliseconds.
    fn throttle(_: &Self::Response) -> i32 {
        0
    }
}

/// No tag is known, so the decoder skips each by its size.
const TAGS: Field = Tags(&[]);

impl Api for ApiVersionsRequest {
    const NAME: &'static str = "ApiVersions";
    const SPOKEN: RangeInclusive<i16> = 0..=0;

    fn shape(_: i16) -> &'static [Field] {
        &[Fixed(2), OldList(&[Fixed(6)])]
    }
}

impl Api for SaslHandshakeRequest {
    const NAME: &'static str = "SaslHandshake";
    const SPOKEN: RangeInclusive<i16> = 1..=1;

    fn shape(_: i16) -> &'static [Field] {
        &[Fixed(2), OldList(&[OldText])]
    }
}

impl Api for SaslAuthenticateRequest {
    const NAME: &'static str = "SaslAuthenticate";
    const SPOKEN: RangeInclusive<i16> = 2..=2;

    fn shape(_: i16) -> &'static [Field] {
        &[Fixed(2), Text, Text, Fixed(8), TAGS]
    }
}

impl Api for InitProducerIdRequest {
    const NAME: &'static str = "InitProducerId";
    const SPOKEN: RangeInclusive<i16> = 2..=4;

    fn shape(_: i16) -> &'static [Field] {
        &[Fixed(16), TAGS]
    }
}

impl Api for MetadataRequest {
    const NAME: &'static str = "Metadata";
    const SPOKEN: RangeInclusive<i16> = 11..=12;
    const MAX_ANSWER_BYTES: usize = 100 << 20;

    fn shape(_: i16) -> &'static [Field] {
        const BROKERS: Field = List(&[Fixed(4), Text, Fixed(4), Text, TAGS]);
        const NODES: Field = List(&[Fixed(4)]);
        const PARTITIONS: Field = List(&[Fixed(14), NODES, NODES, NODES, TAGS]);
        &[Fixed(4), BROKERS, Text, Fixed(4), List(&[Fixed(2), Text, Fixed(17), PARTITIONS, Fixed(4), TAGS]), TAGS]
    }

    fn throttle(response: &MetadataResponse) -> i32 {
        response.throttle_time_ms
    }
}

/// From this version on, a fetch names its topics by their ids.
pub(crate) const FETCH_BY_ID: i16 = 13;

impl Api for FetchRequest {
    const NAME: &'static str = "Fetch";
    const SPOKEN: RangeInclusive<i16> = 12..=15;
    const MAX_ANSWER_BYTES: usize = usize::MAX;

    fn shape(version: i16) -> &'static [Field] {
        // The tags are the diverging epoch, the current leader and the snapshot.
        const KNOWN_TAGS: Field = Tags(&[&[Fixed(12), TAGS], &[Fixed(8), TAGS], &[Fixed(12), TAGS]]);
        const PARTITIONS: Field = List(&[Fixed(30), List(&[Fixed(16), TAGS]), Fixed(4), Text, KNOWN_TAGS]);
        match version {
            ..FETCH_BY_ID => &[Fixed(10), List(&[Text, PARTITIONS, TAGS]), TAGS],
            _ => &[Fixed(10), List(&[Fixed(16), PARTITIONS, TAGS]), TAGS],
        }
    }

    fn throttle(response: &FetchResponse) -> i32 {
        response.throttle_time_ms
    }
}

impl Api for ProduceRequest {
    const NAME: &'static str = "Produce";
    const SPOKEN: RangeInclusive<i16> = 9..=9;
    // An answer may have a sentence for each record.
    const MAX_ANSWER_BYTES: usize = 100 << 20;

    fn shape(_: i16) -> &'static [Field] {
        const PARTITIONS: Field = List(&[Fixed(30), List(&[Fixed(4), Text, TAGS]), Text, TAGS]);
        &[List(&[Text, PARTITIONS, TAGS]), Fixed(4), TAGS]
    }

    fn throttle(response: &ProduceResponse) -> i32 {
        response.throttle_time_ms
    }
}
