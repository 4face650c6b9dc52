//! The names of the registry's properties, and which of them matter.

use super::super::{java, names};
use crate::config::spelling;

/// The part of a record that a converter or a serializer is for.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Part {
    Key,
    Value,
}

impl Part {
    pub(super) fn word(self) -> &'static str {
        match self {
            Self::Key => "key",
            Self::Value => "value",
        }
    }
}

/// Java's client takes any of its properties behind this, and `url` and `ssl.*` only so.
const PREFIX: &str = "schema.registry.";

const KEPT: &str = "
    schema.registry.url proxy.host http.connect.timeout.ms http.read.timeout.ms context.name.strategy
    basic.auth.credentials.source basic.auth.user.info
    bearer.auth.credentials.source bearer.auth.token bearer.auth.issuer.endpoint.url bearer.auth.client.id
    bearer.auth.client.secret bearer.auth.scope bearer.auth.logical.cluster bearer.auth.identity.pool.id

    schema.registry.ssl.truststore.location schema.registry.ssl.truststore.certificates
    schema.registry.ssl.truststore.password schema.registry.ssl.keystore.location schema.registry.ssl.keystore.password
    schema.registry.ssl.keystore.key schema.registry.ssl.keystore.certificate.chain schema.registry.ssl.key.password
    schema.registry.ssl.ca.location schema.registry.ssl.ca.pem schema.registry.ssl.key.location
    schema.registry.ssl.key.pem schema.registry.ssl.certificate.location schema.registry.ssl.certificate.pem

    key.converter value.converter auto.register.schemas use.latest.version use.latest.with.metadata use.schema.id
    use.schema.guid key.subject.name.strategy value.subject.name.strategy key.schema.id.serializer
    value.schema.id.serializer";

/// Properties that change nothing that Spout promises, by their names or the start of them.
const IGNORED: [(&[&str], &str); 8] = [
    (&["max.retries", "retries.wait.ms", "retries.max.wait.ms"], "a registry is waited for as long as it takes"),
    (&["normalize.schemas"], "a schema is registered as it is written; set `normalize` in the registry's own config"),
    (
        &["specific.avro.", "specific.protobuf.", "derive.type", "json.key.type", "json.value.type", "avro."],
        "records are decoded to JSON, and not to Java's classes",
    ),
    (&["json.fail.invalid.schema"], "JSON is always validated against its schema when it is encoded"),
    (
        &["latest.compatibility.strict", "id.compatibility.strict"],
        "each value is checked against the schema that it is written with",
    ),
    (
        &["latest.cache.", "max.schemas.per.subject", "missing.cache.size", "bearer.auth.cache.expiry.buffer.seconds"],
        "Spout has caches of its own",
    ),
    (&["key.schema.id.deserializer", "value.schema.id.deserializer"], "ids are read from headers and prefixes alike"),
    (&["bearer.auth.scope.claim.name", "bearer.auth.sub.claim.name"], "it is the registry that validates tokens"),
];

/// The name of one of the registry's properties.
pub(in crate::config::properties) struct Name {
    /// It has neither a converter's prefix nor `schema.registry.`.
    pub(super) canonical: String,
    pub(super) part: Option<Part>,
}

/// What becomes of a property.
pub(super) enum Use {
    Kept,
    /// It asks for what happens anyway.
    Needless,
    /// It has no effect, for this reason.
    Ignored(String),
}

impl Name {
    /// Reads a name in lower case, unless it is the Kafka client's or nobody's.
    pub(in crate::config::properties) fn of(name: &str, value: &str) -> Option<Self> {
        if matches!(name, "key.serializer" | "value.serializer") {
            return is_confluent_class(value, "serializer").then(|| Self { canonical: name.into(), part: None });
        }
        let converters = [("key.converter.", Part::Key), ("value.converter.", Part::Value)];
        let behind = converters.into_iter().find_map(|(prefix, part)| Some((name.strip_prefix(prefix)?, Some(part))));
        let (name, part) = behind.unwrap_or((name, None));
        let is_registrys = part.is_some()
            || [PREFIX, "basic.auth.", "bearer.auth."].iter().any(|start| name.starts_with(start))
            || name == "proxy.port"
            || spellings().any(|known| known == name)
            || java::listed(&IGNORED, name).is_some();
        is_registrys.then(|| Self { canonical: canonical(name), part })
    }

    pub(super) fn usage(&self, value: &str) -> Use {
        let name = self.canonical.as_str();
        let ignored = |why: &str| Use::Ignored(why.into());
        match name {
            "key.serializer" | "value.serializer" => Use::Kept,
            "key.converter" | "value.converter" if !is_confluent_class(value, "converter") => {
                ignored("a stage gets the bytes of a part that is not decoded")
            }
            "proxy.port" | "ssl.keystore.type" | "ssl.truststore.type" => Use::Needless,
            "context.name.strategy" if java::class(value) == "nullcontextnamestrategy" => Use::Needless,
            "normalize.schemas" if value.eq_ignore_ascii_case("false") => Use::Needless,
            "ssl.endpoint.identification.algorithm" if value.eq_ignore_ascii_case("https") => Use::Needless,
            "ssl.endpoint.identification.algorithm" => {
                ignored("the name in the registry's certificate is always checked")
            }
            _ if spellings().any(|known| canonical(known) == name) => Use::Kept,
            _ => java::listed(&IGNORED, name).map_or_else(|| Use::Ignored(unknown(name)), ignored),
        }
    }
}

fn canonical(name: &str) -> String {
    let name = name.strip_prefix(PREFIX).unwrap_or(name);
    if name.starts_with("ssl.") { names::canonical(name) } else { name.into() }
}

fn unknown(name: &str) -> String {
    let short = spellings().map(|known| known.strip_prefix(PREFIX).unwrap_or(known));
    let near = spelling::nearest(name, short).and_then(|near| spellings().find(|known| known.ends_with(near)));
    let hint = near.map(|near| format!("; the nearest is `{near}`")).unwrap_or_default();
    format!("the schema registry client has no such setting{hint}")
}

/// The properties that are acted on, as people write them.
pub(in crate::config::properties) fn spellings() -> impl Iterator<Item = &'static str> {
    KEPT.split_whitespace()
}

/// Whether `value` names Confluent's `serializer`, `deserializer` or `converter` for Avro, Protobuf or JSON Schema.
pub(in crate::config::properties) fn is_confluent_class(value: &str, role: &str) -> bool {
    let class = java::class(value);
    let format = class.strip_suffix(role).map(|format| format.trim_start_matches("kafka"));
    // Apicurio's converters have the same short names, and frame records in a way of their own.
    matches!(format, Some("avro" | "protobuf" | "jsonschema")) && !value.contains("apicurio")
}
