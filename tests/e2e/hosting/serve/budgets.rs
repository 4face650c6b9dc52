//! A tenant's budget on the direct transport, by what the kernel says of the process.

use std::io::Write;
use std::net::TcpStream;
use std::time::{Duration, Instant};

use spouthost_tests::*;

use super::Team;
use crate::support::{A_WHILE, assert_each_once};

const MIB: usize = 1 << 20;
const MEMORY: usize = 64 * MIB;

/// A server that has run a pipeline, so that what the first one costs once is in its peak memory.
fn warm_server(team: &Team, keys: &str) -> Server {
    let server = Server::start(&format!("transport = 'direct'\n{team}{keys}"));
    let [input, output] = ["first", "copy"].map(|end| team.topic(end, 1));
    input.fill(1);
    team.deploy_as(&server, "first", &format!("source.topics = ['{input}']\n{}", writing(output.name()))).succeeds();
    output.wait_for_records(1);
    team.spout(&server, "remove first").succeeds();
    server
}

fn writing(topic: &str) -> String {
    format!("[[sink]]\ntype = 'kafka'\ntopic = '{topic}'\n")
}

impl Team {
    fn topic(&self, end: &str, partitions: i32) -> Topic {
        Kafka::shared().topic_named(format!("{}.{end}", self.name), partitions)
    }

    fn deploy_as(&self, server: &Server, name: &str, text: &str) -> Spout {
        server.write(&format!("{name}.toml"), text);
        self.spout(server, &format!("deploy {name}.toml"))
    }
}

/// Requires that `work` adds at most 1.5 times the tenant's memory to the process, and 1 MiB for each pipeline.
#[track_caller]
fn assert_within_memory(team: &Team, pipelines: usize, work: impl FnOnce(&Server)) {
    let server = warm_server(team, &format!("memory = {MEMORY}\ncpu = 64"));
    let before = server.process().peak_memory();
    work(&server);
    let growth = server.process().peak_memory() - before;
    eprintln!("the process grew by {} MiB", growth / MIB);
    assert!(growth <= MEMORY * 3 / 2 + pipelines * MIB, "the process grew by {} MiB", growth / MIB);
}

/// Batches of under 1 MB that unpack to 100 MB each.
fn fill_with_logs(topic: &Topic) {
    let large = "200000000";
    let properties =
        [("compression.type", "zstd"), ("linger.ms", "1000"), ("batch.size", large), ("message.max.bytes", large)];
    let trace = "at com.acme.Service.handle(Service.java:42)\n".repeat(400);
    Kafka::shared().producer(&properties).send(topic, (0..18_000).map(|n| format!("{n} {trace}")));
}

#[test]
fn batches_that_unpack_to_many_times_the_memory_stay_within_it() {
    let team = Team::new();
    fill_with_logs(&team.input);
    assert_within_memory(&team, 1, |server| {
        team.deploy(server, &format!("{}\n[[sink]]\ntype = 'drop'", team.reading())).succeeds();
        // It is 320 MB, which can take a busy machine longer than one wait lasts.
        for done in [6000, 12_000, 18_000] {
            wait_until("the commit to rise", || team.group("orders").committed(&team.input)[0] >= done);
        }
    });
}

#[test]
fn thirty_pipelines_that_are_behind_stay_within_the_memory_and_then_all_finish() {
    let (team, count) = (Team::with_partitions(4), 60_000);
    // The bytes are in the headers, which count like any others.
    team.input.produce((0..count).map(|n| Record::new(n.to_string()).header("pad", [0; 400]).partition(n % 4)));
    let missing = Kafka::shared().missing_topic(format!("{}.missing", team.name));
    assert_within_memory(&team, 30, |server| {
        let names = Vec::from_iter((0..30).map(|n| format!("behind-{n}")));
        for name in &names {
            let text = format!("{}\nkafka.'compression.type' = 'lz4'\n{}", team.reading(), writing(missing.name()));
            team.deploy_as(server, name, &text).succeeds();
        }
        for name in &names {
            let in_flight =
                || server.get(&team.token, &format!("/v1/pipelines/{name}"))["live"]["in_flight"]["records"].as_u64();
            wait_until("records in flight", || in_flight() > Some(0));
        }
        missing.create(1);
        names.iter().for_each(|name| team.group(name).wait_until_caught_up(&team.input));
    });
    assert_eq!(missing.ends(), [30 * i64::from(count)]);
}

#[test]
fn thirty_two_sinks_stay_within_the_memory() {
    let team = Team::new();
    team.input.produce((0..3000).map(|n| format!("{n} {:10000}", "")));
    let outputs = Vec::from_iter((0..32).map(|n| team.topic(&n.to_string(), 1)));
    assert_within_memory(&team, 1, |server| {
        let sinks: String = outputs.iter().map(|output| writing(output.name())).collect();
        team.deploy(server, &format!("{}\nkafka.'compression.type' = 'lz4'\n{sinks}", team.reading())).succeeds();
        team.group("orders").wait_until_caught_up(&team.input);
    });
    assert!(outputs.iter().all(|output| output.ends() == [3000]));
}

