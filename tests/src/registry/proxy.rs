//! Stands before the real registry, and adds what that cannot do on demand: GUIDs, logins and outages.

use std::sync::{Arc, Mutex};

use axum::http::Method;
use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::json;

use super::Registry;
use super::mutual_tls::MutualTls;
use crate::{Answer, Endpoint, PASSWORD, Request, USER, unique};

/// The GUID that `oracle.py` gives a schema is this, and then its id in hexadecimal.
const GUIDS: &str = "/schemas/guids/5b0c7a11-0000-4000-8000-";

/// A proxy that remembers every request. It stops on drop.
pub struct RegistryProxy {
    endpoint: Endpoint,
    mutual_tls: Option<MutualTls>,
    state: Arc<Mutex<State>>,
}

/// What a client must show.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Login {
    /// Nothing.
    #[default]
    None,
    /// This user and password.
    Basic(&'static str, &'static str),
    /// This token.
    Bearer(&'static str),
    /// A token from [`RegistryProxy::token_url`], which serves the client [`USER`] with the secret [`PASSWORD`].
    OAuth,
    /// Nothing, over TLS with a certificate that `key_file("ca.crt")` vouches for.
    Tls,
    /// `key_file("client.crt")`, over the same TLS.
    MutualTls,
}

/// What goes wrong.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Trouble {
    /// Each connection is dropped with no answer.
    HangingUp,
    /// Requests wait until the trouble is over.
    Hanging,
    /// Each request gets this status.
    Status(u16),
    /// Registrations get the error 42205, and all else works.
    ReadOnly,
}

#[derive(Default)]
struct State {
    login: Login,
    trouble: Option<Trouble>,
    tokens: Vec<String>,
}

impl RegistryProxy {
    /// A proxy that wants no login.
    pub fn start() -> RegistryProxy {
        RegistryProxy::wanting(Login::None)
    }

    /// A proxy that refuses a client without this login.
    pub fn wanting(login: Login) -> RegistryProxy {
        let state = Arc::new(Mutex::new(State { login, ..State::default() }));
        let answer = answering(Arc::clone(&state));
        let endpoint = if login == Login::Tls { Endpoint::start_tls(answer) } else { Endpoint::start(answer) };
        let mutual_tls = (login == Login::MutualTls).then(|| MutualTls::before(endpoint.address()));
        RegistryProxy { endpoint, mutual_tls, state }
    }

    /// A proxy whose port refuses connections until [`RegistryProxy::open`].
    pub fn closed() -> RegistryProxy {
        let state = Arc::default();
        RegistryProxy { endpoint: Endpoint::closed(answering(Arc::clone(&state))), mutual_tls: None, state }
    }

    /// Starts taking connections.
    pub fn open(&self) {
        self.endpoint.open();
    }

    /// The URL of the registry behind it.
    pub fn url(&self) -> String {
        let origin = self.mutual_tls.as_ref().map_or_else(|| self.endpoint.url(), MutualTls::url);
        origin + Registry::shared().path()
    }

    /// The URL of the endpoint that gives tokens under [`Login::OAuth`].
    pub fn token_url(&self) -> String {
        self.endpoint.url() + "/token"
    }

    /// Makes every token that it has given worthless, and returns them.
    pub fn revoke_tokens(&self) -> Vec<String> {
        std::mem::take(&mut self.state.lock().unwrap().tokens)
    }

    /// Has this trouble until [`RegistryProxy::heal`].
    pub fn suffer(&self, trouble: Trouble) {
        self.state.lock().unwrap().trouble = Some(trouble);
    }

    /// Passes requests on again.
    pub fn heal(&self) {
        self.state.lock().unwrap().trouble = None;
    }

    /// Every request so far, in the order of arrival.
    pub fn requests(&self) -> Vec<Request> {
        self.endpoint.requests()
    }

    /// How many requests have asked for the schema with this id, or with its GUID.
    pub fn lookups(&self, id: u32) -> usize {
        let ends = [format!("/schemas/ids/{id}"), format!("{GUIDS}{id:012x}")];
        self.requests().iter().filter(|request| ends.iter().any(|end| request.uri.path().ends_with(end))).count()
    }

    /// How many requests have tried to register a schema.
    pub fn registrations(&self) -> usize {
        self.requests().iter().filter(|request| registers(request)).count()
    }
}

fn answering(state: Arc<Mutex<State>>) -> impl Fn(&Request) -> Answer + Send + Sync {
    let registry = Registry::shared();
    move |request| {
        let own_answer = state.lock().unwrap().answer(request);
        own_answer.unwrap_or_else(|| tokio::task::block_in_place(|| forward(&registry, request)))
    }
}

impl State {
    /// The answer to a request that is not to reach the registry.
    fn answer(&mut self, request: &Request) -> Option<Answer> {
        match self.trouble {
            Some(Trouble::HangingUp) => Some(Answer::HangUp),
            Some(Trouble::Hanging) => Some(Answer::NotYet),
            Some(Trouble::Status(status)) => Some(error(status, status.into(), "The test says no")),
            Some(Trouble::ReadOnly) if registers(request) => Some(error(422, 42205, "The mode is read-only")),
            _ if request.uri.path() == "/token" => Some(self.give_token(request)),
            _ => (!self.admits(request.header("authorization"))).then(|| error(401, 401, "Unauthorized")),
        }
    }

    fn admits(&self, authorization: &str) -> bool {
        let bearer = authorization.strip_prefix("Bearer ");
        match self.login {
            Login::None | Login::Tls | Login::MutualTls => true,
            Login::Basic(user, password) => authorization == basic(user, password),
            Login::Bearer(token) => bearer == Some(token),
            Login::OAuth => self.tokens.iter().any(|token| bearer == Some(token)),
        }
    }

    fn give_token(&mut self, request: &Request) -> Answer {
        let asks_properly = String::from_utf8_lossy(&request.body).contains("grant_type=client_credentials")
            && request.header("content-type").starts_with("application/x-www-form-urlencoded");
        if !asks_properly || request.header("authorization") != basic(USER, PASSWORD) {
            return Answer::WithBody(401, json!({ "error": "invalid_client" }).to_string());
        }
        let token = unique("token");
        self.tokens.push(token.clone());
        Answer::WithBody(200, json!({ "access_token": token, "token_type": "Bearer", "expires_in": 3600 }).to_string())
    }
}

fn forward(registry: &Registry, request: &Request) -> Answer {
    let target = match request.uri.path().split_once(GUIDS).map(|(base, id)| (base, u32::from_str_radix(id, 16))) {
        Some((base, Ok(id))) => format!("{base}/schemas/ids/{id}"),
        _ if request.uri.path().contains("/schemas/guids/") => return error(404, 40403, "Schema not found"),
        _ => request.uri.to_string(),
    };
    let (status, body) = registry.send(request.method.as_str(), &target, &request.body);
    Answer::WithBody(status, body)
}

fn registers(request: &Request) -> bool {
    request.method == Method::POST && request.uri.path().ends_with("/versions")
}

fn basic(user: &str, password: &str) -> String {
    format!("Basic {}", BASE64_STANDARD.encode(format!("{user}:{password}")))
}

fn error(status: u16, code: u32, message: &str) -> Answer {
    Answer::WithBody(status, json!({ "error_code": code, "message": message }).to_string())
}
