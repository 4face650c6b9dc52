//! A batch as one JSON array, or as lines of JSON.

use serde_json::value::RawValue;
use sha2::{Digest, Sha256};
use spouthost_core::Verdict;

use super::request::{self, Request, idempotency_key, no_value};
use crate::batch::{Tuple, Value};
use crate::config::{BatchFormat, HttpBody, HttpSink, IdempotencyKey};
use crate::model::json;
use crate::sink::fields::{hash_of_key, text_of};
use crate::sink::item::{Gathered, Item, ItemEncoder};

/// A whole tuple starts with its own idempotency key, as its batch's changes when the batch does.
const KEY_START: &str = r#"{"idempotency_key":""#;
const KEY_BYTES: usize = KEY_START.len() + 32 + 1;

/// Makes each tuple's element of a batch. Its heading is its URL.
pub(in crate::sink) struct Elements(HttpSink);

impl Elements {
    pub(in crate::sink) fn new(config: &HttpSink) -> Self {
        Self(config.clone())
    }
}

impl ItemEncoder for Elements {
    fn encode(&mut self, tuple: &Tuple<'_>, item: &mut Item) -> Result<(), String> {
        if item.heading.is_empty() || self.0.template().is_some() {
            item.heading = request::url(&self.0, tuple)?.into();
        }
        item.key = hash_of_key(tuple);
        if self.0.body == HttpBody::Tuple {
            json::write_tuple(tuple, &mut item.body);
            return Ok(());
        }
        match tuple.value().ok_or_else(|| no_value(tuple.stream().name()))? {
            Value::Bytes(bytes) => embed(bytes, &mut item.body)?,
            Value::Text(text) => embed(text.as_bytes(), &mut item.body)?,
            other => json::write_value(other, &mut item.body),
        }
        Ok(())
    }

    fn framing(&self) -> usize {
        1 + if self.0.body == HttpBody::Tuple { KEY_BYTES } else { 0 }
    }
}

fn embed(bytes: &[u8], out: &mut Vec<u8>) -> Result<(), &'static str> {
    let document = text_of(bytes).and_then(|text| serde_json::from_str::<&RawValue>(text).ok());
    let document = document.ok_or("its value is not JSON, which a batch needs with `body = \"value\"`")?;
    json::write_document(document.get(), out);
    Ok(())
}

impl Request {
    /// Its idempotency key is a hash of its tuples' keys, in their order.
    pub(super) fn of_batch(config: &HttpSink, identity: &str, batch: &Gathered) -> Result<Self, Verdict> {
        let (content_type, start, separator, end) = match config.format {
            BatchFormat::Array => ("application/json", "[", ",", "]"),
            BatchFormat::Lines => ("application/x-ndjson", "", "\n", "\n"),
        };
        let (mut url, mut body, mut keys) = (None, Vec::from(start), Sha256::new());
        for item in batch.items() {
            let item = item.map_err(Verdict::Reject)?;
            match url {
                Some(_) => body.extend_from_slice(separator.as_bytes()),
                None => url = Some(request::url(config, &item.tuple).map_err(|reason| Verdict::Reject(reason.into()))?),
            }
            let keyed_body = (config.idempotency_key == IdempotencyKey::Body).then_some(item.body);
            let key = idempotency_key(identity, &item.tuple, keyed_body);
            keys.update(&key);
            match item.body.strip_prefix(b"{").filter(|_| config.body == HttpBody::Tuple) {
                Some(members) => body.extend([KEY_START.as_bytes(), key.as_bytes(), b"\",", members].concat()),
                None => body.extend_from_slice(item.body),
            }
        }
        body.extend_from_slice(end.as_bytes());
        let url = url.unwrap_or_else(|| config.url.clone());
        Ok(Self { url, content_type, idempotency_key: format!("{:.32x}", keys.finalize()), body })
    }
}
