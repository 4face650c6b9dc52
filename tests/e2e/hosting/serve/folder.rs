//! A tenant's watched folder.

use std::fs;
use std::os::unix::fs::symlink;

use spouthost_tests::*;

use super::{Team, wasm};

fn marking(team: &Team, plugin: &str, version: &str) -> String {
    team.copying(&format!("[[transform]]\nplugin = '{plugin}'\nsettings.header = 'version={version}'"))
}

#[track_caller]
fn wait_for_error(server: &Server, team: &Team, name: &str, cause: &str) {
    let status = || server.request("GET", &format!("/v1/pipelines/{name}"), Some(&team.token), "").1;
    wait_until(&format!("pipeline {name} to say `{cause}`"), || status().contains(cause));
}

#[test]
fn its_files_are_deployed_swapped_and_removed() {
    let team = Team::new();
    let mut server = Server::start(&format!("{team}pipelines = 'ours'"));
    // As a Kubernetes volume has it.
    let ours = server.folder().join("ours");
    server.write("ours/..1/mark.wasm", wasm("scripted"));
    symlink("..1", ours.join("..data")).and_then(|()| symlink("..data/mark.wasm", ours.join("mark.wasm"))).unwrap();
    server.write("ours/orders.toml", marking(&team, "mark.wasm", "1"));
    assert_eq!(team.live_version(), "1");
    let members = team.group("orders").members();

    server.write("ours/orders.toml", marking(&team, "mark.wasm", "2"));
    wait_until_eq("the version", || team.live_version(), "2");
    server.write("ours/..2/mark.wasm", wasm("passthrough"));
    symlink("..2", ours.join("..next")).and_then(|()| fs::rename(ours.join("..next"), ours.join("..data"))).unwrap();
    wait_until_eq("the version", || team.live_version(), "");
    assert_eq!(team.group("orders").members(), members);
    for line in ["deploy ours/orders.toml", "remove orders", "rollback orders", "swap orders ours/mark.wasm"] {
        team.spout(&server, line).exits_with(1).logged("watched folder");
    }

    server.write("ours/orders.toml", "half a fi");
    wait_for_error(&server, &team, "orders", "orders.toml, line 1");
    server.process().stop();
    server.restart();
    wait_for_error(&server, &team, "orders", "orders.toml, line 1");
    team.live_version();

    fs::rename(&ours, server.folder().join("unmounted")).unwrap();
    server.process().wait_for_log("stay as they are");
    team.live_version();
    fs::create_dir(&ours).unwrap();
    wait_until("the pipeline's removal", || team.names(&server).is_empty());
}

#[test]
fn its_files_reach_no_variable_and_no_path_outside() {
    let team = Team::new();
    let server = Server::start(&format!("{team}pipelines = 'ours'"));
    let (outside, ours) = (server.write("outside.wasm", wasm("scripted")), server.folder().join("ours"));
    server.write("outside.toml", team.copying(""));
    server.write("ours/mark.wasm", wasm("scripted"));
    for (link, target) in [("link.wasm", "../outside.wasm"), ("up", ".."), ("linked.toml", "../outside.toml")] {
        symlink(target, ours.join(link)).unwrap();
    }
    assert!(std::process::Command::new("mkfifo").arg(ours.join("pipe")).status().unwrap().success());
    let paths = ["../outside.wasm", outside.to_str().unwrap(), "link.wasm", "up/outside.wasm", "../missing", "pipe"];
    for (index, path) in paths.iter().enumerate() {
        server.write(&format!("ours/path{index}.toml"), marking(&team, path, "1"));
    }
    server.write("ours/file.toml", team.copying("[[transform]]\nplugin = 'mark.wasm'\nfiles.a = '../host.toml'"));
    server.write("ours/variable.toml", marking(&team, "mark.wasm", "${PATH}"));
    server.write("ours/topic.toml", team.copying("dead_letter.topic = 'foreign'"));

    for name in (0..paths.len()).map(|index| format!("path{index}")).chain(["linked".into(), "file".into()]) {
        wait_for_error(&server, &team, &name, "not a readable file inside the tenant's folder");
    }
    wait_for_error(&server, &team, "variable", "may not read the environment");
    wait_for_error(&server, &team, "topic", "may not write topic");
    server.process().never_logged("started");

    fs::remove_file(ours.join("link.wasm")).and_then(|()| symlink("mark.wasm", ours.join("link.wasm"))).unwrap();
    assert_eq!(team.live_version(), "1");
}
