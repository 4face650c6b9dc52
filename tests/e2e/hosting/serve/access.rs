//! Tokens, limits on requests, TLS, and reloading the host file.

use serde_json::{Value, json};
use spouthost_tests::*;

use super::{Team, wasm};

/// The method and path of every route that needs a token, by the server's own document.
fn guarded_routes(document: &Value) -> Vec<(String, String)> {
    let mut routes = Vec::new();
    for (path, item) in document["paths"].as_object().unwrap() {
        for (method, _) in item.as_object().unwrap().iter().filter(|(key, _)| *key != "parameters") {
            routes.push((method.to_uppercase(), path.replace("{name}", "orders").replace("{sha256}", &"0".repeat(64))));
        }
    }
    routes.retain(|(_, path)| !["/healthz", "/readyz"].contains(&path.as_str()));
    assert!(routes.len() >= 13, "{routes:?}");
    routes
}

#[test]
fn no_route_answers_without_a_token_or_shows_another_tenants_pipeline() {
    let (owner, other) = (Team::new(), Team::new());
    let server = Server::start(&format!("{owner}{other}"));
    owner.deploy(&server, &owner.marking("1")).succeeds();

    for (method, path) in guarded_routes(&server.get(&other.token, "/v1/openapi.json")) {
        let named = format!("{path}?tenant={}", owner.name);
        let almost = &owner.token[..owner.token.len() - 1];
        for (path, token) in [(&path, None), (&named, None), (&path, Some(almost)), (&path, Some(""))] {
            assert_eq!(server.request(&method, path, token, "").0, 401, "{method} {path} with {token:?}");
        }
        assert_eq!(server.request(&method, &named, Some(&other.token), "").0, 403, "{method} {named}");

        let (status, body) = server.request(&method, &path, Some(&other.token), "");
        let expected = match (method.as_str(), path.contains("/orders")) {
            // It would be the other's own pipeline, but the body is empty.
            ("PUT", _) => 400,
            (_, true) => 404,
            (_, false) => 200,
        };
        assert_eq!(status, expected, "{method} {path}: {body}");
        assert!(!body.contains(&owner.name), "{method} {path}: {body}");
    }
    for path in ["/healthz", "/readyz"] {
        assert_eq!(server.request("GET", path, None, "").0, 200);
    }
    assert_eq!(owner.live_version(), "1");
    server.process().never_logged(&owner.token);
}

#[test]
fn tenants_may_use_one_name_and_the_admin_says_whose_is_meant() {
    let (one, other) = (Team::new(), Team::new());
    let server = Server::start(&format!("{one}{other}"));
    one.deploy(&server, &one.copying("")).succeeds();
    server.write("orders.toml", other.copying(""));
    server.spout(ADMIN_TOKEN, ["deploy", "orders.toml"]).exits_with(2).logged("--tenant");
    server.spout(ADMIN_TOKEN, ["deploy", "orders.toml", "--tenant", &other.name]).succeeds();

    assert_eq!(server.get(ADMIN_TOKEN, "/v1/pipelines")["pipelines"].as_array().unwrap().len(), 2);
    server.spout(ADMIN_TOKEN, ["pause", "orders"]).exits_with(2).logged("several tenants");
    server.spout(ADMIN_TOKEN, ["pause", "orders", "--tenant", "nobody"]).exits_with(2).logged("no tenant");
    server.spout(ADMIN_TOKEN, ["pause", "orders", "--tenant", &one.name]).succeeds();
    assert_eq!([&one, &other].map(|team| team.status(&server)["state"].clone()), ["paused", "running"]);
    let identity = json!({"mode": "serve", "admin": false, "name": "token", "role": "deployer", "tenants": [one.name]});
    assert_eq!(server.get(&one.token, "/v1/whoami"), identity);
}

#[test]
fn an_upload_over_64_mib_is_refused_before_it_is_read() {
    let team = Team::new();
    let server = Server::start(&team.to_string());
    team.deploy(&server, &team.marking("1")).succeeds();
    let head = |route: &str, length: &str| {
        format!("{route} HTTP/1.1\r\nAuthorization: Bearer {}\r\nConnection: close\r\n{length}\r\n\r\n", team.token)
    };
    let too_many = (64 << 20) + 1;
    for route in ["PUT /v1/pipelines/new", "POST /v1/pipelines/orders/swap", "POST /v1/pipelines/orders/rehearse"] {
        // No body follows, so a server that waited for it would never answer.
        let (status, body) = raw_request(server.url(), head(route, &format!("Content-Length: {too_many}")).as_bytes());
        assert!(status == 413 && body.contains("64 MiB"), "{route}: {status} {body}");
    }
    let unannounced = head("PUT /v1/pipelines/new", "Transfer-Encoding: chunked") + &format!("{too_many:x}\r\n");
    assert_eq!(raw_request(server.url(), &[unannounced.as_bytes(), &vec![b' '; too_many]].concat()).0, 413);

    server.write("large.wasm", vec![0; too_many]);
    team.spout(&server, "swap orders large.wasm").exits_with(2).logged("64 MiB");
    server.write("large.wasm", vec![0; 16 << 20]);
    server.spout("wrong", ["swap", "orders", "large.wasm"]).exits_with(2).logged("the token is wrong");
    assert_eq!(team.names(&server), ["orders"]);
}

