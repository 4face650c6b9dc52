//! The Java client's class names, and its properties that have no equivalent.

use super::IAM_METHOD;
use super::registry::is_confluent_class;
use super::translate::Meaning;
use crate::config::spelling::{self, quote};
use crate::transform::Deserializer;

/// The types of key store that are files. Which of them a file is, its content tells.
pub(super) const STORE_TYPES: [&str; 3] = ["PEM", "PKCS12", "JKS"];

pub(super) const NO_KERBEROS: &str = "Kerberos is not built in; use SCRAM, PLAIN, OAUTHBEARER or a client certificate";

/// Properties that change nothing that Spout promises, by their names or the start of them.
const IGNORED: [(&[&str], &str); 14] = [
    (&["key.serializer", "value.serializer"], "a sink writes the bytes of a tuple's `key` and `value` fields"),
    (&["buffer.memory", "buffer.memory.", "max.block.ms"], "`max_in_flight` bounds what is buffered"),
    (&["default.api.timeout.ms", "socket.connection.setup.timeout.max.ms"], "`socket.timeout.ms` is the nearest"),
    (&["exclude.internal.topics"], "internal topics are never read"),
    (&["ssl.protocol", "ssl.enabled.protocols"], "TLS 1.2 or 1.3 is agreed with the broker"),
    (&["ssl.provider", "security.providers"], "the built-in OpenSSL does all cryptography"),
    (&["share."], "Spout reads in a consumer group, not a share group"),
    (&["bootstrap.resolve.timeout.ms"], "a broker's name is looked up again at each try to connect"),
    (
        &["sasl.oauthbearer.header.urlencode"],
        "the client id and secret are sent as they are; URL-encode them if need be",
    ),
    (
        &[
            "sasl.oauthbearer.allow.unverified.",
            "sasl.oauthbearer.clock.skew.seconds",
            "sasl.oauthbearer.expected.",
            "sasl.oauthbearer.jwks.",
            "sasl.oauthbearer.jwt.validator.class",
            "sasl.oauthbearer.scope.claim.name",
        ],
        "it is the broker that validates tokens",
    ),
    (&["metric.reporters", "metrics.", "auto.include.jmx.reporter"], "there is no JMX"),
    (&["sasl.kerberos."], NO_KERBEROS),
    (&["api.version.", "broker.version.fallback"], "versions are agreed with the broker"),
    (
        &[
            "internal.leave.group.on.close",
            "internal.throw.on.fetch.stable.offset.unsupported",
            "metadata.cluster.check.enable",
            "metadata.max.idle.ms",
            "partitioner.adaptive.",
            "partitioner.availability.",
            "partitioner.rack.aware",
            "sasl.login.connect.",
            "sasl.login.read.",
            "sasl.login.refresh.",
            "sasl.login.retry.",
            "ssl.keymanager.",
            "ssl.trustmanager.",
            "ssl.secure.random.",
        ],
        "librdkafka has no such setting, and needs none",
    ),
];

/// Properties whose loss would change what happens.
const REFUSED: [(&[&str], &str); 7] = [
    (&["interceptor.classes"], "Java classes cannot be loaded; do that work in a [[transform]] plugin"),
    (
        &["partitioner.class"],
        "use a sink's `partition` key, `partitioner`, or a plugin that sets a tuple's `partition` attribute",
    ),
    (&["bootstrap.controllers"], "Spout talks to brokers only; set `bootstrap.servers`"),
    (&["transaction.two.phase.commit.enable"], "Spout commits its own transactions, with no outside coordinator"),
    (
        &["config.providers", "config.providers."],
        "write ${VAR} in the pipeline file to read a secret from the environment",
    ),
    (
        &[
            "sasl.client.callback.handler.class",
            "sasl.login.callback.handler.class",
            "sasl.login.class",
            "sasl.oauthbearer.jwt.retriever.class",
        ],
        "Java classes cannot be loaded; for OAUTHBEARER, set `sasl.oauthbearer.token.endpoint.url`",
    ),
    (&["plugin.library.paths", "ssl.engine."], "native code cannot be loaded; do that work in a [[transform]] plugin"),
];

/// What becomes of a property that librdkafka lacks, if it is one that people have.
pub(super) fn without_equivalent(name: &str, value: &str) -> Option<Result<Meaning, String>> {
    if name == "ssl.truststore.type" {
        let is_file = value.is_empty() || STORE_TYPES.iter().any(|known| value.eq_ignore_ascii_case(known));
        return Some(if is_file { Ok(Meaning::Unset) } else { Err("use a PEM, PKCS12 or JKS file".into()) });
    }
    if let Some(meaning) = built_in_class(name, &class(value)) {
        return Some(Ok(meaning));
    }
    match listed(&REFUSED, name) {
        Some(_) if value.is_empty() || value.eq_ignore_ascii_case("false") => Some(Ok(Meaning::Unset)),
        Some(why) => Some(Err(why.into())),
        None => listed(&IGNORED, name).map(|why| Ok(Meaning::Ignored(why))),
    }
}

