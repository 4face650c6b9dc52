//! One request for each tuple, or for each batch.

mod batch;
mod request;
mod verdict;

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context as _;
use reqwest::header::{CONTENT_ENCODING, CONTENT_TYPE};
use reqwest::{Certificate, Client, Method, RequestBuilder, Response, StatusCode, Url};
use spouthost_core::{SinkPolicy, Verdict};
use tokio::runtime::Handle;

pub(super) use self::batch::Elements;
pub(super) use self::request::check;
use self::request::{Request, no_value};
use super::context::reserve_connections;
use super::item::Gathered;
use super::{Context, Delivery, Report, Reporter, Sink};
use crate::config::{self, HttpBody, HttpMethod};
use crate::invalid;
use crate::model::{cpu_time, escape_invisible, http, io_runtime};
use crate::tenant::{Descriptors, Tenant};

/// A response's body is read so that its connection can be used again. Past either limit, that is not worth it.
const MAX_BODY: usize = 64 << 10;
const MAX_BODY_TIME: Duration = Duration::from_millis(250);

/// How much of a refusal's body is kept, as the endpoint's explanation.
const MAX_EXPLANATION: usize = 1024;

/// Holds nothing back, so it has nothing to cancel: a request ends with its answer or with the tuple timeout.
pub(super) struct HttpSink {
    endpoint: Arc<Endpoint>,
    gathered: Gathered,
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
    tenant: Option<Arc<Tenant>>,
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
        let (concurrency, descriptors) = reserve_connections(config.concurrency, tenant);
        let endpoint = Endpoint {
            client: client(config, context.retry.timeout, concurrency)?,
            origin: config.url.origin().ascii_serialization(),
            config: config.clone(),
            identity: context.identity.to_owned(),
            tenant: tenant.cloned(),
            reporter: context.reporter,
        };
        let policy = SinkPolicy::Single { concurrency, order: config.order, times_out: true };
        Ok(Self {
            endpoint: Arc::new(endpoint),
            gathered: Gathered::default(),
            policy,
            runtime: io_runtime()?.clone(),
            _descriptors: descriptors,
        })
    }
}

impl Sink for HttpSink {
    fn policy(&self) -> SinkPolicy {
        self.policy
    }

    fn send(&mut self, delivery: Delivery) {
        if self.endpoint.config.batch.is_some() {
            return self.gathered.push(delivery);
        }
        for id in delivery.ids() {
            let (endpoint, delivery) = (self.endpoint.clone(), delivery.clone());
            self.runtime.spawn(async move {
                let request = Request::of_tuple(&endpoint.config, &endpoint.identity, &delivery.tuple(id));
                // A slow request must not keep its tuple's whole batch in memory.
                drop(delivery);
                endpoint.deliver(id, request).await;
            });
        }
    }

    fn flush(&mut self) {
        let Some((batch, ids)) = self.gathered.take() else { return };
        let endpoint = self.endpoint.clone();
        self.runtime.spawn(async move {
            let request = Request::of_batch(&endpoint.config, &endpoint.identity, &batch);
            drop(batch);
            endpoint.deliver(ids.start, request).await;
        });
    }
}

impl Endpoint {
    /// `id` is the tuple's, or the first of the batch.
    async fn deliver(&self, id: u64, request: Result<Request, Verdict>) {
        match request.and_then(|request| self.admit(&request.url).map(|()| request)) {
            Ok(request) => {
                let request = self.build(request).await;
                self.reporter.report(Report::Taken(id));
                self.reporter.report(self.send(id, request).await);
            }
            Err(verdict) => self.reporter.verdict(id, verdict),
        }
    }

    /// A pipeline whose own URL is outside its tenant's prefixes does not run, so only a record's text can lead there.
    fn admit(&self, url: &Url) -> Result<(), Verdict> {
        match self.tenant.as_ref().filter(|it| *url != self.config.url && !it.may_call(url)) {
            None => Ok(()),
            Some(tenant) if tenant.may_call(&self.config.url) => Err(Verdict::Reject(
                format!("its URL would be outside the `http` prefixes of tenant {}", tenant.name()).into(),
            )),
            Some(tenant) => Err(Verdict::Unavailable {
                reason: format!("tenant {} may no longer call {}", tenant.name(), self.origin).into(),
                may_have_arrived: false,
                retry_after: None,
            }),
        }
    }

    async fn build(&self, Request { url, content_type, idempotency_key, mut body }: Request) -> RequestBuilder {
        let method = match self.config.method {
            HttpMethod::Post => Method::POST,
            HttpMethod::Put => Method::PUT,
            HttpMethod::Patch => Method::PATCH,
        };
        let mut request = self.client.request(method, url).header(CONTENT_TYPE, content_type);
        if self.config.gzip {
            body = self.compress(&body).await;
            request = request.header(CONTENT_ENCODING, "gzip");
        }
        request.header("idempotency-key", idempotency_key).headers(self.config.headers.clone()).body(body)
    }

    /// Other pipelines' requests go on meanwhile, and the tenant pays for the time.
    async fn compress(&self, body: &[u8]) -> Vec<u8> {
        let start = cpu_time();
        let compressed = tokio::task::block_in_place(|| request::gzip(body));
        if let Some(wait) = self.tenant.as_ref().map(|tenant| tenant.spend(cpu_time().saturating_sub(start))) {
            tokio::time::sleep(wait).await;
        }
        compressed
    }

    async fn send(&self, id: u64, request: RequestBuilder) -> Report {
        let response = match request.send().await {
            Ok(response) => response,
            Err(error) => return Report::Verdict(id..id + 1, verdict::of_error(&self.origin, error)),
        };
        let chosen = self.config.statuses.get(&response.status().as_u16()).copied();
        let verdict = verdict::of_status(&self.origin, response.status(), response.headers(), chosen);
        if response.status() == StatusCode::PAYLOAD_TOO_LARGE && verdict != Verdict::Ack {
            self.reporter.report(Report::TooLarge(id));
        }
        let most = if verdict == Verdict::Ack { 0 } else { MAX_EXPLANATION };
        let mut start = Vec::new();
        let _ = tokio::time::timeout(MAX_BODY_TIME, read_body(response, &mut start, most)).await;
        let hide = |words: String, secret: &config::Secret| secret.hide_in(&words, start.len() == most);
        let words = self.config.secrets.iter().fold(String::from_utf8_lossy(&start).into_owned(), hide);
        match words.split_whitespace().collect::<Vec<_>>().join(" ") {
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
