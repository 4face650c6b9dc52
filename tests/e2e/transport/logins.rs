//! TLS and SASL on the direct transport's own connections.

use std::fs;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::SystemTime;

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use openssl::ssl::{SslConnector, SslMethod};
use serde_json::json;
use spouthost_core::TopicPartition;
use spouthost_core::member::Fetched;
use spouthost_tests::*;
use spouthost_wire::fetch::{FetchSettings, Fetcher, News};
use spouthost_wire::{Address, Client, Login, Settings, Tls};

use super::copying;
use crate::support::assert_each_once;

fn path(name: &str) -> String {
    key_file(name).display().to_string()
}

fn with(pipeline: Pipeline, properties: &[(&str, &str)]) -> Pipeline {
    properties.iter().fold(pipeline, |pipeline, (name, value)| pipeline.property(name, value))
}

#[test]
fn records_are_fetched_and_produced_under_every_kind_of_certificate_and_password() {
    let pem = |name| fs::read_to_string(key_file(name)).unwrap();
    let (ca, certificate, key, both) = (path("ca.crt"), path("client.crt"), path("client.key"), path("client.pem"));
    let (ca_pem, certificate_pem, key_pem) = (pem("ca.crt"), pem("client.crt"), pem("client.key"));
    let trust = ("ssl.ca.location", &ca[..]);
    let login =
        |mechanism| vec![trust, ("sasl.mechanism", mechanism), ("sasl.username", USER), ("sasl.password", PASSWORD)];
    for (listener, protocol, properties) in [
        (Security::Tls, "ssl", vec![trust]),
        (Security::Tls, "ssl", vec![("enable.ssl.certificate.verification", "false")]),
        (
            Security::MutualTls,
            "ssl",
            vec![trust, ("ssl.certificate.location", &certificate), ("ssl.key.location", &key)],
        ),
        (Security::MutualTls, "ssl", vec![trust, ("ssl.keystore.location", &both)]),
        (
            Security::MutualTls,
            "ssl",
            vec![("ssl.ca.pem", &ca_pem), ("ssl.certificate.pem", &certificate_pem), ("ssl.key.pem", &key_pem)],
        ),
        (Security::Sasl, "sasl_plaintext", login("PLAIN")),
        (Security::SaslTls, "sasl_ssl", login("PLAIN")),
        (Security::Sasl, "sasl_plaintext", login("SCRAM-SHA-256")),
        (Security::SaslTls, "sasl_ssl", login("SCRAM-SHA-512")),
    ] {
        let [input, output] = [(); 2].map(|()| Kafka::shared().topic(2));
        input.produce((0..2000).map(|n| format!("{n} {:500}", "")));
        let pipeline = copying(&input, &output).bounded().property("bootstrap.servers", listener.servers());
        with(pipeline, &properties).property("security.protocol", protocol).run().succeeds().never_logged("WARN");
        assert_each_once(&output.values(), 2000);
    }
}

#[test]
fn the_systems_authorities_are_trusted_only_if_no_others_are_named() {
    let [input, output] = [(); 2].map(|()| Kafka::shared().topic(1));
    let pipeline = copying(&input, &output).property("bootstrap.servers", Security::Tls.servers());
    let pipeline = pipeline.property("security.protocol", "ssl").property("connections.max.idle.ms", 500);
    let start = |pipeline: &Pipeline| Spout::spawn(pipeline.command().env("SSL_CERT_FILE", key_file("ca.crt")));
    input.fill(1);
    let first = start(&pipeline);
    output.wait_for_records(1);
    first.stop();

    // librdkafka reads the file once, and the direct transport again for later connections.
    let trusted = pipeline.folder().join("trusted.crt");
    fs::copy(key_file("ca.crt"), &trusted).unwrap();
    let pipeline = pipeline.property("ssl.ca.location", trusted.display());
    let spout = start(&pipeline);
    let mut sent = 1;
    let mut send = || {
        input.fill_with([sent]);
        sent += 1;
    };
    send();
    output.wait_for_records(2);
    fs::copy(key_file("stranger.crt"), &trusted).unwrap();
    spout.wait_until("the broker to be distrusted", || {
        send();
        // Only a connection that has been idle is made anew.
        std::thread::sleep(std::time::Duration::from_secs(1));
        spout.log().contains("the broker's certificate is not trusted")
    });
    fs::copy(key_file("ca.crt"), &trusted).unwrap();
    output.wait_for_records(sent as usize);
    assert_each_once(&output.values(), sent);
}

/// The first thing that a bare fetcher says of a topic. A pipeline's librdkafka would meet any refusal before it.
fn first_news(listener: Security, host: &str, change: impl FnOnce(&mut Settings)) -> Result<(), String> {
    let topic = Kafka::shared().topic(1);
    let port = listener.servers().rsplit_once(':').unwrap().1.parse().unwrap();
    let mut settings = Settings::new(vec![Address { host: host.into(), port }]);
    change(&mut settings);
    let runtime = tokio::runtime::Runtime::new().unwrap();
    let client = Client::new(settings, runtime.handle().clone(), None, Arc::new(|| {}));
    let fetcher = Fetcher::<spouthost::batch::Records>::new(client, FetchSettings::default());
    fetcher.read(&[(TopicPartition::new(topic.name(), 0), 0)].into());
    match wait_for("news", || fetcher.next()).1 {
        News::Fetched(Fetched::Trouble(why)) => Err(why),
        _ => Ok(()),
    }
}

