//! Private Kafka clusters, for tests that harm brokers.

use std::fs::{self, File};
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};

use rdkafka::consumer::Consumer;
use rustix::process::{Pid, Signal, kill_process};
use tempfile::TempDir;

use crate::controller::Controller;
use crate::kafka::REQUEST;
use crate::ports::free_ports;
use crate::wait::wait_long;
use crate::{Kafka, root};

/// Real brokers of a test's own, numbered from 0, which are killed on drop. Every topic is on all of them.
///
/// Each takes seconds to start: where a [`Proxy`](crate::Proxy) to the shared broker will do, use that.
pub struct Cluster {
    kafka: Kafka,
    nodes: Vec<Node>,
    /// Without one, each broker is a controller too.
    controller: Option<Controller>,
    properties: String,
    folder: TempDir,
}

struct Node {
    port: u16,
    controller_port: u16,
    sasl_port: Option<u16>,
    process: Option<Child>,
}

impl Cluster {
    /// Starts this many brokers, and returns when all of them answer.
    pub fn start(brokers: usize) -> Cluster {
        Cluster::start_with(brokers, &[])
    }

    /// Like [`Cluster::start`], with these lines at the end of each broker's `server.properties`.
    pub fn start_with(brokers: usize, properties: &[&str]) -> Cluster {
        let ports = free_ports(2 * brokers);
        let node = |pair: &[u16]| Node { port: pair[0], controller_port: pair[1], sasl_port: None, process: None };
        Cluster::start_nodes(ports.chunks(2).map(node).collect(), None, properties)
    }

    /// One broker, and a controller apart from it, so that [`restart`](Self::restart) does no harm to transactions.
    ///
    /// A broker that is its own controller comes back before its old session has run out, and is still a transaction
    /// coordinator when its partitions lose their leader. Kafka 4.3 and 4.4 then drop its markers (KAFKA-20734).
    pub fn start_with_separate_controller() -> Cluster {
        let ports = free_ports(2);
        let node = Node { port: ports[0], controller_port: ports[1], sasl_port: None, process: None };
        Cluster::start_nodes(vec![node], Some(ports[1]), &["process.roles=broker"])
    }

    /// One broker that also has a `SASL_PLAINTEXT` listener, whose users are among `properties`.
    pub fn start_with_sasl(properties: &[&str]) -> Cluster {
        let ports = free_ports(3);
        let node = Node { port: ports[0], controller_port: ports[1], sasl_port: Some(ports[2]), process: None };
        Cluster::start_nodes(vec![node], None, properties)
    }

    /// The address of the `SASL_PLAINTEXT` listener.
    pub fn sasl_server(&self) -> String {
        format!("127.0.0.1:{}", self.nodes[0].sasl_port.expect("a SASL listener"))
    }

    fn start_nodes(nodes: Vec<Node>, separate_controller: Option<u16>, properties: &[&str]) -> Cluster {
        let servers: Vec<String> = nodes.iter().map(|node| format!("127.0.0.1:{}", node.port)).collect();
        let folder = TempDir::with_prefix("spout-kafka-").expect("a temporary folder");
        let controller = separate_controller.map(|port| Controller::launch(folder.path(), port));
        let mut cluster = Cluster {
            kafka: Kafka::at(servers.join(",")),
            nodes,
            controller,
            properties: properties.join("\n"),
            folder,
        };
        for broker in 0..cluster.nodes.len() {
            cluster.launch(broker);
        }
        cluster.wait_until_whole();
        cluster
    }

    /// The cluster, as clients see it.
    pub fn kafka(&self) -> &Kafka {
        &self.kafka
    }

    /// Kills a broker with SIGKILL.
    pub fn kill(&mut self, broker: usize) {
        if let Some(mut process) = self.nodes[broker].process.take() {
            let _ = process.kill();
            let _ = process.wait();
        }
    }

    pub(crate) fn kill_all(&mut self) {
        for broker in 0..self.nodes.len() {
            self.kill(broker);
        }
    }

    /// Starts a broker again on its old data and ports, killing it first if need be. Returns when it answers.
    pub fn restart(&mut self, broker: usize) {
        self.kill(broker);
        self.wait_until_fenced(broker);
        self.launch(broker);
        self.wait_until_started(broker);
    }

