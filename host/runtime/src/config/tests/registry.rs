//! `[schema_registry]`, and the Java properties that say the same.

use std::path::Path;
use std::time::Duration;

use super::{Folder, refusal, with_topic};
use crate::config::{Origin, Overrides, Pipeline, Properties, RegistryLogin, SchemaRegistry, Scope};

const URL: &str = "schema.registry.url=https://registry\n";

fn from_table(keys: &str) -> anyhow::Result<Pipeline> {
    with_topic(&format!("source.decode = 'value'\n[schema_registry]\n{keys}"))
}

fn from_properties(text: &str) -> anyhow::Result<SchemaRegistry> {
    let properties = Properties::parse(text, Path::new("")).unwrap();
    let for_kafka: Vec<_> = properties.for_client(Scope::Consumer).collect();
    assert!(for_kafka.iter().all(|(name, _)| name.starts_with("sasl.")), "{for_kafka:?}");
    let registry = properties.schema_registry()?.expect("a registry");
    assert!(!format!("{properties:?} {registry:?}").contains("sesame"));
    Ok(registry)
}

fn basic(user: &str, password: &str) -> RegistryLogin {
    RegistryLogin::Basic { user: user.into(), password: password.into() }
}

fn oauth(scope: Option<&str>) -> RegistryLogin {
    let (endpoint, client_id, client_secret) = ("https://issuer/token".into(), "me".into(), "sesame".into());
    RegistryLogin::OAuth { endpoint, client_id, client_secret, scope: scope.map(Into::into) }
}

#[test]
fn the_table_gives_addresses_and_a_login() {
    let registry = |keys| {
        let pipeline = from_table(keys).unwrap();
        assert!(!format!("{pipeline:?}").contains("sesame") && pipeline.warnings.is_empty());
        pipeline.schema_registry.unwrap()
    };
    assert_eq!(registry("url = ' HTTP://Registry:8081/ '"), SchemaRegistry::new("http://registry:8081"));
    for keys in ["url = 'http://a/v7/, https://[::1]:2'", "url = ['http://a/v7', 'https://[::1]:2/']"] {
        assert_eq!(registry(keys).urls, ["http://a/v7", "https://[::1]:2"]);
    }
    let in_url = registry("url = 'https://m%40e:sesame%2F+@a,https://b'");
    assert_eq!((in_url.urls, in_url.login), (vec!["https://a".into(), "https://b".into()], basic("m@e", "sesame/+")));
    assert_eq!(registry("url = 'http://a'\nuser = 'me'\npassword = 'a:sesame'").login, basic("me", "a:sesame"));
    assert_eq!(registry("url = 'http://a'\ntoken = 'Bearer sesame'").login, RegistryLogin::Bearer("sesame".into()));
    assert_eq!(registry("url = 'http://a'\ntoken = '${SPOUT_UNSET:-}'").login, RegistryLogin::None);
    assert_eq!(registry("url = 'http://a'\ntimeout = '2s'").timeout, Duration::from_secs(2));
}

#[test]
fn a_bad_table_is_refused_with_its_line_and_no_secret() {
    for (keys, cause) in [
        ("token = 'sesame'", "line 4: `schema_registry.url`: `url` is missing"),
        ("url = 'localhost:8081'", "line 5: `schema_registry.url`: the URL must start with http://"),
        ("url = 'https://me:open/sesame@a'", "write `/` as %2F"),
        ("url = 'https://me:12/sesame@a'", "write `/` as %2F"),
        ("url = 'https://me:12,sesame@a'", "`,` as %2C"),
        ("url = 'https://a/?key=sesame'", "no query"),
        ("url = 'https://me:sesame@a,https://me:other@b'", "different logins"),
        (
            "url = 'http://a'\npassword = 'sesame'",
            "line 6: `schema_registry.password`: give both `user` and `password`",
        ),
        ("url = 'http://a'\nuser = 'me:sesame'", "has no colon"),
        (
            "url = 'http://a'\nuser = 'me'\npassword = 'sesame'\ntoken = 'sesame'",
            "`schema_registry.user` gives a basic",
        ),
        ("url = 'http://a'\ntoken = \"open\\nsesame\"", "no space or line break"),
        ("url = 'http://a'\npasword = 'sesame'", "did you mean `password`?"),
        ("url = 'http://a'\nca = 'none.pem'", "line 6: `schema_registry.ca`: cannot read /etc/spout/none.pem"),
    ] {
        let error = refusal(from_table(keys));
        assert!(error.contains(cause) && !error.contains("sesame"), "{keys}: {error}");
    }
}

#[test]
fn javas_logins_are_translated() {
    let sasl = "sasl.jaas.config=a.PlainLoginModule required username='me' password='sesame';";
    let oidc = "bearer.auth.credentials.source=OAUTHBEARER\nbearer.auth.issuer.endpoint.url=https://issuer/token\n\
                bearer.auth.client.id=me\nbearer.auth.client.secret=sesame";
    for (text, login) in [
        (
            "basic.auth.credentials.source=URL\nbearer.auth.credentials.source=STATIC_TOKEN\nbasic.auth.user.info=",
            RegistryLogin::None,
        ),
        ("schema.registry.url=https://me:sesame@registry", basic("me", "sesame")),
        ("basic.auth.credentials.source=USER_INFO\nbasic.auth.user.info=me:a:sesame", basic("me", "a:sesame")),
        ("Schema.Registry.Basic.Auth.User.Info = me:sesame ", basic("me", "sesame")),
        (
            "key.converter.basic.auth.user.info=me:sesame\nvalue.converter.basic.auth.user.info=me:sesame",
            basic("me", "sesame"),
        ),
        (&format!("basic.auth.credentials.source=sasl_inherit\n{sasl}"), basic("me", "sesame")),
        (sasl, RegistryLogin::None),
        ("bearer.auth.token=sesame", RegistryLogin::Bearer("sesame".into())),
        (oidc, oauth(None)),
    ] {
        let registry = from_properties(&format!("{URL}{text}")).unwrap();
        assert_eq!((registry.urls, registry.login), (vec!["https://registry".into()], login), "{text}");
    }
}