#[test]
fn a_certificate_for_another_name_and_a_wrong_password_are_refused() {
    let by_name = |checks_host| {
        let mut connector = SslConnector::builder(SslMethod::tls_client()).unwrap();
        connector.set_ca_file(key_file("ca.crt")).unwrap();
        let connector = connector.build();
        let tls = Tls { connector: Arc::new(move || connector.clone()), checks_host };
        first_news(Security::Tls, "localhost", |settings| settings.tls = Some(tls))
    };
    assert!(by_name(true).is_err_and(|why| why.contains("hostname mismatch")));
    assert_eq!(by_name(false), Ok(()));

    let (user, password) = (String::from(USER), String::from("wrong-sesame"));
    for login in
        [Login::Plain { user: user.clone(), password: password.clone() }, Login::ScramSha512 { user, password }]
    {
        let why = first_news(Security::Sasl, "127.0.0.1", |settings| settings.login = Some(login)).unwrap_err();
        assert!(why.contains("authentication failed") && !why.contains("sesame"), "{why}");
    }
}

/// An OAuth server whose unsigned tokens last 4 s. It counts those that the direct transport has asked for.
fn issuer() -> (Endpoint, Arc<AtomicUsize>) {
    let issued = Arc::new(AtomicUsize::new(0));
    let count = issued.clone();
    let endpoint = Endpoint::start(move |request| {
        let is_direct = request.header("user-agent").starts_with("spout/");
        count.fetch_add(is_direct.into(), Ordering::Relaxed);
        let now = SystemTime::UNIX_EPOCH.elapsed().unwrap().as_secs();
        let claims = json!({ "sub": USER, "iat": now - 1, "exp": now + if is_direct { 4 } else { 3600 } });
        let [head, claims] = [json!({ "alg": "none" }), claims].map(|it| BASE64_URL_SAFE_NO_PAD.encode(it.to_string()));
        Answer::Json(json!({ "access_token": format!("{head}.{claims}.") }))
    });
    (endpoint, issued)
}

#[test]
fn each_login_is_renewed_on_its_connection_before_the_broker_ends_the_session() {
    let module = |mechanism: &str, class: &str| {
        format!("listener.name.sasl_plaintext.{mechanism}.sasl.jaas.config=org.apache.kafka.common.security.{class};")
    };
    let cluster = Cluster::start_with_sasl(&[
        "sasl.enabled.mechanisms=PLAIN,SCRAM-SHA-256,OAUTHBEARER",
        "connections.max.reauth.ms=3000",
        &module("plain", &format!("plain.PlainLoginModule required user_{USER}=\"{PASSWORD}\"")),
        &module("scram-sha-256", "scram.ScramLoginModule required"),
        &module("oauthbearer", "oauthbearer.OAuthBearerLoginModule required unsecuredLoginStringClaim_sub=\"kafka\""),
    ]);
    let (endpoint, issued) = issuer();
    let url = endpoint.url();
    let password = [("sasl.username", USER), ("sasl.password", PASSWORD)];
    let oauth = [
        ("sasl.oauthbearer.token.endpoint.url", &url[..]),
        ("sasl.oauthbearer.client.id", USER),
        ("sasl.oauthbearer.client.secret", PASSWORD),
        ("sasl.oauthbearer.extensions", "cluster=one,pool=two"),
    ];
    let input = cluster.kafka().topic(1);
    let runs =
        [("PLAIN", &password[..]), ("SCRAM-SHA-256", &password), ("OAUTHBEARER", &oauth)].map(|(mechanism, login)| {
            let (output, proxy) = (cluster.kafka().topic(1), Proxy::to_kafka(&Kafka::at(cluster.sasl_server())));
            let pipeline = copying(&input, &output).property("bootstrap.servers", proxy.servers());
            let pipeline = with(pipeline, login).property("security.protocol", "sasl_plaintext");
            (pipeline.property("sasl.mechanism", mechanism).start(), output, proxy)
        });
    let (producer, mut sent) = (cluster.kafka().producer(&[]), 0);
    wait_until("four logins on the connections that fetch and produce", || {
        producer.send(&input, [sent.to_string()]);
        sent += 1;
        let logins = |proxy: &Proxy, on| proxy.requests(Api::SaslHandshake, on).iter().map(Vec::len).max();
        runs.iter().all(|(_, _, proxy)| [Api::Fetch, Api::Produce].iter().all(|&on| logins(proxy, on) >= Some(4)))
    });
    for (spout, output, _) in &runs {
        output.wait_for_records(sent as usize);
        assert_each_once(&output.values(), sent);
        spout.never_logged("sesame");
    }
    assert!(issued.load(Ordering::Relaxed) >= 4, "the tokens were not renewed");
}
