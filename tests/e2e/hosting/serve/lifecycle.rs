//! Deploying, steering, failing and removing.

use std::collections::BTreeSet;

use serde_json::{Value, json};
use spouthost_tests::*;

use super::{Team, scripted};

#[test]
fn a_pipeline_is_deployed_paused_sought_resumed_and_removed() {
    let team = Team::new();
    let server = Server::start(&team.to_string());
    team.input.fill(10);
    assert_eq!(team.deploy(&server, &team.copying("")).succeeds().stdout(), "pipeline orders: started\n");
    team.group("orders").wait_for_commits(&team.input, &[10]);
    let again: Value = serde_json::from_str(&team.spout(&server, "deploy orders.toml --json").stdout()).unwrap();
    assert_eq!(again, json!({ "name": "orders", "tenant": team.name, "change": "unchanged", "revision": 1 }));

    team.spout(&server, "pause orders").succeeds();
    let sought = team.spout(&server, &format!(r#"seek orders {{"{}":{{"0":7}}}} --json"#, team.input));
    assert_eq!(sought.succeeds().stdout(), format!("{}\n", json!({ "offsets": { team.input.name(): { "0": 7 } } })));
    team.group("orders").wait_for_commits(&team.input, &[7]);
    assert_eq!(team.output.ends(), [10]);
    team.spout(&server, "seek orders earliest --partition 5").exits_with(1).logged("no such partition");
    team.spout(&server, "resume orders").succeeds();
    team.group("orders").wait_for_commits(&team.input, &[10]);
    assert_eq!(team.output.values()[10..], ["7", "8", "9"]);

    team.spout(&server, "remove orders").succeeds();
    assert!(team.names(&server).is_empty() && team.group("orders").members().is_empty());
    team.spout(&server, "remove orders").exits_with(2).logged("there is no pipeline");
    server.process().stop();
    team.spout(&server, "logs orders").exits_with(1).logged("cannot reach");
}

#[test]
fn a_deploy_that_cannot_run_says_why_and_leaves_the_old_version_running() {
    let team = Team::new();
    let server = Server::start(&team.to_string());
    team.deploy(&server, &team.marking("1")).succeeds();
    server.write("mark.wasm", "not a plugin");
    let past_the_end = format!("source.start = '2200-01-01'\nkafka.'group.id' = 'new'\n{}", scripted(""));
    for (top, cause) in [
        ("[[transform]]\nplugin = 'mark.wasm'", "not a WebAssembly component"),
        (&scripted("configure = '!panic'"), "marked panic"),
        (&past_the_end, "the old one stays"),
    ] {
        let refused = team.deploy(&server, &team.copying(top));
        refused.logged(cause).never_logged(server.folder().to_string_lossy());
        assert!(!refused.wait().success());
        assert_eq!(team.live_version(), "1");
    }
}

#[test]
fn a_failing_pipeline_is_restarted_with_back_off_and_takes_no_other_down() {
    let (team, other) = (Team::new(), Team::new());
    let server = Server::start(&format!("{team}{other}"));
    other.deploy(&server, &other.copying("")).succeeds();
    team.input.fill(10);
    team.group("orders").commit(&team.input, &[2]);
    team.input.delete_records_before(0, 5);
    team.deploy(&server, &team.copying(""));

    for wait in ["1s", "2s"] {
        server.process().wait_for_log(&format!("restarts in {wait}"));
    }
    let status = team.status(&server);
    assert!(status["restarts"] != 0 && status["error"].to_string().contains(team.input.name()), "{status}");
    other.live_version();
    assert_eq!(other.status(&server)["restarts"], 0);

    // A deploy that meets one of the failing runs would show that run's error, so it comes early in a long wait.
    server.process().wait_for_log("restarts in 4s");
    team.deploy(&server, &team.copying("source.on_data_loss = 'warn'")).succeeds();
    assert_eq!(team.output.wait_for_records(5).len(), 5);
    assert_eq!(team.status(&server)["error"], Value::Null);
}

#[test]
fn a_record_that_stops_a_partition_holds_only_that_until_a_swap_mends_it() {
    let team = Team::with_partitions(2);
    let server = Server::start(&team.to_string());
    team.input.produce([Record::new("!invalid").partition(0), Record::new("good").partition(1)]);
    team.deploy(&server, &team.marking("1")).succeeds();
    server.process().wait_for_log("marked invalid");
    team.output.wait_for_records(1);
    assert_eq!((&team.status(&server)["state"], &team.status(&server)["restarts"]), (&json!("running"), &json!(0)));
    team.deploy(&server, &team.copying(&scripted("markers = false"))).succeeds();
    team.group("orders").wait_for_commits(&team.input, &[1, 1]);
}

#[test]
fn each_pipeline_has_its_own_log_with_its_plugins_prints() {
    let (noisy, quiet) = (Team::new(), Team::new());
    let server = Server::start(&format!("{noisy}{quiet}"));
    for team in [&noisy, &quiet] {
        team.deploy(&server, &team.marking("1")).succeeds();
    }
    let following = Spout::spawn(server.client(&quiet.token).args(["logs", "orders", "--follow", "--json"]));
    following.wait_until("the first lines", || following.stdout().contains("started"));
    noisy.input.produce(["!log:5000"]);
    noisy.live_version();
    quiet.input.produce(["!log:3"]);

    let prints = || following.stdout().matches(r#"plugin=\"mark\""#).count();
    following.wait_until("the plugin's prints", || prints() >= 3);
    let flood = noisy.spout(&server, "logs orders").stdout();
    assert!(flood.contains("logs too fast") && flood.lines().count() <= 1000 && !flood.contains(&quiet.name));
    assert_eq!(noisy.spout(&server, "logs orders -n 2").stdout().lines().count(), 2);
    assert!(prints() == 3 && !following.stdout().contains(&noisy.name), "{}", following.stdout());
}

#[test]
fn two_servers_share_a_pipelines_partitions() {
    let team = Team::with_partitions(4);
    let [one, other] = [(); 2].map(|()| Server::start(&team.to_string()));
    one.write("orders.toml", team.copying(""));
    let both = format!("--server {} --server {}", one.url(), other.url());
    assert_eq!(team.spout(&one, &format!("deploy orders.toml {both}")).succeeds().stdout().lines().count(), 2);
    // Each server answers a seek with the partitions that it has.
    let share = |server| team.spout(server, "seek orders latest").stdout().lines().count();
    wait_until_eq("each server's share", || [share(&one), share(&other)], [2, 2]);
    team.input.fill(100);
    team.group("orders").wait_for_commits(&team.input, &[25; 4]);

    one.process().stop();
    team.input.fill_with(100..200);
    team.group("orders").wait_for_commits(&team.input, &[50; 4]);
    assert_eq!(BTreeSet::from_iter(numbers(team.output.values())), (0..200).collect());
    team.spout(&one, &format!("pause orders {both}")).exits_with(1).logged("1 of 2 servers failed");
    assert_eq!(team.status(&other)["state"], "paused");
}
