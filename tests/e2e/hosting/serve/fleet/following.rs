//! Every server runs the desired revision, or none.

use std::time::Duration;

use spouthost_tests::*;

use super::super::{scripted, wasm};
use super::{Fleet, partition_of, wipe};

#[test]
fn a_change_through_any_server_reaches_all_before_it_is_answered() {
    let fleet = Fleet::new(4);
    let (team, a, b) = (&fleet.team, fleet.start("a"), fleet.start("b"));
    assert_eq!(fleet.deploy(&a, "1").succeeds().stdout(), "pipeline orders: started as revision 1, on a, b\n");
    fleet.wait_for_readers(&b, &["a", "b"]);
    let members = team.group("orders").members();
    assert_eq!(fleet.live_versions(), ["1"]);

    b.write("new.wasm", wasm("scripted"));
    team.spout(&b, "swap orders new.wasm --set header=version=2").succeeds();
    assert_eq!(fleet.live_versions(), ["2"]);
    fleet.deploy(&a, "3").succeeds();
    assert_eq!(fleet.live_versions(), ["3"]);
    team.spout(&b, "rollback orders --to 1").succeeds();
    assert_eq!(fleet.live_versions(), ["1"]);
    team.spout(&a, &format!("rollback orders --server {},{}", a.url(), b.url())).succeeds();
    assert_eq!((fleet.live_versions(), team.group("orders").members()), (vec!["3".into()], members));

    team.spout(&a, "pause orders").succeeds();
    let (written, value) = (team.output.ends(), fleet.produce());
    team.deploy(&b, &format!("retry.attempts = 7\n{}", team.marking("4"))).succeeds().logged("stays paused");
    holds_for(Duration::from_secs(1), "nothing is written", || team.output.ends() == written);
    team.spout(&b, "resume orders").succeeds();
    assert_eq!(fleet.versions_of(&value), ["4"]);

    team.spout(&a, "pause orders").succeeds();
    team.spout(&b, "remove orders").succeeds();
    assert!(team.names(&a).is_empty() && team.group("orders").members().is_empty());
    assert!(fleet.deploy(&a, "5").succeeds().stdout().contains("as revision 8"));
    assert_eq!(fleet.live_versions(), ["5"]);
    let expected = "deploy swap deploy rollback rollback pause deploy resume pause remove deploy";
    assert_eq!(fleet.actions(&b).join(" "), expected);
}

#[test]
fn a_server_that_missed_a_deploy_or_lost_its_disk_never_runs_the_old_revision() {
    let fleet = Fleet::new(2);
    let (team, a, mut b) = (&fleet.team, fleet.start("a"), fleet.start("b"));
    // The file takes several chunks, and does not compress.
    a.write("table", Vec::from_iter(std::iter::repeat_with(|| fastrand::u8(..)).take(1_500_000)));
    let deploy = |version: &str| {
        let stage = scripted(&format!("header = 'version={version}'")) + "files.table = 'table'";
        team.deploy(&a, &team.copying(&stage)).succeeds().stdout()
    };
    deploy("1");
    team.deploy(&a, &format!("name = 'gone'\n{}\n[[sink]]\ntype = 'drop'", team.reading())).succeeds();
    b.process().stop();
    assert_eq!(deploy("2"), "pipeline orders: swapped as revision 2, on a\n");
    team.spout(&a, "remove gone").succeeds();
    a.process().stop();

    let waiting = fleet.produce();
    b.restart();
    assert_eq!(fleet.versions_of(&waiting), ["2"]);
    wait_until_eq("the removal", || team.names(&b), ["orders"]);
    assert!(!b.process().log_lines("gone").iter().any(|line| line.contains("started")));

    let files = b.get(&team.token, "/v1/pipelines/orders/file")["files"].clone();
    let plugin = files[&*plugin("scripted").to_string_lossy()].as_str().unwrap();
    b.write(&format!("state/tenants/{}/orders/{plugin}", team.name), "damaged");
    b.restart();
    assert_eq!(fleet.live_versions(), ["2"]);
    assert_eq!(team.spout(&b, "fleet").stdout().lines().count(), 2, "a server that was killed is not its own peer");
    wipe(&mut b);
    assert_eq!(fleet.live_versions(), ["2"]);
    team.spout(&b, "rollback orders").succeeds();
    assert_eq!(fleet.live_versions(), ["1"]);
}

