//! The client of the API, which the commands that talk to a server share.

use std::collections::BTreeSet;
use std::net::IpAddr;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, anyhow};
use clap::Args;
use reqwest::header::{AUTHORIZATION, CONTENT_TYPE, HeaderMap, HeaderValue};
use reqwest::{Certificate, Method, StatusCode, Url, redirect};
use serde::Serialize;
use serde::de::DeserializeOwned;
use spouthost::{escape_invisible, invalid};
use spouthost_server::api::MAX_UPLOAD_BYTES;
use spouthost_server::api::bodies::{Failure, FleetStatus};
use tokio::runtime::Runtime;

use crate::{executor, output};

const CONNECT_TIME: Duration = Duration::from_secs(10);
/// How long to wait for an answer. A deploy may wait its turn to compile, drain the old version and start the new.
const ANSWER_TIME: Duration = Duration::from_secs(600);

#[derive(Args)]
#[command(next_help_heading = "Server")]
pub(crate) struct ApiArgs {
    /// The server; may be repeated. Of a fleet's servers, the first that answers is called
    #[arg(long = "server", value_name = "URL", env = "SPOUT_SERVER", value_delimiter = ',')]
    #[arg(default_value = "http://127.0.0.1:7070")]
    servers: Vec<String>,

    /// A tenant's token, or the admin's
    #[arg(long, env = "SPOUT_TOKEN", hide_env_values = true)]
    token: Option<String>,

    /// The tenant that the admin acts for
    #[arg(long, value_name = "NAME", env = "SPOUT_TENANT")]
    tenant: Option<String>,

    /// A PEM file of further certificate authorities to trust
    #[arg(long, value_name = "FILE", env = "SPOUT_CA")]
    ca: Option<PathBuf>,

    /// Print JSON
    #[arg(long)]
    pub(crate) json: bool,
}

/// One server. Its calls block.
pub(crate) struct Client {
    server: Url,
    tenant: Option<String>,
    http: reqwest::Client,
    runtime: Runtime,
}

#[must_use]
pub(crate) struct Request<'a> {
    client: &'a Client,
    method: Method,
    url: Url,
    body: Option<(&'static str, Vec<u8>)>,
    timeout: Duration,
    /// A status besides those of success whose body is the answer.
    also_taken: Option<StatusCode>,
}

impl ApiArgs {
    /// Calls every server, even when one fails, so that as many as possible stay alike.
    pub(crate) fn each(&self, mut call: impl FnMut(&Client) -> anyhow::Result<()>) -> anyhow::Result<()> {
        let clients = self.servers.iter().map(|server| self.client(server)).collect::<anyhow::Result<Vec<_>>>()?;
        let clients = if clients.len() > 1 { one_of_each_fleet(clients) } else { clients };
        if let [client] = &clients[..] {
            return call(client);
        }
        let mut failures: Vec<_> =
            clients.iter().filter_map(|client| call(client).context(client.server().to_owned()).err()).collect();
        let count = failures.len();
        let Some(last) = failures.pop() else { return Ok(()) };
        for error in failures {
            eprintln!("error: {error:#}");
        }
        Err(last.context(format!("{count} of {} servers failed", clients.len())))
    }

    pub(crate) fn one(&self) -> anyhow::Result<Client> {
        match &self.servers[..] {
            [server] => self.client(server),
            _ => Err(invalid!("this command talks to one server: give one --server")),
        }
    }

    /// Prints `text`, or `data` under `--json`. With several servers, each says whose it is.
    pub(crate) fn show(&self, client: &Client, data: &impl Serialize, text: &str) {
        let is_one_of_many = self.servers.len() > 1;
        // The request is done by now, so output that cannot be written does not fail the command.
        if self.json {
            let mut data = serde_json::json!(data);
            if is_one_of_many {
                data["server"] = client.server().into();
            }
            output::offer(data);
        } else if is_one_of_many {
            for line in text.lines() {
                output::offer(format_args!("{}: {line}", client.server()));
            }
        } else {
            output::offer(text);
        }
    }

