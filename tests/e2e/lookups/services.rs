//! Lookups over HTTP.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use serde_json::json;
use spouthost_tests::{
    ADMIN_TOKEN, Answer, Endpoint, Kafka, Request, Server, holds_for, key_file, request, unique, wait_for,
};

use super::{customers, enriching, orders};
use crate::support::author::printed;
use crate::support::tenants::ACME;
use crate::support::{A_WHILE, Watched};

fn echo(request: &Request) -> Answer {
    Answer::Json(request.uri.to_string().into())
}

fn url(endpoint: &Endpoint) -> String {
    format!("url = '{}/c/{{by}}'", endpoint.url())
}

#[test]
fn a_batchs_requests_run_side_by_side_and_its_order_is_kept() {
    // The first request is answered only after seven later ones have been.
    let answered = Arc::new(AtomicUsize::new(0));
    let endpoint = Endpoint::start(move |request| match request.uri.path() {
        "/c/100" if answered.load(SeqCst) < 7 => Answer::NotYet,
        path => {
            answered.fetch_add(usize::from(path.len() == "/c/100".len()), SeqCst);
            echo(request)
        }
    });
    let (input, pipeline) =
        enriching(&format!("{}, concurrency = 8, headers.authorization = 'Bearer x'", url(&endpoint)));
    input.produce(orders(0..200));
    assert_eq!(
        customers(pipeline.bounded().run().succeeds(), 200),
        json!(Vec::from_iter((0..200).map(|id| format!("/c/{id}"))))
    );
    let requests = endpoint.requests();
    assert!(
        requests.len() == 200
            && requests.iter().all(|it| it.method == "GET" && it.header("authorization") == "Bearer x")
    );
}

#[test]
fn each_answer_has_its_meaning_and_a_record_cannot_leave_its_place_in_the_url() {
    let (elsewhere, letters) = (Endpoint::start(echo), Kafka::shared().topic(1));
    let location = elsewhere.url();
    let endpoint = Endpoint::start(move |request| match request.uri.path() {
        "/c/absent" => Answer::Status(404),
        "/c/bad" => Answer::Status(400),
        "/c/broken" => Answer::Status(500),
        "/c/moved" => Answer::WithHeader(302, "location", location.clone()),
        "/c/huge" => Answer::WithBody(200, "1".repeat((1 << 20) + 1)),
        _ => echo(request),
    });
    let (input, pipeline) = enriching(&url(&endpoint));
    input.produce(orders(["absent", "bad", "broken", "moved", "huge", "..", "../a?b#c"]));
    let spout = pipeline.dead_letters(&letters).with("retry.attempts = 2").bounded().run();
    assert_eq!(customers(spout.succeeds(), 2), json!([null, "/c/..%2Fa%3Fb%23c"]));
    let reasons = ["400 Bad Request", "500 Internal", "redirects are not followed", "more than 1 MiB", "only dots"];
    let letters = letters.read();
    assert_eq!(letters.len(), reasons.len());
    for (letter, reason) in letters.iter().zip(reasons) {
        assert!(letter.header_text("spout.error").unwrap().contains(reason), "{letter:?}");
    }
    assert!(elsewhere.requests().is_empty());
    spout.never_logged("/c/");
}

#[test]
fn a_service_that_is_down_is_waited_for_and_costs_no_attempt() {
    let asked = Arc::new(AtomicUsize::new(0));
    let endpoint = Endpoint::closed(move |request| match asked.fetch_add(1, SeqCst) {
        0 => Answer::Status(503),
        1 => Answer::WithHeader(429, "retry-after", "1".into()),
        2 => Answer::HangUp,
        3 => Answer::After(A_WHILE),
        _ => echo(request),
    });
    let (input, pipeline) = enriching(&format!("{}, timeout = '500ms'", url(&endpoint)));
    input.produce(orders(0..3));
    let watched = Watched::start(&pipeline.with("retry = { attempts = 1, give_up = 'skip' }"));
    watched.wait_for_status(&["lookup", "unavailable", "cannot connect"]);
    holds_for(A_WHILE, "no output", || watched.spout.tuples().is_empty());
    endpoint.open();
    assert_eq!(customers(&watched.spout, 3), json!(["/c/0", "/c/1", "/c/2"]));
    watched.spout.stop().never_logged("gave up");
}

