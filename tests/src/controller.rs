//! A controller in a process of its own, which outlives the broker that a test kills.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use crate::root;
use crate::wait::wait_long;

/// No broker has this id.
const ID: usize = 100;

/// Makes the controller log each change to a broker's registration.
const LOG_REGISTRATIONS: &str = "-Dorg.slf4j.simpleLogger.log.org.apache.kafka.controller.ClusterControlManager=info";

/// The only controller of a cluster. It is killed on drop.
pub(crate) struct Controller {
    /// The value of `controller.quorum.voters`.
    pub(crate) voters: String,
    process: Child,
    log: PathBuf,
}

impl Controller {
    /// Starts a controller that keeps everything in `folder`, without waiting for it.
    pub(crate) fn launch(folder: &Path, port: u16) -> Controller {
        let voters = format!("{ID}@127.0.0.1:{port}");
        let log = folder.join("controller.log");
        let output = File::create(&log).expect("a log file");
        let process = Command::new(root().join("tests/kafka/node"))
            .arg(folder.join("controller"))
            .args([&ID.to_string(), &voters, &format!("CONTROLLER://127.0.0.1:{port}")])
            .env("SPOUT_TEST_KAFKA_PROPERTIES", "process.roles=controller")
            .env("JDK_JAVA_OPTIONS", LOG_REGISTRATIONS)
            .stdin(Stdio::null())
            .stdout(output.try_clone().expect("a log file"))
            .stderr(output)
            .spawn();
        Controller { voters, process: process.expect("a Kafka controller"), log }
    }

    /// Waits until the session of a broker that is down has run out, and its partitions are taken from it.
    pub(crate) fn wait_until_fenced(&self, broker: usize) {
        let change = format!("BrokerRegistrationChangeRecord(brokerId={broker},");
        wait_long("the controller to fence the broker", || {
            let log = fs::read_to_string(&self.log).unwrap_or_default();
            log.lines().rfind(|line| line.contains(&change)).is_some_and(|line| line.contains("fenced=1"))
        });
    }
}

impl Drop for Controller {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}
