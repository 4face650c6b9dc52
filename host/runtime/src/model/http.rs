//! What Spout's HTTP clients have in common.

use std::error::Error;
use std::net::IpAddr;
use std::time::Duration;

use jiff::Timestamp;
use reqwest::header::{HeaderMap, RETRY_AFTER};
use reqwest::{Certificate, Client, ClientBuilder, Response, Url, redirect};

const MAX_CONNECT_TIME: Duration = Duration::from_secs(10);

/// Under the five seconds for which many servers keep an idle connection, so that none closes just as it is used.
const IDLE_TIME: Duration = Duration::from_secs(4);

/// The longest `Retry-After` that is honoured.
const MAX_RETRY_AFTER: Duration = Duration::from_secs(3600);

/// The longest answer that is read whole.
const MAX_ANSWER_BYTES: usize = 16 << 20;

/// The end of the sentence about an answer that is longer.
pub(crate) const TOO_LONG: &str = "gave an answer of more than 16 MiB";

/// A client for `urls` that follows no redirect and repeats no request.
pub(crate) fn client_builder<'a>(urls: impl IntoIterator<Item = &'a Url>, timeout: Duration) -> ClientBuilder {
    let builder = Client::builder()
        .user_agent(concat!("spout/", env!("CARGO_PKG_VERSION")))
        .redirect(redirect::Policy::none())
        .retry(reqwest::retry::never())
        .pool_idle_timeout(IDLE_TIME)
        // A host that cannot be reached must be found unavailable before the request's time is up.
        .connect_timeout((timeout / 2).min(MAX_CONNECT_TIME))
        .timeout(timeout);
    if urls.into_iter().all(is_loopback) { builder.no_proxy() } else { builder }
}

/// The certificates in a PEM file, if it has any.
pub(crate) fn authorities(pem: &[u8]) -> Option<Vec<Certificate>> {
    let certificates = Certificate::from_pem_bundle(pem.strip_prefix("\u{feff}".as_bytes()).unwrap_or(pem));
    certificates.ok().filter(|certificates| !certificates.is_empty())
}

/// Why a request to `origin` got no answer. The rest of the URL is left out, as it may be a secret.
pub(crate) fn describe(origin: &str, error: reqwest::Error) -> String {
    let error = error.without_url();
    let cause = std::iter::successors(Some(&error as &dyn Error), |&error| error.source()).last().unwrap_or(&error);
    if error.is_connect() {
        format!("cannot connect to {origin}: {cause}")
    } else if error.is_timeout() {
        format!("{origin} did not answer in time")
    } else {
        format!("the connection to {origin} broke: {cause}")
    }
}

/// The answer's body, unless it is too long.
pub(crate) async fn read_whole(response: Response) -> reqwest::Result<Option<Vec<u8>>> {
    read_up_to(response, MAX_ANSWER_BYTES).await
}

/// The answer's body, unless it has more than `most` bytes.
pub(crate) async fn read_up_to(mut response: Response, most: usize) -> reqwest::Result<Option<Vec<u8>>> {
    let mut body = Vec::new();
    while let Some(chunk) = response.chunk().await? {
        if body.len() + chunk.len() > most {
            return Ok(None);
        }
        body.extend_from_slice(&chunk);
    }
    Ok(Some(body))
}

/// How long an answer asks the client to wait.
pub(crate) fn asked_wait(headers: &HeaderMap) -> Option<Duration> {
    retry_after(headers.get(RETRY_AFTER)?.to_str().ok()?, Timestamp::now())
}

/// Reads a number of seconds or a date.
fn retry_after(text: &str, now: Timestamp) -> Option<Duration> {
    let wait = match text.trim().parse() {
        Ok(seconds) => Duration::from_secs(seconds),
        Err(_) => {
            let date = jiff::fmt::rfc2822::DateTimeParser::new().parse_timestamp(text.trim()).ok()?;
            date.duration_since(now).try_into().ok()?
        }
    };
    Some(wait.min(MAX_RETRY_AFTER))
}

pub(crate) fn is_loopback(url: &Url) -> bool {
    let host = url.host_str().unwrap_or_default().trim_matches(['[', ']']);
    host.rsplit('.').next() == Some("localhost") || host.parse().is_ok_and(|ip: IpAddr| ip.to_canonical().is_loopback())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn retry_after_is_seconds_or_a_date_and_is_bounded() {
        let now = "2015-10-21T07:27:00Z".parse().unwrap();
        let seconds = |text| retry_after(text, now).map(|wait| wait.as_secs());
        assert_eq!(seconds(" 7"), Some(7));
        assert_eq!(seconds("Wed, 21 Oct 2015 07:28:00 GMT"), Some(60));
        assert_eq!(seconds("18446744073709551615"), Some(3600));
        assert_eq!(["Wed, 21 Oct 2015 07:26:00 GMT", "-1", "soon", ""].map(seconds), [None; 4]);
    }

    #[test]
    fn only_this_machine_is_loopback() {
        let is = |host| is_loopback(&format!("http://{host}:1/").parse().unwrap());
        assert_eq!(["localhost", "api.LOCALHOST", "127.3.0.1", "[::1]"].map(is), [true; 4]);
        assert_eq!(["localhost.example.com", "192.0.2.1"].map(is), [false; 2]);
    }
}
