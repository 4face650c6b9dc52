//! The login that Docker's `config.json` has for a registry.

use std::collections::BTreeMap;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::time::Duration;

use base64::Engine;
use base64::prelude::BASE64_STANDARD_NO_PAD;
use serde::Deserialize;
use tokio::process::Command;

use crate::config::{host_name, read_text};
use crate::invalid;
use crate::model::{output_of, printable};

/// The name under which Docker keeps the login of Docker Hub.
const DOCKER_HUB_KEY: &str = "https://index.docker.io/v1/";

pub(super) enum Login {
    /// It says why there is none, for when the registry wants one.
    None(String),
    Password {
        user: String,
        password: String,
    },
    /// A token that is exchanged for the registry's own.
    Identity(String),
    /// A token that the registry takes as it is.
    Token(String),
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Config {
    auths: Option<BTreeMap<String, Entry>>,
    cred_helpers: Option<BTreeMap<String, String>>,
    creds_store: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Entry {
    auth: String,
    username: String,
    password: String,
    identitytoken: String,
    registrytoken: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct HelperAnswer {
    username: String,
    secret: String,
}

/// Looks in `folder`, or else where Docker does. A helper that fails gives no login, as a public image needs none.
pub(super) async fn find(registry: &str, folder: Option<&Path>, patience: Duration) -> anyhow::Result<Login> {
    let Config { auths, cred_helpers, creds_store } = read_config(folder)?;
    let mut why = format!("Docker's config.json has none: run `docker login {registry}` or `oras login {registry}`");
    if let Some(name) = entry_for(registry, cred_helpers).or(creds_store).filter(|name| !name.is_empty()) {
        let program = format!("docker-credential-{name}");
        let key = if registry == "docker.io" { DOCKER_HUB_KEY } else { registry };
        match tokio::time::timeout(patience, ask_helper(&program, key)).await {
            Ok(Ok(login)) => return Ok(login),
            Ok(Err(trouble)) => why = format!("{} {trouble}", printable(&program)),
            Err(_) => why = format!("{} did not answer in time", printable(&program)),
        }
    }
    let written = entry_for(registry, auths).map(Entry::login).transpose()?;
    Ok(written.flatten().unwrap_or(Login::None(why)))
}

fn read_config(folder: Option<&Path>) -> anyhow::Result<Config> {
    let variable = |name| std::env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
    let usual = || variable("DOCKER_CONFIG").or_else(|| Some(variable("HOME")?.join(".docker")));
    let path = folder.map(PathBuf::from).or_else(usual).map(|folder| folder.join("config.json"));
    let Some(path) = path.filter(|path| path.exists()) else { return Ok(Config::default()) };
    let text = read_text(&path).map_err(crate::Invalid)?;
    if text.trim().is_empty() {
        return Ok(Config::default());
    }
    // The parser's own message may quote a password.
    serde_json::from_str(&text).map_err(|error| invalid!("Docker's config.json is damaged at line {}", error.line()))
}

/// A key is a host, or a URL of which only the host counts. A key that is only the host comes first.
fn entry_for<T>(registry: &str, entries: Option<BTreeMap<String, T>>) -> Option<T> {
    let mut entries = entries?;
    let is_meant = |key: &str| {
        let address = key.split_once("://").map_or(key, |(_, rest)| rest);
        host_name(address.split('/').next().unwrap_or_default().trim()).is_ok_and(|host| host == registry)
    };
    entries.remove(registry).or_else(|| entries.into_iter().find(|(key, _)| is_meant(key)).map(|(_, entry)| entry))
}

impl Entry {
    fn login(self) -> anyhow::Result<Option<Login>> {
        Ok(Some(if !self.registrytoken.is_empty() {
            Login::Token(self.registrytoken)
        } else if !self.identitytoken.is_empty() {
            Login::Identity(self.identitytoken)
        } else if !self.auth.is_empty() {
            let pair = BASE64_STANDARD_NO_PAD.decode(self.auth.trim().trim_end_matches('=')).ok();
            let pair = pair.and_then(|bytes| String::from_utf8(bytes).ok()).unwrap_or_default();
            let damaged = || invalid!("this registry's `auth` in Docker's config.json is not USER:PASSWORD in Base64");
            let (user, password) = pair.trim_end_matches(['\r', '\n']).split_once(':').ok_or_else(damaged)?;
            Login::Password { user: user.into(), password: password.into() }
        } else if !self.username.is_empty() {
            Login::Password { user: self.username, password: self.password }
        } else {
            return Ok(None);
        }))
    }
}

/// What the helper prints stays out of the error, as it may be a secret.
async fn ask_helper(program: &str, key: &str) -> Result<Login, String> {
    let (status, printed) =
        output_of(Command::new(program).arg("get"), key).await.map_err(|error| match error.kind() {
            ErrorKind::NotFound => "is not on the PATH".to_owned(),
            _ => format!("cannot be run: {error}"),
        })?;
    match serde_json::from_slice(&printed).ok().filter(|it: &HelperAnswer| status.success() && !it.secret.is_empty()) {
        Some(HelperAnswer { username, secret }) if username == "<token>" => Ok(Login::Identity(secret)),
        Some(HelperAnswer { username, secret }) => Ok(Login::Password { user: username, password: secret }),
        None => Err(format!("gave none: run `docker login {key}`")),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_key_counts_by_its_host_and_port() {
        let keys = [DOCKER_HUB_KEY, "http://A.example.com/v2/", "b.example.com:5000", "a.example.com.example.org"];
        let find = |registry| entry_for(registry, Some(keys.into_iter().map(String::from).zip(0..).collect()));
        let found = ["docker.io", "a.example.com", "b.example.com:5000", "b.example.com", "example.com"].map(find);
        assert_eq!(found, [Some(0), Some(1), Some(2), None, None]);
    }
}
