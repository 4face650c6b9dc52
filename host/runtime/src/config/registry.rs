//! Where a schema registry is, and how to log in to it.

use std::fmt;
use std::time::Duration;

/// How to reach a schema registry. Every file that it names has been read.
#[derive(Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct SchemaRegistry {
    /// Its addresses, which are tried in turn. They have no credentials and no trailing slash.
    pub urls: Vec<String>,
    /// How each request proves who sends it.
    pub login: RegistryLogin,
    /// Names and values that are sent with every request.
    pub headers: Vec<(String, String)>,
    /// Further certificate authorities to trust, as PEM.
    pub ca: Option<Vec<u8>>,
    /// The client's certificate, for mutual TLS.
    pub identity: Option<RegistryIdentity>,
    /// How long one request may take.
    pub timeout: Duration,
}

/// How a request to a registry proves who sends it.
#[derive(Clone, Default, PartialEq, Eq)]
pub enum RegistryLogin {
    /// It does not.
    #[default]
    None,
    /// By HTTP's basic authentication.
    Basic {
        /// The user's name, or an API key.
        user: String,
        /// The user's password, or the API key's secret.
        password: String,
    },
    /// By a token that never changes.
    Bearer(String),
    /// By a token that OAuth's client credentials grant gives.
    OAuth {
        /// The address that issues tokens.
        endpoint: String,
        /// The client's name there.
        client_id: String,
        /// The client's secret.
        client_secret: String,
        /// What the token is asked for.
        scope: Option<String>,
    },
}

/// A client's certificate and key.
#[derive(Clone, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct RegistryIdentity {
    /// The certificate and then its chain, as PEM.
    pub certificate: Vec<u8>,
    /// The private key, as unencrypted PKCS#8 in PEM.
    pub key: Vec<u8>,
}

impl SchemaRegistry {
    pub(super) const DEFAULT_TIMEOUT: Duration = Duration::from_secs(30);

    /// The registry at `url`, with no login.
    pub fn new(url: &str) -> Self {
        Self {
            urls: vec![url.trim_end_matches('/').into()],
            login: RegistryLogin::None,
            headers: Vec::new(),
            ca: None,
            identity: None,
            timeout: Self::DEFAULT_TIMEOUT,
        }
    }
}

impl fmt::Debug for SchemaRegistry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("SchemaRegistry").field("urls", &self.urls).field("login", &self.login).finish_non_exhaustive()
    }
}

impl fmt::Debug for RegistryLogin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::None => "None",
            Self::Basic { .. } => "Basic",
            Self::Bearer(_) => "Bearer",
            Self::OAuth { .. } => "OAuth",
        })
    }
}

impl fmt::Debug for RegistryIdentity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("RegistryIdentity").finish_non_exhaustive()
    }
}
