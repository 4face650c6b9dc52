//! Logging in to a registry, by `[schema_registry]` and by Java's properties as people paste them.

use base64::prelude::{BASE64_STANDARD, Engine};
use spouthost_tests::*;

use super::fixtures::*;

const SECRET: &str = "s3cr:t/@+";
const BASIC: Login = Login::Basic("ada", SECRET);
const BEARER: Login = Login::Bearer("s3cr-token");

/// A pipeline with these settings, in which `$URL`, `$HOST`, `$TOKENS` and `$KEYS` are filled in.
///
/// Settings that start with `[` are TOML, and others are a properties file.
fn logging_in(input: &Topic, proxy: &RegistryProxy, settings: &str) -> Pipeline {
    let text = settings
        .replace("$URL", &proxy.url())
        .replace("$HOST", proxy.url().trim_start_matches("http://"))
        .replace("$TOKENS", &proxy.token_url())
        .replace("$KEYS/", &key_file("").display().to_string());
    let pipeline = quick(Pipeline::reading(input)).with("source.decode = ['value']");
    if text.starts_with('[') {
        return pipeline.with(text);
    }
    with_file(pipeline, "client.properties", text.replace('\n', "\r\n")).with("kafka_config = 'client.properties'")
}

fn oauth(secret: &str) -> String {
    format!(
        "schema.registry.url=$URL
         bearer.auth.credentials.source=OAUTHBEARER
         bearer.auth.issuer.endpoint.url=$TOKENS
         bearer.auth.client.id={USER}
         bearer.auth.client.secret={secret}
         bearer.auth.scope=schemas
         bearer.auth.logical.cluster=lsrc-1
         bearer.auth.identity.pool.id=pool-1"
    )
}

const MUTUAL_TLS: &str = "schema.registry.url=$URL
    schema.registry.ssl.truststore.type=PEM
    schema.registry.ssl.truststore.location=$KEYS/ca.crt
    schema.registry.ssl.keystore.type=PEM
    schema.registry.ssl.keystore.location=$KEYS/client.pem";

#[test]
fn each_login_is_accepted() {
    let [input] = topics();
    input.produce(order_records(&input, 1, [1]));
    let pasted = "# Confluent Cloud Schema Registry
        schema.registry.url=$URL
        basic.auth.credentials.source=USER_INFO
        basic.auth.user.info=ada:s3cr:t/@+
        value.deserializer=io.confluent.kafka.serializers.KafkaAvroDeserializer";
    let cases = [
        (BASIC, "[schema_registry]\nurl = '$URL'\nuser = 'ada'\npassword = 's3cr:t/@+'"),
        (BASIC, pasted),
        (BASIC, "schema.registry.url=http://ada:s3cr%3At%2F%40+@$HOST"),
        (BEARER, "[schema_registry]\nurl = '$URL'\ntoken = 's3cr-token'"),
        (BEARER, "schema.registry.url=$URL\nbearer.auth.token=s3cr-token"),
        (Login::Tls, "[schema_registry]\nurl = '$URL'\nca = '$KEYS/ca.crt'"),
        (Login::MutualTls, MUTUAL_TLS),
    ];
    for_each(cases, |(login, settings)| {
        let proxy = RegistryProxy::wanting(login);
        let pipeline = logging_in(&input, &proxy, settings).bounded();
        let spout = Spout::spawn(pipeline.command().env("RUST_LOG", "info,spouthost=trace"));
        assert_eq!(printed_json(spout.succeeds().never_logged("s3cr"), "value"), [order(1, 1)]);
    });
}

#[test]
fn an_oauth_token_is_kept_until_it_is_refused() {
    let (proxy, [input]) = (RegistryProxy::wanting(Login::OAuth), topics());
    input.produce([order_records(&input, 1, [1]), order_records(&input, 2, [2])].concat());
    let spout = logging_in(&input, &proxy, &oauth(PASSWORD)).start();
    spout.wait_for_tuples(2);

    let tokens = proxy.revoke_tokens();
    input.produce(order_records(&input, 3, [3]));
    spout.wait_for_tuples(3);

    assert_eq!((tokens.len(), proxy.revoke_tokens().len()), (1, 1));
    spout.stop().never_logged(&tokens[0]).never_logged(PASSWORD);
    let requests = proxy.requests();
    assert!(String::from_utf8_lossy(&requests[0].body).contains("scope=schemas"), "{:?}", requests[0]);
    let cloud_headers = ["target-sr-cluster", "confluent-identity-pool-id"].map(|name| requests[1].header(name));
    assert_eq!(cloud_headers, ["lsrc-1", "pool-1"]);
}

#[test]
fn a_refused_login_is_shown_and_waited_for_and_its_secret_is_not_shown() {
    let [input, dead] = topics();
    input.produce(order_records(&input, 1, [1]));
    let (wrong_client, stranger) = (oauth("s3cr-wrong"), MUTUAL_TLS.replace("client.pem", "stranger.pem"));
    let cases = [
        (BASIC, "schema.registry.url=http://ada:s3cr-wrong@$HOST", "401"),
        (BEARER, "[schema_registry]\nurl = '$URL'\ntoken = 's3cr-wrong'", "401"),
        (Login::OAuth, &wrong_client, "401"),
        (Login::Tls, "[schema_registry]\nurl = '$URL'", "certificate"),
        (Login::MutualTls, &stranger, "registry"),
    ];
    for_each(cases, |(login, settings, word)| {
        let proxy = RegistryProxy::wanting(login);
        let pipeline = logging_in(&input, &proxy, settings).with("retry.attempts = 1").dead_letters(&dead);
        let watched = Watched::start(&pipeline);

        let status = watched.wait_for_status(&["registry", word]);
        let as_json = watched.call("status", &["--json"]).succeeds().stdout();
        watched.spout.wait_for_log(word);
        watched.spout.signal(Signal::TERM).wait();

        for text in [status, as_json, watched.spout.log()] {
            assert!(!text.contains("s3cr") && !text.contains(&BASE64_STANDARD.encode("ada:s3cr-wrong")), "{text}");
        }
        assert!(watched.spout.stdout().is_empty() && pipeline.group().committed(&input)[0] <= 0);
    });
    assert_eq!(dead.read(), []);
}
