//! A tenant's secrets reach their endpoints and databases, and nothing else.

use std::fs;
use std::path::Path;

use serde_json::json;
use spouthost_tests::*;

use super::{Team, wasm};

const FIRST: &str = "hunter-the-first";
const SECOND: &str = "hunter-the-second";

fn with_secret(team: &Team, endpoint: &Endpoint, value: &str) -> String {
    format!("{team}http = ['{}']\nsecrets = {{ hook = '{value}', other = 'unchanged' }}\n", endpoint.url())
}

fn posting(team: &Team, endpoint: &Endpoint, secret: &str) -> String {
    format!("{}\n{}", team.reading(), endpoint.sink(&format!("headers.X-{secret} = 'Bearer ${{secret:{secret}}}'")))
}

#[track_caller]
fn wait_for_header(endpoint: &Endpoint, name: &str, value: &str) {
    let value = format!("Bearer {value}");
    wait_until(&value, || endpoint.requests().iter().any(|request| request.header(name) == value));
}

fn any_file_holds(path: &Path, text: &str) -> bool {
    match fs::read_dir(path) {
        Ok(mut entries) => entries.any(|entry| any_file_holds(&entry.unwrap().path(), text)),
        Err(_) => String::from_utf8_lossy(&fs::read(path).unwrap()).contains(text),
    }
}

/// Neither the state folder, nor the log, nor an answer about `orders` has a secret.
#[track_caller]
fn assert_nothing_leaked(server: &Server, team: &Team) {
    let state = server.folder().join("state");
    assert!(any_file_holds(&state, "${secret:") && !any_file_holds(&state, "hunter"));
    for path in ["/v1/pipelines", "/v1/pipelines/orders/logs", "/metrics"] {
        let (status, body) = server.request("GET", path, Some(&team.token), "");
        assert!(status == 200 && !body.contains("hunter"), "{path}: {body}");
    }
    server.process().never_logged("hunter");
}

#[test]
fn a_secret_rotates_on_sighup_and_restarts_only_the_pipelines_that_use_it() {
    let (team, endpoint) = (Team::new(), Endpoint::start(|_| Answer::Status(200)));
    let server = Server::start(&with_secret(&team, &endpoint, FIRST));
    team.deploy(&server, &posting(&team, &endpoint, "hook")).succeeds();
    let other = json!({ "pipeline": posting(&team, &endpoint, "other") }).to_string();
    assert_eq!(server.request("PUT", "/v1/pipelines/other", Some(&team.token), other).0, 200);
    team.input.produce(["a"]);
    wait_for_header(&endpoint, "x-hook", FIRST);
    wait_for_header(&endpoint, "x-other", "unchanged");
    let members = team.group("other").members();

    server.write("hook.txt", format!("{SECOND}\r\n"));
    server.reload(&with_secret(&team, &endpoint, "FILE").replace("'FILE'", "{ file = 'hook.txt' }"));
    server.process().wait_until("a restart", || server.process().log_lines("started").len() == 3);
    team.input.produce(["b"]);
    wait_for_header(&endpoint, "x-hook", SECOND);
    assert_eq!(team.group("other").members(), members, "the other pipeline was restarted for nothing");

    server.reload(&with_secret(&team, &endpoint, SECOND).replace("hook = ", "renamed = "));
    team.wait_for_state(&server, "restarting");
    assert!(team.status(&server)["error"].to_string().contains("has no secret `hook`"));
    assert_nothing_leaked(&server, &team);
}

#[test]
fn a_misplaced_or_missing_secret_is_refused_and_the_escape_is_text() {
    let (team, stranger, endpoint) = (Team::new(), Team::new(), Endpoint::start(|_| Answer::Status(200)));
    let server =
        Server::start(&format!("{}{stranger}http = ['{}']", with_secret(&team, &endpoint, FIRST), endpoint.url()));
    stranger.deploy(&server, &posting(&stranger, &endpoint, "hook")).exits_with(2).logged("has no secret `hook`");

    let in_setting = |value: &str| {
        team.copying(&format!("[[transform]]\njq.headers = '{{version: $settings.v}}'\nsettings.v = '{value}'"))
    };
    team.deploy(&server, &in_setting("${secret:hook}")).exits_with(2).logged("line 7: `transform.settings.v`");
    let body = json!({ "pipeline": in_setting("${secret:hook}") }).to_string();
    let (status, body) = server.request("PUT", "/v1/pipelines/orders", Some(&team.token), body);
    assert!(status == 400 && body.contains("line 7: `transform.settings.v`: a secret may stand only"), "{body}");

    team.deploy(&server, &in_setting("$${secret:hook}")).succeeds();
    assert_eq!(team.live_version(), "${secret:hook}");
}

