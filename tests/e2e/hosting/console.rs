//! The web console, in headless Chromium. The scripts in tests/node/console do the clicking; these are their worlds.

use std::io::{self, Write};
use std::process::Command;
use std::thread;
use std::time::Duration;

use serde_json::{Value, json};
use spouthost_tests::*;

use crate::support::http::{OK, switch};
use crate::support::tenants::{ACME, GLOBEX, deploy, two_tenants};

const OPERATOR: &str = "the-token-of-an-operator";
const VIEWER: &str = "the-token-of-a-viewer";
const MARKUP: &str = r#"<img src=x onerror="document.title='owned'"><b id="owned">"#;
/// The cue that comes five times a second, for a test that keeps records flowing.
const TICK: &str = "tick";

/// Runs a script to its end. Each line that it prints is a cue, and it waits until `act` has dealt with that.
fn browse(script: &str, url: &str, mut world: Value, mut act: impl FnMut(&str)) {
    world["url"] = url.into();
    world["screenshots"] = json!(root().join("target/console"));
    let (stdin, mut replies) = io::pipe().unwrap();
    let script = root().join(format!("tests/node/console/{script}.mjs"));
    let browser = Spout::spawn(Command::new("node").arg(script).arg(world.to_string()).stdin(stdin));
    let mut answered = 0;
    // The script's own waits have deadlines.
    while browser.is_running() {
        if let Some(cue) = browser.stdout().split_inclusive('\n').nth(answered).and_then(|it| it.strip_suffix('\n')) {
            act(cue);
            writeln!(replies).unwrap();
            answered += 1;
        }
        act(TICK);
        thread::sleep(Duration::from_millis(200));
    }
    browser.succeeds();
}

/// The table of a tenant that may read the topics that match `read`.
fn acme(read: &str) -> String {
    format!(
        "[tenant.acme]\nread = ['{read}']\nwrite = ['.*']\ntokens.ci = '{ACME}'\n\
         tokens.duty = {{ token = '{OPERATOR}', role = 'operator' }}\n\
         tokens.support = {{ token = '{VIEWER}', role = 'viewer' }}\n"
    )
}

fn deploy_text(server: &Server, name: &str, text: &str) {
    server.write("scripted.wasm", std::fs::read(plugin("scripted")).unwrap());
    server.write(&format!("{name}.toml"), text);
    server.spout(ACME, ["deploy", &format!("{name}.toml")]).succeeds();
}

#[test]
fn trouble_comes_first_and_every_stuck_record_has_remedies() {
    let (server, kafka) = (two_tenants(), Kafka::shared());
    let (input, idle, letters) = (kafka.topic(50), kafka.topic(1), kafka.topic(1));
    input.produce((44..50).map(|partition| Record::new(format!("{MARKUP} {partition} !quote")).partition(partition)));
    let stuck = deploy(&server, ACME, &input, &format!("dead_letter.topic = '{letters}'\nretry.give_up = 'stop'"));
    let healthy = unique(&format!("a-very-{}", "long".repeat(12)));
    deploy_text(&server, &healthy, &format!("source.topics = ['{idle}']\nsink = [{{ type = 'drop' }}]"));
    let world = json!({
        "acme": ACME, "globex": GLOBEX, "admin": ADMIN_TOKEN, "markup": MARKUP, "topic": input.name(),
        "stuck": stuck, "healthy": healthy, "other": deploy(&server, GLOBEX, &idle, ""),
    });

    browse("stuck", server.url(), world, |cue| {
        if cue == "withdraw" {
            server.reload(&acme(".*"));
        }
    });
    assert_eq!(letters.values(), [format!("{MARKUP} 46 !quote")]);
}

