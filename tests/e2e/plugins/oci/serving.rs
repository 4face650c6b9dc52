//! Servers, which pull for their tenants.

use spouthost_tests::{Answer, Kafka, Server, Topic, unique, wait_until, wait_until_eq};

use super::logins::Hub;
use super::registry::digest_of;
use super::*;
use crate::support::tenants::{ACME, GLOBEX};

const ORDERS: &str = "/v1/pipelines/orders";

/// A tenant that may use any topic. `keys` is the rest of its table.
pub(super) fn tenant(name: &str, keys: &str) -> String {
    format!("[tenant.{name}]\ntoken = 'the-token-of-{name}'\nread = ['.*']\nwrite = ['.*']\n{keys}\n")
}

/// A pipeline with these stages, in a group of its own.
pub(super) fn text(input: &Topic, plugins: &[&str]) -> String {
    let stages: String = plugins.iter().map(|plugin| format!("[[transform]]\nplugin = '{plugin}'\n")).collect();
    let kafka = format!("kafka = {{ 'group.id' = '{input}', 'heartbeat.interval.ms' = 300 }}");
    format!("{kafka}\nsource.topics = ['{input}']\nsink = [{{ type = 'drop' }}]\n{stages}")
}

pub(super) fn spout(server: &Server, token: &str, line: &str) -> Spout {
    server.spout(token, line.split(' '))
}

pub(super) fn deploy(server: &Server, token: &str, text: &str) -> Spout {
    server.write("orders.toml", text);
    spout(server, token, "deploy orders.toml")
}

pub(super) fn status(server: &Server) -> Value {
    serde_json::from_str(&server.request("GET", ORDERS, Some(ACME), "").1).unwrap()
}

#[track_caller]
fn wait_for_plugin(server: &Server, name: &str) {
    wait_until_eq("the plugin", || status(server)["plugins"][0]["current"]["sha256"].clone(), sha256(wasm(name)));
}

#[test]
fn a_moved_tag_changes_no_revision_after_a_restart_or_a_rollback() {
    let (registry, input) = (OciRegistry::open(), Kafka::shared().topic(1));
    let mut server = Server::start(&tenant("acme", &format!("oci = ['{}/acme']", registry.host)));
    let (first, tag) = (registry.push("acme/stage:live", wasm("passthrough")), registry.reference("acme/stage:live"));
    let deployed = deploy(&server, ACME, &text(&input, &[&tag]));
    assert_eq!(deployed.succeeds().stdout(), format!("pipeline orders: started\n  pinned {first}\n"));
    assert!(deploy(&server, ACME, &text(&input, &[&tag])).succeeds().stdout().contains("unchanged"));

    let second = registry.push("acme/stage:live", wasm("scripted"));
    assert!(spout(&server, ACME, "deploy orders.toml --dry-run").succeeds().stdout().contains(&second));
    server.process().stop();
    server.restart();
    wait_for_plugin(&server, "passthrough");
    // The console sends this back when a setting is edited.
    let file = server.get(ACME, &format!("{ORDERS}/file"));
    let edited = json!({ "pipeline": file["pipeline"], "stored": file["files"] }).to_string();
    let answer: Value = serde_json::from_str(&server.request("PUT", ORDERS, Some(ACME), edited).1).unwrap();
    assert_eq!((&answer["change"], &answer["pinned"]), (&json!("unchanged"), &json!([first])));

    let deployed = deploy(&server, ACME, &text(&input, &[&tag]));
    assert_eq!(deployed.succeeds().stdout(), format!("pipeline orders: swapped\n  pinned {second}\n"));
    wait_for_plugin(&server, "scripted");
    let third = registry.push("acme/stage:live", wasm("redact"));
    spout(&server, ACME, &format!("swap orders {tag} --set fields=a --rehearse 100ms")).succeeds();
    let swapped = spout(&server, ACME, &format!("swap orders {tag} --set fields=a")).succeeds().stdout();
    assert!(swapped.ends_with(&format!("{:.12}\n  pinned {third}\n", sha256(wasm("redact")))), "{swapped}");

    registry.freeze();
    server.process().stop();
    fs::remove_dir_all(server.folder().join("state/uploads")).unwrap();
    server.restart();
    wait_for_plugin(&server, "redact");
    assert!(spout(&server, ACME, "rollback orders --to 1").succeeds().stdout().contains(&first));
    wait_for_plugin(&server, "passthrough");
    spout(&server, ACME, "rollback orders --to 3").succeeds();
    deploy(&server, ACME, &text(&input, &[&second])).succeeds();
    wait_for_plugin(&server, "scripted");
    let history = spout(&server, ACME, "history orders").succeeds().stdout();
    assert!([first, second, third].iter().all(|pinned| history.contains(&format!("pinned {pinned}"))), "{history}");
}

