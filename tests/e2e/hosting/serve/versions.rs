//! Swaps, rehearsals, probation and rollbacks, through a server that remembers them.

use serde_json::Value;
use spouthost_tests::*;

use super::{Team, wasm};

fn serving(team: &Team, top: &str) -> Server {
    let server = Server::start(&team.to_string());
    server.write("new.wasm", wasm("scripted"));
    team.deploy(&server, &format!("{top}\n{}", team.marking("1"))).succeeds();
    assert_eq!(team.live_version(), "1");
    server
}

#[test]
fn swaps_and_rollbacks_need_no_rebalance_and_outlive_the_server() {
    let team = Team::new();
    let mut server = serving(&team, "");
    let members = team.group("orders").members();
    team.spout(&server, "rollback orders").exits_with(2).logged("no previous version");
    assert_eq!(team.deploy(&server, &team.marking("2")).succeeds().stdout(), "pipeline orders: swapped\n");
    assert_eq!(team.live_version(), "2");
    team.spout(&server, "swap orders new.wasm --set header=version=3").succeeds();
    team.spout(&server, "swap orders host.toml").exits_with(2).logged("not a WebAssembly component");
    team.spout(&server, "swap orders new.wasm --stage other").exits_with(2).logged("mark");
    assert_eq!((team.live_version(), team.group("orders").members()), ("3".into(), members));

    server.process().stop();
    server.restart();
    assert_eq!(team.live_version(), "3");
    team.spout(&server, "rollback orders").succeeds();
    assert_eq!(team.live_version(), "2");
}

#[test]
fn a_rehearsal_reports_and_changes_nothing() {
    let team = Team::new();
    let server = serving(&team, "");
    let rehearse = || {
        let line = "swap orders new.wasm --set header=version=2 --rehearse 1s --json";
        let rehearsal = Spout::spawn(server.client(&team.token).args(line.split(' ')));
        while rehearsal.is_running() {
            assert_eq!(team.live_version(), "1");
        }
        serde_json::from_str::<Value>(&rehearsal.succeeds().stdout()).unwrap()
    };
    let report = wait_for("a rehearsal that saw records", || Some(rehearse()).filter(|report| report["records"] != 0));
    assert_eq!(report["changed"], report["records"]);
    assert_eq!(team.live_version(), "1");
}

#[test]
fn a_version_that_fails_or_does_not_finish_its_probation_is_rolled_back_for_good() {
    let team = Team::new();
    let dead = Kafka::shared().topic_named(format!("{}.dead", team.name), 1);
    let mut server = serving(&team, &format!("dead_letter.topic = '{dead}'"));
    team.spout(&server, "swap orders new.wasm --set each=!invalid --probation 1h").succeeds();
    team.spout(&server, "swap orders new.wasm").exits_with(1).logged("on probation");
    assert_eq!(team.live_version(), "1");
    wait_until("the verdict", || team.status(&server)["error"].to_string().contains("marked invalid"));

    team.spout(&server, "swap orders new.wasm --set header=version=2 --probation 1h").succeeds();
    assert_eq!(team.live_version(), "2");
    server.process().stop();
    server.restart();
    assert_eq!(team.live_version(), "1");

    team.spout(&server, "swap orders new.wasm --set header=version=3 --probation 100ms").succeeds();
    wait_until("the probation's end", || team.spout(&server, "swap orders new.wasm").wait().success());
    server.process().stop();
    server.restart();
    assert_eq!((team.live_version(), dead.ends()), ("3".into(), vec![0]));
}
