//! The state folder.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::time::Duration;

use spouthost_tests::*;

use super::{Team, scripted};

fn deployment_dir(server: &Server, team: &Team) -> PathBuf {
    server.folder().join("state/tenants").join(&team.name).join("orders")
}

fn stored_files(server: &Server, team: &Team) -> usize {
    deployment_dir(server, team).read_dir().unwrap().count()
}

/// Deployed with a file of `size` bytes that only this version has. It joins no group, and so restarts quickly.
fn with_file(server: &Server, team: &Team, version: usize, size: usize) {
    server.write("table", format!("{version}").repeat(size));
    let plugin = scripted(&format!("header = 'version={version}'")) + "files.table = 'table'";
    let source = format!("assign = {{ '{}' = [0] }}", team.input);
    server.write("orders.toml", team.copying(&plugin).replace(&format!("topics = ['{}']", team.input), &source));
}

#[test]
fn pauses_ends_and_removals_outlive_the_server() {
    let team = Team::new();
    let mut server = Server::start(&team.to_string());
    team.input.fill(3);
    for name in ["gone", "bounded"] {
        let text = format!("name = '{name}'\nsource.end = 'latest'\n{}\n[[sink]]\ntype = 'drop'", team.reading());
        team.deploy(&server, &text).succeeds();
    }
    team.deploy(&server, &team.copying("")).succeeds();
    let bounded = |server: &Server| server.get(&team.token, "/v1/pipelines/bounded")["state"].clone();
    wait_until_eq("the bounded run", || bounded(&server), "finished");
    team.group("orders").wait_for_commits(&team.input, &[3]);
    team.spout(&server, "remove gone").succeeds();
    team.spout(&server, "pause orders").succeeds();
    team.input.fill_with(3..6);

    server.restart();
    team.wait_for_state(&server, "paused");
    wait_until("the partition's return", || {
        team.spout(&server, &format!(r#"seek orders {{"{}":{{"0":3}}}}"#, team.input)).wait().success()
    });
    holds_for(Duration::from_secs(1), "nothing is written", || team.output.ends() == [3]);
    assert!(team.names(&server) == ["bounded", "orders"] && bounded(&server) == "finished");
    team.spout(&server, "resume orders").succeeds();
    team.group("orders").wait_for_commits(&team.input, &[6]);
    assert_eq!(team.group("bounded").committed(&team.input), [3]);
}

#[test]
fn kill_9_during_deploys_leaves_the_old_version_or_the_new() {
    let team = Team::new();
    let mut server = Server::start(&team.to_string());
    with_file(&server, &team, 0, 1);
    team.spout(&server, "deploy orders.toml").succeeds();
    let mut live = String::from("0");
    for version in 1..=8 {
        let before = deployment_dir(&server, &team).metadata().unwrap().modified().unwrap();
        with_file(&server, &team, version, 500_000);
        let deploy = Spout::spawn(server.client(&team.token).args(["deploy", "orders.toml"]));
        while deploy.is_running() && deployment_dir(&server, &team).metadata().unwrap().modified().unwrap() == before {
            std::thread::sleep(Duration::from_micros(200));
        }
        // From the first write until well after the last.
        std::thread::sleep(Duration::from_micros(fastrand::u64(..100 * 3_u64.pow(version as u32))));
        server.restart();

        let (was_confirmed, old) = (deploy.wait().success(), std::mem::replace(&mut live, team.live_version()));
        assert!(live == version.to_string() || live == old && !was_confirmed, "{live} runs, after {old} and {version}");
        let revisions = server.get(&team.token, "/v1/pipelines/orders/history")["kept"].as_array().unwrap().len();
        assert_eq!(stored_files(&server, &team), 2 + 2 * revisions, "the deployment, the plugin, texts and tables");
    }
}

#[test]
fn a_write_that_fails_changes_nothing() {
    let team = Team::new();
    let mut server = Server::start(&team.to_string());
    with_file(&server, &team, 1, 1);
    team.spout(&server, "deploy orders.toml").succeeds();
    let stored = stored_files(&server, &team);

    // As on a full disk, a write is cut short: here, at the first 100 blocks of a file.
    server.restart_after("trap '' XFSZ; ulimit -f 100");
    with_file(&server, &team, 2, 200_000);
    team.spout(&server, "deploy orders.toml").exits_with(1).logged("cannot write to the server's state folder");
    with_file(&server, &team, 3, 1);
    let long = fs::read_to_string(server.folder().join("orders.toml")).unwrap() + &"# padding\n".repeat(20_000);
    team.deploy(&server, &long).exits_with(1).logged("cannot write to the server's state folder");
    assert_eq!((team.live_version(), stored_files(&server, &team)), ("1".into(), stored));

    server.restart();
    assert_eq!(team.live_version(), "1");
}

#[test]
fn the_folder_is_private_locked_and_versioned_and_damage_stops_one_pipeline_only() {
    let (team, other) = (Team::new(), Team::new());
    let mut server = Server::start(&format!("{team}{other}"));
    for team in [&team, &other] {
        team.deploy(&server, &team.copying("")).succeeds();
    }
    let (state, deployment) = (server.folder().join("state"), deployment_dir(&server, &team).join("deployment.json"));
    assert_eq!([&state, &deployment].map(|path| path.metadata().unwrap().permissions().mode() & 0o777), [0o700, 0o600]);
    Spout::spawn(&mut server.command()).exits_with(2).logged("another server is using it");

    server.process().stop();
    let format = fs::read(state.join("format")).unwrap();
    fs::write(state.join("format"), "spout-state 2\n").unwrap();
    Spout::spawn(&mut server.command()).exits_with(2).logged("a newer Spout");
    fs::remove_file(state.join("format")).unwrap();
    Spout::spawn(&mut server.command()).exits_with(2).logged("it holds other files");

    fs::write(state.join("format"), format).and_then(|()| fs::write(&deployment, "{")).unwrap();
    server.restart();
    other.live_version();
    assert!(team.status(&server)["error"].to_string().contains("deploy it again"));
    team.deploy(&server, &team.copying("")).succeeds();
    team.live_version();
}