#[test]
fn sighup_reloads_tenants_tokens_and_rules() {
    let (mut team, newcomer) = (Team::new(), Team::new());
    let server = Server::start(&team.to_string());
    let status = |token: &str| server.request("GET", "/v1/pipelines", Some(token), "").0;
    team.deploy(&server, &team.copying("")).succeeds();
    team.live_version();
    let members = team.group("orders").members();

    server.reload("[tenant.typo]\ncpus = 1");
    server.process().logged("did you mean `cpu`");
    assert_eq!((status(&team.token), status(&newcomer.token)), (200, 401));

    let old_token = std::mem::replace(&mut team.token, unique("a-newer-token"));
    server.reload(&format!("{team}{newcomer}"));
    assert_eq!((status(&old_token), status(&team.token), status(&newcomer.token)), (401, 200, 200));
    team.spout(&server, "resume orders").succeeds();
    team.live_version();
    assert_eq!(team.group("orders").members(), members, "the pipeline was restarted for nothing");

    server.reload(&team.to_string().replace("read = ['", "read = ['other"));
    team.wait_for_state(&server, "restarting");
    assert!(team.status(&server)["error"].to_string().contains("may not read"));
    server.reload(&team.to_string());
    team.live_version();

    server.reload(&newcomer.to_string());
    assert_eq!((status(&team.token), team.group("orders").members().len()), (401, 0));
    server.reload(&team.to_string());
    team.live_version();
}

#[test]
fn it_serves_tls() {
    let team = Team::new();
    let [certificate, key, ca] =
        ["broker.crt", "broker.key", "ca.crt"].map(|name| key_file(name).display().to_string());
    let server = Server::start(&format!("tls = {{ certificate = '{certificate}', key = '{key}' }}\n{team}"));
    assert!(server.url().starts_with("https://"));
    team.deploy(&server, &team.copying("")).exits_with(1).logged("--ca");
    server.spout(&team.token, ["deploy", "orders.toml", "--ca", &ca]).succeeds();
    team.live_version();

    server.reload(&format!("tls = {{ certificate = '{ca}', key = '{key}' }}\n{team}"));
    server.process().logged("not reloaded");
    server.spout(&team.token, ["remove", "orders", "--ca", &ca]).succeeds();
}

#[test]
fn run_serves_the_api_only_with_a_token() {
    let team = Team::new();
    let pipeline = Pipeline::reading(&team.input).writing(&team.output).with("name = 'orders'");
    let pipeline = pipeline.property("group.id", &team.name).with(super::scripted("header = 'version=1'"));
    let start = |token| Spout::spawn(pipeline.command().args(["--listen", "0"]).env("SPOUT_TOKEN", token));

    let spout = start(team.token.as_str());
    let url = listening_on(&spout);
    assert!(url.starts_with("http://127.0.0.1:"));
    let call = |line: &str| Spout::run(line.split(' ').chain(["--server", &url, "--token", &team.token]));
    assert_eq!(team.live_version(), "1");
    let document = request(&url, "GET", "/v1/openapi.json", Some(&team.token), "").1;
    let routes = guarded_routes(&serde_json::from_str(&document).unwrap());
    for (method, path) in &routes {
        assert_eq!(request(&url, method, path, None, "").0, 401, "{method} {path}");
    }
    let swap = "/v1/pipelines/orders/swap?set=header%3Dversion%3D2&set=each%3D!log:1";
    assert_eq!(request(&url, "POST", swap, Some(&team.token), wasm("scripted")).0, 200);
    assert_eq!(team.live_version(), "2");
    assert!(call("logs orders").succeeds().stdout().contains("plugin=\"mark\""));
    for line in ["pause orders", "rollback orders", "resume orders"] {
        call(line).succeeds();
    }
    assert_eq!(team.live_version(), "1");
    call("remove orders").exits_with(1).logged("SIGTERM");
    spout.stop();

    let spout = start("");
    let url = listening_on(&spout);
    assert_eq!(request(&url, "GET", "/healthz", None, "").0, 200);
    for (method, path) in routes.iter().filter(|(_, path)| path != "/metrics") {
        for token in [None, Some(""), Some(team.token.as_str())] {
            assert_eq!(request(&url, method, path, token, "").0, 401, "{method} {path}");
        }
    }
}
