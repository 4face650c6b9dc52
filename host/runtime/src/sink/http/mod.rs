//! One POST for each tuple.

mod verdict;

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context as _;
use reqwest::header::CONTENT_TYPE;
use reqwest::{Certificate, Client, RequestBuilder, Response};
use sha2::{Digest, Sha256};
use spouthost_core::{SinkPolicy, Verdict};
use tokio::runtime::Handle;

use super::{Context, Delivery, Report, Reporter, Sink};
use crate::batch::{Tuple, Value};
use crate::config::{self, HttpBody, IdempotencyKey};
use crate::invalid;
use crate::model::{escape_invisible, http, io_runtime, json};
use crate::tenant::{Descriptors, Tenant};

/// A response's body is read so that its connection can be used again. Past either limit, that is not worth it.
const MAX_BODY: usize = 64 << 10;
const MAX_BODY_TIME: Duration = Duration::from_millis(250);

/// How much of a refusal's body is kept, as the endpoint's explanation.
const MAX_EXPLANATION: usize = 1024;

/// Holds nothing back, so it has nothing to cancel: a request ends with its answer or with the tuple timeout.
pub(super) struct HttpSink {
    endpoint: Arc<Endpoint>,
    policy: SinkPolicy,
    runtime: Handle,
    /// Its connections, in its tenant's share.
    _descriptors: Option<Descriptors>,
}

struct Endpoint {
    client: Client,
    config: config::HttpSink,
    origin: String,
    identity: String,
    reporter: Reporter,
}

impl HttpSink {
    pub(super) fn start(
        config: &config::HttpSink,
        context: Context<'_>,
        tenant: Option<&Arc<Tenant>>,
    ) -> anyhow::Result<Self> {
        let valueless = context.streams.iter().find(|stream| stream.value_index().is_none());
        if let (HttpBody::Value, Some(stream)) = (config.body, valueless) {
            return Err(invalid!("{}: use `body = \"tuple\"`, or leave it out of `streams`", no_value(stream.name())));
        }
        let descriptors = tenant.map(|tenant| tenant.reserve_for_http(config.concurrency));
        let concurrency = descriptors.as_ref().map_or(config.concurrency, Descriptors::count);
        if concurrency < config.concurrency {
            tracing::warn!(
                "an http sink's `concurrency` is {concurrency}, not {}, as its tenant has no more file descriptors for \
                 it: see `descriptors` in the host file",
                config.concurrency
            );
        }
        let endpoint = Endpoint {
            client: client(config, context.retry.timeout, concurrency)?,
            origin: config.url.origin().ascii_serialization(),
            config: config.clone(),
            identity: context.identity.to_owned(),
            reporter: context.reporter,
        };
        let policy = SinkPolicy::Single { concurrency, order: config.order, times_out: true };
        Ok(Self { endpoint: Arc::new(endpoint), policy, runtime: io_runtime()?.clone(), _descriptors: descriptors })
    }
}

impl Sink for HttpSink {
    fn policy(&self) -> SinkPolicy {
        self.policy
    }

    fn send(&mut self, delivery: Delivery) {
        for id in delivery.ids() {
            let endpoint = self.endpoint.clone();
            let delivery = delivery.clone();
            self.runtime.spawn(async move {
                let request = endpoint.request(&delivery.tuple(id));
                // A slow request must not keep its whole batch in memory.
                drop(delivery);
                endpoint.reporter.report(Report::Taken(id));
                match request {
                    Ok(request) => endpoint.reporter.report(endpoint.post(id, request).await),
                    Err(reason) => endpoint.reporter.verdict(id, Verdict::Fail(reason.into())),
                }
            });
        }
    }
}

impl Endpoint {
    fn request(&self, tuple: &Tuple<'_>) -> Result<RequestBuilder, String> {
        let (content_type, body) = body(self.config.body, tuple).ok_or_else(|| no_value(tuple.stream().name()))?;
        let keyed_body = (self.config.idempotency_key == IdempotencyKey::Body).then_some(&body[..]);
        let request = self.client.post(self.config.url.clone()).header(CONTENT_TYPE, content_type);
        let request = request.header("idempotency-key", idempotency_key(&self.identity, tuple, keyed_body));
        Ok(request.headers(self.config.headers.clone()).body(body))
    }

    async fn post(&self, id: u64, request: RequestBuilder) -> Report {
        let response = match request.send().await {
            Ok(response) => response,
            Err(error) => return Report::Verdict(id..id + 1, verdict::of_error(&self.origin, error)),
        };
        let chosen = self.config.statuses.get(&response.status().as_u16()).copied();
        let verdict = verdict::of_status(&self.origin, response.status(), response.headers(), chosen);
        let most = if verdict == Verdict::Ack { 0 } else { MAX_EXPLANATION };
        let mut start = Vec::new();
        let _ = tokio::time::timeout(MAX_BODY_TIME, read_body(response, &mut start, most)).await;
        match String::from_utf8_lossy(&start).split_whitespace().collect::<Vec<_>>().join(" ") {
            words if words.is_empty() => Report::Verdict(id..id + 1, verdict),
            words => Report::Explained(id, verdict, escape_invisible(&words).into()),
        }
    }
}

fn client(config: &config::HttpSink, timeout: Duration, concurrency: usize) -> anyhow::Result<Client> {
    let authorities = config.ca.as_deref().map(authorities).transpose()?.unwrap_or_default();
    let builder = http::client_builder([&config.url], timeout).tls_certs_merge(authorities);
    builder.pool_max_idle_per_host(concurrency).build().context("cannot set up the HTTP client")
}

fn authorities(file: &Path) -> anyhow::Result<Vec<Certificate>> {
    let pem = std::fs::read(file).map_err(|error| invalid!("cannot read the http sink's `ca`, {file:?}: {error}"))?;
    http::authorities(&pem)
        .ok_or_else(|| invalid!("the http sink's `ca`, {file:?}, does not hold certificates in PEM format"))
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

fn no_value(stream: &str) -> String {
    format!("stream `{stream}` has no field `value` to send as the body")
}

/// Receivers store these, so the recipe must never change. The timestamp tells a topic from an older one of its name.
fn idempotency_key(identity: &str, tuple: &Tuple<'_>, body: Option<&[u8]>) -> String {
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

/// Reads the body, and keeps its first `most` bytes in `start`.
async fn read_body(mut response: Response, start: &mut Vec<u8>, most: usize) {
    let mut read = 0;
    while read <= MAX_BODY
        && let Ok(Some(chunk)) = response.chunk().await
    {
        read += chunk.len();
        start.extend(chunk.iter().take(most - start.len()));
    }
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
