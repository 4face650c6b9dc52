//! How a plugin in an OCI registry is named, and what a tenant may pull.

use std::collections::BTreeMap;
use std::fmt;
use std::path::{Path, PathBuf};

use reqwest::Url;
use toml::de::DeTable;

use super::spelling::quote;
use super::{rewrite, text};
use crate::Invalid;

const SCHEME: &str = "oci://";
const FORMS: &str = "write oci://HOST/NAME:TAG or oci://HOST/NAME@sha256:DIGEST";
const DOCKER_HUB: &str = "docker.io";
const MAX_NAME_BYTES: usize = 255;
const MAX_TAG_BYTES: usize = 128;

/// A plugin in an OCI registry. It has a tag, a digest or both, and then the digest decides.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct OciReference {
    registry: String,
    repository: String,
    tag: Option<String>,
    digest: Option<String>,
}

/// What one tenant may have a server pull.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct OciRules {
    /// Each is a registry and the start of repositories' names, with a slash at its end.
    pub(super) prefixes: Vec<String>,
    /// The other hosts that those registries may lead to. One that starts with `*.` stands for all below it.
    pub(super) redirects: Vec<String>,
    /// The folder of the `config.json` with its logins, in place of the server's own.
    pub(crate) docker_config: Option<PathBuf>,
}

impl OciReference {
    /// The reference that `path` is. A path that does not start with `oci://` is none.
    pub(crate) fn parse(path: &Path) -> Result<Option<Self>, String> {
        let Some(rest) = path.to_str().and_then(strip_scheme) else { return Ok(None) };
        let (host, rest) = rest.split_once('/').ok_or_else(|| format!("a registry and a name are needed: {FORMS}"))?;
        let registry = host_name(host)?;
        let (rest, digest) = split(rest, '@');
        let (name, tag) = split(rest, ':');
        let mut repository = repository_name(name)?;
        if registry == DOCKER_HUB && !repository.contains('/') {
            repository.insert_str(0, "library/");
        }
        let tag = tag.or(digest.is_none().then_some("latest")).map(tag_name).transpose()?;
        let digest = digest.map(|digest| sha256_of(digest).ok_or("a digest is `sha256:` and 64 hexadecimal digits"));
        Ok(Some(Self { registry, repository, tag, digest: digest.transpose()? }))
    }

    /// The registry's host, with any port.
    pub fn registry(&self) -> &str {
        &self.registry
    }

    /// The repository's name, such as `acme/redact`.
    pub fn repository(&self) -> &str {
        &self.repository
    }

    /// Its tag, which is `latest` if it was written with neither a tag nor a digest.
    pub fn tag(&self) -> Option<&str> {
        self.tag.as_deref()
    }

    /// The SHA-256 of its manifest, in hexadecimal.
    pub fn digest(&self) -> Option<&str> {
        self.digest.as_deref()
    }

    /// Whether it is `other`, or `other` with a digest added.
    #[doc(hidden)]
    pub fn is_pin_of(&self, other: &Self) -> bool {
        self == other || Self { digest: None, ..self.clone() } == *other
    }

    pub(crate) fn with_digest(&self, sha256: String) -> Self {
        Self { digest: Some(sha256), ..self.clone() }
    }

    /// Where the registry's API is, which for Docker Hub is not at its name.
    pub(crate) fn address(&self) -> &str {
        if self.registry == DOCKER_HUB { "registry-1.docker.io" } else { &self.registry }
    }

    pub(super) fn stage_name(&self) -> &str {
        self.repository.rsplit('/').next().unwrap_or_default()
    }
}

impl fmt::Display for OciReference {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{SCHEME}{}/{}", self.registry, self.repository)?;
        self.tag.iter().try_for_each(|tag| write!(f, ":{tag}"))?;
        self.digest.iter().try_for_each(|digest| write!(f, "@sha256:{digest}"))
    }
}

impl OciRules {
    /// Whether the tenant may pull `reference`.
    pub fn allow(&self, reference: &OciReference) -> bool {
        let name = format!("{}/{}/", reference.registry, reference.repository);
        self.prefixes.iter().any(|prefix| name.starts_with(prefix))
    }

    pub(crate) fn allow_redirect(&self, url: &Url) -> bool {
        let host = host_and_port(url);
        self.redirects
            .iter()
            .any(|allowed| allowed.strip_prefix('*').map_or(*allowed == host, |end| host.ends_with(end)))
    }

    /// Reads one entry of a tenant's `oci`.
    pub(super) fn prefix(text: &str) -> Result<String, String> {
        let text = strip_scheme(text).unwrap_or(text.trim()).trim_end_matches('/');
        let (host, name) = split(text, '/');
        let checked = host_name(host).and_then(|host| match name {
            Some(name) => Ok(format!("{host}/{}/", repository_name(name)?)),
            None => Ok(format!("{host}/")),
        });
        checked
            .map_err(|_| "expected a prefix such as registry.example.com/acme, with no tag, login or wildcard".into())
    }

