//! `spout status`, `spout unstick` and `spout tap`.

mod truth;

use serde_json::{Value, json};
use spouthost_tests::*;

use crate::support::tenants::{ACME, GLOBEX, deploy, two_tenants, two_tenants_with};

/// Waits until the value at `pointer` in the status of the pipeline's first partition is `expected`.
fn wait_for_partition(server: &Server, name: &str, pointer: &str, expected: Value) {
    let partition = || server.get(ACME, &format!("/v1/pipelines/{name}"))["live"]["partitions"][0].clone();
    wait_until_eq(pointer, || partition().pointer(pointer).cloned(), Some(expected));
}

/// Requires each of `phrases` in what was printed, however its columns are padded.
#[track_caller]
fn assert_says(command: &Spout, phrases: &[&str]) {
    let printed = command.succeeds().stdout();
    let words = printed.split_whitespace().collect::<Vec<_>>().join(" ");
    phrases.iter().for_each(|phrase| assert!(words.contains(phrase), "`{phrase}` is not in:\n{printed}"));
}

#[test]
fn a_stuck_record_is_retried_skipped_or_dead_lettered_under_each_guarantee() {
    let (server, kafka) = (two_tenants(), Kafka::shared());
    let check = |guarantee: &str| {
        let (input, output, letters) = (kafka.topic(1), kafka.topic(1), kafka.topic(1));
        input.produce(["a", "!retry:2", "b", "!hold", "c", "\x1b[2J !quote", "d"].map(Record::new));
        let keys = format!(
            "guarantee = '{guarantee}'\nsink = [{{ type = 'kafka', topic = '{output}' }}]\n\
             dead_letter.topic = '{letters}'\nretry = {{ attempts = 1, give_up = 'stop' }}"
        );
        let name = deploy(&server, ACME, &input, &keys);
        let unstick = |flags: &[&str]| server.spout(ACME, [&["unstick", &name, input.name(), "0"], flags].concat());
        let wait_at = |offset: i64, what: &str| {
            wait_for_partition(&server, &name, "/committed", offset.into());
            wait_for_partition(&server, &name, "/blocker/waits_for", what.into());
        };

        wait_at(1, "operator");
        unstick(&["--skip", "--offset", "0"]).exits_with(1).logged("is at offset 1");
        assert_says(&unstick(&["--retry"]), &["retrying", "partition 0 offset 1"]);
        wait_at(3, "hold");
        unstick(&["--skip", "--offset", "3"]).succeeds();
        wait_at(5, "operator");
        let status = server.spout(ACME, ["status", &name]);
        assert_says(
            &status,
            &["state stalled", "offset 5 has stopped its partition", "attempts 1 failed", "[2J !quote"],
        );
        assert!(!status.stdout().contains('\x1b'));
        unstick(&["--dead-letter"]).succeeds();

        wait_for_partition(&server, &name, "/committed", 7.into());
        unstick(&["--skip"]).exits_with(1).logged("no record that has failed");
        output.wait_for_records(5);
        assert_eq!(output.values(), ["a", "!retry:2", "b", "c", "d"], "{guarantee}");
        let letters = letters.wait_for_records(1);
        assert_eq!(letters.iter().map(|it| it.header_text("spout.offset")).collect::<Vec<_>>(), [Some("5")]);
    };
    std::thread::scope(|scope| {
        for guarantee in ["at-most-once", "at-least-once", "exactly-once"] {
            scope.spawn(move || check(guarantee));
        }
    });
}

#[test]
fn status_shows_the_failing_record_and_the_finished_work_behind_it() {
    let input = Kafka::shared().topic(1);
    let endpoint = Endpoint::start(|request| Answer::Status(if request.offset() == 2 { 500 } else { 200 }));
    let server = two_tenants_with(&format!("http = ['{}']", endpoint.url()));
    input.fill(10);
    let retry = "retry = { attempts = 'forever', backoff = { first = '10m', max = '10m' } }";
    let name = deploy(&server, ACME, &input, &format!("{retry}\n{}", endpoint.sink("")));

    wait_for_partition(&server, &name, "/settled", json!([{ "start": 3, "end": 10 }]));
    wait_for_partition(&server, &name, "/blocker/waits_for", "back-off".into());
    wait_for_partition(&server, &name, "/lag", 8.into());
    let row = format!("{input} 0 2 10 10 8 1 blocked");
    let facts = [&row, "offset 2 has failed", "attempts 1 failed", "http sink:", "500", "next try in", "7 finished"];
    assert_says(&server.spout(ACME, ["status", &name]), &facts);
    assert_says(&server.spout(ACME, ["status"]), &[&format!("acme {name}"), "1 8 10 0"]);
    assert_says(&server.spout(GLOBEX, ["status"]), &["no pipelines"]);
    let all: Value = serde_json::from_str(&server.spout(ADMIN_TOKEN, ["status", "--json"]).stdout()).unwrap();
    assert_eq!(all["pipelines"][0]["live"]["partitions"][0]["blocker"]["settled_behind"], 7);

    let unstick = |partition, flag| server.spout(ACME, ["unstick", &name, input.name(), partition, flag]);
    unstick("0", "--dead-letter").exits_with(2).logged("no `[dead_letter]` topic");
    unstick("9", "--retry").exits_with(2).logged("is not assigned");
    unstick("0", "--retry").succeeds();
    wait_for_partition(&server, &name, "/blocker/attempts", 2.into());
    unstick("0", "--skip").succeeds();
    wait_for_partition(&server, &name, "/lag", 0.into());
    assert_eq!(endpoint.requests().len(), 11);
}

#[test]
fn status_names_an_unavailable_sink_and_follows_the_log_while_paused() {
    let (server, kafka) = (two_tenants(), Kafka::shared());
    let (input, output) = (kafka.topic(1), kafka.missing_topic(unique("late")));
    input.fill(3);
    let name = deploy(&server, ACME, &input, &format!("sink = [{{ type = 'kafka', topic = '{output}' }}]"));

    wait_for_partition(&server, &name, "/blocker/waits_for", "outage".into());
    assert_says(&server.spout(ACME, ["status", &name]), &["unavailable kafka sink:", output.name()]);
    output.create(1);
    wait_for_partition(&server, &name, "/lag", 0.into());

    server.spout(ACME, ["pause", &name]).succeeds();
    input.fill(4);
    wait_for_partition(&server, &name, "/lag", 4.into());
    assert_says(&server.spout(ACME, ["status", &name]), &["state paused", "0 3 3 7 4 0 paused"]);
}

#[test]
fn tap_prints_records_with_their_tuples_unless_the_pipeline_forbids_it() {
    let (server, input) = (two_tenants(), Kafka::shared().topic(1));
    let (open, secret) = (deploy(&server, ACME, &input, ""), deploy(&server, ACME, &input, "samples = false"));
    server.spout(ACME, ["tap", &secret]).exits_with(2).logged("samples = false");

    let tap = Spout::spawn(server.client(ACME).args(["tap", &open, "--count", "3"]));
    wait_until("three samples", || {
        input.produce([Record::new("v").key("k")]);
        !tap.is_running()
    });
    let samples: Vec<Value> = tap.succeeds().stdout().lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    assert_eq!((samples.len(), &samples[2]["value"]), (3, &json!("v")));
    assert_eq!(samples[2]["tuples"][0]["fields"], json!({ "key": "k", "value": "v" }));
}
