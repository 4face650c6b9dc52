//! One login's tokens, which all of its clients share, and when they are renewed.

use std::sync::{Arc, Weak};
use std::time::Duration;

use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use jiff::Timestamp;
use reqwest::Url;

use super::credentials::{self, Credentials};
use super::source::Source;
use super::{Login, Variables, signing};
use crate::config::Properties;

/// The wait after a failure to get credentials, and the least between two tries.
const RETRY: Duration = Duration::from_secs(2);
const LEAST_WAIT: Duration = Duration::from_millis(500);

/// A hundred pipelines on one cluster ask for credentials once.
static IN_USE: parking_lot::Mutex<Vec<Weak<Tokens>>> = parking_lot::Mutex::new(Vec::new());

#[derive(Clone)]
pub(in crate::kafka) struct Token {
    pub(in crate::kafka) text: String,
    /// When its signature or its credentials expire, whichever is first.
    pub(in crate::kafka) expiry: Timestamp,
}

pub(in crate::kafka) struct Tokens {
    login: Login,
    /// The lock is held during a request, so that there is one at a time.
    state: tokio::sync::Mutex<State>,
}

#[derive(Default)]
struct State {
    credentials: Option<Credentials>,
    /// The latest outcome, and when to renew it.
    latest: Option<(Result<Token, String>, Timestamp)>,
}

impl Tokens {
    /// The tokens for properties that use IAM. Nothing is asked for until [`get`](Self::get).
    pub(in crate::kafka) fn shared(properties: &Properties) -> Result<Arc<Self>, String> {
        let login = Login::new(properties, Variables::of_process())?;
        let mut in_use = IN_USE.lock();
        in_use.retain(|tokens| tokens.strong_count() > 0);
        let known = in_use.iter().filter_map(Weak::upgrade).find(|tokens| tokens.login == login);
        Ok(known.unwrap_or_else(|| {
            let tokens = Arc::new(Self { login, state: Default::default() });
            in_use.push(Arc::downgrade(&tokens));
            tokens
        }))
    }

    /// A token or why there is none, and how long that answer will stay the same.
    pub(in crate::kafka) async fn get(&self) -> (Result<Token, String>, Duration) {
        let mut state = self.state.lock().await;
        let (token, renew_at) = match state.latest.clone().filter(|(_, renew_at)| Timestamp::now() < *renew_at) {
            Some(latest) => latest,
            None => {
                let credentials = self.credentials(&mut state.credentials).await;
                let now = Timestamp::now();
                let token = credentials.and_then(|credentials| sign(&credentials, &self.login.region, now));
                let renew_at = renewal(token.as_ref().ok(), now);
                state.latest.insert((token, renew_at)).clone()
            }
        };
        (token, time_until(renew_at, Timestamp::now()))
    }

    /// Credentials are asked for again once they would cut a token short. Those with no expiry are read each time, as
    /// a tool may have rewritten their file.
    async fn credentials(&self, known: &mut Option<Credentials>) -> Result<Credentials, String> {
        let outlasts_token = |expiry| time_until(expiry, Timestamp::now()) > signing::LIFETIME;
        if let Some(known) = known.as_ref().filter(|known| known.expiry.is_some_and(outlasts_token)) {
            return Ok(known.clone());
        }
        let why = match async { credentials::fetch(&Source::of(&self.login)?, &self.login).await }.await {
            Ok(fresh) => return Ok(known.insert(fresh).clone()),
            Err(why) => why,
        };
        let Some(old) = known.as_ref().filter(|old| old.expiry.is_none_or(|expiry| expiry > Timestamp::now())) else {
            return Err(why);
        };
        tracing::warn!("cannot renew the AWS credentials, so the last ones are used while they hold: {why}");
        Ok(old.clone())
    }
}

pub(super) fn sign(Credentials { keys, expiry }: &Credentials, region: &str, now: Timestamp) -> Result<Token, String> {
    if let Some(expiry) = expiry.filter(|expiry| *expiry <= now) {
        return Err(format!("the AWS credentials expired at {expiry}: check their source, and this machine's clock"));
    }
    let url = Url::parse(&format!("https://kafka.{region}.amazonaws.com/")).map_err(|error| error.to_string())?;
    let query = [("Action", "kafka-cluster:Connect")];
    let signed = signing::Request { url: &url, query: &query, service: "kafka-cluster", region }.sign(keys, now)?;
    let text = BASE64_URL_SAFE_NO_PAD.encode(format!("{signed}&User-Agent=spout%2F{}", env!("CARGO_PKG_VERSION")));
    let end = now + signing::LIFETIME;
    Ok(Token { text, expiry: expiry.map_or(end, |expiry| expiry.min(end)) })
}

/// A token is renewed halfway, well before a session that it began is, at 85 or 90% of that session's time.
pub(super) fn renewal(token: Option<&Token>, now: Timestamp) -> Timestamp {
    now + token.map_or(RETRY, |token| (time_until(token.expiry, now) / 2).max(LEAST_WAIT))
}

fn time_until(moment: Timestamp, now: Timestamp) -> Duration {
    moment.duration_since(now).try_into().unwrap_or_default()
}
