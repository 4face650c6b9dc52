//! A tenant reaches no topic, URL, path or variable that is not its own.

use serde_json::json;
use spouthost_tests::*;

use super::{QUICK, Team, scripted};

const DROP: &str = "[[sink]]\ntype = 'drop'";

#[test]
fn a_file_that_names_what_is_forbidden_is_refused() {
    let (team, other) = (Team::new(), Team::new());
    let server = Server::start(&format!("{team}limits.time = '500ms'\n{other}"));
    let (reading, foreign) = (team.reading(), &other.input);
    let plugin = plugin("scripted").display().to_string();
    for (text, cause) in [
        (format!("source.topics = ['{foreign}']\n{DROP}"), "line 1: `source`: tenant"),
        (format!("source.assign = {{ '{foreign}' = [0] }}\n{DROP}"), "may not read topic"),
        (format!("{reading}\n[[sink]]\ntype = 'kafka'\ntopic = '{foreign}'"), "may not write topic"),
        (team.copying(&format!("dead_letter.topic = '{foreign}'")), "may not write topic"),
        (team.copying("kafka.'sasl.username' = 'admin'"), "may not set this property"),
        (team.copying("kafka_config = 'host.toml'"), "the server supplies"),
        (team.copying("") + "kafka.'bootstrap.servers' = '127.0.0.1:1'", "the server's cluster only"),
        (team.copying(&format!("[[transform]]\nplugin = '{plugin}'\nlimits.time = '1s'")), "500ms at most"),
        (format!("{reading}\n[[sink]]\ntype = 'bolt'\ncommand = ['true']"), "kafka, http, postgres or drop"),
        (reading.clone(), "no stdout"),
    ] {
        team.deploy(&server, &text).exits_with(2).logged(cause);
    }
    assert!(team.names(&server).is_empty());
    assert!(!server.folder().join("state/tenants").join(&team.name).join("orders").exists());
}

#[test]
fn patterns_and_providers_find_only_the_tenants_topics() {
    let (team, other) = (Team::new(), Team::new());
    let server = Server::start(&format!("{team}{other}"));
    other.input.produce(["secret"]);
    let (provider, foreign) = (plugin("scripted-provider").display().to_string(), &other.input);
    let sink = format!("{QUICK}\n[[sink]]\ntype = 'kafka'\ntopic = '{}'", team.output);
    let settings = format!("include = '.*', fail_on = '{foreign}'");
    for source in
        ["pattern = '.*'".into(), format!("provider = {{ plugin = '{provider}', settings = {{ {settings} }} }}")]
    {
        team.deploy(&server, &format!("source.{source}\n{sink}")).succeeds();
        team.live_version();
        team.group("orders").wait_until_caught_up(&team.input);
        assert_eq!(team.group("orders").committed(foreign), [NO_COMMIT]);
    }
    assert!(!team.output.values().contains(&"secret".into()));
    assert!(!team.spout(&server, "logs orders").stdout().contains(&other.name));
}

#[test]
fn a_template_can_neither_write_nor_create_another_tenants_topic() {
    let (team, other) = (Team::new(), Team::new());
    let server = Server::start(&format!("{team}{other}"));
    let dead = Kafka::shared().topic_named(format!("{}.dead", team.name), 1);
    let unmade = Kafka::shared().missing_topic(format!("{}.unmade", other.name));
    let routed = [&other.output, &unmade, &team.output];
    team.input.produce(routed.map(|topic| Record::new("v").key(topic.name())));
    let sink = "[[sink]]\ntype = 'kafka'\ntopic = '{route}'\ncreate = true";
    let top = format!("{}\nretry.attempts = 1\ndead_letter.topic = '{dead}'", team.reading());
    team.deploy(&server, &format!("{top}\n{}{sink}", scripted("route = '{key}'"))).succeeds();

    team.group("orders").wait_for_commits(&team.input, &[3]);
    assert_eq!((other.output.ends(), unmade.exists(), team.output.values().is_empty()), (vec![0], false, false));
    let reasons: Vec<_> =
        dead.read().iter().map(|letter| letter.header_text("spout.error").unwrap().to_owned()).collect();
    assert!(reasons.len() == 2 && reasons.iter().all(|reason| reason.contains("may not write")), "{reasons:?}");
}