#[test]
fn a_deployment_from_before_there_were_secrets_keeps_its_setting() {
    let team = Team::new();
    let mut server = Server::start(&format!("{team}secrets.hook = '{FIRST}'"));
    let text =
        team.copying("[[transform]]\njq.headers = '{version: $settings.v}'\nsettings.v = '${secret:hook} $${secret:'");
    let stored = json!({
        "format": 1, "current": { "text": text, "files": {}, "swaps": {} }, "previous": null,
        "on_probation": false, "paused": false, "finished": false, "file": null,
    });
    server.write(&format!("state/tenants/{}/orders/deployment.json", team.name), stored.to_string());
    server.restart();
    assert_eq!(team.live_version(), "${secret:hook} $${secret:");
}

#[test]
fn a_lookup_sends_its_secret_and_no_plugin_that_takes_its_place_sees_it() {
    let (team, endpoint) = (Team::new(), Endpoint::start(|_| Answer::Json(json!("found"))));
    let server = Server::start(&with_secret(&team, &endpoint, FIRST));
    let keys = "by = 'id', into = 'row', headers.X-Hook = 'Bearer ${secret:hook}'";
    let lookup = format!("lookup = {{ url = '{}/{{by}}?k=${{secret:hook}}', {keys} }}", endpoint.url());
    team.deploy(&server, &team.copying(&format!("[[transform]]\n{lookup}"))).succeeds();
    team.input.produce([r#"{"id":7}"#]);
    wait_for_header(&endpoint, "x-hook", FIRST);
    assert_eq!(endpoint.requests()[0].uri.to_string(), format!("/7?k={FIRST}"));
    wait_until("the row", || team.output.read().len() == 1);

    server.spout(&team.token, ["swap", "orders", "--jq", "$settings"]).succeeds();
    team.input.produce(["{}"]);
    let settings = wait_for("the settings", || team.output.read().get(1).map(|record| record.text().to_owned()));
    assert!(settings.contains("lookup.into") && !settings.contains("hunter"), "{settings}");
    server.write("scripted.wasm", wasm("scripted"));
    team.spout(&server, "swap orders scripted.wasm --set spout.has-secrets=false").exits_with(2).logged("the host's");
    assert_nothing_leaked(&server, &team);
}

#[test]
fn a_watched_file_has_secrets_and_an_endpoint_cannot_repeat_one_into_the_status() {
    let team = Team::new();
    let endpoint = Endpoint::start(|request| Answer::WithBody(400, format!("who is {}?", request.header("x-hook"))));
    let server = Server::start(&format!("{}pipelines = 'watched'", with_secret(&team, &endpoint, FIRST)));
    team.input.produce(["a"]);
    server.write("watched/orders.toml", posting(&team, &endpoint, "hook"));
    wait_for_header(&endpoint, "x-hook", FIRST);
    wait_until("the endpoint's reason", || team.status(&server).to_string().contains("who is Bearer ********?"));
    assert_nothing_leaked(&server, &team);
}

#[test]
fn a_postgres_password_may_be_a_secret() {
    let (team, role) = (Team::new(), unique("writer"));
    let database = Database::with(&format!(
        r#"CREATE TABLE orders (id int); GRANT ALL ON orders TO PUBLIC; CREATE ROLE "{role}" LOGIN PASSWORD 'hunter/@%41'"#
    ));
    let place = format!("{}/{}", database.address(), database.name());
    let server = Server::start(&format!("{team}postgres = ['postgres://{place}']\nsecrets.db = 'hunter/@%41'"));
    let sink =
        format!("[[sink]]\ntype = 'postgres'\nurl = 'postgres://{role}:${{secret:db}}@{place}'\ntable = 'orders'");
    team.deploy(&server, &format!("{}\n{sink}", team.reading())).succeeds();
    team.input.produce([r#"{"id":7}"#]);
    database.wait_for_rows("SELECT id FROM orders", &["7"]);
    assert_nothing_leaked(&server, &team);
}

#[test]
fn without_a_server_a_secret_comes_from_the_environment() {
    let (topic, endpoint) = (Kafka::shared().topic(1), Endpoint::start(|_| Answer::Status(200)));
    topic.produce(["a"]);
    let sink = endpoint.sink("headers.X-Hook = 'Bearer ${secret:web-hook}'");
    let pipeline = Pipeline::reading(&topic).with("source.end = 'latest'").with(sink);
    pipeline.run().exits_with(2).logged("SPOUT_SECRET_WEB_HOOK");
    Spout::spawn(pipeline.command().env("SPOUT_SECRET_WEB_HOOK", FIRST)).succeeds().never_logged("hunter");
    wait_for_header(&endpoint, "x-hook", FIRST);
}