#[test]
fn only_the_server_that_is_asked_pulls_for_a_fleet() {
    let (registry, input, topic) = (OciRegistry::open(), Kafka::shared().topic(2), unique("_spout"));
    let _topics = ["", ".files", ".calls"].map(|end| Kafka::shared().missing_topic(format!("{topic}{end}")));
    let start = |name: &str, keys: &str| {
        let fleet = format!("fleet = {{ topic = '{topic}', secret = 'the-secret-of-the-fleet', name = '{name}' }}");
        Server::start(&format!("{fleet}\n{}", tenant("acme", keys)))
    };
    let (first, tag) = (registry.push("stage:live", wasm("passthrough")), registry.reference("stage:live"));
    let asked = start("asked", &format!("oci = ['{}']", registry.host));
    deploy(&asked, ACME, &text(&input, &[&tag])).succeeds();
    registry.push("stage:live", wasm("scripted"));

    let late = start("late", "");
    wait_until("both servers", || status(&asked)["servers"][1]["state"] == "running");
    let has = |name| late.folder().join("state/tenants/acme/orders").join(sha256(wasm(name))).exists();
    assert_eq!([has("passthrough"), has("scripted")], [true, false]);
    spout(&asked, ACME, &format!("swap orders {tag} --rehearse 100ms")).succeeds();
    assert!(spout(&asked, ACME, &format!("swap orders {tag}")).succeeds().stdout().contains("on asked, late"));
    late.process().wait_for_log(&format!("swapped in plugin stage version {:.12}", sha256(wasm("scripted"))));
    asked.process().stop();
    assert!(spout(&late, ACME, "rollback orders").succeeds().stdout().contains(&first));
    wait_for_plugin(&late, "passthrough");
    assert!(spout(&late, ACME, "history orders").succeeds().stdout().contains(&format!("pinned {first}")));
}

#[test]
fn a_watched_files_tag_keeps_its_digest_until_the_file_names_another() {
    let (registry, input) = (OciRegistry::open(), Kafka::shared().topic(1));
    let (first, tag) = (registry.push("stage:live", wasm("passthrough")), registry.reference("stage:live"));
    let mut server = Server::start(&tenant("acme", &format!("pipelines = 'ours'\noci = ['{}']", registry.host)));
    server.write("ours/orders.toml", text(&input, &[&tag]));
    wait_for_plugin(&server, "passthrough");
    let second = registry.push("stage:live", wasm("scripted"));
    server.process().stop();
    server.write("ours/orders.toml", format!("# edited\n{}", text(&input, &[&tag])));
    server.restart();
    wait_until("the edit", || status(&server)["revision"] == 2);
    assert!(spout(&server, ACME, "history orders --file").succeeds().stdout().contains(&first));
    server.write("ours/orders.toml", text(&input, &[&second]));
    wait_for_plugin(&server, "scripted");
}

#[test]
fn no_route_pulls_what_the_tenant_is_not_listed_for() {
    let (registry, input) = (Endpoint::start(|_| Answer::Status(404)), Kafka::shared().topic(1));
    let host = host_of(&registry);
    let listed = format!("oci = ['{host}/acme']");
    let watched = tenant("watched", &format!("pipelines = 'ours'\n{listed}"));
    let server = Server::start(&[tenant("acme", &listed), tenant("globex", ""), watched].concat());
    for (token, name) in [(ACME, "acme-secret/a:1"), (GLOBEX, "acme/a:1")] {
        deploy(&server, token, &text(&input, &["builtin:passthrough"])).succeeds();
        let reference = format!("oci://{host}/{name}");
        let body = json!({ "pipeline": text(&input, &[&reference]) }).to_string();
        let provided = format!("source.provider.plugin = '{reference}'\nsink = [{{ type = 'drop' }}]");
        for (method, route, body) in [
            ("PUT", "", &*body),
            ("PUT", "?dry_run=true", &body),
            ("PUT", "", &json!({ "pipeline": provided }).to_string()),
            ("POST", "/rehearse-file", &body),
            ("POST", &format!("/swap?plugin={reference}"), ""),
            ("POST", &format!("/rehearse?plugin={reference}"), ""),
        ] {
            let (status, answer) = server.request(method, &format!("{ORDERS}{route}"), Some(token), body);
            assert!(status == 400 && answer.contains("the server may not pull it"), "{route}: {answer}");
        }
    }
    server.write("ours/orders.toml", text(&input, &[&format!("oci://{host}/globex/a:1")]));
    server.process().wait_for_log("the server may not pull it");
    assert_eq!(registry.requests().len(), 0);
    deploy(&server, ACME, &text(&input, &[&format!("oci://{host}/acme/a:1")])).exits_with(2).logged("no such tag");
}