#[test]
fn oauth_is_inherited_from_sasl_with_confluent_clouds_headers() {
    let registry = from_properties(
        "value.converter.schema.registry.url=https://registry
         sasl.oauthbearer.token.endpoint.url=https://issuer/token
         sasl.jaas.config=a.OAuthBearerLoginModule required clientId='me' clientSecret='sesame' scope='kafka' \\
             extension_logicalCluster='lkc-1' extension_identityPoolId='pool-1';
         bearer.auth.credentials.source=SASL_OAUTHBEARER_INHERIT
         bearer.auth.scope=schemas
         bearer.auth.logical.cluster=lsrc-1
         http.connect.timeout.ms=1000
         schema.registry.http.read.timeout.ms=2000",
    );
    let SchemaRegistry { login, headers, timeout, .. } = registry.unwrap();
    assert_eq!((login, timeout), (oauth(Some("schemas")), Duration::from_secs(3)));
    let expected = [("target-sr-cluster", "lsrc-1"), ("Confluent-Identity-Pool-Id", "pool-1")];
    assert_eq!(headers, expected.map(|(name, value)| (name.into(), value.into())));
}

#[test]
fn properties_that_cannot_work_stop_only_a_pipeline_that_needs_them() {
    let folder = Folder::new();
    for (text, cause) in [
        ("schema.registry.url=mock://sesame", "`schema.registry.url`: the URL must start with http://"),
        ("basic.auth.credentials.source=USER_INFO", "needs `basic.auth.user.info`"),
        ("basic.auth.credentials.source=USERINFO", "did you mean `USER_INFO`?"),
        ("basic.auth.credentials.source=SASL_INHERIT", "needs `sasl.username`"),
        ("basic.auth.user.info=sesame", "write it as USER:PASSWORD"),
        ("basic.auth.user.info=me:sesame\nbearer.auth.token=sesame", "keep one of them"),
        ("bearer.auth.credentials.source=CUSTOM", "this source is not built in"),
        ("bearer.auth.credentials.source=OAUTHBEARER", "needs `bearer.auth.issuer.endpoint.url`"),
        ("bearer.auth.client.id=me", "used only with `bearer.auth.credentials.source=OAUTHBEARER`"),
        ("key.converter.schema.registry.url=https://other", "differs from `schema.registry.url`"),
        ("schema.registry.proxy.host=proxy\nproxy.port=3128", "HTTPS_PROXY"),
        ("http.read.timeout.ms=5s", "expected a whole number"),
        ("schema.registry.ssl.truststore.location=none.jks", "cannot read"),
    ] {
        folder.write("client.properties", format!("{URL}{text}"));
        let error = refusal(folder.with_topic("kafka_config = 'client.properties'\nsource.decode = 'value'"));
        assert!(error.contains(cause) && !error.contains("sesame"), "{text}: {error}");
        let warnings = folder.with_topic("kafka_config = 'client.properties'").unwrap().warnings;
        assert!(matches!(&warnings[..], [only] if only.contains("the schema registry is not used")), "{warnings:?}");
    }
}

#[test]
fn harmless_properties_draw_a_warning() {
    for (name, warning) in [
        ("specific.avro.reader", "decoded to JSON"),
        ("max.retries", "as long as it takes"),
        ("value.converter.schemas.enable", "no such setting"),
        ("schema.registry.ssl.truststore.locaton", "the nearest is `schema.registry.ssl.truststore.location`"),
        ("schema.registry.ssl.endpoint.identification.algorithm", "always checked"),
    ] {
        let properties = Properties::from_pairs([(name, "sesame")]).unwrap();
        let warnings = properties.warnings();
        assert!(matches!(warnings, [only] if only.contains(warning) && !only.contains("sesame")), "{warnings:?}");
    }
    let error = Properties::from_pairs([("shema.registry.url", "http://a")]).unwrap_err();
    assert!(error.to_string().contains("did you mean `schema.registry.url`?"), "{error}");
}

#[test]
fn the_table_beats_the_files_properties_and_the_command_line_beats_both() {
    let properties = "source = { topics = 'in', decode = 'value' }\n[kafka]\nbootstrap.servers = 'a:1'\n\
                      value.converter.schema.registry.url = 'http://property'\n\
                      basic.auth = { credentials.source = 'USER_INFO', user.info = 'me:old' }\n";
    let table = "[schema_registry]\nurl = 'http://table'\ntoken = 'new'";
    let token = || RegistryLogin::Bearer("new".into());
    for (table, flag, url, login) in [
        ("", None, "http://property", basic("me", "old")),
        ("[schema_registry]\npassword = 'new'", None, "http://property", basic("me", "new")),
        (table, None, "http://table", token()),
        (table, Some("http://flag"), "http://flag", token()),
        (table, Some("http://you:own@flag"), "http://flag", basic("you", "own")),
    ] {
        let kafka = Properties::from_pairs(flag.map(|url| ("schema.registry.url", url))).unwrap();
        let origin = Origin::file(Path::new("a.toml"));
        let pipeline = Pipeline::parse(&format!("{properties}{table}"), &origin, &Overrides { kafka, group: None });
        let registry = pipeline.unwrap().schema_registry.unwrap();
        assert_eq!((registry.urls, registry.login), (vec![url.into()], login), "{table} {flag:?}");
    }
}
