//! The host file of `spout serve`, as plain data.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::path::PathBuf;

use reqwest::Url;

use super::{
    Database, Fleet, Limits, NamedToken, OciRules, Properties, SchemaRegistry, Secrets, Token, TopicFilter, TopicRules,
    Transport,
};
use crate::Invalid;

/// Everything that a server is told.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Host {
    /// Where the API is served.
    pub listen: SocketAddr,
    /// The folder of deployed pipelines and plugins.
    pub state: PathBuf,
    /// The token that acts for every tenant.
    pub admin_token: Option<Token>,
    /// The API's certificate. With none, the API is plain HTTP.
    pub tls: Option<Tls>,
    /// The fleet that it is part of, if any.
    pub fleet: Option<Fleet>,
    /// The rules of each tenant, by its name.
    pub tenants: BTreeMap<String, TenantRules>,
    /// What was accepted but will not do what its author may expect.
    pub warnings: Vec<String>,
}

/// The PEM files that the API is served with.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Tls {
    /// The server's certificate, and then its chain.
    pub certificate: PathBuf,
    /// Its key, in PKCS #8.
    pub key: PathBuf,
}

/// What one tenant may do and use.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct TenantRules {
    /// The tenant's name. It has no dot, so that no tenant's prefix starts another's.
    pub name: String,
    /// The token of its key `token`, which is also the first of `tokens`.
    pub token: Option<Token>,
    /// All its tokens. With none, only the admin and the watched folder act for it.
    pub tokens: Vec<NamedToken>,
    /// What `${secret:NAME}` stands for in its pipelines.
    pub(crate) secrets: Secrets,
    /// The topics that it may read.
    pub read: TopicFilter,
    /// The topics that it may write.
    pub write: TopicFilter,
    /// What the URLs of its http sinks and lookups must start with.
    pub http: Vec<Url>,
    /// The databases that its postgres sinks may write.
    pub(crate) postgres: Vec<Database>,
    /// The plugins that the server may pull for it.
    pub oci: OciRules,
    /// Cores of CPU time.
    pub cpu: f64,
    /// Bytes of plugin memory and buffered records together.
    pub memory: usize,
    /// Bytes of disk for the local copies of its state and its tables.
    pub disk: u64,
    /// Which client fetches and produces for its pipelines.
    pub transport: Transport,
    /// The server's client properties, and over them its own.
    pub kafka: Properties,
    /// The registry of its pipelines: the server's settings, and over them its own.
    pub schema_registry: Option<SchemaRegistry>,
    /// A folder of pipeline files that takes the place of `spout deploy`.
    pub pipelines: Option<PathBuf>,
    /// The most that each of its plugins may ask for.
    pub limits: Limits,
    /// How many pipelines it may have.
    pub max_pipelines: usize,
    /// How many topics its sinks may create while the server runs.
    pub max_created_topics: usize,
    /// How many file descriptors its pipelines may hold. With none, it has an equal share of the server's.
    pub descriptors: Option<usize>,
}

impl TenantRules {
    /// Whether an http sink may post to `url`.
    pub fn may_post(&self, url: &Url) -> bool {
        self.http.iter().any(|prefix| is_under(url, prefix))
    }

    pub(crate) fn topics(&self) -> TopicRules {
        TopicRules { read: vec![self.read.clone()], write: vec![self.write.clone()], http: Some(self.http.clone()) }
    }
}

pub(super) fn is_under(url: &Url, prefix: &Url) -> bool {
    let Some(rest) = url.path().strip_prefix(prefix.path().trim_end_matches('/')) else { return false };
    // Parsing has resolved `..`, but many servers decode or cut a path once more before they route it.
    let could_climb = ["%2f", "%5c", "%2e", "%25", "/.."].iter().any(|text| rest.to_lowercase().contains(text));
    url.origin() == prefix.origin() && (rest.is_empty() || rest.starts_with('/')) && !could_climb
}

/// Reads an address to listen on: `127.0.0.1:7070`, `localhost:7070`, or a port alone, which is on loopback.
pub fn listen_address(text: &str) -> Result<SocketAddr, Invalid> {
    let text = text.trim().to_lowercase();
    let port = text.strip_prefix("localhost:").or(text.strip_prefix(':')).unwrap_or(&text);
    text.parse().or_else(|_| port.parse().map(|port| SocketAddr::from(([127, 0, 0, 1], port)))).map_err(|_| {
        Invalid("expected an IP address and a port, such as 127.0.0.1:7070, or 0.0.0.0:7070 for every interface".into())
    })
}
