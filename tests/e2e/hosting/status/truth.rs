//! What status says is so, and what is not known is not guessed.

use std::time::Duration;

use serde_json::Value;
use spouthost_tests::*;

use super::{assert_says, wait_for_partition};
use crate::support::http::{OK, offsets, switch};
use crate::support::tenants::{ACME, deploy, two_tenants, two_tenants_with};

/// `spout run --listen`, as its operator sees it.
struct Run {
    spout: Spout,
    url: String,
    name: String,
}

impl Run {
    fn start(pipeline: &Pipeline) -> Self {
        let spout = Spout::spawn(pipeline.command().args(["--listen", "127.0.0.1:0"]).env("SPOUT_TOKEN", ACME));
        Self { url: listening_on(&spout), spout, name: pipeline.name().into() }
    }

    fn get(&self, path: &str) -> (u16, String) {
        request(&self.url, "GET", path, Some(ACME), "")
    }

    fn live(&self) -> Value {
        serde_json::from_str::<Value>(&self.get(&format!("/v1/pipelines/{}", self.name)).1).unwrap()["live"].take()
    }

    fn command(&self, verb: &str) -> Spout {
        Spout::run([verb, &self.name, "--server", &self.url, "--token", ACME])
    }

    fn wait_until_healthy(&self) {
        wait_until("a healthy pipeline", || self.live()["lag"] == 0 && self.get("/readyz").0 == 200);
    }

    fn wait_until_it_has_no_partition(&self) {
        wait_until("it to have no partition", || self.live()["partitions"].as_array().is_some_and(Vec::is_empty));
    }

    /// Requires every way of asking to say that the pipeline is stalled, for this reason.
    fn assert_stalled(&self, why: &str) {
        wait_until(why, || self.live()["stalled"].as_str().is_some_and(|stalled| stalled.contains(why)));
        holds_for(Duration::from_secs(2), "it is not ready", || self.get("/readyz").0 == 503);
        assert_says(&self.command("status"), &["state stalled", "lag unknown"]);
        let metrics = self.get("/metrics").1;
        let stalled = metrics.lines().find(|line| line.starts_with("spout_pipeline_stalled"));
        assert!(stalled.unwrap().ends_with(" 1") && !metrics.contains("_lag_records"), "{metrics}");
        self.spout.logged("stalled: ");
    }
}

#[test]
fn a_member_that_has_lost_kafka_is_stalled_after_its_session_too() {
    let (input, proxy) = (Kafka::shared().topic(1), Proxy::to_kafka(&Kafka::shared()));
    let pipeline = Pipeline::reading(&input).property("bootstrap.servers", proxy.servers()).quick_rebalances();
    let run = Run::start(&pipeline.with("retry.timeout = '1s'"));
    run.wait_until_healthy();
    proxy.refuse();
    run.wait_until_it_has_no_partition();
    run.assert_stalled("Kafka");
    proxy.heal();
    run.wait_until_healthy();
}

#[test]
fn a_pipeline_whose_topic_is_deleted_is_stalled() {
    let input = Kafka::shared().topic(1);
    let run = Run::start(&Pipeline::reading(&input).with("retry.timeout = '1s'\nsource.refresh = '1s'"));
    run.wait_until_healthy();
    input.delete();
    run.wait_until_it_has_no_partition();
    run.assert_stalled(&format!("topic {input} does not exist"));
}

#[test]
fn a_pipeline_that_cannot_fetch_is_stalled() {
    let (input, proxy) = (Kafka::shared().topic(1), Proxy::to_kafka(&Kafka::shared()));
    let pipeline = Pipeline::reading(&input).property("bootstrap.servers", proxy.servers());
    let run = Run::start(&pipeline.with("retry.timeout = '1s'"));
    run.wait_until_healthy();
    proxy.stall_requests(Api::Fetch);
    wait_until("a stall", || {
        input.fill(1);
        run.live()["stalled"].as_str().is_some_and(|why| why.contains("none has been fetched"))
    });
    assert_eq!(run.get("/readyz").0, 503);
}

#[test]
fn a_member_with_nothing_to_read_is_healthy() {
    for &protocol in Kafka::group_protocols() {
        let input = Kafka::shared().topic(1);
        let pipeline = Pipeline::reading(&input).property("group.protocol", protocol).with("retry.timeout = '1s'");
        let runs = [(); 2].map(|()| Run::start(&pipeline));
        let partitions = |run: &Run| run.live()["partitions"].as_array().map_or(0, Vec::len);
        wait_until("one of them to read it", || runs.iter().map(partitions).sum::<usize>() == 1);
        runs.iter().for_each(Run::wait_until_healthy);
    }
}

