//! The properties of Confluent's registry client, serializers and converters. librdkafka never sees them.
//!
//! They are kept as they are written, and judged only once a registry is needed. A file that was written for another
//! program may hold any of them.

mod address;
mod login;
mod names;
mod serializers;
mod tls;

use std::collections::BTreeMap;
use std::path::Path;
use std::time::Duration;

pub(super) use self::names::{Name, is_confluent_class, spellings};
use self::names::{Part, Use};
use super::{Properties, java};
use crate::config::spelling::quote;
use crate::config::validate::Problem;
use crate::config::{SchemaRegistry, values};

/// What the properties, and a `[schema_registry]` table over them, say about a registry.
#[derive(Clone, Default, PartialEq, Eq)]
pub(in crate::config) struct RegistrySettings {
    /// Each is under its canonical name, and the part whose converter it is for.
    settings: BTreeMap<(String, Option<Part>), Setting>,
}

#[derive(Clone, PartialEq, Eq)]
struct Setting {
    value: String,
    written: Written,
}

/// How the user named a setting, which is how errors name it.
#[derive(Clone, PartialEq, Eq)]
enum Written {
    Property(String),
    /// The path of a table's key, such as `schema_registry.ca`.
    Key(String),
}

const BASIC: [&str; 3] = ["user", "password", "basic.auth.credentials.source"];
const BEARER: [&str; 3] = ["bearer.auth.token", "bearer.auth.client.id", "bearer.auth.credentials.source"];

/// Each row is the ways to give one thing, by the settings of each way.
const ALTERNATIVES: [&[&[&str]]; 4] = [
    &[&BASIC, &BEARER],
    &[&["ssl.ca.location"], &["ssl.ca.pem"]],
    &[&["ssl.keystore.location"], &["ssl.key.location"], &["ssl.key.pem"]],
    &[&["ssl.keystore.location"], &["ssl.certificate.location"], &["ssl.certificate.pem"]],
];

impl RegistrySettings {
    /// Sets the property that was `written` so, or says why it is ignored.
    pub(super) fn add(&mut self, name: Name, written: &str, value: &str, folder: &Path) -> Option<String> {
        let mut set = |canonical: &str, value: &str| {
            self.set((canonical.into(), name.part), value, Written::Property(written.into()));
        };
        match (name.usage(value), name.canonical.as_str()) {
            (Use::Ignored(why), _) => return Some(why),
            (Use::Needless, _) => {}
            (Use::Kept, "basic.auth.user.info") => {
                let (user, password) = value.split_once(':').unwrap_or((value, ""));
                set("user", user);
                set("password", password);
            }
            (Use::Kept, name) if value.is_empty() => set(name, value),
            (Use::Kept, name) if name.ends_with(".location") => set(name, &super::translate::path(value, folder)),
            (Use::Kept, name) if name.ends_with(".pem") => set(name, &java::pem(value)),
            (Use::Kept, name) => set(name, value),
        }
        None
    }

    /// Sets what the table's key at `path` stands for.
    pub(in crate::config) fn set_from_table(&mut self, name: &str, value: &str, path: String) {
        self.set((name.into(), None), value.trim(), Written::Key(path));
    }

    /// A setting with no converter's prefix takes the place of those with one. An empty value unsets.
    fn set(&mut self, key: (String, Option<Part>), value: &str, written: Written) {
        self.settings.retain(|(name, part), _| *name != key.0 || (key.1.is_some() && *part != key.1));
        if !value.is_empty() {
            self.settings.insert(key, Setting { value: value.into(), written });
        }
    }

    /// Adds `other`, whose values win. Its login or certificate replaces one that is given in another way.
    pub(in crate::config) fn merge(&mut self, other: &Self) {
        if other.named("url").any(|url| url.value.contains('@')) {
            self.remove(&BASIC);
            self.remove(&BEARER);
        }
        if other.has("user") || other.has("bearer.auth.token") {
            self.remove(&["basic.auth.credentials.source", "bearer.auth.credentials.source"]);
        }
        for ways in ALTERNATIVES {
            let (given, others): (Vec<&[&str]>, _) =
                ways.iter().partition(|way| way.iter().any(|name| other.has(name)));
            if !given.is_empty() {
                self.remove(&others.concat());
            }
        }
        for (key, setting) in &other.settings {
            self.set(key.clone(), &setting.value, setting.written.clone());
        }
    }

