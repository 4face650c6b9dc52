//! The requests of one pull, with their login and redirects.

use std::time::Duration;

use anyhow::{Context, anyhow, bail};
use reqwest::header::{ACCEPT, CONTENT_TYPE, WWW_AUTHENTICATE};
use reqwest::{Client, RequestBuilder, Response, StatusCode, Url};
use serde::Deserialize;

use super::challenge::Challenge;
use super::login::{self, Login};
use super::route::Routes;
use crate::config::{OciReference, OciRules, duration, host_and_port};
use crate::invalid;
use crate::model::http;

/// For how long a registry may say nothing, unless `SPOUT_OCI_TIMEOUT` is set.
const PATIENCE: Duration = Duration::from_secs(30);
const MAX_REDIRECTS: usize = 5;
const MAX_TOKEN_BYTES: usize = 1 << 20;

pub(super) struct Session<'a> {
    reference: &'a OciReference,
    rules: Option<&'a OciRules>,
    routes: Routes<'a>,
    registry: Url,
    patience: Duration,
    /// It is made for the first request, as a cached plugin needs none.
    client: Option<Client>,
    has_answered: bool,
    authorization: Authorization,
}

/// What the registry, and no other host, is shown.
enum Authorization {
    None,
    Basic { user: String, password: String },
    Bearer(String),
}

/// An answer whose errors name its host and never its URL, which may be signed.
pub(super) struct Answer(Response);

#[derive(Deserialize)]
struct Issued {
    token: Option<String>,
    access_token: Option<String>,
}

impl<'a> Session<'a> {
    pub(super) fn new(reference: &'a OciReference, rules: Option<&'a OciRules>) -> anyhow::Result<Self> {
        let routes = Routes::new(rules)?;
        let registry = routes.registry(reference.address())?;
        let patience = std::env::var("SPOUT_OCI_TIMEOUT").ok().filter(|text| !text.is_empty());
        let patience = patience.map(|text| duration(&text).map_err(|why| invalid!("`SPOUT_OCI_TIMEOUT`: {why}")));
        let patience = patience.transpose()?.unwrap_or(PATIENCE).min(super::MAX_TIME);
        let authorization = Authorization::None;
        Ok(Self { reference, rules, routes, registry, patience, client: None, has_answered: false, authorization })
    }

    /// What the repository has at `path`, if it has anything there.
    pub(super) async fn get(&mut self, path: &str, accept: &str) -> anyhow::Result<Option<Answer>> {
        let path = format!("v2/{}/{path}", self.reference.repository());
        let mut answer = self.follow(&path, accept).await?;
        let mut login = None;
        if answer.status() == StatusCode::UNAUTHORIZED && self.is_registry(answer.0.url()) {
            let folder = self.rules.and_then(|rules| rules.docker_config.as_deref());
            let login = login.insert(login::find(self.reference.registry(), folder, self.patience).await?);
            self.authorization = self.authorize(&answer, login).await?;
            answer = self.follow(&path, accept).await?;
        }
        match (answer.status().as_u16(), self.is_registry(answer.0.url())) {
            (200, _) => Ok(Some(answer)),
            (404, true) => Ok(None),
            (401 | 403, true) => Err(refusal(login.as_ref())),
            _ => Err(answer.unexpected()),
        }
    }

    async fn follow(&mut self, path: &str, accept: &str) -> anyhow::Result<Answer> {
        let mut answer = self.ask_registry(path, accept).await?;
        let mut has_left = false;
        for _ in 0..MAX_REDIRECTS {
            let Some(url) = answer.redirect() else { break };
            self.routes.check(&self.registry, &url)?;
            // A host that leads back to the registry must not choose what the login is used for.
            has_left |= !self.is_registry(&url);
            let request = self.client()?.get(url).header(ACCEPT, accept);
            answer = send(if has_left { request } else { self.authorized(request) }).await?;
        }
        if answer.redirect().is_some() {
            bail!("the registry redirects more than {MAX_REDIRECTS} times");
        }
        Ok(answer)
    }

    /// A registry on loopback that speaks no TLS is asked in plain HTTP. One whose certificate is wrong is not.
    async fn ask_registry(&mut self, path: &str, accept: &str) -> anyhow::Result<Answer> {
        loop {
            let request = self.client()?.get(self.registry.join(path)?).header(ACCEPT, accept);
            let outcome = send(self.authorized(request)).await;
            let is_first = !std::mem::replace(&mut self.has_answered, true);
            let may_be_plain = is_first && self.registry.scheme() == "https" && http::is_loopback(&self.registry);
            match outcome {
                Err(error) if may_be_plain && !is_about_certificate(&error.to_string()) => {
                    self.registry = Url::parse(&format!("http://{}/", self.reference.address()))?;
                }
                outcome => return outcome,
            }
        }
    }

    async fn authorize(&mut self, answer: &Answer, login: &Login) -> anyhow::Result<Authorization> {
        let headers = answer.0.headers().get_all(WWW_AUTHENTICATE).iter().filter_map(|value| value.to_str().ok());
        match (Challenge::parse(&Vec::from_iter(headers).join(", ")), login) {
            (_, Login::Token(token)) => Ok(Authorization::Bearer(token.clone())),
            (Some(Challenge::Bearer { realm, service, scope }), _) => {
                let scope = scope.unwrap_or_else(|| format!("repository:{}:pull", self.reference.repository()));
                let terms = Vec::from_iter(service.map(|it| ("service", it)).into_iter().chain([("scope", scope)]));
                self.token(&realm, &terms, login).await.map(Authorization::Bearer)
            }
            (Some(Challenge::Basic), Login::Password { user, password }) => {
                Ok(Authorization::Basic { user: user.clone(), password: password.clone() })
            }
            (Some(Challenge::Basic), _) => Err(refusal(Some(login))),
            (None, _) => Err(invalid!("the registry wants a kind of login that is neither Basic nor Bearer")),
        }
    }

