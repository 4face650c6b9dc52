//! Revisions, the history, dry runs and the deployed file, on a single server.

use std::fs;

use serde_json::{Value, json};
use spouthost_tests::*;

use super::{Team, scripted, wasm};

fn entries(team: &Team, server: &Server) -> Vec<Value> {
    server.get(&team.token, "/v1/pipelines/orders/history")["entries"].as_array().unwrap().clone()
}

#[test]
fn the_history_tells_who_did_what_and_outlives_the_server_and_the_pipeline() {
    let team = Team::new();
    let mut server = Server::start(&format!("{team}tokens.ci = 'the-token-called-ci'"));
    server.write("orders.toml", team.marking("1"));
    server.spout("the-token-called-ci", ["deploy", "orders.toml"]).succeeds();
    assert_eq!(team.deploy(&server, &team.marking("1")).succeeds().stdout(), "pipeline orders: unchanged\n");
    team.deploy(&server, &team.marking("2")).succeeds();
    team.deploy(&server, "not a pipeline").exits_with(2);
    server.write("new.wasm", wasm("scripted"));
    team.spout(&server, "swap orders new.wasm --set each=!invalid --probation 1h").succeeds();
    assert_eq!(team.live_version(), "2");
    wait_until_eq("the probation to fail", || team.status(&server)["revision"].clone(), 2);
    team.input.produce(["!invalid"]);
    wait_until("a skip", || team.spout(&server, &format!("unstick orders {} 0 --skip", team.input)).wait().success());
    for _ in 0..2 {
        server.get(ADMIN_TOKEN, "/v1/pipelines/orders/tap?for=1ms");
    }
    team.spout(&server, "remove orders").succeeds();
    server.restart();

    let told = entries(&team, &server).into_iter().map(|it| json!([it["action"], it["who"], it["revision"]]));
    let expected = json!([
        ["deploy", "ci", 1],
        ["deploy", "token", 2],
        ["swap", "token", 3],
        ["failed-probation", "the server", null],
        ["unstick", "token", null],
        ["tap", "admin", null],
        ["remove", "token", 4],
    ]);
    assert_eq!(Value::from_iter(told), expected);
    let text = team.spout(&server, "history orders").succeeds().stdout();
    for words in ["-settings = { header = 'version=1' }", "+# stage \"mark\" has \"each\"", "partition 0 offset 1"] {
        assert!(text.contains(words), "{text}");
    }
    team.spout(&server, "history other").exits_with(2).logged("no pipeline");
    team.deploy(&server, &team.marking("3")).succeeds();
    assert_eq!(team.status(&server)["revision"], 5);
}

#[test]
fn a_rollback_reaches_ten_revisions_with_their_settings_and_files() {
    let team = Team::new();
    let mut server = Server::start(&team.to_string());
    for version in 1..=12 {
        server.write("table", version.to_string());
        let stage = scripted(&format!("header = 'version={version}'")) + "files.table = 'table'";
        team.deploy(&server, &team.copying(&stage)).succeeds();
    }
    let folder = server.folder().join("state/tenants").join(&team.name).join("orders");
    assert_eq!(folder.read_dir().unwrap().count(), 2 + 2 * 10, "the deployment, the plugin, and ten texts and tables");
    server.process().stop();
    server.restart();
    team.wait_for_state(&server, "running");

    team.spout(&server, "rollback orders --to 2").exits_with(2).logged("kept: 3, 4");
    let foreseen = team.spout(&server, "rollback orders --to 3 --dry-run").succeeds().stdout();
    assert!(foreseen.starts_with("pipeline orders: would be swapped") && foreseen.contains("+# the file \"table\""));
    let stale = server.request("POST", "/v1/pipelines/orders/rollback?to=3&if_revision=11", Some(&team.token), "");
    assert_eq!((stale.0, team.live_version()), (409, "12".into()));
    team.spout(&server, "rollback orders --to 3").succeeds();
    assert_eq!(team.live_version(), "3");
    team.spout(&server, "rollback orders").succeeds();
    assert_eq!((team.live_version(), &team.status(&server)["revision"]), ("12".into(), &json!(14)));
}

#[test]
fn a_dry_run_checks_and_describes_and_changes_nothing() {
    let team = Team::new();
    let server = Server::start(&team.to_string());
    let dry_run = |text: &str| {
        server.write("orders.toml", text);
        team.spout(&server, "deploy orders.toml --dry-run")
    };
    assert!(dry_run(&team.marking("1")).succeeds().stdout().starts_with("pipeline orders: would be started\n"));
    assert!(team.names(&server).is_empty());
    team.deploy(&server, &team.marking("1")).succeeds();

    assert_eq!(dry_run(&team.marking("1")).succeeds().stdout(), "pipeline orders: would be unchanged\n");
    let swap = dry_run(&team.marking("2")).succeeds().stdout();
    assert!(swap.contains("would be swapped") && swap.contains("\n+settings = { header = 'version=2' }"), "{swap}");
    assert!(dry_run(&format!("retry.attempts = 9\n{}", team.marking("1"))).stdout().contains("would be restarted"));
    dry_run(&team.copying(&scripted("configure = '!panic'"))).exits_with(2).logged("marked panic");
    assert_eq!(server.request("DELETE", "/v1/pipelines/orders?dry_run=true", Some(&team.token), "").0, 400);
    assert_eq!((team.live_version(), entries(&team, &server).len()), ("1".into(), 1));
}

