//! What callers are told while pipelines and servers stop and start.

use serde_json::Value;
use spouthost_tests::*;

use super::Team;
use crate::support::http::switch;

/// It keeps each request waiting until the function is called, and so makes a drain last.
fn holding() -> (Endpoint, impl Fn()) {
    let (release, is_released) = switch();
    (Endpoint::start(move |_| if is_released() { Answer::Status(200) } else { Answer::NotYet }), release)
}

fn posting(team: &Team, endpoint: &Endpoint) -> String {
    format!("{}\ncommit.drain = '1m'\nretry.timeout = '5m'\n{}", team.reading(), endpoint.sink(""))
}

fn follow(team: &Team, server: &Server) -> Spout {
    let following = Spout::spawn(server.client(&team.token).args(["logs", "orders", "--follow"]));
    following.wait_until("the first lines", || following.stdout().contains("started"));
    following
}

#[test]
fn a_draining_server_shows_every_pipeline_and_takes_no_change() {
    let (team, (endpoint, release)) = (Team::new(), holding());
    let server = Server::start(&format!("{team}http = ['{}']", endpoint.url()));
    team.input.fill(1);
    team.deploy(&server, &team.copying("name = 'quick'")).succeeds();
    team.deploy(&server, &team.copying("name = 'bounded'\nsource.end = 'latest'")).succeeds();
    team.deploy(&server, &posting(&team, &endpoint)).succeeds();
    let states = || {
        let all = server.get(&team.token, "/v1/pipelines");
        all["pipelines"].as_array().unwrap().iter().map(|status| status["state"].clone()).collect::<Vec<_>>()
    };
    wait_until_eq("the states", states, ["finished", "running", "running"]);
    wait_until("a request", || !endpoint.requests().is_empty());

    server.process().signal(Signal::TERM);
    wait_until_eq("the states", states, ["finished", "stopping", "stopped"]);
    for line in ["status quick", "logs quick"] {
        assert!(team.spout(&server, line).succeeds().stdout().contains("stopped"));
    }
    for line in ["pause quick", "resume orders", "remove quick", "rollback quick", "deploy orders.toml"] {
        team.spout(&server, line).exits_with(1).logged("the server is stopping");
    }
    release();
    server.process().succeeds();
}

#[test]
fn a_pipeline_that_drains_for_a_removal_or_under_run_is_stopping() {
    let (team, (endpoint, release)) = (Team::new(), holding());
    let server = Server::start(&format!("{team}http = ['{}']", endpoint.url()));
    team.input.fill(1);
    team.deploy(&server, &posting(&team, &endpoint)).succeeds();
    let pipeline = Pipeline::new(&Kafka::shared()).with(posting(&team, &endpoint));
    let single = Spout::spawn(pipeline.command().args(["--listen", "0"]).env("SPOUT_TOKEN", &team.token));
    let (url, following) = (listening_on(&single), follow(&team, &server));
    wait_until("a request of each", || endpoint.requests().len() >= 2);

    let removal = Spout::spawn(server.client(&team.token).args(["remove", "orders"]));
    team.wait_for_state(&server, "stopping");
    team.spout(&server, "seek orders earliest").exits_with(1).logged("is stopping");
    single.signal(Signal::TERM);
    let status = || request(&url, "GET", &format!("/v1/pipelines/{}", pipeline.name()), Some(&team.token), "").1;
    wait_until_eq("the state", || serde_json::from_str::<Value>(&status()).unwrap()["state"].clone(), "stopping");
    assert_eq!(request(&url, "GET", "/readyz", None, "").0, 503);

    release();
    removal.succeeds();
    single.succeeds();
    assert!(following.exits_with(1).logged("the log has ended").stdout().ends_with("removed\n"));
}

#[test]
fn a_server_that_cannot_commit_as_it_stops_exits_1() {
    let (team, (endpoint, release)) = (Team::new(), holding());
    let proxy = Proxy::to_kafka(&Kafka::shared());
    let brokers = format!("kafka.'bootstrap.servers' = '{}'", proxy.servers());
    let server = Server::start(&format!("{team}http = ['{}']\n{brokers}", endpoint.url()));
    team.input.fill(1);
    team.deploy(&server, &posting(&team, &endpoint).replace("'1m'", "'2s'")).succeeds();
    wait_until("a request", || !endpoint.requests().is_empty());
    proxy.refuse();
    release();
    wait_until("the answer", || !endpoint.accepted().is_empty());
    server.process().signal(Signal::TERM).exits_with(1).logged("pipeline orders, while stopping");
}

#[test]
fn a_change_that_lets_no_record_flow_says_so() {
    let team = Team::new();
    let server = Server::start(&team.to_string());
    team.deploy(&server, &team.copying("")).succeeds().never_logged("warning");
    team.spout(&server, "pause orders").succeeds().never_logged("warning");
    team.deploy(&server, &team.copying("source.end = 'latest'")).succeeds();
    team.wait_for_state(&server, "finished");
    team.spout(&server, "resume orders").succeeds().logged("pipeline orders is finished");
    team.spout(&server, "pause orders").succeeds();
    team.deploy(&server, &team.copying("")).succeeds().logged("stays paused");
}

#[test]
fn logs_are_followed_over_restarts_with_no_line_skipped() {
    let team = Team::new();
    let mut server = Server::start(&team.to_string());
    team.deploy(&server, &team.marking("1")).succeeds();
    let following = follow(&team, &server);
    // The new log is longer than the old one by the time that the follower asks again.
    let print_behind_its_back = |server: &Server| {
        team.input.produce(["!log:50"]);
        team.live_version();
        let lines = team.spout(server, "logs orders").stdout();
        following.signal(Signal::CONT).wait_until("the new log, whole", || following.stdout().contains(&lines));
    };

    server.process().stop();
    following.wait_for_log("waiting for the server");
    assert!(following.stdout().ends_with("stopped\n"), "{}", following.stdout());
    following.signal(Signal::STOP);
    server.restart_in_place();
    print_behind_its_back(&server);

    following.signal(Signal::STOP);
    team.spout(&server, "remove orders").succeeds();
    team.deploy(&server, &team.marking("2")).succeeds();
    team.input.produce(["!log:50"]);
    print_behind_its_back(&server);
    assert_eq!(following.never_logged("dropped").log_lines("has begun again").len(), 2);
}
