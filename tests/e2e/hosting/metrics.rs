//! `/metrics`, the health checks, and the log's formats.

use std::io::{Seek, Write};
use std::process::Command;

use serde_json::Value;
use spouthost_tests::*;

use crate::support::tenants::{ACME, GLOBEX, deploy, two_tenants};

const MIB: f64 = (1 << 20) as f64;

/// `spout run --listen`, with no token.
struct Watched {
    spout: Spout,
    url: String,
}

struct Scrape(String);

impl Watched {
    fn start(pipeline: &Pipeline) -> Self {
        let watched = Self::start_blocked(pipeline);
        watched.spout.unblock();
        watched
    }

    fn start_blocked(pipeline: &Pipeline) -> Self {
        let spout =
            Spout::spawn_blocked(pipeline.command().args(["--listen", "127.0.0.1:0"]).env_remove("SPOUT_TOKEN"));
        Self { url: listening_on(&spout), spout }
    }

    fn get(&self, path: &str) -> (u16, String) {
        request(&self.url, "GET", path, None, "")
    }

    fn scrape(&self) -> Scrape {
        Scrape(self.get("/metrics").1)
    }

    fn wait_for(&self, name: &str, expected: &[f64]) {
        wait_until_eq(name, || self.scrape().values(name), expected);
    }

    fn wait_for_readiness(&self, answer: &str) {
        wait_until_eq(
            "readiness",
            || self.get("/readyz"),
            (if answer == "ready" { 200 } else { 503 }, format!("{answer}\n")),
        );
    }
}

impl Scrape {
    /// The values of `spout_{name}`. A space and text may follow the name, which the labels must then contain.
    fn values(&self, name: &str) -> Vec<f64> {
        let (name, label) = name.split_once(' ').unwrap_or((name, ""));
        let lines = self.0.lines().filter(|line| line.starts_with(&format!("spout_{name}{{")) && line.contains(label));
        lines.map(|line| line.rsplit(' ').next().unwrap().parse().unwrap()).collect()
    }

    fn sum(&self, name: &str) -> f64 {
        self.values(name).iter().sum()
    }

    /// Prometheus's own checker must like it, and the manual must list every metric.
    fn check(&self) {
        let mut file = tempfile::tempfile().unwrap();
        file.write_all(self.0.as_bytes()).and_then(|()| file.rewind()).unwrap();
        let checked = Command::new("promtool").args(["check", "metrics"]).stdin(file).output();
        let checked = checked.expect("promtool, which tests/run fetches");
        assert!(checked.status.success(), "{}\n{}", String::from_utf8_lossy(&checked.stderr), self.0);
        let manual = std::fs::read_to_string(root().join("docs/metrics.md")).unwrap();
        for name in self.0.lines().filter_map(|line| line.strip_prefix("# TYPE ")?.split(' ').next()) {
            assert!(manual.contains(&format!("`{name}`")), "{name} is not in the manual");
        }
    }
}

fn quick_statistics(pipeline: Pipeline) -> Pipeline {
    pipeline.property("statistics.interval.ms", 200)
}

#[test]
fn state_and_lookups_have_their_metrics() {
    let (input, table) = (Kafka::shared().topic(1), Kafka::shared().topic(1));
    let lookups = format!(
        "transform = [{{ plugin = 'builtin:dedupe' }}, {{ lookup = {{ topic = '{table}', into = 'a' }} }},
         {{ lookup = {{ url = 'http://localhost:1/{{by}}', by = 'none', into = 'b' }} }}]\nstate.folder = 'copy'"
    );
    table.produce([Record::new("1").key("k")]);
    input.produce([Record::new("{}").key("k")]);
    let watched = Watched::start(&Pipeline::reading(&input).with(lookups));
    watched.wait_for("state_keys", &[1.0]);
    let scrape = watched.scrape();
    assert_eq!(["state_bytes", "lookup_rows", "lookup_available"].map(|name| scrape.sum(name)), [10.0, 1.0, 2.0]);
    scrape.check();
}

#[test]
fn every_outcome_of_a_record_is_counted() {
    let kafka = Kafka::shared();
    let (input, output, letters) = (kafka.topic(1), kafka.topic(1), kafka.topic(1));
    input.produce(["a", "!filter", "!filter", "!retry:3", "!invalid", "b"].map(Record::new));
    let pipeline = Pipeline::reading(&input).transform(plugin("scripted"), "").writing(&output).dead_letters(&letters);
    let pipeline = quick_statistics(pipeline);
    let watched = Watched::start(&pipeline);

    watched.wait_for("partition_committed_offset", &[6.0]);
    let scrape = watched.scrape();
    let totals = ["records_in", "records_filtered", "tuples_out", "records_failed", "records_given_up", "plugin_traps"];
    assert_eq!(totals.map(|name| scrape.sum(&format!("{name}_total"))), [6.0, 2.0, 3.0, 3.0, 1.0, 0.0]);
    for name in
        ["partition_commits_total", "plugin_cpu_seconds_total", "plugin_memory_bytes", "rebalances_total assigned"]
    {
        assert!(scrape.sum(name) > 0.0, "{name}");
    }
    watched.wait_for("partition_lag_records", &[0.0]);
    // Only an interval that had a request has a round trip, so records must keep coming.
    let producer = kafka.producer(&[]);
    for client in ["consumer", "producer"] {
        wait_until("a round trip", || {
            producer.send(&input, ["c"]);
            watched.scrape().sum(&format!("kafka_round_trip_seconds {client}")) > 0.0
        });
    }
    input.produce([Record::new("!panic")]);
    wait_until("a trap", || watched.scrape().sum("plugin_traps_total") > 0.0);
    watched.scrape().check();
}

