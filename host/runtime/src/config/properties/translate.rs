//! What one name and value mean.

use std::path::Path;

use super::names::{self, Scope};
use super::{ClientLibrary, IAM_MECHANISM, IAM_METHOD, Librdkafka, jaas, java, ranges, registry};
use crate::config::spelling::{self, quote};
use crate::config::values;
use crate::model::escape_invisible;

/// What setting a property does.
pub(super) enum Meaning {
    /// These canonical properties get these values.
    Set(Vec<(String, String)>),
    /// This canonical property gets a value other than the one that was asked for, for this reason.
    Nearest((String, String), String),
    /// The default applies.
    Unset,
    /// The property has no effect, for this reason.
    Ignored(&'static str),
}

/// Properties that Spout sets itself: the values that agree with it, and why.
const FORCED: [(&str, &[&str], &str); 12] = [
    ("enable.auto.commit", &["false"], "auto commit is always off, as Spout commits a record only when it is done"),
    ("enable.auto.offset.store", &["false"], "Spout commits a record only when it is done"),
    ("enable.partition.eof", &["true"], "Spout needs to see the end of each partition"),
    ("allow.auto.create.topics", &["false"], "to make a sink's topic, give the sink `create = true`"),
    ("acks", &["all", "-1"], "a tuple is acked only when all in-sync replicas have it"),
    ("enable.idempotence", &["true"], "producers are always idempotent"),
    ("retries", &["2147483647"], "Spout waits for a broker for as long as it takes"),
    ("message.timeout.ms", &["0"], "Spout waits for a broker for as long as it takes"),
    ("queue.buffering.max.messages", &[], "`max_in_flight` bounds what is buffered"),
    ("queue.buffering.max.kbytes", &[], "`max_in_flight` bounds what is buffered"),
    ("delivery.report.only.error", &["false"], "Spout needs every delivery report"),
    ("enable.gapless.guarantee", &["false"], "Spout handles a refused record itself"),
];

pub(super) fn meaning(name: &str, value: &str, folder: &Path) -> Result<Meaning, String> {
    if let Some((_, agreeing, why)) = FORCED.iter().find(|(forced, ..)| *forced == name) {
        let agrees = agreeing.iter().any(|agreeing| value.eq_ignore_ascii_case(agreeing));
        return Ok(if agrees { Meaning::Unset } else { Meaning::Ignored(why) });
    }
    let Some(scope) = names::scope(name) else {
        return match name {
            "sasl.jaas.config" if value.is_empty() => Ok(Meaning::Unset),
            "sasl.jaas.config" => jaas::translate(value).map(Meaning::Set),
            _ => java::without_equivalent(name, value).unwrap_or_else(|| Err(unknown(name))),
        };
    };
    if let Some(nearest) = ranges::nearest(name, value) {
        return Ok(nearest);
    }
    let value = match (name, value) {
        ("ssl.endpoint.identification.algorithm", "") => "none".into(),
        ("bootstrap.servers", _) => servers(value)?,
        ("group.id", _) => group_name(value)?,
        (_, "") | ("socket.send.buffer.bytes" | "socket.receive.buffer.bytes" | "connections.max.idle.ms", "-1") => {
            return Ok(Meaning::Unset);
        }
        ("compression.gzip.level" | "compression.lz4.level" | "compression.zstd.level", _) => {
            return ranges::compression_level(name, value);
        }
        ("partition.assignment.strategy", _) => return java::assignors(value),
        ("ssl.cipher.suites", _) => return java::cipher_suites(value),
        _ if names::is_path(name) => path(value, folder),
        _ => normal(name, value)?,
    };
    if scope != Scope::Spout && (name, &*value) != ("sasl.oauthbearer.method", IAM_METHOD) {
        Librdkafka::check_property(name, &value).map_err(|why| {
            if names::is_secret(name) { "librdkafka does not take this value".into() } else { escape_invisible(&why) }
        })?;
    }
    Ok(Meaning::Set(vec![(name.into(), value)]))
}

fn unknown(name: &str) -> String {
    match spelling::nearest(name, names::spellings().chain(registry::spellings())) {
        Some(near) => format!("unknown property; did you mean `{near}`?"),
        None if matches!(name, "username" | "password") => {
            format!("unknown property; use `sasl.{name}`, or end the line before with a backslash to continue it")
        }
        None => "unknown property; use a name of librdkafka's or of the Java client's".into(),
    }
}

/// The value as librdkafka and Spout expect it.
fn normal(name: &str, value: &str) -> Result<String, String> {
    let word = |words: &[&str]| {
        let choices: Vec<_> = words.iter().map(|word| (word.to_lowercase().replace('_', "-"), *word)).collect();
        let choices: Vec<_> = choices.iter().map(|(plain, word)| (plain.as_str(), *word)).collect();
        spelling::choose(value, &choices)
            .map(String::from)
            .map_err(|_| format!("{} is not allowed here; {}", quote(value), spelling::suggest(value, words)))
    };
    match name {
        "security.protocol" => word(&["plaintext", "ssl", "sasl_plaintext", "sasl_ssl"]),
        "isolation.level" => word(&["read_committed", "read_uncommitted"]),
        "group.protocol" => word(&["classic", "consumer"]),
        "compression.type" => word(&["none", "gzip", "snappy", "lz4", "zstd"]),
        // Java's default is refused only where SASL is used.
        "sasl.mechanism" if value.eq_ignore_ascii_case("gssapi") => Ok("GSSAPI".into()),
        "sasl.mechanism" => word(&["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512", "OAUTHBEARER", IAM_MECHANISM]),
        "sasl.oauthbearer.method" => word(&["default", "oidc", IAM_METHOD]),
        "sasl.oauthbearer.token.endpoint.url" => token_endpoint(value),
        "ssl.keystore.type" => word(&java::STORE_TYPES),
        "enable.sasl.oauthbearer.unsecure.jwt" | "partitioner.ignore.keys" => flag(value),
        "auto.offset.reset" => offset_reset(value),
        "key.deserializer" | "value.deserializer" => java::deserializer(value).map(|_| value.into()),
        "max.poll.records" => values::whole_number(value, 1..=i32::MAX as u32).map(|number| number.to_string()),
        "auto.commit.interval.ms" => values::whole_number(value, 0..=86_400_000).map(|number| number.to_string()),
        _ if name.ends_with(".pem") => Ok(java::pem(value)),
        _ if [".ms", ".bytes", ".kbytes", ".size", ".messages"].iter().any(|end| name.ends_with(end)) => {
            number(name, value)
        }
        _ => Ok(value.into()),
    }
}

/// librdkafka reads `30s` as 30, `010` as 8 and 2^32 + 1 as 1.
fn number(name: &str, value: &str) -> Result<String, String> {
    match (value.parse::<i32>(), value.parse::<f64>()) {
        (Ok(number), _) => Ok(number.to_string()),
        (_, Ok(number)) if name == "linger.ms" && number.is_finite() => Ok(number.to_string()),
        _ => Err(format!("expected a whole number up to {}, with no unit, not {}", i32::MAX, quote(value))),
    }
}

fn flag(value: &str) -> Result<String, String> {
    let choices = [("true", true), ("false", false), ("t", true), ("f", false), ("1", true), ("0", false)];
    let flag =
        spelling::choose(value, &choices).map_err(|_| format!("expected true or false, not {}", quote(value)))?;
    Ok(flag.to_string())
}

/// The error leaves the URL out, as it may hold a secret.
fn token_endpoint(url: &str) -> Result<String, String> {
    if url.to_lowercase().starts_with("file:") {
        return Err("a token cannot be read from a file; give the https:// address that issues tokens".into());
    }
    Ok(url.into())
}

/// `none`, or the text of a position.
fn offset_reset(value: &str) -> Result<String, String> {
    let lower = value.to_lowercase();
    if let Some(age) = lower.strip_prefix("by_duration:") {
        return values::duration(age.trim()).map(|age| format!("-{}ms", age.as_millis()));
    }
    let choices = [
        ("earliest", "earliest"),
        ("latest", "latest"),
        ("none", "none"),
        ("smallest", "earliest"),
        ("beginning", "earliest"),
        ("largest", "latest"),
        ("end", "latest"),
        ("error", "none"),
    ];
    spelling::choose(value, &choices).map(Into::into)
}

fn servers(list: &str) -> Result<String, String> {
    let entries = list.split(|character: char| character == ',' || character.is_whitespace());
    let servers = entries.filter(|entry| !entry.is_empty()).map(server).collect::<Result<Vec<_>, _>>()?;
    if servers.is_empty() {
        return Err("name at least one broker, such as localhost:9092".into());
    }
    Ok(servers.join(","))
}

/// As in the Java client, a listener's name before the host means nothing.
fn server(entry: &str) -> Result<&str, String> {
    if entry.contains('@') {
        return Err("a broker's address has no login in it; use `sasl.username` and `sasl.password`".into());
    }
    let address = entry.split_once("://").map_or(entry, |(_, address)| address).trim_end_matches('/');
    let (host, port) = address.rsplit_once(':').filter(|_| !address.ends_with(']')).unwrap_or((address, "9092"));
    let bracketed = host.strip_prefix('[').and_then(|host| host.strip_suffix(']'));
    let allowed: &[u8] = if bracketed.is_some() { b":.%" } else { b"._-" };
    let host = bracketed.unwrap_or(host);
    let is_host = (1..=253).contains(&host.len())
        && host.bytes().all(|byte| byte.is_ascii_alphanumeric() || allowed.contains(&byte));
    if !is_host || !port.parse::<u16>().is_ok_and(|port| port > 0) {
        return Err(format!(
            "{} is not a broker's address; write host:port, with commas between brokers",
            quote(entry)
        ));
    }
    Ok(address)
}

pub(crate) fn group_name(name: &str) -> Result<String, String> {
    let name = name.trim();
    if name.is_empty() || name.len() > 1000 || name.contains(char::is_control) {
        return Err(format!("{} will not do as a group: use 1 to 1000 bytes, with no control character", quote(name)));
    }
    Ok(name.into())
}

pub(super) fn path(value: &str, folder: &Path) -> String {
    // `probe` is librdkafka's word for the system's authorities.
    if value == "probe" { value.into() } else { folder.join(value).to_string_lossy().into_owned() }
}
