//! A registry's URLs. They may hold a password, so no error here repeats any of them.

use percent_encoding::percent_decode_str;
use reqwest::Url;

use crate::config::RegistryLogin;

const MAX_URLS: usize = 64;

const ENCODING: &str = "in a URL's password, write `/` as %2F, `?` as %3F, `#` as %23 and `,` as %2C";

pub(super) struct Addresses {
    /// They have no credentials and no trailing slash.
    pub(super) urls: Vec<String>,
    /// The login that the URLs held.
    pub(super) login: RegistryLogin,
}

/// Reads URLs that have commas between them.
pub(super) fn parse(list: &str) -> Result<Addresses, String> {
    let mut addresses = Addresses { urls: Vec::new(), login: RegistryLogin::None };
    for text in list.split(',').map(str::trim).filter(|text| !text.is_empty()) {
        let url = url(text).map_err(|why| if list.contains('@') { format!("{why}; {ENCODING}") } else { why })?;
        match login(&url)? {
            RegistryLogin::None => {}
            login if addresses.login == RegistryLogin::None || addresses.login == login => addresses.login = login,
            _ => return Err("the URLs hold different logins, and a registry has one: make them the same".into()),
        }
        addresses.urls.push(format!("{}{}", url.origin().ascii_serialization(), url.path().trim_end_matches('/')));
    }
    if !(1..=MAX_URLS).contains(&addresses.urls.len()) {
        return Err(format!("give 1 to {MAX_URLS} URLs, such as http://localhost:8081"));
    }
    Ok(addresses)
}

fn url(text: &str) -> Result<Url, String> {
    if !["http://", "https://"].iter().any(|scheme| text.to_lowercase().starts_with(scheme)) {
        return Err("the URL must start with http:// or https://, as in http://localhost:8081".into());
    }
    let url = Url::parse(text).map_err(|error| format!("expected a URL such as http://localhost:8081: {error}"))?;
    // An `@` in the path follows a password that has a slash.
    if url.query().is_some() || url.fragment().is_some() || url.path().contains('@') {
        return Err("a registry's URL has no query or fragment, and no `@` in its path".into());
    }
    Ok(url)
}

fn login(url: &Url) -> Result<RegistryLogin, String> {
    let plain = |text| match percent_decode_str(text).decode_utf8() {
        Ok(text) => Ok(text.into_owned()),
        Err(_) => Err("the URL's login is not UTF-8 once it is decoded; write `%` as %25"),
    };
    Ok(match (url.username(), url.password()) {
        ("", None) => RegistryLogin::None,
        (user, password) => RegistryLogin::Basic { user: plain(user)?, password: plain(password.unwrap_or_default())? },
    })
}