#[test]
fn a_pause_stops_the_output_and_repeats_nothing() {
    let (release, is_released) = switch();
    let endpoint = Endpoint::start(move |_| if is_released() { OK } else { Answer::NotYet });
    let input = Kafka::shared().topic(1);
    input.fill(300);
    let run = Run::start(&Pipeline::reading(&input).with(endpoint.sink("concurrency = 4")).bounded());
    wait_until_eq("the first requests", || endpoint.requests().len(), 4);
    run.command("pause").succeeds();
    release();
    wait_until("those requests to be committed", || run.live()["partitions"][0]["committed"] == 4);
    holds_for(Duration::from_secs(1), "nothing more is sent", || endpoint.requests().len() == 4);
    run.command("resume").succeeds();
    run.spout.succeeds();
    assert_eq!(offsets(endpoint.requests()), Vec::from_iter(0..300));
}

#[test]
fn a_pause_holds_back_what_waits_for_a_topic() {
    let check = |guarantee: &str| {
        let (input, output) = (Kafka::shared().topic(1), Kafka::shared().missing_topic(unique("late")));
        input.fill(50);
        let pipeline = Pipeline::reading(&input).writing(&output).with(format!("guarantee = '{guarantee}'"));
        let run = Run::start(&pipeline);
        wait_until("the records to wait", || run.live()["in_flight"]["records"] == 50);
        run.command("pause").succeeds();
        output.create(1);
        wait_until("the sink to be back", || run.live()["sinks"][0]["outage"].is_null());
        holds_for(Duration::from_secs(1), "nothing is written", || output.ends() == [0]);
        run.command("resume").succeeds();
        pipeline.group().wait_for_commits(&input, &[50]);
        assert_eq!(numbers(output.wait_for_records(50).iter().map(Record::text)), Vec::from_iter(0..50));
    };
    let guarantees = ["at-most-once", "at-least-once", "exactly-once"];
    std::thread::scope(|scope| {
        for guarantee in guarantees {
            scope.spawn(move || check(guarantee));
        }
    });
}

#[test]
fn a_pipeline_that_gives_up_every_record_says_so() {
    let input = Kafka::shared().topic(1);
    input.produce(["!invalid"; 12].map(Record::new));
    let run = Run::start(&Pipeline::reading(&input).transform(plugin("scripted"), "").with("retry.give_up = 'skip'"));
    run.wait_until_healthy();
    assert_says(&run.command("status"), &["state failing: the last 12 records were given up: scripted", "12 in"]);
    assert!(
        run.get("/metrics").1.lines().any(|line| line.starts_with("spout_pipeline_failing") && line.ends_with(" 1"))
    );
    input.produce(["good"]);
    wait_until("a good record to count", || run.live()["failing"].is_null());
}

#[test]
fn unsticking_a_paused_pipeline_lasts_and_says_how_far_it_got() {
    let (server, kafka) = (two_tenants(), Kafka::shared());
    let (input, output, letters) = (kafka.topic(1), kafka.topic(1), kafka.missing_topic(unique("letters")));
    input.produce(["!hold", "!hold", "good"].map(Record::new));
    let keys = format!(
        "sink = [{{ type = 'kafka', topic = '{output}' }}]\ndead_letter.topic = '{letters}'\ncommit.interval = '1h'"
    );
    let name = deploy(&server, ACME, &input, &keys);
    let pause_at = |offset: i64| {
        wait_for_partition(&server, &name, "/blocker/waits_for", "hold".into());
        wait_for_partition(&server, &name, "/blocker/offset", offset.into());
        server.spout(ACME, ["pause", &name]).succeeds();
    };
    let unstick = |flag| server.spout(ACME, ["unstick", &name, input.name(), "0", flag]);

    pause_at(0);
    assert_says(&unstick("--retry"), &["once the pipeline is resumed"]);
    assert_says(&unstick("--skip"), &["offset 0: done, and committed"]);
    assert_eq!(kafka.group(format!("acme.{name}")).committed(&input), [1]);
    server.spout(ACME, ["resume", &name]).succeeds();

    pause_at(1);
    assert_says(&unstick("--dead-letter"), &["offset 1: not done yet"]);
    letters.create(1);
    assert_eq!(letters.wait_for_records(1)[0].header_text("spout.offset"), Some("1"));
    assert_eq!(output.ends(), [0]);
}

#[test]
fn an_endpoint_s_reason_is_shown_only_where_samples_are() {
    let endpoint = Endpoint::start(|_| Answer::WithBody(400, "{\r\n  \"bad\": \"\x1b[2Jalice@example.com\"\n}".into()));
    let (server, input) = (two_tenants_with(&format!("http = ['{}']", endpoint.url())), Kafka::shared().topic(1));
    input.fill(1);
    for samples in [true, false] {
        let name = deploy(&server, ACME, &input, &format!("samples = {samples}\n{}", endpoint.sink("")));
        wait_for_partition(&server, &name, "/blocker/waits_for", "operator".into());
        let [text, json] = [&[][..], &["--json"]].map(|flags| server.spout(ACME, [&["status", &name], flags].concat()));
        assert_says(&text, &["400 Bad Request"]);
        assert_eq!([&text, &json].map(|status| status.stdout().contains("alice@example.com")), [samples; 2]);
        assert!(!text.stdout().contains('\x1b'));
    }
    server.process().never_logged("alice");
    assert!(!server.request("GET", "/metrics", Some(ACME), "").1.contains("alice"));
}