    /// Waits until a separate controller, if there is one, has noticed that a broker is gone.
    pub(crate) fn wait_until_fenced(&self, broker: usize) {
        if let Some(controller) = &self.controller {
            controller.wait_until_fenced(broker);
        }
    }

    /// The folder in which each broker keeps its partitions.
    pub(crate) fn data(&self) -> impl Iterator<Item = PathBuf> {
        (0..self.nodes.len()).map(|broker| self.folder.path().join(broker.to_string()).join("data"))
    }

    /// Stops a broker with SIGSTOP.
    pub fn freeze(&self, broker: usize) {
        self.signal(broker, Signal::STOP);
    }

    /// Lets a frozen broker go on, with SIGCONT.
    pub fn thaw(&self, broker: usize) {
        self.signal(broker, Signal::CONT);
    }

    /// Waits until every broker is in the cluster and every replica is in sync.
    pub fn wait_until_whole(&mut self) {
        for broker in 0..self.nodes.len() {
            self.wait_until_started(broker);
        }
        wait_long("every replica to be in sync", || self.is_whole());
    }

    /// Whether every broker is in the cluster and every replica is in sync.
    pub fn is_whole(&self) -> bool {
        // Metadata still lists a broker for some seconds after its death.
        let up = (0..self.nodes.len()).all(|broker| self.nodes[broker].process.is_some() && self.has_started(broker));
        up && self.kafka.observer().fetch_metadata(None, REQUEST).is_ok_and(|metadata| {
            let mut partitions = metadata.topics().iter().flat_map(|topic| topic.partitions());
            metadata.brokers().len() == self.nodes.len()
                && partitions.all(|partition| partition.leader() >= 0 && partition.isr().len() == self.nodes.len())
        })
    }

    /// Starts a broker that is down, without waiting for it.
    pub fn launch(&mut self, broker: usize) {
        let voter = |(id, node): (usize, &Node)| format!("{id}@127.0.0.1:{}", node.controller_port);
        let voters: Vec<String> = self.nodes.iter().enumerate().map(voter).collect();
        let Node { port, controller_port, sasl_port, .. } = self.nodes[broker];
        let (voters, controller) = match &self.controller {
            Some(separate) => (separate.voters.clone(), String::new()),
            None => (voters.join(","), format!(",CONTROLLER://127.0.0.1:{controller_port}")),
        };
        let sasl = sasl_port.map(|port| format!(",SASL_PLAINTEXT://127.0.0.1:{port}")).unwrap_or_default();
        let log = File::create(self.log(broker)).expect("a log file");
        let process = Command::new(root().join("tests/kafka/node"))
            .arg(self.folder.path().join(broker.to_string()))
            .args([broker.to_string(), voters])
            .arg(format!("PLAINTEXT://127.0.0.1:{port}{controller}{sasl}"))
            .env("SPOUT_TEST_KAFKA_PROPERTIES", &self.properties)
            .stdin(Stdio::null())
            .stdout(log.try_clone().expect("a log file"))
            .stderr(log)
            .spawn();
        self.nodes[broker].process = Some(process.expect("a Kafka node"));
    }

    fn wait_until_started(&mut self, broker: usize) {
        wait_long("Kafka to start", || {
            let exit = self.nodes[broker].process.as_mut().expect("a running broker").try_wait();
            assert!(matches!(exit, Ok(None)), "Kafka exited:\n{:?}", fs::read_to_string(self.log(broker)));
            self.has_started(broker)
        });
    }

    fn has_started(&self, broker: usize) -> bool {
        fs::read_to_string(self.log(broker)).is_ok_and(|log| log.contains("Kafka Server started"))
    }

    fn signal(&self, broker: usize, signal: Signal) {
        let process = self.nodes[broker].process.as_ref().expect("a running broker");
        kill_process(Pid::from_child(process), signal).expect("a delivered signal");
    }

    fn log(&self, broker: usize) -> PathBuf {
        self.folder.path().join(format!("{broker}.log"))
    }
}

impl Drop for Cluster {
    fn drop(&mut self) {
        self.kill_all();
    }
}
