//! Kafka client properties, in librdkafka's spelling or the Java client's.

mod check;
mod file;
mod jaas;
mod java;
mod names;
mod ranges;
mod registry;
#[cfg(test)]
mod tests;
mod translate;

use std::collections::BTreeMap;
use std::fmt;
use std::path::Path;
use std::time::Duration;

pub(crate) use self::names::Scope;
pub(super) use self::names::canonical;
pub(super) use self::registry::RegistrySettings;
use self::translate::Meaning;
pub(crate) use self::translate::group_name;
use super::{Decode, Position, SchemaRegistry, spelling, text};
use crate::transform::Deserializer;
use crate::{Invalid, invalid};

/// A value has room for a chain of certificates, or a whole bundle of authorities.
const MAX_VALUE_BYTES: usize = 1 << 20;

/// The two ways to ask for MSK's IAM login: as `sasl.mechanism`, and as OAUTHBEARER's `sasl.oauthbearer.method`.
const IAM_MECHANISM: &str = "AWS_MSK_IAM";
const IAM_METHOD: &str = "aws_msk_iam";

/// Kafka client properties, each checked and kept under one name whichever way it was spelled.
///
/// Those of a schema registry are kept apart, and show only in [`schema_registry`](Self::schema_registry).
///
/// ```
/// use spouthost::config::Properties;
///
/// let kafka = Properties::from_pairs([("bootstrap.servers", "a:9092, b:9092"), ("fetch.max.wait.ms", "50")])?;
/// assert_eq!(kafka.get("fetch.wait.max.ms"), Some("50"));
/// # anyhow::Ok(())
/// ```
#[derive(Clone, Default, PartialEq, Eq)]
pub struct Properties {
    values: BTreeMap<String, String>,
    pub(super) registry: RegistrySettings,
    /// What a command line says to decode. Only the overrides of a pipeline have it, and merging leaves it behind.
    pub(super) decode: Option<Decode>,
    warnings: Vec<String>,
    /// Whether clients that are made from them connect to nothing.
    is_offline: bool,
}

/// The one question that configuration has for a Kafka library, which alone knows the values that it takes.
pub(crate) trait ClientLibrary {
    /// Says why the library refuses this value, if it does. It makes no client.
    fn check_property(name: &str, value: &str) -> Result<(), String>;
}

/// The [`ClientLibrary`] that properties are for. The module `kafka` implements it.
pub(crate) struct Librdkafka;

impl Properties {
    /// No properties.
    pub fn new() -> Self {
        Self::default()
    }

    /// Sets each pair in turn.
    pub fn from_pairs(pairs: impl IntoIterator<Item = (impl AsRef<str>, impl AsRef<str>)>) -> anyhow::Result<Self> {
        let mut properties = Self::new();
        for (name, value) in pairs {
            properties.set(name, value)?;
        }
        Ok(properties)
    }

    /// Reads a Java `.properties` file. The paths in it are relative to it.
    pub fn load(path: &Path) -> anyhow::Result<Self> {
        let text = text::read(path).map_err(Invalid)?;
        Self::parse(&text, &text::folder_of(path)).map_err(|why| invalid!("{}, {why}", text::label(path)))
    }

    /// Sets a property, or says why it cannot work. No error holds a secret.
    pub fn set(&mut self, name: impl AsRef<str>, value: impl AsRef<str>) -> anyhow::Result<&mut Self> {
        let name = name.as_ref();
        self.add(name, value.as_ref(), Path::new("")).map_err(|why| invalid!("{}{why}", label(name)))?;
        Ok(self)
    }

    /// Sets a property from `name=value`.
    pub fn set_pair(&mut self, pair: &str) -> anyhow::Result<&mut Self> {
        let (name, value) = pair.split_once('=').ok_or_else(|| invalid!("a property is written as name=value"))?;
        self.set(name, value)
    }

    /// A property's value, by any of its names.
    pub fn get(&self, name: &str) -> Option<&str> {
        self.values.get(&names::canonical(name)).map(String::as_str)
    }

    /// Takes a property out, by any of its names.
    pub fn remove(&mut self, name: &str) -> Option<String> {
        self.values.remove(&names::canonical(name))
    }

    /// Every name and value, secrets included, in the order of the names.
    pub fn iter(&self) -> impl Iterator<Item = (&str, &str)> {
        self.values.iter().map(|(name, value)| (name.as_str(), value.as_str()))
    }

    /// Adds `other`, whose values win.
    pub fn merge(&mut self, other: &Self) {
        self.values.extend(other.values.clone());
        self.registry.merge(&other.registry);
        for warning in &other.warnings {
            self.warn(warning.clone());
        }
    }

    /// What was accepted, but is ignored or changed.
    pub fn warnings(&self) -> &[String] {
        &self.warnings
    }

    /// Where `auto.offset.reset` says to start without a commit: the earliest by default, and nowhere for `none`.
    pub fn start(&self) -> Option<Position> {
        self.get("auto.offset.reset").map_or(Some(Position::Earliest), |text| text.parse().ok())
    }

    /// What `key.deserializer` names.
    pub fn key_deserializer(&self) -> Deserializer {
        self.deserializer("key.deserializer")
    }

    /// What `value.deserializer` names.
    pub fn value_deserializer(&self) -> Deserializer {
        self.deserializer("value.deserializer")
    }

    /// The registry that `schema.registry.url` and its companions describe. It reads the files that they name.
    pub fn schema_registry(&self) -> anyhow::Result<Option<SchemaRegistry>> {
        self.registry.registry(self).map_err(|problem| Invalid(problem.message).into())
    }

