//! TLS and SASL against the real broker, configured as the Java client would be.

mod acls;
mod iam;
mod stores;

use std::fs;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::process::Command;
use std::thread::{self, JoinHandle};

use spouthost_tests::{Kafka, PASSWORD, Pipeline, Security, Spout, Topic, USER, key_file, numbers};
use tempfile::TempDir;

/// A `.properties` file for one secured listener, and a topic of three records.
struct Client {
    folder: TempDir,
    topic: Topic,
}

impl Client {
    fn new(listener: Security, properties: &str) -> Client {
        let client = Client { folder: TempDir::new().unwrap(), topic: Kafka::shared().topic(1) };
        client.topic.fill(3);
        client.configure(listener, properties);
        client
    }

    fn configure(&self, listener: Security, properties: &str) -> &Client {
        let protocol = match listener {
            Security::Tls | Security::MutualTls => "SSL",
            Security::Sasl => "SASL_PLAINTEXT",
            Security::SaslTls => "SASL_SSL",
        };
        let text = format!("bootstrap.servers={}\nsecurity.protocol={protocol}\n{properties}", listener.servers());
        fs::write(self.folder.path().join("client.properties"), text).unwrap();
        self
    }

    fn command(&self, arguments: &[&str]) -> Command {
        let mut command = Spout::command();
        command.args(arguments).args(["--kafka-config", "client.properties"]).current_dir(&self.folder);
        command
    }

    fn offsets(&self) -> Command {
        self.command(&["offsets", "latest", "--json", "-t", self.topic.name()])
    }

    /// A bounded pipeline from the topic, whose properties are those of the file.
    fn pipeline(&self, listener: Security) -> Pipeline {
        let pipeline = Pipeline::reading(&self.topic).bounded().property("bootstrap.servers", listener.servers());
        pipeline.with(format!("kafka_config = '{}'", self.folder.path().join("client.properties").display()))
    }