#[test]
fn the_deployed_file_comes_back_masked_and_can_be_edited_and_deployed() {
    let (team, endpoint) = (Team::new(), Endpoint::start(|_| Answer::Status(200)));
    let server = Server::start(&format!("{team}http = ['{}']", endpoint.url()));
    let sink = endpoint.sink("headers.Authorization = 'Bearer ${HOOK}'");
    server.write("orders.toml", format!("{}\n{}{sink}", team.reading(), scripted("header = 'version=1'")));
    for password in ["first-password", "second-password"] {
        Spout::spawn(server.client(&team.token).env("HOOK", password).args(["deploy", "orders.toml"])).succeeds();
    }
    let file = server.get(&team.token, "/v1/pipelines/orders/file");
    let edited = file["pipeline"].as_str().unwrap().replace("version=1", "version=2");
    let body = json!({ "pipeline": edited, "stored": file["files"] }).to_string();
    let (status, answer) = server.request("PUT", "/v1/pipelines/orders?if_revision=2", Some(&team.token), body);
    assert!(status == 200 && answer.contains("swapped"), "{answer}");
    team.input.fill(1);
    assert_eq!(wait_for("a request", || endpoint.requests().pop()).header("authorization"), "Bearer second-password");

    let [history, first] =
        ["history orders", "history orders --file 1"].map(|line| team.spout(&server, line).succeeds().stdout());
    assert!(
        history.contains("only masked credentials differ") && first.contains("version=1") && first.contains("********")
    );
    assert!(![history, first, answer, file.to_string()].concat().contains("-password"));
}

#[test]
fn files_are_sent_one_by_one_and_only_if_the_tenant_lacks_them() {
    let (team, other) = (Team::new(), Team::new());
    let server = Server::start(&format!("{team}{other}"));
    // A custom section makes each plugin as large as Python's, so that no one request could hold the three.
    let mut stages = String::new();
    for name in ["a", "b", "c"] {
        let section = [&[0, 0x80, 0x80, 0x80, 12, 1], name.as_bytes(), &vec![0; (24 << 20) - 2]].concat();
        server.write(&format!("{name}.wasm"), [wasm("scripted"), section].concat());
        stages += &format!("[[transform]]\nplugin = '{name}.wasm'\n");
    }
    team.deploy(&server, &team.copying(&stages)).succeeds();
    team.live_version();

    // With a file in the folder's place, no upload can be kept.
    let uploads = server.folder().join("state/uploads").join(&team.name);
    fs::remove_dir(&uploads).and_then(|()| fs::write(&uploads, "")).unwrap();
    team.deploy(&server, &format!("name = 'second'\n{}", team.copying(&stages))).succeeds();
    team.deploy(&server, &team.marking("1")).exits_with(1).logged("cannot write");

    let files = server.get(&team.token, "/v1/pipelines/orders/file")["files"].clone();
    let path = format!("/v1/files/{}", files["a.wasm"].as_str().unwrap());
    assert_eq!([&team, &other].map(|who| server.get(&who.token, &path)["stored"].clone()), [true, false]);
    let borrowed = json!({ "pipeline": other.copying(&stages), "stored": files }).to_string();
    for (path, body, why) in [
        ("/v1/pipelines/orders", &*borrowed, "send it again"),
        (&path, "other bytes", "does not have the SHA-256"),
        ("/v1/files/..%2Flock", "", "64 hexadecimal digits"),
    ] {
        let (status, answer) = server.request("PUT", path, Some(&other.token), body);
        assert!(status == 400 && answer.contains(why), "{answer}");
    }
}

#[test]
fn a_server_from_before_revisions_gets_whole_uploads_and_no_flag_that_it_would_ignore() {
    let old = Endpoint::start(|request| match request.uri.path() {
        "/v1/pipelines/orders" => Answer::Json(json!({ "name": "orders", "tenant": "acme", "change": "started" })),
        _ => Answer::WithBody(404, json!({ "error": "there is no such route; see /v1/openapi.json" }).to_string()),
    });
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("orders.toml"), format!("source.topics = ['in']\n{}", scripted(""))).unwrap();
    let spout = |line: &str| {
        Spout::spawn(Spout::command().current_dir(&folder).env("SPOUT_SERVER", old.url()).args(line.split(' ')))
    };
    for line in ["deploy orders.toml --dry-run", "rollback orders --dry-run", "rollback orders --to 1"] {
        spout(line).exits_with(2).logged("too old");
    }
    spout("deploy orders.toml").succeeds();
    let changes = Vec::from_iter(old.requests().into_iter().filter(|request| request.method != "GET"));
    let bodies = Vec::from_iter(changes.iter().map(|request| serde_json::from_slice::<Value>(&request.body).unwrap()));
    assert!(matches!(&bodies[..], [body] if body["files"].to_string().len() > 10_000 && body["stored"].is_null()));
}