    /// Reads one entry of a tenant's `oci_redirects`.
    pub(super) fn redirect(text: &str) -> Result<String, String> {
        let text = text.trim();
        let host = text.strip_prefix("*.").map_or_else(|| host_name(text), |end| Ok(format!("*.{}", host_name(end)?)));
        host.map_err(|_| "expected a host such as auth.example.com, cdn.example.com:8443 or *.example.com".into())
    }
}

/// A pipeline's text, with each plugin that is a key of `pins` replaced. Every line stays where it is.
pub fn pin_plugins(text: &str, pins: &BTreeMap<OciReference, OciReference>) -> anyhow::Result<String> {
    let text = text::decode(text.as_bytes()).map_err(Invalid)?;
    let root = DeTable::parse(&text)?.into_inner();
    let stages = root.get("transform").and_then(|stages| stages.get_ref().as_array()).into_iter().flatten();
    let provider = root.get("source").and_then(|source| source.get_ref().get("provider"));
    let changes = stages.chain(provider).filter_map(|stage| {
        let plugin = stage.get_ref().get("plugin")?;
        let pinned = pins.get(&OciReference::parse(plugin.get_ref().as_str()?.as_ref()).ok()??)?;
        Some((plugin.span(), rewrite::string_in_place_of(&text[plugin.span()], &pinned.to_string())))
    });
    Ok(rewrite::replace_spans(&text, changes.collect()))
}

/// Refuses a reference where only a file will do.
pub(super) fn require_file(path: &Path) -> Result<(), String> {
    match path.to_str().and_then(strip_scheme) {
        Some(_) => Err("only a `plugin` can come from a registry: name a file".into()),
        None => Ok(()),
    }
}

/// The hexadecimal part of `sha256:HEX`.
pub(crate) fn sha256_of(digest: &str) -> Option<String> {
    let hex = digest.to_ascii_lowercase().strip_prefix("sha256:")?.to_owned();
    (hex.len() == 64 && hex.bytes().all(|byte| byte.is_ascii_hexdigit())).then_some(hex)
}

/// The one spelling of a host with any port. The error does not repeat the text, which may have a password.
pub(crate) fn host_name(text: &str) -> Result<String, String> {
    if text.contains('@') {
        return Err("a reference holds no login: use `docker login`".into());
    }
    let is_plain =
        text.len() <= MAX_NAME_BYTES && text.chars().all(|it| it.is_ascii_alphanumeric() || ".-_:[]".contains(it));
    let url = Url::parse(&format!("https://{text}/")).ok().filter(|_| is_plain);
    let host = host_and_port(&url.ok_or_else(|| format!("the registry is not a host with an optional port: {FORMS}"))?);
    Ok(if matches!(&*host, "index.docker.io" | "registry-1.docker.io") { DOCKER_HUB.into() } else { host })
}

pub(crate) fn host_and_port(url: &Url) -> String {
    let host = url.host_str().unwrap_or_default();
    url.port().map_or_else(|| host.into(), |port| format!("{host}:{port}"))
}

fn strip_scheme(text: &str) -> Option<&str> {
    let (scheme, rest) = text.trim().split_at_checked(SCHEME.len())?;
    scheme.eq_ignore_ascii_case(SCHEME).then_some(rest)
}

fn split(text: &str, at: char) -> (&str, Option<&str>) {
    text.split_once(at).map_or((text, None), |(before, after)| (before, Some(after)))
}

/// No part can be `..` or hold an escape, so a name never leaves its prefix.
fn repository_name(text: &str) -> Result<String, String> {
    let is_word = |it: char| it.is_ascii_alphanumeric();
    let is_part = |part: &str| {
        part.starts_with(is_word) && part.ends_with(is_word) && part.chars().all(|it| is_word(it) || "._-".contains(it))
    };
    if text.len() <= MAX_NAME_BYTES && text.split('/').all(is_part) {
        return Ok(text.to_ascii_lowercase());
    }
    Err(format!(
        "{} is no repository's name: use up to {MAX_NAME_BYTES} letters and digits, joined by `.`, `_`, `-` and `/`",
        quote(text)
    ))
}

fn tag_name(text: &str) -> Result<String, String> {
    let is_word = |it: char| it.is_ascii_alphanumeric() || it == '_';
    if text.len() <= MAX_TAG_BYTES
        && text.starts_with(is_word)
        && text.chars().all(|it| is_word(it) || ".-".contains(it))
    {
        return Ok(text.into());
    }
    Err(format!("{} is no tag: use up to {MAX_TAG_BYTES} letters, digits, `_`, `.` and `-`", quote(text)))
}
