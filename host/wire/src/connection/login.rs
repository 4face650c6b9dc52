//! SASL: the first login of a connection, and each later one before the broker ends the session (KIP-368).

use std::time::Duration;

use bytes::Bytes;
use kafka_protocol::error::ParseResponseErrorCode;
use kafka_protocol::messages::{SaslAuthenticateRequest, SaslHandshakeRequest};
use rsasl::prelude::{Mechname, SASLClient, SASLConfig};
use tokio::time::Instant;

use super::Connection;
use crate::error::{describe, quote};
use crate::{Error, Login};

/// A session is renewed after this part of its lifetime, as the Java client does it.
const RENEWAL: f64 = 0.85;

/// Kafka allows 16,384 rounds of SCRAM's hashing. A peer that asks for billions must not get the thread.
const MAX_SCRAM_ITERATIONS: u32 = 1 << 17;

/// The broker's answer to one step.
struct Challenge {
    bytes: Bytes,
    lifetime: Option<Duration>,
}

impl Connection {
    /// Whether [`log_in`](Self::log_in) must come before the next request.
    pub(crate) fn is_login_due(&self) -> bool {
        self.login_due.is_some_and(|due| due <= Instant::now())
    }

    /// Logs in, if the settings have a login. No other request may be unanswered.
    pub(crate) async fn log_in(&mut self) -> Result<(), Error> {
        let client = self.client.clone();
        let Some(login) = &client.settings().login else { return Ok(()) };
        let started = Instant::now();
        let last = match login {
            Login::Plain { user, password } => {
                self.choose("PLAIN").await?;
                self.step(format!("\0{user}\0{password}").into()).await?
            }
            Login::ScramSha256 { user, password } => self.scram("SCRAM-SHA-256", user, password).await?,
            Login::ScramSha512 { user, password } => self.scram("SCRAM-SHA-512", user, password).await?,
            Login::OAuthBearer { tokens, extensions } => {
                let token = tokens.token().await;
                let token = token.map_err(|why| Error::Failed(format!("cannot get an OAuth token: {why}")))?;
                self.bearer(&token, extensions).await?
            }
        };
        self.login_due = last.lifetime.and_then(|lifetime| started.checked_add(lifetime.mul_f64(RENEWAL)));
        Ok(())
    }

    async fn scram(&mut self, mechanism: &'static str, user: &str, password: &str) -> Result<Challenge, Error> {
        self.choose(mechanism).await?;
        let start = || {
            let config = SASLConfig::with_credentials(None, user.into(), password.into()).ok()?;
            SASLClient::new(config).start_suggested(&[Mechname::parse(mechanism.as_bytes()).ok()?]).ok()
        };
        let mut session = start().ok_or_else(|| self.refusal("SCRAM cannot start"))?;
        let mut answer = |challenge: Option<&[u8]>| {
            let mut message = Vec::new();
            session.step(challenge, &mut message).map(|_| message).map_err(|error| quote(&error.to_string()))
        };
        let first = answer(None).map_err(|why| self.refusal(&why))?;
        let salt = self.step(first).await?.bytes;
        if iterations(&salt).is_none_or(|count| count > MAX_SCRAM_ITERATIONS) {
            return Err(self.refusal("the broker asks for too many iterations"));
        }
        let proof = answer(Some(&salt)).map_err(|why| self.refusal(&why))?;
        let last = self.step(proof).await?;
        // This checks that the broker knows the password too.
        answer(Some(&last.bytes)).map_err(|why| self.refusal(&why))?;
        Ok(last)
    }

    /// The exchange is that of RFC 7628.
    async fn bearer(&mut self, token: &str, extensions: &[(String, String)]) -> Result<Challenge, Error> {
        self.choose("OAUTHBEARER").await?;
        let extensions: String = extensions.iter().map(|(name, value)| format!("{name}={value}\x01")).collect();
        let last = self.step(format!("n,,\x01auth=Bearer {token}\x01{extensions}\x01").into()).await?;
        if last.bytes.is_empty() { Ok(last) } else { Err(self.refusal(&quote(&String::from_utf8_lossy(&last.bytes)))) }
    }

    async fn choose(&mut self, mechanism: &'static str) -> Result<(), Error> {
        let response = self.exchange(&SaslHandshakeRequest::default().with_mechanism(mechanism.into())).await?;
        let Some(error) = response.error_code.err() else { return Ok(()) };
        let offered: Vec<_> = response.mechanisms.iter().map(|name| name.as_str()).collect();
        Err(self.refusal(&format!("{}; the broker offers [{}]", describe(error), quote(&offered.join(", ")))))
    }

    async fn step(&mut self, message: Vec<u8>) -> Result<Challenge, Error> {
        let response = self.exchange(&SaslAuthenticateRequest::default().with_auth_bytes(message.into())).await?;
        if let Some(error) = response.error_code.err() {
            return Err(self.refusal(&response.error_message.map_or_else(|| describe(error), |it| quote(&it))));
        }
        let lifetime = u64::try_from(response.session_lifetime_ms).ok().filter(|&millis| millis > 0);
        Ok(Challenge { bytes: response.auth_bytes, lifetime: lifetime.map(Duration::from_millis) })
    }

    fn refusal(&self, why: &str) -> Error {
        let address = &self.address;
        Error::Failed(format!("authentication failed; check the credentials and `sasl.mechanism` ({address}: {why})"))
    }
}

/// The highest number of iterations that SCRAM's first challenge names.
fn iterations(challenge: &[u8]) -> Option<u32> {
    let counts = str::from_utf8(challenge).ok()?.split(',').filter_map(|part| part.strip_prefix("i="));
    counts.map(|count| count.parse().unwrap_or(u32::MAX)).max()
}
