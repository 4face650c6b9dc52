//! Whether a deploy swaps or restarts, and when a swapped version counts as proven.

use spouthost_tests::*;

use super::{Team, scripted, wasm};

#[test]
fn a_relative_start_time_needs_a_restart_only_when_it_is_written_otherwise() {
    let team = Team::new();
    let server = Server::start(&team.to_string());
    for (start, version, change) in [("-2h", 1, "started"), ("-2h", 2, "swapped"), ("-3h", 2, "restarted")] {
        let plugin = scripted(&format!("header = 'version={version}'"));
        let text = team.copying(&format!("source.start = '{start}'\nsource.on_no_match = 'latest'\n{plugin}"));
        assert_eq!(team.deploy(&server, &text).succeeds().stdout(), format!("pipeline orders: {change}\n"));
    }
}

#[test]
fn a_version_that_has_passed_its_probation_stays_though_the_server_stops_at_once() {
    let team = Team::new();
    let mut server = Server::start(&team.to_string());
    server.write("new.wasm", wasm("scripted"));
    team.deploy(&server, &team.marking("1")).succeeds();
    team.spout(&server, "swap orders new.wasm --set header=version=2 --probation 1s").succeeds();
    wait_until("the probation's end", || team.status(&server)["plugins"][0]["probation_until_ms"].is_null());
    server.process().stop();
    server.restart();
    assert_eq!(team.live_version(), "2");
}
