//! State on a server: the tenant's topics, memory and disk.

use spouthost_tests::{Kafka, Record, Server, Spout, Topic, holds_for, plugin, unique};

use crate::support::A_WHILE;
use crate::support::tenants::{ACME, GLOBEX, two_tenants};

struct Deployed {
    name: String,
    input: Topic,
    output: Topic,
    _changelog: Topic,
}

fn acme(more: &str) -> String {
    format!("[tenant.acme]\ntoken = '{ACME}'\nread = ['.*']\nwrite = ['topic.*', 'acme\\..*']\n{more}")
}

impl Deployed {
    fn new(partitions: i32) -> Self {
        let (name, kafka) = (unique("counts"), Kafka::shared());
        let changelog = kafka.missing_topic(format!("acme.{name}.state"));
        Self { name, input: kafka.topic(partitions), output: kafka.topic(1), _changelog: changelog }
    }

    fn deploy(&self, server: &Server, stage: &str, state: &str) -> Spout {
        let Self { name, input, output, .. } = self;
        server.write("tally.wasm", std::fs::read(plugin("tally")).unwrap());
        let text = format!(
            "source.topics = ['{input}']\nsink = [{{ type = 'kafka', topic = '{output}' }}]\ncommit.interval = '50ms'
             [[transform]]\nplugin = 'tally.wasm'\n{stage}\n[state]\n{state}"
        );
        server.write(&format!("{name}.toml"), text);
        server.spout(ACME, ["deploy", &format!("{name}.toml")])
    }

    /// One record for each of these keys.
    fn feed(&self, keys: std::ops::Range<i32>) {
        let partitions = self.input.partitions();
        self.input.produce(keys.map(|key| Record::new("x").key(key.to_string()).partition(key % partitions)));
    }

    fn catch_up(&self) {
        Kafka::shared().group(format!("acme.{}", self.name)).wait_until_caught_up(&self.input);
    }

    fn count(&self, value: &str) -> usize {
        self.output.values().iter().filter(|output| *output == value).count()
    }
}

#[test]
fn it_outlasts_the_server_is_its_tenants_alone_and_its_copy_goes_with_the_pipeline() {
    let (mut server, it) = (two_tenants(), Deployed::new(1));
    it.deploy(&server, "", "").succeeds();
    it.feed(0..3);
    it.catch_up();
    it.deploy(&server, "name = 'other'", "").exits_with(2).logged("the state of stage `tally` would be orphaned");
    server.process().stop();
    server.restart();
    it.feed(0..3);
    it.catch_up();
    assert_eq!(it.count("x #2"), 3);
    assert!(server.spout(ACME, ["state", "get", &it.name, "1"]).succeeds().stdout().contains("tally"));
    assert_eq!(server.request("GET", &format!("/v1/pipelines/{}/state", it.name), Some(GLOBEX), "").0, 404);
    let copies = server.folder().join("state/copies/acme").join(&it.name);
    let files = || copies.read_dir().unwrap().count();
    assert_eq!(files(), 2, "a copy and its lock");
    let other = Kafka::shared().missing_topic(unique("state"));
    it.deploy(&server, "", &format!("topic = '{other}'")).succeeds();
    server.process().wait_until("one copy again", || files() == 2);
    server.spout(ACME, ["remove", &it.name]).succeeds();
    assert!(!copies.exists());
}

#[test]
fn a_tenant_chooses_no_folder_and_no_changelog_outside_its_topics() {
    let (server, it) = (Server::start(&acme("")), Deployed::new(1));
    it.deploy(&server, "", "folder = 'here'").exits_with(2).logged("the server chooses the folder");
    it.deploy(&server, "", "topic = 'globex.counts.state'").exits_with(2).logged("which would be the changelog");
}

#[test]
fn a_full_disk_budget_holds_the_pipeline_and_loses_nothing() {
    let (server, it) = (Server::start(&acme("disk = '4MiB'\nmemory = '64MiB'")), Deployed::new(1));
    it.deploy(&server, "settings.pad = 100000", "").succeeds();
    it.feed(0..1500);
    server.process().wait_for_log("has used up its 4.0 MiB of disk");
    assert!(server.spout(ACME, ["status", &it.name]).stdout().contains("raise `disk` in the host file"));
    holds_for(A_WHILE, "the pipeline waits", || it.output.ends()[0] < 1500);
    server.reload(&acme("disk = '1GiB'\nmemory = '64MiB'"));
    it.catch_up();
    it.feed(0..10);
    it.catch_up();
    assert_eq!((it.count("x #1"), it.count("x #2")), (1500, 10));
}

#[test]
fn state_far_beyond_a_tenants_memory_takes_no_more_than_that_however_many_partitions_it_has() {
    let (mut server, it) = (Server::start(&acme("memory = '64MiB'")), Deployed::new(24));
    it.deploy(&server, "settings.pad = 30000", "").succeeds();
    let before = server.process().peak_memory();
    it.feed(0..10_000);
    it.catch_up();
    let growth = |server: &Server| server.process().peak_memory().saturating_sub(before) >> 20;
    assert!(growth(&server) <= 97, "300 MB of state took {} MiB", growth(&server));

    server.process().stop();
    std::fs::remove_dir_all(server.folder().join("state/copies")).unwrap();
    server.restart();
    it.feed(0..100);
    it.catch_up();
    assert_eq!(it.count("x #2"), 100);
    assert!(growth(&server) <= 97, "its restore took {} MiB", growth(&server));
}