#[test]
fn group_and_transactional_ids_cannot_be_another_tenants() {
    let (team, other) = (Team::new(), Team::new());
    let server = Server::start(&format!("{team}{other}"));
    let exactly = "guarantee = 'exactly-once'";
    other.deploy(&server, &other.copying(exactly)).succeeds();
    other.live_version();
    let id = format!("{}.orders", other.name);
    let ids = format!("{exactly}\nkafka.'group.id' = '{id}'\nkafka.'transactional.id' = '{id}'");
    team.deploy(&server, &team.copying(&ids)).succeeds();

    team.live_version();
    other.live_version();
    team.group(&id).wait_for_commits(&team.input, &[1]);
    assert_eq!(other.group("orders").committed(&team.input), [NO_COMMIT]);
    assert_eq!((other.group("orders").members().len(), &other.status(&server)["restarts"]), (1, &json!(0)));
}

#[test]
fn an_http_sink_posts_under_the_tenants_prefixes_only() {
    let (team, endpoint) = (Team::new(), Endpoint::start(|_| Answer::Status(200)));
    let server = Server::start(&format!("{team}http = ['{}/ours/']", endpoint.url()));
    let posting = |path| format!("{}\n[[sink]]\ntype = 'http'\nurl = '{}{path}'", team.reading(), endpoint.url());
    team.input.produce(["a"]);
    for path in ["/theirs/", "/ours/../theirs/", "/ours-too"] {
        team.deploy(&server, &posting(path)).exits_with(2).logged("may not post");
    }
    team.deploy(&server, &posting("/ours/hook")).succeeds();
    team.group("orders").wait_for_commits(&team.input, &[1]);
    assert_eq!(endpoint.requests().len(), 1);
}

#[test]
fn variables_and_paths_are_the_clients_and_never_the_servers() {
    let team = Team::new();
    let mut server = Server::start(&team.to_string());
    server.restart_with(server.command().env("WHOSE", "server"));
    server.write("orders.toml", team.marking("${WHOSE}"));
    team.spout(&server, "deploy orders.toml").exits_with(2).logged("WHOSE is not set");
    Spout::spawn(server.client(&team.token).args(["deploy", "orders.toml"]).env("WHOSE", "client")).succeeds();
    assert_eq!(team.live_version(), "client");
    team.deploy(&server, &team.marking("$${WHOSE}")).succeeds();
    assert_eq!(team.live_version(), "${WHOSE}");

    // The server could open these paths, but they were not uploaded.
    let put = |name: &str, body: serde_json::Value| {
        server.request("PUT", &format!("/v1/pipelines/{name}"), Some(&team.token), body.to_string())
    };
    let files = format!("[[transform]]\nplugin = 'a'\nfiles.f = '{}'", server.folder().join("host.toml").display());
    for text in [team.marking("1"), team.copying(&files)] {
        let (status, body) = put("orders", json!({ "pipeline": text, "files": { "a": "" } }));
        assert!(status == 400 && body.contains("not among the uploaded files"), "{status} {body}");
    }
    for name in ["..", "..%2Fescaped", "%2Fescaped", "a%0Ab"] {
        let (status, body) = put(name, json!({ "pipeline": team.copying("") }));
        assert!(status == 400 && body.contains("a pipeline's name"), "{name}: {status} {body}");
    }
    assert_eq!(team.names(&server), ["orders"]);
}

#[test]
fn a_deploy_that_cannot_fit_is_refused() {
    let team = Team::new();
    let server = Server::start(&format!("{team}memory = '32MiB'\nmax_pipelines = 1"));
    team.deploy(&server, &team.copying(&scripted("configure = '!allocate:50000000'"))).exits_with(2).logged("memory");
    team.deploy(&server, &team.marking("1")).succeeds();
    team.deploy(&server, &team.copying("name = 'second'")).exits_with(2).logged("at most");
    assert_eq!(team.live_version(), "1");
}
