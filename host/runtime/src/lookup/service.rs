//! Lookups over HTTP. A batch's requests run side by side, and their answers are taken in order.
//!
//! A reason names the service's origin and no more of its URL, as that holds a record's data, and may hold a secret.

use std::collections::{HashMap, VecDeque};
use std::sync::{Arc, OnceLock};
use std::time::Instant;

use anyhow::Context;
use parking_lot::Mutex;
use reqwest::header::{ACCEPT, CONTENT_TYPE};
use reqwest::{Client, Response, StatusCode};
use tokio::runtime::Handle;
use tokio::sync::Semaphore;

use super::cache::Cache;
use crate::config::{HttpLookup, StatusAction};
use crate::inspection;
use crate::model::{http, io_runtime};
use crate::tenant::{Descriptors, Reservation, Tenant};
use crate::transform::context::{Found, Query};

const MAX_ANSWER_BYTES: usize = 1 << 20;

/// The cache is this large, or this part of a tenant's memory.
const CACHE_BYTES: usize = 32 << 20;
const CACHE_PART: usize = 32;

type Answer = Arc<OnceLock<Found>>;

pub(super) struct Service {
    config: HttpLookup,
    origin: String,
    client: Client,
    concurrency: usize,
    turns: Semaphore,
    state: Mutex<State>,
    tenant: Option<Arc<Tenant>>,
    runtime: Handle,
    _held: (Option<Descriptors>, Option<Reservation>),
}

#[derive(Default)]
struct State {
    under_way: HashMap<Query, Answer>,
    cache: Option<Cache>,
    /// Why the last request got no answer. Until one does, each batch asks for one record at a time.
    outage: Option<String>,
    /// The service has asked for no request before this time.
    not_before: Option<Instant>,
    requests: u64,
    cache_hits: u64,
}

impl Service {
    pub(super) fn new(config: &HttpLookup, tenant: Option<&Arc<Tenant>>) -> anyhow::Result<Arc<Self>> {
        let descriptors = tenant.map(|tenant| tenant.reserve_for_services(config.concurrency));
        let concurrency = descriptors.as_ref().map_or(config.concurrency, Descriptors::count);
        let authorities = config.ca.as_deref().and_then(http::authorities).unwrap_or_default();
        let builder = http::client_builder([&config.url.example], config.timeout).tls_certs_merge(authorities);
        let memory = config.cache.map(|_| Reservation::new(tenant, CACHE_BYTES, CACHE_PART));
        let memory = memory.transpose().map_err(anyhow::Error::msg)?;
        let cache = config.cache.zip(memory.as_ref()).map(|(lifetime, memory)| Cache::new(lifetime, memory.bytes()));
        Ok(Arc::new(Self {
            config: config.clone(),
            origin: config.url.example.origin().ascii_serialization(),
            client: builder.pool_max_idle_per_host(concurrency).build().context("cannot set up the HTTP client")?,
            concurrency,
            turns: Semaphore::new(concurrency),
            state: Mutex::new(State { cache, ..State::default() }),
            tenant: tenant.cloned(),
            runtime: io_runtime()?.clone(),
            _held: (descriptors, memory),
        }))
    }

    pub(super) fn find(self: &Arc<Self>, queries: &[Query]) -> Vec<Found> {
        let (mut unasked, mut asked) = (queries.iter(), VecDeque::new());
        Found::prefix(std::iter::from_fn(|| {
            // Twice the turns keeps them all taken while the first answer is slow.
            let ahead = if self.state.lock().outage.is_some() { 1 } else { 2 * self.concurrency };
            asked.extend(unasked.by_ref().take(ahead.saturating_sub(asked.len())).map(|query| self.ask(query)));
            Some(asked.pop_front()?.wait().clone())
        }))
    }

    pub(super) fn inspect(&self) -> inspection::Lookup {
        let State { outage, requests, cache_hits, .. } = &*self.state.lock();
        let (source, trouble) = (self.origin.clone(), outage.clone());
        inspection::Lookup { source, trouble, requests: *requests, cache_hits: *cache_hits, ..Default::default() }
    }