#[test]
fn records_rehearsals_and_swaps_are_shown_as_they_are() {
    let (server, kafka, name) = (Server::start(&acme(".*")), Kafka::shared(), unique("orders"));
    let (input, producer) = (kafka.topic(1), kafka.producer(&[]));
    let stage = |name, more| format!("{{ name = '{name}', plugin = 'scripted.wasm', settings = {{ {more} }} }}");
    let stages = [stage("first", "markers = false"), stage("second", "markers = false, timestamp = 9007199254740993")];
    let text = format!("source.topics = ['{input}']\ntransform = [{}]\nsink = [{{ type = 'drop' }}]", stages.join(","));
    deploy_text(&server, &name, &text);
    let records = [
        Record::tombstone().key(7_i64.to_be_bytes()),
        Record::new("null").key([0xff, 0xfe]),
        Record::new("").header("trace", "abc"),
        Record::new("invoice\u{202e}fdp.exe"),
        Record::new(MARKUP).key(MARKUP),
    ];
    let world = json!({
        "token": ACME, "pipeline": name, "markup": MARKUP, "scripted": plugin("scripted"), "folder": server.folder(),
    });

    browse("plugins", server.url(), world, |cue| match cue {
        TICK => _ = producer.send(&input, records.clone()),
        "send a marked record" => input.produce(["!invalid"]),
        "forbid its topic" => server.reload(&acme("none")),
        "allow its topic" => server.reload(&acme(".*")),
        _ => panic!("no such cue: {cue}"),
    });
}

#[test]
fn old_data_is_never_shown_as_live() {
    let (kafka, name, (release, is_released)) = (Kafka::shared(), unique("orders"), switch());
    let endpoint = Endpoint::start(move |_| if is_released() { OK } else { Answer::NotYet });
    let (proxy, input) = (Proxy::to_kafka(&kafka), kafka.topic(1));
    let reach = format!("http = ['{}']\nkafka.'bootstrap.servers' = '{}'", endpoint.url(), proxy.servers());
    let server = Server::start(&format!("{}{reach}", acme(".*")));
    let patient = "commit.drain = '1m'\nretry.timeout = '10m'";
    deploy_text(&server, &name, &format!("source.topics = ['{input}']\n{patient}\n{}", endpoint.sink("")));

    browse("outages", server.url(), json!({ "token": ACME, "pipeline": name }), |cue| match cue {
        TICK => {}
        "freeze" => _ = server.process().signal(Signal::STOP),
        "thaw" => _ = server.process().signal(Signal::CONT),
        "cut Kafka off" => proxy.refuse(),
        "let Kafka back" => proxy.heal(),
        "drain" => {
            input.fill(1);
            wait_until("a request", || !endpoint.requests().is_empty());
            server.process().signal(Signal::TERM);
        }
        "finish the drain" => {
            release();
            server.process().wait();
        }
        _ => panic!("no such cue: {cue}"),
    });
}

#[test]
fn a_change_is_shown_before_it_is_made_and_only_offered_to_who_may_make_it() {
    let (kafka, name, endpoint) = (Kafka::shared(), unique("orders"), Endpoint::start(|_| OK));
    let (input, producer, credential) = (kafka.topic(1), kafka.producer(&[]), unique("Bearer credential"));
    let globex = format!("[tenant.globex]\ntoken = '{GLOBEX}'\nread = ['.*']\npipelines = 'watched'");
    let server = Server::start(&format!("{}http = ['{}']\n{globex}", acme(".*"), endpoint.url()));
    let (source, watched) = (format!("source.topics = ['{input}']"), unique("watched"));
    server
        .write(&format!("watched/{watched}.toml"), format!("{source}\nsamples = false\nsink = [{{ type = 'drop' }}]"));
    let stage = "[[transform]]\nname = 'mark'\nplugin = 'scripted.wasm'\nsettings = { header = 'version=1' }";
    let sink = endpoint.sink(&format!("headers = {{ authorization = '{credential}' }}"));
    deploy_text(&server, &name, &format!("{source}\ncommit.interval = '100ms'\n\n{stage}\n\n{sink}"));
    let world = json!({
        "deployer": ACME, "operator": OPERATOR, "viewer": VIEWER, "pipeline": name, "markup": MARKUP,
        "credential": credential, "watched": { "token": GLOBEX, "pipeline": watched },
    });

    browse("changes", server.url(), world, |_| _ = producer.send(&input, ["{}"]));
    let requests = endpoint.requests();
    assert!(!requests.is_empty() && requests.iter().all(|request| request.header("authorization") == credential));
}

