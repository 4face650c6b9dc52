//! `spout serve`, `spout run --listen`, and the commands that call them.

mod access;
mod budgets;
mod builtins;
mod confinement;
mod cost;
mod dead_letters;
mod fleet;
mod folder;
mod lifecycle;
mod openapi;
mod revisions;
mod roles;
mod rollout;
mod secrets;
mod state;
mod stopping;
mod tap;
mod versions;

use std::fmt;

use serde_json::Value;
use spouthost_tests::{Group, Kafka, Server, Spout, Topic, plugin, unique, wait_until_eq};

/// A tenant that may read and write the topics that start with its name and a dot.
struct Team {
    name: String,
    token: String,
    input: Topic,
    output: Topic,
}

impl Team {
    fn new() -> Self {
        Self::with_partitions(1)
    }

    fn with_partitions(count: i32) -> Self {
        let name = unique("team");
        let [input, output] = ["in", "out"].map(|end| Kafka::shared().topic_named(format!("{name}.{end}"), count));
        Self { name, token: unique("the-token-of"), input, output }
    }

    fn group(&self, pipeline: &str) -> Group {
        Kafka::shared().group(format!("{}.{pipeline}", self.name))
    }

    /// A pipeline from its input to its output. `top` goes before the tables.
    fn copying(&self, top: &str) -> String {
        format!("{}\n{top}\n[[sink]]\ntype = 'kafka'\ntopic = '{}'\n", self.reading(), self.output)
    }

    fn reading(&self) -> String {
        format!("source.topics = ['{}']\n{QUICK}", self.input)
    }

    /// The same through the scripted plugin, which marks what it writes with `version`.
    fn marking(&self, version: &str) -> String {
        self.copying(&scripted(&format!("header = 'version={version}'")))
    }

    /// Deploys `text` as the pipeline `orders`.
    fn deploy(&self, server: &Server, text: &str) -> Spout {
        server.write("orders.toml", text);
        self.spout(server, "deploy orders.toml")
    }

    fn spout(&self, server: &Server, line: &str) -> Spout {
        server.spout(&self.token, line.split(' '))
    }

    fn status(&self, server: &Server) -> Value {
        server.get(&self.token, "/v1/pipelines/orders")
    }

    fn names(&self, server: &Server) -> Vec<Value> {
        let list = server.get(&self.token, "/v1/pipelines");
        list["pipelines"].as_array().unwrap().iter().map(|status| status["name"].clone()).collect()
    }

    #[track_caller]
    fn wait_for_state(&self, server: &Server, state: &str) {
        let probe = || server.request("GET", "/v1/pipelines/orders", Some(&self.token), "").1;
        wait_until_eq("the state", || serde_json::from_str::<Value>(&probe()).unwrap()["state"].clone(), state);
    }

    /// Sends one more record through `orders`, and returns the version that it was marked with.
    #[track_caller]
    fn live_version(&self) -> String {
        let value = unique("record");
        self.input.produce([value.as_str()]);
        let written = || self.output.read().into_iter().find(|record| record.text() == value);
        spouthost_tests::wait_for("the record", written).header_text("version").unwrap_or_default().into()
    }
}

/// Its table in the host file.
impl fmt::Display for Team {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { name, token, .. } = self;
        writeln!(f, "[tenant.{name}]\ntoken = '{token}'\nread = ['{name}\\..*']\nwrite = ['{name}\\..*']")
    }
}

/// Makes a group notice a killed server within six seconds.
const QUICK: &str = "kafka.'session.timeout.ms' = 6000\nkafka.'heartbeat.interval.ms' = 300\ncommit.interval = '100ms'";

fn scripted(settings: &str) -> String {
    format!("[[transform]]\nname = 'mark'\nplugin = '{}'\nsettings = {{ {settings} }}\n", plugin("scripted").display())
}

fn wasm(name: &str) -> Vec<u8> {
    std::fs::read(plugin(name)).unwrap()
}