#[test]
fn a_server_that_cannot_read_the_fleets_topic_starts_no_partition() {
    let fleet = Fleet::new(1);
    let (team, a, proxy) = (&fleet.team, fleet.start("a"), Proxy::to_kafka(&Kafka::shared()));
    fleet.deploy(&a, "1").succeeds();
    fleet.wait_for_readers(&a, &["a"]);
    let own_brokers = format!("[fleet]\nkafka.'bootstrap.servers' = '{}'", proxy.servers());
    let b = Server::start(&fleet.host_file("b").replace("[fleet]", &own_brokers));
    wait_until_eq("both members", || team.group("orders").members().len(), 2);

    proxy.refuse();
    wait_until("b to fall silent", || team.spout(&a, "fleet").succeeds().stdout().contains("silent"));
    fleet.deploy(&a, "2").succeeds().logged("server b is silent");
    a.process().stop();
    let waiting = fleet.produce();
    wait_until("b to hold back", || team.status(&b)["live"]["trouble"].to_string().contains("the fleet's topic"));
    fleet.deploy(&b, "3").exits_with(1).logged("cannot read the fleet's topic");
    wait_until("the warning", || team.spout(&b, "fleet").log().contains("out of date"));
    assert_eq!(team.output.ends(), [0]);
    let metrics = || b.request("GET", "/metrics", Some(&team.token), "").1;
    assert!(metrics().contains("\nspout_fleet_following 0") && metrics().contains("\nspout_pipeline_revision{"));

    proxy.heal();
    assert_eq!(fleet.versions_of(&waiting), ["2"]);
}

#[test]
fn a_server_that_cannot_run_a_revision_is_named_and_gives_up_its_partitions() {
    let fleet = Fleet::new(2);
    let (team, a) = (&fleet.team, fleet.start("a"));
    let b = Server::start(&(fleet.host_file("b") + "limits.memory = '32MiB'"));
    fleet.deploy(&a, "1").succeeds();
    fleet.wait_for_readers(&a, &["a", "b"]);

    let greedy = team.copying(&(scripted("header = 'version=2'") + "limits.memory = '48MiB'"));
    team.deploy(&b, &greedy).exits_with(2).logged("32.0 MiB at most");
    team.deploy(&a, &team.copying("").replace(".in'", ".missing'")).exits_with(1).logged("the old one stays");
    b.process().never_logged(".missing");
    team.deploy(&a, &greedy).exits_with(1).logged("  b: pipeline orders is restarting").logged("32.0 MiB at most");
    assert_eq!(fleet.live_versions(), ["2"]);
    fleet.wait_for_readers(&b, &["a"]);
    wait_until("the reason", || team.spout(&a, "status").stdout().contains("server b cannot run revision 2"));

    b.reload(&fleet.host_file("b"));
    assert!(
        fleet.wait_for_readers(&a, &["a", "b"])["servers"].as_array().unwrap().iter().all(|it| it["revision"] == 2)
    );
    assert_eq!(fleet.live_versions(), ["2"]);

    let assigned =
        team.copying("").replace(&format!("topics = ['{}']", team.input), &format!("assign.'{}' = [0]", team.input));
    team.deploy(&a, &assigned).exits_with(2).logged("each server of the fleet would deliver each record");
}