#[test]
fn a_tenant_gets_no_private_image_by_anothers_login_or_its_digest() {
    let (registry, input) = (OciRegistry::private(), Kafka::shared().topic(1));
    let (host, pinned) = (&registry.host, registry.push("acme/stage:1", wasm("passthrough")));
    registry.push("globex/own:1", wasm("scripted"));
    let (logins, none) = (Puller::with_config(logged_in(host, PASSWORD)), Puller::new());
    let initech = tenant("initech", &format!("oci = ['{host}']\ndocker_config = {:?}", none.home.path()));
    let [acme, globex] = ["acme", "globex"].map(|name| tenant(name, &format!("oci = ['{host}/{name}']")));
    let mut server = Server::start(&[acme, globex, initech].concat());
    server.restart_with(server.command().env("DOCKER_CONFIG", logins.home.path().join(".docker")));
    deploy(&server, ACME, &text(&input, &[&pinned])).succeeds();

    let as_its_own = registry.reference(&format!("globex/own@sha256:{}", digest_of(&pinned)));
    for (token, reference, why) in [
        (GLOBEX, &pinned, "may not pull"),
        (GLOBEX, &as_its_own, "no such digest"),
        ("the-token-of-initech", &pinned, "wants a login"),
    ] {
        deploy(&server, token, &text(&input, &[reference])).exits_with(2).logged(why);
    }
    assert_eq!(server.get(GLOBEX, &format!("/v1/files/{}", sha256(wasm("passthrough"))))["stored"], false);

    // What a tenant uploads under a reference does not pass for what was pulled.
    let files = json!({ &as_its_own: BASE64_STANDARD.encode(wasm("scripted")) });
    let as_data = format!("{}files.a = '{as_its_own}'", text(&input, &["builtin:passthrough"]));
    for (text, why) in [(text(&input, &[&as_its_own]), "no such digest"), (as_data, "only a `plugin`")] {
        let (_, answer) =
            server.request("PUT", ORDERS, Some(GLOBEX), json!({ "pipeline": text, "files": files }).to_string());
        assert!(answer.contains(why), "{answer}");
    }
}

#[test]
fn a_registry_leads_a_server_only_to_the_hosts_that_are_listed() {
    let (hub, input, logins) = (Hub::start(), Kafka::shared().topic(1), Puller::new());
    let [registry, tokens, layers] = [&hub.registry, &hub.tokens, &hub.layers].map(host_of);
    let allowing = |hosts: &[&str]| {
        let folder = logins.home.path();
        tenant("acme", &format!("oci = ['{registry}']\noci_redirects = {hosts:?}\ndocker_config = {folder:?}"))
    };
    let (server, text) = (Server::start(&allowing(&[])), text(&input, &[&hub.reference("public")]));
    deploy(&server, ACME, &text).exits_with(2).logged(format!("leads on to {tokens}")).logged("`oci_redirects`");
    assert_eq!(hub.tokens.requests().len(), 0);
    server.reload(&allowing(&[&tokens]));
    deploy(&server, ACME, &text).exits_with(2).logged(format!("leads on to {layers}"));
    assert_eq!(hub.layers.requests().len(), 0);
    server.reload(&allowing(&[&tokens, &layers, &hub.origin.host]));
    deploy(&server, ACME, &text).succeeds();
}

#[test]
fn a_registry_that_stalls_holds_up_no_other_tenant_and_no_shutdown() {
    let (registry, input) = (Endpoint::start(|_| Answer::NotYet), Kafka::shared().topic(1));
    let host = host_of(&registry);
    let mut server = Server::start(&[tenant("acme", &format!("oci = ['{host}']")), tenant("globex", "")].concat());
    // The pull would outlast this test's patience.
    server.restart_with(server.command().env("SPOUT_OCI_TIMEOUT", "5m"));
    server.write("stalled.toml", text(&input, &[&format!("oci://{host}/a:1")]));
    let stalled = Spout::spawn(server.client(ACME).args(["deploy", "stalled.toml"]));
    wait_until("the pull", || !registry.requests().is_empty());
    deploy(&server, GLOBEX, &text(&input, &[])).succeeds();
    server.process().stop();
    stalled.exits_with(1);
}
