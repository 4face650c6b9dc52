//! A tenant's built-in and jq stages, and its pipelines with no stage.

use serde_json::{Value, json};
use spouthost_tests::*;

use super::{Team, wasm};

const ORDER: &str = r#"{"n":1}"#;

/// Sends one more record through `orders`, and returns what it became.
#[track_caller]
fn next_value(team: &Team, value: &str) -> String {
    let key = unique("key");
    team.input.produce([Record::new(value).key(&key)]);
    let written = || team.output.read().into_iter().find(|record| record.key.as_deref() == Some(key.as_bytes()));
    wait_for("the record", written).text().into()
}

fn stored_plugins(team: &Team, server: &Server) -> usize {
    let files = server.folder().join(format!("state/tenants/{}/orders", team.name)).read_dir().unwrap();
    files.filter(|file| std::fs::read(file.as_ref().unwrap().path()).unwrap().starts_with(b"\0asm")).count()
}

#[test]
fn an_only_stage_comes_and_goes_with_no_rebalance_and_outlives_the_server() {
    let team = Team::new();
    let mut server = Server::start(&team.to_string());
    team.deploy(&server, &team.copying("")).succeeds();
    assert_eq!(next_value(&team, ORDER), ORDER);
    let members = team.group("orders").members();
    let redact = "transform = [{ plugin = 'builtin:redact', settings.fields = 'n' }]";
    for (top, change, value) in [
        ("transform = [{ jq = '.n+1' }]", "swapped", "2"),
        ("transform = [{ jq = '.n+1' }]", "unchanged", "2"),
        ("transform = [{ jq = '.n+2' }]", "swapped", "3"),
        ("", "swapped", ORDER),
        (redact, "swapped", r#"{"n":"***"}"#),
        ("", "swapped", ORDER),
    ] {
        assert_eq!(
            team.deploy(&server, &team.copying(top)).succeeds().stdout(),
            format!("pipeline orders: {change}\n")
        );
        assert_eq!(next_value(&team, ORDER), value);
    }
    team.spout(&server, "swap orders --jq .n+").exits_with(2).logged("builtin:jq");
    team.spout(&server, "swap orders builtin:redcat").exits_with(2).logged("did you mean `builtin:redact`");
    team.spout(&server, "swap orders builtin:redact --jq .").exits_with(2).logged("cannot be used with");
    assert!(team.spout(&server, "swap orders --jq .n+3").succeeds().stdout().contains("swapped jq to"));
    assert!(team.spout(&server, "swap orders --jq .n+3").succeeds().stdout().contains("unchanged"));
    assert_eq!((next_value(&team, ORDER), team.group("orders").members()), ("4".into(), members));
    assert_eq!(stored_plugins(&team, &server), 0);

    server.process().stop();
    server.restart();
    assert_eq!(next_value(&team, ORDER), "4");
    team.spout(&server, "rollback orders").succeeds();
    assert_eq!(next_value(&team, ORDER), ORDER);
    server.write("mark.wasm", wasm("scripted"));
    assert!(
        team.spout(&server, "swap orders mark.wasm --set header=version=2").succeeds().stdout().contains("mark to")
    );
    assert_eq!(team.live_version(), "2");
    team.spout(&server, "swap orders builtin:redact --set fields=n").succeeds();
    assert_eq!(next_value(&team, ORDER), r#"{"n":"***"}"#);
}

#[test]
fn a_first_stage_is_rehearsed_and_put_on_probation_within_the_tenants_limits() {
    let team = Team::new();
    let dead = Kafka::shared().topic_named(format!("{}.dead", team.name), 1);
    let server = Server::start(&format!("{team}limits.output = '1KiB'"));
    team.deploy(&server, &team.copying(&format!("dead_letter.topic = '{dead}'"))).succeeds();
    let large = json!({"n": "x".repeat(2000)}).to_string();
    let rehearse = || {
        let rehearsal =
            Spout::spawn(server.client(&team.token).args("swap orders --jq .n --rehearse 1s --json".split(' ')));
        while rehearsal.is_running() {
            team.input.produce([ORDER]);
            assert_eq!(next_value(&team, &large), large);
        }
        serde_json::from_str::<Value>(&rehearsal.succeeds().stdout()).unwrap()
    };
    let has_both = |report: &Value| report["changed"] != 0 && report["failing"] != 0;
    let report = wait_for("a rehearsal that changed one and failed the other", || Some(rehearse()).filter(has_both));
    assert_eq!((&report["same"], &report["live"]["sha256"]), (&json!(0), &Value::Null));

    team.spout(&server, "swap orders --jq .n --probation 1h").succeeds();
    assert_eq!(next_value(&team, ORDER), "1");
    assert_eq!(next_value(&team, &large), large);
    wait_until("the verdict", || team.status(&server)["error"].to_string().contains("rolled back"));
    assert_eq!((next_value(&team, ORDER), dead.ends()), (ORDER.into(), vec![0]));

    for (query, body, cause) in [
        ("plugin=builtin:nonesuch", "", "is built in"),
        ("plugin=builtin:redact&jq=.", "", "not both"),
        ("jq=.", "bytes", "takes no body"),
        ("jq=.&stage=a%0Ab", "", "no control character"),
        ("plugin=host.toml", "", "not a WebAssembly component"),
    ] {
        let (status, error) =
            server.request("POST", &format!("/v1/pipelines/orders/swap?{query}"), Some(&team.token), body);
        assert!(status == 400 && error.contains(cause), "{query}: {error}");
    }
}
