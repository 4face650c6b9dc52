//! The Helm chart: what it renders and refuses, and Spout on its files against real Kafka.

mod pod;
mod release;

use std::fs;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};
use spouthost_tests::{Answer, Endpoint, Kafka, PASSWORD, Record, Security, Signal, Spout, USER};
use spouthost_tests::{key_file, plugin, unique};
use tempfile::TempDir;

use crate::support::*;
use pod::Pod;
use release::Release;

const FLEET: &str = "fleet = { topic = '_spout', secret = '${SECRET}' }\n";

fn render(example: &str, values: Value) -> Release {
    Release::render("orders", example, values).unwrap()
}

/// The config of one of the chart's examples, for the test broker.
fn example_config(example: &str) -> String {
    let release = render(example, json!({}));
    let text = release.object("ConfigMap")["data"].as_object().unwrap().values().next().unwrap().as_str().unwrap();
    let given = text.lines().filter(|line| !line.starts_with("listen =") && !line.starts_with("state ="));
    Vec::from_iter(given).join("\n").replace("kafka.example.com:9092", Kafka::shared().servers())
}

#[test]
fn a_pipeline_runs_on_the_charts_files_and_sigterm_drains_it() {
    let (name, input, output) = (unique("orders"), Kafka::shared().topic(1), Kafka::shared().topic(1));
    input.produce((0..4).map(|n| Record::new(r#"{"email":"ada@example.com"}"#).key(n.to_string())));
    let is_open = Arc::new(AtomicBool::new(false));
    let endpoint = Endpoint::start({
        let is_open = Arc::clone(&is_open);
        move |_| if is_open.load(Ordering::SeqCst) { Answer::Status(200) } else { Answer::NotYet }
    });
    let config = format!(
        "kafka_config = 'client.properties'
        kafka = {{ sasl.password = '${{KAFKA_PASSWORD}}', ssl.ca.location = '/etc/spout-secrets/ca.crt' }}
        source.topics = ['{input}']
        transform = [{{ plugin = 'redact.wasm', settings.fields = 'email' }}]
        commit = {{ interval = '1h', drain = '1h' }}
        retry.timeout = '1h'
        [[sink]]
        type = 'kafka'
        topic = '{output}'
        {}",
        endpoint.sink("")
    );
    let properties = format!(
        "bootstrap.servers={}\nsecurity.protocol=SASL_SSL\nsasl.mechanism=PLAIN\nsasl.username={USER}",
        Security::SaslTls.servers()
    );
    let values = json!({
        "config": config,
        "files": { "client.properties": properties },
        "base64Files": { "redact.wasm": BASE64_STANDARD.encode(fs::read(plugin("redact")).unwrap()) },
        "secrets": { "KAFKA_PASSWORD": PASSWORD },
        "existingFilesSecret": "keys",
        "serviceMonitor": { "enabled": true },
    });
    let release = Release::render(&name, "run", values)
        .unwrap()
        .with_secret("orders", &[("SPOUT_TOKEN", "the-token-of-orders")])
        .with_secret("keys", &[("ca.crt", &fs::read_to_string(key_file("ca.crt")).unwrap())]);
    assert!(!release.object("ConfigMap").to_string().contains(PASSWORD));

    let claims = TempDir::new().unwrap();
    let pod = Pod::start(&release, claims.path());
    assert_eq!(texts(&output.wait_for_records(4)), [r#"{"email":"***"}"#; 4]);
    assert!(pod.scrape().contains(&format!(r#"spout_records_in_total{{pipeline="{name}"}} 4"#)));

    pod.process.wait_until("four requests", || endpoint.requests().len() == 4);
    pod.process.signal(Signal::TERM).wait_for_log("draining");
    assert_eq!(pod.probe("livenessProbe"), 200);
    let group = Kafka::shared().group(name);
    assert!(group.committed(&input)[0] <= 0);
    is_open.store(true, Ordering::SeqCst);
    pod.has_ended_well();
    assert_eq!((group.committed(&input), group.members().len()), (vec![4], 0));
}

#[test]
fn a_stalled_pipeline_is_alive_and_reachable_but_not_ready() {
    let (input, name) = (Kafka::shared().topic(1), unique("orders"));
    let config = example_config("run").replace(r#""orders""#, &format!("'{input}'"));
    let config = format!("retry.timeout = '1s'\n{}", config.replace("orders.clean", &format!("{input}.missing")));
    let release = Release::render(&name, "run", json!({ "config": config })).unwrap().with_secret("orders", &[]);
    let claims = TempDir::new().unwrap();
    let pod = Pod::start(&release, claims.path());

    input.produce(["{}"]);
    pod.process.wait_until("a failed readiness probe", || pod.probe("readinessProbe") == 503);
    assert_eq!(pod.probe("livenessProbe"), 200);
    assert_eq!(release.object("Service")["spec"]["publishNotReadyAddresses"], true);
}

#[test]
fn two_servers_on_the_charts_files_share_a_deploy_and_each_keeps_its_state() {
    let (name, kafka) = (unique("orders"), Kafka::shared());
    let [input, output] = ["", ".out"].map(|end| kafka.topic_named(format!("acme.{name}{end}"), 2));
    let topics = ["", ".files", ".calls"].map(|end| kafka.missing_topic(format!("_{name}{end}")));
    // This is how an editor on Windows saves a file.
    let config =
        format!("\u{feff}{}", example_config("fleet").replace("_spout", topics[0].name()).replace('\n', "\r\n"));
    let secrets = ["SPOUT_ADMIN_TOKEN", "SPOUT_FLEET_SECRET", "ACME_TOKEN"].map(|key| (key, unique(key)));
    let release = Release::render("spout", "fleet", json!({ "config": config, "serviceMonitor": { "enabled": true } }))
        .unwrap()
        .with_secret("spout", &secrets.each_ref().map(|(key, value)| (*key, value.as_str())));
    let claims = [TempDir::new().unwrap(), TempDir::new().unwrap()];
    let pods = claims.each_ref().map(|claims| Pod::start(&release, claims.path()));

    let folder = TempDir::new().unwrap();
    let file = folder.path().join(format!("{name}.toml"));
    let pipeline = format!(
        "source.topics = ['{input}']
        kafka.heartbeat.interval.ms = 200
        transform = [{{ plugin = 'builtin:passthrough' }}]
        sink = [{{ type = 'kafka', topic = '{output}' }}]
        commit.interval = '1h'"
    );
    fs::write(&file, pipeline).unwrap();
    let mut deploy = Spout::command();
    Spout::spawn(deploy.args(["deploy", "--server", &pods[0].url, "--token", &secrets[2].1]).arg(file)).succeeds();
    for pod in &pods {
        let partitions = || pod.scrape().lines().filter(|it| it.starts_with("spout_partition_lag_records{")).count();
        pod.process.wait_until("one partition each", || partitions() == 1);
    }
    input.fill(20);
    output.wait_for_records(20);

    let group = kafka.group(format!("acme.{name}"));
    for (pod, claims) in pods.iter().zip(&claims) {
        assert!(pod.scrape().contains(&format!(r#"spout_records_in_total{{tenant="acme",pipeline="{name}"}} 10"#)));
        pod.process.signal(Signal::TERM);
        pod.has_ended_well();
        assert_ne!(claims.path().join("state/state").read_dir().unwrap().count(), 0);
    }
    assert_eq!(group.committed(&input), [10, 10]);

    let again = Pod::start(&release, claims[1].path());
    input.fill_with(20..24);
    output.wait_for_records(24);
    again.process.stop();
    assert_each_once(&output.values(), 24);
}

#[test]
fn pods_are_not_root_and_everything_selects_them() {
    for (example, workload) in [("run", "Deployment"), ("fleet", "StatefulSet")] {
        let role = json!({ "eks.amazonaws.com/role-arn": "arn:aws:iam::111122223333:role/spout" });
        let values = json!({ "serviceAccount": { "annotations": role }, "serviceMonitor": { "enabled": true } });
        let release = render(example, values);
        let (pod, account) = (release.pod(), &release.object("ServiceAccount")["metadata"]);
        assert_eq!(pod["spec"]["securityContext"]["runAsNonRoot"], true);
        assert_eq!(pod["spec"]["securityContext"]["runAsUser"], 10001);
        assert_eq!(pod["spec"]["containers"][0]["securityContext"]["readOnlyRootFilesystem"], true);
        assert_eq!((&account["name"], &account["annotations"]), (&pod["spec"]["serviceAccountName"], &role));

        let labels = &pod["metadata"]["labels"];
        assert_eq!(release.object("Service")["spec"]["selector"], *labels);
        for kind in [workload, "PodDisruptionBudget", "ServiceMonitor"] {
            assert_eq!(release.object(kind)["spec"]["selector"]["matchLabels"], *labels, "{kind}");
        }
        for (label, value) in labels.as_object().unwrap() {
            assert_eq!(release.object("Service")["metadata"]["labels"][label], *value);
        }
    }
}

#[test]
fn a_cluster_may_choose_the_user_but_not_root() {
    let release = render("run", json!({ "podSecurityContext": null }));
    let context = &release.pod()["spec"]["securityContext"];
    assert_eq!((&context["runAsUser"], &context["runAsNonRoot"]), (&Value::Null, &json!(true)));
}

#[test]
fn the_grace_period_is_longer_than_the_drain() {
    for (example, values, seconds) in [
        ("run", json!({}), 35),
        ("run", json!({ "config": "[commit]\ndrain = '1M 30S'" }), 105),
        ("run", json!({ "config": "commit.drain = '500ms'" }), 15),
        ("run", json!({ "config": "commit.drain = '${DRAIN}'", "terminationGracePeriodSeconds": 300 }), 300),
        ("fleet", json!({}), 75),
    ] {
        assert_eq!(render(example, values).pod()["spec"]["terminationGracePeriodSeconds"], seconds);
    }
}

#[test]
fn a_change_of_config_files_or_secrets_replaces_the_pods() {
    let annotations = |values| render("run", values).pod()["metadata"]["annotations"].clone();
    let before = annotations(json!({}));
    assert_eq!(annotations(json!({ "replicas": 5 })), before);
    for key in ["files", "base64Files", "secrets"] {
        assert_ne!(annotations(json!({ key: { "A": "AAAA" } })), before, "{key}");
    }
    assert_ne!(annotations(json!({ "config": "name = 'other'" })), before);
}

#[test]
fn a_host_file_with_tls_is_probed_by_https() {
    let release = render("fleet", json!({ "config": format!("{FLEET}tls = {{ certificate = 'a', key = 'b' }}") }));
    for probe in ["startupProbe", "livenessProbe", "readinessProbe"] {
        assert_eq!(release.pod()["spec"]["containers"][0][probe]["httpGet"]["scheme"], "HTTPS");
    }
}

#[test]
fn values_that_would_not_work_are_refused_with_the_fix() {
    let monitor = |key| json!({ "existingSecret": "", "serviceMonitor": { "enabled": true, "tokenKey": key } });
    for (example, values, fix) in [
        ("run", json!({ "image": { "repository": "" } }), "set image.repository"),
        ("run", json!({ "config": "" }), "--set-file config="),
        ("run", json!({ "config": "\n[source" }), "line 2"),
        ("run", json!({ "config": "source.assign = { orders = [0] }" }), "set replicas to 1"),
        ("run", json!({ "config": "commit.drain = '2 minutes'" }), "set terminationGracePeriodSeconds"),
        ("run", json!({ "terminationGracePeriodSeconds": 20 }), "more than the drain of 20s"),
        ("run", json!({ "files": { "orders.toml": "" } }), "call the other file something else"),
        ("run", json!({ "existingSecrets": "a" }), "existingSecrets"),
        ("run", json!({ "mode": "serve" }), "fleet"),
        ("run", monitor("TOKEN"), "put that in `secrets`"),
        ("fleet", monitor(""), "set serviceMonitor.tokenKey"),
        ("fleet", json!({ "terminationGracePeriodSeconds": 45 }), "more than the drain of 60s"),
        ("fleet", json!({ "config": "[tenant.acme]" }), "needs a [fleet]"),
        ("fleet", json!({ "config": format!("{FLEET}listen = 7070") }), "take `listen` and `state` out"),
    ] {
        let error = Release::render("orders", example, values).expect_err(fix);
        assert!(error.contains(fix), "{error}");
    }
}
