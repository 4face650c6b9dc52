//! Servers that share their deployments through Kafka.

mod answering;
mod following;
mod joining;
mod sealing;

use std::collections::BTreeSet;
use std::fs;

use serde_json::Value;
use spouthost_tests::*;

use super::Team;

const SECRET: &str = "the-secret-of-the-fleet";

/// A fleet's topics, and its one tenant.
struct Fleet {
    team: Team,
    topic: Topic,
    files: Topic,
    calls: Topic,
}

impl Fleet {
    fn new(partitions: i32) -> Self {
        let name = unique("_spout");
        let [topic, files, calls] =
            ["", ".files", ".calls"].map(|end| Kafka::shared().missing_topic(format!("{name}{end}")));
        Self { team: Team::with_partitions(partitions), topic, files, calls }
    }

    /// The host file of the server called `name`, which ends in the tenant's table.
    fn host_file(&self, name: &str) -> String {
        format!("[fleet]\ntopic = '{}'\nsecret = '{SECRET}'\nname = '{name}'\n{}", self.topic, self.team)
    }

    fn start(&self, name: &str) -> Server {
        Server::start(&self.host_file(name))
    }

    fn deploy(&self, server: &Server, version: &str) -> Spout {
        self.team.deploy(server, &self.team.marking(version))
    }

    /// Sends one more record through each partition, and returns the versions that they were marked with.
    #[track_caller]
    fn live_versions(&self) -> Vec<String> {
        self.versions_of(&self.produce())
    }

    /// Writes the same new value to each partition.
    fn produce(&self) -> String {
        let (value, input) = (unique("record"), &self.team.input);
        input.produce(
            (0..input.partitions()).map(|number| Record::new(&value).key(number.to_string()).partition(number)),
        );
        value
    }

    #[track_caller]
    fn versions_of(&self, value: &str) -> Vec<String> {
        let count = self.team.input.partitions() as usize;
        let records = wait_for("a record of each partition", || {
            let records = Vec::from_iter(self.team.output.read().into_iter().filter(|record| record.text() == value));
            (BTreeSet::from_iter(records.iter().map(Record::key_text)).len() == count).then_some(records)
        });
        let versions = records.iter().map(|record| record.header_text("version").unwrap_or_default().to_owned());
        Vec::from_iter(BTreeSet::from_iter(versions))
    }

    /// Waits until exactly these servers read partitions, and between them all. Returns the status.
    #[track_caller]
    fn wait_for_readers(&self, asked: &Server, names: &[&str]) -> Value {
        wait_for("the servers to share the partitions", || {
            let (_, body) = asked.request("GET", "/v1/pipelines/orders", Some(&self.team.token), "");
            let status: Value = serde_json::from_str(&body).ok()?;
            let partitions = status["live"]["partitions"].as_array()?;
            let readers = BTreeSet::from_iter(partitions.iter().filter_map(|partition| partition["server"].as_str()));
            let is_settled = status["live"]["lag"].is_u64() && partitions.iter().all(|it| it["leaving"] == false);
            (is_settled && readers.into_iter().eq(names.iter().copied())).then(|| status.clone())
        })
    }

    fn actions(&self, server: &Server) -> Vec<String> {
        let history = server.get(&self.team.token, "/v1/pipelines/orders/history");
        history["entries"].as_array().unwrap().iter().map(|entry| entry["action"].as_str().unwrap().into()).collect()
    }
}

/// A partition that the server called `name` reads.
fn partition_of(status: &Value, name: &str) -> i32 {
    let partitions = status["live"]["partitions"].as_array().unwrap();
    partitions.iter().find(|partition| partition["server"] == name).unwrap()["partition"].as_i64().unwrap() as i32
}

/// Stops the server, and starts it again on an empty disk.
fn wipe(server: &mut Server) {
    server.process().stop();
    fs::remove_dir_all(server.folder().join("state")).unwrap();
    server.restart();
}