    #[track_caller]
    fn works(&self) {
        let spout = Spout::spawn(&mut self.offsets());
        assert_eq!(spout.succeeds().stdout().trim(), format!(r#"{{"{}":{{"0":3}}}}"#, self.topic));
        assert_eq!(spout.log(), "");
    }

    #[track_caller]
    fn is_refused(&self, cause: &str) {
        Spout::spawn(&mut self.offsets()).exits_with(1).logged(cause).never_logged("sesame");
    }
}

fn trusting(authority: &str) -> String {
    format!("ssl.truststore.type=PEM\nssl.truststore.location={}\n", key_file(authority).display())
}

fn presenting(identity: &str) -> String {
    format!("{}ssl.keystore.type=PEM\nssl.keystore.location={}\n", trusting("ca.crt"), key_file(identity).display())
}

fn login(mechanism: &str, password: &str) -> String {
    let module = if mechanism == "PLAIN" { "plain.PlainLoginModule" } else { "scram.ScramLoginModule" };
    format!(
        "{}sasl.mechanism={mechanism}\nsasl.jaas.config=org.apache.kafka.common.security.{module} required \\\n  \
         username=\"{USER}\" \\\n  password=\"{password}\";\n",
        trusting("ca.crt")
    )
}

#[test]
fn tls_checks_the_brokers_certificate() {
    let client = Client::new(Security::Tls, &trusting("ca.crt"));
    client.works();
    client.configure(Security::Tls, &trusting("stranger.crt")).is_refused("the broker's certificate is not trusted");

    client.configure(Security::Tls, "").is_refused("the broker's certificate is not trusted");
    Spout::spawn(client.offsets().env("SSL_CERT_FILE", key_file("ca.crt"))).succeeds();
}

#[test]
fn tls_checks_the_brokers_name() {
    let by_name = format!(
        "{}bootstrap.servers={}\n",
        trusting("ca.crt"),
        Security::Tls.servers().replace("127.0.0.1", "localhost")
    );
    let client = Client::new(Security::Tls, &by_name);
    client.is_refused("the broker's certificate is not trusted");
    client.configure(Security::Tls, &format!("{by_name}ssl.endpoint.identification.algorithm=")).works();
}

#[test]
fn mutual_tls_takes_a_key_in_every_form() {
    let client = Client::new(Security::MutualTls, &presenting("client.pem"));
    client.works();

    let (certificate, key) = (key_file("client.crt"), key_file("client.key"));
    let files = format!("ssl.certificate.location={}\nssl.key.location={}", certificate.display(), key.display());
    client.configure(Security::MutualTls, &(trusting("ca.crt") + &files)).works();

    let inline = |name: &str| fs::read_to_string(key_file(name)).unwrap().trim().replace('\n', " \\\n  ");
    let (authority, chain, key) = (inline("ca.crt"), inline("client.crt"), inline("client.key"));
    let text = format!(
        "ssl.truststore.certificates={authority}\nssl.keystore.certificate.chain={chain}\nssl.keystore.key={key}"
    );
    client.configure(Security::MutualTls, &text).works();

    let mut export = Command::new("openssl");
    export
        .args(["pkcs12", "-export", "-passout", "pass:open-sesame", "-out", "client.p12", "-in"])
        .arg(key_file("client.pem"));
    assert!(export.current_dir(&client.folder).status().unwrap().success());
    let store =
        trusting("ca.crt") + "ssl.keystore.type=PKCS12\nssl.keystore.location=client.p12\nssl.keystore.password=";
    client.configure(Security::MutualTls, &format!("{store}open-sesame")).works();
    client.configure(Security::MutualTls, &format!("{store}wrong-sesame"));
    Spout::spawn(&mut client.offsets()).exits_with(2).logged("ssl.keystore.password").never_logged("sesame");
}

#[test]
fn a_missing_or_wrong_client_certificate_is_reported() {
    let client = Client::new(Security::MutualTls, &trusting("ca.crt"));
    client.is_refused("the broker wants a client certificate");
    client
        .configure(Security::MutualTls, &presenting("stranger.pem"))
        .is_refused("the broker wants a client certificate");
}

#[test]
fn sasl_logs_in_or_reports_a_wrong_password() {
    let client = Client::new(Security::Sasl, "");
    for (listener, mechanism) in [
        (Security::Sasl, "PLAIN"),
        (Security::SaslTls, "PLAIN"),
        (Security::Sasl, "SCRAM-SHA-256"),
        (Security::SaslTls, "SCRAM-SHA-512"),
    ] {
        client.configure(listener, &login(mechanism, PASSWORD)).works();
        client.configure(listener, &login(mechanism, "wrong-sesame")).is_refused("authentication failed");
    }
}

#[test]
fn the_wrong_protocol_for_a_port_is_reported() {
    Client::new(Security::Tls, "security.protocol=PLAINTEXT").is_refused("is `security.protocol=plaintext` right");
    let needless = format!("{}security.protocol=SASL_SSL", login("PLAIN", PASSWORD));
    Client::new(Security::Tls, &needless).is_refused("takes no SASL login on this port; check `security.protocol`");
}

#[test]
fn a_handshake_with_nothing_in_common_is_reported() {
    let only_rsa = trusting("ca.crt") + "ssl.sigalgs.list=RSA-PSS+SHA256";
    Client::new(Security::Tls, &only_rsa).is_refused("the broker refused the TLS handshake");
}

#[test]
fn a_pipeline_reads_writes_and_commits_over_every_listener() {
    for (listener, properties, guarantee) in [
        (Security::Tls, trusting("ca.crt"), "at-most-once"),
        (Security::MutualTls, presenting("client.pem"), "at-least-once"),
        (Security::Sasl, login("PLAIN", PASSWORD), "at-least-once"),
        (Security::SaslTls, login("SCRAM-SHA-256", PASSWORD), "exactly-once"),
    ] {
        let (client, output) = (Client::new(listener, &properties), Kafka::shared().topic(1));
        let pipeline = client.pipeline(listener).writing(&output).with(format!("guarantee = '{guarantee}'"));
        pipeline.run().succeeds().never_logged("WARN");
        assert_eq!(output.wait_for_records(3).len(), 3, "{listener:?}");
        assert_eq!(numbers(output.values()), [0, 1, 2], "{listener:?}");
        pipeline.group().wait_for_commits(&client.topic, &[3]);
    }
}

#[test]
fn a_pipeline_reports_a_refusal_at_start() {
    for (listener, properties, cause) in [
        (Security::SaslTls, login("SCRAM-SHA-512", "wrong-sesame"), "authentication failed"),
        (Security::Tls, trusting("stranger.crt"), "the broker's certificate is not trusted"),
        (Security::MutualTls, trusting("ca.crt"), "the broker wants a client certificate"),
    ] {
        let client = Client::new(listener, &properties);
        client.pipeline(listener).run().exits_with(1).logged(cause).never_logged("sesame");
    }
}

#[test]
fn a_sink_on_another_cluster_has_its_own_login() {
    let output = Kafka::shared().topic(1);
    let client = Client::new(Security::SaslTls, &login("PLAIN", "wrong-sesame"));
    let file = client.folder.path().join("client.properties");
    let sink = format!("[[sink]]\ntype = 'kafka'\ntopic = '{output}'\nkafka_config = '{}'", file.display());
    let pipeline = Pipeline::reading(&client.topic).bounded().with(sink);
    let refused = pipeline.start();
    refused.wait_for_log("authentication failed");
    refused.kill().never_logged("sesame");

    client.configure(Security::SaslTls, &login("PLAIN", PASSWORD));
    pipeline.property("group.id", output.name()).run().succeeds();
    assert_eq!(numbers(output.values()), [0, 1, 2]);
}

/// An OAuth server that gives one answer. Returns the properties that use it, and then the request that it got.
fn token_endpoint(status: &'static str, body: String) -> (String, JoinHandle<String>) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let properties = format!(
        "sasl.mechanism=OAUTHBEARER\nsasl.oauthbearer.token.endpoint.url=http://{}/token\n\
         sasl.login.callback.handler.class=org.apache.kafka.common.security.oauthbearer.OAuthBearerLoginCallbackHandler\n\
         sasl.jaas.config=OAuthBearerLoginModule required clientId='me' clientSecret='open-sesame' scope='kafka';",
        listener.local_addr().unwrap()
    );
    let server = thread::spawn(move || {
        let mut stream = BufReader::new(listener.accept().unwrap().0);
        let mut request = String::new();
        while stream.read_line(&mut request).unwrap() > "\r\n".len() {}
        let length = request.lines().find_map(|line| line.strip_prefix("Content-Length: ")).unwrap().parse().unwrap();
        stream.by_ref().take(length).read_to_string(&mut request).unwrap();
        let head = format!("HTTP/1.1 {status}\r\nContent-Type: application/json\r\nContent-Length: {}", body.len());
        write!(stream.get_mut(), "{head}\r\n\r\n{body}").unwrap();
        request
    });
    (properties, server)
}

#[test]
fn oauthbearer_gets_its_token_by_oidc() {
    // {"alg":"none"} and {"sub":"me","exp":4102444800}
    let token = "eyJhbGciOiJub25lIn0.eyJzdWIiOiJtZSIsImV4cCI6NDEwMjQ0NDgwMH0.x";
    let (properties, server) = token_endpoint("200 OK", format!(r#"{{"access_token":"{token}"}}"#));
    let client = Client::new(Security::Sasl, &properties);
    // Only a client that holds a token gets as far as learning that this broker has no such mechanism.
    client.is_refused("OAUTHBEARER mechanism handshake failed");
    let request = server.join().unwrap();
    assert!(request.starts_with("POST /token") && request.contains("Basic bWU6b3Blbi1zZXNhbWU="), "{request}");
    assert!(request.ends_with("grant_type=client_credentials&scope=kafka"), "{request}");

    let (properties, _) = token_endpoint("401 Unauthorized", r#"{"error":"invalid_client"}"#.into());
    client.configure(Security::Sasl, &properties).is_refused("cannot get an OAuth token");
}