#[test]
fn the_series_of_a_partition_move_with_it() {
    let input = Kafka::shared().topic(2);
    input.fill(10);
    let pipeline = Pipeline::reading(&input).quick_rebalances();
    let first = Watched::start(&pipeline);
    first.wait_for("partition_lag_records", &[0.0, 0.0]);

    let second = Watched::start(&pipeline);
    second.wait_for("partition_lag_records", &[0.0]);
    first.wait_for("partition_lag_records", &[0.0]);
    let has_zero = |member: &Watched| member.scrape().0.contains(r#"partition="0""#);
    assert_ne!(has_zero(&first), has_zero(&second));
    assert!(first.scrape().sum("rebalances_total revoked") >= 1.0);
}

#[test]
fn a_backlog_behind_a_blocked_sink_stays_in_kafka() {
    let input = Kafka::shared().topic(3);
    input.produce((0..6000).map(|n| Record::new("x".repeat(8 << 10)).partition(n % 3)));
    let pipeline = quick_statistics(Pipeline::reading(&input))
        .with("source.max_in_flight = { records = 100000, bytes = '4MiB' }\nretry.timeout = '1s'")
        .property("queued.max.messages.kbytes", 4096)
        .property("fetch.max.bytes", 1 << 20);
    let watched = Watched::start_blocked(&pipeline);

    watched.wait_for_readiness("stalled");
    assert_eq!(watched.get("/healthz").0, 200);
    wait_until("a full queue", || watched.scrape().sum("kafka_queue_bytes") >= 3.0 * MIB);
    // Nothing is fetched any more, and the lag still follows the log.
    input.fill(30);
    watched.wait_for("partition_end_offset", &[2010.0; 3]);
    let scrape = watched.scrape();
    let (held, queued) = (scrape.sum("in_flight_bytes") / MIB, scrape.sum("kafka_queue_bytes") / MIB);
    assert!((1.0..=4.1).contains(&held) && queued <= 6.0, "{held} MiB are in flight, and {queued} MiB queued");
    assert!(scrape.sum("partition_lag_records") > 5900.0);

    watched.spout.unblock();
    watched.wait_for("partition_lag_records", &[0.0; 3]);
    watched.wait_for("in_flight_bytes", &[0.0]);
    watched.wait_for_readiness("ready");
}

#[test]
fn a_run_that_cannot_reach_kafka_is_not_ready() {
    let (input, proxy) = (Kafka::shared().topic(1), Proxy::to_kafka(&Kafka::shared()));
    let pipeline =
        Pipeline::reading(&input).property("bootstrap.servers", proxy.servers()).with("retry.timeout = '1s'");
    let watched = Watched::start(&pipeline);
    watched.wait_for("partition_lag_records", &[0.0]);
    watched.wait_for_readiness("ready");
    proxy.refuse();
    watched.wait_for_readiness("stalled");
    proxy.heal();
    watched.wait_for_readiness("ready");
}

#[test]
fn a_tenant_sees_only_its_own_and_cannot_make_the_server_unready() {
    let (server, input, idle) = (two_tenants(), Kafka::shared().topic(1), Kafka::shared().topic(1));
    input.produce([Record::new("!invalid")]);
    let (stuck, other) = (deploy(&server, ACME, &input, ""), deploy(&server, GLOBEX, &idle, ""));
    let scrape = |token| Scrape(server.request("GET", "/metrics", Some(token), "").1);

    wait_until_eq("a stall", || scrape(ACME).values("pipeline_stalled"), [1.0]);
    assert_eq!(server.request("GET", "/readyz", None, "").0, 200);
    assert_eq!(server.request("GET", "/metrics", None, "").0, 401);
    let theirs = scrape(GLOBEX).0;
    assert!(theirs.contains(&other) && ["acme", &stuck, input.name()].iter().all(|name| !theirs.contains(name)));
    let all = scrape(ADMIN_TOKEN);
    assert_eq!((all.values("pipeline_state").len(), all.values("tenant_cpu_limit_cores acme")), (2, vec![0.75]));
    all.check();

    server.spout(ACME, ["remove", &stuck]).succeeds();
    assert!(!scrape(ADMIN_TOKEN).0.contains(&stuck));
}

#[test]
fn the_log_can_be_json_with_levels_by_module() {
    let input = Kafka::shared().topic(1);
    input.produce(["a", "\"two\"\nlines !quote"].map(Record::new));
    let pipeline = Pipeline::reading(&input).transform(plugin("scripted"), "");
    let mut command = pipeline.command();
    command.env("SPOUT_LOG_FORMAT", "json").env("RUST_LOG", "warn,spouthost::driver::committer=debug");
    let spout = Spout::spawn(command.args(["--listen", "127.0.0.1:0"]));

    let lines: Vec<Value> = spout.exits_with(1).log().lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    let commit = lines.iter().find(|line| line["level"] == "debug").expect("a commit");
    assert_eq!(
        (&commit["module"], &commit["pipeline"]),
        (&"spouthost::driver::committer".into(), &pipeline.name().into())
    );
    assert!(lines.iter().all(|line| line["level"] != "info" && line["time"].is_string()));
    let last = lines.last().unwrap();
    assert!(last["level"] == "error" && last["message"].as_str().unwrap().contains("offset 1"), "{last}");
}
