//! Bearer tokens, by OAuth's client credentials grant.

use std::time::{Duration, Instant};

use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use reqwest::header::{ACCEPT, CONTENT_TYPE};
use reqwest::{Client, Url};
use serde::Deserialize;
use tokio::sync::Mutex;

use super::http;

/// How long a token is used whose issuer does not say, and at most.
const USUAL_LIFETIME: Duration = Duration::from_secs(300);
const MAX_LIFETIME: Duration = Duration::from_secs(3600);

/// A token is renewed after this part of its lifetime.
const RENEWAL: f64 = 0.8;

pub(crate) struct Grant {
    pub(crate) endpoint: Url,
    pub(crate) client_id: String,
    pub(crate) client_secret: String,
    pub(crate) scope: Option<String>,
}

pub(crate) struct Tokens {
    client: Client,
    grant: Grant,
    /// The token, and when to renew it. The lock is held during a request, so that there is one at a time.
    current: Mutex<Option<(String, Instant)>>,
}

#[derive(Deserialize)]
struct Issued {
    access_token: String,
    /// Seconds. Some issuers send text, which counts as not saying.
    #[serde(default)]
    expires_in: serde_json::Value,
}

impl Tokens {
    pub(crate) fn new(client: Client, grant: Grant) -> Self {
        Self { client, grant, current: Mutex::default() }
    }

    pub(crate) async fn get(&self) -> Result<String, String> {
        let mut current = self.current.lock().await;
        let now = Instant::now();
        if let Some((token, _)) = current.as_ref().filter(|(_, renew_at)| now < *renew_at) {
            return Ok(token.clone());
        }
        let issued = self.request().await?;
        let stated = [issued.expires_in.as_u64().map(Duration::from_secs), time_left(&issued.access_token)];
        let lifetime = stated.into_iter().flatten().min().unwrap_or(USUAL_LIFETIME).min(MAX_LIFETIME);
        *current = Some((issued.access_token.clone(), now + lifetime.mul_f64(RENEWAL)));
        Ok(issued.access_token)
    }

    /// Forgets a token that has been refused.
    pub(crate) async fn discard(&self) {
        *self.current.lock().await = None;
    }

    async fn request(&self) -> Result<Issued, String> {
        let Grant { endpoint, client_id, client_secret, scope } = &self.grant;
        let origin = endpoint.origin().ascii_serialization();
        let form = form_urlencoded::Serializer::new(String::new())
            .append_pair("grant_type", "client_credentials")
            .extend_pairs(scope.iter().map(|scope| ("scope", scope)))
            .finish();
        let request = self.client.post(endpoint.clone()).basic_auth(client_id, Some(client_secret));
        let request =
            request.header(ACCEPT, "application/json").header(CONTENT_TYPE, "application/x-www-form-urlencoded");
        let response = request.body(form).send().await.map_err(|error| http::describe(&origin, error))?;
        if !response.status().is_success() {
            return Err(format!("{origin} answered {}: check the client's id, secret and scope", response.status()));
        }
        let body = http::read_whole(response).await.map_err(|error| http::describe(&origin, error))?;
        let body = body.ok_or_else(|| format!("{origin} {}", http::TOO_LONG))?;
        serde_json::from_slice(&body).map_err(|_| format!("{origin} gave no `access_token`"))
    }
}

/// How long a token has left, if it is a JWT that says so.
fn time_left(token: &str) -> Option<Duration> {
    let claims = BASE64_URL_SAFE_NO_PAD.decode(token.split('.').nth(1)?).ok()?;
    let expiry = serde_json::from_slice::<serde_json::Value>(&claims).ok()?.get("exp")?.as_f64()?;
    Duration::try_from_secs_f64(expiry - jiff::Timestamp::now().as_millisecond() as f64 / 1e3).ok()
}