    fn remove(&mut self, names: &[&str]) {
        self.settings.retain(|(name, _), _| !names.contains(&name.as_str()));
    }

    pub(in crate::config) fn has_url(&self) -> bool {
        self.has("url")
    }

    /// The registry, if there is a URL. It may inherit the login of `kafka`.
    pub(in crate::config) fn registry(&self, kafka: &Properties) -> Result<Option<SchemaRegistry>, Problem> {
        let Some(url) = self.get("url")? else { return Ok(None) };
        let addresses = address::parse(&url.value).map_err(|why| url.problem(why))?;
        if let Some(proxy) = self.get("proxy.host")? {
            return Err(proxy.problem("name the proxy in the variable HTTPS_PROXY or HTTP_PROXY, and take this out"));
        }
        if let Some(strategy) = self.get("context.name.strategy")? {
            return Err(strategy.problem("schema contexts are not supported: take this out to use the default one"));
        }
        let read = self.millis("http.read.timeout.ms")?.unwrap_or(SchemaRegistry::DEFAULT_TIMEOUT);
        Ok(Some(SchemaRegistry {
            urls: addresses.urls,
            login: self.login(addresses.login, kafka)?,
            headers: self.headers(kafka)?,
            ca: self.authorities()?,
            identity: self.identity()?,
            timeout: read + self.millis("http.connect.timeout.ms")?.unwrap_or_default(),
        }))
    }

    /// Java takes 0 for no limit. A request that never ends would never be tried again, so here it means the default.
    fn millis(&self, name: &str) -> Result<Option<Duration>, Problem> {
        let Some(setting) = self.get(name)? else { return Ok(None) };
        let millis = values::whole_number(&setting.value, 0..=i32::MAX as u32).map_err(|why| setting.problem(why))?;
        Ok((millis > 0).then(|| Duration::from_millis(millis.into())))
    }

    fn has(&self, name: &str) -> bool {
        self.named(name).next().is_some()
    }

    fn named(&self, wanted: &str) -> impl Iterator<Item = &Setting> {
        self.settings.iter().filter(move |((name, _), _)| name == wanted).map(|(_, setting)| setting)
    }

    /// A setting of the one registry that keys and values share.
    fn get(&self, name: &str) -> Result<Option<&Setting>, Problem> {
        match (self.get_for(Part::Key, name), self.get_for(Part::Value, name)) {
            (Some(key), Some(value)) if key.value != value.value => Err(key.problem(format!(
                "this differs from {}, and a pipeline has one schema registry: keep one of them",
                value.label()
            ))),
            (key, value) => Ok(value.or(key)),
        }
    }

    fn get_for(&self, part: Part, name: &str) -> Option<&Setting> {
        [Some(part), None].into_iter().find_map(|part| self.settings.get(&(name.into(), part)))
    }

    fn value(&self, name: &str) -> Result<Option<&str>, Problem> {
        Ok(self.get(name)?.map(|setting| setting.value.as_str()))
    }
}

impl Setting {
    fn label(&self) -> String {
        let (Written::Property(name) | Written::Key(name)) = &self.written;
        quote(name)
    }

    fn problem(&self, why: impl Into<String>) -> Problem {
        match &self.written {
            Written::Property(_) => {
                Problem { key: "kafka".into(), message: format!("{}: {}", self.label(), why.into()) }
            }
            Written::Key(path) => Problem { key: path.clone(), message: why.into() },
        }
    }

    /// How to name a companion of this setting: as a table's `key`, or as a `property`.
    fn companion(&self, key: &'static str, property: &'static str) -> &'static str {
        if matches!(self.written, Written::Key(_)) { key } else { property }
    }
}
