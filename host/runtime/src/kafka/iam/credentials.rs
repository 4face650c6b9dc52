//! Getting AWS credentials from their source. No error holds a secret.

use std::path::Path;
use std::time::Duration;

use jiff::Timestamp;
use reqwest::header::AUTHORIZATION;
use reqwest::{RequestBuilder, StatusCode, Url};
use serde::Deserialize;
use tokio::process::Command;

use super::source::{Keys, Source};
use super::{Login, Variables, sts};
use crate::config::read_text;
use crate::model::{http, output_of};

/// A pipeline that is starting gives up after ten seconds, and must have heard the cause by then.
const REQUEST_TIMEOUT: Duration = Duration::from_secs(8);
const PROCESS_TIMEOUT: Duration = Duration::from_secs(60);

#[derive(Clone)]
pub(super) struct Credentials {
    pub(super) keys: Keys,
    pub(super) expiry: Option<Timestamp>,
}

/// What a container's endpoint or a command gives.
#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Document {
    access_key_id: String,
    secret_access_key: String,
    #[serde(alias = "Token")]
    session_token: Option<String>,
    expiration: Option<String>,
}

pub(super) async fn fetch(source: &Source, login: &Login) -> Result<Credentials, String> {
    match source {
        Source::Keys(keys) => Ok(Credentials { keys: keys.clone(), expiry: None }),
        Source::WebIdentity(role, file) => sts::assume_with_token(role, &read_token(file)?, login).await,
        Source::Container(url) => from_container(url, &login.variables).await,
        Source::Process(command) => from_process(command).await,
        Source::Role(role, first) => sts::assume(role, &Box::pin(fetch(first, login)).await?.keys, login).await,
    }
}

async fn from_container(url: &Url, variables: &Variables) -> Result<Credentials, String> {
    // A proxy could not reach the container's own address, and must not see the credentials.
    let client = http::client_builder([url], REQUEST_TIMEOUT).no_proxy().build().map_err(|error| error.to_string())?;
    let token = match variables.get("AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE") {
        Some(file) => Some(read_token(Path::new(file))?),
        None => variables.get("AWS_CONTAINER_AUTHORIZATION_TOKEN").map(Into::into),
    };
    let request =
        token.into_iter().fold(client.get(url.clone()), |request, token| request.header(AUTHORIZATION, token));
    match send(request, url).await? {
        (status, body) if status.is_success() => parse(&body).ok_or("the container's endpoint gave no keys".into()),
        (status, _) => Err(format!("the container's endpoint answered {status}: check its role and its token")),
    }
}

async fn from_process(command: &str) -> Result<Credentials, String> {
    let mut shell = Command::new("sh");
    let why = match tokio::time::timeout(PROCESS_TIMEOUT, output_of(shell.args(["-c", command]), "")).await {
        Ok(Ok((status, output))) => match parse(&output) {
            _ if !status.success() => format!("failed ({status})"),
            Some(credentials) => return Ok(credentials),
            None => "printed no keys".into(),
        },
        Ok(Err(error)) => format!("cannot be run ({error})"),
        Err(_) => format!("took over {PROCESS_TIMEOUT:?}"),
    };
    Err(format!("the AWS profile's `credential_process` {why}: try it in a shell"))
}

fn parse(json: &[u8]) -> Option<Credentials> {
    let document: Document = serde_json::from_slice(json).ok()?;
    let expiry = document.expiration.map(|text| text.parse()).transpose().ok()?;
    let session_token = document.session_token.filter(|token| !token.is_empty());
    let keys = Keys { id: document.access_key_id, secret: document.secret_access_key, session_token };
    Some(Credentials { keys, expiry })
}

pub(super) fn client_for(url: &Url) -> Result<reqwest::Client, String> {
    http::client_builder([url], REQUEST_TIMEOUT).build().map_err(|error| error.to_string())
}

pub(super) async fn send(request: RequestBuilder, url: &Url) -> Result<(StatusCode, Vec<u8>), String> {
    let origin = url.origin().ascii_serialization();
    let response = request.send().await.map_err(|error| http::describe(&origin, error))?;
    let status = response.status();
    let body = http::read_whole(response).await.map_err(|error| http::describe(&origin, error))?;
    Ok((status, body.ok_or_else(|| format!("{origin} {}", http::TOO_LONG))?))
}

/// The file is read each time, as Kubernetes replaces its tokens.
fn read_token(path: &Path) -> Result<String, String> {
    Ok(read_text(path)?.trim().into())
}
