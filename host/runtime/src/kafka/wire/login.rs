//! The direct path's SASL logins.

use std::pin::Pin;
use std::sync::Arc;
use std::time::Duration;

use reqwest::{Certificate, Url};
use spouthost_wire::{Login, TokenSource};

use super::properties::{Reader, lacks_value};
use crate::kafka::iam;
use crate::kafka::transport::Lack;
use crate::model::http;
use crate::model::oauth::{Grant, Tokens};

const TOKEN_TIMEOUT: Duration = Duration::from_secs(20);

pub(super) fn read(properties: &mut Reader<'_>, is_on: bool) -> Result<Option<Login>, Lack> {
    let mechanism = properties.text("sasl.mechanism").filter(|_| is_on);
    let uses_iam = properties.all.uses_iam();
    let [user, password] = ["sasl.username", "sasl.password"].map(|name| properties.text(name).unwrap_or_default());
    if mechanism != Some("OAUTHBEARER") || uses_iam {
        properties.skip_prefix("sasl.oauthbearer.");
        properties.skip_prefix("https.");
    }
    // The SCRAM crate normalises other characters, as the standard says and Kafka does not.
    let is_plain_text = user.chars().chain(password.chars()).all(|it| it == ' ' || it.is_ascii_graphic());
    let (user, password) = (user.into(), password.into());
    Ok(match mechanism {
        None => None,
        Some(_) if uses_iam => {
            let tokens = iam::Tokens::shared(properties.all).map_err(Lack)?;
            Some(Login::OAuthBearer { tokens, extensions: Vec::new() })
        }
        Some("PLAIN") => Some(Login::Plain { user, password }),
        Some("SCRAM-SHA-256" | "SCRAM-SHA-512") if !is_plain_text => {
            return Err(Lack("only librdkafka has SCRAM with a user or password outside ASCII".into()));
        }
        Some("SCRAM-SHA-256") => Some(Login::ScramSha256 { user, password }),
        Some("SCRAM-SHA-512") => Some(Login::ScramSha512 { user, password }),
        Some("OAUTHBEARER") => Some(bearer(properties)?),
        Some(_) => return Err(lacks_value("sasl.mechanism")),
    })
}

/// A login with tokens from OAuth's client credentials grant.
fn bearer(properties: &mut Reader<'_>) -> Result<Login, Lack> {
    let mut oauth = |name: &str| properties.text(&format!("sasl.oauthbearer.{name}"));
    let is_oidc = oauth("method").is_none_or(|method| method == "oidc");
    let is_by_secret = oauth("grant.type").is_none_or(|grant| grant == "client_credentials");
    let endpoint = oauth("token.endpoint.url").and_then(|url| Url::parse(url).ok()).filter(|_| is_oidc && is_by_secret);
    let (Some(endpoint), Some(client_id), Some(client_secret)) = (endpoint, oauth("client.id"), oauth("client.secret"))
    else {
        return Err(Lack("only librdkafka gets OAuth tokens in other ways than by a client's id and secret".into()));
    };
    let scope = oauth("scope").map(Into::into);
    let extensions = oauth("extensions").into_iter().flat_map(|pairs| pairs.split(',')).map(|pair| {
        let pair = pair.split_once('=').filter(|_| !pair.contains('\\'));
        pair.map(|(name, value)| (name.trim().into(), value.trim().into()))
    });
    let extensions = extensions.collect::<Option<_>>().ok_or_else(|| lacks_value("sasl.oauthbearer.extensions"))?;
    let client = http_client(properties, &endpoint).ok_or_else(|| lacks_value("https.ca.location"))?;
    let grant = Grant { endpoint, client_id: client_id.into(), client_secret: client_secret.into(), scope };
    Ok(Login::OAuthBearer { tokens: Arc::new(Tokens::new(client, grant)), extensions })
}

fn http_client(properties: &mut Reader<'_>, endpoint: &Url) -> Option<reqwest::Client> {
    let builder = http::client_builder([endpoint], TOKEN_TIMEOUT);
    let pem = match (properties.text("https.ca.pem"), properties.text("https.ca.location")) {
        (Some(pem), _) => pem.into(),
        (None, None | Some("probe")) => return builder.build().ok(),
        (None, Some(path)) => std::fs::read(path).ok()?,
    };
    builder.tls_certs_only(Certificate::from_pem_bundle(&pem).ok()?).build().ok()
}

impl TokenSource for iam::Tokens {
    fn token(&self) -> Pin<Box<dyn Future<Output = Result<String, String>> + Send + '_>> {
        Box::pin(async { self.get().await.0.map(|token| token.text) })
    }
}

impl TokenSource for Tokens {
    fn token(&self) -> Pin<Box<dyn Future<Output = Result<String, String>> + Send + '_>> {
        Box::pin(self.get())
    }
}