/// A slow machine only helps this bound to hold.
#[test]
fn fetching_and_compressing_with_no_plugin_keep_to_the_cpu_budget() {
    let team = Team::with_partitions(4);
    let noise = || String::from_iter(std::iter::repeat_with(|| fastrand::char('a'..='f')).take(1000));
    team.input.produce((0..40_000).map(|n| Record::new(noise()).partition(n % 4)));
    let server = warm_server(&team, "cpu = 0.1");
    for n in 0..4 {
        team.deploy_as(&server, &format!("copy-{n}"), &team.copying("kafka.'compression.type' = 'gzip'")).succeeds();
    }
    let (before, since) = (server.process().cpu_time(), Instant::now());
    let written = team.output.watch_ends();
    let at_first: i64 = written().iter().sum();
    wait_until("a second of CPU time, and more output", || {
        server.process().cpu_time() > before + Duration::from_secs(1) && written().iter().sum::<i64>() > at_first
    });
    let cores = (server.process().cpu_time() - before).div_duration_f64(since.elapsed());
    assert!(cores < 0.25, "it used {cores:.2} cores");
}

#[test]
fn one_tenants_connections_leave_descriptors_for_another_and_for_the_health_checks() {
    let (greedy, modest) = (Team::new(), Team::new());
    let slow = Endpoint::start(|_| Answer::After(Duration::from_secs(600)));
    let quick = Endpoint::start(|_| Answer::Status(200));
    let mut server = Server::start(&format!("{greedy}http = ['{}']\n{modest}http = ['{}']", slow.url(), quick.url()));
    server.restart_after("ulimit -n 1024");
    let sinks = format!("{}\n", slow.sink("concurrency = 256")).repeat(5);
    greedy.deploy(&server, &format!("{}\nretry.timeout = '10m'\n{sinks}", greedy.reading())).succeeds();
    server.process().wait_for_log("no more file descriptors");
    greedy.input.fill(5000);
    wait_until("the slow endpoint's requests", || slow.requests().len() >= 150);
    holds_for(A_WHILE, "the tenant to keep to its share", || slow.requests().len() < 200);

    let more = (0..30).map(|n| greedy.deploy_as(&server, &format!("more-{n}"), &greedy.copying("")));
    more.into_iter().find(|deploy| !deploy.wait().success()).expect("a refusal").logged("raise `descriptors`");
    modest.deploy(&server, &format!("{}\n{}", modest.reading(), quick.sink(""))).succeeds();
    modest.input.fill(100);
    wait_until("the other tenant's records", || quick.accepted().len() == 100);
    assert_eq!(server.request("GET", "/healthz", None, "").0, 200);
}

#[test]
fn whoever_holds_the_most_api_connections_loses_one_to_each_newcomer() {
    let (greedy, modest) = (Team::new(), Team::new());
    let mut server = Server::start(&format!("{greedy}{modest}"));
    // The API then has 64 connections.
    server.restart_after("ulimit -n 512");
    let ask = |mut stream: TcpStream, team: &Team| {
        write!(stream, "GET /v1/whoami HTTP/1.1\r\nHost: x\r\nAuthorization: Bearer {}\r\n\r\n", team.token).unwrap();
        let mut answer = [0; 4096];
        stream.set_read_timeout(Some(PATIENCE)).unwrap();
        let length = std::io::Read::read(&mut stream, &mut answer).unwrap();
        assert!(answer[..length].starts_with(b"HTTP/1.1 200"));
        stream
    };
    let connect = || TcpStream::connect(server.url().trim_start_matches("http://")).unwrap();
    let kept = ask(connect(), &modest);
    let held = Vec::from_iter((0..200).map(|_| ask(connect(), &greedy)));
    let silent = Vec::from_iter((0..100).map(|_| connect()));
    assert_eq!(server.request("GET", "/healthz", None, "").0, 200);
    ask(kept, &modest);
    assert_eq!(held[0].peek(&mut [0]).unwrap(), 0, "the oldest connection is still open");
    drop(silent);
}

#[test]
fn a_tenant_creates_no_more_topics_than_its_cap() {
    let team = Team::new();
    let server = Server::start(&format!("{team}max_created_topics = 3"));
    let routed = |n| Kafka::shared().missing_topic(format!("{}.route-{n}", team.name));
    team.input.produce((0..10).map(|n| n.to_string()));
    let text = format!(
        "{}\nretry.attempts = 1\ndead_letter.topic = '{}'\n[[transform]]\njq = {{ route = 'tostring' }}\n{}create = true",
        team.reading(),
        team.output,
        writing(&format!("{}.route-{{route}}", team.name)),
    );
    team.deploy(&server, &text).succeeds();
    team.group("orders").wait_until_caught_up(&team.input);
    let created = Vec::from_iter((0..10).map(routed).filter(Topic::exists));
    let letters = team.output.read();
    assert_eq!(created.len(), 3);
    assert!(letters.iter().all(|letter| format!("{letter:?}").contains("max_created_topics")), "{letters:?}");
    assert_each_once(&[team.output.values(), created.iter().flat_map(Topic::values).collect()].concat(), 10);
}
