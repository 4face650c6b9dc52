//! One request to a registry: its address, its login, and what its status means.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use anyhow::Context;
use reqwest::header::{ACCEPT, CONTENT_TYPE, HeaderMap, HeaderName, HeaderValue};
use reqwest::{Certificate, Client, Identity, RequestBuilder, StatusCode, Url};
use serde::Deserialize;
use serde::de::DeserializeOwned;

use super::CodingError;
use crate::config::{RegistryLogin, SchemaRegistry};
use crate::invalid;
use crate::model::oauth::{self, Tokens};
use crate::model::{http, printable};

const MEDIA_TYPE: &str = "application/vnd.schemaregistry.v1+json";

pub(super) struct Connection {
    client: Client,
    urls: Vec<Url>,
    /// The address that answered last, which is tried first.
    preferred: AtomicUsize,
    headers: HeaderMap,
    login: Login,
}

enum Login {
    None,
    Basic { user: String, password: String },
    Bearer(String),
    OAuth(Box<Tokens>),
}

/// A GET, or a POST if it has a body.
pub(super) struct Request<'a> {
    pub(super) path: &'a [&'a str],
    pub(super) query: Option<&'a str>,
    pub(super) body: Option<Vec<u8>>,
}

/// Why a request has no result.
pub(super) struct Failure {
    pub(super) kind: FailureKind,
    /// The failure as an outage, which it is unless the caller knows better.
    pub(super) error: CodingError,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum FailureKind {
    /// The registry says that it has no such subject, version or schema.
    Missing,
    /// The server has no such route.
    NoRoute,
    /// The login lacks the right.
    Forbidden,
    /// The registry does not take this schema.
    Refused,
    /// This address is down, so another may answer.
    Down,
    Other,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct ErrorBody {
    error_code: u32,
    message: String,
}

impl Connection {
    pub(super) fn new(config: &SchemaRegistry) -> anyhow::Result<Self> {
        let urls = config.urls.iter().map(|url| parse_url(url)).collect::<anyhow::Result<Vec<_>>>()?;
        let login = match config.login.clone() {
            RegistryLogin::None => Login::None,
            RegistryLogin::Basic { user, password } => Login::Basic { user, password },
            RegistryLogin::Bearer(token) => Login::Bearer(token),
            RegistryLogin::OAuth { endpoint, client_id, client_secret, scope } => {
                let grant = oauth::Grant { endpoint: parse_url(&endpoint)?, client_id, client_secret, scope };
                Login::OAuth(Box::new(Tokens::new(client(config, [&grant.endpoint])?, grant)))
            }
        };
        let header = |(name, value): &(String, String)| {
            let header = HeaderName::try_from(name).ok().zip(HeaderValue::try_from(value).ok());
            header.ok_or_else(|| invalid!("the schema registry's header {name:?} cannot be sent over HTTP"))
        };
        let headers = config.headers.iter().map(header).collect::<anyhow::Result<_>>()?;
        Ok(Self { client: client(config, &urls)?, urls, preferred: AtomicUsize::new(0), headers, login })
    }

    /// Asks each address in turn, until one is up.
    pub(super) async fn send<T: DeserializeOwned>(&self, request: Request<'_>) -> Result<T, Failure> {
        let first = self.preferred.load(Relaxed);
        let mut failure = Failure::new(FailureKind::Down, "it has no `url`");
        for index in (first..self.urls.len()).chain(0..first) {
            match self.send_to(&self.urls[index], &request).await {
                Err(down) if down.kind == FailureKind::Down => failure = down,
                result => {
                    self.preferred.store(index, Relaxed);
                    return result;
                }
            }
        }
        Err(failure)
    }

    async fn send_to<T: DeserializeOwned>(&self, base: &Url, request: &Request<'_>) -> Result<T, Failure> {
        let origin = base.origin().ascii_serialization();
        let down = |error| Failure::new(FailureKind::Down, &http::describe(&origin, error));
        let response = self.log_in(self.build(base, request)).await?.send().await.map_err(down)?;
        let (status, retry_after) = (response.status(), http::asked_wait(response.headers()));
        let body = http::read_whole(response).await.map_err(down)?;
        let body = body.ok_or_else(|| Failure::new(FailureKind::Other, &format!("{origin} {}", http::TOO_LONG)))?;
        if status.is_success() {
            let foreign = format!("{origin} does not answer as a schema registry does: check its `url`");
            return serde_json::from_slice(&body).map_err(|_| Failure::new(FailureKind::Other, &foreign));
        }
        if let (StatusCode::UNAUTHORIZED, Login::OAuth(tokens)) = (status, &self.login) {
            tokens.discard().await;
        }
        let (kind, explanation) = explain(status, serde_json::from_slice(&body).unwrap_or_default());
        let route = request.path.join("/");
        let reason = printable(&format!("{origin} answered {status} for /{route}{explanation}")).into();
        Err(Failure { kind, error: CodingError::Unavailable { reason, retry_after } })
    }

    fn build(&self, base: &Url, request: &Request<'_>) -> RequestBuilder {
        let mut url = base.clone();
        if let Ok(mut segments) = url.path_segments_mut() {
            segments.pop_if_empty().extend(request.path);
        }
        url.set_query(request.query);
        let builder = match request.body.clone() {
            Some(body) => self.client.post(url).header(CONTENT_TYPE, MEDIA_TYPE).body(body),
            None => self.client.get(url),
        };
        builder.header(ACCEPT, format!("{MEDIA_TYPE}, application/json")).headers(self.headers.clone())
    }

    async fn log_in(&self, request: RequestBuilder) -> Result<RequestBuilder, Failure> {
        Ok(match &self.login {
            Login::None => request,
            Login::Basic { user, password } => request.basic_auth(user, Some(password)),
            Login::Bearer(token) => request.bearer_auth(token),
            Login::OAuth(tokens) => {
                let failure = |why| Failure::new(FailureKind::Other, &format!("cannot get a token for it: {why}"));
                request.bearer_auth(tokens.get().await.map_err(failure)?)
            }
        })
    }
}

impl Failure {
    fn new(kind: FailureKind, reason: &str) -> Self {
        Self { kind, error: CodingError::unavailable(reason) }
    }
}

impl From<Failure> for CodingError {
    fn from(failure: Failure) -> Self {
        failure.error
    }
}

/// What a refusal means, and the end of the sentence that tells of it.
fn explain(status: StatusCode, ErrorBody { error_code, message }: ErrorBody) -> (FailureKind, String) {
    let said = if message.is_empty() { message } else { format!(": {message}") };
    match status.as_u16() {
        // The server's own words are left out, as they may repeat the login.
        401 => (FailureKind::Other, ": check the schema registry's login".into()),
        403 => (FailureKind::Forbidden, ": check the schema registry's login, and its rights".into()),
        404 if (40401..=40499).contains(&error_code) => (FailureKind::Missing, said),
        404 => (FailureKind::NoRoute, ": check the schema registry's `url`".into()),
        300..=399 => (FailureKind::Other, ", and redirects are not followed: check the schema registry's `url`".into()),
        409 => (FailureKind::Refused, said),
        422 if error_code == 42201 => (FailureKind::Refused, said),
        408 | 500..=599 => (FailureKind::Down, said),
        _ => (FailureKind::Other, said),
    }
}

fn parse_url(text: &str) -> anyhow::Result<Url> {
    let url = Url::parse(text).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
    url.ok_or_else(|| invalid!("the addresses of a schema registry start with http:// or https://"))
}

fn client<'a>(config: &SchemaRegistry, urls: impl IntoIterator<Item = &'a Url>) -> anyhow::Result<Client> {
    let mut builder = http::client_builder(urls, config.timeout);
    if let Some(pem) = &config.ca {
        let authorities = Certificate::from_pem_bundle(pem).ok().filter(|all| !all.is_empty());
        let not_pem = || invalid!("the schema registry's `ca` does not hold certificates in PEM format");
        builder = builder.tls_certs_merge(authorities.ok_or_else(not_pem)?);
    }
    if let Some(identity) = &config.identity {
        let identity = Identity::from_pkcs8_pem(&identity.certificate, &identity.key);
        builder = builder
            .identity(identity.map_err(|_| invalid!("the schema registry's `certificate` or `key` is not PEM"))?);
    }
    builder.build().context("cannot set up the schema registry's client")
}
