//! Named tokens, their roles, and the log of refused ones.

use serde_json::{Value, json};
use spouthost_tests::*;

use super::Team;

const ROLES: [&str; 3] = ["viewer", "operator", "deployer"];

/// The token that [`with_roles`] gives this role. Its name is `a-ROLE`.
fn token(role: &str) -> String {
    format!("the-secret-token-of-a-{role}")
}

fn with_roles(team: &Team) -> String {
    let line = |role| format!("tokens.a-{role} = {{ token = '{}', role = '{role}' }}\n", token(role));
    format!("{team}{}", ROLES.map(line).concat())
}

/// The least role for each route, written out so that the server's own table is not its own judge.
fn least_role(id: &str) -> &'static str {
    match id {
        "metrics" | "openapi" | "whoami" | "list" | "status" | "logs" | "history" | "fleet" => "viewer",
        "pause" | "resume" | "seek" | "unstick" | "tap" | "state" | "deadLetters" | "redrive" => "operator",
        _ => "deployer",
    }
}

#[test]
fn each_route_needs_its_role_and_the_document_says_which() {
    let team = Team::new();
    let server = Server::start(&with_roles(&team));
    let document = server.get(&token("viewer"), "/v1/openapi.json");
    for (route, item) in document["paths"].as_object().unwrap() {
        for (method, operation) in item.as_object().unwrap().iter().filter(|(_, it)| it["security"] != json!([])) {
            let needed = least_role(operation["operationId"].as_str().unwrap());
            assert_eq!(operation["security"], json!([{ "token": [needed] }]), "{method} {route}");
            let first_allowed = ROLES.iter().position(|role| *role == needed).unwrap();
            for (rank, role) in ROLES.iter().enumerate() {
                let path = route.replace(['{', '}'], "");
                let (status, body) = server.request(&method.to_uppercase(), &path, Some(&token(role)), "");
                assert_eq!(status == 403, rank < first_allowed, "{method} {route} as {role}: {status} {body}");
                assert!(status != 403 || body.contains(&format!("with the role {needed}")), "{body}");
            }
        }
    }
}

#[test]
fn roles_hold_for_commands_and_change_on_sighup() {
    let team = Team::new();
    let server = Server::start(&format!("{}tokens.ci = 'the-token-of-the-builds'", with_roles(&team)));
    let call = |token: &str, line: &str| server.spout(token, line.split(' '));
    let who = |token: &str| ["name", "role"].map(|key| server.get(token, "/v1/whoami")[key].clone());
    assert_eq!(who("the-token-of-the-builds"), ["ci", "deployer"]);
    assert_eq!(
        (who(ADMIN_TOKEN), who(&team.token)),
        (["admin", "deployer"].map(Value::from), ["token", "deployer"].map(Value::from))
    );

    server.write("orders.toml", team.copying(""));
    call(&token("operator"), "deploy orders.toml").exits_with(2).logged("with the role deployer");
    assert_eq!(team.names(&server), [""; 0]);
    call("the-token-of-the-builds", "deploy orders.toml").succeeds();
    call(&token("viewer"), "pause orders").exits_with(2).logged("`a-viewer` has the role viewer");
    assert!(call(&token("viewer"), "status orders").succeeds().stdout().contains("running"));
    call(&token("operator"), "pause orders").succeeds();
    assert_eq!(team.status(&server)["state"], "paused");

    server.reload(&format!("{}tokens.twin = '{}'", with_roles(&team), token("viewer")));
    server.process().logged("give each its own");
    assert_eq!(who(&token("viewer")), ["a-viewer", "viewer"]);
    server.reload(&with_roles(&team).replace("role = 'operator'", "role = 'viewer'"));
    call(&token("operator"), "resume orders").exits_with(2).logged("with the role operator");
    call("the-token-of-the-builds", "status").exits_with(2).logged("the token is wrong");
    assert_eq!(team.status(&server)["state"], "paused");
}

#[test]
fn a_viewer_never_reads_what_an_endpoint_says_of_a_record() {
    let team = Team::new();
    let endpoint = Endpoint::start(|request| Answer::WithBody(400, format!("no card {}", request.tuple().text())));
    let server = Server::start(&format!("{}http = ['{}']", with_roles(&team), endpoint.url()));
    team.deploy(&server, &format!("{}\n{}", team.reading(), endpoint.sink(""))).succeeds();
    team.input.produce(["card-4111"]);

    let quotes = |role: &str, path: &str| {
        let (status, body) = server.request("GET", path, Some(&token(role)), "");
        assert_eq!(status, 200, "{path}");
        body.matches("card-4111").count()
    };
    wait_until_eq("a blocker's explanation and a last refusal", || quotes("operator", "/v1/pipelines/orders"), 2);
    for path in ["/v1/pipelines", "/v1/pipelines/orders", "/v1/pipelines/orders/logs", "/metrics"] {
        assert_eq!(quotes("viewer", path), 0, "{path}");
    }
    let status = server.get(&token("viewer"), "/v1/pipelines/orders");
    assert!(status["live"]["partitions"][0]["blocker"]["error"].to_string().contains("400"), "{status}");
}

#[test]
fn refused_tokens_are_logged_without_the_token_and_a_flood_is_counted() {
    const FLOOD: usize = 300;
    let team = Team::new();
    let server = Server::start(&with_roles(&team));
    let log = server.process();
    for _ in 0..FLOOD {
        assert_eq!(server.request("GET", "/v1/pipelines/guessed/logs?x=guessed", Some("guessed"), "").0, 401);
    }
    assert_eq!(server.request("POST", "/v1/pipelines/orders/pause", Some(&token("viewer")), "").0, 403);

    let line = log.wait_for_log("refused POST /v1/pipelines/{name}/pause from 127.0.0.1:");
    assert!(line.contains(&format!("tenant {}'s `a-viewer`", team.name)), "{line}");
    let lines = || log.log_lines("refused GET /v1/pipelines/{name}/logs from 127.0.0.1:").len();
    let count = |line: String| line.split_once("refused ").unwrap().1.split(' ').next().unwrap().parse::<usize>();
    let counted = || log.log_lines("more requests").into_iter().map(|line| count(line).unwrap()).sum::<usize>();
    wait_until_eq("every refusal to be logged or counted", || lines() + counted(), FLOOD);
    assert!((20..FLOOD / 4).contains(&lines()), "{} lines", lines());
    log.never_logged("guessed").never_logged(token("viewer"));
}