    fn client(&self, server: &str) -> anyhow::Result<Client> {
        let server = server_url(server.trim())?;
        let mut http = reqwest::Client::builder()
            .connect_timeout(CONNECT_TIME)
            .redirect(redirect::Policy::none())
            .default_headers(self.headers()?);
        let host = server.host_str().unwrap_or_default().trim_matches(['[', ']']);
        if host == "localhost" || host.parse().is_ok_and(|address: IpAddr| address.is_loopback()) {
            http = http.no_proxy();
        }
        if let Some(path) = &self.ca {
            let pem = std::fs::read(path).map_err(|error| invalid!("--ca: cannot read {path:?}: {error}"))?;
            let authorities = Certificate::from_pem_bundle(&pem).ok().filter(|found| !found.is_empty());
            http =
                http.tls_certs_merge(authorities.ok_or_else(|| invalid!("--ca: {path:?} holds no PEM certificate"))?);
        }
        let runtime = executor::new()?;
        let tenant = self.tenant.as_deref().map(str::trim).filter(|tenant| !tenant.is_empty()).map(String::from);
        Ok(Client { server, tenant, http: http.build()?, runtime })
    }

    fn headers(&self) -> anyhow::Result<HeaderMap> {
        let Some(token) = self.token.as_deref().map(str::trim).filter(|token| !token.is_empty()) else {
            return Ok(HeaderMap::new());
        };
        let mut value = HeaderValue::try_from(format!("Bearer {token}"))
            .map_err(|_| invalid!("the token has a line break or another control character"))?;
        value.set_sensitive(true);
        Ok([(AUTHORIZATION, value)].into_iter().collect())
    }
}

impl Client {
    pub(crate) fn server(&self) -> &str {
        self.server.as_str().trim_end_matches('/')
    }

    /// Whether the server knows revisions, dry runs and files by their SHA-256. One that does not ignores their flags.
    pub(crate) fn has_revisions(&self) -> anyhow::Result<bool> {
        match self.get(&["fleet"]).send::<FleetStatus>() {
            Err(error) if error.to_string().starts_with("there is no such route") => Ok(false),
            answer => answer.map(|_| true),
        }
    }

    /// The error for a flag that the server would ignore.
    pub(crate) fn too_old_for(&self, flag: &str) -> anyhow::Error {
        invalid!("{} runs a Spout that is too old for {flag}: upgrade it", self.server())
    }

    /// `path` is the segments that follow `/v1`.
    pub(crate) fn get(&self, path: &[&str]) -> Request<'_> {
        self.request(Method::GET, path)
    }

    pub(crate) fn post(&self, path: &[&str]) -> Request<'_> {
        self.request(Method::POST, path)
    }

    pub(crate) fn put(&self, path: &[&str]) -> Request<'_> {
        self.request(Method::PUT, path)
    }

    pub(crate) fn delete(&self, path: &[&str]) -> Request<'_> {
        self.request(Method::DELETE, path)
    }

    fn request(&self, method: Method, path: &[&str]) -> Request<'_> {
        let mut url = self.server.clone();
        url.path_segments_mut().expect("an http URL has a path").pop_if_empty().push("v1").extend(path);
        Request { client: self, method, url, body: None, timeout: ANSWER_TIME, also_taken: None }
            .queries("tenant", &self.tenant)
    }
}