    async fn token(&mut self, realm: &str, terms: &[(&str, String)], login: &Login) -> anyhow::Result<String> {
        let mut url = Url::parse(realm).ok().context("the registry names a token service that is no URL")?;
        self.routes.check(&self.registry, &url)?;
        let client = self.client()?;
        let request = if let Login::Identity(token) = login {
            let grant = [("grant_type", "refresh_token"), ("client_id", "spout"), ("refresh_token", token)];
            let form = form_urlencoded::Serializer::new(String::new()).extend_pairs(grant).extend_pairs(terms).finish();
            client.post(url).header(CONTENT_TYPE, "application/x-www-form-urlencoded").body(form)
        } else {
            url.query_pairs_mut().extend_pairs(terms);
            match login {
                Login::Password { user, password } => client.get(url).basic_auth(user, Some(password)),
                _ => client.get(url),
            }
        };
        let answer = send(request).await?;
        match answer.status().as_u16() {
            200 => {}
            400 | 401 | 403 => return Err(refusal(Some(login))),
            _ => return Err(answer.unexpected()),
        }
        let body = answer.read_up_to(MAX_TOKEN_BYTES).await?.unwrap_or_default();
        let tokens = serde_json::from_slice(&body).map(|Issued { token, access_token }| [token, access_token]);
        let token = tokens.into_iter().flatten().flatten().find(|token| !token.is_empty());
        token.context("the registry's token service gave no token")
    }

    fn authorized(&self, request: RequestBuilder) -> RequestBuilder {
        match &self.authorization {
            Authorization::None => request,
            Authorization::Basic { user, password } => request.basic_auth(user, Some(password)),
            Authorization::Bearer(token) => request.bearer_auth(token),
        }
    }

    fn is_registry(&self, url: &Url) -> bool {
        url.origin() == self.registry.origin()
    }

    fn client(&mut self) -> anyhow::Result<Client> {
        if let Some(client) = &self.client {
            return Ok(client.clone());
        }
        let mut builder = http::client_builder([&self.registry], super::MAX_TIME).read_timeout(self.patience);
        if let Some(path) = std::env::var_os("SPOUT_OCI_CA").filter(|path| !path.is_empty()) {
            let pem =
                std::fs::read(path).map_err(|error| invalid!("cannot read the file of `SPOUT_OCI_CA`: {error}"))?;
            let not_pem = || invalid!("the file of `SPOUT_OCI_CA` does not hold certificates in PEM format");
            builder = builder.tls_certs_merge(http::authorities(&pem).ok_or_else(not_pem)?);
        }
        Ok(self.client.insert(builder.build().context("cannot set up the registry's client")?).clone())
    }
}

impl Answer {
    pub(super) fn header(&self, name: &str) -> Option<&str> {
        self.0.headers().get(name)?.to_str().ok()
    }

    pub(super) async fn chunk(&mut self) -> anyhow::Result<Option<bytes::Bytes>> {
        self.0.chunk().await.map_err(|error| failure(self.0.url(), error))
    }

    /// The body, unless it has more than `most` bytes.
    pub(super) async fn read_up_to(self, most: usize) -> anyhow::Result<Option<Vec<u8>>> {
        let url = self.0.url().clone();
        http::read_up_to(self.0, most).await.map_err(|error| failure(&url, error))
    }

    fn status(&self) -> StatusCode {
        self.0.status()
    }

    fn redirect(&self) -> Option<Url> {
        self.0.url().join(self.header("location").filter(|_| self.status().is_redirection())?).ok()
    }

    fn unexpected(&self) -> anyhow::Error {
        anyhow!("{} answered {}", host_and_port(self.0.url()), self.status())
    }
}

async fn send(request: RequestBuilder) -> anyhow::Result<Answer> {
    let (client, request) = request.build_split();
    let request = request.ok().context("the registry's token cannot go in a header")?;
    let url = request.url().clone();
    client.execute(request).await.map(Answer).map_err(|error| failure(&url, error))
}

fn failure(url: &Url, error: reqwest::Error) -> anyhow::Error {
    match http::describe(&host_and_port(url), error) {
        why if is_about_certificate(&why) => anyhow!("{why}; name a private authority's file in `SPOUT_OCI_CA`"),
        why if why.contains("wrong version number") => anyhow!("{why}; if it has no TLS, see `SPOUT_OCI_PLAIN_HTTP`"),
        why => anyhow!(why),
    }
}

/// The TLS library's errors have no kinds, only words.
fn is_about_certificate(message: &str) -> bool {
    message.contains("certificate")
}

fn refusal(login: Option<&Login>) -> anyhow::Error {
    match login {
        Some(Login::None(why)) => invalid!("the registry wants a login, or has no such repository, and {why}"),
        Some(_) => invalid!("the registry refused the login: check that it is still good, and may read the repository"),
        None => invalid!("the registry forbids it: check the repository's name, and who may read it"),
    }
}