#[test]
fn a_fleet_shows_each_server_and_who_is_behind() {
    let (kafka, name) = (Kafka::shared(), unique("orders"));
    let (journal, input, output) = (kafka.missing_topic(unique("fleet")), kafka.topic(4), kafka.topic(1));
    let host = |name, write| {
        let fleet = format!("[fleet]\ntopic = '{journal}'\nsecret = 'the-secret-of-the-fleet'\nname = '{name}'\n");
        fleet + &acme(".*").replace("write = ['.*']", write)
    };
    let (a, b) = (Server::start(&host("a", "write = ['.*']")), Server::start(&host("b", "")));
    // The session outlasts the test, so a frozen server keeps its partitions.
    let group = "kafka.'heartbeat.interval.ms' = 300\nkafka.'session.timeout.ms' = 240000";
    let source = format!("source.topics = ['{input}']\n{group}");
    deploy_text(&a, &name, &format!("{source}\nsink = [{{ type = 'drop' }}]"));
    let forbidden = format!("{source}\nsink = [{{ type = 'kafka', topic = '{output}' }}]");

    browse("fleet", a.url(), json!({ "token": ACME, "pipeline": name, "forbidden": forbidden }), |cue| match cue {
        TICK => {}
        "let b write" => b.reload(&host("b", "write = ['.*']")),
        "freeze b" => _ = b.process().signal(Signal::STOP),
        _ => panic!("no such cue: {cue}"),
    });
}

#[test]
fn dead_letters_are_listed_and_redriven() {
    let (server, kafka, name) = (Server::start(&acme(".*")), Kafka::shared(), unique("orders"));
    let (input, letters) = (kafka.topic(1), kafka.topic(1));
    let output = kafka.topic_with(1, &[("cleanup.policy", "compact")]);
    input.produce([Record::new(format!("{MARKUP} !quote")).key("replaced")]);
    input.produce((0..21).map(|key| Record::new("!invalid").key(key.to_string())));
    input.produce([Record::new("newer").key("replaced")]);
    let text = |markers| {
        format!(
            "source.topics = ['{input}']\ndead_letter.topic = '{letters}'\nsink = [{{ type = 'kafka', topic = '{output}' }}]\n\
             transform = [{{ plugin = 'scripted.wasm', settings = {{ markers = {markers} }} }}]"
        )
    };
    deploy_text(&server, &name, &text(true));
    letters.wait_for_records(22);
    let given_up = || server.get(ACME, &format!("/v1/pipelines/{name}"))["live"]["totals"]["given_up"].clone();
    wait_until_eq("the records given up", given_up, 22);
    let world = json!({ "operator": OPERATOR, "viewer": VIEWER, "pipeline": name, "markup": MARKUP });

    browse("letters", server.url(), world, |cue| match cue {
        TICK => {}
        "send a bad record" => {
            input.produce([Record::new("!invalid").key("late")]);
            letters.wait_for_records(23);
        }
        "mend the plugin" => deploy_text(&server, &name, &text(false)),
        _ => panic!("no such cue: {cue}"),
    });
    let values = output.values();
    assert_eq!((values.len(), values.iter().filter(|value| *value == "!invalid").count()), (23, 22));
}

#[test]
fn a_single_pipeline_is_offered_only_what_it_has() {
    let input = Kafka::shared().topic(1);
    let pipeline = Pipeline::reading(&input).with("sink = [{ type = 'drop' }]");
    let single = Spout::spawn(pipeline.command().args(["--listen", "0"]).env("SPOUT_TOKEN", ACME));
    browse("single", &listening_on(&single), json!({ "token": ACME, "pipeline": pipeline.name() }), |_| {});
}