    /// The parts whose deserializer is one of Confluent's, for Avro, Protobuf or JSON Schema.
    pub fn decode(&self) -> Decode {
        let decodes = |name| self.get(name).is_some_and(|class| registry::is_confluent_class(class, "deserializer"));
        self.decode.unwrap_or_else(|| Decode::new(decodes("key.deserializer"), decodes("value.deserializer")))
    }

    /// Says what is decoded, whatever the deserializers or a pipeline file that these properties override say.
    #[doc(hidden)]
    pub fn set_decode(&mut self, decode: Decode) {
        self.decode = Some(decode);
    }

    /// `max.poll.records`.
    pub fn max_poll_records(&self) -> Option<usize> {
        self.get("max.poll.records")?.parse().ok()
    }

    /// A property that counts milliseconds.
    pub(crate) fn millis(&self, name: &str) -> Option<Duration> {
        self.get(name)?.parse().ok().map(Duration::from_millis)
    }

    /// The properties that librdkafka takes for one kind of client.
    pub(crate) fn for_client(&self, client: Scope) -> impl Iterator<Item = (&str, &str)> {
        let is_taken = move |name| names::scope(name).is_some_and(|scope| scope == Scope::Both || scope == client);
        self.iter().filter(move |&(name, _)| is_taken(name)).filter_map(|pair| match pair {
            // To a client, the IAM login is OAUTHBEARER with tokens that Spout supplies.
            ("sasl.mechanism", IAM_MECHANISM) => Some(("sasl.mechanism", "OAUTHBEARER")),
            ("sasl.oauthbearer.method", IAM_METHOD) => None,
            (name, _) if name.contains("sasl.oauthbearer.") && self.uses_iam() => None,
            pair => Some(pair),
        })
    }

    /// The values that must never be shown.
    pub(crate) fn secrets(&self) -> impl Iterator<Item = &str> {
        self.iter().filter(|(name, _)| names::is_secret(name)).map(|(_, value)| value)
    }

    pub(crate) fn secret_names() -> impl Iterator<Item = &'static str> {
        names::spellings().filter(|name| names::is_secret(name))
    }

    pub(crate) fn path_names() -> impl Iterator<Item = &'static str> {
        names::spellings().filter(|name| names::is_path(name))
    }

    pub(crate) fn servers(&self) -> impl Iterator<Item = &str> {
        self.get("bootstrap.servers").into_iter().flat_map(|servers| servers.split(','))
    }

    pub(crate) fn uses_sasl(&self) -> bool {
        self.get("security.protocol").is_some_and(|protocol| protocol.starts_with("sasl"))
    }

    /// Whether the login is Amazon MSK's, by IAM.
    pub(crate) fn uses_iam(&self) -> bool {
        let login = (self.get("sasl.mechanism"), self.get("sasl.oauthbearer.method"));
        self.uses_sasl() && matches!(login, (Some(IAM_MECHANISM), _) | (Some("OAUTHBEARER"), Some(IAM_METHOD)))
    }

    /// From here on, a client that is made from these properties connects to nothing.
    pub(crate) fn go_offline(&mut self) {
        self.is_offline = true;
    }

    pub(crate) fn is_offline(&self) -> bool {
        self.is_offline
    }

    /// Sets a property whose paths are relative to `folder`. The error does not repeat the name.
    pub(super) fn add(&mut self, name: &str, value: &str, folder: &Path) -> Result<(), String> {
        if value.len() > MAX_VALUE_BYTES || value.contains('\0') {
            return Err(format!("a value may have {MAX_VALUE_BYTES} bytes, and no NUL"));
        }
        let canonical = names::canonical(name);
        if let Some(known) = registry::Name::of(&canonical, value) {
            if let Some(why) = self.registry.add(known, name.trim(), value.trim(), folder) {
                self.warn(format!("{} is ignored: {why}", spelling::quote(name.trim())));
            }
            return Ok(());
        }
        match translate::meaning(&canonical, value.trim(), folder)? {
            Meaning::Set(pairs) => self.values.extend(pairs),
            Meaning::Nearest((canonical, nearest), why) => {
                self.warn(format!("{} is taken as {}: {why}", spelling::quote(name.trim()), spelling::quote(&nearest)));
                self.values.insert(canonical, nearest);
            }
            Meaning::Unset => {
                self.values.remove(&canonical);
            }
            Meaning::Ignored(why) => self.warn(format!("{} is ignored: {why}", spelling::quote(name.trim()))),
        }
        Ok(())
    }

    fn deserializer(&self, name: &str) -> Deserializer {
        self.get(name).and_then(|class| java::deserializer(class).ok()).unwrap_or_default()
    }

    fn warn(&mut self, warning: String) {
        // The same few warnings come from every pasted file; a thousand different ones would help nobody.
        if self.warnings.len() < 100 && !self.warnings.contains(&warning) {
            self.warnings.push(warning);
        }
    }
}

pub(super) fn is_known(name: &str) -> bool {
    names::scope(&names::canonical(name)).is_some()
}

pub(super) fn is_about_registry(canonical: &str) -> bool {
    registry::Name::of(canonical, "").is_some()
}

/// Names a property in an error, unless the "name" looks like a piece of a secret that slipped onto its own line.
fn label(name: &str) -> String {
    let name = name.trim();
    let is_dotted = name.contains('.') && name.bytes().all(|byte| byte.is_ascii_lowercase() || b"._-".contains(&byte));
    if is_dotted || spelling::nearest(name, names::spellings()).is_some() {
        format!("{}: ", spelling::quote(name))
    } else {
        String::new()
    }
}

impl fmt::Debug for Properties {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let shown = self.iter().map(|(name, value)| (name, if names::is_secret(name) { "[hidden]" } else { value }));
        f.debug_map().entries(shown).finish()
    }
}
