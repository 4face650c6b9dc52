//! How a server comes into a fleet, and what becomes of what it had.

use spouthost_tests::*;

use super::super::{scripted, wasm};
use super::{Fleet, wipe};

/// Restarts a server that was in no fleet as a part of this one.
fn join(fleet: &Fleet, server: &mut Server, name: &str) {
    server.reload(&fleet.host_file(name));
    server.process().logged("restart it").stop();
    server.restart();
}

#[test]
fn a_state_folder_is_brought_in_once_and_brings_nothing_back() {
    let fleet = Fleet::new(1);
    let team = &fleet.team;
    let [mut a, mut b] = ["1", "stale"].map(|version| {
        let server = Server::start(&team.to_string());
        fleet.deploy(&server, version).succeeds();
        for name in ["gone", &format!("only-{version}")] {
            team.deploy(&server, &format!("name = '{name}'\n{}\n[[sink]]\ntype = 'drop'", team.reading())).succeeds();
        }
        server
    });
    fleet.deploy(&a, "2").succeeds();
    join(&fleet, &mut a, "a");
    team.spout(&a, "remove gone").succeeds();
    join(&fleet, &mut b, "b");
    b.process().logged("the fleet has another version").logged("the fleet does not have it");
    assert_eq!(b.folder().join("state/aside").join(&team.name).read_dir().unwrap().count(), 2);
    wait_until_eq("the pipelines", || team.names(&a), ["only-1", "only-stale", "orders"]);

    a.process().stop();
    wipe(&mut b);
    assert_eq!(fleet.live_versions(), ["2"]);
    team.spout(&b, "rollback orders --to 1").succeeds();
    assert_eq!(
        (fleet.live_versions(), fleet.actions(&b).join(" ")),
        (vec!["1".into()], "deploy deploy import rollback".into())
    );
}

#[test]
fn a_server_waits_for_kafka_and_refuses_a_topic_that_would_lose_records() {
    let fleet = Fleet::new(1);
    let proxy = Proxy::to_kafka(&Kafka::shared());
    proxy.refuse();
    let own_brokers = format!("[fleet]\nkafka.'bootstrap.servers' = '{}'", proxy.servers());
    let a = Server::start(&fleet.host_file("a").replace("[fleet]", &own_brokers));
    let status = |path| a.request("GET", path, Some(&fleet.team.token), "").0;
    assert_eq!(["/healthz", "/readyz", "/v1/pipelines"].map(status), [200, 503, 503]);
    proxy.heal();
    wait_until_eq("the server to be ready", || status("/readyz"), 200);
    assert_eq!((fleet.topic.config("cleanup.policy"), fleet.topic.partitions()), ("compact".into(), 1));
    a.process().stop();

    fleet.topic.recreate(1);
    Spout::spawn(&mut a.command()).exits_with(2).logged("`cleanup.policy=delete`: set it to `compact`");
    fleet.topic.recreate(3);
    Spout::spawn(&mut a.command()).exits_with(2).logged("has 3 partitions");
}

#[test]
fn topics_that_are_deleted_are_filled_again_by_the_servers_that_run() {
    let fleet = Fleet::new(1);
    let mut a = fleet.start("a");
    fleet.deploy(&a, "1").succeeds();
    // The server would make the topics again before they are seen to be gone.
    a.process().signal(Signal::STOP);
    [&fleet.topic, &fleet.files, &fleet.calls].into_iter().for_each(Topic::delete);
    a.process().signal(Signal::CONT).wait_for_log("was deleted or cut short");
    wait_until("a deploy", || fleet.deploy(&a, "2").wait().success());
    wipe(&mut a);
    assert_eq!(fleet.live_versions(), ["2"]);
    fleet.team.spout(&a, "rollback orders --to 1").succeeds();
    assert_eq!(fleet.live_versions(), ["1"]);
}

#[test]
fn a_watched_folder_changes_the_fleet_and_one_that_lags_undoes_nothing() {
    let fleet = Fleet::new(2);
    let team = &fleet.team;
    let watching = |name| Server::start(&(fleet.host_file(name) + "pipelines = 'watched'"));
    let save = |server: &Server, version: &str| {
        let stage = scripted(&format!("header = 'version={version}'"));
        server.write("watched/mark.wasm", wasm("scripted"));
        server.write(
            "watched/orders.toml",
            team.copying(&stage.replace(&*plugin("scripted").to_string_lossy(), "mark.wasm")),
        );
    };
    let (a, mut b) = (watching("a"), watching("b"));
    b.write("watched/notes.txt", "");
    save(&a, "1");
    fleet.wait_for_readers(&b, &["a", "b"]);
    b.process().stop();
    save(&b, "1");
    save(&a, "2");
    wait_until_eq("the second revision", || team.status(&a)["revision"].clone(), 2);

    b.restart();
    b.process().wait_for_log("this server's folder may lag");
    fleet.wait_for_readers(&b, &["a", "b"]);
    assert_eq!(fleet.live_versions(), ["2"]);
    std::fs::remove_file(a.folder().join("watched/orders.toml")).unwrap();
    wait_until("the removal", || fleet.actions(&b).join(" ") == "deploy deploy remove");
    wait_until("both servers to stop reading", || team.group("orders").members().is_empty());
}

#[test]
fn the_fleets_user_needs_only_the_acls_that_the_manual_names() {
    let (fleet, broker) = (Fleet::new(1), AclBroker::start());
    let user = broker.user();
    let properties = user
        .flags()
        .into_iter()
        .filter_map(|flag| flag.split_once('=').map(|(name, value)| format!("kafka.'{name}' = '{value}'\n")));
    let host_file = fleet.host_file("a").replace("[fleet]\n", &format!("[fleet]\n{}", String::from_iter(properties)));
    let mut a = Server::start(&host_file);
    a.process().wait_for_log(&format!("on Topic {}", fleet.topic));
    for topic in [&fleet.topic, &fleet.files, &fleet.calls] {
        ["Create", "Write", "Read"].into_iter().for_each(|operation| _ = user.allow(operation, "Topic", topic.name()));
    }
    a.process().wait_for_log("joined the fleet");
    wait_until("a deploy", || fleet.deploy(&a, "1").wait().success());
    wipe(&mut a);
    assert_eq!(fleet.live_versions(), ["1"]);
}