#[test]
fn deploys_at_the_same_moment_end_with_one_winner_everywhere() {
    let fleet = Fleet::new(2);
    let (team, servers) = (&fleet.team, [fleet.start("a"), fleet.start("b")]);
    fleet.deploy(&servers[0], "0").succeeds();
    fleet.wait_for_readers(&servers[0], &["a", "b"]);
    for round in 0..6 {
        let versions = ["a", "b"].map(|name| format!("{name}{round}"));
        servers
            .iter()
            .zip(&versions)
            .for_each(|(server, version)| drop(server.write("orders.toml", team.marking(version))));
        let deploys =
            servers.each_ref().map(|server| Spout::spawn(server.client(&team.token).args(["deploy", "orders.toml"])));
        let mut confirmed = Vec::new();
        for (deploy, version) in deploys.iter().zip(versions) {
            match deploy.wait().success() {
                true => confirmed.push(vec![version]),
                false => drop(deploy.exits_with(1).logged("another change")),
            }
        }
        let live = fleet.live_versions();
        assert!(confirmed.contains(&live), "{live:?} run, and {confirmed:?} were confirmed");
    }
}

#[test]
fn a_probation_that_fails_on_one_server_rolls_all_back_once_and_a_restart_does_not() {
    let fleet = Fleet::new(2);
    let (team, mut a, mut b) = (&fleet.team, fleet.start("a"), fleet.start("b"));
    let lenient = team.copying(&scripted("header = 'version=1', markers = false"));
    team.deploy(&a, &lenient).succeeds();
    a.write("new.wasm", wasm("scripted"));
    let status = fleet.wait_for_readers(&a, &["a", "b"]);

    team.spout(&a, "swap orders new.wasm --set header=version=2 --set markers=true --probation 1h").succeeds();
    fleet.deploy(&b, "3").exits_with(1).logged("on probation");
    assert_eq!(fleet.live_versions(), ["2"]);
    team.input.produce([Record::new("!invalid").key("bad").partition(partition_of(&status, "b"))]);
    a.process().wait_for_log("rolled back: on server b");
    assert_eq!(fleet.live_versions(), ["1"]);
    wipe(&mut b);
    fleet.wait_for_readers(&b, &["a", "b"]);
    assert_eq!(
        (fleet.live_versions(), fleet.actions(&b).join(" ")),
        (vec!["1".into()], "deploy swap failed-probation".into())
    );

    team.spout(&a, "swap orders new.wasm --set header=version=4 --probation 1h").succeeds();
    a.process().stop();
    a.restart();
    fleet.wait_for_readers(&a, &["a", "b"]);
    assert_eq!(fleet.live_versions(), ["4"]);
    fleet.deploy(&a, "5").exits_with(1).logged("on probation");
}

#[test]
fn a_frozen_server_is_named_and_follows_when_it_thaws() {
    let fleet = Fleet::new(2);
    let (team, a, b) = (&fleet.team, fleet.start("a"), fleet.start("b"));
    fleet.deploy(&a, "1").succeeds();
    fleet.wait_for_readers(&a, &["a", "b"]);

    a.write("orders.toml", team.marking("2"));
    b.process().signal(Signal::STOP);
    let deploy = Spout::spawn(a.client(&team.token).args(["deploy", "orders.toml"]));
    let status = team.status(&a);
    assert!(status["servers"][1]["state"] == "unknown" && status["live"]["trouble"].to_string().contains("server b"));
    deploy.wait();
    assert!(["  b: it does not answer", "server b is silent"].iter().any(|words| deploy.log().contains(words)));
    assert_eq!(fleet.live_versions(), ["2"]);

    let waiting = fleet.produce();
    b.process().signal(Signal::CONT);
    a.process().stop();
    fleet.versions_of(&waiting);
    fleet.wait_for_readers(&b, &["b"]);
    assert_eq!(fleet.live_versions(), ["2"]);
}

#[test]
fn a_server_that_starts_again_knows_who_is_silent_and_does_not_wait_for_what_it_was() {
    let fleet = Fleet::new(1);
    let (team, mut a, b) = (&fleet.team, fleet.start("a"), fleet.start("b"));
    fleet.deploy(&a, "1").succeeds();
    b.process().signal(Signal::STOP);
    wait_until("b to fall silent", || team.spout(&a, "fleet").succeeds().stdout().contains("silent"));

    a.restart();
    let deploy = fleet.deploy(&a, "2");
    assert_eq!(deploy.succeeds().log(), "warning: server b is silent, and follows when it is back\n");
    assert!(deploy.stdout().ends_with("as revision 2, on a\n"));
}
