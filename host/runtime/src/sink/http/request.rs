//! What a request is made of: its URL, its body and its idempotency key.

use std::io::Write;

use flate2::Compression;
use flate2::write::GzEncoder;
use reqwest::Url;
use sha2::{Digest, Sha256};
use spouthost_core::Verdict;

use crate::batch::{Tuple, Value};
use crate::config::{HttpBody, HttpSink, IdempotencyKey};
use crate::model::json;
use crate::sink::fields::key_of;

/// The HTTP client refuses twice this, and most servers far less.
const MAX_URL_BYTES: usize = 32 << 10;

pub(super) struct Request {
    pub(super) url: Url,
    pub(super) content_type: &'static str,
    pub(super) idempotency_key: String,
    pub(super) body: Vec<u8>,
}

impl Request {
    pub(super) fn of_tuple(config: &HttpSink, identity: &str, tuple: &Tuple<'_>) -> Result<Self, Verdict> {
        let url = url(config, tuple).map_err(|reason| Verdict::Reject(reason.into()))?;
        let (content_type, body) =
            body(config.body, tuple).ok_or_else(|| Verdict::Fail(no_value(tuple.stream().name()).into()))?;
        let keyed_body = (config.idempotency_key == IdempotencyKey::Body).then_some(&body[..]);
        Ok(Self { url, content_type, idempotency_key: idempotency_key(identity, tuple, keyed_body), body })
    }
}

/// Says why no request can be made of the tuple.
pub(in crate::sink) fn check(config: &HttpSink, tuple: &Tuple<'_>) -> Result<(), String> {
    url(config, tuple)?;
    body(config.body, tuple).map(drop).ok_or_else(|| no_value(tuple.stream().name()))
}

/// The tuple's URL, or why it can have none. No reason shows the URL, which holds the record's text.
pub(super) fn url(config: &HttpSink, tuple: &Tuple<'_>) -> Result<Url, &'static str> {
    let Some(template) = config.template() else { return Ok(config.url.clone()) };
    let mut buffer = Vec::new();
    let key = key_of(tuple, false, &mut buffer);
    if key.is_none() && template.uses("key") {
        return Err("the URL needs a key, and the tuple has none");
    }
    if tuple.route().is_none() && template.uses("route") {
        return Err("the URL needs a `route` attribute, and the tuple has none");
    }
    let url = template.render(|name| match name {
        "topic" => tuple.record().topic.as_bytes(),
        "stream" => tuple.stream().name().as_bytes(),
        "route" => tuple.route().unwrap_or_default().as_bytes(),
        _ => key.unwrap_or_default(),
    });
    let url = url.ok_or("its key or route is empty or only dots, and cannot stand in the URL's path")?;
    if url.as_str().len() > MAX_URL_BYTES { Err("its URL would be longer than 32 KiB") } else { Ok(url) }
}

pub(super) fn gzip(body: &[u8]) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
    encoder.write_all(body).and_then(|()| encoder.finish()).expect("writing to a Vec cannot fail")
}

/// The content type and the bytes, unless the tuple lacks the field that is wanted.
fn body(kind: HttpBody, tuple: &Tuple<'_>) -> Option<(&'static str, Vec<u8>)> {
    let mut body = Vec::new();
    match kind {
        HttpBody::Tuple => json::write_tuple(tuple, &mut body),
        HttpBody::Value => match tuple.value()? {
            Value::Null => return Some(("application/octet-stream", body)),
            Value::Bytes(bytes) => return Some(("application/octet-stream", bytes.into())),
            Value::Text(text) => return Some(("text/plain; charset=utf-8", text.into())),
            Value::Json(document) => body.extend_from_slice(document.as_bytes()),
            other => json::write_value(other, &mut body),
        },
    }
    Some(("application/json", body))
}

pub(super) fn no_value(stream: &str) -> String {
    format!("stream `{stream}` has no field `value` to send as the body")
}

/// Receivers store these, so the recipe must never change. The timestamp tells a topic from an older one of its name.
pub(super) fn idempotency_key(identity: &str, tuple: &Tuple<'_>, body: Option<&[u8]>) -> String {
    let record = tuple.record();
    let mut hash = Sha256::new();
    for text in [identity, record.topic, tuple.stream().name()] {
        hash.update((text.len() as u64).to_le_bytes());
        hash.update(text);
    }
    for number in [record.partition.into(), record.offset, record.timestamp.unwrap_or(-1), tuple.ordinal() as i64] {
        hash.update(number.to_le_bytes());
    }
    hash.update(body.unwrap_or_default());
    format!("{:.32x}", hash.finalize())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::sink::testing::deliveries;

    #[test]
    fn the_idempotency_key_never_changes() {
        let delivery = deliveries(8);
        let key = |body| idempotency_key("billing", &delivery.routed.get(0, 7), body);
        assert_eq!(key(None), "a06dd1081c731890484dd61b1e887a40");
        assert_eq!(key(Some(b"body")), "4b8635017c31db498a56c2a5c6b928a5");
    }
}
