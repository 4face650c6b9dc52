//! The Java client's class names, and its properties that have no equivalent.

use super::translate::Meaning;
use crate::config::spelling::{self, quote};
use crate::transform::Deserializer;

pub(super) const NO_JKS: &str = "Java key stores cannot be read. Export a trust store with \
    `keytool -list -rfc -keystore FILE > ca.pem` and set `ssl.ca.location`; convert a key store with \
    `keytool -importkeystore -srckeystore FILE -destkeystore client.p12 -deststoretype PKCS12`";
pub(super) const NO_KERBEROS: &str = "Kerberos is not built in; use SCRAM, PLAIN, OAUTHBEARER or a client certificate";

/// Properties that change nothing that Spout promises, by their names or the start of them.
const IGNORED: [(&[&str], &str); 11] = [
    (&["key.serializer", "value.serializer"], "a sink writes the bytes of a tuple's `key` and `value` fields"),
    (&["buffer.memory", "max.block.ms"], "`max_in_flight` bounds what is buffered"),
    (&["default.api.timeout.ms", "socket.connection.setup.timeout.max.ms"], "`socket.timeout.ms` is the nearest"),
    (&["exclude.internal.topics"], "internal topics are never read"),
    (&["ssl.protocol", "ssl.enabled.protocols"], "TLS 1.2 or 1.3 is agreed with the broker"),
    (&["ssl.truststore.password"], "`ssl.ca.location` is a PEM file, which has no password"),
    (
        &["schema.registry.", "basic.auth.", "specific.avro.reader"],
        "there is no schema registry client; decode in a plugin",
    ),
    (&["metric.reporters", "metrics.", "auto.include.jmx.reporter"], "there is no JMX"),
    (&["sasl.kerberos."], NO_KERBEROS),
    (&["api.version.", "broker.version.fallback"], "versions are agreed with the broker"),
    (
        &[
            "metadata.max.idle.ms",
            "partitioner.adaptive.",
            "partitioner.availability.",
            "sasl.login.connect.",
            "sasl.login.read.",
            "sasl.login.refresh.",
            "sasl.login.retry.",
            "ssl.keymanager.",
            "ssl.trustmanager.",
            "ssl.provider",
            "ssl.secure.random.",
        ],
        "librdkafka has no such setting, and needs none",
    ),
];

/// Properties whose loss would change what happens.
const REFUSED: [(&[&str], &str); 5] = [
    (&["interceptor.classes"], "Java classes cannot be loaded; do that work in a [[transform]] plugin"),
    (
        &["partitioner.class", "partitioner.ignore.keys"],
        "use a sink's `partition` key, `partitioner`, or a plugin that sets a tuple's `partition` attribute",
    ),
    (&["config.providers"], "write ${VAR} in the pipeline file to read a secret from the environment"),
    (
        &["sasl.client.callback.handler.class", "sasl.login.callback.handler.class", "sasl.login.class"],
        "Java classes cannot be loaded; for OAUTHBEARER, set `sasl.oauthbearer.token.endpoint.url`",
    ),
    (&["plugin.library.paths", "ssl.engine."], "native code cannot be loaded; do that work in a [[transform]] plugin"),
];

/// What becomes of a property that librdkafka lacks, if it is one that people have.
pub(super) fn without_equivalent(name: &str, value: &str) -> Option<Result<Meaning, String>> {
    let reason = |table: &[(&[&str], &'static str)]| {
        let listed = |known: &&str| if known.ends_with('.') { name.starts_with(known) } else { name == *known };
        table.iter().find(|(names, _)| names.iter().any(listed)).map(|(_, why)| *why)
    };
    match name {
        "ssl.truststore.type" if value.eq_ignore_ascii_case("pem") => Some(Ok(Meaning::Unset)),
        "ssl.truststore.type" => Some(Err(NO_JKS.into())),
        "sasl.login.callback.handler.class" if class(value) == "oauthbearerlogincallbackhandler" => {
            Some(Ok(Meaning::Set(vec![("sasl.oauthbearer.method".into(), "oidc".into())])))
        }
        _ => match reason(&REFUSED) {
            Some(_) if value.is_empty() => Some(Ok(Meaning::Unset)),
            Some(why) => Some(Err(why.into())),
            None => reason(&IGNORED).map(|why| Ok(Meaning::Ignored(why))),
        },
    }
}

pub(super) fn deserializer(value: &str) -> Result<Deserializer, String> {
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
            "{} is not built in; use String, ByteArray, Long, Integer or Double, or decode in a plugin",
            quote(value)
        )
    })
}

/// A list of assignors, as librdkafka names them.
pub(super) fn assignors(list: &str) -> Result<String, String> {
    const COOPERATIVE: &str = "cooperative-sticky";
    let choices = [
        ("range", "range"),
        ("roundrobin", "roundrobin"),
        (COOPERATIVE, COOPERATIVE),
        ("cooperativesticky", COOPERATIVE),
    ];
    let mut names = Vec::new();
    for entry in list.trim_matches(['[', ']']).split(',') {
        names.push(match class(entry).trim_end_matches("assignor") {
            "sticky" => return Err("there is no eager sticky assignor; use `cooperative-sticky`".into()),
            name => spelling::choose(name, &choices)?,
        });
    }
    // librdkafka refuses a mix. The Java client rebalances eagerly while its list has any eager assignor.
    if names.iter().any(|name| *name != COOPERATIVE) {
        names.retain(|name| *name != COOPERATIVE);
    }
    names.dedup();
    Ok(names.join(","))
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
fn class(name: &str) -> String {
    name.rsplit('.').next().unwrap_or(name).trim().to_lowercase()
}