impl Request<'_> {
    pub(crate) fn query(mut self, name: &str, value: impl ToString) -> Self {
        self.url.query_pairs_mut().append_pair(name, &value.to_string());
        self
    }

    /// Adds the parameter once for each of `values`, which may be an `Option`.
    pub(crate) fn queries(self, name: &str, values: impl IntoIterator<Item = impl ToString>) -> Self {
        values.into_iter().fold(self, |request, value| request.query(name, value))
    }

    pub(crate) fn json(self, body: &impl Serialize) -> Self {
        Self { body: Some(("application/json", serde_json::to_vec(body).expect("plain data"))), ..self }
    }

    pub(crate) fn bytes(self, body: Vec<u8>) -> Self {
        Self { body: Some(("application/octet-stream", body)), ..self }
    }

    /// Allows for a request that is meant to take this long.
    pub(crate) fn lasting(self, time: Duration) -> Self {
        Self { timeout: ANSWER_TIME.saturating_add(time), ..self }
    }

    /// Takes the body of this status for the answer too.
    pub(crate) fn taking(self, status: StatusCode) -> Self {
        Self { also_taken: Some(status), ..self }
    }

    /// What the server refuses as bad input is `Invalid` here too.
    pub(crate) fn send<T: DeserializeOwned>(self) -> anyhow::Result<T> {
        let client = self.client;
        let server = client.server();
        let mut request = client.http.request(self.method, self.url).timeout(self.timeout);
        if let Some((kind, body)) = self.body {
            if body.len() > MAX_UPLOAD_BYTES {
                return Err(invalid!(
                    "the upload is over the {} MiB that a server takes: make the plugin or the file smaller",
                    MAX_UPLOAD_BYTES >> 20
                ));
            }
            request = request.header(CONTENT_TYPE, kind).body(body);
        }
        let exchange = async {
            let response = request.send().await?;
            Ok((response.status(), response.bytes().await?))
        };
        let (status, body) = client.runtime.block_on(exchange).map_err(|error| unanswered(server, error))?;
        let not_spout = || anyhow!("{server} answered {status}, and not as Spout's API does");
        if status.is_success() || self.also_taken == Some(status) {
            return serde_json::from_slice(&body).map_err(|_| not_spout());
        }
        let Failure { error } = serde_json::from_slice(&body).map_err(|_| not_spout())?;
        let lines: Vec<_> = error.lines().map(escape_invisible).collect();
        let temporary = [StatusCode::REQUEST_TIMEOUT, StatusCode::CONFLICT, StatusCode::TOO_MANY_REQUESTS];
        let may_work_later = status.is_server_error() || temporary.contains(&status);
        Err(if may_work_later { anyhow!(lines.join("\n")) } else { invalid!("{}", lines.join("\n")) })
    }
}

/// A fleet is called once, as a second rollback would undo the first. Any of its servers that answers will do.
fn one_of_each_fleet(clients: Vec<Client>) -> Vec<Client> {
    let ask = |client: &Client| Request { timeout: CONNECT_TIME, ..client.get(&["fleet"]) }.send::<FleetStatus>();
    let answers = Vec::from_iter(clients.iter().map(|client| ask(client).map(|fleet| fleet.id)));
    let has_fleet = answers.iter().any(|answer| matches!(answer, Ok(Some(_))));
    let mut fleets = BTreeSet::new();
    let is_called = |(client, answer): &(Client, anyhow::Result<Option<String>>)| match answer {
        Ok(id) => id.as_ref().is_none_or(|id| fleets.insert(id.clone())),
        Err(error) if has_fleet => {
            eprintln!("warning: {} is left to its fleet: {error:#}", client.server());
            false
        }
        Err(_) => true,
    };
    clients.into_iter().zip(answers).filter(is_called).map(|(client, _)| client).collect()
}

fn server_url(text: &str) -> anyhow::Result<Url> {
    let url = Url::parse(&if text.contains("://") { text.into() } else { format!("http://{text}") }).ok();
    let is_plain =
        |url: &Url| matches!(url.scheme(), "http" | "https") && url.username().is_empty() && url.query().is_none();
    url.filter(is_plain).ok_or_else(|| invalid!("--server takes a URL such as http://127.0.0.1:7070"))
}

fn unanswered(server: &str, error: reqwest::Error) -> anyhow::Error {
    let was_sent = !error.is_connect();
    let cause = anyhow::Error::new(error).root_cause().to_string();
    if was_sent {
        anyhow!("no answer from {server}, which may or may not have acted: {cause}")
    } else if cause.contains("certificate") {
        anyhow!("cannot trust {server}; --ca names its authority: {cause}")
    } else {
        anyhow!("cannot reach {server}: {cause}; is `spout serve` or `spout run --listen` there?")
    }
}