#[test]
fn answers_and_misses_are_cached_and_the_metrics_count_the_hits() {
    let endpoint =
        Endpoint::start(|request| if request.uri.path() == "/c/2" { Answer::Status(404) } else { echo(request) });
    let (input, pipeline) = enriching(&format!("{}, cache = '1h'", url(&endpoint)));
    input.produce(orders([1, 2]));
    let watched = Watched::start(&pipeline);
    watched.spout.wait_for_tuples(2);
    input.produce(orders([1, 2, 1]));
    assert_eq!(customers(&watched.spout, 5), json!(["/c/1", null, "/c/1", null, "/c/1"]));
    assert_eq!(endpoint.requests().len(), 2);
    let (_, metrics) = request(&watched.url, "GET", "/metrics", Some(ADMIN_TOKEN), "");
    let hits = format!(r#"spout_lookup_cache_hits_total{{pipeline="{}",stage="lookup"}} 3"#, pipeline.name());
    assert!(metrics.contains(&hits), "{metrics}");
}

#[test]
fn a_post_sends_the_value_over_tls() {
    let endpoint = Endpoint::start_tls(|request| {
        Answer::WithBody(200, format!("[\"{}\",{}]", request.method, str::from_utf8(&request.body).unwrap()))
    });
    let (input, pipeline) = enriching(&format!(
        "url = '{}/score', method = 'POST', ca = '{}'",
        endpoint.url(),
        key_file("ca.crt").display()
    ));
    input.produce(orders([7]));
    assert_eq!(customers(pipeline.bounded().run().succeeds(), 1), json!([["POST", { "customer_id": 7 }]]));
}

#[test]
fn a_rehearsal_makes_no_calls_of_its_own() {
    let endpoint = Endpoint::start(echo);
    let (input, pipeline) = enriching(&url(&endpoint));
    let watched = Watched::start(&pipeline);
    watched.spout.wait_for_log("assigned");
    let mut sent = 0;
    let mut rehearse_once = |setting: &str| {
        let rehearsal = watched.call("swap", &["builtin:lookup", "--set", setting, "--rehearse", "1s", "--json"]);
        while rehearsal.is_running() {
            input.produce(orders([sent]));
            sent += 1;
            watched.spout.wait_for_tuples(sent);
        }
        printed(&rehearsal).remove(0)
    };
    let mut rehearse = |setting: &str| {
        let has_seen = |report: &serde_json::Value| report["records"] != 0 || report["missed"] != 0;
        wait_for("a rehearsal that saw records", || Some(rehearse_once(setting)).filter(has_seen))
    };
    let report = rehearse("lookup.into=client");
    assert!(report["changed"].as_u64() > Some(0) && report["changed"] == report["records"], "{report}");
    assert!(report["samples"][0]["candidate"].to_string().contains(r#"\"client\":\"/c/"#), "{report}");
    let report = rehearse(&format!("lookup.url={}/other/{{by}}", endpoint.url()));
    assert!(report["records"] == 0 && report["missed"].as_u64() > Some(0), "{report}");
    assert_eq!(endpoint.requests().len(), sent);
}

#[test]
fn a_tenant_reaches_only_its_prefixes_even_by_a_swap_or_after_a_reload() {
    let (endpoint, input, name) = (Endpoint::start(echo), Kafka::shared().topic(1), unique("orders"));
    let acme = |path| format!("[tenant.acme]\ntoken = '{ACME}'\nread = ['.*']\nhttp = ['{}/{path}/']", endpoint.url());
    let server = Server::start(&acme("c"));
    let deploy = |path: &str| {
        let lookup = format!("lookup = {{ url = '{}/{path}', by = 'customer_id', into = 'customer' }}", endpoint.url());
        server.write(
            &format!("{name}.toml"),
            format!("source.topics = ['{input}']\nsink = [{{ type = 'drop' }}]\n[[transform]]\n{lookup}"),
        );
        server.spout(ACME, ["deploy", &format!("{name}.toml")])
    };
    deploy("admin/{by}").exits_with(2).logged("may not call this URL");
    deploy("{by}/x").exits_with(2).logged("may not call this URL");
    deploy("c/{by}").succeeds();
    let setting = format!("lookup.url={}/admin/{{by}}", endpoint.url());
    server
        .spout(ACME, ["swap", &name, "builtin:lookup", "--set", &setting])
        .exits_with(2)
        .logged("may not call this URL");
    input.produce(orders([1]));
    server.process().wait_until("a request", || endpoint.requests().len() == 1);
    server.reload(&acme("d"));
    input.produce(orders([2]));
    server.process().wait_for_log("may not call");
    holds_for(A_WHILE, "no more requests", || endpoint.requests().len() == 1);
}
