//! What an upload can cost the server, by the kernel's figure for its peak memory.

use std::thread;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::json;
use spouthost_tests::*;

use super::{Team, wasm};

const MIB: usize = 1 << 20;
const DROP: &str = "\n[[sink]]\ntype = 'drop'\n";

/// It dies past 2 GiB of memory or five minutes of CPU time.
fn capped(tenants: &str) -> Server {
    let mut server = Server::start(tenants);
    server.restart_after("ulimit -d 2097152; ulimit -t 300");
    server
}

#[track_caller]
fn assert_small(server: &Server, what: &str) {
    let peak = server.process().peak_memory() / MIB;
    assert!(peak < 256, "the server has had {peak} MiB, after {what}");
}

fn upload(text: &str, files: &[(&str, &[u8])]) -> String {
    let files = files.iter().map(|(path, bytes)| format!(r#""{path}":"{}""#, BASE64_STANDARD.encode(bytes)));
    format!(r#"{{"pipeline":{},"files":{{{}}}}}"#, json!(text), files.collect::<Vec<_>>().join(","))
}

fn list(count: usize, item: impl Fn(usize) -> String) -> String {
    (0..count).map(item).collect::<Vec<_>>().join(",")
}

fn section(id: u8, contents: &[u8]) -> Vec<u8> {
    [&[id], &number(contents.len())[..], contents].concat()
}

/// WebAssembly allows a number more bytes than it needs.
fn number(value: usize) -> [u8; 5] {
    [0, 7, 14, 21, 28].map(|shift| (value >> shift) as u8 & 0x7f | if shift < 28 { 0x80 } else { 0 })
}

fn items(count: usize, item: &[u8]) -> Vec<u8> {
    [&number(count)[..], &item.repeat(count)].concat()
}

/// A plugin that passes records on, and carries a module of this one section, with so many instances of that.
fn carrying(contents: &[u8], instances: usize) -> Vec<u8> {
    let (module, instance) = ([b"\0asm\x01\0\0\0", contents].concat(), b"\0\0\0");
    let header = b"\0asm\x0d\0\x01\0".to_vec();
    let component = [header, section(1, &module), section(2, &items(instances, instance))].concat();
    let plugin = wasm("passthrough");
    let index = components_in(&plugin);
    [plugin, section(4, &component), section(5, &items(1, &[0, index, 0]))].concat()
}

/// How many components a component holds directly.
fn components_in(component: &[u8]) -> u8 {
    let (mut rest, mut count) = (&component[8..], 0);
    while let [id, after @ ..] = rest {
        let digits = after.iter().position(|byte| byte & 0x80 == 0).unwrap() + 1;
        let size = after[..digits].iter().rev().fold(0, |size, byte| size << 7 | usize::from(byte & 0x7f));
        count += u8::from(*id == 4);
        rest = &after[digits + size..];
    }
    count
}

fn with_data(bytes: usize) -> Vec<u8> {
    carrying(&section(11, &[&[1, 1], &items(bytes, &[7])[..]].concat()), 0)
}

fn with_globals(count: usize, instances: usize) -> Vec<u8> {
    carrying(&section(6, &items(count, b"\x7f\x01\x41\0\x0b")), instances)
}

impl Team {
    /// `more` goes under `[[transform]]`.
    fn transforming(&self, more: &str) -> String {
        format!("source.topics = ['{}']\n[[transform]]\nplugin = 'p.wasm'\n{more}{DROP}", self.input)
    }

    fn put(&self, server: &Server, name: &str, body: &str) -> (u16, String) {
        server.request("PUT", &format!("/v1/pipelines/{name}"), Some(&self.token), body)
    }

    /// As many values and tables as a pipeline may have.
    fn at_the_limits(&self) -> String {
        let (tables, values) = ("{a=1},".repeat(29_000), list(220_000, |n| format!("{n:x}=1")));
        self.transforming(&format!("settings = {{ a = [{tables}], b = {{ {values} }} }}{}", "\n".repeat(400_000)))
    }
}

#[test]
fn an_upload_past_a_limit_is_refused_with_the_limit() {
    let team = Team::new();
    let server = capped(&format!("{team}memory = '64MiB'"));
    let refuse = |body: String, cause: &str| {
        let (status, answer) = team.put(&server, "orders", &body);
        assert!(status == 400 && answer.contains(cause) && answer.len() < 2000, "{cause}: {status} {answer:.2000}");
        assert_small(&server, cause);
    };
    let plugin = wasm("passthrough");
    let stage = |more: String| upload(&team.transforming(&more), &[("p.wasm", &plugin)]);
    let source = |keys: String| upload(&format!("[source]\n{keys}{DROP}"), &[]);
    let sink = |keys: String| stage(format!("[[sink]]\n{keys}"));
    let topics = |count| format!("topics = '{}'", list(count, |n| format!("{}.{n}", team.name)));

    let names = format!("files = {{ {} }}", list(60, |n| format!("f{n} = 'data'")));
    refuse(upload(&team.transforming(&names), &[("p.wasm", &plugin), ("data", &vec![0; 2 * MIB])]), "64 MiB together");
    refuse(format!(r#"{{"pipeline":"","files":{{{}}}}}"#, list(1_000_000, |n| format!(r#""{n:x}":"""#))), "4096 files");
    refuse(upload("", &[(&"a".repeat(8 * MIB), b"")]), "1024 bytes");
    refuse(upload(&"\n".repeat(5 * MIB), &[]), "4 MiB");
    refuse(format!(r#"{{"files":"{}"}}"#, "\x7f".repeat(20 * MIB)), "wrong kind");
    refuse(format!(r#"{{"{}":1}}"#, "a".repeat(8 * MIB)), "unknown field");

    refuse(stage(format!("settings.{} = [{}]", "k".repeat(450), "1,".repeat(700_000))), "250000 values");
    refuse(stage("\n".repeat(4_000_000)), "1500000 words");
    refuse(stage(format!("settings.a = [{}]", "{a.b.c=1},".repeat(100_000))), "30000 tables");
    refuse(
        stage(format!("settings.a = {}1{}", format!("{{{}a=", "a.".repeat(70)).repeat(70), "}".repeat(70))),
        "256 deep",
    );
    refuse(stage(format!("settings.{} = 1", "k".repeat(3 * MIB))), "512 bytes");
    refuse(stage(format!("settings = {{ {} }}", list(50_001, |n| format!("{n} = 1")))), "50000 settings");
    refuse(stage(format!("files = {{ {} }}", list(4097, |n| format!("{n} = '{n}'")))), "4096 files");

    refuse(source(format!("pattern = '{}'", r"\pL".repeat(80_000))), "500 classes");
    refuse(source("pattern = '(a{999}){999}'".into()), "size limit");
    refuse(source(format!("pattern = '{}'", "a".repeat(MIB))), "262144 bytes");
    refuse(source(topics(10_001)), "10000 topics");
    refuse(source(format!("topics = '{}'", list(500_000, |n| format!("{n:x}")))), "100000 names");
    refuse(source(format!("assign.a = [{}]", "1,".repeat(100_001))), "100000 partitions");
    refuse(source(format!("{}\nstart = '{{\"a\":[{}[]]}}'", topics(1), "[],".repeat(MIB))), "250000 partitions");
    refuse(source(format!("{}\nstart = '{{{}}}'", topics(1), "a.".repeat(MIB))), "1500000 words");
    refuse(source(topics(6000) + &"\n[[sink]]\ntype = 'kafka'\ntopic = '{route}{topic}'".repeat(2)), "placeholders");
    let copies = "\n[[sink]]\ntype = 'kafka'\ntopic = 'copy.{topic}'".repeat(63);
    refuse(source(topics(10_000).replace(&team.name, "copy.foreign") + &copies), "may not read");
    refuse(sink(format!("type = 'drop'\nstreams = '{}'", list(2000, |n| n.to_string()))), "1024 streams");
    refuse(sink(format!("type = 'http'\nurl = 'http://127.0.0.1/{}'", "a".repeat(MIB))), "64 KiB");

    refuse(upload(&team.transforming(""), &[("p.wasm", &with_globals(50_000, 900))]), "`limits.memory`");
    let twice = team.transforming("files = { a = 'data', b = 'data' }\nlimits.memory = '3MiB'");
    refuse(upload(&twice, &[("p.wasm", &plugin), ("data", &vec![0; 2 * MIB])]), "files together");
    let (one, other) = (with_globals(500_000, 0), with_globals(500_001, 0));
    let both = team.transforming("[[transform]]\nplugin = 'q.wasm'");
    refuse(upload(&both, &[("p.wasm", &one), ("q.wasm", &other)]), "to describe");
    assert!(team.names(&server).is_empty());
}

#[test]
fn the_largest_uploads_run_and_are_restored() {
    let team = Team::new();
    let mut server = capped(&format!("{team}memory = '64MiB'"));
    let take = |what: &str, body: String| {
        let (status, answer) = team.put(&server, "orders", &body);
        assert_eq!(status, 200, "{what}: {answer:.2000}");
        assert_small(&server, what);
    };
    let plugin = wasm("passthrough");
    take("a long pattern", upload(&format!("source.pattern = '{}'{DROP}", r"\w".repeat(120_000)), &[]));
    take("many values", upload(&team.at_the_limits(), &[("p.wasm", &plugin)]));
    take(
        "a change beside them",
        upload(&format!("retry.attempts = 2\n{}", team.at_the_limits()), &[("p.wasm", &plugin)]),
    );
    take("a large plugin", upload(&team.transforming(""), &[("p.wasm", &with_data(47 * MIB))]));
    for route in ["swap", "rehearse?for=1ms"] {
        let path = format!("/v1/pipelines/orders/{route}");
        let (status, answer) = server.request("POST", &path, Some(&team.token), with_data(63 * MIB));
        assert_eq!(status, 200, "{route}: {answer}");
        assert_small(&server, route);
    }
    let text = format!("retry.attempts = 3\n{}", team.transforming("files.table = 'data'"));
    take("a large file", upload(&text, &[("p.wasm", &plugin), ("data", &vec![0; 47 * MIB])]));

    server.process().stop();
    server.restart();
    team.input.fill(1);
    team.group("orders").wait_for_commits(&team.input, &[1]);
    assert_small(&server, "a restart");
}

#[test]
fn uploads_that_come_at_once_do_not_add_up() {
    let teams = [(); 4].map(|()| Team::new());
    let server = capped(&teams.iter().map(|team| format!("{team}memory = '64MiB'\n")).collect::<String>());
    // The plugin refuses any setting, and so each upload gets as far as it can without running.
    let (plugin, data) = (wasm("raw"), vec![0; 30 * MIB]);
    thread::scope(|scope| {
        for team in &teams {
            let with_file = upload(&team.transforming("files.table = 'data'"), &[("p.wasm", &plugin), ("data", &data)]);
            for (name, body) in [("file", with_file), ("text", upload(&team.at_the_limits(), &[("p.wasm", &plugin)]))] {
                let server = &server;
                scope.spawn(move || {
                    let (status, answer) = team.put(server, name, &body);
                    assert!(status == 400 && answer.contains("unknown setting"), "{status} {answer:.2000}");
                });
            }
        }
    });
    assert_small(&server, "eight uploads");
}

#[test]
fn other_requests_have_limits_too() {
    let team = Team::new();
    let server = capped(&format!("{team}max_pipelines = 1"));
    team.deploy(&server, &team.marking("1")).succeeds();
    let post = |route: &str, body: &[u8]| {
        server.request("POST", &format!("/v1/pipelines/orders/{route}"), Some(&team.token), body)
    };
    let offsets = format!(r#"{{"{}":{{{}}}}}"#, team.input, list(70_000, |n| format!(r#""{n}":0"#)));
    let seek = json!({ "position": offsets }).to_string();
    thread::scope(|scope| (0..32).for_each(|_| _ = scope.spawn(|| assert_ne!(post("seek", seek.as_bytes()).0, 413))));
    assert_small(&server, "many seeks");
    assert_eq!([post("seek", &vec![b' '; MIB + 1]).0, post("unstick", &vec![b' '; 20_000]).0], [413, 413]);

    let swap = |n| post(&format!("swap?set=name{n}={}", "a".repeat(60_000)), &wasm("scripted"));
    assert!((0..4).all(|n| swap(n).0 == 200) && swap(4).1.contains("256 KiB"));

    // No body follows, so a server that waited for it would never answer.
    let head =
        format!("PUT /v1/pipelines/more HTTP/1.0\r\nAuthorization: Bearer {}\r\nContent-Length: 9\r\n\r\n", team.token);
    assert!(raw_request(server.url(), head.as_bytes()).1.contains("1 pipelines at most"));
}

#[test]
fn a_watched_folder_is_read_only_as_far_as_its_tenant_may_have_pipelines() {
    let team = Team::new();
    let server = capped(&format!("{team}memory = '64MiB'\nmax_pipelines = 8\npipelines = 'ours'"));
    server.write("ours/p.wasm", wasm("raw"));
    server.write("ours/data", vec![0; 40 * MIB]);
    server.write("ours/wide.toml", team.transforming(&format!("settings.a = [{}]", "1,".repeat(700_000))));
    let errors = || server.get(&team.token, "/v1/pipelines").to_string();
    wait_until("the wide file's refusal", || errors().contains("250000 values"));
    for number in 0..100 {
        server.write(&format!("ours/{number}.toml"), team.transforming("files.table = 'data'"));
    }
    wait_until_eq("the refusals", || errors().matches("unknown setting").count(), 7);
    assert_small(&server, "a hundred files");
    server.process().wait_for_log("8 pipelines at most, so 93 of its files are not read");
}

#[test]
fn a_stored_pipeline_is_not_held_to_the_limits_of_an_upload() {
    let team = Team::new();
    let mut server = Server::start(&team.to_string());
    team.deploy(&server, &team.marking("1")).succeeds();
    server.process().stop();
    let path = server.folder().join(format!("state/tenants/{}/orders/deployment.json", team.name));
    let wide = format!("settings = {{ wide = [{}],", "1,".repeat(300_000));
    std::fs::write(&path, std::fs::read_to_string(&path).unwrap().replace("settings = {", &wide)).unwrap();
    server.restart();
    assert_eq!(team.live_version(), "1");
}
