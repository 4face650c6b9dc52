//! Requests to bytes, and bytes to answers.

use bytes::Bytes;
use kafka_protocol::messages::{RequestHeader, ResponseHeader};
use kafka_protocol::protocol::{Decodable, Encodable, HeaderVersion, StrBytes};

use super::api::Api;
use super::shape::{self, Field};

/// The request as it goes on the wire, after its length.
pub(super) fn encode<R: Api>(request: &R, version: i16, id: i32, client_id: &StrBytes) -> Option<Vec<u8>> {
    let header = RequestHeader::default()
        .with_request_api_key(R::KEY)
        .with_request_api_version(version)
        .with_correlation_id(id)
        .with_client_id(Some(client_id.clone()));
    let header_version = R::header_version(version);
    let length = header.compute_size(header_version).ok()? + request.compute_size(version).ok()?;
    let mut frame = Vec::with_capacity(4 + length);
    frame.extend_from_slice(&i32::try_from(length).ok()?.to_be_bytes());
    header.encode(&mut frame, header_version).ok()?;
    request.encode(&mut frame, version).ok()?;
    Some(frame)
}

/// The answer in `frame`, if it is a whole one to the request with this id.
pub(super) fn decode<R: Api>(mut frame: Bytes, version: i16, id: i32) -> Option<R::Response> {
    let header_version = R::Response::header_version(version);
    if header_version > 0 && !shape::fits(&frame, &[Field::Fixed(4), Field::Tags(&[])]) {
        return None;
    }
    let header = ResponseHeader::decode(&mut frame, header_version).ok()?;
    if header.correlation_id != id || !shape::fits(&frame, R::shape(version)) {
        return None;
    }
    R::Response::decode(&mut frame, version).ok()
}

#[cfg(test)]
mod tests;
