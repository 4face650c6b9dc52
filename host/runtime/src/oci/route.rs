//! Where a pull may connect, and whether it needs TLS there.

use std::net::IpAddr;

use reqwest::Url;

use crate::config::{OciRules, host_and_port, host_name};
use crate::invalid;
use crate::model::http::is_loopback;

const PLAIN_HTTP: &str = "SPOUT_OCI_PLAIN_HTTP";

pub(super) struct Routes<'a> {
    rules: Option<&'a OciRules>,
    /// The hosts that the user wants to reach without TLS.
    plain: Vec<String>,
}

impl<'a> Routes<'a> {
    pub(super) fn new(rules: Option<&'a OciRules>) -> anyhow::Result<Self> {
        let listed = std::env::var(PLAIN_HTTP).unwrap_or_default();
        let plain = listed.split(',').map(str::trim).filter(|host| !host.is_empty()).map(host_name);
        let wrong = |_| invalid!("`{PLAIN_HTTP}` is a list of hosts, such as registry.example.com:5000, with commas");
        Ok(Self { rules, plain: plain.collect::<Result<_, _>>().map_err(wrong)? })
    }

    /// The URL at which the registry at `address` is tried first.
    pub(super) fn registry(&self, address: &str) -> anyhow::Result<Url> {
        let scheme = if self.plain.iter().any(|host| host == address) { "http" } else { "https" };
        Ok(Url::parse(&format!("{scheme}://{address}/"))?)
    }

    /// Refuses a token service or a redirect that `registry` may not lead to.
    pub(super) fn check(&self, registry: &Url, url: &Url) -> anyhow::Result<()> {
        let host = host_and_port(url);
        let may_be_plain = self.plain.contains(&host) || is_loopback(url) && registry.scheme() == "http";
        let objection = if !url.username().is_empty() || url.password().is_some() {
            "and the address has a login in it".into()
        } else if url.origin() == registry.origin() {
            return Ok(());
        } else if url.scheme() != "https" && !(url.scheme() == "http" && may_be_plain) {
            format!("but not by HTTPS: name it in `{PLAIN_HTTP}` if plain HTTP is meant")
        } else if is_link_local(url) || is_this_machine(url) && !is_loopback(registry) {
            "which is an address of this machine or its link".into()
        } else if self.rules.is_some_and(|rules| !rules.allow_redirect(url)) {
            "which the server's host file does not have in the tenant's `oci_redirects`".into()
        } else {
            return Ok(());
        };
        Err(invalid!("the registry leads on to {host}, {objection}"))
    }
}

fn address(url: &Url) -> Option<IpAddr> {
    url.host_str()?.trim_matches(['[', ']']).parse().ok().map(|address: IpAddr| address.to_canonical())
}

fn is_this_machine(url: &Url) -> bool {
    is_loopback(url) || address(url).is_some_and(|address| address.is_unspecified())
}

fn is_link_local(url: &Url) -> bool {
    address(url).is_some_and(|address| match address {
        IpAddr::V4(address) => address.is_link_local(),
        IpAddr::V6(address) => address.is_unicast_link_local(),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    /// These are only compared. Nothing connects to them.
    #[test]
    fn tls_is_dropped_only_on_loopback_or_by_request_and_no_registry_leads_inward() {
        let routes = Routes { rules: None, plain: vec!["plain.example.com:5000".into()] };
        let scheme = |address| routes.registry(address).unwrap().scheme().to_owned();
        assert_eq!(["plain.example.com:5000", "plain.example.com"].map(scheme), ["http", "https"]);
        for (registry, url, is_allowed) in [
            ("https://example.com", "https://cdn.example.com/a", true),
            ("https://example.com", "http://plain.example.com:5000/a", true),
            ("https://example.com", "http://example.com/a", false),
            ("https://example.com", "file:///a", false),
            ("https://example.com", "https://user:word@example.com/a", false),
            ("https://example.com", "https://localhost/a", false),
            ("https://example.com", "https://0.0.0.0/a", false),
            ("https://example.com", "https://[::ffff:127.0.0.1]/a", false),
            ("https://example.com", "https://[fe80::1]/a", false),
            ("http://127.0.0.1:1", "http://127.0.0.1:2/a", true),
            ("http://127.0.0.1:1", "http://example.com/a", false),
            ("https://127.0.0.1:1", "http://127.0.0.1:2/a", false),
        ] {
            let outcome = routes.check(&registry.parse().unwrap(), &url.parse().unwrap());
            assert_eq!(outcome.is_ok(), is_allowed, "{registry} to {url}");
        }
    }
}
