//! `spout check` and `spout run` agree on all that needs no broker.

use std::fs;
use std::io::ErrorKind;
use std::net::TcpListener;

use spouthost_tests::{Kafka, Pipeline, numbers};

use super::check;

const OAUTH: &str = "security.protocol = 'SASL_PLAINTEXT'\nsasl.mechanism = 'OAUTHBEARER'";
const KAFKA_SINK: &str = "[[sink]]\ntype = 'kafka'\ntopic = 'out'";

/// A listener that stands for every broker and endpoint, and that nothing may connect to.
pub(super) struct Untouched(TcpListener);

impl Untouched {
    pub(super) fn new() -> Self {
        Self(TcpListener::bind("127.0.0.1:0").unwrap())
    }

    /// In `toml`, `ADDRESS` stands for the listener's.
    pub(super) fn pipeline(&self, toml: &str) -> Pipeline {
        let address = self.0.local_addr().unwrap().to_string();
        let source = if toml.contains("source.assign") { "" } else { "source.topics = ['a']" };
        Pipeline::new(&Kafka::at(&address)).with(source).with(toml.replace("ADDRESS", &address))
    }

    #[track_caller]
    pub(super) fn assert_untouched(&self) {
        self.0.set_nonblocking(true).unwrap();
        assert_eq!(self.0.accept().unwrap_err().kind(), ErrorKind::WouldBlock);
    }
}

#[test]
fn check_refuses_what_run_refuses() {
    let endpoint = "sasl.oauthbearer.token.endpoint.url = 'http://ADDRESS/'";
    let other_cluster = format!("{KAFKA_SINK}\n[sink.kafka]\nbootstrap.servers = 'ADDRESS'");
    let (for_check, for_run) = (Untouched::new(), Untouched::new());
    for (toml, cause) in [
        (format!("[kafka]\n{OAUTH}"), "needs `sasl.oauthbearer.token.endpoint.url`"),
        (format!("[kafka]\n{OAUTH}\n{endpoint}"), "`sasl.oauthbearer.client.id` is mandatory"),
        (format!("[kafka]\n{OAUTH}\nenable.sasl.oauthbearer.unsecure.jwt = true"), "needs `sasl.oauthbearer.config`"),
        (format!("{other_cluster}\n{OAUTH}\n{endpoint}"), "`sasl.oauthbearer.client.id` is mandatory"),
        ("[kafka]\nsecurity.protocol = 'SASL_SSL'\nsasl.mechanism = 'GSSAPI'".into(), "Kerberos is not built in"),
        (
            format!("guarantee = 'exactly-once'\nkafka.linger.ms = 10000\n{KAFKA_SINK}"),
            "`linger.ms` below `transaction.timeout.ms`",
        ),
        (
            "[[sink]]\ntype = 'http'\nurl = 'https://ADDRESS/'\nca = 'none.pem'".into(),
            "cannot read the http sink's `ca`",
        ),
        ("[[sink]]\ntype = 'http'\nurl = 'https://ADDRESS/'\nca = 'plain.txt'".into(), "does not hold certificates"),
        ("[[sink]]\ntype = 'bolt'\ncommand = ['no-such-bolt']".into(), "the bolt \"no-such-bolt\""),
        ("[[sink]]\ntype = 'bolt'\ncommand = ['./plain.txt']".into(), "plain.txt\""),
        ("source.assign = { a = [0, 1] }\nsource.end = '{\"a\":{\"0\":5}}'".into(), "the position omits"),
    ] {
        println!("{toml}");
        let [checked, run] = [&for_check, &for_run].map(|listener| listener.pipeline(&toml));
        for pipeline in [&checked, &run] {
            fs::write(pipeline.folder().join("plain.txt"), "text").unwrap();
        }
        check(&checked).exits_with(2).logged(cause);
        run.run().exits_with(2).logged(cause);
    }
    for_check.assert_untouched();
}

#[test]
fn check_makes_every_client_and_neither_connects_nor_starts_a_bolt() {
    let listener = Untouched::new();
    let login = format!(
        "{OAUTH}\nsasl.oauthbearer = {{ client.id = 'me', client.secret = 'mine', token.endpoint.url = 'http://ADDRESS/' }}"
    );
    for toml in [
        format!(
            "guarantee = 'exactly-once'\ndead_letter.topic = 'dead'\n[kafka]\n{login}\n{KAFKA_SINK}\ncreate = true"
        ),
        format!("guarantee = 'at-most-once'\n{KAFKA_SINK}\n[sink.kafka]\nbootstrap.servers = 'ADDRESS'\n{login}"),
        "[[sink]]\ntype = 'http'\nurl = 'http://ADDRESS/'\n[[sink]]\ntype = 'bolt'\ncommand = ['touch', 'ran']".into(),
    ] {
        let pipeline = listener.pipeline(&toml);
        assert_eq!(check(&pipeline).succeeds().log(), "");
        assert!(!pipeline.folder().join("ran").exists());
    }
    listener.assert_untouched();
}

#[test]
fn timeouts_that_clash_only_with_a_default_work() {
    let (topic, output) = (Kafka::shared().topic(1), Kafka::shared().topic(1));
    topic.fill(3);
    let pipeline = Pipeline::reading(&topic).writing(&output).bounded().with(
        "guarantee = 'exactly-once'
        kafka = { socket.timeout.ms = 60000, max.poll.interval.ms = 30000, reconnect.backoff.ms = 20000 }",
    );
    check(&pipeline).succeeds();
    pipeline.run().succeeds();
    assert_eq!(numbers(output.wait_for_records(3).iter().map(|record| record.text())), [0, 1, 2]);
}