/// The reason beside `name` in a table of names, in which one that ends in a dot stands for all that start so.
pub(super) fn listed(table: &[(&[&str], &'static str)], name: &str) -> Option<&'static str> {
    let matches = |known: &&str| if known.ends_with('.') { name.starts_with(known) } else { name == *known };
    table.iter().find(|(names, _)| names.iter().any(matches)).map(|(_, why)| *why)
}

/// What one of the Java client's own classes does, if librdkafka does the same.
fn built_in_class(name: &str, class: &str) -> Option<Meaning> {
    let set = |name: &str, value: &str| Meaning::Set(vec![(name.into(), value.into())]);
    Some(match (name, class) {
        ("sasl.login.callback.handler.class", "oauthbearerlogincallbackhandler") => {
            set("sasl.oauthbearer.method", "oidc")
        }
        (
            "sasl.client.callback.handler.class" | "sasl.login.callback.handler.class",
            "iamclientcallbackhandler" | "iamoauthbearerlogincallbackhandler",
        ) => set("sasl.oauthbearer.method", IAM_METHOD),
        ("sasl.oauthbearer.jwt.retriever.class", "jwtbearerjwtretriever") => {
            set("sasl.oauthbearer.grant.type", "urn:ietf:params:oauth:grant-type:jwt-bearer")
        }
        ("sasl.oauthbearer.jwt.retriever.class", "defaultjwtretriever" | "clientcredentialsjwtretriever")
        | ("ssl.engine.factory.class", "defaultsslenginefactory")
        | ("partitioner.class", "defaultpartitioner") => Meaning::Unset,
        ("partitioner.class", "roundrobinpartitioner" | "uniformstickypartitioner") => Meaning::Nearest(
            ("partitioner".into(), "random".into()),
            "that too spreads records whatever their keys".into(),
        ),
        _ => return None,
    })
}

pub(super) fn deserializer(value: &str) -> Result<Deserializer, String> {
    // Such a class is the default for `decode`, and leaves the type of the field alone.
    if is_confluent_class(value, "deserializer") {
        return Ok(Deserializer::default());
    }
    let choices = [
        ("string", Deserializer::String),
        ("bytearray", Deserializer::ByteArray),
        ("bytes", Deserializer::ByteArray),
        ("bytebuffer", Deserializer::ByteArray),
        ("long", Deserializer::Long),
        ("integer", Deserializer::Integer),
        ("double", Deserializer::Double),
    ];
    spelling::choose(class(value).trim_end_matches("deserializer"), &choices).map_err(|_| {
        format!(
            "{} is not built in; use String, ByteArray, Long, Integer or Double, write `decode` under [source] for a \
             schema registry's records, or decode in a plugin",
            quote(value)
        )
    })
}

/// A list of assignors, as librdkafka names them.
pub(super) fn assignors(list: &str) -> Result<Meaning, String> {
    const COOPERATIVE: &str = "cooperative-sticky";
    let choices = [
        ("range", "range"),
        ("roundrobin", "roundrobin"),
        (COOPERATIVE, COOPERATIVE),
        ("cooperativesticky", COOPERATIVE),
    ];
    let mut names = Vec::new();
    let mut has_eager_sticky = false;
    for entry in list.trim_matches(['[', ']']).split(',') {
        let class = class(entry);
        let name = class.trim_end_matches("assignor");
        has_eager_sticky |= name == "sticky";
        names.push(if name == "sticky" { COOPERATIVE } else { spelling::choose(name, &choices)? });
    }
    // librdkafka refuses a mix. The Java client rebalances eagerly while its list has any eager assignor.
    if names.iter().any(|name| *name != COOPERATIVE) {
        names.retain(|name| *name != COOPERATIVE);
    }
    names.dedup();
    let pair = ("partition.assignment.strategy".into(), names.join(","));
    Ok(if has_eager_sticky {
        Meaning::Nearest(pair, "there is no eager sticky assignor".into())
    } else {
        Meaning::Set(vec![pair])
    })
}

/// A list of cipher suites, as OpenSSL names them. It sets only those of TLS 1.2.
pub(super) fn cipher_suites(list: &str) -> Result<Meaning, String> {
    const TLS_13: &str = "the suites of TLS 1.3 cannot be chosen, and TLS 1.2 or 1.3 is agreed with the broker";
    let is_standard = |name: &str| name.starts_with("TLS_") || name.starts_with("SSL_");
    let mut suites = Vec::new();
    let mut names_tls_13 = false;
    for entry in list.trim_matches(['[', ']']).split([',', ':', ' ']).filter(|entry| !entry.is_empty()) {
        match if is_standard(entry) { openssl::ssl::cipher_name(entry) } else { entry } {
            // Lists from Java name suites that are too old for OpenSSL, beside those that are used.
            "(NONE)" => {}
            name if is_standard(name) => names_tls_13 |= !name.ends_with("_SCSV"),
            name => suites.push(name),
        }
    }
    let pair = ("ssl.cipher.suites".into(), suites.join(":"));
    match (suites.is_empty(), names_tls_13) {
        (true, true) => Ok(Meaning::Ignored(TLS_13)),
        (true, false) => Err("OpenSSL has none of these; use one such as TLS_ECDHE_RSA_WITH_AES_256_GCM_SHA384".into()),
        (false, true) => Ok(Meaning::Nearest(pair, TLS_13.into())),
        (false, false) => Ok(Meaning::Set(vec![pair])),
    }
}

/// Restores the line breaks of PEM text, which continued lines lose and OpenSSL needs.
pub(super) fn pem(text: &str) -> String {
    if text.contains('\n') {
        return text.into();
    }
    let mut lines = Vec::new();
    for (index, piece) in text.split("-----").enumerate() {
        if index % 2 == 1 {
            lines.push(format!("-----{piece}-----"));
        } else {
            let body: Vec<char> = piece.split_whitespace().flat_map(str::chars).collect();
            lines.extend(body.chunks(64).map(String::from_iter));
        }
    }
    lines.join("\n") + "\n"
}

/// A class's name without its package, in lower case.
pub(super) fn class(name: &str) -> String {
    name.rsplit('.').next().unwrap_or(name).trim().to_lowercase()
}