    fn ask(self: &Arc<Self>, query: &Query) -> Answer {
        let (mut state, now) = (self.state.lock(), Instant::now());
        if let Some(found) = state.cache.as_mut().and_then(|cache| cache.get(query, now)) {
            state.cache_hits += 1;
            return Arc::new(found.into());
        }
        if let Some(answer) = state.under_way.get(query) {
            return answer.clone();
        }
        let (service, query, answer) = (self.clone(), query.clone(), Answer::default());
        state.under_way.insert(query.clone(), answer.clone());
        self.runtime.spawn(async move {
            let turn = service.turns.acquire().await;
            let found = service.request(&query).await;
            drop(turn);
            service.finish(query, found);
        });
        answer
    }

    fn finish(&self, query: Query, found: Found) {
        let mut state = self.state.lock();
        state.outage = if let Found::Unavailable(why) = &found { Some(why.clone()) } else { None };
        state.under_way.remove(&query).map(|answer| answer.set(found.clone()));
        if let Some(cache) = state.cache.as_mut().filter(|_| !found.is_error()) {
            cache.insert(query, found, Instant::now());
        }
    }

    async fn request(&self, query: &Query) -> Found {
        let Some(url) = self.config.url.render(|_| &query.by) else {
            return Found::Invalid(
                "what it looks for is empty or only dots, and cannot stand in the URL's path".into(),
            );
        };
        if let Some(tenant) = self.tenant.as_ref().filter(|tenant| !tenant.may_call(&url)) {
            return match tenant.may_call(&self.config.url.example) {
                true => {
                    Found::Invalid(format!("its URL would be outside the `http` prefixes of tenant {}", tenant.name()))
                }
                false => Found::Unavailable(format!(
                    "tenant {} may not call {}: see `http` in the host file",
                    tenant.name(),
                    self.origin
                )),
            };
        }
        {
            let mut state = self.state.lock();
            if state.not_before.is_some_and(|time| Instant::now() < time) {
                return Found::Unavailable(format!("{} has asked for a pause", self.origin));
            }
            state.requests += 1;
        }
        let request = match &query.body {
            Some(body) if self.config.is_post => {
                self.client.post(url).header(CONTENT_TYPE, "application/json").body(body.clone())
            }
            _ => self.client.get(url),
        };
        let answered =
            match request.header(ACCEPT, "application/json").headers(self.config.headers.clone()).send().await {
                Ok(response) => self.read(response).await,
                Err(error) => Err(error),
            };
        answered.unwrap_or_else(|error| Found::Unavailable(http::describe(&self.origin, error)))
    }

    async fn read(&self, response: Response) -> reqwest::Result<Found> {
        let (status, wait) = (response.status(), http::asked_wait(response.headers()));
        let chosen = self.config.statuses.get(&status.as_u16()).copied();
        // Any body is read, so that the connection can be used again.
        let body = http::read_up_to(response, MAX_ANSWER_BYTES).await?;
        let hint = if status.is_redirection() { ", and redirects are not followed" } else { "" };
        let reason = format!("{} answered {status}{hint}", self.origin);
        Ok(match (chosen.unwrap_or_else(|| StatusAction::usual(status.as_u16())), body) {
            _ if status == StatusCode::NOT_FOUND && chosen.is_none() => Found::Missing,
            (StatusAction::Ack, None) => Found::Invalid(format!("{} gave an answer of more than 1 MiB", self.origin)),
            (StatusAction::Ack, Some(body)) if body.is_empty() => Found::Missing,
            (StatusAction::Ack, Some(body)) => Found::Row(body.into()),
            (StatusAction::Fail, _) => Found::Retry(reason),
            (StatusAction::GiveUp, _) => Found::Invalid(reason),
            (StatusAction::Unavailable, _) => {
                let mut state = self.state.lock();
                state.not_before = state.not_before.max(wait.map(|wait| Instant::now() + wait));
                Found::Unavailable(reason)
            }
        })
    }
}
